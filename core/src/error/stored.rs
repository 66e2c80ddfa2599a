//! An error as a recording has it.

use super::{Error, ErrorKind, Fate};
use crate::json::{Json, JsonObject};
use crate::prelude::*;
use core::time::Duration;

const KINDS: [(ErrorKind, &str); 12] = [
    (ErrorKind::Rpc, "rpc"),
    (ErrorKind::Timeout, "timeout"),
    (ErrorKind::Cancelled, "cancelled"),
    (ErrorKind::Closed, "closed"),
    (ErrorKind::Transport, "transport"),
    (ErrorKind::Negotiation, "negotiation"),
    (ErrorKind::Protocol, "protocol"),
    (ErrorKind::Limit, "limit"),
    (ErrorKind::Unauthorized, "unauthorized"),
    (ErrorKind::Unanswered, "unanswered"),
    (ErrorKind::InvalidData, "invalidData"),
    (ErrorKind::InvalidInput, "invalidInput"),
];

const FATES: [(Fate, &str); 4] = [
    (Fate::Unsent, "unsent"),
    (Fate::Refused, "refused"),
    (Fate::Answered, "answered"),
    (Fate::Unknown, "unknown"),
];

fn name_of<T: PartialEq>(value: T, names: &[(T, &str)]) -> Option<Json> {
    let (_, name) = names.iter().find(|(named, _)| *named == value)?;
    Some(Json::of(name))
}

fn named<T: Copy>(name: Option<String>, names: &[(T, &str)]) -> Option<T> {
    let found = names.iter().find(|(_, own)| Some(*own) == name.as_deref());
    found.map(|(value, _)| *value)
}

impl Error {
    pub(crate) fn to_json(&self) -> Json {
        let details = &self.0;
        let members = [
            ("kind", name_of(details.kind, &KINDS)),
            ("message", Some(Json::of(&details.message))),
            ("fate", name_of(details.fate, &FATES)),
            ("rpc", details.rpc.as_ref().map(Json::of)),
            ("httpStatus", details.http_status.as_ref().map(Json::of)),
            (
                "wwwAuthenticate",
                details.www_authenticate.as_ref().map(Json::of),
            ),
            (
                "retryAfterMs",
                details
                    .retry_after
                    .map(|wait| Json::of(&(wait.as_millis() as u64))),
            ),
        ];
        let mut object = JsonObject::new();
        for (key, value) in members {
            value
                .into_iter()
                .for_each(|value| object.insert(key, value));
        }
        Json::of(&object)
    }

    /// Gives its fate beside it, which the call adds.
    pub(crate) fn from_json(json: &Json) -> Option<(Self, Fate)> {
        let text = |key| json.get(key)?.parse::<String>().ok();
        let kind = named(text("kind"), &KINDS).unwrap_or(ErrorKind::Transport);
        let mut error = Self::new(kind, text("message")?);
        error.0.rpc = json.get("rpc").and_then(|rpc| rpc.parse().ok());
        error.0.http_status = json
            .get("httpStatus")
            .and_then(|status| status.parse().ok());
        error.0.www_authenticate = text("wwwAuthenticate");
        let wait = json.get("retryAfterMs").and_then(|wait| wait.parse().ok());
        error.0.retry_after = wait.map(Duration::from_millis);
        Some((error, named(text("fate"), &FATES).unwrap_or(Fate::Unknown)))
    }
}
