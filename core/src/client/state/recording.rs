//! What a recording and a replay use beyond the public methods.

use super::ClientState;
use crate::client::config::Config;
use crate::client::event::CallId;
use crate::client::link::Channel;
use crate::client::transcript::Transcript;
use crate::error::{Error, Fate};
use crate::time::Instant;

impl ClientState {
    #[inline]
    pub(super) fn transcribe(&mut self, note: impl FnOnce(&mut Transcript)) {
        if let Some(transcript) = &mut self.transcript {
            note(transcript);
            self.events.extend(transcript.take());
        }
    }

    #[inline]
    pub(super) fn transcribe_frame(&mut self, frame: &[u8], channel: Channel) {
        let max_messages = self.config.limits.entries;
        self.transcribe(|transcript| transcript.on_frame(frame, channel.request(), max_messages));
    }

    /// One that makes the requests that the recorded client made, and never waits between them.
    pub(crate) fn replaying(now: Instant, mut config: Config, was_http: bool) -> Self {
        config.limits.cache_bytes = 0;
        config.discovery = None;
        let mut client = Self::assemble(now, config, false);
        client.has_headers = was_http;
        client.calls.skip_waits();
        client.begun(now)
    }

    pub(crate) fn handle_frame_in(&mut self, now: Instant, frame: &[u8], channel: Channel) {
        self.on_frame(now, frame, channel);
    }

    /// Ends a call with exactly this error.
    pub(crate) fn fail(&mut self, now: Instant, call: CallId, error: Error, fate: Fate) {
        self.calls.fail_as_given(call, error.with_fate(fate));
        self.settle(now);
    }
}
