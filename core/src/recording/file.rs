//! Reads a recording, and sorts what the server sent by the request that leads to it.

use super::key::key_of;
use crate::client::transcript::essence;
use crate::error::{Error, Fate, Result};
use crate::json::{Json, JsonObject};
use crate::model::{ProtocolVersion, key, method};
use crate::prelude::*;
use crate::text::reason;
use alloc::collections::BTreeMap;
use serde::de::DeserializeOwned;

/// A recording, ready to be played.
#[derive(Debug)]
pub struct Recording {
    pub(super) handshake: Handshake,
    /// The first is what came before any request.
    pub(super) scripts: Vec<Script>,
    /// The scripts of equal requests, in their order.
    pub(super) by_key: BTreeMap<String, Vec<usize>>,
}

#[derive(Debug, Clone)]
pub(super) struct Handshake {
    pub(super) version: ProtocolVersion,
    pub(super) was_http: bool,
    pub(super) server: JsonObject,
}

/// What the server does once it has a request.
#[derive(Debug, Default)]
pub(super) struct Script {
    pub(super) id: Option<u64>,
    pub(super) line: usize,
    pub(super) is_listener: bool,
    /// The line of its response or failure.
    pub(super) end: Option<usize>,
    pub(super) steps: Vec<Step>,
}

#[derive(Debug)]
pub(super) enum Step {
    Send(Message),
    /// Wait until the question of this line has this answer, as its key.
    Await(usize, String),
    /// With the name of its member, `result` or `error`.
    Respond(&'static str, Json),
    Fail(Error, Fate),
}

#[derive(Debug)]
pub(super) struct Message {
    /// A question's id is its line, since a server that restarts uses its own ids again.
    pub(super) id: Option<usize>,
    pub(super) method: String,
    pub(super) params: Json,
    /// The request that it is known to be about.
    pub(super) during: Option<u64>,
}

enum Line {
    Connected(Handshake),
    Request(Option<u64>, String, Json),
    Ending(u64, Step),
    /// With a question's own id.
    Message(Option<String>, Message),
    Answer(String, String),
}

fn member<T: DeserializeOwned>(object: &JsonObject, key: &str) -> Option<T> {
    object.get(key)?.parse().ok()
}

pub(super) fn question_id(line: usize) -> Json {
    Json::of(&format!("line {line}"))
}

/// Any refusal is as good as another.
pub(super) fn key_of_answer(answer: Option<&Json>) -> String {
    answer.map_or("a refusal".into(), |answer| key_of("the answer", answer))
}

impl Line {
    fn read(number: usize, mut line: JsonObject) -> Option<Self> {
        let id = line.remove("id");
        let params = line.remove("params").unwrap_or_default();
        let own_id = id.as_ref().and_then(|id| id.parse().ok());
        let their_id = id.map(|id| id.to_string());
        let kinds = [
            "connected",
            "request",
            "result",
            "error",
            "failure",
            "question",
            "notification",
            "answer",
            "refusal",
        ];
        let (kind, value) = kinds
            .into_iter()
            .find_map(|kind| Some((kind, line.remove(kind)?)))?;
        Some(match kind {
            "connected" => Self::Connected(Handshake {
                version: value.parse::<String>().ok()?.parse().ok()?,
                was_http: member(&line, "http").unwrap_or_default(),
                server: member(&line, "server")?,
            }),
            "request" => Self::Request(own_id, value.parse().ok()?, essence(params.as_str())),
            "result" | "error" => Self::Ending(own_id?, Step::Respond(kind, value)),
            "failure" => Self::Ending(
                own_id?,
                Error::from_json(&value).map(|(error, fate)| Step::Fail(error, fate))?,
            ),
            "answer" | "refusal" => Self::Answer(
                their_id?,
                key_of_answer((kind == "answer").then_some(&value)),
            ),
            _ => {
                let their_id = if kind == "question" {
                    Some(their_id?)
                } else {
                    None
                };
                let id = their_id.as_ref().map(|_| number);
                let during = member(&line, "during");
                Self::Message(
                    their_id,
                    Message {
                        id,
                        method: value.parse().ok()?,
                        params,
                        during,
                    },
                )
            }
        })
    }
}

fn damaged(number: usize, why: &str) -> Error {
    Error::input(format!("line {number} of the recording {why}"))
}

/// Each line with its number. A last one that a crash has cut short is left out.
fn read_lines(bytes: &[u8]) -> Result<Vec<(usize, Line)>> {
    let bytes = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes);
    let mut lines = Vec::new();
    let mut has_header = false;
    for (number, text) in (1..).zip(bytes.split_inclusive(|byte| *byte == b'\n')) {
        let parsed = str::from_utf8(text)
            .map_err(|_| "is not UTF-8".into())
            .and_then(|text| {
                serde_json::from_str::<JsonObject>(text)
                    .map_err(|error| format!("is not a JSON object: {}", reason(&error)))
            });
        let line = match parsed {
            _ if text.trim_ascii().is_empty() => continue,
            Err(_) if has_header && !text.ends_with(b"\n") => break,
            parsed => parsed.map_err(|why| damaged(number, &why))?,
        };
        if has_header {
            let line =
                Line::read(number, line).ok_or_else(|| damaged(number, "is not a valid entry"))?;
            lines.push((number, line));
            continue;
        }
        match (
            member::<String>(&line, "format").as_deref(),
            member::<u64>(&line, "version"),
        ) {
            (Some("sansmcp-recording"), Some(1 | 2)) => has_header = true,
            (Some("sansmcp-recording"), Some(3..)) => {
                return Err(damaged(
                    number,
                    "has a version that needs a later release of sansmcp",
                ));
            }
            _ => {
                return Err(damaged(
                    number,
                    "is not the header that a recording begins with",
                ));
            }
        }
    }
    Ok(lines)
}

/// Gives each message to a script, in a pass over the lines once all endings and answers are known.
#[derive(Default)]
struct Sorter {
    scripts: Vec<Script>,
    by_id: BTreeMap<u64, usize>,
    /// The line of each question's answer, by the question's.
    answered_at: BTreeMap<usize, usize>,
    /// The scripts that are under way, by the lines that they end at. Listeners lead to nothing.
    open: BTreeMap<usize, usize>,
    newest: usize,
    /// The line and the script of each question, by the server's id for it.
    questions: BTreeMap<String, (usize, usize)>,
}

impl Sorter {
    fn survey(lines: &[(usize, Line)]) -> Result<Self> {
        let mut sorter = Self::default();
        let mut asked = BTreeMap::new();
        sorter.scripts.push(Script::default());
        for &(line, ref entry) in lines {
            match entry {
                Line::Request(id, name, _) => {
                    if id.is_some_and(|id| sorter.by_id.insert(id, sorter.scripts.len()).is_some())
                    {
                        return Err(damaged(line, "has the id of an earlier request"));
                    }
                    let is_listener = name == method::LISTEN;
                    sorter.scripts.push(Script {
                        id: *id,
                        line,
                        is_listener,
                        ..Script::default()
                    });
                }
                Line::Ending(id, _) => {
                    let script = sorter.by_id.get(id).ok_or_else(|| {
                        damaged(line, "answers a request that no earlier line makes")
                    })?;
                    sorter.scripts[*script].end.get_or_insert(line);
                }
                Line::Message(Some(id), _) => drop(asked.insert(id, line)),
                Line::Answer(id, _) => sorter
                    .answered_at
                    .extend(asked.remove(id).map(|question| (question, line))),
                _ => {}
            }
        }
        Ok(sorter)
    }

    /// A message that names no request is of the one that is answered next, or else of the last.
    fn owner(&self, line: usize, message: &Message) -> usize {
        let token = message
            .params
            .get(key::PROGRESS_TOKEN)
            .and_then(|token| token.parse().ok());
        let named = message.during.or(token).and_then(|id| self.by_id.get(&id));
        let is_under_way = |script: &&usize| {
            let script = &self.scripts[**script];
            !script.is_listener && script.end.is_none_or(|end| end > line)
        };
        let after = self.answered_at.get(&line).unwrap_or(&line);
        let next = self.open.range(after..).next().map(|(_, script)| script);
        *named.filter(is_under_way).or(next).unwrap_or(&self.newest)
    }

    fn place(&mut self, line: usize, entry: Line) {
        let (script, step) = match entry {
            Line::Connected(_) => return,
            Line::Request(..) => {
                self.newest += 1;
                let script = &self.scripts[self.newest];
                return self.open.extend(
                    script
                        .end
                        .filter(|_| !script.is_listener)
                        .map(|end| (end, self.newest)),
                );
            }
            Line::Ending(id, step) => {
                self.open.remove(&line);
                (self.by_id[&id], step)
            }
            Line::Message(id, mut message) => {
                let script = self.owner(line, &message);
                self.questions.extend(id.map(|id| (id, (line, script))));
                let withdrawn = message
                    .params
                    .get("requestId")
                    .filter(|_| message.method == method::CANCELLED);
                if let Some((question, _)) =
                    withdrawn.and_then(|id| self.questions.remove(id.as_str()))
                {
                    message.params = serde_json::json!({"requestId": question_id(question)}).into();
                }
                (script, Step::Send(message))
            }
            Line::Answer(id, answer) => match self.questions.remove(&id) {
                Some((question, script)) => (script, Step::Await(question, answer)),
                None => return,
            },
        };
        self.scripts[script].steps.push(step);
    }
}

impl Recording {
    /// Fails with the number of the first line that is damaged.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let lines = read_lines(bytes)?;
        let mut sorter = Sorter::survey(&lines)?;
        let (mut handshake, mut by_key, mut is_confirmed) =
            (None, BTreeMap::<_, Vec<_>>::new(), false);
        for (number, line) in lines {
            match &line {
                // A revision that was only assumed may have been given up again.
                Line::Connected(agreed) if !is_confirmed => handshake = Some(agreed.clone()),
                Line::Ending(_, Step::Respond("result", _)) => is_confirmed = handshake.is_some(),
                Line::Request(_, method, params) => by_key
                    .entry(key_of(method, params))
                    .or_default()
                    .push(sorter.newest + 1),
                _ => {}
            }
            sorter.place(number, line);
        }
        let handshake = handshake
            .ok_or_else(|| Error::input("the recording ends before its server has connected"))?;
        Ok(Self {
            handshake,
            scripts: sorter.scripts,
            by_key,
        })
    }
}
