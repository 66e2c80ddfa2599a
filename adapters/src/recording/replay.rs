use crate::error::invalid;
use crate::target::{Kind, Target};
use sansmcp_core::Result;
use sansmcp_core::internal::Recording;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

/// A recording as a [`Target`], for any flavor. Each client that connects to a clone starts from the beginning.
///
/// A request gets what the server sent for an equal one, at once. One that was not recorded fails with
/// [`InvalidInput`](crate::ErrorKind::InvalidInput), and the error shows the nearest.
#[derive(Clone)]
pub struct Replay(Arc<Recording>);

impl Replay {
    /// Reads a file. One that is cut short replays up to the cut, and a damaged line is named by its number.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let failed =
            |why: &dyn fmt::Display| invalid(format!("{}: {why}", path.as_ref().display()));
        let bytes = std::fs::read(&path).map_err(|error| failed(&error))?;
        Self::from_bytes(&bytes).map_err(|error| failed(&error))
    }

    /// The same for a file's contents, as `include_bytes!` gives them.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Recording::parse(bytes).map(Arc::new).map(Self)
    }
}

impl From<Replay> for Target {
    fn from(replay: Replay) -> Self {
        Self(Kind::Replay(replay.0))
    }
}

impl fmt::Debug for Replay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Replay").finish_non_exhaustive()
    }
}
