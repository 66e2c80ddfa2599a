//! JSON-RPC frames, and the framing that carries them on a byte stream.

pub(crate) mod envelope;
mod lines;
pub(crate) mod scan;
pub(crate) mod write;

pub use lines::{Line, LineDecoder};
