//! JSON-RPC as a server reads and writes it. Values stay the text that they came in.

use sansmcp::json;
use sansmcp::model::{Json, JsonObject, RpcError};
use serde::de::DeserializeOwned;
use serde::{Serialize, Serializer};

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
            return Self::Invalid(raw(()), "a message is an object");
        };
        let id = members.remove("id").filter(|id| !id.is_null());
        let is_id = |id: &Json| {
            id.as_str()
                .starts_with(|c: char| c.is_ascii_digit() || "\"-".contains(c))
        };
        if id.as_ref().is_some_and(|id| !is_id(id)) {
            return Self::Invalid(raw(()), "an id is a string or a number");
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
            (Some(id), Some(_), Err(_), _) => Self::Invalid(id, "`params` is an object"),
            (id, None, _, Some(outcome)) => Self::Response(id.unwrap_or_default(), outcome),
            (id, None, _, None) => Self::Invalid(id.unwrap_or(raw(())), "it has no method"),
        }
    }
}

/// For values that have only strings as keys, and so always serialise.
pub fn raw(value: impl Serialize) -> Json {
    Json::new(value).unwrap_or_default()
}

/// The members of a value, and none if it is no object.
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
    let mut text = Vec::new();
    let written = serde_json::Serializer::new(&mut text).collect_map(members);
    written
        .and_then(|()| serde_json::from_slice(&text))
        .unwrap_or_default()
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
    let why = format!("there is no method `{method:.100}`");
    RpcError::new(RpcError::METHOD_NOT_FOUND, why)
}

fn envelope<'a>(members: impl IntoIterator<Item = (&'a str, Json)>) -> Json {
    raw(object(
        [("jsonrpc", json!("2.0").into())]
            .into_iter()
            .chain(members),
    ))
}

pub fn request(id: Json, method: &str, params: &JsonObject) -> Json {
    envelope([("id", id), ("method", raw(method)), ("params", raw(params))])
}

pub fn notification(method: &str, params: &JsonObject) -> Json {
    envelope([("method", raw(method)), ("params", raw(params))])
}

pub fn response(id: Json, outcome: Outcome) -> Json {
    let outcome = outcome.map_or_else(|error| ("error", raw(error)), |result| ("result", result));
    envelope([("id", id), outcome])
}
