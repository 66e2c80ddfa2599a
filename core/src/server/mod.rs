//! A small MCP server without I/O, for tests, examples and embedding.
//!
//! It is not a server framework. Its handlers are closures, it serves one connection, and it checks
//! arguments only by decoding them.
//!
//! ```
//! use sansmcp_core::model::{Prompt, Resource, Tool};
//! use sansmcp_core::server::{Reply, Server};
//! use std::collections::HashMap;
//!
//! let server = Server::new("Calculator", "1.0")
//!     .tool(Tool::new("double"), |_, args: HashMap<String, i64>| {
//!         let n = args.get("n").ok_or("give me an n")?;
//!         Reply::structured(sansmcp_core::json!({"twice": 2 * n}))
//!     })
//!     .resource(Resource::new("calc://pi", "pi"), |_, ()| Ok(Reply::text("3.14159")))
//!     .prompt(Prompt::new("drill"), |_, ()| Ok(Reply::text("Ask me a times table.")));
//! ```

mod dispatch;
pub(crate) mod machine;
mod pending;
mod reply;
mod run;
mod template;

pub use reply::{Completing, Context, HandlerError, Reply};

use crate::model::*;
use crate::prelude::*;
use crate::time::Instant;
use core::fmt;
use core::time::Duration;
use machine::{ServerConfig, ServerState, Translation};
use pending::{Pending, Ticket};
use reply::{Handler, erase, invalid_params};
use serde::de::DeserializeOwned;

type Completer = Box<dyn FnMut(&Completing) -> Vec<String> + Send>;

/// A server made of closures. Hand it to a client, or drive it like a [`ClientState`](crate::ClientState):
/// `handle_*` says what happened, and `poll_*` what to do.
///
/// A handler gets a [`Context`] and its arguments, decoded as any type; use `()` to ignore them. If it returns an
/// [`RpcError`], the client gets that unchanged. Any other error from a tool becomes a result with `is_error`, as
/// do bad arguments and an unknown tool. Any other error from another kind of handler becomes "Internal server
/// error".
pub struct Server {
    info: Implementation,
    instructions: Option<String>,
    page_size: usize,
    ttl_ms: u64,
    reveal_errors: bool,
    tools: Vec<(Tool, Handler)>,
    resources: Vec<(Resource, Handler)>,
    templates: Vec<(ResourceTemplate, Handler)>,
    prompts: Vec<(Prompt, Handler)>,
    completer: Option<Completer>,

    /// It speaks the protocol, and this type only runs the handlers.
    machine: ServerState,
    pending: Pending,
    /// The request whose handler is running, for the case that it panics.
    running: Option<Ticket>,
}

impl Server {
    /// A server with nothing to offer yet, which speaks every revision.
    pub fn new(name: impl Into<String>, version: impl Into<String>) -> Self {
        Self {
            info: Implementation::new(name, version),
            instructions: None,
            page_size: usize::MAX,
            ttl_ms: 0,
            reveal_errors: false,
            tools: Vec::new(),
            resources: Vec::new(),
            templates: Vec::new(),
            prompts: Vec::new(),
            completer: None,
            machine: ServerState::new(ServerConfig {
                versions: ProtocolVersion::ALL.into(),
                // A test of a tool is to see it as it is.
                translation: Translation::Minimal,
                logs_unasked: false,
                answer_timeout: Duration::MAX,
                requests: 65_536,
                request_bytes: usize::MAX,
                parked_calls: 4096,
                ..ServerConfig::default()
            }),
            pending: Pending::default(),
            running: None,
        }
    }

    /// Says how to use the server.
    pub fn instructions(self, text: impl Into<String>) -> Self {
        Self {
            instructions: Some(text.into()),
            ..self
        }
    }

    /// Speaks only these revisions.
    pub fn versions(mut self, versions: impl IntoIterator<Item = ProtocolVersion>) -> Self {
        self.machine.config.versions = versions.into_iter().collect();
        self
    }

    /// Lists at most this many entries on a page.
    pub fn page_size(self, entries: usize) -> Self {
        Self {
            page_size: entries.max(1),
            ..self
        }
    }

    /// Lets modern clients cache lists and resources for this long.
    pub fn ttl(self, ttl: Duration) -> Self {
        Self {
            ttl_ms: ttl.as_millis().try_into().unwrap_or(u64::MAX),
            ..self
        }
    }

    /// Sends the real cause of a crash in place of "Internal server error". For tests.
    pub fn reveal_errors(self) -> Self {
        Self {
            reveal_errors: true,
            ..self
        }
    }

    /// Adds a tool. To add one while the server runs, use [`Context::add_tool`].
    pub fn tool<A: DeserializeOwned>(
        mut self,
        tool: Tool,
        handler: impl FnMut(&mut Context, A) -> Result<Reply, HandlerError> + Send + 'static,
    ) -> Self {
        self.put_tool(tool, erase(handler, Into::into));
        self
    }

    fn put_tool(&mut self, tool: Tool, handler: Handler) {
        self.tools.retain(|(old, _)| old.name != tool.name);
        self.tools.push((tool, handler));
    }

    /// Adds a resource. Its handler has no arguments.
    pub fn resource(
        mut self,
        resource: Resource,
        handler: impl FnMut(&mut Context, ()) -> Result<Reply, HandlerError> + Send + 'static,
    ) -> Self {
        self.resources.retain(|(old, _)| old.uri != resource.uri);
        self.resources
            .push((resource, erase(handler, invalid_params)));
        self
    }

    /// Adds a resource template. Its handler's arguments are the variables, as strings. The pattern
    /// may have `{name}`, `{+name}`, `{/name}` and `{?a,b}`.
    pub fn template<A: DeserializeOwned>(
        mut self,
        template: ResourceTemplate,
        handler: impl FnMut(&mut Context, A) -> Result<Reply, HandlerError> + Send + 'static,
    ) -> Self {
        self.templates
            .push((template, erase(handler, invalid_params)));
        self
    }

    /// Adds a prompt.
    pub fn prompt<A: DeserializeOwned>(
        mut self,
        prompt: Prompt,
        handler: impl FnMut(&mut Context, A) -> Result<Reply, HandlerError> + Send + 'static,
    ) -> Self {
        self.prompts.retain(|(old, _)| old.name != prompt.name);
        self.prompts.push((prompt, erase(handler, invalid_params)));
        self
    }

    /// Completes the arguments of prompts and templates.
    pub fn completions(
        self,
        handler: impl FnMut(&Completing) -> Vec<String> + Send + 'static,
    ) -> Self {
        Self {
            completer: Some(Box::new(handler)),
            ..self
        }
    }

    /// Handles one frame from the client, and runs its handler.
    pub fn handle_frame(&mut self, now: Instant, frame: &[u8]) {
        self.machine.handle_frame(now, frame);
        self.handle_events(now);
    }

    /// Continues the delayed replies that are due.
    pub fn handle_timeout(&mut self, now: Instant) {
        self.handle_events(now);
        self.resume_due(now);
        self.handle_events(now);
    }

    /// Polls the futures of [`Reply::when`]. Call it after each `handle_*`, and when `waker` is woken.
    pub fn handle_wake(&mut self, now: Instant, waker: &core::task::Waker) {
        self.resume_woken(now, waker);
        self.handle_events(now);
    }

    /// Answers the request whose handler panicked, after the host has caught the panic.
    pub fn handle_panic(&mut self, message: &str) {
        if let Some(ticket) = self.running.take() {
            self.fail(&ticket, format!("the handler panicked: {message}").into());
        }
    }

    /// Announces a change to whoever listens for it.
    pub fn announce(&mut self, change: &Change) {
        self.machine.announce(change);
    }

    /// The next frame for the client.
    pub fn poll_transmit(&mut self) -> Option<Vec<u8>> {
        self.machine.poll_transmit()
    }

    /// When to call [`handle_timeout`](Self::handle_timeout) next.
    pub fn poll_timeout(&self) -> Option<Instant> {
        self.pending.due()
    }

    /// Whether a delayed reply is still to come without any input from the client.
    pub fn is_busy(&self) -> bool {
        self.pending.is_busy()
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server")
            .field("info", &self.info)
            .field("versions", &self.machine.config.versions)
            .finish_non_exhaustive()
    }
}
