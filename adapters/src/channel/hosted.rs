//! Runs a `Server`: feeds it frames and time, and catches its handlers' panics.

use super::Frames;
use crate::clock::{Clock, Sleeper};
use crate::driver::{Outbox, Stop, Wire};
use crate::sync::{lock, panic_message, thread_waker};
use sansmcp_core::server::Server;
use sansmcp_core::{Instant, Result};
use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, TryLockError};
use std::task::{Context, Poll, Waker};
use std::thread;
use std::time::Duration;

thread_local! {
    /// The `is_advancing` of each server that this thread is running.
    static SERVING: RefCell<Vec<Arc<AtomicBool>>> = const { RefCell::new(Vec::new()) };
}

pub(crate) struct Hosted<S> {
    inbox: Arc<Outbox>,
    clock: Clock,
    /// That of the thread which runs it.
    waker: OnceLock<Waker>,
    /// A handler of it has advanced the clock, and may be waiting for other servers.
    is_advancing: Arc<AtomicBool>,
    inner: Mutex<Inner<S>>,
}

struct Inner<S> {
    server: Server,
    frames: Frames,
    send: S,
}

/// Runs a server for a client in this process. It has a thread, so that a handler which blocks
/// cannot hold up the client's timeouts.
pub(crate) fn host(server: Server, wire: Wire) -> Result<Stop> {
    let (driver, inbox) = (wire.driver.clone(), wire.outbox.clone());
    let hosted = Arc::new(Hosted::new(
        server,
        inbox,
        driver.clock.clone(),
        move |frame| wire.received_frame(&frame),
    ));
    if let Clock::Manual(clock) = &driver.clock {
        clock.attach(Arc::<Hosted<_>>::downgrade(&hosted));
    }
    driver.workers.thread("server", move || hosted.run(false))?;
    Ok(Arc::new(|| Ok(())))
}

impl<S: FnMut(Vec<u8>)> Hosted<S> {
    pub(crate) fn new(server: Server, inbox: Arc<Outbox>, clock: Clock, send: S) -> Self {
        Self {
            inbox,
            clock,
            waker: OnceLock::new(),
            is_advancing: Arc::default(),
            inner: Mutex::new(Inner {
                server,
                frames: Frames::default(),
                send,
            }),
        }
    }

    /// Serves until the inbox is closed and, if it is to `linger`, the last reply has been given.
    pub(crate) fn run(&self, linger: bool) {
        self.waker.get_or_init(thread_waker);
        while self.catch_up() || (linger && lock(&self.inner).server.is_busy()) {
            let due = lock(&self.inner).server.poll_timeout();
            match due.filter(|_| matches!(self.clock, Clock::Real(_))) {
                Some(due) => thread::park_timeout(due - self.clock.now()),
                None => thread::park(),
            }
        }
    }

    /// Waits for the server, unless this is a handler that advances the clock and so is one of the
    /// server's: that may be the same one, or be waiting for this one.
    fn unless_busy(&self) -> Option<MutexGuard<'_, Inner<S>>> {
        if SERVING.with_borrow(Vec::is_empty) {
            return Some(lock(&self.inner));
        }
        SERVING.with_borrow(|servers| {
            servers
                .iter()
                .for_each(|is_advancing| is_advancing.store(true, SeqCst))
        });
        while !self.is_advancing.load(SeqCst) {
            match self.inner.try_lock() {
                Err(TryLockError::WouldBlock) => thread::sleep(Duration::from_millis(1)),
                outcome => return outcome.ok(),
            }
        }
        None
    }

    /// Does all that can be done now. Returns whether more frames may come.
    fn catch_up(&self) -> bool {
        let Some(mut inner) = self.unless_busy() else {
            return true;
        };
        SERVING.with_borrow_mut(|servers| servers.push(self.is_advancing.clone()));
        let is_open = self.serve(&mut inner);
        SERVING.with_borrow_mut(Vec::pop);
        self.is_advancing.store(false, SeqCst);
        is_open
    }

    fn serve(
        &self,
        Inner {
            server,
            frames,
            send,
        }: &mut Inner<S>,
    ) -> bool {
        let waker = self.waker.get().unwrap_or(Waker::noop());
        let mut guarded = |work: &dyn Fn(&mut Server, Instant)| {
            let outcome = catch_unwind(AssertUnwindSafe(|| work(server, self.clock.now())));
            if let Err(payload) = &outcome {
                server.handle_panic(panic_message(&**payload));
            }
            std::iter::from_fn(|| server.poll_transmit()).for_each(&mut *send);
            outcome.is_ok()
        };
        loop {
            // A panic cuts the round short, and what came after it must still have its turn.
            while !guarded(&|server, now| server.handle_timeout(now)) {}
            while !guarded(&|server, now| server.handle_wake(now, waker)) {}
            match frames.poll_next(&self.inbox, &mut Context::from_waker(waker)) {
                Poll::Ready(Some(frame)) => guarded(&|server, now| server.handle_frame(now, frame)),
                end => return end.is_pending(),
            };
        }
    }
}

impl<S: FnMut(Vec<u8>) + Send> Sleeper for Hosted<S> {
    fn settle(self: Arc<Self>) {
        self.catch_up();
        // A handler that ran here may have used up the thread's wake-up.
        self.waker.get().into_iter().for_each(Waker::wake_by_ref);
    }

    fn due(&self) -> Option<Instant> {
        self.unless_busy()?.server.poll_timeout()
    }
}
