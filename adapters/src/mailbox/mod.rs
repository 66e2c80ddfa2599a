//! Where a client's handles and its connection meet: commands go one way, and news the other.
//!
//! Its lock is held only to put something in or take it out. No code of the user's runs under it.

mod notes;
mod slots;

pub(crate) use notes::{ByTopic, Note, Notes, Topic};
pub(crate) use slots::{News, Slots};

use crate::clock::{ManualClock, system_now};
use crate::sync::{Wakers, Woken, block_on, lock};
use crate::workers::Workers;
use sansmcp_core::internal::{next_call_id, unavailable};
use sansmcp_core::model::{Json, RpcError};
use sansmcp_core::{
    Answer, AskId, CallId, Connection, Error, ErrorKind, Instant, Limits, Request, Response,
    Result, Status,
};
use std::future::poll_fn;
use std::mem;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::task::{Poll, Waker};
use std::time::Duration;

/// How long a result waits for the observers to see what came before it.
const OBSERVER_PATIENCE: Duration = Duration::from_secs(1);

/// Something for the machine.
pub(crate) enum Command {
    Start(Request),
    Cancel(CallId),
    /// A handler has ended. It has no answer if its question was withdrawn.
    Answer(AskId, Option<Box<Result<Answer, RpcError>>>),
    Notify(String, Json),
    RootsChanged,
    #[cfg(feature = "http")]
    ChoreDone(sansmcp_core::http::ChoreId, Result<Option<String>>),
    Close,
}

/// Whoever polls the connection.
pub(crate) trait Runner: Send + Sync {
    /// There is a command. If `is_alone`, no other is likely to follow soon and share its system calls.
    fn nudge(&self, is_alone: bool);

    /// Has the connection do all that it can, before this returns if it can be polled from here.
    fn settle(&self);

    /// Blocks until the call has news. If it `is_new`, the runner has not been nudged for it.
    fn wait(&self, mailbox: &Mailbox, call: CallId, is_new: bool) -> News {
        if is_new {
            self.nudge(true);
        }
        mailbox.park_for(call)
    }

    /// Takes the news of a call that is awaited, or else keeps `waker`. `is_alone` is given for a
    /// call that the runner has not been nudged for.
    fn poll(
        &self,
        mailbox: &Mailbox,
        call: CallId,
        waker: Option<&Waker>,
        is_alone: Option<bool>,
    ) -> Option<News> {
        is_alone.inspect(|is_alone| self.nudge(*is_alone));
        mailbox.take(call, waker)
    }

    /// A call that may have been polled will not be again.
    fn leave(&self, _call: CallId) {}

    /// The last client has been dropped, and the connection told to close.
    fn after_drop(&self, _mailbox: &Mailbox) {}
}

pub(crate) struct Mailbox {
    state: Mutex<State>,
    pub(crate) runner: Arc<dyn Runner>,
    pub(crate) notes: Notes,
    pub(crate) workers: Workers,
    pub(crate) limits: Limits,
    pub(crate) manual_clock: Option<ManualClock>,
    pub(crate) name_in_group: OnceLock<String>,
}

pub(crate) struct State {
    commands: Vec<Command>,
    started: u64,
    pub(crate) slots: Slots,
    pub(crate) status: Status,
    /// What the last negotiation found out. A handler may run before there is any.
    pub(crate) negotiated: Option<Connection>,
    pub(crate) negotiations: u64,
    pub(crate) process_id: Option<u32>,
    was_told_to_close: bool,
    has_connected: bool,
    /// How closing went, once it is over. No command is taken from then on.
    outcome: Option<Result<()>>,
    /// Those who wait for either of the last two.
    watchers: Wakers,
}

impl State {
    /// A client that has been told to close says so, whatever the machine has yet to report.
    fn is_closing(&self) -> bool {
        matches!(self.status, Status::Closed(_))
    }
}

/// The handles' side.
impl Mailbox {
    pub(crate) fn new(
        runner: Arc<dyn Runner>,
        notes: Notes,
        limits: Limits,
        manual_clock: Option<ManualClock>,
    ) -> Arc<Self> {
        let state = State {
            commands: Vec::new(),
            started: 0,
            slots: Slots::new(limits.waiting_changes),
            status: Status::Connecting,
            negotiated: None,
            negotiations: 0,
            process_id: None,
            was_told_to_close: false,
            has_connected: false,
            outcome: None,
            watchers: Wakers::default(),
        };
        Arc::new(Self {
            state: Mutex::new(state),
            runner,
            notes,
            workers: Workers::default(),
            limits,
            manual_clock,
            name_in_group: OnceLock::new(),
        })
    }

    #[inline]
    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    /// The time by which the user's callbacks are measured.
    pub(crate) fn now(&self) -> Instant {
        self.manual_clock
            .as_ref()
            .map_or_else(system_now, ManualClock::now)
    }

    /// Posts a call, and leaves it to the caller to nudge the runner. Also says whether it is the only one.
    #[inline]
    pub(crate) fn start(&self, request: Request, takes_progress: bool) -> (CallId, bool) {
        let is_observers = self.notes.is_observers_thread();
        let state = &mut *self.state();
        let call = next_call_id(state.started);
        state.started += 1;
        state.slots.open(call, takes_progress, is_observers);
        match state.outcome {
            None => state.commands.push(Command::Start(request)),
            Some(_) => drop(
                state
                    .slots
                    .finish(call, Err(unavailable(&state.status)), None),
            ),
        }
        (call, state.slots.unfinished() == 1)
    }

    pub(crate) fn post(&self, command: Command) {
        let mut state = self.state();
        if state.outcome.is_none() {
            state.commands.push(command);
            drop(state);
            self.runner.nudge(true);
        }
    }

    /// Cancels a call whose outcome nobody wants.
    pub(crate) fn forget(&self, call: CallId) {
        self.state().slots.remove(call);
        self.runner.leave(call);
        self.post(Command::Cancel(call));
    }

    pub(crate) fn close(&self) {
        self.close_unless(|_| false);
    }

    /// Closes the client, unless it has connected.
    pub(crate) fn stop_connecting(&self) {
        self.close_unless(|state| state.has_connected);
    }

    fn close_unless(&self, is_spared: impl FnOnce(&State) -> bool) {
        let mut state = self.state();
        if !state.is_closing() && !is_spared(&state) {
            (state.status, state.was_told_to_close) = (Status::Closed(None), true);
            drop(state);
            self.post(Command::Close);
        }
    }

    /// Takes the call's next news, or else keeps `waker`.
    #[inline]
    pub(crate) fn take(&self, call: CallId, waker: Option<&Waker>) -> Option<News> {
        self.state().slots.take(call, false, waker)
    }

    /// Blocks until another thread has brought the call's next news.
    pub(crate) fn park_for(&self, call: CallId) -> News {
        block_on(poll_fn(|cx| {
            self.take(call, Some(cx.waker()))
                .map_or(Poll::Pending, Poll::Ready)
        }))
    }

    /// Waits for the end of the first negotiation. If that fails, the server has been let go of by then.
    pub(crate) async fn connected(&self) -> Result<()> {
        let cancelled = || Error::new(ErrorKind::Cancelled, "connecting was cancelled");
        self.watch(|state| match &state.outcome {
            _ if state.has_connected => Some(Ok(())),
            outcome => Some(outcome.clone()?.and(Err(cancelled()))),
        })
        .await
    }

    /// Waits until the session and the subprocess have ended, and tells how that went.
    pub(crate) async fn closed(&self) -> Result<()> {
        self.watch(|state| state.outcome.clone()).await
    }

    /// Waits until there have been more negotiations than `count`, as after a restart.
    #[cfg(feature = "group")]
    pub(crate) async fn renegotiated(&self, count: u64) {
        self.watch(|state| (state.negotiations > count).then_some(()))
            .await;
    }

    async fn watch<T>(&self, read: impl Fn(&State) -> Option<T>) -> T {
        poll_fn(|cx| {
            let mut state = self.state();
            read(&state).map(Poll::Ready).unwrap_or_else(|| {
                state.watchers.register(cx.waker());
                Poll::Pending
            })
        })
        .await
    }

    /// The observers have seen all that came before the call's result.
    pub(crate) fn release(&self, call: CallId) {
        let (mut woken, mut state) = (Woken::default(), self.state());
        woken.add(state.slots.release(call));
        // The connection of a closed client stays only for this.
        if state.outcome.is_some() {
            drop(state);
            self.runner.nudge(true);
        }
    }
}

/// The connection's side.
impl Mailbox {
    /// `commands` is empty, and gets those that wait.
    #[inline]
    pub(crate) fn swap_commands(&self, commands: &mut Vec<Command>) {
        mem::swap(&mut self.state().commands, commands);
    }

    /// Says whether the result is held for the observers.
    #[inline]
    pub(crate) fn finish(
        &self,
        call: CallId,
        result: Result<Response>,
        now: Instant,
        woken: &mut Woken,
    ) -> bool {
        let held_until = self.notes.is_behind().then(|| now + OBSERVER_PATIENCE);
        woken.add(self.state().slots.finish(call, result, held_until));
        if held_until.is_some() && !self.notes.post(Note::Release(call)) {
            woken.add(self.state().slots.release(call));
        }
        held_until.is_some()
    }

    pub(crate) fn set_status(&self, status: Status, process_id: Option<u32>) {
        let mut state = self.state();
        state.process_id = process_id;
        if !state.is_closing() || matches!(status, Status::Closed(_)) {
            state.status = status;
        }
    }

    pub(crate) fn set_negotiated(&self, negotiated: Option<Connection>, woken: &mut Woken) {
        let mut state = self.state();
        state.negotiated = negotiated;
        state.negotiations += 1;
        state.has_connected |= !state.was_told_to_close;
        woken.add(state.watchers.take());
    }

    /// Ends the calls that the machine never got, or will not end itself.
    pub(crate) fn set_closed(&self, outcome: Result<()>, woken: &mut Woken) {
        self.notes.close();
        let state = &mut *self.state();
        state.outcome.get_or_insert(outcome);
        state.commands.clear();
        woken.add(state.slots.fail_unfinished(&unavailable(&state.status)));
        woken.add(state.watchers.take());
    }
}
