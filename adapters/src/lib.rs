//! A Model Context Protocol client without tokio.
//!
//! ```no_run
//! use sansmcp::{Command, blocking::Client, json};
//!
//! let client = Client::connect(Command::new("uvx").arg("mcp-server-time"))?; // or a URL
//! for tool in client.list_all_tools().wait()? {
//!     println!("{}", tool.display_name());
//! }
//! let result = client.call_tool("get_current_time", json!({"timezone": "UTC"})).wait()?;
//! println!("{}", result.text());
//! # Ok::<(), sansmcp::Error>(())
//! ```
//!
//! # Where things are
//!
//! A [`Builder`] connects a [`Client`] to a [`Target`], such as a URL or a program. A method such as `call_tool` returns a [`Call`].
//! Set its options, and then wait for it or await it. There are three *flavors* of client, with the same methods:
//!
//! | Flavor | Use it in | A call ends with |
//! | --- | --- | --- |
//! | [`blocking`] | a plain `fn main`, or threads | `.wait()` |
//! | `smol` | async code, under any executor | `.await` |
//! | [`hosted`] | a game loop, a browser, or a program with its own timer and HTTP client | `.await`, or [`try_wait`](Call::try_wait) |
//!
//! | To | See |
//! | --- | --- |
//! | start a server, or reach one at a URL | [`Command`], [`Target`] |
//! | list and call tools | [`Client::list_all_tools`], [`Client::call_tool`], [`model::CallToolResult`] |
//! | use resources and prompts | [`Client::read_resource`], [`Client::get_prompt`] |
//! | set a timeout, see progress, cancel | [`Call`], [`Limits`] |
//! | answer a server's forms (elicitation) | [`Builder::on_form`](Builder#method.on_form) |
//! | receive change notifications | [`Client::listen`] |
//! | handle errors and warnings | [`Error`], [`ErrorKind`], [`Warning`] |
//! | run many servers, and hand their tools to a model | `group`, with `config` for the servers that the user already has |
//! | log, limit, cache or refuse calls | [`middleware`] |
//! | use an extension | [`Client::request`], [`Client::stream`], [`Builder::on_request`](Builder#method.on_request), [`apps`] |
//! | sign in | `auth` |
//! | test without a real server | [`server`], [`ManualClock`], `recording` |
//! | fuzz your host | `simulation` |
//! | drive the protocol yourself, without I/O | [`machine`] |
//!
//! # Features
//!
//! | Feature | Adds |
//! | --- | --- |
//! | `http`, `tls` (default) | servers at `http://` and `https://` URLs |
//! | `smol` | the async client, which runs under any executor |
//! | `web` | in wasm, a browser's `fetch` and timers for a hosted client, in the module `web` |
//! | `oauth` | sign-in, in the module `auth` |
//! | `keyring` | `auth::KeyringStore`, which keeps sign-ins in the system's keychain |
//! | `tracing` | a span for each call, with `traceparent` passed on to the server |
//! | `config` | reading the config files of MCP hosts, in the module `config` |
//! | `group` | many servers as one, search, and the formats of model APIs, in the module `group` |
//! | `recording` | recording a server and replaying it, in the module `recording` |
//! | `simulation` | a simulated server for fuzzing a host, and values made from schemas, in the module `simulation` |
//! | `validate` | checking structured content against a tool's output schema |
//! | `skills` | the Skills extension |
//! | `schemars` | tool schemas derived from Rust types |

#![forbid(unsafe_code)]
#![cfg_attr(
    target_family = "wasm",
    allow(dead_code, reason = "the flavors with threads are left out")
)]

// From the top down: each layer imports only those below it.
mod host;
mod runtime;

mod client;
mod connection;
mod transport;

mod driver;
mod error;
#[cfg(all(feature = "web", target_family = "wasm"))]
mod js;
mod sync;
mod threads;
mod time;

#[cfg(feature = "oauth")]
pub use host::auth;
#[cfg(feature = "group")]
pub use host::group;
#[cfg(feature = "recording")]
pub use host::recording;
#[cfg(feature = "simulation")]
pub use host::simulation;
#[cfg(not(target_family = "wasm"))]
pub use runtime::blocking;
pub use runtime::hosted;
#[cfg(all(feature = "smol", not(target_family = "wasm")))]
pub use runtime::smol;
#[cfg(all(feature = "web", target_family = "wasm"))]
pub use runtime::web;
pub use transport::channel;

/// Reads the files in which MCP hosts list their servers.
///
/// Those of Amp, Claude Code, Claude Desktop, Cline, Codex, Continue, Copilot, Crush, Cursor, Gemini CLI, Goose, opencode,
/// VS Code, Windsurf and Zed are understood, each by its host's rules. Reading launches nothing, and a server in a project's
/// file is refused until the user approves it.
///
/// ```no_run
/// use sansmcp::{blocking::Client, config::Servers};
///
/// let servers = Servers::discover(".");
/// let git = servers.get("git")?;
/// let mut tools = Client::connect(git.resolve()?)?.list_all_tools().wait()?;
/// tools.retain(|tool| git.check_tool(&tool.name).is_ok());
/// # Ok::<(), sansmcp::Error>(())
/// ```
#[cfg(feature = "config")]
pub mod config {
    #[doc(inline)]
    pub use sansmcp_config::{Entry, Launch, Servers};
}

#[doc = include_str!("middleware.md")]
pub mod middleware {
    pub use crate::connection::layers::Next;
    pub use sansmcp_core::{Request, Response};
}

#[doc = include_str!("apps.md")]
pub mod apps {
    #[doc(inline)]
    pub use sansmcp_core::apps::{View, ViewRequest};
}

pub use client::{Builder, Call, CancelHandle, Client, Flavor, Listener, Target};
pub use connection::questions::Asker;
#[doc(inline)]
pub use sansmcp_core::internal::Command;
pub use sansmcp_core::{Answer, Question, json, model, server};
pub use sansmcp_core::{
    CachePolicy, CallId, Direction, Error, ErrorKind, Limits, Mode, Printable, Result, Status,
    Warning, WarningKind,
};
pub use time::ManualClock;

/// The pure state machines that the clients drive: the crate `sansmcp-core`.
pub use sansmcp_core as machine;

/// Shared with the `sansmcp` command; no part of the API.
#[doc(hidden)]
pub mod internal {
    #[cfg(feature = "recording")]
    pub use crate::host::recording::replacement::Replacement;
    #[cfg(feature = "relay")]
    pub use crate::host::relay;
}
