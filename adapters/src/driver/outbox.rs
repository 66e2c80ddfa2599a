//! The frames that wait to be written to one connection, each ended by a line feed.

use crate::sync::lock;
use std::io;
use std::mem;
use std::sync::Mutex;
use std::task::{Context, Poll, Waker};

/// A buffer that grew beyond this is given back.
const KEPT_CAPACITY: usize = 256 << 10;

/// With this many bytes on their way, a byte stream is given no more requests.
const FULL_BYTES: usize = 64 << 10;

/// Writes what it can without blocking.
pub(crate) type Shortcut = Box<dyn FnMut(&[u8]) -> io::Result<usize> + Send>;

#[derive(Default)]
pub(crate) struct Outbox(Mutex<Queue>);

#[derive(Default)]
struct Queue {
    bytes: Vec<u8>,
    /// The first of them continue a frame that is partly written.
    mid_frame: bool,
    /// The same, of the bytes that the writer has.
    took_mid_frame: bool,
    /// The writer has so many bytes, which must go first.
    writing: usize,
    /// Its writer says when there is room again, so that it may count as full.
    reports_room: bool,
    is_full: bool,
    closed: bool,
    writer: Option<Waker>,
    shortcut: Option<Shortcut>,
    /// Calls that overlap leave the writing to the writer, and so share its system calls.
    batches: bool,
}

/// What is left after a frame has been sent or queued.
#[derive(Default)]
pub(crate) struct Waiting {
    pub(crate) bytes: usize,
    pub(crate) is_full: bool,
}

impl Outbox {
    #[cfg(unix)]
    pub(crate) fn set_shortcut(&self, shortcut: Shortcut, batches: bool) {
        let mut queue = lock(&self.0);
        (queue.shortcut, queue.batches) = (Some(shortcut).filter(|_| !queue.closed), batches);
    }

    /// Writes a frame at once if that is possible and worth it, and else queues it for the writer.
    /// `alone` says that no other call is under way.
    #[inline]
    pub(crate) fn send(&self, mut frame: Vec<u8>, alone: bool) -> Waiting {
        frame.push(b'\n');
        let queue = &mut *lock(&self.0);
        if queue.bytes.is_empty()
            && queue.writing == 0
            && (alone || !queue.batches)
            && let Some(write) = &mut queue.shortcut
        {
            let written = write(&frame).unwrap_or(0);
            if written == frame.len() {
                return Waiting::default();
            }
            queue.is_full = true;
            frame.drain(..written);
            queue.mid_frame = written > 0;
        }
        if queue.bytes.is_empty() && frame.len() > KEPT_CAPACITY {
            queue.bytes = frame;
        } else {
            queue.bytes.extend_from_slice(&frame);
        }
        if let Some(writer) = queue.writer.take() {
            writer.wake();
        }
        queue.is_full |= queue.bytes.len() + queue.writing >= FULL_BYTES;
        Waiting {
            bytes: queue.bytes.len(),
            is_full: queue.is_full && queue.reports_room,
        }
    }

    /// For a writer with nothing to write: says whether the outbox had been full.
    pub(super) fn take_full(&self) -> bool {
        let mut queue = lock(&self.0);
        queue.reports_room = true;
        mem::take(&mut queue.is_full)
    }

    /// Swaps `bytes`, which have been written, for those to write next. Gives false after the last.
    pub(crate) fn poll_take(&self, cx: &mut Context<'_>, bytes: &mut Vec<u8>) -> Poll<bool> {
        bytes.clear();
        bytes.shrink_to(KEPT_CAPACITY);
        let mut queue = lock(&self.0);
        mem::swap(&mut queue.bytes, bytes);
        (queue.writing, queue.took_mid_frame) = (bytes.len(), mem::take(&mut queue.mid_frame));
        if queue.writing > 0 || queue.closed {
            return Poll::Ready(queue.writing > 0);
        }
        queue.writer = Some(cx.waker().clone());
        Poll::Pending
    }

    /// Judges a write of `bytes` from `written` on. If it failed, what is left of them is taken back.
    pub(crate) fn count_written(
        &self,
        outcome: io::Result<usize>,
        bytes: &[u8],
        written: usize,
    ) -> io::Result<usize> {
        let error = match outcome {
            Ok(0) => io::ErrorKind::WriteZero.into(),
            Ok(count) => return Ok(count),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => return Ok(0),
            Err(error) => error,
        };
        let mut queue = lock(&self.0);
        queue.bytes.splice(..0, bytes[written..].iter().copied());
        queue.mid_frame = if written == 0 {
            queue.took_mid_frame
        } else {
            bytes[written - 1] != b'\n'
        };
        Err(error)
    }

    /// Drops what waits, and counts the frames of which no byte was written.
    pub(super) fn discard(&self) -> usize {
        let mut queue = lock(&self.0);
        let frames = mem::take(&mut queue.bytes)
            .into_iter()
            .filter(|byte| *byte == b'\n')
            .count();
        frames.saturating_sub(queue.mid_frame.into())
    }

    /// Lets the writer end once it has written what waits.
    pub(crate) fn close(&self) {
        let mut queue = lock(&self.0);
        (queue.closed, queue.shortcut) = (true, None);
        if let Some(writer) = queue.writer.take() {
            writer.wake();
        }
    }
}
