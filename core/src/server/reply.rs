//! What a handler is given, and what it gives back.

use crate::model::*;
use crate::prelude::*;
use crate::{Answer, Question};
use alloc::collections::BTreeMap;
use core::fmt;
use core::pin::Pin;
use core::time::Duration;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Why a handler failed. `?` makes one from any error, and `.into()` from a string.
pub type HandlerError = Box<dyn core::error::Error + Send + Sync>;

pub(super) type Handler = Box<dyn FnMut(&mut Context, &Json) -> Result<Reply, HandlerError> + Send>;
pub(super) type Outcome = Result<Reply, HandlerError>;
pub(super) type Then = Box<dyn FnOnce(&mut Context) -> Outcome + Send>;
pub(super) type ThenWithAnswer = Box<dyn FnOnce(&mut Context, Answer) -> Outcome + Send>;
pub(super) type Later = Pin<Box<dyn Future<Output = Outcome> + Send>>;

/// A handler's answer, now or later. The protocol's results convert into it.
#[must_use]
pub struct Reply(pub(super) Step);

pub(super) enum Step {
    Text(String),
    Result(Json),
    After(Duration, Then),
    When(Later),
    Ask(Question, ThenWithAnswer),
}

impl Reply {
    /// Replies with text. It becomes a tool's result, a resource's contents or a prompt's only message, depending
    /// on the request.
    pub fn text(text: impl Into<String>) -> Self {
        Self(Step::Text(text.into()))
    }

    /// A tool's result as structured content, and as its JSON in text for older clients.
    pub fn structured(value: impl Serialize) -> Result<Self, HandlerError> {
        let json = Json::new(value)?;
        let content = [Content::text(json.as_str())];
        Ok(CallToolResult {
            structured_content: Some(json),
            ..CallToolResult::new(content)
        }
        .into())
    }

    /// Continues with `then` after `delay` on the server's clock. A cancellation drops it.
    pub fn after(
        delay: Duration,
        then: impl FnOnce(&mut Context) -> Result<Self, HandlerError> + Send + 'static,
    ) -> Self {
        Self(Step::After(delay, Box::new(then)))
    }

    /// Replies with what `future` gives, such as the message of a channel. A cancellation drops it.
    pub fn when(future: impl Future<Output = Result<Self, HandlerError>> + Send + 'static) -> Self {
        Self(Step::When(Box::pin(future)))
    }

    /// Never replies.
    pub fn never() -> Self {
        Self::after(Duration::MAX, |_| Ok(Self::never()))
    }

    /// Asks the client a question, in any revision, and continues with `then`. If the client refuses, the request
    /// fails.
    pub fn ask(
        question: Question,
        then: impl FnOnce(&mut Context, Answer) -> Result<Self, HandlerError> + Send + 'static,
    ) -> Self {
        Self(Step::Ask(question, Box::new(then)))
    }
}

impl From<CallToolResult> for Reply {
    fn from(result: CallToolResult) -> Self {
        Self(Step::Result(Json::of(&result)))
    }
}

impl From<ReadResourceResult> for Reply {
    fn from(result: ReadResourceResult) -> Self {
        Self(Step::Result(Json::of(&result)))
    }
}

impl From<GetPromptResult> for Reply {
    fn from(result: GetPromptResult) -> Self {
        Self(Step::Result(Json::of(&result)))
    }
}

impl fmt::Debug for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reply").finish_non_exhaustive()
    }
}

/// The request that a handler serves. Use it to send progress, logs and notifications before the reply.
pub struct Context {
    pub(super) version: ProtocolVersion,
    pub(super) meta: JsonObject,
    pub(super) said: Vec<Said>,
}

pub(super) enum Said {
    Progress(Progress),
    Log(LogMessage),
    Change(Change),
    AddTool(Box<Tool>, Handler),
    RemoveTool(String),
}

impl Context {
    /// The revision that the request is in.
    pub fn protocol_version(&self) -> ProtocolVersion {
        self.version
    }

    /// The request's `_meta`.
    pub fn meta(&self) -> &JsonObject {
        &self.meta
    }

    /// Reports progress, if the client asked for it.
    pub fn progress(&mut self, progress: f64, total: Option<f64>, message: Option<&str>) {
        self.said.push(Said::Progress(Progress {
            progress,
            total,
            message: message.map(Into::into),
            ..Progress::default()
        }));
    }

    /// Logs a message, if the client asked for its level.
    pub fn log(&mut self, level: LogLevel, message: &str) {
        self.said.push(Said::Log(LogMessage {
            level,
            data: Json::of(&message),
            ..LogMessage::default()
        }));
    }

    /// Announces a change to whoever listens for it.
    pub fn announce(&mut self, change: Change) {
        self.said.push(Said::Change(change));
    }

    /// Adds a tool, or replaces the one of its name, and announces that the tools have changed.
    pub fn add_tool<A: DeserializeOwned>(
        &mut self,
        tool: Tool,
        handler: impl FnMut(&mut Context, A) -> Result<Reply, HandlerError> + Send + 'static,
    ) {
        self.said
            .push(Said::AddTool(Box::new(tool), erase(handler, Into::into)));
        self.announce(Change::Tools);
    }

    /// Removes a tool, and announces that the tools have changed.
    pub fn remove_tool(&mut self, name: &str) {
        self.said.push(Said::RemoveTool(name.into()));
        self.announce(Change::Tools);
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context")
            .field("version", &self.version)
            .field("meta", &self.meta)
            .finish_non_exhaustive()
    }
}

/// An argument that a client wants completed.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Completing {
    /// The prompt or template that it belongs to.
    pub reference: Reference,
    /// Its name.
    pub argument: String,
    /// What has been typed of it.
    pub value: String,
    /// The arguments that are already filled in.
    pub filled: BTreeMap<String, String>,
}

pub(super) fn invalid_params(why: String) -> HandlerError {
    Box::new(RpcError::new(RpcError::INVALID_PARAMS, why))
}

/// Wraps a handler so that it decodes its own arguments; `refuse` says what bad ones are.
pub(super) fn erase<A: DeserializeOwned>(
    mut handler: impl FnMut(&mut Context, A) -> Result<Reply, HandlerError> + Send + 'static,
    refuse: fn(String) -> HandlerError,
) -> Handler {
    Box::new(move |context, arguments| {
        let decoded = serde_json::from_str(arguments.as_str())
            .or_else(|error| serde_json::from_str("null").map_err(|_| error));
        handler(
            context,
            decoded.map_err(|error| {
                refuse(format!(
                    "Invalid arguments: {}",
                    crate::text::reason(&error)
                ))
            })?,
        )
    })
}
