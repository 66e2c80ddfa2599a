//! The little that is needed to let threads and tasks wait for the same things.

use std::any::Any;
use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};
use std::{future, mem, panic};

pub(crate) type BoxFuture<T> = Pin<Box<dyn Future<Output = T> + Send>>;

/// A user's code never runs under the client's own locks, so a poisoned one is as good as any.
#[inline]
pub(crate) fn lock<T: ?Sized>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// A waker that unparks this thread.
pub(crate) fn thread_waker() -> Waker {
    thread_local!(static WAKER: Waker = Arc::new(Unpark(thread::current())).into());
    // A client may be dropped while its thread's variables are.
    WAKER
        .try_with(Waker::clone)
        .unwrap_or_else(|_| Arc::new(Unpark(thread::current())).into())
}

pub(crate) fn block_on<T>(future: impl Future<Output = T>) -> T {
    let (mut future, waker) = (pin!(future), thread_waker());
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(value) => return value,
            Poll::Pending => thread::park(),
        }
    }
}

/// Like [`block_on`], but gives up after `timeout`.
pub(crate) fn block_for<T>(timeout: Duration, future: impl Future<Output = T>) -> Option<T> {
    let (mut future, waker, start) = (pin!(future), thread_waker(), Instant::now());
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(value) => return Some(value),
            Poll::Pending => thread::park_timeout(timeout.checked_sub(start.elapsed())?),
        }
    }
}

/// Runs `future`, and gives the message of its panic if it has one.
pub(crate) async fn catch_panic<T>(future: impl Future<Output = T>) -> Result<T, String> {
    let mut future = pin!(future);
    future::poll_fn(|cx| {
        match panic::catch_unwind(panic::AssertUnwindSafe(|| future.as_mut().poll(cx))) {
            Ok(poll) => poll.map(Ok),
            Err(payload) => Poll::Ready(Err(panic_message(&*payload).into())),
        }
    })
    .await
}

pub(crate) fn panic_message(payload: &(dyn Any + Send)) -> &str {
    payload
        .downcast_ref::<&str>()
        .copied()
        .or(payload.downcast_ref::<String>().map(|text| &**text))
        .unwrap_or("no message")
}

/// Those who wait for one thing.
#[derive(Default)]
pub(crate) struct Wakers(Vec<Waker>);

impl Wakers {
    pub(crate) fn register(&mut self, waker: &Waker) {
        if !self.0.iter().any(|known| known.will_wake(waker)) {
            self.0.push(waker.clone());
        }
    }

    pub(crate) fn wake(&mut self) {
        mem::take(&mut self.0).into_iter().for_each(Waker::wake);
    }
}

/// Something that happens once.
#[derive(Clone, Default)]
pub(crate) struct Signal(Arc<Mutex<(bool, Wakers)>>);

impl Signal {
    pub(crate) fn set(&self) {
        let mut wakers = mem::replace(&mut *lock(&self.0), (true, Wakers::default())).1;
        wakers.wake();
    }

    pub(crate) fn is_set(&self) -> bool {
        lock(&self.0).0
    }

    /// Blocks for up to `timeout`, and says whether it has happened.
    pub(crate) fn wait(&self, timeout: Duration) -> bool {
        block_for(timeout, self.interrupt(future::pending::<()>())).is_some()
    }

    /// Runs `future` until it ends or this happens.
    pub(crate) async fn interrupt<T>(&self, future: impl Future<Output = T>) -> Option<T> {
        let mut future = pin!(future);
        future::poll_fn(|cx| {
            match &mut *lock(&self.0) {
                (true, _) => return Poll::Ready(None),
                (false, wakers) => wakers.register(cx.waker()),
            }
            future.as_mut().poll(cx).map(Some)
        })
        .await
    }
}
