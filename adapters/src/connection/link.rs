//! What the connection needs of a machine and its transport, whichever they are.

use crate::handlers::Spawn;
use crate::mailbox::Command;
use sansmcp_core::{ClientState, Connection, Event, Instant, Result, Status};
use std::task::Context;

/// The time, twice: a test may move the machine's, but ending a server takes real time.
#[derive(Clone, Copy)]
pub(crate) struct Now {
    pub(crate) machine: Instant,
    pub(crate) real: Instant,
}

/// A machine, joined to what carries its messages.
pub(crate) trait Link {
    type Machine: Machine;

    fn machine(&mut self) -> &mut Self::Machine;

    /// Gives the machine a command.
    fn obey(&mut self, now: Instant, command: Command);

    /// Moves bytes both ways, as far as that takes no waiting.
    fn poll(&mut self, cx: &mut Context<'_>, now: Now, spawn: &mut Spawn);

    /// The real time at which it is to be polled, though nothing wakes it.
    fn due(&self) -> Option<Instant> {
        None
    }

    /// For a machine that has closed: how letting go of the server went, once that is over.
    fn let_go(&mut self) -> Option<Result<()>>;

    fn process_id(&self) -> Option<u32> {
        None
    }
}

/// What the two machines have in common.
pub(crate) trait Machine {
    fn obey(&mut self, now: Instant, command: Command);
    fn status(&self) -> Status;
    fn negotiated(&self) -> Option<&Connection>;
    fn handle_timeout(&mut self, now: Instant);
    fn poll_event(&mut self) -> Option<Event>;
    fn poll_timeout(&self) -> Option<Instant>;
}

macro_rules! machine {
    ($type:ty) => {
        impl Machine for $type {
            #[inline]
            fn obey(&mut self, now: Instant, command: Command) {
                match command {
                    Command::Start(request) => _ = self.start(now, request),
                    Command::Cancel(call) => self.cancel(now, call),
                    Command::Answer(ask, Some(answer)) => self.answer(now, ask, *answer),
                    // The handle found the client connected, and a notification has no answer to fail.
                    Command::Notify(method, params) => _ = self.notify(now, &method, params),
                    Command::RootsChanged => self.notify_roots_changed(now),
                    Command::Close => self.close(now),
                    _ => {}
                }
            }

            #[inline]
            fn status(&self) -> Status {
                self.status()
            }

            fn negotiated(&self) -> Option<&Connection> {
                self.connection()
            }

            fn handle_timeout(&mut self, now: Instant) {
                self.handle_timeout(now);
            }

            #[inline]
            fn poll_event(&mut self) -> Option<Event> {
                self.poll_event()
            }

            #[inline]
            fn poll_timeout(&self) -> Option<Instant> {
                self.poll_timeout()
            }
        }
    };
}

machine!(ClientState);
#[cfg(feature = "http")]
machine!(sansmcp_core::http::HttpState);
#[cfg(feature = "recording")]
machine!(sansmcp_core::internal::ReplayState);
