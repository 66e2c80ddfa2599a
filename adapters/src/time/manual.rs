//! A clock that a test moves.

use crate::driver::Driver;
use crate::sync::{Signal, Trigger, lock, signal};
use sansmcp_core::Instant;
use std::fmt;
use std::sync::{Arc, Mutex, Weak};
use std::thread::{self, ThreadId};
use std::time::Duration;

/// A server that never stops sending must not keep the clock from moving.
const MAX_ROUNDS: usize = 1000;

/// A clock that moves only when you advance it, for a client and its in-process server.
///
/// ```
/// use sansmcp::{ErrorKind, ManualClock, blocking::Client, model::Tool};
/// use sansmcp::server::{Reply, Server};
/// use std::time::Duration;
///
/// let server = Server::new("Sloth", "1.0").tool(Tool::new("think"), |_, ()| Ok(Reply::never()));
/// let clock = ManualClock::new();
/// let client = Client::builder(server).clock(&clock).connect()?;
/// let call = client.call_tool("think", ()).start();
/// clock.advance(Duration::from_secs(60));
/// assert_eq!(call.wait().unwrap_err().kind(), ErrorKind::Timeout);
/// # Ok::<(), sansmcp::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct ManualClock(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    now: Instant,
    timers: Vec<(Instant, Trigger)>,
    /// The connections and servers that run on this clock.
    tasks: Vec<Weak<Driver>>,
    /// The threads that are inside `advance`.
    advancing: Vec<ThreadId>,
}

impl ManualClock {
    /// Creates a clock.
    pub fn new() -> Self {
        Self::default()
    }

    /// Advances the clock by `span`. Before this returns, the timers of the client and the server fire in order,
    /// and their consequences are played out. It affects only calls that have been [started](crate::Call::start).
    ///
    /// One of the server's handlers may call this to simulate slow work. That server's timers then fire when the
    /// handler returns.
    ///
    /// This waits for any running handler. To simulate a tool that times out, return `Reply::never` instead of
    /// blocking.
    ///
    /// A hosted client sees the new time when its connection is next polled, and not before.
    pub fn advance(&self, span: Duration) {
        let this_thread = thread::current().id();
        let end = self.now() + span;
        lock(&self.0).advancing.push(this_thread);
        self.run_until_idle();
        while self.fire_next_timers(end) {
            self.run_until_idle();
        }
        let advancing = &mut lock(&self.0).advancing;
        if let Some(position) = advancing.iter().position(|thread| *thread == this_thread) {
            advancing.swap_remove(position);
        }
    }

    /// Moves to the next timer and fires it. If none is due by `end`, it moves there and returns false.
    fn fire_next_timers(&self, end: Instant) -> bool {
        let mut state = lock(&self.0);
        let next = state
            .timers
            .iter()
            .map(|(due, _)| *due)
            .fold(end, Instant::min);
        state.now = state.now.max(next);
        let fired = Vec::from_iter(state.timers.extract_if(.., |(due, _)| *due <= next));
        // The triggers fire when they are dropped, which must be after this.
        drop(state);
        !fired.is_empty()
    }

    /// Polls the tasks until a whole round passes in which none was polled, here or on its own thread.
    fn run_until_idle(&self) {
        let tasks = Vec::from_iter(lock(&self.0).tasks.iter().filter_map(Weak::upgrade));
        // A server whose handler is advancing the clock cannot end its poll before that returns.
        let is_advancing = |thread| lock(&self.0).advancing.contains(&thread);
        let mut polls_before = None;
        for _ in 0..MAX_ROUNDS {
            let polls: u64 = tasks.iter().map(|task| task.catch_up(is_advancing)).sum();
            if polls_before.replace(polls) == Some(polls) {
                break;
            }
        }
    }

    pub(crate) fn now(&self) -> Instant {
        lock(&self.0).now
    }

    #[cfg(feature = "simulation")]
    pub(crate) fn next_timer(&self) -> Option<Instant> {
        lock(&self.0).timers.iter().map(|(due, _)| *due).min()
    }

    /// A signal that fires once the clock has reached `due`.
    pub(crate) fn timer(&self, due: Instant) -> Signal {
        let (trigger, signal) = signal();
        let mut state = lock(&self.0);
        if state.now < due {
            state.timers.push((due, trigger));
        }
        signal
    }

    pub(crate) fn attach(&self, task: &Arc<Driver>) {
        let tasks = &mut lock(&self.0).tasks;
        tasks.retain(|task| task.strong_count() > 0);
        tasks.push(Arc::downgrade(task));
    }
}

impl fmt::Debug for ManualClock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ManualClock")
            .field(&(lock(&self.0).now - Instant::ZERO))
            .finish()
    }
}
