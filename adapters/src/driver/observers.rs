//! Calls the user's observers in order, on a thread of their own, so that a slow one or one that
//! calls the client holds nothing up.

use super::Driver;
use crate::sync::{block_on, lock, panic_message};
use sansmcp_core::model::{LogMessage, Notification};
use sansmcp_core::{CallId, Direction, Printable, Result, Status, Warning};
use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::{self, Thread};

/// What waits for slow observers beyond this is dropped.
const MAX_BYTES: usize = 64 << 20;

type Hook<F> = Option<Box<F>>;

#[derive(Default)]
pub(crate) struct Hooks {
    pub(crate) log: Hook<dyn FnMut(LogMessage) + Send>,
    pub(crate) notification: Hook<dyn FnMut(Notification) + Send>,
    pub(crate) warning: Hook<dyn FnMut(Warning) + Send>,
    pub(crate) frame: Hook<Tap>,
    pub(crate) stderr: Hook<Lines>,
    pub(crate) status: Hook<dyn FnMut(Status) + Send>,
}

type Tap = dyn FnMut(Direction, &[u8]) + Send;
type Lines = dyn FnMut(&str) + Send;

pub(super) enum Note {
    Log(LogMessage),
    Notification(Notification),
    Warning(Warning),
    Frame(Direction, Vec<u8>),
    Stderr(String),
    Status(Status),
    /// All that came before this call's result has been seen.
    Release(CallId),
}

impl Note {
    fn bytes(&self) -> usize {
        256 + match self {
            Self::Log(message) => {
                sansmcp_core::model::Json::new(message).map_or(0, |json| json.as_str().len())
            }
            Self::Notification(notification) => {
                notification.method.len() + notification.params.as_str().len()
            }
            Self::Frame(_, frame) => frame.len(),
            Self::Stderr(line) => line.len(),
            Self::Warning(_) | Self::Status(_) | Self::Release(_) => 256,
        }
    }
}

pub(super) struct Observers {
    /// Until the thread takes them.
    hooks: Mutex<Hooks>,
    /// Which of the hooks there are, in the order of their fields.
    wanted: [bool; 6],
    thread: OnceLock<Thread>,
    queue: Mutex<Queue>,
}

#[derive(Default)]
struct Queue {
    notes: VecDeque<(Note, usize)>,
    /// Of those and of the one being observed.
    bytes: usize,
    dropped: usize,
    closed: bool,
}

impl Observers {
    pub(super) fn new(hooks: Hooks) -> Self {
        let wanted = [
            hooks.log.is_some(),
            hooks.notification.is_some(),
            hooks.warning.is_some(),
            hooks.frame.is_some(),
            hooks.stderr.is_some(),
            hooks.status.is_some(),
        ];
        Self {
            hooks: Mutex::new(hooks),
            wanted,
            thread: OnceLock::new(),
            queue: Mutex::default(),
        }
    }

    #[inline]
    pub(super) fn is_this_thread(&self) -> bool {
        self.thread
            .get()
            .is_some_and(|own| own.id() == thread::current().id())
    }

    pub(super) fn takes_warnings(&self) -> bool {
        self.wanted[2]
    }

    #[inline]
    pub(super) fn takes_status(&self) -> bool {
        self.wanted[5]
    }

    pub(super) fn post(&self, note: Note) {
        let [log, notification, _, frame, stderr, _] = self.wanted;
        match &note {
            Note::Stderr(line) if !stderr => return log::debug!("server: {}", Printable(line)),
            Note::Log(_) if !log => return,
            Note::Notification(_) if !notification => return,
            Note::Frame(..) if !frame => return,
            _ => {}
        }
        let (bytes, mut queue) = (note.bytes(), lock(&self.queue));
        if queue.bytes > MAX_BYTES {
            queue.dropped += 1;
        } else if !queue.closed || matches!(note, Note::Stderr(_)) {
            queue.bytes += bytes;
            queue.notes.push_back((note, bytes));
            self.thread.get().into_iter().for_each(Thread::unpark);
        }
    }

    /// Says whether a call's result must wait for what is yet to be observed.
    #[inline]
    pub(super) fn hold(&self, call: CallId) -> bool {
        let behind = self.thread.get().is_some() && {
            let queue = lock(&self.queue);
            !queue.closed && (1..=MAX_BYTES).contains(&queue.bytes)
        };
        if behind {
            self.post(Note::Release(call));
        }
        behind
    }

    pub(super) fn close(&self) {
        lock(&self.queue).closed = true;
        self.thread.get().into_iter().for_each(Thread::unpark);
    }
}

pub(super) fn launch(driver: &Arc<Driver>) -> Result<()> {
    if driver.observers.wanted.contains(&true) {
        let own = driver.clone();
        let thread = driver.workers.thread("observer", move || observe(&own))?;
        driver.observers.thread.get_or_init(|| thread);
    }
    Ok(())
}

fn observe(driver: &Driver) {
    let mut hooks = std::mem::take(&mut *lock(&driver.observers.hooks));
    let (mut seen, mut server_has_ended) = (0, false);
    loop {
        let mut queue = lock(&driver.observers.queue);
        queue.bytes -= std::mem::take(&mut seen);
        let (next, closed, dropped) = (
            queue.notes.pop_front(),
            queue.closed,
            std::mem::take(&mut queue.dropped),
        );
        drop(queue);
        if dropped > 0 {
            log::warn!("the observers are too slow, and missed {dropped} messages");
        }
        match next {
            Some((note, bytes)) => {
                seen = bytes;
                if let Err(payload) =
                    catch_unwind(AssertUnwindSafe(|| tell(driver, &mut hooks, note)))
                {
                    log::error!("an observer panicked: {}", panic_message(&*payload));
                }
            }
            None if closed && server_has_ended => return,
            // A subprocess may say what ails it only when its input closes.
            None if closed => {
                drop(block_on(driver.workers.cleanup_done()));
                server_has_ended = true;
            }
            None => thread::park(),
        }
    }
}

fn tell(driver: &Driver, hooks: &mut Hooks, note: Note) -> Option<()> {
    match note {
        Note::Log(message) => hooks.log.as_mut()?(message),
        Note::Notification(notification) => hooks.notification.as_mut()?(notification),
        Note::Warning(warning) => hooks.warning.as_mut()?(warning),
        Note::Frame(direction, frame) => hooks.frame.as_mut()?(direction, &frame),
        Note::Stderr(line) => hooks.stderr.as_mut()?(&line),
        Note::Status(status) => hooks.status.as_mut()?(status),
        Note::Release(call) => {
            let wakers = driver.with(|state| {
                let (caller, more) = state.slots.release(call);
                state.release_at.take_if(|_| !more);
                // The timekeeper of a closed client stays only for this.
                [caller, state.closed.as_ref().and(state.timekeeper.clone())]
            });
            wakers
                .into_iter()
                .flatten()
                .for_each(std::task::Waker::wake);
        }
    }
    Some(())
}
