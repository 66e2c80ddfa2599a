//! What is kept track of while a value is decoded: the way of reading, the limits, and what was forgiven.

use super::depth::nests_deeper;
use super::repair::has_half_pair;
use crate::prelude::*;
use crate::text::reason;
use core::fmt::{self, Write};
use serde::de;

/// One message yields at most this many notes, however broken it is.
const MAX_NOTES: usize = 16;
/// The default of `Limits::entries`.
pub(crate) const MAX_ENTRIES: usize = 1_000_000;

/// Why even the careful way gives no value.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Unreadable {
    Malformed(String),
    /// It has more entries than this limit.
    TooDense(usize),
}

impl fmt::Display for Unreadable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Malformed(why) => f.write_str(why),
            Self::TooDense(limit) => {
                write!(
                    f,
                    "it has too many entries: over the limit `entries` of {limit}"
                )
            }
        }
    }
}

/// The way of reading, and what was forgiven so far.
#[derive(Default)]
pub(crate) struct Notes {
    pub(crate) careful: bool,
    /// How many content blocks enclose the value being read.
    pub(crate) block_depth: u8,
    pub(crate) found: Vec<String>,
    path: String,
    /// serde_json limits the depth of what it decodes, but not of what stays raw.
    raw_depth: Option<usize>,
    pub(crate) saw_deep_value: bool,
    /// Whether the careful way would keep a raw value otherwise, as it does one with half a surrogate pair.
    pub(crate) needs_care: bool,
    /// How many entries have been read.
    pub(crate) entries: usize,
    max_entries: Option<usize>,
}

impl Notes {
    /// For reading quickly, while watching for a raw value that nests deeper than `depth`.
    #[inline]
    pub(crate) fn quick(depth: usize, max_entries: usize) -> Self {
        Self {
            raw_depth: Some(depth),
            max_entries: Some(max_entries),
            ..Self::default()
        }
    }

    pub(super) fn careful(max_entries: usize) -> Self {
        Self {
            careful: true,
            max_entries: Some(max_entries),
            ..Self::default()
        }
    }

    /// Counts one more entry, and fails past the limit.
    #[inline]
    pub(crate) fn count_entry<E: de::Error>(&mut self) -> Result<(), E> {
        self.entries += 1;
        match self.is_too_dense() {
            true => Err(too_dense()),
            false => Ok(()),
        }
    }

    #[inline]
    fn is_too_dense(&self) -> bool {
        self.max_entries.is_some_and(|limit| self.entries > limit)
    }

    #[inline]
    pub(crate) fn keep_raw(&mut self, json: &str) {
        if let Some(depth) = self.raw_depth {
            self.saw_deep_value |= nests_deeper(json.as_bytes(), depth);
            self.needs_care |= has_half_pair(json);
        }
    }

    #[cold]
    pub(crate) fn note(&mut self, what: fmt::Arguments<'_>) {
        if self.found.len() < MAX_NOTES {
            let path = self.path.trim_start_matches('.');
            let note = if path.is_empty() {
                what.to_string()
            } else {
                format!("{path}: {what}")
            };
            if !self.found.contains(&note) {
                self.found.push(note);
            }
        }
    }

    #[cold]
    pub(super) fn explain(self, error: serde_json::Error) -> Unreadable {
        match self.max_entries.filter(|_| self.is_too_dense()) {
            Some(limit) => Unreadable::TooDense(limit),
            None => Unreadable::Malformed(reason(&error)),
        }
    }

    /// Reads the value `raw` carefully into `place`, with `step` added to the path, and says whether
    /// it did. A `droppable` value that cannot be read is noted and left out.
    pub(super) fn salvage(
        &mut self,
        step: fmt::Arguments<'_>,
        raw: &str,
        droppable: bool,
        place: &mut dyn Place,
    ) -> Result<bool, String> {
        let outer = self.path.len();
        let _ = self.path.write_fmt(step);
        let noted = self.found.len();
        let entries = self.entries;
        let salvaged = place.take(raw, self, Way::Decode).or_else(|error| {
            let why = reason(&error);
            if self.is_too_dense() {
                return Err(why);
            }
            self.found.truncate(noted);
            self.entries = entries;
            let is_taken = place.take(raw, self, Way::Coerce).unwrap_or(false);
            match (is_taken, droppable) {
                _ if self.is_too_dense() => return Err(why),
                (true, _) => self.note(format_args!("{why}; accepted")),
                (false, true) => self.note(format_args!("{why}; skipped")),
                (false, false) => return Err(why),
            }
            Ok(is_taken)
        });
        self.path.truncate(outer);
        salvaged
    }
}

pub(super) enum Way {
    Decode,
    Coerce,
}

#[cold]
fn too_dense<E: de::Error>() -> E {
    E::custom("too many entries")
}

/// Where a value goes. It hides the value's type, so that the careful way is compiled once.
pub(super) trait Place {
    /// Says whether `raw` gave a value.
    fn take(&mut self, raw: &str, notes: &mut Notes, way: Way) -> serde_json::Result<bool>;
}
