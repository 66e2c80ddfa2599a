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

/// Each string is searched for each.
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

/// A server that fails to start does not cost the recording from before.
struct Overwrite {
    file: File,
    is_emptied: bool,
}

impl Write for Overwrite {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if !std::mem::replace(&mut self.is_emptied, true) && self.file.metadata()?.is_file() {
            self.file.set_len(0)?;
        }
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

impl Recorder {
    /// Writes to a file, which it makes, or empties once the server has connected.
    pub fn create(path: impl AsRef<Path>) -> Result<Self> {
        let failed = |error| {
            invalid(format!(
                "cannot record to {}: {error}",
                path.as_ref().display()
            ))
        };
        let file = File::options()
            .write(true)
            .create(true)
            .truncate(false)
            .open(&path)
            .map_err(failed)?;
        Ok(Self::new(Overwrite {
            file,
            is_emptied: false,
        }))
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
    fn remember(&mut self, secrets: Vec<String>) -> io::Result<()> {
        for secret in secrets {
            let quoted = serde_json::Value::from(&*secret).to_string();
            let spellings = [quoted[1..quoted.len() - 1].into(), secret];
            self.secrets
                .extend(spellings.map(|text: String| (cmp::Reverse(text.len()), text)));
        }
        match self.secrets.len() > MAX_SECRETS {
            true => Err(io::Error::other(format!(
                "it has over {MAX_SECRETS} secrets to mask"
            ))),
            false => Ok(()),
        }
    }

    fn write(&mut self, mut entry: Entry) -> io::Result<()> {
        self.remember(std::mem::take(&mut entry.secrets))?;
        let mut given = Vec::new();
        if entry.is_ours() {
            entry.line(&mut |name, text| {
                given.extend(secrets::is_secret_argument(name?, text).then(|| text.to_owned()));
                None
            });
        }
        self.remember(given)?;
        let line = entry.line(&mut |name, text| {
            let mut masked: Option<String> = None;
            for (_, secret) in &self.secrets {
                let text = masked.as_deref().unwrap_or(text);
                masked = secrets::masked(text, secret, MASK).or(masked);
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
            // If there are too many, the first entry says so.
            _ = recorder.remember(secrets::of_target(&settings.target.0));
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
