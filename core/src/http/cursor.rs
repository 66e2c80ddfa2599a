//! How far a stream has come, and when to open it again.
//!
//! 2025-11-25, Transports, "Resumability and Redelivery".

use crate::error::{Error, ErrorKind};
use crate::prelude::*;
use crate::time::backoff;
use alloc::sync::Arc;
use core::time::Duration;
use http::HeaderValue;

const FIRST_BACKOFF: Duration = Duration::from_millis(100);
/// The bounds on a server's `retry`.
const SHORTEST_WAIT: Duration = Duration::from_millis(50);
const LONGEST_WAIT: Duration = Duration::from_secs(300);
/// How often in a row a stream is opened again without bringing anything.
const MAX_FAILURES: u32 = 5;
const MAX_ID_BYTES: usize = 4096;

#[derive(Debug, Clone, Default)]
pub(super) struct Cursor {
    last_event: Option<Arc<str>>,
    retry: Option<Duration>,
    failures: u32,
}

impl Cursor {
    pub(super) fn last_event(&self) -> Option<&Arc<str>> {
        self.last_event.as_ref()
    }

    /// An id that cannot go into a header counts as none.
    pub(super) fn advance(&mut self, id: Option<Arc<str>>) {
        let id = id.filter(|id| {
            (1..=MAX_ID_BYTES).contains(&id.len()) && HeaderValue::from_bytes(id.as_bytes()).is_ok()
        });
        if id != self.last_event {
            self.last_event = id;
            self.failures = 0;
        }
    }

    /// Takes the `retry` field of a stream.
    pub(super) fn set_retry(&mut self, milliseconds: u32) {
        self.retry =
            Some(Duration::from_millis(milliseconds.into()).clamp(SHORTEST_WAIT, LONGEST_WAIT));
    }

    pub(super) fn has_failed(&self) -> bool {
        self.failures > 0
    }

    pub(super) fn forget_failures(&mut self) {
        self.failures = 0;
    }

    /// Counts an end of the stream, and gives the wait before it is opened again, if it is to be.
    pub(super) fn next_wait(&mut self, retry_after: Option<Duration>) -> Option<Duration> {
        self.failures += 1;
        let wait = self
            .retry
            .unwrap_or_else(|| backoff(FIRST_BACKOFF, self.failures));
        (self.failures <= MAX_FAILURES)
            .then(|| wait.max(retry_after.unwrap_or_default().min(LONGEST_WAIT)))
    }
}

/// The error for a `stream` that has ended too soon, cleanly or by `broken`.
pub(super) fn stream_ended(stream: &str, broken: Option<Error>) -> Error {
    let how = broken.map_or("was ended by the server".into(), |error| {
        format!("broke off: {error}")
    });
    Error::new(ErrorKind::Transport, format!("{stream} {how}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stream_is_given_up_only_while_it_brings_nothing() {
        let mut cursor = Cursor::default();
        for id in ["1", "2"] {
            cursor.advance(Some(id.into()));
            let waits = core::iter::from_fn(|| cursor.next_wait(None)).map(|wait| wait.as_millis());
            assert!(waits.eq([100, 200, 400, 800, 1600]));
        }
    }

    #[test]
    fn what_the_server_asks_for_is_bounded() {
        let mut cursor = Cursor::default();
        cursor.set_retry(0);
        cursor.advance(Some("a\nb".into()));
        assert_eq!(
            (cursor.next_wait(None), cursor.last_event()),
            (Some(SHORTEST_WAIT), None)
        );
        assert_eq!(cursor.next_wait(Some(Duration::MAX)), Some(LONGEST_WAIT));
    }
}
