//! What carries a connection's bytes. A transport moves them, and decides nothing.
//!
//! There are two traits, which a host can implement too: [`Transport`] for frames on a stream, and `Http`.

pub mod channel;
mod frames;
pub(crate) mod server;
pub(crate) mod threaded;

#[cfg(all(feature = "smol", not(target_family = "wasm")))]
pub(crate) mod async_stream;
#[cfg(not(target_family = "wasm"))]
pub(crate) mod process;
pub(crate) mod program;

#[cfg(all(feature = "http", feature = "smol", not(target_family = "wasm")))]
pub(crate) mod async_http;
#[cfg(feature = "http")]
pub(crate) mod http;
#[cfg(all(feature = "http", not(target_family = "wasm")))]
pub(crate) mod net;
#[cfg(all(feature = "http", not(target_family = "wasm")))]
pub(crate) mod ureq;

#[cfg(feature = "simulation")]
pub(crate) use frames::first_frame;
pub(crate) use frames::{BYTES_PER_POLL, BoxTransport, PIECE_OVERHEAD, unless_interrupted};
pub use frames::{Received, Transport};
