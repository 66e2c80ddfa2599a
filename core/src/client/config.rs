//! What the host can set.

use super::version::Mode;
use crate::json::decode::MAX_ENTRIES;
use crate::model::{DiscoverResult, Implementation, JsonObject, LogLevel};
use crate::prelude::*;
use crate::secrets::Secrets;
use core::time::Duration;

/// Limits on time and memory. An error names the limit that was exceeded.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// How long connecting and negotiating may take. The default is 60 s.
    pub connect_timeout: Duration,
    /// How long a call may go without progress. The default is 60 s.
    pub call_timeout: Duration,
    /// How long a call may take in total, even with progress. The default is 1 h.
    pub total_timeout: Duration,
    /// How long ending an HTTP session may take. The default is 2 s.
    pub close_timeout: Duration,
    /// How long a subprocess has to exit after its input is closed, and again after SIGTERM. The default is 1 s.
    pub exit_timeout: Duration,
    /// The size of one message from the server. The default is 128 MiB.
    pub message_bytes: usize,
    /// How deeply one message may nest. The default is 128 levels, which is also the maximum.
    pub depth: usize,
    /// How many list entries and unknown members are decoded from one message. Schemas and structured content stay
    /// raw, so their contents do not count. The default is 1,000,000.
    pub entries: usize,
    /// How many pages one listing may have. The default is 10,000.
    pub pages: usize,
    /// The total size of one listing. The default is 256 MiB.
    pub listing_bytes: usize,
    /// How many rounds of questions one call may have. A round that asks nothing does not count. The default is 16.
    pub input_rounds: usize,
    /// How many questions may wait for an answer at once. The default is 1,024.
    pub open_questions: usize,
    /// How many distinct changes, or notifications of a stream, may wait for a slow listener. The default is 4,096.
    pub waiting_changes: usize,
    /// The total size of the cached results, as they were sent. The default is 16 MiB, and 0 turns the cache off.
    pub cache_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            connect_timeout: Duration::from_secs(60),
            call_timeout: Duration::from_secs(60),
            total_timeout: Duration::from_secs(3600),
            close_timeout: Duration::from_secs(2),
            exit_timeout: Duration::from_secs(1),
            message_bytes: 128 << 20,
            depth: 128,
            entries: MAX_ENTRIES,
            pages: 10_000,
            listing_bytes: 256 << 20,
            input_rounds: 16,
            open_questions: 1024,
            waiting_changes: 4096,
            cache_bytes: 16 << 20,
        }
    }
}

/// The settings of a [`ClientState`](super::ClientState). Start from `Default` and set fields.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Config {
    /// The name and version that the client reports to the server.
    pub client_info: Implementation,
    /// How the revision is chosen.
    pub mode: Mode,
    /// A saved [`Connection::discovery`](super::Connection), to connect without a round trip.
    pub discovery: Option<DiscoverResult>,
    /// Limits on time and memory.
    pub limits: Limits,
    /// Turns the warnings about a server's faults and stray output into errors.
    pub strict: bool,
    /// The host can start the server again: see [`Transmit::Restart`](super::Transmit).
    pub restartable: bool,
    /// If an established connection or session is lost, the client makes a new one, without the old state. On by
    /// default.
    pub reconnects: bool,
    /// Reports every frame as an [`Event::Frame`](super::Event).
    pub tap: bool,
    /// The least severe log messages to ask for.
    pub log_level: Option<LogLevel>,
    /// The host answers [`Question::Form`](super::Question).
    pub forms: bool,
    /// The host answers [`Question::Url`](super::Question).
    pub urls: bool,
    /// The host answers [`Question::Sampling`](super::Question).
    pub sampling: bool,
    /// The host also answers sampling requests that have tools.
    pub sampling_tools: bool,
    /// The host answers [`Question::Roots`](super::Question).
    pub roots: bool,
    /// The further methods that the host answers, as [`Question::Extension`](super::Question).
    pub methods: Vec<String>,
    /// The server may answer a tool call with a task. On by default.
    pub tasks: bool,
    /// Requests may have a progress token. On by default; some servers refuse a call with `_meta`.
    pub progress: bool,
    /// Further extensions to declare, with their settings.
    pub extensions: JsonObject,
    /// Checks structured content against the tool's output schema.
    #[cfg(feature = "validate")]
    pub validate_output: bool,
    /// What no error or warning may quote; for the `sansmcp` crate.
    #[doc(hidden)]
    pub secrets: Secrets,
    /// For a relay: a form's answer goes to the server without defaults, since the person has seen those.
    #[doc(hidden)]
    pub verbatim_answers: bool,
    /// For a relay whose host declares its capabilities with each request: any question is taken, whatever was declared.
    #[doc(hidden)]
    pub answers_undeclared: bool,
    /// Reports the entries of a recording; for the `sansmcp` crate.
    #[cfg(feature = "recording")]
    #[doc(hidden)]
    pub records: bool,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            client_info: Implementation::new("sansmcp", env!("CARGO_PKG_VERSION")),
            mode: Mode::Auto,
            discovery: None,
            limits: Limits::default(),
            strict: false,
            restartable: false,
            reconnects: true,
            secrets: Secrets::default(),
            verbatim_answers: false,
            answers_undeclared: false,
            tap: false,
            log_level: None,
            forms: false,
            urls: false,
            sampling: false,
            sampling_tools: false,
            roots: false,
            methods: Vec::new(),
            tasks: true,
            progress: true,
            extensions: JsonObject::new(),
            #[cfg(feature = "validate")]
            validate_output: false,
            #[cfg(feature = "recording")]
            records: false,
        }
    }
}

impl Config {
    pub(super) fn watches_frames(&self) -> bool {
        #[cfg(feature = "recording")]
        return self.tap || self.records;
        #[cfg(not(feature = "recording"))]
        self.tap
    }

    pub(super) fn validates(&self) -> bool {
        #[cfg(feature = "validate")]
        return self.validate_output;
        #[cfg(not(feature = "validate"))]
        false
    }
}
