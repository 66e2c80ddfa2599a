//! The future that a host polls: the connection, and beside it the user's code that it calls for.

use crate::connection::Job;
use crate::sync::{lock, register, wake};
use futures_lite::FutureExt;
use futures_lite::future::BoxedLocal;
use std::fmt;
use std::pin::Pin;
use std::sync::mpsc::Receiver;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};

/// A hosted client's connection. Nothing happens unless it is polled, not even a timeout.
///
/// Polling it never blocks. It catches a panic in a handler or an observer, but not one in your timer, transport or
/// HTTP client.
///
/// It completes once the client is closed or lost, its session or subprocess has ended, and the observers have seen
/// everything. Polling it after that is harmless. [`close`](super::Client::close) and
/// [`status`](crate::Client::status) tell you how it ended.
///
/// Dropping it closes the client at once: calls fail with [`Closed`](crate::ErrorKind::Closed), and
/// neither the server nor the observers are told.
#[must_use = "a client does nothing until its connection is polled"]
pub struct Connection {
    /// The future that every runtime has, until it ends.
    inner: Option<BoxedLocal<()>>,
    /// The jobs that `inner` has asked for during its poll.
    new_jobs: Receiver<Job>,
    start_job: Box<dyn Fn(Job) -> BoxedLocal<()>>,
    /// Handlers, the observers, and a server in this process. They are few, and all are polled each
    /// time, so that a handler which waits for a dialog in a frame loop needs no waker.
    tasks: Vec<BoxedLocal<()>>,
    host: Arc<HostWaker>,
    /// Made from `host`.
    waker: Waker,
}

/// Passes wake-ups on to the host's latest waker.
///
/// When async-io is given a waker that looks new, it wakes the old one. With a host whose waker looks new in
/// every poll, that would never end. This one is always the same.
#[derive(Default)]
struct HostWaker(Mutex<Option<Waker>>);

impl Wake for HostWaker {
    fn wake(self: Arc<Self>) {
        let host = lock(&self.0).take();
        wake(host);
    }
}

impl Connection {
    pub(super) fn new(
        inner: BoxedLocal<()>,
        new_jobs: Receiver<Job>,
        start_job: Box<dyn Fn(Job) -> BoxedLocal<()>>,
        tasks: Vec<BoxedLocal<()>>,
    ) -> Self {
        let host = Arc::<HostWaker>::default();
        Self {
            inner: Some(inner),
            new_jobs,
            start_job,
            tasks,
            waker: host.clone().into(),
            host,
        }
    }
}

impl Future for Connection {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let this = self.get_mut();
        register(&mut lock(&this.host.0), cx.waker());
        let cx = &mut Context::from_waker(&this.waker);
        this.inner.take_if(|inner| inner.poll(cx).is_ready());
        this.tasks
            .extend(this.new_jobs.try_iter().map(&this.start_job));
        this.tasks.retain_mut(|task| task.poll(cx).is_pending());
        match this.inner.is_none() && this.tasks.is_empty() {
            true => Poll::Ready(()),
            false => Poll::Pending,
        }
    }
}

impl Drop for Connection {
    /// A waker may hold the host's whole runtime, which a thread that outlives this must not keep.
    fn drop(&mut self) {
        let _waker = lock(&self.host.0).take();
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connection").finish_non_exhaustive()
    }
}
