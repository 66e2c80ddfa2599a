//! The connection's future.

use super::calls::CallSlot;
use super::command::Command;
use super::jobs::{Job, Spawn};
use super::link::Link;
use super::observers::Observation;
use super::questions::{Asker, QuestionContext, QuestionJob};
use super::shared::Shared;
use crate::error::transport_error;
use crate::sync::{Trigger, signal};
use crate::time::{Clock, Now, Timer};
use sansmcp_core::internal::{IdMap, of_unknown_fate};
use sansmcp_core::model::RpcError;
use sansmcp_core::{AskId, CallId, Event, Instant, Question, Response, Result, Status};
use std::collections::VecDeque;
use std::mem::{self, Discriminant, discriminant};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

/// How long a result waits for the observers and the sink to see what came before it.
const OBSERVER_TIMEOUT: Duration = Duration::from_secs(1);
/// How long closing waits for an [`EventSink`].
const SINK_TIMEOUT: Duration = Duration::from_secs(10);

/// Takes the events that the connection has no use for. This is where a recorder joins.
pub(crate) trait EventSink: Send {
    /// It must not block.
    fn handle_event(&mut self, event: Event);

    /// Has `callback` called once the events so far are dealt with. Returns false if they already are.
    fn when_caught_up(&mut self, callback: Box<dyn FnOnce() + Send>) -> bool;

    /// There are no more events. Ready once all are dealt with.
    fn poll_close(&mut self, cx: &mut Context<'_>) -> Poll<Result<()>>;
}

/// Ready once the client is closed, and its session or subprocess has ended.
///
/// `L` is `dyn Link`, with or without `Send`.
pub(crate) struct ConnectionTask<L: Link + ?Sized, T: Timer> {
    link: Box<L>,
    clock: Clock<T>,
    shared: Arc<Shared>,
    spawn: Spawn,
    sink: Option<Box<dyn EventSink>>,
    /// Empty between polls, and kept for its capacity.
    commands: Vec<Command>,
    /// The questions whose handlers are running, each with the trigger that withdraws it.
    questions: IdMap<AskId, Trigger>,
    /// The results that wait for the observers or the sink, oldest first.
    held: VecDeque<HeldResult>,
    /// The kind of status that was last published.
    status: Option<Discriminant<Status>>,
    /// Set once the machine has closed, to the first thing that went wrong.
    outcome: Option<Result<()>>,
    sink_deadline: Option<Instant>,
    /// If this is set outside a poll, that poll panicked, and the machine is in the middle of a step.
    is_polling: bool,
}

struct HeldResult {
    call: CallId,
    result: Result<Response>,
    /// How many `CaughtUp` commands it still needs.
    awaited: usize,
    /// When it is delivered regardless.
    deadline: Instant,
}

/// No field is ever pinned.
impl<L: Link + ?Sized, T: Timer> Unpin for ConnectionTask<L, T> {}

impl<L: Link + ?Sized, T: Timer> Future for ConnectionTask<L, T> {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        self.is_polling = true;
        let outcome = self.drive(cx);
        self.is_polling = false;
        outcome
    }
}

impl<L: Link + ?Sized, T: Timer> ConnectionTask<L, T> {
    pub(crate) fn new(
        link: Box<L>,
        timer: T,
        shared: Arc<Shared>,
        spawn: Spawn,
        sink: Option<Box<dyn EventSink>>,
    ) -> Self {
        let mut connection = Self {
            link,
            clock: Clock::new(timer, shared.manual_clock.clone()),
            shared,
            spawn,
            sink,
            commands: Vec::new(),
            questions: IdMap::default(),
            held: VecDeque::new(),
            status: None,
            outcome: None,
            sink_deadline: None,
            is_polling: false,
        };
        connection.publish_status();
        connection
    }

    fn drive(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let now = self.clock.now();
        let is_paused = self.handle_commands(cx, now);
        if is_paused {
            return Poll::Pending;
        }
        let machine_deadline = loop {
            // What has arrived is read before any timer fires.
            self.link.poll_io(cx, now, &mut self.spawn);
            if self.handle_events(now) {
                // What that produced is sent in the next poll, so a server that keeps asking cannot starve the timers.
                cx.waker().wake_by_ref();
            }
            let deadline = self.link.machine().poll_timeout();
            if !self.clock.is_due(deadline, now) {
                break deadline;
            }
            self.link.machine().handle_timeout(now.machine);
        };
        self.deliver_held(|held| held.awaited == 0 || held.deadline <= now.real);
        if self.outcome.is_some() && self.poll_closed(cx, now).is_ready() {
            return Poll::Ready(());
        }
        let held_deadline = self.held.front().map(|held| held.deadline);
        let deadlines = [self.link.deadline(), held_deadline, self.sink_deadline];
        let real_deadline = deadlines.into_iter().flatten().min();
        self.clock.wake_at(cx, now, machine_deadline, real_deadline);
        Poll::Pending
    }

    /// Returns true if the connection is paused.
    #[inline]
    fn handle_commands(&mut self, cx: &mut Context<'_>, now: Now) -> bool {
        let mut commands = mem::take(&mut self.commands);
        let is_paused = self.shared.take_commands(cx.waker(), &mut commands);
        for command in commands.drain(..) {
            match command {
                Command::CaughtUp(call) => {
                    if let Some(held) = self.held.iter_mut().find(|held| held.call == call) {
                        held.awaited -= 1;
                    }
                }
                Command::Answer(ask, _) => {
                    self.questions.remove(ask);
                    self.link.handle_command(now.machine, command);
                }
                _ => self.link.handle_command(now.machine, command),
            }
        }
        self.commands = commands;
        is_paused
    }

    /// Delivers the machine's events. Returns true if that gave the machine a command, so that it may have more to send.
    #[inline]
    fn handle_events(&mut self, now: Now) -> bool {
        self.publish_status();
        let mut gave_command = false;
        while let Some(event) = self.link.machine().poll_event() {
            if let Event::Done { call, result, .. } = event {
                self.finish_call(call, result, now);
            } else if let Some(command) = self.handle_other_event(event) {
                self.link.handle_command(now.machine, command);
                gave_command = true;
            }
        }
        gave_command
    }

    /// A caller may rely on the observers and the recorder having seen all that came before its result.
    #[inline]
    fn finish_call(&mut self, call: CallId, result: Result<Response>, now: Now) {
        // Each answers with `Command::CaughtUp` once it has got this far.
        let shared = &self.shared;
        let awaits_observers = shared.must_wait_for_observers(call)
            && shared.observations.push(Observation::Marker(call));
        let awaits_sink = self.sink.as_mut().is_some_and(|sink| {
            let shared = shared.clone();
            sink.when_caught_up(Box::new(move || shared.send(Command::CaughtUp(call))))
        });
        if !awaits_observers && !awaits_sink {
            return shared.finish_call(call, result);
        }
        self.held.push_back(HeldResult {
            call,
            result,
            awaited: usize::from(awaits_observers) + usize::from(awaits_sink),
            deadline: now.real + OBSERVER_TIMEOUT,
        });
    }

    /// Delivers the oldest held results, for as long as `is_free` holds.
    #[inline]
    fn deliver_held(&mut self, is_free: impl Fn(&HeldResult) -> bool) {
        while self.held.front().is_some_and(&is_free)
            && let Some(held) = self.held.pop_front()
        {
            self.shared.finish_call(held.call, held.result);
        }
    }

    #[inline]
    fn publish_status(&mut self) {
        let status = self.link.machine().status();
        let kind = discriminant(&status);
        let is_new = self.status.replace(kind) != Some(kind);
        // Until it is ready, its reason and its process may change within one kind.
        if is_new || !matches!(status, Status::Ready) {
            self.shared
                .set_status(status.clone(), self.link.process_id());
        }
        if is_new {
            self.shared.observations.push(Observation::Status(status));
        }
    }

    #[inline(never)]
    fn handle_other_event(&mut self, event: Event) -> Option<Command> {
        let shared = &self.shared;
        let observe = |observation| _ = shared.observations.push(observation);
        match event {
            Event::Ready => shared.set_negotiated(self.link.machine().negotiated().cloned()),
            Event::Closed(failure) => self.outcome = Some(failure.map_or(Ok(()), Err)),
            Event::Progress { call, progress, .. } => {
                shared.update_call(call, |slot| slot.push_progress(progress))
            }
            Event::Listening { call, honoured, .. } => {
                shared.update_call(call, |slot| slot.acknowledge(honoured))
            }
            Event::Change { call, change, .. } => {
                return self.give_listener(call, |slot, limit| slot.push_change(change, limit));
            }
            Event::Streamed {
                call, notification, ..
            } => {
                return self
                    .give_listener(call, |slot, limit| slot.push_streamed(notification, limit));
            }
            Event::Ask {
                ask,
                call,
                tool,
                question,
                ..
            } => {
                let asker = call.map(|call| Asker { call, tool });
                let why = self.start_handler(ask, asker, question).err()?;
                let refusal = Err(RpcError::new(RpcError::INTERNAL_ERROR, why));
                return Some(Command::Answer(ask, Some(Box::new(refusal))));
            }
            Event::Withdrawn(ask) => self.questions.get(ask)?.fire(),
            Event::Log(message) => observe(Observation::Log(message)),
            Event::Notification(notification) => observe(Observation::Notification(notification)),
            Event::Warning(warning) => shared.warn(warning),
            Event::Frame(direction, frame) => observe(Observation::Frame(direction, frame)),
            other => self.sink.as_mut()?.handle_event(other),
        }
        None
    }

    /// `push` is given the limit, and returns false if the listener has fallen behind. That cancels its call.
    fn give_listener(
        &self,
        call: CallId,
        push: impl FnOnce(&mut CallSlot, Option<usize>) -> bool,
    ) -> Option<Command> {
        let limit = self
            .link
            .limits_changes()
            .then_some(self.shared.limits.waiting_changes);
        let mut has_overflowed = false;
        self.shared
            .update_call(call, |slot| has_overflowed = !push(slot, limit));
        has_overflowed.then_some(Command::Cancel(call))
    }

    /// Starts the handler for a question, or says why it cannot be started.
    fn start_handler(
        &mut self,
        ask: AskId,
        asker: Option<Asker>,
        question: Box<Question>,
    ) -> Result<(), String> {
        // A blocking handler goes on after its question is withdrawn, so the machine's count is not enough.
        if self.questions.len() >= self.shared.limits.open_questions {
            return Err("too many handlers are running (`open_questions`)".into());
        }
        let (withdraw, withdrawn) = signal();
        let job = QuestionJob {
            ask,
            question,
            context: QuestionContext {
                shared: self.shared.clone(),
                asker,
            },
            withdrawn,
        };
        (self.spawn)(Job::Question(job)).map_err(|error| error.to_string())?;
        self.questions.push(ask, withdraw);
        Ok(())
    }

    /// After the machine has closed: waits for the transport, the sink and the held results.
    #[cold]
    fn poll_closed(&mut self, cx: &mut Context<'_>, now: Now) -> Poll<()> {
        let Some(link_outcome) = self.link.finish_closing() else {
            return Poll::Pending;
        };
        self.note_outcome(link_outcome);
        if let Some(sink) = &mut self.sink {
            let deadline = *self.sink_deadline.get_or_insert(now.real + SINK_TIMEOUT);
            let sink_outcome = match sink.poll_close(cx) {
                Poll::Ready(outcome) => outcome,
                Poll::Pending if now.real < deadline => return Poll::Pending,
                Poll::Pending => Err(transport_error(
                    "cannot finish the recording",
                    "its writer is stuck",
                )),
            };
            self.sink = None;
            self.sink_deadline = None;
            self.note_outcome(sink_outcome);
        }
        match self.held.is_empty() {
            true => Poll::Ready(()),
            false => Poll::Pending,
        }
    }

    /// Keeps the first error.
    fn note_outcome(&mut self, outcome: Result<()>) {
        self.outcome = Some(self.outcome.take().unwrap_or(Ok(())).and(outcome));
    }
}

/// However the connection ends, every call ends too, with what is known of whether it ran.
impl<L: Link + ?Sized, T: Timer> Drop for ConnectionTask<L, T> {
    fn drop(&mut self) {
        if self.is_polling {
            let panicked = transport_error(
                "the connection ended",
                "its transport or HTTP client panicked",
            );
            self.shared
                .set_status(Status::Closed(Some(panicked.clone())), None);
            self.note_outcome(Err(panicked));
        } else {
            let now = self.clock.now();
            self.link.handle_command(now.machine, Command::Close);
            self.handle_events(now);
        }
        self.deliver_held(|_| true);
        let outcome = self.outcome.take().unwrap_or(Ok(()));
        if let (true, Err(error)) = (self.is_polling, &outcome) {
            self.shared.fail_calls(&of_unknown_fate(error.clone()));
        }
        self.shared.set_closed(outcome);
    }
}
