//! The state that a connection shares with its clients. They send commands, and it sends back events.
//!
//! The lock is held only to put something in or take it out. No callback runs under it, and no waker is woken.

use super::calls::{CallEvent, CallSlot};
use super::command::Command;
use super::layers::Layers;
use super::observers::{Observation, ObservationQueue, Topic};
use crate::driver::Driver;
use crate::sync::{lock, register, wait_until, wake};
use crate::threads::Threads;
use crate::time::{ManualClock, system_now};
use event_listener::Event;
use sansmcp_core::Connection as Negotiated;
use sansmcp_core::internal::{CallIds, IdMap, unavailable};
use sansmcp_core::model::Filter;
use sansmcp_core::{
    CallId, Config, Error, ErrorKind, Instant, Limits, Mode, Printable, Request, Response, Result,
    Status, Warning,
};
use std::mem;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Poll, Waker};

pub(crate) struct Shared {
    state: Mutex<State>,
    /// Notified after a negotiation, when the status changes, and when a sign-in begins.
    changed: Event,
    pub(crate) observations: ObservationQueue,
    /// Runs the connection, unless the client is hosted.
    pub(crate) driver: Arc<Driver>,
    /// A caller that waits polls the connection, as on the blocking client.
    pub(crate) caller_polls: bool,
    pub(crate) threads: Threads,
    pub(crate) limits: Limits,
    pub(crate) mode: Mode,
    pub(crate) manual_clock: Option<ManualClock>,
    pub(crate) name_in_group: Option<String>,
    pub(crate) layers: Layers,
}

pub(crate) struct State {
    commands: Vec<Command>,
    /// The connection's, for when there is a command.
    waker: Option<Waker>,
    call_ids: CallIds,
    pub(crate) calls: IdMap<CallId, CallSlot>,
    pub(crate) status: Status,
    /// What the last negotiation agreed on.
    pub(crate) negotiated: Option<Negotiated>,
    pub(crate) negotiations: u64,
    /// How often a person has been sent to sign in.
    #[cfg_attr(not(feature = "group"), allow(dead_code))]
    pub(crate) sign_ins: u64,
    pub(crate) process_id: Option<u32>,
    was_told_to_close: bool,
    /// The connection is to read nothing for now, since nobody takes what it has read.
    is_paused: bool,
    has_connected: bool,
    /// How closing went, once it is over. No command is taken from then on.
    pub(crate) outcome: Option<Result<()>>,
}

/// The clients' side.
impl Shared {
    pub(crate) fn new(
        config: &Config,
        observations: ObservationQueue,
        manual_clock: Option<ManualClock>,
        name_in_group: Option<String>,
        caller_polls: bool,
        layers: Layers,
    ) -> Arc<Self> {
        let state = State {
            commands: Vec::new(),
            waker: None,
            call_ids: CallIds::default(),
            calls: IdMap::default(),
            status: Status::Connecting,
            negotiated: None,
            negotiations: 0,
            sign_ins: 0,
            process_id: None,
            was_told_to_close: false,
            is_paused: false,
            has_connected: false,
            outcome: None,
        };
        Arc::new(Self {
            state: Mutex::new(state),
            changed: Event::new(),
            observations,
            driver: Arc::default(),
            caller_polls,
            threads: Threads::default(),
            limits: config.limits.clone(),
            mode: config.mode,
            manual_clock,
            name_in_group,
            layers,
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

    /// The machine's time when it is made. Without a manual clock, time counts from the first poll.
    pub(crate) fn start_time(&self) -> Instant {
        self.manual_clock
            .as_ref()
            .map_or(Instant::ZERO, ManualClock::now)
    }

    /// Sends a request to the connection, and makes the slot that its events will go to.
    #[inline]
    pub(crate) fn start_call(&self, mut request: Request, wants_progress: bool) -> CallId {
        let mut slot = CallSlot::new(wants_progress, self.observations.is_observer_thread());
        let mut state = self.state();
        let call = state.call_ids.assign(&mut request);
        match state.outcome {
            None => {
                // A server need not say anything when it takes a stream.
                if request.is_stream() {
                    slot.acknowledge(Filter::new());
                }
                state.commands.push(Command::Start(request));
            }
            Some(_) => slot.finish(Err(unavailable(&state.status))),
        }
        state.calls.push(call, slot);
        let connection = state.waker.take();
        drop(state);
        wake(connection);
        call
    }

    /// Takes the call's next event. Its slot goes with [`CallEvent::Done`].
    #[inline]
    pub(crate) fn poll_call(&self, call: CallId, waker: &Waker) -> Poll<CallEvent> {
        let calls = &mut self.state().calls;
        let Some(slot) = calls.get_mut(call) else {
            return Poll::Pending;
        };
        let event = slot.poll_event(waker);
        if let Poll::Ready(CallEvent::Done(_)) = event {
            calls.discard(call);
        }
        event
    }

    /// Cancels a call whose outcome nobody wants.
    pub(crate) fn abandon_call(&self, call: CallId) {
        let _slot = self.state().calls.remove(call);
        self.send(Command::Cancel(call));
    }

    pub(crate) fn send(&self, command: Command) {
        let mut state = self.state();
        if state.outcome.is_none() {
            state.commands.push(command);
            let connection = state.waker.take();
            drop(state);
            wake(connection);
        }
    }

    #[cfg(feature = "relay")]
    pub(crate) fn set_paused(&self, is_paused: bool) {
        let mut state = self.state();
        state.is_paused = is_paused;
        let connection = state.waker.take();
        drop(state);
        wake(connection);
    }

    pub(crate) fn close(&self) {
        self.close_if(|_| true);
    }

    /// Closes the client, unless it has connected.
    pub(crate) fn stop_connecting(&self) {
        self.close_if(|state| !state.has_connected);
    }

    fn close_if(&self, condition: impl FnOnce(&State) -> bool) {
        let mut state = self.state();
        if !matches!(state.status, Status::Closed(_)) && condition(&state) {
            state.status = Status::Closed(None);
            state.was_told_to_close = true;
            drop(state);
            self.send(Command::Close);
        }
    }

    /// Waits for the end of the first negotiation. If that fails, the transport has been closed by then.
    pub(crate) async fn connected(&self) -> Result<()> {
        let cancelled = || Error::new(ErrorKind::Cancelled, "connecting was cancelled");
        self.wait_until(|state| match &state.outcome {
            _ if state.has_connected => Some(Ok(())),
            outcome => Some(outcome.clone()?.and(Err(cancelled()))),
        })
        .await
    }

    /// Waits until the session and the subprocess have ended, and tells how that went.
    pub(crate) async fn closed(&self) -> Result<()> {
        self.wait_until(|state| state.outcome.clone()).await
    }

    pub(crate) async fn wait_until<T>(&self, mut check: impl FnMut(&State) -> Option<T>) -> T {
        wait_until(&self.changed, || check(&self.state())).await
    }
}

/// The connection's side.
impl Shared {
    /// Swaps the waiting commands into `commands`, which is empty. `waker` is woken for the next one.
    /// Returns true if the connection is paused.
    #[inline]
    pub(super) fn take_commands(&self, waker: &Waker, commands: &mut Vec<Command>) -> bool {
        let mut state = self.state();
        register(&mut state.waker, waker);
        mem::swap(&mut state.commands, commands);
        state.is_paused && !state.was_told_to_close
    }

    /// Changes a call's slot and wakes its caller, unless that has abandoned it.
    #[inline]
    pub(super) fn update_call(&self, call: CallId, update: impl FnOnce(&mut CallSlot)) {
        let caller = self.state().calls.get_mut(call).and_then(|slot| {
            update(slot);
            slot.waker.take()
        });
        wake(caller);
    }

    #[inline]
    pub(super) fn finish_call(&self, call: CallId, result: Result<Response>) {
        self.update_call(call, |slot| slot.finish(result));
    }

    /// Ends every call that has no result yet.
    pub(super) fn fail_calls(&self, error: &Error) {
        let calls = self.state().calls.keys_where(|_| true);
        for call in calls {
            self.finish_call(call, Err(error.clone()));
        }
    }

    /// A call that an observer makes cannot wait for the observers.
    #[inline]
    pub(super) fn must_wait_for_observers(&self, call: CallId) -> bool {
        self.observations.has_unseen()
            && self
                .state()
                .calls
                .get(call)
                .is_some_and(|slot| !slot.is_from_observer)
    }

    pub(super) fn set_status(&self, status: Status, process_id: Option<u32>) {
        let mut state = self.state();
        let before = mem::discriminant(&state.status);
        state.process_id = process_id;
        // A client that has been told to close says so, whatever the machine has yet to report.
        if !matches!(state.status, Status::Closed(_)) || matches!(status, Status::Closed(_)) {
            state.status = status;
        }
        // This runs in each poll until the client is ready, and a waiter may be the task that polls.
        let has_changed = before != mem::discriminant(&state.status);
        drop(state);
        if has_changed {
            self.changed.notify(usize::MAX);
        }
    }

    #[cfg(feature = "oauth")]
    pub(super) fn count_sign_in(&self) {
        self.state().sign_ins += 1;
        self.changed.notify(usize::MAX);
    }

    /// Passes a warning to its observer, or else to the log.
    pub(super) fn warn(&self, warning: Warning) {
        if !self.observations.is_wanted(Topic::Warning) {
            match &self.name_in_group {
                Some(name) => log::warn!("{}: {warning}", Printable(name)),
                None => log::warn!("{warning}"),
            }
        }
        self.observations.push(Observation::Warning(warning));
    }

    /// The same for a line of a subprocess's stderr.
    pub(crate) fn report_stderr(&self, line: &[u8]) {
        let line = String::from_utf8_lossy(line);
        if !self.observations.is_wanted(Topic::Stderr) {
            let name = self.name_in_group.as_deref().unwrap_or("server");
            log::debug!("{}: {}", Printable(name), Printable(&line));
        }
        self.observations.push(Observation::Stderr(line.into()));
    }

    pub(super) fn set_negotiated(&self, negotiated: Option<Negotiated>) {
        let mut state = self.state();
        state.negotiated = negotiated;
        state.negotiations += 1;
        state.has_connected |= !state.was_told_to_close;
        drop(state);
        self.changed.notify(usize::MAX);
    }

    /// The connection has ended. This fails the calls that its machine never got.
    pub(super) fn set_closed(&self, outcome: Result<()>) {
        let mut state = self.state();
        state.outcome = Some(outcome);
        let _commands = mem::take(&mut state.commands);
        // The waker may be the driver, which holds this state in turn.
        let _connection = state.waker.take();
        let error = unavailable(&state.status);
        drop(state);
        self.fail_calls(&error);
        self.observations.close();
        self.threads.close();
        self.changed.notify(usize::MAX);
    }
}
