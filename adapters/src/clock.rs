use crate::sync::lock;
use sansmcp_core::Instant;
use std::fmt;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

#[derive(Clone)]
pub(crate) enum Clock {
    Real(std::time::Instant),
    Manual(ManualClock),
}

impl Clock {
    pub(crate) fn real() -> Self {
        Self::Real(std::time::Instant::now())
    }

    #[inline]
    pub(crate) fn now(&self) -> Instant {
        match self {
            Self::Real(origin) => Instant::ZERO + origin.elapsed(),
            Self::Manual(clock) => lock(&clock.0).now,
        }
    }
}

/// Something that has timers on a [`ManualClock`].
pub(crate) trait Sleeper: Send + Sync {
    /// Does all that is to be done at the current time.
    fn settle(self: Arc<Self>);
    fn due(&self) -> Option<Instant>;
}

/// A clock that moves only when it is told to, for a client and its in-process server.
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
pub struct ManualClock(Arc<Mutex<Face>>);

#[derive(Default)]
struct Face {
    now: Instant,
    sleepers: Vec<Weak<dyn Sleeper>>,
}

impl ManualClock {
    /// A clock that stands still.
    pub fn new() -> Self {
        Self::default()
    }

    /// Lets `span` pass. The timers of client and server fire in order, each with all that follows
    /// from it, before this returns. A call that is to feel it must have been [started](crate::Call::start).
    ///
    /// A handler of the server may call it, to take time. That server's timers then fire when the handler returns.
    pub fn advance(&self, span: Duration) {
        let (end, sleepers) = {
            let mut face = lock(&self.0);
            face.sleepers.retain(|sleeper| sleeper.strong_count() > 0);
            (
                face.now + span,
                face.sleepers
                    .iter()
                    .filter_map(Weak::upgrade)
                    .collect::<Vec<_>>(),
            )
        };
        loop {
            sleepers.iter().for_each(|sleeper| sleeper.clone().settle());
            let next = sleepers
                .iter()
                .filter_map(|sleeper| sleeper.due())
                .min()
                .filter(|due| *due <= end);
            let mut face = lock(&self.0);
            face.now = face.now.max(next.unwrap_or(end));
            if next.is_none() {
                return;
            }
        }
    }

    pub(crate) fn attach(&self, sleeper: Weak<dyn Sleeper>) {
        lock(&self.0).sleepers.push(sleeper);
    }
}

impl fmt::Debug for ManualClock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ManualClock")
            .field(&(lock(&self.0).now - Instant::ZERO))
            .finish()
    }
}
