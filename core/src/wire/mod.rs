//! JSON-RPC frames, and the framing that carries them on a byte stream.

#[cfg(feature = "recording")]
pub(crate) mod entry;
pub(crate) mod envelope;
mod id;
mod lines;
pub(crate) mod read;
pub(crate) mod scan;
pub(crate) mod write;

pub(crate) use id::RequestId;
pub use lines::{Line, LineDecoder};
