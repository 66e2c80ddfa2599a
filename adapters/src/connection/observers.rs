//! The user's observers, and the queue of what they are yet to see.

use crate::sync::{lock, panic_message};
use async_channel::{Receiver, Sender};
use sansmcp_core::model::{Json, LogMessage, Notification};
use sansmcp_core::{CallId, Direction, Status, Warning};
use std::ops::Deref;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::{self, ThreadId};

/// What waits for slow observers beyond this is dropped.
const MAX_BYTES: usize = 64 << 20;

pub(crate) enum Observation {
    Log(LogMessage),
    Notification(Notification),
    Warning(Warning),
    Frame(Direction, Vec<u8>),
    Stderr(String),
    Status(Status),
    /// The place in the queue at which this call's result arrived. No observer sees it.
    Marker(CallId),
}

/// The kind of [`Observation`] that an observer is for.
#[derive(Clone, Copy)]
pub(crate) enum Topic {
    Log,
    Notification,
    Warning,
    Frame,
    Stderr,
    Status,
}

/// Indexed by [`Topic`].
type ByTopic<T> = [T; 6];

impl Observation {
    fn topic(&self) -> Option<Topic> {
        Some(match self {
            Self::Log(_) => Topic::Log,
            Self::Notification(_) => Topic::Notification,
            Self::Warning(_) => Topic::Warning,
            Self::Frame(..) => Topic::Frame,
            Self::Stderr(_) => Topic::Stderr,
            Self::Status(_) => Topic::Status,
            Self::Marker(_) => return None,
        })
    }

    /// About how much memory it takes.
    pub(crate) fn bytes(&self) -> usize {
        256 + match self {
            Self::Log(message) => Json::new(message).map_or(0, |json| json.as_str().len()),
            Self::Notification(notification) => {
                notification.method.len() + notification.params.as_str().len()
            }
            Self::Frame(_, frame) => frame.len(),
            Self::Stderr(line) => line.len(),
            Self::Warning(_) | Self::Status(_) | Self::Marker(_) => 256,
        }
    }
}

/// A group's view of one server's logs, warnings and stderr. It must not block.
pub(crate) type Tap = Arc<dyn Fn(&Observation) + Send + Sync>;

pub(crate) struct ObservationQueue {
    pub(crate) tap: Option<Tap>,
    wanted: ByTopic<bool>,
    /// Each observation goes with its size.
    sender: Sender<(Observation, usize)>,
    receiver: Receiver<(Observation, usize)>,
    /// Of those that wait, and of the one that is being observed.
    unseen_bytes: AtomicUsize,
    dropped: AtomicUsize,
    /// Set if the observers have a thread of their own.
    pub(crate) thread: OnceLock<ThreadId>,
}

impl ObservationQueue {
    pub(crate) fn is_wanted(&self, topic: Topic) -> bool {
        self.wanted[topic as usize]
    }

    pub(crate) fn has_observers(&self) -> bool {
        self.wanted.contains(&true)
    }

    #[inline]
    pub(super) fn is_observer_thread(&self) -> bool {
        self.thread
            .get()
            .is_some_and(|own| *own == thread::current().id())
    }

    #[inline]
    pub(super) fn has_unseen(&self) -> bool {
        self.unseen_bytes.load(SeqCst) > 0
    }

    /// Returns false if it is dropped: nobody observes its topic, or the queue is full or closed.
    pub(super) fn push(&self, observation: Observation) -> bool {
        if let Some(tap) = &self.tap {
            tap(&observation);
        }
        if observation
            .topic()
            .is_some_and(|topic| !self.is_wanted(topic))
        {
            return false;
        }
        if self.unseen_bytes.load(SeqCst) > MAX_BYTES {
            self.dropped.fetch_add(1, SeqCst);
            return false;
        }
        let bytes = observation.bytes();
        self.unseen_bytes.fetch_add(bytes, SeqCst);
        self.sender.try_send((observation, bytes)).is_ok()
    }

    pub(super) fn close(&self) {
        self.sender.close();
    }
}

/// `O` points to a closure, which is `Send` unless the client is hosted. A group's restarts of a server share it.
#[derive(Clone)]
pub(crate) struct Observers<O>(ByTopic<Option<O>>);

/// Lets an observer that changes its own state be shared.
pub(crate) fn shareable(observer: impl FnMut(Observation)) -> impl Fn(Observation) {
    let observer = Mutex::new(observer);
    move |observation| lock(&observer)(observation)
}

/// Sets the observer of one topic: `observer!(observers, Arc, Log(message) => tell(message))`.
macro_rules! observer {
    ($observers:expr, $pointer:ident, $topic:ident($($part:ident),+) => $tell:expr) => {
        $observers.set(
            $crate::connection::observers::Topic::$topic,
            $pointer::new($crate::connection::observers::shareable(move |observation| {
                if let $crate::connection::observers::Observation::$topic($($part),+) = observation {
                    $tell
                }
            })),
        )
    };
}
pub(crate) use observer;

impl<O> Default for Observers<O> {
    fn default() -> Self {
        Self(Default::default())
    }
}

impl<O: Deref<Target: Fn(Observation)>> Observers<O> {
    pub(crate) fn set(&mut self, topic: Topic, observer: O) {
        self.0[topic as usize] = Some(observer);
    }

    pub(crate) fn map<P>(self, convert: impl Fn(O) -> P) -> Observers<P> {
        Observers(self.0.map(|observer| observer.map(&convert)))
    }

    /// A queue that takes only what these observe.
    pub(crate) fn queue(&self) -> ObservationQueue {
        let (sender, receiver) = async_channel::unbounded();
        ObservationQueue {
            tap: None,
            wanted: self.0.each_ref().map(Option::is_some),
            sender,
            receiver,
            unseen_bytes: AtomicUsize::new(0),
            dropped: AtomicUsize::new(0),
            thread: OnceLock::new(),
        }
    }

    /// Calls the observers in order until the queue is closed and empty, and `on_marker` for each marker.
    pub(crate) async fn run(self, queue: &ObservationQueue, on_marker: impl Fn(CallId)) {
        while let Ok((observation, bytes)) = queue.receiver.recv().await {
            if let Observation::Marker(call) = observation {
                queue.unseen_bytes.fetch_sub(bytes, SeqCst);
                on_marker(call);
                continue;
            }
            self.observe(observation);
            queue.unseen_bytes.fetch_sub(bytes, SeqCst);
            if let dropped @ 1.. = queue.dropped.swap(0, SeqCst) {
                log::warn!("the callbacks are too slow, and missed {dropped} messages");
            }
        }
    }

    fn observe(&self, observation: Observation) {
        let observer = observation
            .topic()
            .and_then(|topic| self.0[topic as usize].as_deref());
        if let Some(observer) = observer
            && let Err(payload) = catch_unwind(AssertUnwindSafe(|| observer(observation)))
        {
            log::error!("an observer panicked: {}", panic_message(&*payload));
        }
    }
}
