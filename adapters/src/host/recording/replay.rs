use crate::client::{Kind, Target};
use crate::connection::link::{Link, Machine, impl_machine};
use crate::connection::{Command, Spawn};
use crate::error::invalid;
use crate::time::Now;
use sansmcp_core::internal::{Recording, ReplayState};
use sansmcp_core::{Instant, Result};
use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::task::Context;

/// A recording as a [`Target`], for any flavor. Each client that connects to a clone starts from the beginning.
///
/// Each request is answered at once with what the server sent for an equal request. A request that was not recorded
/// fails with [`InvalidInput`](crate::ErrorKind::InvalidInput), and the error shows the closest one that was.
#[derive(Clone)]
pub struct Replay(Arc<Recording>);

impl Replay {
    /// Reads a recording from a file. A truncated file replays up to the cut. For a damaged line, the error has its
    /// number.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let failed =
            |why: &dyn fmt::Display| invalid(format!("{}: {why}", path.as_ref().display()));
        let bytes = std::fs::read(&path).map_err(|error| failed(&error))?;
        Self::from_bytes(&bytes).map_err(|error| failed(&error))
    }

    /// Reads a recording from memory, for example from `include_bytes!`.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Recording::parse(bytes).map(Arc::new).map(Self)
    }
}

impl From<Replay> for Target {
    fn from(replay: Replay) -> Self {
        Self(Kind::Open(Box::new(|config, shared| {
            Ok(Box::new(ReplayState::new(
                shared.start_time(),
                config,
                replay.0,
            )))
        })))
    }
}

impl_machine!(ReplayState);

/// The machine has its server inside it, so there are no bytes to move.
impl Link for ReplayState {
    fn machine(&mut self) -> &mut dyn Machine {
        self
    }

    fn handle_command(&mut self, now: Instant, command: Command) {
        Machine::handle_command(self, now, command);
    }

    fn poll_io(&mut self, _: &mut Context<'_>, _: Now, _: &mut Spawn) {}

    fn finish_closing(&mut self) -> Option<Result<()>> {
        Some(Ok(()))
    }

    /// All changes come at once, where the recorded listener had the time to take each.
    fn limits_changes(&self) -> bool {
        false
    }
}

impl fmt::Debug for Replay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Replay").finish_non_exhaustive()
    }
}
