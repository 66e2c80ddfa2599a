//! A line of a recording, and how secrets are taken out of it.

use crate::json::{Json, end_of_string};
use crate::prelude::*;
use core::fmt;

/// The first line of a recording.
pub const HEADER: &str = r#"{"format":"sansmcp-recording","version":1}"#;
/// Stands for a secret. In a request it matches any text.
pub const MASK: &str = "[masked]";

/// One line of a recording, before it is masked.
pub struct Entry {
    /// Its members, each with whether it may hold a secret.
    members: Vec<(&'static str, Json, bool)>,
    /// Those of the transport, at this moment.
    pub secrets: Vec<String>,
}

/// Shows nothing, since nothing in it is masked yet.
impl fmt::Debug for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Entry").finish_non_exhaustive()
    }
}

impl Entry {
    pub(crate) fn new(
        plain: impl IntoIterator<Item = (&'static str, Json)>,
        key: &'static str,
        body: Json,
    ) -> Self {
        let plain = plain.into_iter().map(|(key, value)| (key, value, false));
        let members = plain.chain([(key, body, true)]).collect();
        Self {
            members,
            secrets: Vec::new(),
        }
    }

    /// Whether the client sent it, as a request or an answer.
    pub fn is_ours(&self) -> bool {
        self.members
            .iter()
            .any(|(key, ..)| matches!(*key, "request" | "answer"))
    }

    /// The line, with its line feed. `mask` may replace each string, and is told the name of its
    /// member, or `None` if it is itself a name.
    pub fn line(&self, mask: &mut dyn FnMut(Option<&str>, &str) -> Option<String>) -> String {
        let mut line = String::new();
        for (key, value, may_be_secret) in &self.members {
            line.extend([if line.is_empty() { "{\"" } else { ",\"" }, key, "\":"]);
            match may_be_secret {
                true => write_masked(&mut line, value.as_str(), mask),
                false => line += value.as_str(),
            }
        }
        line + "}\n"
    }
}

/// Leaves all else as it is spelt, but on one line.
fn write_masked(
    line: &mut String,
    mut json: &str,
    mask: &mut dyn FnMut(Option<&str>, &str) -> Option<String>,
) {
    let (mut name, mut outer_names) = (String::new(), Vec::new());
    loop {
        let (between, rest) = json.split_at(json.find('"').unwrap_or(json.len()));
        for mark in between.chars().filter(|mark| !matches!(mark, '\n' | '\r')) {
            match mark {
                '{' => outer_names.push(core::mem::take(&mut name)),
                '}' => name = outer_names.pop().unwrap_or_default(),
                _ => {}
            }
            line.push(mark);
        }
        if rest.is_empty() {
            return;
        }
        let quoted;
        (quoted, json) = rest.split_at(end_of_string(rest.as_bytes(), 1));
        let text: String = serde_json::from_str(quoted).unwrap_or_default();
        let is_name = json.trim_start().starts_with(':');
        match mask((!is_name).then_some(&name), &text) {
            Some(masked) => *line += Json::of(&masked).as_str(),
            None => *line += quoted,
        }
        if is_name {
            name = text;
        }
    }
}
