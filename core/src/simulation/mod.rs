//! A simulated MCP server, for fuzzing and testing a host. It has no I/O, thread or clock.
//!
//! A [`Scenario`] takes every decision from a fuzzer's bytes or from a seed. A [`SimulatedServer`] plays by it, and drives
//! a [`ClientState`](crate::ClientState) or an [`HttpState`](crate::http::HttpState) in simulated time.
//!
//! ```
//! use sansmcp_core::simulation::{Scenario, SimulatedServer};
//! use sansmcp_core::{ClientState, Config, Event, Request, json};
//!
//! for seed in 0..50 {
//!     let scenario = Scenario::from_seed(seed);
//!     let server = SimulatedServer::new(&scenario).faults(0.1);
//!     let mut client = ClientState::new(server.now(), Config::default());
//!     client.start(server.now(), Request::call_tool("order", json!({"title": "Dune"})));
//!     while let Some(event) = server.next_event(&mut client) {
//!         if let Event::Done { result: Err(error), .. } = event {
//!             assert!(error.may_have_run() || server.ledger().runs.is_empty(), "{scenario}");
//!         }
//!     }
//! }
//! ```

mod agenda;
mod catalog;
mod content;
mod drive;
mod engine;
mod faults;
pub(crate) mod http;
mod ledger;
mod scenario;
mod server;
mod state;
pub(crate) mod stream;

pub use crate::schema::generate::{Case, Generator};
pub use ledger::{Fault, Ledger, Run};
pub use scenario::Scenario;
pub use server::SimulatedServer;
pub use state::Health;
