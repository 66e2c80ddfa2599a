//! The connection: one future that owns a protocol machine, and joins it to a transport and a timer.
//!
//! Clients send it [`Command`]s through [`Shared`]. Each poll gives those to the machine, moves bytes,
//! fires the timers that are due, and delivers the machine's events. It never blocks, and runs no
//! handler or observer.

mod calls;
#[cfg(feature = "http")]
pub(crate) mod chores;
mod closing;
mod command;
mod frame_link;
#[cfg(feature = "http")]
mod http_link;
mod jobs;
pub(crate) mod layers;
pub(crate) mod link;
pub(crate) mod observers;
mod outbox;
pub(crate) mod questions;
mod shared;
mod task;

pub(crate) use calls::CallEvent;
pub(crate) use command::Command;
pub(crate) use frame_link::FrameLink;
#[cfg(feature = "http")]
pub(crate) use http_link::http_link;
pub(crate) use jobs::{Job, Spawn};
pub(crate) use shared::Shared;
#[cfg(feature = "group")]
pub(crate) use shared::State;
pub(crate) use task::{ConnectionTask, EventSink};
