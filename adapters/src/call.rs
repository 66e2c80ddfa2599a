use crate::cancel::CancelHandle;
use crate::error::invalid;
use crate::flavor::Flavor;
use crate::hold::Hold;
use crate::mailbox::{Command, Mailbox, News};
use crate::progress::Pace;
use sansmcp_core::model::Progress;
use sansmcp_core::{CachePolicy, CallId, Error, ErrorKind, Request, Result};
use serde::Serialize;
use std::marker::PhantomData;
use std::ops::ControlFlow::{self, Break, Continue};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;
use std::{fmt, mem};

/// Turns a call's last news into its value.
pub(crate) type Finish<T> = fn(&Arc<Mailbox>, CallId, News) -> Result<T>;

/// A callback for progress that need not be `Send`, and so is not kept in the call.
type LocalReport<'a, 'b> = Option<&'a mut (dyn FnMut(Progress) + 'b)>;

/// A request to the server, with its options. Nothing is sent until it is waited for, awaited or
/// [started](Self::start), and options have no effect from then on.
///
/// Dropping a started call cancels it.
///
/// ```
/// # fn f(client: sansmcp::blocking::Client) -> sansmcp::Result<()> {
/// let [first, second] = ["Dune", "Emma"].map(|title| client.call_tool("order", sansmcp::json!({"title": title})).start());
/// println!("{}", first.wait()?.text());
/// drop(second); // cancels it
/// # Ok(()) }
/// ```
#[must_use = "a call does nothing until it is waited for or awaited"]
pub struct Call<'a, T, F: Flavor> {
    hold: Arc<Hold>,
    stage: Stage,
    finish: Finish<T>,
    reporting: Option<Box<Reporting<'a>>>,
    total_timeout: Option<Duration>,
    handle: Option<CancelHandle>,
    flavor: PhantomData<F>,
}

struct Reporting<'a> {
    callback: Box<dyn FnMut(Progress) + Send + 'a>,
    pace: Pace,
}

enum Stage {
    Fresh(Request),
    Started(CallId),
    /// It was cancelled before it began, which is yet to be told.
    Forestalled,
    /// It would run a tool behind the back of a group.
    Barred,
    Over,
}

impl<'a, T, F: Flavor> Call<'a, T, F> {
    #[inline]
    pub(crate) fn new(hold: &Arc<Hold>, request: Request, finish: Finish<T>) -> Self {
        Self {
            hold: hold.clone(),
            stage: Stage::Fresh(request),
            finish,
            reporting: None,
            total_timeout: None,
            handle: None,
            flavor: PhantomData,
        }
    }

    /// For a call that runs a tool: in a group only the group may, since it has the policy.
    #[inline]
    pub(crate) fn guarded(mut self) -> Self {
        if self.hold.mailbox.name_in_group.get().is_some() {
            self.stage = Stage::Barred;
        }
        self
    }

    fn with(mut self, option: impl FnOnce(Request) -> Request) -> Self {
        self.stage = match mem::replace(&mut self.stage, Stage::Over) {
            Stage::Fresh(request) => Stage::Fresh(option(request)),
            other => other,
        };
        self
    }

    /// How long the call may go without progress, in place of [`Limits::call_timeout`](crate::Limits).
    ///
    /// ```
    /// # fn f(client: sansmcp::blocking::Client) -> sansmcp::Result<()> {
    /// client.call_tool("order", ()).timeout(std::time::Duration::from_secs(5)).wait()?;
    /// # Ok(()) }
    /// ```
    pub fn timeout(self, timeout: Duration) -> Self {
        self.with(|request| request.timeout(timeout))
    }

    /// How long it may take in all, in place of [`Limits::total_timeout`](crate::Limits).
    ///
    /// ```
    /// # fn f(client: sansmcp::blocking::Client) -> sansmcp::Result<()> {
    /// client.call_tool("print_catalog", ()).total_timeout(std::time::Duration::from_secs(600)).wait()?;
    /// # Ok(()) }
    /// ```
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
    ///
    /// ```
    /// # fn f(client: sansmcp::blocking::Client) -> sansmcp::Result<()> {
    /// client.call_tool("order", ()).meta(sansmcp::json!({"example.com/tenant": "acme"})).wait()?;
    /// # Ok(()) }
    /// ```
    pub fn meta(self, meta: impl Serialize) -> Self {
        self.with(|request| request.meta(meta))
    }

    /// Adds the members of an object to the request's parameters: those of a later revision or
    /// of one server. Any that the verb may write itself, such as `name`, is left out, so they
    /// can be passed on from elsewhere. With any, the call bypasses the cache.
    pub fn extra(self, extra: impl Serialize) -> Self {
        self.with(|request| request.extra(extra))
    }

    /// Says that running this twice does no harm, so that it is sent again after a failure that
    /// leaves its fate unknown. Reads always are.
    ///
    /// ```
    /// # fn f(client: sansmcp::blocking::Client) -> sansmcp::Result<()> {
    /// client.call_tool("count_books", ()).repeatable().wait()?;
    /// # Ok(()) }
    /// ```
    pub fn repeatable(self) -> Self {
        self.with(Request::repeatable)
    }

    /// How the call uses the cache.
    ///
    /// ```
    /// # fn f(client: sansmcp::blocking::Client) -> sansmcp::Result<()> {
    /// let fresh = client.list_all_tools().cache(sansmcp::CachePolicy::Refresh).wait()?;
    /// # Ok(()) }
    /// ```
    pub fn cache(self, policy: CachePolicy) -> Self {
        self.with(|request| request.cache(policy))
    }

    /// Calls `report` with each report of progress, in the thread or task that waits for the call.
    ///
    /// Once the call is cancelled or its time is up, `report` has 100 ms for the reports that still wait.
    ///
    /// ```
    /// # fn f(client: sansmcp::blocking::Client) -> sansmcp::Result<()> {
    /// let call = client.call_tool("print_catalog", ());
    /// call.on_progress(|report| eprintln!("{} of {:?}", report.progress, report.total)).wait()?;
    /// # Ok(()) }
    /// ```
    pub fn on_progress(mut self, report: impl FnMut(Progress) + Send + 'a) -> Self {
        self.reporting = Some(Box::new(Reporting {
            callback: Box::new(report),
            pace: Pace::default(),
        }));
        self.with(Request::with_progress)
    }

    /// A handle by which another thread or task can cancel the call.
    ///
    /// ```
    /// # fn f(client: sansmcp::blocking::Client) -> sansmcp::Result<()> {
    /// let mut call = client.call_tool("print_catalog", ());
    /// let handle = call.cancel_handle();
    /// std::thread::spawn(move || handle.cancel());
    /// let outcome = call.wait();
    /// # Ok(()) }
    /// ```
    pub fn cancel_handle(&mut self) -> CancelHandle {
        let handle = self.handle.get_or_insert_with(CancelHandle::new).clone();
        self.arm();
        handle
    }

    fn arm(&self) {
        if let (Some(handle), &Stage::Started(call)) = (&self.handle, &self.stage) {
            handle.arm(&self.hold.mailbox, move |mailbox| {
                mailbox.post(Command::Cancel(call))
            });
        }
    }

    /// Sends the request now, and leaves the waiting for later.
    pub fn start(mut self) -> Self {
        if let Some(is_alone) = self.post() {
            self.hold.mailbox.runner.nudge(is_alone);
        }
        self
    }

    /// The call's id while it is under way, by which a handler knows it as its [`asker`](crate::Client::asker).
    pub fn id(&self) -> Option<CallId> {
        match self.stage {
            Stage::Started(call) => Some(call),
            _ => None,
        }
    }

    /// Gives the result if it is there, and never waits: for a loop that looks once a frame.
    ///
    /// It starts the call if need be, and passes on its progress. The result is given once, and then `None`.
    ///
    /// ```
    /// # fn f(client: sansmcp::blocking::Client) -> sansmcp::Result<()> {
    /// let mut call = client.call_tool("order", ());
    /// let result = loop {
    ///     match call.try_wait() {
    ///         Some(result) => break result?,
    ///         None => { /* draw a frame */ }
    ///     }
    /// };
    /// # Ok(()) }
    /// ```
    pub fn try_wait(&mut self) -> Option<Result<T>> {
        if matches!(self.stage, Stage::Over) {
            return None;
        }
        let Poll::Ready(result) = self.poll_result(None, None) else {
            return None;
        };
        self.stage = Stage::Over;
        Some(result)
    }

    /// Whether the result is there, so that waiting for it would take no time.
    pub fn is_finished(&self) -> bool {
        match self.stage {
            Stage::Fresh(_) => false,
            Stage::Started(call) => self.hold.mailbox.state().slots.is_finished(call),
            Stage::Forestalled | Stage::Barred | Stage::Over => true,
        }
    }

    /// Posts the call if that is yet to be done, and then says whether it is the only one under way.
    #[inline]
    fn post(&mut self) -> Option<bool> {
        if !matches!(self.stage, Stage::Fresh(_)) {
            return None;
        }
        let Stage::Fresh(request) = mem::replace(&mut self.stage, Stage::Over) else {
            return None;
        };
        if self.handle.as_ref().is_some_and(CancelHandle::is_cancelled) {
            self.stage = Stage::Forestalled;
            return None;
        }
        let mailbox = &self.hold.mailbox;
        if let Some(reporting) = &mut self.reporting {
            let allowed = self.total_timeout.unwrap_or(mailbox.limits.total_timeout);
            reporting.pace.due = Some(mailbox.now() + allowed);
        }
        let (call, is_alone) = mailbox.start(request, self.reporting.is_some());
        self.stage = Stage::Started(call);
        self.arm();
        Some(is_alone)
    }

    #[inline]
    fn under_way(&self) -> Result<CallId> {
        self.id().ok_or_else(|| match self.stage {
            Stage::Barred => invalid("the tools of a group's server are called through the group"),
            _ => Error::new(ErrorKind::Cancelled, "the call was cancelled"),
        })
    }

    /// Gives the result, or else whether the caller should pause.
    #[inline]
    fn take_news(
        &mut self,
        call: CallId,
        news: News,
        local: LocalReport<'_, '_>,
    ) -> ControlFlow<Result<T>, bool> {
        let mailbox = &self.hold.mailbox;
        let News::Progress(progress) = news else {
            self.stage = Stage::Over;
            return Break((self.finish)(mailbox, call, news));
        };
        let Some(Reporting { callback, pace }) = self.reporting.as_deref_mut() else {
            return Continue(false);
        };
        Continue(pace.report(mailbox, call, || match local {
            Some(local) => local(*progress),
            None => callback(*progress),
        }))
    }

    #[inline]
    pub(crate) fn poll_result(
        &mut self,
        waker: Option<&Waker>,
        mut local: LocalReport<'_, '_>,
    ) -> Poll<Result<T>> {
        let mut is_alone = self.post();
        let call = self.under_way()?;
        while let Some(news) =
            (self.hold.mailbox.runner).poll(&self.hold.mailbox, call, waker, is_alone.take())
        {
            match self.take_news(call, news, local.as_deref_mut()) {
                Break(result) => return Poll::Ready(result),
                Continue(false) => {}
                Continue(true) => {
                    waker.into_iter().for_each(Waker::wake_by_ref);
                    break;
                }
            }
        }
        Poll::Pending
    }

    /// Makes the call, and blocks until it ends.
    #[cfg(not(target_family = "wasm"))]
    #[inline]
    pub(crate) fn block(&mut self) -> Result<T> {
        let mut is_new = self.post().is_some();
        let call = self.under_way()?;
        loop {
            let mailbox = &self.hold.mailbox;
            let news = mailbox.runner.wait(mailbox, call, mem::take(&mut is_new));
            if let Break(result) = self.take_news(call, news, None) {
                return result;
            }
        }
    }
}

/// A call of any flavor can be awaited under any executor, so generic code finishes it that way.
impl<T, F: Flavor> Future for Call<'_, T, F> {
    type Output = Result<T>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<T>> {
        self.poll_result(Some(cx.waker()), None)
    }
}

impl<T, F: Flavor> Drop for Call<'_, T, F> {
    #[inline]
    fn drop(&mut self) {
        if let Stage::Started(call) = self.stage {
            self.hold.mailbox.forget(call);
        }
    }
}

impl<T, F: Flavor> fmt::Debug for Call<'_, T, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.stage {
            Stage::Fresh(request) => f.debug_tuple("Call").field(request).finish(),
            Stage::Started(call) => f.debug_tuple("Call").field(call).finish(),
            Stage::Forestalled | Stage::Barred | Stage::Over => f.write_str("Call"),
        }
    }
}
