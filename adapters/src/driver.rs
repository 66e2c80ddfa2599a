//! A task that runs in the background, but that other threads may poll too.
//!
//! Waking another thread costs more than the whole protocol. So a blocking caller polls the connection
//! itself while it waits, and the background thread has it only when nobody waits. An async caller
//! polls it once, to send its request. A [`ManualClock`](crate::ManualClock) polls its tasks in the same way before it moves.

use crate::sync::{lock, panic_message, register, wake};
use futures_lite::future::Boxed;
use std::future::poll_fn;
use std::mem;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, ThreadId};
use std::time::Duration;

#[derive(Default)]
pub(crate) struct Driver {
    /// `None` once it has ended. The lock is held only during a poll.
    task: Mutex<Option<Task>>,
    state: Mutex<State>,
}

struct Task {
    future: Boxed<()>,
    /// The driver itself. It is the same whoever polls, so pipes and timers never register anew.
    waker: Waker,
}

#[derive(Default)]
struct State {
    is_woken: bool,
    has_ended: bool,
    /// A thread has a [`CallerTurn`], and takes the wake-ups.
    has_caller: bool,
    /// The caller's waker while it sleeps.
    caller: Option<Waker>,
    background: Option<Waker>,
    polled_by: Option<ThreadId>,
    polls: u64,
}

impl Wake for Driver {
    fn wake(self: Arc<Self>) {
        let mut state = lock(&self.state);
        state.is_woken = true;
        let waker = match state.has_caller {
            true => state.caller.take(),
            false => state.background.take(),
        };
        drop(state);
        wake(waker);
    }
}

impl Driver {
    /// Takes the task, and gives the future that runs it in the background. Dropping that drops the task.
    pub(crate) fn install(self: &Arc<Self>, future: Boxed<()>) -> impl Future<Output = ()> + use<> {
        let waker = Waker::from(self.clone());
        *lock(&self.task) = Some(Task { future, waker });
        lock(&self.state).is_woken = true;
        let owner = Background(self.clone());
        poll_fn(move |cx| owner.poll(cx))
    }

    /// Keeps wake-ups from the background until the turn is dropped. Gives `None` if another caller has the turn.
    pub(crate) fn take_turn(&self) -> Option<CallerTurn<'_>> {
        let is_taken = mem::replace(&mut lock(&self.state).has_caller, true);
        (!is_taken).then(|| CallerTurn(self))
    }

    /// Blocks on `future`, and polls the task on this thread meanwhile.
    #[cfg(not(target_family = "wasm"))]
    pub(crate) fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        let Some(_turn) = self.take_turn() else {
            // Another caller polls the task, and hands it back to the background when it leaves.
            return futures_lite::future::block_on(future);
        };
        let mut future = std::pin::pin!(future);
        async_io::block_on(poll_fn(|cx| {
            loop {
                if let Poll::Ready(value) = future.as_mut().poll(cx) {
                    return Poll::Ready(value);
                }
                let mut state = lock(&self.state);
                if !state.is_woken || state.has_ended {
                    register(&mut state.caller, cx.waker());
                    return Poll::Pending;
                }
                drop(state);
                self.poll_if_woken();
            }
        }))
    }

    /// Polls the task once if it has been woken. If another thread is polling it, this waits for that first.
    pub(crate) fn poll_if_woken(&self) {
        self.poll_locked(lock(&self.task));
    }

    /// Like [`poll_if_woken`](Self::poll_if_woken), for a manual clock. It does not wait for a thread that is
    /// advancing that clock from inside the task, since that thread may be this one.
    /// Gives the number of polls so far.
    pub(crate) fn catch_up(&self, is_advancing_clock: impl Fn(ThreadId) -> bool) -> u64 {
        loop {
            if let Ok(task) = self.task.try_lock() {
                self.poll_locked(task);
                break;
            }
            let polled_by = lock(&self.state).polled_by;
            if polled_by.is_some_and(&is_advancing_clock) {
                break;
            }
            thread::sleep(Duration::from_micros(100));
        }
        lock(&self.state).polls
    }

    fn poll_locked(&self, mut slot: MutexGuard<'_, Option<Task>>) {
        let mut state = lock(&self.state);
        let (true, Some(task)) = (mem::take(&mut state.is_woken), &mut *slot) else {
            return;
        };
        state.polled_by = Some(thread::current().id());
        state.polls += 1;
        drop(state);

        // A stream of the user's may panic, on a thread that has nothing to do with it.
        let mut cx = Context::from_waker(&task.waker);
        let outcome = catch_unwind(AssertUnwindSafe(|| task.future.as_mut().poll(&mut cx)));
        lock(&self.state).polled_by = None;
        match outcome {
            Ok(Poll::Pending) => return,
            Ok(Poll::Ready(())) => {}
            Err(payload) => log::error!("the connection panicked: {}", panic_message(&*payload)),
        }
        self.end(slot);
    }

    fn end(&self, mut slot: MutexGuard<'_, Option<Task>>) {
        let task = slot.take();
        drop(slot);
        drop(task);
        let mut state = lock(&self.state);
        state.has_ended = true;
        let background = state.background.take();
        drop(state);
        wake(background);
    }
}

/// Polls the task while no caller does.
struct Background(Arc<Driver>);

impl Background {
    fn poll(&self, cx: &mut Context<'_>) -> Poll<()> {
        let driver = &self.0;
        driver.poll_if_woken();
        let mut state = lock(&driver.state);
        if state.has_ended {
            return Poll::Ready(());
        }
        if state.is_woken && !state.has_caller {
            // Yield, so that a busy connection does not starve the executor's other tasks.
            drop(state);
            cx.waker().wake_by_ref();
        } else {
            register(&mut state.background, cx.waker());
        }
        Poll::Pending
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.0.end(lock(&self.0.task));
    }
}

/// A caller's time as the poller. Dropping it polls the task once, and hands it back to the background.
pub(crate) struct CallerTurn<'a>(&'a Driver);

impl Drop for CallerTurn<'_> {
    fn drop(&mut self) {
        // What little is left is done sooner than another thread is woken for it.
        if let Ok(task) = self.0.task.try_lock() {
            self.0.poll_locked(task);
        }
        let mut state = lock(&self.0.state);
        state.has_caller = false;
        state.caller = None;
        if state.is_woken {
            let background = state.background.take();
            drop(state);
            wake(background);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use futures_lite::future::{block_on, pending, poll_once};
    use std::pin::pin;

    #[test]
    fn a_turn_ends_with_one_poll_unless_the_task_is_busy() {
        let driver = Arc::new(Driver::default());
        let mut background = pin!(driver.install(Box::pin(pending())));
        let polls = || lock(&driver.state).polls;

        let turn = driver.take_turn().unwrap();
        assert!(driver.take_turn().is_none());
        drop(turn);
        assert_eq!(polls(), 1);

        let busy = lock(&driver.task);
        let turn = driver.take_turn().unwrap();
        driver.clone().wake();
        drop(turn);
        drop(busy);
        assert_eq!(polls(), 1);
        block_on(poll_once(&mut background));
        assert_eq!(polls(), 2);
    }
}
