//! Closes a transport that the machine has finished with, after writing its last frames.

use super::outbox::Outbox;
use crate::error::caused_by;
use crate::transport::{Received, Transport, unless_interrupted};
use sansmcp_core::{Error, Instant, Result};
use std::task::{Context, Poll, ready};
use std::time::Duration;

/// What ending a process may take beyond its two waits for an exit.
const KILL_TIME: Duration = Duration::from_secs(2);

pub(super) struct Closing<T> {
    transport: T,
    /// Until it is written, or given up.
    outbox: Option<Outbox>,
    is_reading: bool,
    exit_timeout: Duration,
    pub(super) deadline: Instant,
}

impl<T: Transport> Closing<T> {
    /// `outbox` is `None` if the transport has ended, and is neither written nor read.
    pub(super) fn new(
        transport: T,
        outbox: Option<Outbox>,
        now: Instant,
        exit_timeout: Duration,
    ) -> Self {
        let mut closing = Self {
            transport,
            is_reading: outbox.is_some(),
            outbox,
            exit_timeout,
            deadline: now + exit_timeout,
        };
        if closing.outbox.is_none() {
            closing.stop_writing(now);
        }
        closing
    }

    fn stop_writing(&mut self, now: Instant) {
        self.outbox = None;
        if self.transport.process_id().is_some() {
            self.deadline = now + self.exit_timeout + self.exit_timeout + KILL_TIME;
        }
    }

    pub(super) fn poll(&mut self, cx: &mut Context<'_>, now: Instant) -> Poll<Result<()>> {
        // A server that is blocked in a write never gets to the end of its input.
        if self.is_reading {
            match unless_interrupted(self.transport.poll_receive(cx), cx) {
                Poll::Ready(Ok(Received::End | Received::Bytes([])) | Err(_)) => {
                    self.is_reading = false
                }
                Poll::Ready(Ok(_)) => cx.waker().wake_by_ref(),
                Poll::Pending => {}
            }
        }
        if let Some(outbox) = &mut self.outbox {
            let mut write = || {
                ready!(outbox.poll_write(cx, &mut self.transport))?;
                outbox.poll_flush(cx, &mut self.transport)
            };
            if write().is_pending() && now < self.deadline {
                return Poll::Pending;
            }
            self.stop_writing(now);
        }
        match unless_interrupted(self.transport.poll_close(cx), cx) {
            Poll::Pending if self.deadline <= now => Poll::Ready(Ok(())),
            closed => closed.map_err(|error| {
                let failure = |error| caused_by("cannot close the connection", error);
                error.downcast::<Error>().unwrap_or_else(failure)
            }),
        }
    }
}
