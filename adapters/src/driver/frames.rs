//! Joins a `ClientState` to a transport that carries frames in order.

use super::{Driver, Link, Outbox, State, Woken};
use crate::Command;
use crate::sync::Signal;
use sansmcp_core::{ClientState, Error, ErrorKind, Instant, Result, Transmit};
use std::sync::Arc;
use std::task::{Context, Poll};

/// Ends a connection whose outbox is closed. It blocks, for a bounded time, and may be called again.
pub(crate) type Stop = Arc<dyn Fn() -> Result<()> + Send + Sync>;

pub(crate) struct FrameLink {
    pub(crate) machine: ClientState,
    /// What starts the server again.
    command: Option<Arc<Command>>,
    /// That of the current connection, if there is one.
    outbox: Option<Arc<Outbox>>,
    /// That of the current connection, or else of the last.
    stop: Option<Stop>,
    /// Whether what is being sent answers the server, and how many bytes of that kind wait.
    pub(super) reacting: bool,
    owed: usize,
    /// Requests stay in the machine, which drops one whose call ends, until the outbox has room.
    is_full: bool,
    /// That of the current connection, if it is to a subprocess.
    pub(crate) process_id: Option<u32>,
}

impl FrameLink {
    pub(crate) fn new(machine: ClientState, command: Option<Arc<Command>>) -> Self {
        Self {
            machine,
            command,
            outbox: Some(Arc::default()),
            stop: None,
            reacting: false,
            owed: 0,
            is_full: false,
            process_id: None,
        }
    }

    /// Does what the machine asks of the transport.
    #[inline]
    pub(super) fn transmit(&mut self, driver: &Arc<Driver>, now: Instant, unfinished: usize) {
        while let Some(transmit) = self.poll_transmit() {
            match (transmit, &self.outbox) {
                (Transmit::Frame(frame), Some(outbox)) => {
                    let (owed, size) = (self.owed, if self.reacting { frame.len() } else { 0 });
                    let waiting = outbox.send(frame, unfinished <= 1);
                    (self.owed, self.is_full) = (
                        waiting.bytes.min(owed + size),
                        self.is_full | waiting.is_full,
                    );
                    if size > 0 && owed.min(self.owed) > driver.limits.message_bytes {
                        let why = "the server sends requests, but does not read the answers (`message_bytes`)";
                        self.machine
                            .handle_end(now, Error::new(ErrorKind::Limit, why), 0);
                    }
                }
                (Transmit::Disconnect, _) => self.disconnect(driver),
                (Transmit::Restart, _) => {
                    if let Err(error) = self.restart(driver) {
                        self.machine.handle_end(now, error, 0);
                    }
                }
                _ => {}
            }
        }
        self.reacting = false;
    }

    #[inline]
    fn poll_transmit(&mut self) -> Option<Transmit> {
        match self.is_full {
            true => self.machine.poll_urgent_transmit(),
            false => self.machine.poll_transmit(),
        }
    }

    fn disconnect(&mut self, driver: &Driver) {
        (self.process_id, self.is_full) = (None, false);
        if let Some(outbox) = self.outbox.take() {
            outbox.close();
            // Without a thread to end it gently, a process is killed when the last `Stop` is dropped.
            if let Some(stop) = self.stop.clone()
                && driver.workers.clean_up(move || stop()).is_err()
            {
                self.stop = None;
            }
        }
        // Only a restart needs it still, and it must not keep a closed client's sockets open.
        self.stop.take_if(|_| self.command.is_none());
    }

    fn restart(&mut self, driver: &Arc<Driver>) -> Result<()> {
        let (Some(command), last) = (self.command.clone(), self.stop.take()) else {
            return Ok(());
        };
        let wire = Wire::new(driver.clone(), self.outbox.insert(Arc::default()).clone());
        self.owed = 0;
        let start = move || {
            // The old server may hold a lock or a port that the new one needs.
            drop(last.map(|stop| stop()));
            if let Err(error) = wire.open(|wire| crate::process::start(&command, wire)) {
                wire.ended(error);
            }
            Ok(())
        };
        driver.workers.clean_up(start).map(drop)
    }
}

/// A transport's hold on the client, for one connection. Once that is over, it does nothing.
#[derive(Clone)]
pub(crate) struct Wire {
    pub(crate) driver: Arc<Driver>,
    pub(crate) outbox: Arc<Outbox>,
    /// The server's output has ended, or can no longer be read.
    pub(crate) silent: Signal,
    /// The server's input is written to its end, or can no longer be written.
    pub(crate) flushed: Signal,
}

impl Wire {
    fn new(driver: Arc<Driver>, outbox: Arc<Outbox>) -> Self {
        Self {
            driver,
            outbox,
            silent: Signal::default(),
            flushed: Signal::default(),
        }
    }

    /// The wire of a client's first connection.
    pub(crate) fn first(driver: &Arc<Driver>) -> Self {
        let outbox = driver.with(|state| match &state.link {
            Link::Frames(link) => link.outbox.clone(),
            #[cfg(feature = "http")]
            Link::Http(_) => None,
        });
        Self::new(driver.clone(), outbox.unwrap_or_default())
    }

    #[inline]
    fn link<'a>(&self, state: &'a mut State) -> Option<&'a mut FrameLink> {
        match &mut state.link {
            Link::Frames(link)
                if link
                    .outbox
                    .as_ref()
                    .is_some_and(|current| Arc::ptr_eq(current, &self.outbox)) =>
            {
                Some(link)
            }
            _ => None,
        }
    }

    /// Sets the transport going by `attach`, which gives what stops it.
    pub(crate) fn open(&self, attach: impl FnOnce(Self) -> Result<Stop>) -> Result<()> {
        let stop = attach(self.clone())?;
        let kept = self
            .driver
            .update(|state, _| self.link(state).map(|link| link.stop = Some(stop.clone())));
        if kept.is_none() {
            self.outbox.close();
            self.driver.workers.clean_up(move || stop())?;
        }
        Ok(())
    }

    pub(crate) fn set_process_id(&self, id: u32) {
        self.driver.with(|state| {
            if let Some(link) = self.link(state) {
                link.process_id = Some(id);
            }
        });
    }

    #[cfg(unix)]
    pub(crate) fn set_assist(&self, assist: Arc<dyn super::Assist>) {
        self.driver.with(|state| {
            if self.link(state).is_some() {
                state.assist = Some(assist);
            }
        });
    }

    /// [`Outbox::poll_take`] for the writer of a byte stream, which is given requests only as it keeps up.
    pub(crate) fn poll_take(&self, cx: &mut Context<'_>, bytes: &mut Vec<u8>) -> Poll<bool> {
        let taken = self.outbox.poll_take(cx, bytes);
        if taken.is_pending() && self.outbox.take_full() {
            // What this queues wakes the writer again.
            self.driver
                .update(|state, _| self.link(state).map(|link| link.is_full = false));
        }
        taken
    }

    /// Gives the machine what the server sent. Then `look` sees the state.
    #[inline]
    fn feed<T>(
        &self,
        give: impl FnOnce(&mut ClientState, Instant),
        look: impl FnOnce(&State) -> T,
    ) -> (T, Woken) {
        let mut woken = Woken::default();
        let seen = self.driver.with(|state| {
            if let Some(link) = self.link(state) {
                let now = self.driver.clock.now();
                link.reacting = true;
                give(&mut link.machine, now);
                self.driver.pump(state, now, &mut woken);
            }
            look(state)
        });
        (seen, woken)
    }

    /// Takes bytes from the server. Those who wait for them are woken when the result is dropped.
    #[inline]
    pub(crate) fn received<T>(&self, bytes: &[u8], look: impl FnOnce(&State) -> T) -> (T, Woken) {
        self.feed(|machine, now| machine.handle_bytes(now, bytes), look)
    }

    pub(crate) fn received_frame(&self, frame: &[u8]) {
        self.feed(|machine, now| machine.handle_frame(now, frame), |_| ());
    }

    pub(crate) fn ended(&self, why: Error) {
        self.feed(
            |machine, now| machine.handle_end(now, why, self.outbox.discard()),
            |_| (),
        );
    }
}
