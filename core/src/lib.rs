//! A Model Context Protocol client with no I/O, threads, clock or randomness.
//!
//! Most programs want the `sansmcp` crate, which drives this one over subprocesses and HTTP. Use
//! this one alone in wasm, without `std`, under a fuzzer, or inside an event loop of your own.
//!
//! # The loop
//!
//! Tell [`ClientState`] what happened through `handle_*`, and ask it what to do through `poll_*`.
//! Here the other end is a [`Server`](server::Server) and time is simulated; a real host reads,
//! writes and sleeps at the marked lines.
//!
//! ```
//! use sansmcp_core::model::Tool;
//! use sansmcp_core::server::{Reply, Server};
//! use sansmcp_core::{ClientState, Config, Event, Instant, Request, Response, Transmit};
//!
//! let mut server = Server::new("Greeter", "1.0").tool(Tool::new("greet"), |_, ()| Ok(Reply::text("hello")));
//!
//! let mut now = Instant::ZERO;
//! let mut client = ClientState::new(now, Config::default());
//! client.start(now, Request::call_tool("greet", ()));
//!
//! let result = 'run: loop {
//!     while let Some(transmit) = client.poll_transmit() {
//!         if let Transmit::Frame(frame) = transmit {
//!             server.handle_frame(now, &frame); // Write.
//!         }
//!     }
//!     while let Some(event) = client.poll_event() {
//!         if let Event::Done { result, .. } = event {
//!             break 'run result?;
//!         }
//!     }
//!     match server.poll_transmit() {
//!         Some(frame) => client.handle_frame(now, &frame), // Read,
//!         None => {
//!             now = client.poll_timeout().expect("every call has a deadline"); // or sleep.
//!             client.handle_timeout(now);
//!         }
//!     }
//! };
//! assert!(matches!(result, Response::CallTool(result) if result.text() == "hello"));
//! # Ok::<(), sansmcp_core::Error>(())
//! ```
//!
//! # Features
//!
//! | Feature | Adds |
//! | --- | --- |
//! | `std` (default) | faster scanning; without it the crate is `no_std` with `alloc` |
//! | `http` | `http::HttpState`, the same machine for a host's own HTTP client |
//! | `oauth` | `auth`, the sign-in flows of that machine |
//! | `simulation` | `simulation`: a server for fuzzers to play, and values made from schemas |
//! | `validate` | checking structured content against a tool's output schema |
//! | `skills` | the Skills extension |
//! | `schemars` | tool schemas derived from Rust types |

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;
#[cfg(feature = "std")]
extern crate std;

#[macro_use]
mod json;

pub mod apps;
#[cfg(feature = "oauth")]
pub mod auth;
#[cfg(feature = "simulation")]
mod choices;
mod client;
#[cfg(feature = "std")]
mod command;
mod error;
#[cfg(feature = "group")]
pub mod group;
#[cfg(feature = "http")]
pub mod http;
mod id_map;
pub mod model;
#[cfg(feature = "recording")]
mod recording;
#[cfg(any(feature = "group", feature = "simulation", feature = "validate"))]
mod schema;
mod secrets;
pub mod server;
#[cfg(feature = "simulation")]
pub mod simulation;
mod text;
mod time;
#[cfg(feature = "http")]
mod web;
pub mod wire;

pub use client::{
    Answer, AskId, CachePolicy, CallId, ClientState, Config, Connection, Direction, Event, Limits,
    Mode, Question, Request, Response, Status, Transmit, Warning, WarningKind,
};
pub use error::{Error, ErrorKind, Result};
pub use serde_json::json;
pub use text::Printable;
pub use time::Instant;

/// Shared with the `sansmcp` crate; no part of the API.
#[doc(hidden)]
pub mod internal {
    pub use crate::client::attempts::{Attempt, Attempts};
    pub use crate::client::event::{NO_HANDLER, unavailable};
    pub use crate::client::request::CallIds;
    #[cfg(feature = "std")]
    pub use crate::command::Command;
    pub use crate::error::{of_unknown_fate, permanent};
    #[cfg(feature = "group")]
    pub mod group {
        pub use crate::group::{machine::*, names::prompt_name, tool::tool_to_run};
    }
    pub use crate::id_map::IdMap;
    pub mod method {
        pub use crate::model::method::*;
    }
    #[cfg(any(feature = "group", feature = "simulation", feature = "validate"))]
    pub mod schema {
        pub use crate::schema::*;
    }
    pub mod secrets {
        pub use crate::secrets::*;
    }
    pub mod server {
        pub use crate::server::machine::*;
    }
    #[cfg(feature = "simulation")]
    pub mod simulation {
        pub use crate::simulation::http::{Exchange, Part};
        pub use crate::simulation::stream::Read;
    }
    pub use crate::wire::write::notification_params;
    #[cfg(feature = "recording")]
    pub use crate::{
        recording::{MASK, Recording, ReplayState, Writer},
        wire::entry::Entry,
    };
}

mod prelude {
    pub(crate) use alloc::borrow::{Cow, ToOwned};
    pub(crate) use alloc::boxed::Box;
    pub(crate) use alloc::string::{String, ToString};
    pub(crate) use alloc::vec::Vec;
    pub(crate) use alloc::{format, vec};
}
