//! One call, from its options to its result.

use super::cancel::CancelHandle;
use super::flavor::Flavor;
use super::handle::Handle;
use super::intercepted::Intercepted;
use super::progress::ProgressBudget;
use crate::connection::{CallEvent, Command, Shared};
use crate::error::{cancelled, invalid};
use sansmcp_core::internal::of_unknown_fate;
use sansmcp_core::model::Progress;
use sansmcp_core::{CachePolicy, CallId, Error, Request, Result};
use serde::Serialize;
use std::cell::RefCell;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;
use std::{fmt, mem};

/// Turns the event that ends a call into its value.
pub(crate) type IntoValue<T> = fn(&Arc<Shared>, Option<CallId>, CallEvent) -> Result<T>;

/// A request to the server, with its options. Nothing is sent until it is waited for, awaited or
/// [started](Self::start), and setting an option after that cancels the call with an error.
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
    handle: Arc<Handle<F>>,
    stage: Stage,
    into_value: IntoValue<T>,
    on_progress: Option<Box<OnProgress<'a>>>,
    total_timeout: Option<Duration>,
    cancel_handle: Option<CancelHandle>,
}

pub(crate) type ProgressCallback<'a> = Box<dyn FnMut(Progress) + Send + 'a>;

struct OnProgress<'a> {
    callback: ProgressCallback<'a>,
    budget: ProgressBudget,
}

enum Stage {
    Unsent(Request),
    /// It only collects options for a group, which has yet to find its server.
    #[cfg(feature = "group")]
    Held(Request),
    Started(CallId),
    /// In a cell, since only running the middleware tells whether the call is finished.
    Intercepted(Box<RefCell<Intercepted>>),
    /// It has failed on this side, and the caller is yet to be told.
    Failed(Error),
    Done,
}

pub(crate) fn late_option() -> Error {
    of_unknown_fate(invalid(
        "an option was set after the call had started; set options before `start`",
    ))
}

/// What a call has for its caller next.
pub(crate) enum Step<T> {
    Progress(Progress),
    Done(Result<T>),
}

impl<'a, T, F: Flavor> Call<'a, T, F> {
    #[inline]
    pub(super) fn new(handle: &Arc<Handle<F>>, request: Request, into_value: IntoValue<T>) -> Self {
        Self {
            handle: handle.clone(),
            stage: Stage::Unsent(request),
            into_value,
            on_progress: None,
            total_timeout: None,
            cancel_handle: None,
        }
    }

    pub(crate) fn shared(&self) -> &Arc<Shared> {
        &self.handle.shared
    }

    /// For a call that runs a tool: in a group only the group may, since it has the policy.
    #[inline]
    pub(super) fn refuse_in_group(mut self) -> Self {
        if self.shared().name_in_group.is_some() {
            self.stage = Stage::Failed(invalid(
                "the tools of a group's server are called through the group",
            ));
        }
        self
    }

    pub(crate) fn with(mut self, option: impl FnOnce(Request) -> Request) -> Self {
        self.stage = match mem::replace(&mut self.stage, Stage::Done) {
            Stage::Unsent(request) => Stage::Unsent(option(request)),
            #[cfg(feature = "group")]
            Stage::Held(request) => Stage::Held(option(request)),
            // Going on without the option could run a tool with no deadline, or as another tenant.
            Stage::Started(call) => {
                self.shared().abandon_call(call);
                Stage::Failed(late_option())
            }
            Stage::Intercepted(_) => Stage::Failed(late_option()),
            ended => ended,
        };
        self
    }

    /// Sets how long this call may go without progress. It overrides [`Limits::call_timeout`](crate::Limits).
    ///
    /// ```
    /// # fn f(client: sansmcp::blocking::Client) -> sansmcp::Result<()> {
    /// client.call_tool("order", ()).timeout(std::time::Duration::from_secs(5)).wait()?;
    /// # Ok(()) }
    /// ```
    pub fn timeout(self, timeout: Duration) -> Self {
        self.with(|request| request.timeout(timeout))
    }

    /// Sets how long this call may take in total. It overrides [`Limits::total_timeout`](crate::Limits).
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

    /// Starts a listing at this page. Pass the `next_cursor` of the previous page.
    pub fn cursor(self, cursor: impl Into<String>) -> Self {
        self.with(|request| request.cursor(cursor))
    }

    /// For a completion, sets the arguments that are already filled in.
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

    /// Adds the members of an object to the request's parameters, for a later revision or a particular server.
    /// Members that the client writes itself, such as `name`, are ignored, so you can pass on parameters from
    /// elsewhere. A call with extra parameters bypasses the cache.
    pub fn extra(self, extra: impl Serialize) -> Self {
        self.with(|request| request.extra(extra))
    }

    /// Sets an HTTP header for every request of this call. It replaces the client's header of the same name. Other
    /// transports ignore it.
    ///
    /// The header is never sent to another origin, logged or recorded. The call may be on behalf of another user,
    /// so it bypasses the cache and its cookies are not kept. If you set `Authorization`, a 401 ends the call, and
    /// the client's own token is not tried.
    ///
    /// ```
    /// # fn f(client: sansmcp::blocking::Client, token: &str) -> sansmcp::Result<()> {
    /// let call = client.call_tool("list_orders", ());
    /// call.header("authorization", &format!("Bearer {token}")).wait()?;
    /// # Ok(()) }
    /// ```
    pub fn header(self, name: &str, value: &str) -> Self {
        self.with(|request| request.header(name, value))
    }

    /// Says which parameter of a [`request`](crate::Client::request) or a [`stream`](crate::Client::stream) names its
    /// subject. Over HTTP, a server of 2026-07-28 gets that value in the header `Mcp-Name` too.
    ///
    /// ```
    /// # fn f(client: sansmcp::blocking::Client) -> sansmcp::Result<()> {
    /// #[derive(serde::Deserialize)]
    /// struct Polled {
    ///     cursor: Option<String>,
    /// }
    ///
    /// let call = client.request("events/poll", sansmcp::json!({"name": "order.placed"}));
    /// let polled: Polled = call.named_by("name").wait()?;
    /// # Ok(()) }
    /// ```
    pub fn named_by(self, parameter: &str) -> Self {
        self.with(|request| request.named_by(parameter))
    }

    /// Declares that running this call twice does no harm, so that the client may retry it even if it may have run.
    /// Calls that only read are always repeatable.
    ///
    /// ```
    /// # fn f(client: sansmcp::blocking::Client) -> sansmcp::Result<()> {
    /// client.call_tool("count_books", ()).repeatable().wait()?;
    /// # Ok(()) }
    /// ```
    pub fn repeatable(self) -> Self {
        self.with(Request::repeatable)
    }

    /// Sets how the call uses the cache.
    ///
    /// ```
    /// # fn f(client: sansmcp::blocking::Client) -> sansmcp::Result<()> {
    /// let fresh = client.list_all_tools().cache(sansmcp::CachePolicy::Refresh).wait()?;
    /// # Ok(()) }
    /// ```
    pub fn cache(self, policy: CachePolicy) -> Self {
        self.with(|request| request.cache(policy))
    }

    /// Calls `report` with each progress notification, in the thread or task that waits for the call.
    ///
    /// Once the call is cancelled or has timed out, `report` has 100 ms to handle the notifications that are still
    /// queued.
    ///
    /// ```
    /// # fn f(client: sansmcp::blocking::Client) -> sansmcp::Result<()> {
    /// let call = client.call_tool("print_catalog", ());
    /// call.on_progress(|report| eprintln!("{} of {:?}", report.progress, report.total)).wait()?;
    /// # Ok(()) }
    /// ```
    pub fn on_progress(mut self, report: impl FnMut(Progress) + Send + 'a) -> Self {
        self.on_progress = Some(Box::new(OnProgress {
            callback: Box::new(report),
            budget: ProgressBudget::default(),
        }));
        self.with(Request::with_progress)
    }

    /// Returns a handle with which another thread or task can cancel the call.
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
        let handle = self
            .cancel_handle
            .get_or_insert_with(CancelHandle::new)
            .clone();
        self.attach_cancel_handle();
        handle
    }

    fn attach_cancel_handle(&self) {
        match (&self.cancel_handle, &self.stage) {
            (Some(handle), &Stage::Started(call)) => {
                handle.attach(self.shared(), move |shared| {
                    shared.send(Command::Cancel(call))
                });
            }
            (Some(handle), Stage::Intercepted(call)) => call.borrow().attach(handle),
            _ => {}
        }
    }

    /// Sends the request now. You can wait for the result later.
    ///
    /// [Middleware](crate::middleware) runs until it has to wait, and continues when you next wait for the call or
    /// check on it.
    pub fn start(mut self) -> Self {
        self.queue_request();
        if let Stage::Intercepted(call) = &mut self.stage {
            let _ = call.get_mut().advance(Waker::noop());
        }
        self
    }

    /// The call's id while it is in progress. A handler finds the same id in its [`asker`](crate::Client::asker).
    pub fn id(&self) -> Option<CallId> {
        match &self.stage {
            Stage::Started(call) => Some(*call),
            Stage::Intercepted(call) => call.borrow().id(),
            _ => None,
        }
    }

    /// Returns the result if it has arrived, and never waits. Use it in a game loop or a UI that checks once per
    /// frame.
    ///
    /// It starts the call if necessary, and runs the progress callback. After it has returned the result once, it
    /// returns `None`.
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
        if matches!(self.stage, Stage::Done) {
            return None;
        }
        match self.poll_result(Waker::noop(), None) {
            Poll::Ready(result) => Some(result),
            Poll::Pending => None,
        }
    }

    /// Whether the result has arrived, so that waiting for it would take no time.
    pub fn is_finished(&self) -> bool {
        match &self.stage {
            Stage::Intercepted(call) => call.borrow_mut().advance(Waker::noop()).is_ready(),
            &Stage::Started(call) => {
                let state = self.shared().state();
                state.calls.get(call).is_none_or(|slot| slot.is_finished())
            }
            Stage::Failed(_) | Stage::Done => true,
            _ => false,
        }
    }

    /// Sends the request to the connection, unless that has been done.
    #[inline]
    fn queue_request(&mut self) {
        // Every poll comes here, and a stage is too large to be moved out and back each time.
        if !matches!(self.stage, Stage::Unsent(_)) {
            return;
        }
        let Stage::Unsent(request) = mem::replace(&mut self.stage, Stage::Done) else {
            return;
        };
        if self
            .cancel_handle
            .as_ref()
            .is_some_and(CancelHandle::is_cancelled)
        {
            self.stage = Stage::Failed(cancelled());
            return;
        }
        let shared = &self.handle.shared;
        if let Some(on_progress) = &mut self.on_progress {
            let timeout = self.total_timeout.unwrap_or(shared.limits.total_timeout);
            on_progress.budget.call_deadline = Some(shared.now() + timeout);
        }
        let wants_progress = self.on_progress.is_some();
        self.stage = match shared.layers.are_active() {
            true => Stage::Intercepted(Box::new(
                Intercepted::new(shared, request, wants_progress).into(),
            )),
            false => Stage::Started(shared.start_call(request, wants_progress)),
        };
        self.attach_cancel_handle();
    }

    /// Starts the call if need be, and gives its next report of progress or its result.
    #[inline]
    pub(crate) fn poll_step(&mut self, waker: &Waker) -> Poll<Step<T>> {
        self.queue_request();
        let result = match &self.stage {
            &Stage::Started(call) => match ready!(self.shared().poll_call(call, waker)) {
                CallEvent::Progress(progress) => return Poll::Ready(Step::Progress(*progress)),
                last => (self.into_value)(self.shared(), Some(call), last),
            },
            Stage::Intercepted(_) => return self.poll_intercepted(waker),
            Stage::Failed(error) => Err(error.clone()),
            #[cfg(feature = "group")]
            Stage::Held(_) => Err(invalid("a group's call is waited for through the group")),
            Stage::Unsent(_) | Stage::Done => {
                Err(invalid("the call's result has already been taken"))
            }
        };
        self.stage = Stage::Done;
        Poll::Ready(Step::Done(result))
    }

    #[cold]
    fn poll_intercepted(&mut self, waker: &Waker) -> Poll<Step<T>> {
        let Stage::Intercepted(intercepted) = &mut self.stage else {
            return Poll::Pending;
        };
        let (listener, last) = match ready!(intercepted.get_mut().poll_event(waker)) {
            (_, CallEvent::Progress(progress)) => return Poll::Ready(Step::Progress(*progress)),
            end => end,
        };
        // The handle goes on to cancel the listener.
        if let Some(call) = listener {
            self.stage = Stage::Started(call);
            self.attach_cancel_handle();
        }
        self.stage = Stage::Done;
        Poll::Ready(Step::Done((self.into_value)(self.shared(), listener, last)))
    }

    /// Gives `progress` to `local_callback` if there is one, and else to that of `on_progress`.
    /// Returns true if a task should yield now.
    pub(crate) fn report(
        &mut self,
        progress: Progress,
        local_callback: Option<&mut (dyn FnMut(Progress) + '_)>,
    ) -> bool {
        let (Some(call), Some(on_progress)) = (self.id(), &mut self.on_progress) else {
            return false;
        };
        let OnProgress { callback, budget } = &mut **on_progress;
        budget.spend(&self.handle.shared, call, || match local_callback {
            Some(local_callback) => local_callback(progress),
            None => callback(progress),
        })
    }

    /// `local_callback` is one for progress that need not be `Send`, and so is not kept in the call.
    #[inline]
    pub(crate) fn poll_result(
        &mut self,
        waker: &Waker,
        mut local_callback: Option<&mut (dyn FnMut(Progress) + '_)>,
    ) -> Poll<Result<T>> {
        loop {
            let must_yield = match ready!(self.poll_step(waker)) {
                Step::Done(result) => return Poll::Ready(result),
                Step::Progress(progress) => self.report(progress, local_callback.as_deref_mut()),
            };
            if must_yield {
                waker.wake_by_ref();
                return Poll::Pending;
            }
        }
    }
}

#[cfg(feature = "group")]
impl<'a, T, F: Flavor> Call<'a, T, F> {
    /// Keeps the call from being sent, while `options` sets its options. Gives its request and its callback for progress.
    pub(crate) fn collect_options(
        mut self,
        cancel_handle: CancelHandle,
        options: impl FnOnce(Self) -> Self,
    ) -> Result<(Request, Option<ProgressCallback<'a>>)> {
        if let Stage::Unsent(request) = mem::replace(&mut self.stage, Stage::Done) {
            self.stage = Stage::Held(request);
        }
        self.cancel_handle = Some(cancel_handle);
        let mut call = options(self);
        let Stage::Held(request) = &call.stage else {
            return Err(invalid(
                "`options` must return the call that it was given, without waiting for it",
            ));
        };
        Ok((
            request.clone(),
            call.on_progress.take().map(|own| own.callback),
        ))
    }

    /// Has `handle` cancel the call.
    pub(crate) fn cancelled_by(mut self, handle: CancelHandle) -> Self {
        self.cancel_handle = Some(handle);
        self
    }
}

/// A call of any flavor can be awaited under any executor, so generic code finishes it that way.
impl<T, F: Flavor> Future for Call<'_, T, F> {
    type Output = Result<T>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<T>> {
        // With other calls under way, the connection's own task does better: it sends many requests in one write.
        if F::SENDS_IN_POLL
            && matches!(self.stage, Stage::Unsent(_))
            && self.shared().state().calls.is_empty()
        {
            let driver = self.shared().driver.clone();
            let _turn = driver.take_turn();
            self.queue_request();
        }
        self.poll_result(cx.waker(), None)
    }
}

impl<T, F: Flavor> Drop for Call<'_, T, F> {
    #[inline]
    fn drop(&mut self) {
        if let Stage::Started(call) = self.stage {
            self.shared().abandon_call(call);
        }
    }
}

impl<T, F: Flavor> fmt::Debug for Call<'_, T, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.stage {
            Stage::Unsent(request) => f.debug_tuple("Call").field(request).finish(),
            Stage::Started(call) => f.debug_tuple("Call").field(call).finish(),
            _ => f.write_str("Call"),
        }
    }
}
