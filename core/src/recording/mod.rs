//! Recordings: what is written of a connection, and a machine that plays its server again.
//!
//! `docs/recording.md` has the format. This is shared with the `sansmcp` crate, and no part of the API.

mod file;
mod key;
mod player;
mod state;

pub use file::Recording;
pub use state::ReplayState;

#[cfg(test)]
mod tests;
