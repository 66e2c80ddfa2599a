//! What a host's request asks of the server, and how it stands.

use super::batches::BatchId;
use crate::relay::message::{Outcome, invalid, no_method, required};
use crate::relay::terms::{Terms, log_level};
use sansmcp::model::{Filter, Json, JsonObject, RpcError};

/// Later ones compare greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct JobId(pub(super) u64);

#[derive(Debug, PartialEq)]
pub enum Work {
    /// Give the server's `capabilities`, `serverInfo` and `instructions`.
    Describe,
    /// Only ask for the log messages that the terms want.
    SetLogLevel,
    Listen(Filter),
    Request(Request),
}

#[derive(Debug, PartialEq)]
pub struct Request {
    pub method: String,
    pub params: JsonObject,
    /// Without what was meant for the relay.
    pub meta: JsonObject,
    pub wants_progress: bool,
}

/// Where a response goes.
#[derive(Clone)]
pub struct Addressee {
    pub id: Json,
    pub batch: Option<BatchId>,
}

pub enum Standing {
    Awaited(Addressee),
    /// A modern host was asked for input, and comes back with this `requestState`. The call goes on
    /// meanwhile and may even end, so that the tool runs once.
    Parked(String, Option<Outcome>),
    /// A legacy host's listener, which no request waits for.
    Background,
}

pub struct Job {
    pub method: String,
    /// The tool, prompt or resource.
    pub subject: Option<String>,
    pub terms: Terms,
    pub standing: Standing,
    pub progress_token: Option<Json>,
    /// What a listener announces.
    pub honoured: Filter,
    /// The capability for want of which a question was refused.
    pub lacking: Option<Json>,
}

/// 2026-07-28, Multi Round-Trip Requests, "Supported Requests".
pub fn takes_input(method: &str) -> bool {
    matches!(method, "tools/call" | "prompts/get" | "resources/read")
}

impl Job {
    pub fn new(method: &str, terms: Terms, standing: Standing) -> Self {
        Self {
            method: method.into(),
            subject: None,
            terms,
            standing,
            progress_token: None,
            honoured: Filter::new(),
            lacking: None,
        }
    }

    pub fn addressee(&self) -> Option<&Addressee> {
        match &self.standing {
            Standing::Awaited(addressee) => Some(addressee),
            _ => None,
        }
    }

    /// What is to be done for it. Each era has methods that the other lacks.
    pub fn work(&mut self, mut params: JsonObject, meta: JsonObject) -> Result<Work, RpcError> {
        Ok(match (&*self.method, self.terms.version.is_modern()) {
            ("initialize", false) | ("server/discover", true) => Work::Describe,
            ("subscriptions/listen", true) => Work::Listen(required(&params, "notifications")?),
            ("resources/subscribe", false) => {
                Work::Listen(Filter::new().resource(required::<String>(&params, "uri")?))
            }
            ("logging/setLevel", false) => {
                self.terms.log_level = Some(log_level(&required(&params, "level")?)?);
                Work::SetLogLevel
            }
            (
                "initialize"
                | "server/discover"
                | "subscriptions/listen"
                | "resources/subscribe"
                | "resources/unsubscribe"
                | "logging/setLevel"
                | "ping",
                _,
            ) => return Err(no_method(&self.method)),
            (method, true) if takes_input(method) && params.get("inputResponses").is_some() => {
                return Err(invalid(
                    "answers need the `requestState` that came with the questions",
                ));
            }
            (method, _) => {
                params.remove("task");
                Work::Request(Request {
                    method: method.into(),
                    params,
                    meta,
                    wants_progress: self.progress_token.is_some(),
                })
            }
        })
    }
}
