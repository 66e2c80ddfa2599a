use super::replacement::Replacement;
use crate::error::invalid;
use sansmcp_core::Result;
use sansmcp_core::internal::{Entry, Writer};
use std::fmt;
use std::io::{self, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

type Hook = Box<dyn FnMut(&str, &str) -> Option<String> + Send>;
type OnFailure = Box<dyn FnOnce(&io::Error) + Send>;

/// Writes a recording of one client; see [`Builder::record`](crate::Builder::record).
///
/// Headers and environment variables are never written. If a message quotes a secret, the recording has a
/// [mask](super::MASK) in its place.
#[must_use = "a recorder does nothing until it is given to a builder"]
pub struct Recorder {
    output: Output,
    hooks: Vec<Hook>,
    on_failure: Option<OnFailure>,
}

enum Output {
    File(Replacement),
    Stream(Box<dyn Write + Send>),
}

impl Recorder {
    /// Records to a file. A new file is readable only by its owner, and is written as messages arrive. An existing
    /// file is replaced when the client closes, provided that the client connected and everything was written.
    pub fn create(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let file = Replacement::new(path, 0o600)
            .map_err(|error| invalid(format!("cannot record to {}: {error}", path.display())))?;
        Ok(Self {
            output: Output::File(file),
            hooks: Vec::new(),
            on_failure: None,
        })
    }

    /// Records to `writer`, one line at a time, and flushes each. This runs on the recorder's own thread, and a
    /// call's result waits up to a second for it.
    pub fn new(writer: impl Write + Send + 'static) -> Self {
        Self {
            output: Output::Stream(Box::new(writer)),
            hooks: Vec::new(),
            on_failure: None,
        }
    }

    /// Masks further secrets. `hook` gets the key and the value of each string in each message, and may return a
    /// replacement. In a request, a [`MASK`](super::MASK) that it inserts matches any text on replay.
    ///
    /// ```
    /// use sansmcp::recording::{MASK, Recorder};
    /// let recorder = Recorder::new(Vec::new()).mask(|name, _| (name == "email").then(|| MASK.into()));
    /// ```
    pub fn mask(mut self, hook: impl FnMut(&str, &str) -> Option<String> + Send + 'static) -> Self {
        self.hooks.push(Box::new(hook));
        self
    }

    /// Tells of a failure at once, and not only at the close; for the `sansmcp` command.
    #[doc(hidden)]
    pub fn on_failure(mut self, observer: impl FnOnce(&io::Error) + Send + 'static) -> Self {
        self.on_failure = Some(Box::new(observer));
        self
    }
}

/// A recorder that has been given to a client.
pub(super) struct Recording {
    recorder: Recorder,
    writer: Writer,
    /// The first entry is the server's handshake.
    has_connected: bool,
}

impl Recording {
    pub(super) fn new(recorder: Recorder, writer: Writer) -> Self {
        Self {
            recorder,
            writer,
            has_connected: false,
        }
    }

    fn write_line(&mut self, entry: Entry) -> io::Result<()> {
        let Recorder { output, hooks, .. } = &mut self.recorder;
        let mut all_hooks = |name: &str, text: &str| {
            let apply = |masked: Option<String>, hook: &mut Hook| {
                hook(name, masked.as_deref().unwrap_or(text)).or(masked)
            };
            hooks.iter_mut().fold(None, apply)
        };
        let line = self
            .writer
            .line(entry, &mut all_hooks)
            .map_err(io::Error::other)?;
        let is_first = !std::mem::replace(&mut self.has_connected, true);
        match output {
            Output::File(file) if is_first => file
                .write_all(line.as_bytes())
                .and_then(|()| file.commit_if_new().map(drop)),
            Output::File(file) => file.write_all(line.as_bytes()),
            Output::Stream(stream) => stream
                .write_all(line.as_bytes())
                .and_then(|()| stream.flush()),
        }
    }

    pub(super) fn write(&mut self, entry: Entry) -> io::Result<()> {
        let written = catch_unwind(AssertUnwindSafe(|| self.write_line(entry)));
        written.unwrap_or_else(|_| Err(io::Error::other("its hook or its writer panicked")))
    }

    /// Tells the observer of the first failure.
    pub(super) fn report(&mut self, error: &io::Error) {
        if let Some(observer) = self.recorder.on_failure.take() {
            observer(error);
        }
    }

    /// The connection has ended, and every entry was written.
    pub(super) fn commit(self) -> io::Result<()> {
        match self.recorder.output {
            Output::File(mut file) if self.has_connected => file.commit(),
            _ => Ok(()),
        }
    }
}

impl fmt::Debug for Recorder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Recorder").finish_non_exhaustive()
    }
}
