use crate::prelude::*;

/// A buffer that grew beyond this is given back after its line.
const KEPT_CAPACITY: usize = 64 << 10;
/// From this size on, a second copy of a line is worth avoiding.
const LARGE: usize = 1 << 20;
/// How much of an overlong line is shown.
const HEAD: usize = 256;

/// Cuts a byte stream into lines, in memory bounded by a limit.
///
/// How the stream is split into pieces changes nothing.
///
/// ```
/// # use sansmcp_core::wire::{Line, LineDecoder};
/// let mut lines = Vec::new();
/// let mut decoder = LineDecoder::new(1024);
/// for piece in ["{\"a\"", ":1}\r\n{"] {
///     decoder.feed(piece.as_bytes(), |line| {
///         if let Line::Whole(bytes) = line {
///             lines.push(bytes.to_vec());
///         }
///     });
/// }
/// assert_eq!(lines, [br#"{"a":1}"#]);
/// ```
#[derive(Debug, Default)]
pub struct LineDecoder {
    partial: Vec<u8>,
    limit: usize,
    skipping: bool,
}

/// What a [`LineDecoder`] found.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Line<'a> {
    /// A line, without its LF or CRLF.
    Whole(&'a [u8]),
    /// The start of a line that has just passed the limit. The rest of it is skipped.
    TooLong(&'a [u8]),
}

impl LineDecoder {
    /// A decoder for lines of at most `limit` bytes before their line feed.
    pub fn new(limit: usize) -> Self {
        Self {
            limit,
            ..Self::default()
        }
    }

    /// Takes the next piece of the stream, and calls `found` for each line that it completes.
    #[inline]
    pub fn feed(&mut self, mut bytes: &[u8], mut found: impl FnMut(Line<'_>)) {
        while !bytes.is_empty() {
            let end = memchr::memchr(b'\n', bytes);
            let piece = &bytes[..end.unwrap_or(bytes.len())];
            bytes = &bytes[end.map_or(bytes.len(), |end| end + 1)..];
            if self.skipping {
                self.skipping = end.is_none();
            } else if self.partial.len() + piece.len() > self.limit {
                let head: Vec<u8> = self
                    .partial
                    .iter()
                    .chain(piece)
                    .take(HEAD.min(self.limit))
                    .copied()
                    .collect();
                self.partial = Vec::new();
                self.skipping = end.is_none();
                found(Line::TooLong(&head));
            } else if end.is_some() && self.partial.is_empty() {
                found(whole(piece));
            } else {
                self.partial.extend_from_slice(piece);
                if end.is_some() {
                    self.finish(&mut found);
                }
            }
        }
    }

    /// Gives away the line that `bytes` completes, with its buffer, if that has grown large.
    #[inline]
    pub(crate) fn take_large(&mut self, bytes: &mut &[u8]) -> Option<Vec<u8>> {
        if self.partial.len() < LARGE {
            return None;
        }
        let end =
            memchr::memchr(b'\n', bytes).filter(|end| self.partial.len() + end <= self.limit)?;
        self.partial.extend_from_slice(&bytes[..end]);
        *bytes = &bytes[end + 1..];
        Some(core::mem::take(&mut self.partial))
    }

    /// Ends the stream: a last line without a line feed counts.
    pub fn finish(&mut self, mut found: impl FnMut(Line<'_>)) {
        if !self.partial.is_empty() {
            found(whole(&self.partial));
        }
        self.skipping = false;
        self.partial.clear();
        self.partial.shrink_to(KEPT_CAPACITY);
    }
}

fn whole(line: &[u8]) -> Line<'_> {
    Line::Whole(line.strip_suffix(b"\r").unwrap_or(line))
}
