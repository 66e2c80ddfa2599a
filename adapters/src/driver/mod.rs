//! Drives a machine of the core: a mutex around it, and wakers for those who wait on it.
//!
//! Every change goes through [`Driver::update`], which afterwards carries out what the machine
//! asks for. Nothing here blocks, and no code of the user's runs under the lock.

mod frames;
#[cfg(feature = "http")]
mod http;
mod observers;
mod outbox;
mod questions;
mod slots;
mod workers;

pub(crate) use frames::{FrameLink, Stop, Wire};
#[cfg(feature = "http")]
pub(crate) use http::{Chores, HttpLink, Stack, Stacked};
pub(crate) use observers::Hooks;
pub(crate) use outbox::Outbox;
pub use questions::Asker;
pub(crate) use questions::{Handlers, Loan};
pub(crate) use slots::{News, Slots};
pub(crate) use workers::Workers;

use crate::clock::{Clock, Sleeper};
use crate::sync::{BoxFuture, Signal, Wakers, block_on, lock};
use observers::{Note, Observers};
use sansmcp_core::internal::IdMap;
use sansmcp_core::{
    AskId, CallId, Connection, Error, ErrorKind, Event, Instant, Limits, Request, Result, Status,
    Warning,
};
use std::future::poll_fn;
use std::mem::{Discriminant, discriminant};
use std::ops::ControlFlow;
use std::process::{ChildStdin, ChildStdout};
use std::sync::{Arc, Mutex};
use std::task::{Poll, Waker};
use std::time::Duration;

/// How long a result waits for the observers to see what came before it.
const OBSERVER_PATIENCE: Duration = Duration::from_secs(1);

/// A tick that is later than this was held up by more than the scheduler.
const LATE: Duration = Duration::from_millis(50);
const LONGEST_RESPITE: Duration = Duration::from_millis(500);

/// Stops the reading and writing of a pair of pipes.
pub(crate) type LetGo = Box<dyn Fn() + Send + Sync>;

/// What differs between the blocking and the async client.
#[derive(Debug)]
pub struct Runtime {
    /// Starts what all clients of the flavor share.
    pub(crate) prepare: fn() -> Result<()>,
    /// Calls [`Driver::tick`] whenever it is due.
    pub(crate) keep_time: fn(Arc<Driver>) -> Result<()>,
    /// Reads and writes a subprocess.
    pub(crate) attach_pipes: fn(&Wire, ChildStdin, ChildStdout) -> Result<LetGo>,
    #[cfg(feature = "http")]
    pub(crate) http: fn(crate::net::Net) -> Stacked,
    /// Waits for the end of a client that was dropped, if this flavor may block.
    pub(crate) after_drop: fn(&Driver),
}

/// Lets a blocking caller do its own I/O, which costs less than being woken by another thread.
pub(crate) trait Assist: Send + Sync {
    /// Works on this thread for as long as the call's answer seems near.
    fn assist(self: Arc<Self>, driver: &Arc<Driver>, call: CallId);
    /// A call has been started whose caller will not assist.
    fn summon(&self) {}
}

#[cfg_attr(
    feature = "http",
    expect(
        clippy::large_enum_variant,
        reason = "there is one, and it never moves"
    )
)]
pub(crate) enum Link {
    Frames(FrameLink),
    #[cfg(feature = "http")]
    Http(HttpLink),
}

/// Does the same with either machine.
macro_rules! on_machine {
    ($link:expr, $machine:ident => $work:expr) => {
        match $link {
            $crate::driver::Link::Frames($crate::driver::FrameLink {
                machine: $machine, ..
            }) => $work,
            #[cfg(feature = "http")]
            $crate::driver::Link::Http($crate::driver::HttpLink {
                machine: $machine, ..
            }) => $work,
        }
    };
}
pub(crate) use on_machine;

pub(crate) struct Driver {
    state: Mutex<State>,
    pub(crate) clock: Clock,
    pub(crate) limits: Limits,
    pub(crate) runtime: &'static Runtime,
    pub(crate) workers: Workers,
    handlers: Handlers,
    observers: Observers,
}

pub(crate) struct State {
    pub(crate) link: Link,
    pub(crate) slots: Slots,
    pub(crate) assist: Option<Arc<dyn Assist>>,
    /// The call whose caller offers to assist, while it is being started.
    volunteer: Option<CallId>,
    /// The questions whose handlers run, each with the signal that withdraws it.
    questions: IdMap<AskId, Signal>,
    ready: bool,
    /// The kind of status that its observer was last told.
    told: Option<Discriminant<Status>>,
    closed: Option<Result<()>>,
    status_wakers: Wakers,
    /// When the timekeeper will next tick of its own accord.
    tick_at: Option<Instant>,
    respite_until: Option<Instant>,
    timekeeper: Option<Waker>,
    /// When results are given out whatever the observers are doing.
    release_at: Option<Instant>,
}

/// Those whom an update has news for. They are woken when this is dropped, outside the lock; and so
/// are the warnings that have no observer logged, since a logger is the user's code.
#[derive(Default)]
pub(crate) struct Woken(Vec<Waker>, Vec<Warning>);

impl Drop for Woken {
    #[inline]
    fn drop(&mut self) {
        if !self.0.is_empty() {
            self.0.drain(..).for_each(Waker::wake);
        }
        self.1.iter().for_each(|warning| log::warn!("{warning}"));
    }
}

pub(crate) fn transport_error(
    what: impl std::fmt::Display,
    cause: impl std::fmt::Display,
) -> Error {
    Error::new(ErrorKind::Transport, format!("{what}: {cause}"))
}

impl State {
    #[inline(always)]
    fn due(&self) -> Option<Instant> {
        let machine = on_machine!(&self.link, machine => machine.poll_timeout());
        self.release_at.map_or(machine, |release| {
            Some(machine.map_or(release, |due| due.min(release)))
        })
    }
}

impl Driver {
    pub(crate) fn new(
        link: Link,
        clock: Clock,
        limits: Limits,
        runtime: &'static Runtime,
        handlers: Handlers,
        hooks: Hooks,
    ) -> Arc<Self> {
        let state = Mutex::new(State {
            link,
            slots: Slots::new(limits.waiting_changes),
            assist: None,
            volunteer: None,
            questions: IdMap::default(),
            ready: false,
            told: None,
            closed: None,
            status_wakers: Wakers::default(),
            tick_at: None,
            respite_until: None,
            timekeeper: None,
            release_at: None,
        });
        Arc::new(Self {
            state,
            clock,
            limits,
            runtime,
            workers: Workers::default(),
            handlers,
            observers: Observers::new(hooks),
        })
    }

    /// Starts what runs for as long as the client does.
    pub(crate) fn launch(self: &Arc<Self>) -> Result<()> {
        observers::launch(self)?;
        match &self.clock {
            Clock::Real(_) => (self.runtime.keep_time)(self.clone()),
            Clock::Manual(clock) => {
                clock.attach(Arc::<Self>::downgrade(self));
                Ok(())
            }
        }
    }

    /// Runs a handler of the user's on a thread of its own, where it holds up nobody if it blocks.
    fn run_handler(&self, task: BoxFuture<()>) -> Result<()> {
        self.workers
            .thread("handler", move || block_on(task))
            .map(drop)
    }

    /// Looks at the state, or changes what the machine knows nothing of.
    #[inline]
    pub(crate) fn with<T>(&self, work: impl FnOnce(&mut State) -> T) -> T {
        work(&mut lock(&self.state))
    }

    /// Tells the machine something, and carries out all that follows.
    #[inline]
    pub(crate) fn update<T>(self: &Arc<Self>, work: impl FnOnce(&mut State, Instant) -> T) -> T {
        let mut woken = Woken::default();
        self.with(|state| {
            let now = self.clock.now();
            let outcome = work(state, now);
            self.pump(state, now, &mut woken);
            outcome
        })
    }

    fn pump(self: &Arc<Self>, state: &mut State, now: Instant, woken: &mut Woken) {
        match &mut state.link {
            Link::Frames(link) => link.transmit(self, now, state.slots.unfinished()),
            #[cfg(feature = "http")]
            Link::Http(link) => link.transmit(self, now, state.volunteer),
        }
        state.volunteer = None;
        if self.observers.takes_status() {
            self.tell_status(state);
        }
        let mut answered = false;
        while let Some(event) = on_machine!(&mut state.link, machine => machine.poll_event()) {
            match event {
                Event::Done { call, result, .. } => {
                    let held = self.observers.hold(call);
                    if held {
                        state.release_at.get_or_insert(now + OBSERVER_PATIENCE);
                    }
                    if let Some(caller) = state.slots.finish(call, result, held) {
                        woken.0.push(caller);
                    }
                }
                event => answered |= self.on_event(state, now, event, woken),
            }
        }
        if answered {
            return self.pump(state, now, woken);
        }
        if let Some(due) = state.due()
            && state.tick_at.is_none_or(|tick| due < tick)
        {
            state.tick_at = Some(due);
            woken.0.extend(state.timekeeper.clone());
        }
    }

    #[inline(never)]
    fn tell_status(&self, state: &mut State) {
        let status = on_machine!(&state.link, machine => machine.status());
        if state.told.replace(discriminant(&status)) != Some(discriminant(&status)) {
            self.observers.post(Note::Status(status));
        }
    }

    /// Returns whether the machine was told something in turn.
    #[inline(never)]
    fn on_event(
        self: &Arc<Self>,
        state: &mut State,
        now: Instant,
        event: Event,
        woken: &mut Woken,
    ) -> bool {
        match event {
            Event::Ready => {
                state.ready = true;
                state.status_wakers.wake();
            }
            Event::Closed(failure) => {
                state.closed = Some(failure.map_or(Ok(()), Err));
                state.assist = None;
                #[cfg(feature = "http")]
                if let Link::Http(link) = &mut state.link {
                    link.shut_down();
                }
                self.observers.close();
                state.status_wakers.wake();
                woken.0.extend(state.timekeeper.take());
            }
            Event::Progress { call, progress, .. } => {
                woken.0.extend(state.slots.progress(call, progress))
            }
            Event::Listening { call, honoured, .. } => {
                woken.0.extend(state.slots.listening(call, honoured))
            }
            Event::Change { call, change, .. } => {
                let (waker, overflowed) = state.slots.change(call, change);
                woken.0.extend(waker);
                if overflowed {
                    on_machine!(&mut state.link, machine => machine.cancel(now, call));
                    return true;
                }
            }
            Event::Ask {
                ask,
                call,
                tool,
                question,
                ..
            } => {
                let asker = call.map(|call| Asker { call, tool });
                if let Err(refusal) =
                    questions::ask(self, &mut state.questions, ask, asker, *question)
                {
                    on_machine!(&mut state.link, machine => machine.answer(now, ask, Err(refusal)));
                    return true;
                }
            }
            Event::Withdrawn(ask) => state.questions.get(ask).into_iter().for_each(Signal::set),
            Event::Log(message) => self.observers.post(Note::Log(message)),
            Event::Notification(notification) => {
                self.observers.post(Note::Notification(notification))
            }
            Event::Warning(warning) if self.observers.takes_warnings() => {
                self.observers.post(Note::Warning(warning))
            }
            Event::Warning(warning) => woken.1.push(warning),
            Event::Frame(direction, frame) => self.observers.post(Note::Frame(direction, frame)),
            _ => {}
        }
        false
    }

    /// Starts a call. If the caller `volunteers`, it must then use what this gives to assist.
    #[inline]
    pub(crate) fn start(
        self: &Arc<Self>,
        request: Request,
        watched: bool,
        volunteers: bool,
    ) -> (CallId, Option<Arc<dyn Assist>>) {
        let mut woken = Woken::default();
        let (call, assist) = self.with(|state| {
            let now = self.clock.now();
            let call = on_machine!(&mut state.link, machine => machine.start(now, request));
            state
                .slots
                .open(call, watched, self.observers.is_this_thread());
            state.volunteer = volunteers.then_some(call);
            self.pump(state, now, &mut woken);
            // The cache may have answered.
            (
                call,
                state.assist.clone().filter(|_| !state.slots.has_news(call)),
            )
        });
        if let Some(assist) = assist.as_ref().filter(|_| !volunteers) {
            assist.summon();
        }
        (call, assist.filter(|_| volunteers))
    }

    pub(crate) fn cancel(self: &Arc<Self>, call: CallId) {
        self.update(
            |state, now| on_machine!(&mut state.link, machine => machine.cancel(now, call)),
        );
    }

    /// Cancels a call whose outcome nobody wants.
    pub(crate) fn forget(self: &Arc<Self>, call: CallId) {
        self.with(|state| state.slots.remove(call));
        self.cancel(call);
    }

    pub(crate) fn close(self: &Arc<Self>) {
        self.update(|state, now| on_machine!(&mut state.link, machine => machine.close(now)));
    }

    /// Reads what negotiation found out. A handler may run before it has found anything.
    pub(crate) fn connection<T>(&self, read: impl FnOnce(&Connection) -> T) -> Option<T> {
        self.with(|state| on_machine!(&state.link, machine => machine.connection()).map(read))
    }

    /// Fires the timers that are due. Gives the time until the next, or `Break` when the client is
    /// closed. `waker` is woken if the next tick must come sooner.
    pub(crate) fn tick(self: &Arc<Self>, waker: &Waker) -> ControlFlow<(), Option<Duration>> {
        if let Some(pause) = self.with(|state| self.respite(state, waker)) {
            return ControlFlow::Continue(Some(pause));
        }
        let released = self.update(|state, now| {
            // Whatever the machine wants next is read below, so there is no need to be woken for it.
            state.tick_at = Some(Instant::ZERO);
            on_machine!(&mut state.link, machine => machine.handle_timeout(now));
            state
                .release_at
                .take_if(|due| *due <= now)
                .map(|_| state.slots.release_all())
                .unwrap_or_default()
        });
        released.into_iter().for_each(Waker::wake);
        self.with(|state| {
            if state.closed.is_some() && state.release_at.is_none() {
                return ControlFlow::Break(());
            }
            (state.tick_at, state.timekeeper) = (state.due(), Some(waker.clone()));
            ControlFlow::Continue(state.tick_at.map(|due| due - self.clock.now()))
        })
    }

    /// A tick that comes late says that the process was suspended. Answers may have come meanwhile,
    /// and those who read them are waking too. Gives the time for which no timer fires.
    fn respite(&self, state: &mut State, waker: &Waker) -> Option<Duration> {
        let (Clock::Real(_), now) = (&self.clock, self.clock.now()) else {
            return None;
        };
        let delay = now - state.tick_at?.min(now);
        if state.respite_until.is_none() && delay > LATE {
            state.respite_until = Some(now + delay.min(LONGEST_RESPITE));
        }
        let until = state
            .respite_until
            .take()
            .filter(|until| now < *until && state.closed.is_none())?;
        (state.respite_until, state.timekeeper) = (Some(until), Some(waker.clone()));
        Some(until - now)
    }

    /// Waits for the end of the first negotiation.
    pub(crate) async fn ready(&self) -> Result<()> {
        self.status(|state| match &state.closed {
            _ if state.ready => Some(Ok(())),
            Some(Ok(())) => Some(Err(Error::new(
                ErrorKind::Cancelled,
                "connecting was cancelled",
            ))),
            closed => closed.clone(),
        })
        .await
    }

    /// Waits until the session and the subprocess have ended, and tells how that went.
    pub(crate) async fn closed(&self) -> Result<()> {
        let closed = self.status(|state| state.closed.clone()).await;
        closed.and(self.workers.cleanup_done().await)
    }

    async fn status<T>(&self, read: impl Fn(&State) -> Option<T>) -> T {
        poll_fn(|cx| {
            self.with(|state| {
                read(state).map(Poll::Ready).unwrap_or_else(|| {
                    state.status_wakers.register(cx.waker());
                    Poll::Pending
                })
            })
        })
        .await
    }

    /// Closes the client, unless it has connected.
    pub(crate) fn give_up(self: &Arc<Self>) {
        self.update(|state, now| {
            if !state.ready {
                on_machine!(&mut state.link, machine => machine.close(now));
            }
        });
    }

    pub(crate) fn server_said(&self, line: &[u8]) {
        self.observers
            .post(Note::Stderr(String::from_utf8_lossy(line).into_owned()));
    }
}

impl Sleeper for Driver {
    fn settle(self: Arc<Self>) {
        let _ = self.tick(Waker::noop());
    }

    fn due(&self) -> Option<Instant> {
        self.with(|state| state.due())
    }
}
