//! What `check` can find, why each matters, and how to mend it.

use crate::output::{ERROR, FAINT, NAME, WARNING, line, styled};
use crate::secrets;
use serde::Serialize;
use std::collections::BTreeMap;

/// Of each kind, so many findings are kept, and so many are shown to people.
const MAX_KEPT: usize = 1000;
const MAX_SHOWN: usize = 12;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Fault,
    Advice,
    Change,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Kind {
    severity: Severity,
    /// Scripts rely on it, so it never changes.
    pub name: &'static str,
    why: &'static str,
    fix: &'static str,
}

macro_rules! kinds {
    ($($severity:ident $constant:ident $name:literal $why:literal $fix:literal;)*) => {
        $(pub const $constant: &Kind = &Kind { severity: Severity::$severity, name: $name, why: $why, fix: $fix };)*
        #[cfg(test)]
        const ALL: &[&Kind] = &[$($constant),*];
    };
}

kinds! {
    Fault MALFORMED_MESSAGE "malformed-message"
        "This client tolerates it, but a host that validates messages refuses the whole message."
        "Send what the schema of the agreed revision describes.";
    Fault REPEATED_NAME "repeated-name"
        "A host keeps one of the two, and a model's API refuses a request that has both."
        "Give each entry a name of its own.";
    Fault REPEATED_PAGE "repeated-page"
        "A host that follows `nextCursor` never ends, or lists entries twice."
        "Honour `cursor`, and leave `nextCursor` out on the last page.";
    Fault SCHEMA_MISSING "schema-missing"
        "One such tool makes the official SDKs refuse the whole list."
        "Give it an `inputSchema`; without arguments that is {\"type\": \"object\"}.";
    Fault SCHEMA_NOT_OBJECT "schema-not-object"
        "One such tool makes the official SDKs refuse the whole list."
        "Make the schema a JSON object with \"type\": \"object\".";
    Fault SCHEMA_INVALID "schema-invalid"
        "A host cannot validate with it, and a model's API may refuse every request that has it."
        "Correct it, or name its dialect in `$schema`.";
    Fault DANGLING_REF "dangling-ref"
        "A host fetches no schema, so it cannot tell what this value is."
        "Put the definition into `$defs` of the same schema, or write it out.";
    Fault CAPABILITY_UNANSWERED "capability-unanswered"
        "A host uses every declared capability. When that fails, it shows an error or drops the server."
        "Answer the request, or do not declare the capability.";
    Fault CALL_FAILED "call-failed"
        "The call gave no result that a host could pass to its model."
        "Answer with a result. If the tool fails, set `isError` in that result.";
    Fault TOOL_FAILED "tool-failed"
        "The tool reported an error, for arguments that were meant to work."
        "Fix the tool, or the arguments of `--call`.";
    Fault CRASHED "crashed"
        "A host loses the server and all of its state."
        "Keep running until stdin ends.";
    Fault OUTPUT_MISMATCH "output-mismatch"
        "The official SDKs fail a call whose structured content does not match."
        "Return `structuredContent` that matches `outputSchema`, or correct the schema.";
    Fault REMOVED "removed"
        "Every caller that uses it will now fail."
        "Keep it, or delete the saved interface and save it again to accept the change.";
    Fault ARGUMENT_REQUIRED "argument-required"
        "Existing calls leave it out, and will now fail."
        "Make it optional, with a default.";
    Fault ARGUMENT_REMOVED "argument-removed"
        "Calls that pass it are refused, or silently do something else."
        "Keep accepting it, or delete the saved interface and save it again to accept the change.";
    Fault ARGUMENT_NARROWED "argument-narrowed"
        "Values that used to work are now refused."
        "Accept them again, or delete the saved interface and save it again to accept the change.";
    Fault DEFAULT_CHANGED "default-changed"
        "Calls that omit the argument now behave differently."
        "Keep the default, or delete the saved interface and save it again to accept the change.";
    Fault PROMISE_WITHDRAWN "promise-withdrawn"
        "Hosts rely on this to decide whether to offer the tool, run it without asking, or retry it."
        "Give the new behaviour a tool of its own, or delete the saved interface and save it again to accept the change.";
    Fault OUTPUT_BROKEN "output-broken"
        "Code that reads the structured content relies on the old schema."
        "Keep to the old schema, or delete the saved interface and save it again to accept the change.";
    Advice MODEL_NAME "model-name"
        "The host must rename the tool, or the model's API refuses every request."
        "Use up to 64 letters, digits, `_` and `-`, and begin with a letter.";
    Advice MODEL_SCHEMA "model-schema"
        "Unless the host rewrites the schema, that API refuses every request that has the tool."
        "Keep the root a plain object, give each array `items`, and keep the names of arguments plain.";
    Advice MISSING_DESCRIPTION "missing-description"
        "A model has only the name to go by."
        "Say in a sentence what it is for.";
    Advice LARGE_DEFINITIONS "large-definitions"
        "A host sends them to its model with every message, and OpenAI takes at most 128 tools."
        "Shorten or merge tools, or let users choose which are on.";
    Advice REVISION_UNSUPPORTED "revision-unsupported"
        "A host that speaks only such a revision cannot connect."
        "Update the SDK, or run the server behind `sansmcp serve`.";
    Advice STDOUT_JUNK "stdout-junk"
        "On stdio, stdout is only for messages. Some hosts report any other line as an error, or disconnect."
        "Log to stderr.";
    Advice SLOW_START "slow-start"
        "Users wait for it at each start of their host, and some hosts give up after 10 s."
        "Answer the first request at once, and put off slow work until a tool needs it.";
    Advice LINGERS "lingers"
        "A host has to kill the server, and a host that crashes leaves it running."
        "Exit when stdin ends.";
    Advice WORKAROUND "workaround"
        "This client carried on, but another might not."
        "See what the server did at that point, with `--verbose`.";
    Change ADDED "added"
        "It breaks no caller."
        "Save the interface again.";
    Change DESCRIPTION_CHANGED "description-changed"
        "A model acts on it, so read it as you would read code."
        "If you intended this, save the interface again.";
    Change ANNOTATIONS_CHANGED "annotations-changed"
        "Hosts use them to decide which calls need approval."
        "If you intended this, save the interface again.";
    Change SCHEMA_CHANGED "schema-changed"
        "It breaks no caller."
        "If you intended this, save the interface again.";
}

#[derive(Serialize)]
struct Finding<'a> {
    #[serde(flatten)]
    kind: &'static Kind,
    #[serde(rename = "where")]
    place: &'a str,
    message: &'a str,
}

/// By kind, the gravest first. Each has its place, and what was seen there.
#[derive(Default)]
pub struct Findings(BTreeMap<&'static Kind, Vec<(String, String)>>);

impl Findings {
    pub fn add(&mut self, kind: &'static Kind, place: impl AsRef<str>, message: impl AsRef<str>) {
        let all = self.0.entry(kind).or_default();
        if all.len() < MAX_KEPT {
            let [place, message] = [place.as_ref(), message.as_ref()]
                .map(|text| format!("{:.2000}", secrets::mask(text)));
            let finding = (place, message);
            all.extend((!all.contains(&finding)).then_some(finding));
        }
    }

    pub fn join(&mut self, other: Self) {
        for (kind, all) in other.0 {
            all.into_iter()
                .for_each(|(place, message)| self.add(kind, place, message));
        }
    }

    pub fn count(&self, severity: Severity) -> usize {
        let such = self.0.iter().filter(|(kind, _)| kind.severity == severity);
        such.map(|(_, all)| all.len()).sum()
    }

    pub fn render(&self) -> String {
        let mut text = String::new();
        for (kind, all) in &self.0 {
            let severity = match kind.severity {
                Severity::Fault => styled(ERROR, "fault"),
                Severity::Advice => styled(WARNING, "advice"),
                Severity::Change => styled(FAINT, "change"),
            };
            text += &format!("\n{severity} {}\n", styled(NAME, kind.name));
            let shown = if kind.severity == Severity::Advice {
                MAX_SHOWN
            } else {
                MAX_KEPT
            };
            for (place, message) in all.iter().take(shown) {
                text += &format!("    {}: {}\n", line(place), line(message));
            }
            if let more @ 1.. = all.len().saturating_sub(shown) {
                text += &format!("    and {more} more; `--json` lists them all\n");
            }
            text += &format!(
                "    {}\n",
                styled(FAINT, &format!("{} {}", kind.why, kind.fix))
            );
        }
        text
    }

    /// Each as its name and its place.
    #[cfg(test)]
    pub fn brief(&self) -> Vec<String> {
        self.iter()
            .map(|one| format!("{} {}", one.kind.name, one.place))
            .collect()
    }

    fn iter(&self) -> impl Iterator<Item = Finding<'_>> {
        self.0.iter().flat_map(|(kind, all)| {
            all.iter().map(move |(place, message)| Finding {
                kind,
                place,
                message,
            })
        })
    }
}

impl Serialize for Findings {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(self.iter())
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_kind_is_in_the_manual_and_is_planted_in_a_test() {
        let read = |path| {
            std::fs::read_to_string(format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))).unwrap()
        };
        let (manual, tests) = (read("../../docs/check.md"), read("tests/cli/check.rs"));
        for kind in super::ALL {
            assert!(
                manual.contains(&format!("`{}`", kind.name)),
                "{}",
                kind.name
            );
            assert!(
                tests.contains(&format!("\"{} ", kind.name)),
                "{}",
                kind.name
            );
        }
    }
}
