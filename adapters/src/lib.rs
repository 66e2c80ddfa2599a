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
//! | For | See |
//! | --- | --- |
//! | what a client can ask | [`Client`], as [`blocking::Client`] or `smol::Client` |
//! | what it connects to | [`Target`] |
//! | modes, headers, handlers, limits | [`Builder`] |
//! | timeouts, progress, cancellation | [`Call`] |
//! | the protocol's types | [`model`] |
//! | a server for tests | [`server`] and [`ManualClock`] |
//! | an event loop of your own | [`machine`] |
//!
//! # Features
//!
//! | Feature | Adds |
//! | --- | --- |
//! | `http`, `tls` (default) | servers at `http://` and `https://` URLs |
//! | `smol` | the async client, which runs under any executor |
//! | `oauth` | sign-in, in the module `auth` |
//! | `config` | reading the config files of MCP hosts, in the module `config` |
//! | `validate` | checking structured content against a tool's output schema |
//! | `skills` | the Skills extension |
//! | `schemars` | tool schemas derived from Rust types |

#![forbid(unsafe_code)]

#[cfg(feature = "oauth")]
pub mod auth;
pub mod blocking;
mod builder;
mod call;
pub mod channel;
mod client;
mod clock;
#[cfg(feature = "config")]
pub mod config;
mod driver;
mod listener;
#[cfg(feature = "http")]
mod net;
mod process;
mod progress;
#[cfg(feature = "smol")]
pub mod smol;
mod sync;
mod target;

pub use builder::Builder;
pub use call::{Call, CancelHandle};
pub use client::{Client, Flavor};
pub use clock::ManualClock;
pub use driver::Asker;
pub use listener::Listener;
pub use process::Command;
pub use sansmcp_core::{Answer, Question, json, model, server};
pub use sansmcp_core::{
    CachePolicy, CallId, Direction, Error, ErrorKind, Limits, Mode, Printable, Result, Status,
    Warning,
};
pub use target::Target;

/// The pure state machines that the clients drive: the crate `sansmcp-core`.
pub use sansmcp_core as machine;
