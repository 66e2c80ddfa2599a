//! Runs a host's own `async` code against simulated servers, in simulated time and with no thread.
//!
//! A [`Scenario`] takes every decision from a fuzzer's bytes or from a seed, so a run can be repeated exactly.
//!
//! ```
//! use sansmcp::hosted::Client;
//! use sansmcp::json;
//! use sansmcp::simulation::{Scenario, SimulatedServer, Simulation};
//!
//! for seed in 0..50 {
//!     let scenario = Scenario::from_seed(seed); // or the parameter of `fuzz_target!`
//!     let server = SimulatedServer::new(&scenario).faults(0.05);
//!     let simulation = Simulation::new(&scenario);
//!     let client = simulation.connect(Client::builder(simulation.subprocess(&server)))?;
//!     let _outcome = simulation.run(client.call_tool("order", json!({"title": "Dune"}))); // Your host.
//!     assert!(server.ledger().repeated_run().is_none());
//! }
//! # Ok::<(), sansmcp::Error>(())
//! ```

mod executor;
mod network;
mod report;

pub use executor::Simulation;
pub use sansmcp_core::simulation::{
    Case, Fault, Generator, Health, Ledger, Run, Scenario, SimulatedServer,
};
