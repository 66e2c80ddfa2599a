//! JSON-RPC as a server reads and writes it. Values stay the text that they came in.

use crate::model::{Json, JsonObject, RpcError};
use crate::prelude::*;
use crate::wire::write;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub type Outcome = Result<Json, RpcError>;

pub enum Message {
    Request(Json, String, JsonObject),
    Notification(String, JsonObject),
    Response(Json, Outcome),
    /// With its id, which is null if it has none.
    Invalid(Json, &'static str),
}

impl Message {
    pub fn read(json: &Json) -> Self {
        let Ok(mut members) = json.parse::<JsonObject>() else {
            return Self::Invalid(raw(()), "a message must be an object");
        };
        let id = members.remove("id").filter(|id| !id.is_null());
        if id.as_ref().is_some_and(|id| !is_id(id)) {
            return Self::Invalid(raw(()), "an id must be a string or an integer");
        }
        let params = members.remove("params").filter(|params| !params.is_null());
        let params = params.unwrap_or_default().parse();
        let outcome = match members.remove("error").filter(|error| !error.is_null()) {
            Some(error) => Some(Err(error
                .parse()
                .unwrap_or_else(|why| internal(why.to_string())))),
            None => members.remove("result").map(Ok),
        };
        match (id, member(&members, "method"), params, outcome) {
            (Some(id), Some(method), Ok(params), _) => Self::Request(id, method, params),
            (None, Some(method), params, _) => {
                Self::Notification(method, params.unwrap_or_default())
            }
            (Some(id), Some(_), Err(_), _) => Self::Invalid(id, "`params` must be an object"),
            (id, None, _, Some(outcome)) => Self::Response(id.unwrap_or_default(), outcome),
            (id, None, _, None) => Self::Invalid(id.unwrap_or(raw(())), "it has no method"),
        }
    }
}

/// Whether `json` can be a request's id or a progress token.
pub fn is_id(json: &Json) -> bool {
    let text = json.as_str();
    let digits = text.strip_prefix('-').unwrap_or(text);
    text.starts_with('"') || digits.bytes().all(|digit| digit.is_ascii_digit())
}

/// For values that have only strings as keys, and so always serialise.
pub fn raw(value: impl Serialize) -> Json {
    Json::new(value).unwrap_or_default()
}

/// The members of a value, and none if it is not an object.
pub fn members(value: impl Serialize) -> JsonObject {
    raw(value).parse().unwrap_or_default()
}

pub fn member<T: DeserializeOwned>(object: &JsonObject, key: &str) -> Option<T> {
    object.get(key)?.parse().ok()
}

pub fn required<T: DeserializeOwned>(params: &JsonObject, key: &str) -> Result<T, RpcError> {
    member(params, key).ok_or_else(|| invalid(format!("`{key}` is missing or of the wrong type")))
}

pub fn object<'a>(members: impl IntoIterator<Item = (&'a str, Json)>) -> JsonObject {
    let mut object = JsonObject::new();
    for (key, value) in members {
        object.insert(key, value);
    }
    object
}

/// Like [`object`], in linear time for as many members as a server may send.
pub fn map<'a>(members: impl Iterator<Item = (&'a str, Json)>) -> Json {
    let mut object = JsonObject::new();
    members.for_each(|(key, value)| object.push(key.into(), value));
    raw(object)
}

pub fn add_meta(object: &mut JsonObject, key: &str, value: Json) {
    let mut meta: JsonObject = member(object, "_meta").unwrap_or_default();
    meta.insert(key, value);
    object.insert("_meta", raw(meta));
}

pub fn invalid(why: impl Into<String>) -> RpcError {
    RpcError::new(RpcError::INVALID_PARAMS, why)
}

pub fn internal(why: impl Into<String>) -> RpcError {
    RpcError::new(RpcError::INTERNAL_ERROR, why)
}

pub fn no_method(method: &str) -> RpcError {
    let why = format!("Method not found: {method:.100}");
    RpcError::new(RpcError::METHOD_NOT_FOUND, why)
}

pub fn request(id: u64, method: &str, params: &JsonObject) -> Vec<u8> {
    let mut frame = write::Frame::request(id, method, 0);
    frame.members(&write::json(params));
    frame.finish()
}

pub fn notification(method: &str, params: &JsonObject) -> Vec<u8> {
    write::notification(method, &write::json(params))
}

/// Only an error can do without an id.
pub fn response(id: Option<&Json>, outcome: &Outcome) -> Vec<u8> {
    match (id, outcome) {
        (Some(id), Ok(result)) => write::response(id.as_str(), Ok(&write::json(result))),
        (Some(id), Err(error)) => write::response(id.as_str(), Err(error)),
        (None, outcome) => write::json(&object([
            ("jsonrpc", raw("2.0")),
            ("error", raw(outcome.as_ref().err())),
        ])),
    }
}
