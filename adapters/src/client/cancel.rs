use crate::connection::Shared;
use crate::sync::lock;
use std::sync::{Arc, Mutex};
use std::{fmt, mem};

/// Cancels a call, a listener or a connection attempt from anywhere.
#[derive(Clone)]
pub struct CancelHandle(Arc<Mutex<State>>);

enum State {
    Idle,
    Attached(Box<dyn FnOnce() + Send>),
    Cancelled,
}

impl CancelHandle {
    pub(crate) fn new() -> Self {
        Self(Arc::new(Mutex::new(State::Idle)))
    }

    /// Ends the operation with [`ErrorKind::Cancelled`](crate::ErrorKind::Cancelled), even if it has not started
    /// yet. Does nothing if it has already ended.
    pub fn cancel(&self) {
        let state = mem::replace(&mut *lock(&self.0), State::Cancelled);
        if let State::Attached(cancel) = state {
            cancel();
        }
    }

    pub(crate) fn is_cancelled(&self) -> bool {
        matches!(*lock(&self.0), State::Cancelled)
    }

    /// Has cancelling act on `shared`, which the handle does not keep alive.
    pub(crate) fn attach(
        &self,
        shared: &Arc<Shared>,
        cancel: impl FnOnce(&Shared) + Send + 'static,
    ) {
        let shared = Arc::downgrade(shared);
        self.on_cancel(move || _ = shared.upgrade().map(|shared| cancel(&shared)));
    }

    /// Sets what cancelling does, and does that now if it has been asked for.
    pub(crate) fn on_cancel(&self, cancel: impl FnOnce() + Send + 'static) {
        let mut state = lock(&self.0);
        if let State::Cancelled = *state {
            drop(state);
            return cancel();
        }
        *state = State::Attached(Box::new(cancel));
    }
}

impl fmt::Debug for CancelHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CancelHandle")
            .field("cancelled", &self.is_cancelled())
            .finish()
    }
}
