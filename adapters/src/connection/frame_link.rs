//! Joins a `ClientState` to a [`Transport`].

use super::closing::Closing;
use super::command::Command;
use super::jobs::Spawn;
use super::link::{Link, Machine};
use super::outbox::Outbox;
use crate::error::caused_by;
use crate::time::Now;
use crate::transport::{BYTES_PER_POLL, PIECE_OVERHEAD, Received, Transport};
use futures_lite::future::Boxed;
use sansmcp_core::{ClientState, Config, Error, ErrorKind, Instant, Result, Transmit};
use std::task::{Context, Poll, ready};
use std::time::Duration;
use std::{io, mem};

/// A server whose input is broken may have written last answers, which are read for so long.
/// A subprocess and a threaded stream never fail a write, and have a wait of their own for this.
const LAST_ANSWERS: Duration = Duration::from_millis(250);

/// Starts the server again.
type Restart<T> = Box<dyn Fn() -> Boxed<Result<T>> + Send>;

pub(crate) struct FrameLink<T> {
    machine: ClientState,
    stage: Stage<T>,
    outbox: Outbox,
    /// The transport took no more when it was last asked.
    is_full: bool,
    /// Of what waits in the outbox, the bytes that answer the server's own requests.
    answer_bytes: usize,
    /// The application has sent a notification in this poll, so its frames are not added to `answer_bytes`.
    has_application_frames: bool,
    restart: Option<Restart<T>>,
    /// The last transport, until it is closed. It may hold a lock or a port that the next one needs.
    closing: Option<Closing<T>>,
    close_error: Option<Error>,
    exit_timeout: Duration,
    message_bytes: usize,
}

enum Stage<T> {
    Open(T),
    /// Writing has failed. The error is reported at the deadline, unless reading ends first.
    Unwritable {
        transport: T,
        error: Error,
        deadline: Instant,
    },
    /// The future is first polled once the last transport has closed.
    Restarting(Boxed<Result<T>>),
    Down,
}

fn broken(error: io::Error) -> Error {
    let failure = |error| caused_by("the connection to the server broke", error);
    error.downcast::<Error>().unwrap_or_else(failure)
}

impl<T: Transport> FrameLink<T> {
    pub(crate) fn new(
        now: Instant,
        mut config: Config,
        transport: T,
        restart: Option<Restart<T>>,
    ) -> Self {
        config.restartable = restart.is_some();
        Self {
            stage: Stage::Open(transport),
            outbox: Outbox::default(),
            is_full: false,
            answer_bytes: 0,
            has_application_frames: false,
            restart,
            closing: None,
            close_error: None,
            exit_timeout: config.limits.exit_timeout,
            message_bytes: config.limits.message_bytes,
            machine: ClientState::new(now, config),
        }
    }

    /// Writes what the machine has, for as long as the transport takes it.
    #[inline]
    fn send(&mut self, cx: &mut Context<'_>, now: Now) {
        match self.poll_write(cx, now) {
            Poll::Ready(Ok(())) => return,
            Poll::Ready(Err(error)) => self.stop_writing(error, now),
            Poll::Pending => {}
        }
        self.take_back_requests();
        // Requests wait in the machine now, which drops one whose call ends. Answers and cancellations overtake them.
        while let Some(transmit) = self.machine.poll_urgent_transmit() {
            self.handle_transmit(transmit, now);
            self.limit_unread_answers(now);
        }
    }

    /// Ready once the transport has taken every frame. Pending if it is full, or if there is none.
    #[inline]
    fn poll_write(&mut self, cx: &mut Context<'_>, now: Now) -> Poll<io::Result<()>> {
        loop {
            let is_open = matches!(self.stage, Stage::Open(_));
            let is_last_batch = is_open && self.outbox.unsent_bytes() == 0 && self.fill_outbox(now);
            let Stage::Open(transport) = &mut self.stage else {
                return Poll::Pending;
            };
            // It stays set if the next line returns early.
            self.is_full = true;
            ready!(self.outbox.poll_write(cx, transport))?;
            self.is_full = false;
            self.answer_bytes = 0;
            if is_last_batch {
                // A flush that is under way holds no frame up.
                let _ = self.outbox.poll_flush(cx, transport)?;
                return Poll::Ready(Ok(()));
            }
        }
    }

    /// Moves a batch of frames from the machine to the outbox. Returns true if the machine has no more.
    #[inline]
    fn fill_outbox(&mut self, now: Now) -> bool {
        while let Some(transmit) = self.machine.poll_transmit() {
            self.handle_transmit(transmit, now);
            // A transport that was full is tried with one frame, since the rest would only go back.
            if self.is_full || !self.outbox.has_room() {
                return false;
            }
        }
        true
    }

    /// Returns the requests that the transport has not begun to the machine, where they are known not to have run.
    #[cold]
    fn take_back_requests(&mut self) {
        while let Some(frame) = self.outbox.pop() {
            if let Err(frame) = self.machine.take_back(frame) {
                self.outbox.push(frame);
                break;
            }
        }
    }

    #[cold]
    fn stop_writing(&mut self, error: io::Error, now: Now) {
        self.is_full = true;
        if let Stage::Open(transport) = mem::replace(&mut self.stage, Stage::Down) {
            self.stage = Stage::Unwritable {
                transport,
                error: broken(error),
                deadline: now.real + LAST_ANSWERS,
            };
        }
    }

    #[inline]
    fn handle_transmit(&mut self, transmit: Transmit, now: Now) {
        match (transmit, &self.restart) {
            (Transmit::Frame(frame), _) => {
                if self.is_full && !self.has_application_frames {
                    self.answer_bytes += frame.len();
                }
                let buffer = self.outbox.push(frame);
                self.machine.recycle(buffer);
            }
            (Transmit::Disconnect, _) => {
                let last_frames = mem::take(&mut self.outbox);
                self.close_transport(Some(last_frames), now);
            }
            (Transmit::Restart, Some(restart)) => self.stage = Stage::Restarting(restart()),
            _ => {}
        }
    }

    /// Answers cannot wait in the machine, so a server that asks without reading would fill the memory.
    fn limit_unread_answers(&mut self, now: Now) {
        self.answer_bytes = self.answer_bytes.min(self.outbox.unsent_bytes());
        if self.answer_bytes.saturating_sub(self.outbox.last_length()) > self.message_bytes {
            let why = "the server sends requests, but does not read the answers (`message_bytes`)";
            self.fail(Error::new(ErrorKind::Limit, why), now);
        }
    }

    /// Gives the machine what the server has sent. Returns true if there was anything.
    #[inline]
    fn receive(&mut self, cx: &mut Context<'_>, now: Now) -> bool {
        let (Stage::Open(transport) | Stage::Unwritable { transport, .. }) = &mut self.stage else {
            return false;
        };
        let mut taken = 0;
        let error = loop {
            if taken >= BYTES_PER_POLL {
                cx.waker().wake_by_ref();
                return true;
            }
            let Poll::Ready(received) = transport.poll_receive(cx) else {
                return taken > 0;
            };
            taken += PIECE_OVERHEAD;
            match received {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => break broken(error),
                Ok(Received::End | Received::Bytes([])) => {
                    break Error::new(ErrorKind::Transport, "the server closed the connection");
                }
                Ok(Received::Bytes(bytes)) => {
                    self.machine.handle_bytes(now.machine, bytes);
                    taken += bytes.len();
                }
                Ok(Received::Frame(frame)) => {
                    self.machine.handle_frame(now.machine, frame);
                    taken += frame.len();
                }
            }
        };
        self.fail(error, now);
        true
    }

    #[cold]
    fn fail(&mut self, error: Error, now: Now) {
        let unsent = mem::take(&mut self.outbox).unsent_frames();
        self.machine.handle_end(now.machine, error, unsent);
        self.close_transport(None, now);
    }

    #[cold]
    fn close_transport(&mut self, last_frames: Option<Outbox>, now: Now) {
        self.is_full = false;
        self.answer_bytes = 0;
        let (transport, last_frames) = match mem::replace(&mut self.stage, Stage::Down) {
            Stage::Open(transport) => (transport, last_frames),
            Stage::Unwritable { transport, .. } => (transport, None),
            Stage::Restarting(_) | Stage::Down => return,
        };
        self.closing = Some(Closing::new(
            transport,
            last_frames,
            now.real,
            self.exit_timeout,
        ));
    }

    /// Drives the closing of one transport and the opening of the next. Ready if the stage has changed.
    #[cold]
    fn poll_stage_change(&mut self, cx: &mut Context<'_>, now: Now) -> Poll<()> {
        if let Some(closing) = &mut self.closing {
            if let Err(error) = ready!(closing.poll(cx, now.real)) {
                self.close_error = Some(error);
            }
            self.closing = None;
        }
        let outcome = match &mut self.stage {
            Stage::Unwritable {
                error, deadline, ..
            } if *deadline <= now.real => Err(error.clone()),
            Stage::Restarting(restarting) => ready!(restarting.as_mut().poll(cx)),
            _ => return Poll::Pending,
        };
        match outcome {
            Ok(transport) => self.stage = Stage::Open(transport),
            Err(error) => self.fail(error, now),
        }
        Poll::Ready(())
    }
}

impl<T: Transport> Link for FrameLink<T> {
    fn machine(&mut self) -> &mut dyn Machine {
        &mut self.machine
    }

    fn handle_command(&mut self, now: Instant, command: Command) {
        self.has_application_frames |= matches!(
            command,
            Command::Notify(..) | Command::RootsChanged | Command::Close
        );
        self.machine.handle_command(now, command);
    }

    fn poll_io(&mut self, cx: &mut Context<'_>, now: Now, _: &mut Spawn) {
        loop {
            self.send(cx, now);
            self.has_application_frames = false;
            // What was received may call for an answer, or for the next page.
            if self.receive(cx, now) {
                self.send(cx, now);
            }
            if matches!(self.stage, Stage::Open(_)) || self.poll_stage_change(cx, now).is_pending()
            {
                return;
            }
        }
    }

    fn deadline(&self) -> Option<Instant> {
        match &self.stage {
            Stage::Unwritable { deadline, .. } => Some(*deadline),
            _ => self.closing.as_ref().map(|closing| closing.deadline),
        }
    }

    fn finish_closing(&mut self) -> Option<Result<()>> {
        let is_over = matches!(self.stage, Stage::Down) && self.closing.is_none();
        is_over.then(|| self.close_error.clone().map_or(Ok(()), Err))
    }

    fn process_id(&self) -> Option<u32> {
        match &self.stage {
            Stage::Open(transport) | Stage::Unwritable { transport, .. } => transport.process_id(),
            Stage::Restarting(_) | Stage::Down => None,
        }
    }
}
