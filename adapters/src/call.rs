use crate::driver::{Assist, News};
use crate::progress::Reporter;
use crate::sync::lock;
use crate::{Client, Flavor};
use sansmcp_core::model::Progress;
use sansmcp_core::{CachePolicy, CallId, Error, ErrorKind, Request, Result};
use serde::Serialize;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};
use std::time::Duration;
use std::{fmt, mem};

/// Turns a call's last news into its value.
pub(crate) type Finish<T, F> = fn(&Client<F>, CallId, News) -> Result<T>;

/// A request to the server, with its options. Nothing is sent until it is waited for, awaited or
/// [started](Self::start), and options have no effect from then on.
///
/// Dropping a started call cancels it.
#[must_use = "a call does nothing until it is waited for or awaited"]
pub struct Call<'a, T, F: Flavor> {
    client: Client<F>,
    stage: Stage,
    finish: Finish<T, F>,
    on_progress: Option<Box<Reporter<'a>>>,
    total_timeout: Option<Duration>,
    handle: Option<CancelHandle>,
}

enum Stage {
    Fresh(Request),
    Started(CallId),
    Over,
}

impl<'a, T, F: Flavor> Call<'a, T, F> {
    #[inline]
    pub(crate) fn new(client: &Client<F>, request: Request, finish: Finish<T, F>) -> Self {
        Self {
            client: client.clone(),
            stage: Stage::Fresh(request),
            finish,
            on_progress: None,
            total_timeout: None,
            handle: None,
        }
    }

    fn with(mut self, option: impl FnOnce(Request) -> Request) -> Self {
        self.stage = match mem::replace(&mut self.stage, Stage::Over) {
            Stage::Fresh(request) => Stage::Fresh(option(request)),
            other => other,
        };
        self
    }

    /// How long the call may go without progress, in place of [`Limits::call_timeout`](crate::Limits).
    pub fn timeout(self, timeout: Duration) -> Self {
        self.with(|request| request.timeout(timeout))
    }

    /// How long it may take in all, in place of [`Limits::total_timeout`](crate::Limits).
    pub fn total_timeout(mut self, timeout: Duration) -> Self {
        self.total_timeout = Some(timeout);
        self.with(|request| request.total_timeout(timeout))
    }

    /// The page that a listing starts at: the `next_cursor` of the page before.
    pub fn cursor(self, cursor: impl Into<String>) -> Self {
        self.with(|request| request.cursor(cursor))
    }

    /// The arguments that are already filled in, for a completion.
    pub fn filled(self, arguments: impl Serialize) -> Self {
        self.with(|request| request.filled(arguments))
    }

    /// Adds the members of an object to the request's `_meta`, such as `traceparent`.
    pub fn meta(self, meta: impl Serialize) -> Self {
        self.with(|request| request.meta(meta))
    }

    /// Says that running this twice does no harm, so that it is sent again after a failure that
    /// leaves its fate unknown. Reads always are.
    pub fn repeatable(self) -> Self {
        self.with(Request::repeatable)
    }

    /// How the call uses the cache.
    pub fn cache(self, policy: CachePolicy) -> Self {
        self.with(|request| request.cache(policy))
    }

    /// Calls `report` with each report of progress, in the thread or task that waits for the call.
    ///
    /// Once the call is cancelled or its time is up, `report` has 100 ms for the reports that still wait.
    pub fn on_progress(mut self, report: impl FnMut(Progress) + Send + 'a) -> Self {
        self.on_progress = Some(Reporter::new(report));
        self.with(Request::with_progress)
    }

    /// A handle by which another thread or task can cancel the call.
    pub fn cancel_handle(&mut self) -> CancelHandle {
        let handle = self.handle.get_or_insert_with(CancelHandle::new).clone();
        self.arm();
        handle
    }

    fn arm(&self) {
        if let (Some(handle), &Stage::Started(call)) = (&self.handle, &self.stage) {
            let driver = Arc::downgrade(&self.client.driver);
            handle.arm(move || {
                driver
                    .upgrade()
                    .into_iter()
                    .for_each(|driver| driver.cancel(call))
            });
        }
    }

    /// Sends the request now, and leaves the waiting for later.
    pub fn start(mut self) -> Self {
        self.begin(false);
        self
    }

    /// The call's id while it is under way, by which a handler knows it as its [`asker`](Client::asker).
    pub fn id(&self) -> Option<CallId> {
        match self.stage {
            Stage::Started(call) => Some(call),
            Stage::Fresh(_) | Stage::Over => None,
        }
    }

    /// Gives the result if it is there, and never waits: for a loop that looks once a frame.
    ///
    /// It starts the call if need be, and passes on its progress. The result is given once; from
    /// then on the call counts as cancelled.
    pub fn try_wait(&mut self) -> Option<Result<T>> {
        self.begin(false);
        match self.poll_result(None) {
            Poll::Ready(result) => Some(result),
            Poll::Pending => None,
        }
    }

    /// Whether the result is there, so that waiting for it would take no time.
    pub fn is_finished(&self) -> bool {
        match self.stage {
            Stage::Fresh(_) => false,
            Stage::Started(call) => self
                .client
                .driver
                .with(|state| state.slots.is_finished(call)),
            Stage::Over => true,
        }
    }

    /// Starts the call if that is yet to be done. A caller that `volunteers` may be given work.
    #[inline]
    pub(crate) fn begin(&mut self, volunteers: bool) -> Option<(Arc<dyn Assist>, CallId)> {
        if !matches!(self.stage, Stage::Fresh(_)) {
            return None;
        }
        let Stage::Fresh(request) = mem::replace(&mut self.stage, Stage::Over) else {
            return None;
        };
        if self.handle.as_ref().is_some_and(CancelHandle::is_cancelled) {
            return None;
        }
        let watched = self.on_progress.is_some();
        if let Some(reporter) = &mut self.on_progress {
            let driver = &self.client.driver;
            reporter.set_due(
                driver.clock.now() + self.total_timeout.unwrap_or(driver.limits.total_timeout),
            );
        }
        let (call, assist) = self
            .client
            .driver
            .start(request, watched, volunteers && !watched);
        self.stage = Stage::Started(call);
        self.arm();
        Some((assist?, call))
    }

    #[inline]
    pub(crate) fn client(&self) -> &Client<F> {
        &self.client
    }

    #[inline]
    pub(crate) fn poll_result(&mut self, waker: Option<&Waker>) -> Poll<Result<T>> {
        let Stage::Started(call) = self.stage else {
            return Poll::Ready(Err(Error::new(
                ErrorKind::Cancelled,
                "the call was cancelled",
            )));
        };
        loop {
            match self
                .client
                .driver
                .with(|state| state.slots.take(call, false, waker))
            {
                None => return Poll::Pending,
                Some(News::Progress(progress)) => {
                    if let Some(reporter) = &mut self.on_progress {
                        reporter.report(&self.client.driver, call, *progress);
                    }
                }
                Some(news) => {
                    self.stage = Stage::Over;
                    return Poll::Ready((self.finish)(&self.client, call, news));
                }
            }
        }
    }
}

/// A call of any flavor can be awaited under any executor, so generic code finishes it that way.
impl<T, F: Flavor> Future for Call<'_, T, F> {
    type Output = Result<T>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<T>> {
        self.begin(false);
        self.poll_result(Some(cx.waker()))
    }
}

impl<T, F: Flavor> Drop for Call<'_, T, F> {
    #[inline]
    fn drop(&mut self) {
        if let Stage::Started(call) = self.stage {
            self.client.driver.forget(call);
        }
    }
}

impl<T, F: Flavor> fmt::Debug for Call<'_, T, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.stage {
            Stage::Fresh(request) => f.debug_tuple("Call").field(request).finish(),
            Stage::Started(call) => f.debug_tuple("Call").field(call).finish(),
            Stage::Over => f.write_str("Call"),
        }
    }
}

/// Cancels a call, a listener or a connection attempt from anywhere.
#[derive(Clone)]
pub struct CancelHandle(Arc<Mutex<Trigger>>);

enum Trigger {
    Idle,
    Armed(Box<dyn FnOnce() + Send>),
    Pulled,
}

impl CancelHandle {
    pub(crate) fn new() -> Self {
        Self(Arc::new(Mutex::new(Trigger::Idle)))
    }

    /// Ends it with [`ErrorKind::Cancelled`], also if it has yet to start. Does nothing if it has ended.
    pub fn cancel(&self) {
        let trigger = mem::replace(&mut *lock(&self.0), Trigger::Pulled);
        if let Trigger::Armed(cancel) = trigger {
            cancel();
        }
    }

    pub(crate) fn is_cancelled(&self) -> bool {
        matches!(*lock(&self.0), Trigger::Pulled)
    }

    pub(crate) fn arm(&self, cancel: impl FnOnce() + Send + 'static) {
        let mut trigger = lock(&self.0);
        if let Trigger::Pulled = *trigger {
            drop(trigger);
            return cancel();
        }
        *trigger = Trigger::Armed(Box::new(cancel));
    }
}

impl fmt::Debug for CancelHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CancelHandle")
            .field("cancelled", &self.is_cancelled())
            .finish()
    }
}
