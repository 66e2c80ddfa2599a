//! What `fuzz` prints.

use super::subject::{Kind, Subject, Symptom};
use crate::advice::{self, quoted};
use crate::failure::{Failure, Fault};
use crate::output::{self, ERROR, FAINT, NAME, styled};
use crate::secrets;
use sansmcp::Printable;
use sansmcp::machine::internal::schema::{Schema, unlisted};
use sansmcp::model::Tool;
use serde::Serialize;
use serde_json::{Value, json};

#[derive(Serialize)]
pub struct Report {
    sound: bool,
    seed: u64,
    tools: Vec<Tried>,
    findings: Vec<Finding>,
    /// Why it did not get through its cases.
    #[serde(skip_serializing_if = "Option::is_none")]
    stopped: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Tried {
    name: String,
    pub calls: usize,
    /// The valid calls whose result had `isError`. Some SDKs report a tool's uncaught exception in that way.
    tool_errors: usize,
    /// The valid calls that got an error instead of a result, so that the tool may never have run.
    pub refusals: usize,
    /// The command line of the first call that counts in `tool_errors`.
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_error_command: Option<String>,
}

#[derive(Serialize)]
pub struct Finding {
    name: Kind,
    #[serde(rename = "where")]
    tool: String,
    message: String,
    arguments: Value,
    /// The arguments fit the tool's schema.
    pub valid: bool,
    /// It happened again when it was tried again.
    pub repeats: bool,
    command: String,
}

impl Tried {
    pub fn new(name: &str) -> Self {
        Self {
            name: name.into(),
            calls: 0,
            tool_errors: 0,
            refusals: 0,
            tool_error_command: None,
        }
    }

    pub fn count_tool_error(&mut self, tool: &Tool, arguments: &Value, subject: &Subject<'_>) {
        self.tool_errors += 1;
        self.tool_error_command
            .get_or_insert_with(|| command(tool, None, arguments, subject));
    }

    fn render(&self) -> String {
        let name = output::line(&self.name);
        let note = |count: usize, what: &str| match count {
            0 => String::new(),
            _ => format!(
                "note: {name} {what} for valid arguments in {count} of {} calls\n",
                self.calls
            ),
        };
        let example = self
            .tool_error_command
            .iter()
            .map(|line| format!("  {}\n", output::line(line)));
        [
            note(self.tool_errors, "returned isError"),
            example.collect(),
            note(self.refusals, "gave a JSON-RPC error or needed a form"),
        ]
        .concat()
    }
}

/// The words of `call`, if that would send exactly these arguments.
fn as_a_call(tool: &Tool, arguments: &Value) -> Option<Vec<String>> {
    let is_plain = |name: &str| {
        name.starts_with(char::is_alphanumeric)
            && name
                .chars()
                .all(|c| c.is_alphanumeric() || "_-".contains(c))
    };
    let schema = Schema::new(&tool.input_schema);
    let whole = schema.whole();
    let is_whole = whole
        .required()
        .into_iter()
        .all(|name| arguments.get(name).is_some());
    let members = arguments.as_object()?;
    let is_taken = is_whole
        && unlisted(arguments, &whole).is_empty()
        && is_plain(&tool.name)
        && members.keys().all(|name| is_plain(name));
    let pairs = members
        .iter()
        .map(|(name, value)| format!("{name}:={}", output::safe_json(&value.to_string())));
    is_taken.then(|| {
        ["call".into(), tool.name.clone()]
            .into_iter()
            .chain(pairs)
            .collect()
    })
}

fn command(tool: &Tool, kind: Option<Kind>, arguments: &Value, subject: &Subject<'_>) -> String {
    let mut words = as_a_call(tool, arguments).unwrap_or_else(|| {
        let params = json!({"name": tool.name, "arguments": arguments});
        vec![
            "request".into(),
            "tools/call".into(),
            output::safe_json(&params.to_string()),
        ]
    });
    let timeout = format!("--timeout={}", subject.timeout.as_secs_f64());
    words.extend(kind.and_then(|kind| match kind {
        Kind::Hang => Some(timeout),
        Kind::BrokenFrame => Some("--strict".into()),
        Kind::OutputMismatch => Some("--validate".into()),
        Kind::Crash | Kind::InternalError => None,
    }));
    let words = Vec::from_iter(words.iter().map(|word| quoted(word)));
    format!(
        "sansmcp {} {}",
        words.join(" "),
        advice::target(&subject.options)
    )
}

impl Finding {
    pub fn new(tool: &Tool, symptom: &Symptom, arguments: Value, subject: &Subject<'_>) -> Self {
        Self {
            name: symptom.kind,
            tool: tool.name.clone(),
            message: secrets::mask(&symptom.message),
            command: command(tool, Some(symptom.kind), &arguments, subject),
            arguments,
            valid: true,
            repeats: true,
        }
    }

    fn render(&self) -> String {
        let kind = json!(self.name);
        let notes = [
            (
                self.valid,
                "The arguments break the tool's schema, so the server should refuse them.",
            ),
            (
                self.repeats,
                "It did not happen again, so it may depend on earlier calls.",
            ),
        ];
        let notes = notes.iter().filter(|(is_as_usual, _)| !is_as_usual);
        format!(
            "{} in {}: {}\n{}  {}\n\n",
            styled(ERROR, kind.as_str().unwrap_or_default()),
            styled(NAME, &self.tool),
            Printable(&format!("{:.2500}", self.message))
                .to_string()
                .replace('\n', "\n  | "),
            String::from_iter(notes.map(|(_, note)| format!("  {}\n", styled(FAINT, note)))),
            output::line(&self.command),
        )
    }
}

impl Report {
    pub fn new(seed: u64) -> Self {
        Self {
            sound: true,
            seed,
            tools: Vec::new(),
            findings: Vec::new(),
            stopped: None,
        }
    }

    pub fn add(&mut self, tried: Tried, findings: Vec<Finding>) {
        self.sound &= findings.is_empty();
        self.tools.push(tried);
        self.findings.extend(findings);
    }

    pub fn stop(&mut self, why: Failure) {
        self.stopped = Some(Fault::from(why).message);
    }

    pub fn is_sound(&self) -> bool {
        self.sound
    }

    pub fn render(&self) -> String {
        let stopped = self
            .stopped
            .iter()
            .map(|why| format!("stopped early: {}\n", output::line(why)));
        format!(
            "{}{}{}tools: {}, calls: {}, findings: {}, seed: {}\n",
            String::from_iter(self.findings.iter().map(Finding::render)),
            String::from_iter(self.tools.iter().map(Tried::render)),
            String::from_iter(stopped),
            self.tools.len(),
            self.tools.iter().map(|tool| tool.calls).sum::<usize>(),
            self.findings.len(),
            self.seed,
        )
    }
}
