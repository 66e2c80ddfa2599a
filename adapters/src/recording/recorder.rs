use super::secrets;
use crate::builder::Builder;
use crate::error::invalid;
use crate::flavor::Flavor;
use sansmcp_core::Result;
use sansmcp_core::internal::{Entry, HEADER, MASK};
use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::{cmp, fmt};

/// Of the tokens and cookies that a connection has had, so many are remembered.
const MAX_SECRETS: usize = 4096;

type Hook = Box<dyn FnMut(&str, &str) -> Option<String> + Send>;

/// Writes a recording of one client; see [`Builder::record`].
///
/// No header and no variable is written. Where a message quotes a token, a header's value or a
/// variable's, the recording has [`MASK`](super::MASK).
#[must_use = "a recorder does nothing until it is given to a builder"]
pub struct Recorder {
    writer: Box<dyn Write + Send>,
    has_begun: bool,
    /// The longest first, since one may be part of another.
    secrets: BTreeSet<(cmp::Reverse<usize>, String)>,
    hooks: Vec<Hook>,
}

impl Recorder {
    /// Writes to a file, which it makes or empties.
    pub fn create(path: impl AsRef<Path>) -> Result<Self> {
        let failed = |error| {
            invalid(format!(
                "cannot record to {}: {error}",
                path.as_ref().display()
            ))
        };
        File::create(&path).map(Self::new).map_err(failed)
    }

    /// Gives `writer` one line at a time, and flushes it. The connection waits for that.
    pub fn new(writer: impl Write + Send + 'static) -> Self {
        Self {
            writer: Box::new(writer),
            has_begun: false,
            secrets: BTreeSet::new(),
            hooks: Vec::new(),
        }
    }

    /// Masks more. `hook` is given each string of each message, after the name of its member, and
    /// may give another. It runs inside the connection, and so must not use the client.
    ///
    /// ```
    /// use sansmcp::recording::{MASK, Recorder};
    /// let recorder = Recorder::new(Vec::new()).mask(|name, _| (name == "email").then(|| MASK.into()));
    /// ```
    pub fn mask(mut self, hook: impl FnMut(&str, &str) -> Option<String> + Send + 'static) -> Self {
        self.hooks.push(Box::new(hook));
        self
    }

    /// A result's text may be JSON, in which a secret is escaped.
    fn remember(&mut self, secrets: impl IntoIterator<Item = String>) {
        for secret in secrets
            .into_iter()
            .take(MAX_SECRETS.saturating_sub(self.secrets.len()))
        {
            let quoted = serde_json::Value::from(&*secret).to_string();
            let spellings = [quoted[1..quoted.len() - 1].into(), secret];
            self.secrets
                .extend(spellings.map(|text: String| (cmp::Reverse(text.len()), text)));
        }
    }

    fn write(&mut self, mut entry: Entry) -> io::Result<()> {
        self.remember(std::mem::take(&mut entry.secrets));
        let line = entry.line(&mut |name, text| {
            let mut masked: Option<String> = None;
            for (_, secret) in &self.secrets {
                let text = masked.as_deref().unwrap_or(text);
                masked = text
                    .contains(secret)
                    .then(|| text.replace(secret, MASK))
                    .or(masked);
            }
            for hook in &mut self.hooks {
                masked = name
                    .and_then(|name| hook(name, masked.as_deref().unwrap_or(text)))
                    .or(masked);
            }
            masked
        });
        if !std::mem::replace(&mut self.has_begun, true) {
            writeln!(self.writer, "{HEADER}")?;
        }
        self.writer.write_all(line.as_bytes())?;
        self.writer.flush()
    }
}

impl<F: Flavor> Builder<F> {
    /// Records the connection, for a [`Replay`](super::Replay). That turns the cache off, so that each
    /// request is in the recording. If writing fails the recording ends there, and `close` says so.
    pub fn record(self, mut recorder: Recorder) -> Self {
        self.set(|settings| {
            recorder.remember(secrets::of_target(&settings.target.0));
            settings.config.records = true;
            settings.recorder = Some(Box::new(move |entry| {
                let written = catch_unwind(AssertUnwindSafe(|| recorder.write(entry)));
                written.unwrap_or_else(|_| Err(io::Error::other("its hook or its writer panicked")))
            }));
        })
    }
}

impl fmt::Debug for Recorder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Recorder").finish_non_exhaustive()
    }
}
