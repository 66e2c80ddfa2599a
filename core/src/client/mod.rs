//! The client machine, and the parts that it is made of.
//!
//! A part owns its state and never calls another. It gives a verdict or queues an effect, and
//! [`ClientState`] hands those out. `docs/architecture.md` follows a frame through them.

pub(crate) mod attempts;

// The parts.
mod cache;
mod calls;
mod catalog;
mod listeners;
mod negotiator;
mod questions;
mod rpc;
mod state;
mod subject;
#[cfg(feature = "recording")]
pub(crate) mod transcript;

// What they are built on.
mod config;
mod declaration;
pub(crate) mod event;
mod handshake;
#[cfg_attr(
    not(feature = "http"),
    allow(dead_code, reason = "most of it is for HTTP")
)]
pub(crate) mod link;
mod mirror;
mod params;
mod reply;
pub(crate) mod request;
mod response;
mod verb;
mod version;

pub use config::{Config, Limits};
pub(crate) use declaration::capabilities;
pub use event::{
    Answer, AskId, CallId, Connection, Direction, Event, Question, Status, Transmit, Warning,
    WarningKind,
};
pub use request::{CachePolicy, Request};
pub use response::Response;
pub use state::ClientState;
pub use version::Mode;
