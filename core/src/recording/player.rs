//! The server of a recording. It takes the client's messages, and queues what the server did then.

use super::file::{Message, Recording, Step, key_of_answer, question_id};
use super::key::{contrast, key_of, likeness};
use super::mask::{Masks, OPENING};
use super::masked_keys::{MaskedKeys, fits};
use crate::error::{Error, Fate, RpcError};
use crate::json::{Json, JsonObject, replace_scalars};
use crate::model::{key, method};
use crate::prelude::*;
use crate::secrets::is_secret_argument;
use crate::wire::RequestId;
use crate::wire::write;
use alloc::collections::{BTreeMap, VecDeque};
use alloc::sync::Arc;
use serde_json::json;

pub(super) enum Effect {
    /// With the request that it is known to be about.
    Frame(Vec<u8>, Option<RequestId>),
    /// End the call that has made this request.
    Fail(RequestId, Error, Fate),
}

/// A script that is being played, at one of its steps.
#[derive(Clone, Copy)]
struct Play {
    script: usize,
    step: usize,
    request: Option<RequestId>,
}

pub(super) struct Player {
    recording: Arc<Recording>,
    /// The scripts that are yet to be played for each key that has been met.
    unplayed: BTreeMap<usize, VecDeque<usize>>,
    masked_keys: MaskedKeys,
    /// The id that each recorded request has now.
    ids: BTreeMap<u64, RequestId>,
    /// The plays that wait for an answer, and the answers that came before their turn, by question.
    waiting: BTreeMap<usize, Play>,
    answers: BTreeMap<usize, String>,
    effects: VecDeque<Effect>,
}

/// Asking again changes nothing, so the last answer holds.
fn only_reads(method: &str) -> bool {
    method.ends_with("/list")
        || matches!(
            method,
            method::READ_RESOURCE | method::GET_PROMPT | method::COMPLETE | method::SUBSCRIBE
        )
}

/// A live request as an error may show it.
fn without_secrets(key: &str) -> String {
    replace_scalars(key, |scalar| {
        is_secret_argument(scalar.name?, scalar.text).then(|| Masks::default().of(scalar.text))
    })
}

impl Player {
    pub(super) fn new(recording: Arc<Recording>) -> Self {
        let mut keys = Vec::from_iter(&recording.by_key);
        keys.sort_by_key(|(_, scripts)| scripts.first());
        Self {
            masked_keys: MaskedKeys::new(keys.into_iter().map(|(key, _)| key)),
            recording,
            unplayed: BTreeMap::new(),
            ids: BTreeMap::new(),
            waiting: BTreeMap::new(),
            answers: BTreeMap::new(),
            effects: VecDeque::new(),
        }
    }

    pub(super) fn poll_effect(&mut self) -> Option<Effect> {
        self.effects.pop_front()
    }

    pub(super) fn on_connected(&mut self) {
        self.play(Play {
            script: 0,
            step: 0,
            request: None,
        });
    }

    /// Answers a request of the client's own, in the revision of the recording.
    pub(super) fn on_opening(&mut self, id: RequestId, name: &str) {
        let handshake = &self.recording.handshake;
        let version = handshake.version;
        let mut result = handshake.server.clone();
        match (name, version.is_modern()) {
            (method::INITIALIZE, false) => {
                result.insert("protocolVersion", json!(version.as_str()))
            }
            (method::DISCOVER, true) if result.get("supportedVersions").is_some() => {}
            (method::DISCOVER, true) => {
                let rest = json!({"supportedVersions": [version.as_str()], "resultType": "complete", "ttlMs": 0, "cacheScope": "private"});
                rest.as_object()
                    .into_iter()
                    .flatten()
                    .for_each(|(key, value)| result.insert(key, value.clone()));
            }
            (method::INITIALIZE | method::DISCOVER, _) => {
                let refusal = RpcError::new(
                    RpcError::METHOD_NOT_FOUND,
                    format!("the recording is of {version}"),
                );
                return self.respond(id, "error", Json::of(&refusal));
            }
            _ => result = JsonObject::new(),
        }
        self.respond(id, "result", Json::of(&result));
    }

    /// A legacy listener has no `id`.
    pub(super) fn on_request(&mut self, id: Option<RequestId>, name: &str, params: &Json) {
        let recording = self.recording.clone();
        let key = key_of(name, params);
        let scripts = match (self.recorded_key(&key), id) {
            (Ok(recorded), _) => recording.by_key.get(recorded),
            (Err(why), Some(id)) => return self.refuse(id, why),
            (Err(_), None) => return,
        };
        let script = scripts.and_then(|scripts| self.take(scripts));
        let (Some(id), None) = (id, script) else {
            return script.into_iter().for_each(|script| self.begin(script, id));
        };
        let last_steps = scripts
            .into_iter()
            .flatten()
            .rev()
            .flat_map(|script| &recording.scripts[*script].steps);
        let lasting = last_steps
            .filter(|_| only_reads(name))
            .find_map(|step| match step {
                Step::Respond(kind, body)
                    if body.get("resultType") != Some(json!("input_required").into()) =>
                {
                    Some((kind, body))
                }
                _ => None,
            });
        match (lasting, scripts) {
            (Some((kind, body)), _) => self.respond(id, kind, body.clone()),
            (_, None)
                if matches!(
                    name,
                    method::PING | method::DISCOVER | method::SET_LOG_LEVEL
                ) =>
            {
                self.on_opening(id, name)
            }
            (_, None) => self.refuse(id, self.nearest(&without_secrets(&key))),
            (_, Some(all)) => {
                let [_, key] = contrast("", &without_secrets(&key));
                let times = all.len();
                self.refuse(
                    id,
                    format!(
                        "the recording has no more answers to {key}; it had {times}, and all have been used"
                    ),
                );
            }
        }
    }

    /// The key under which the recording has a request, if it has it. Fails rather than guess among several secrets.
    fn recorded_key<'a>(&'a self, live: &'a str) -> Result<&'a str, String> {
        if self.recording.by_key.contains_key(live) {
            return Ok(live);
        }
        let fitting = self.masked_keys.fitting(live);
        let is_tagged = |key: &&str| key.contains(&format!("{OPENING}:"));
        match fitting[..] {
            [one, other, ..] if fitting.iter().any(is_tagged) => {
                let [one, other] = contrast(one, other);
                Err(format!(
                    "the request fits both {one} and {other}; give the secret, or the mask that the recording has for it"
                ))
            }
            [first, ..] => Ok(first),
            [] => Ok(live),
        }
    }

    fn nearest(&self, key: &str) -> String {
        let all = self.recording.by_key.iter().rev();
        let Some((nearest, scripts)) = all.max_by_key(|(recorded, _)| likeness(recorded, key))
        else {
            return format!(
                "the recording has no requests, so it cannot answer {}",
                contrast("", key)[1]
            );
        };
        let advice = if nearest.contains(OPENING) {
            "; if only a secret differs, pass `[masked]` in its place"
        } else if key.contains("\"inputResponses\"") {
            "; the answers to the server's questions must be those of the recording, and in its order"
        } else {
            ""
        };
        let ([nearest, key], line) = (
            contrast(nearest, key),
            self.recording.scripts[scripts[0]].line,
        );
        format!(
            "the recording does not have {key}; the closest request, on line {line}, is {nearest}{advice}"
        )
    }

    /// The next of `scripts`. An attempt that came to nothing is passed over for the one that followed it.
    fn take(&mut self, scripts: &[usize]) -> Option<usize> {
        let unplayed = self
            .unplayed
            .entry(*scripts.first()?)
            .or_insert_with(|| scripts.iter().copied().collect());
        loop {
            let next = unplayed.pop_front()?;
            let script = &self.recording.scripts[next];
            if script.end.is_some() || script.is_listener || unplayed.is_empty() {
                return Some(next);
            }
        }
    }

    fn begin(&mut self, script: usize, request: Option<RequestId>) {
        self.ids
            .extend(self.recording.scripts[script].id.zip(request));
        self.play(Play {
            script,
            step: 0,
            request,
        });
    }

    pub(super) fn on_answer(&mut self, id: &str, answer: Option<&Json>) {
        let line = id
            .trim_matches('"')
            .strip_prefix("line ")
            .and_then(|line| line.parse().ok());
        let Some(line) = line else {
            return;
        };
        self.answers.insert(line, key_of_answer(answer));
        if let Some(play) = self.waiting.remove(&line) {
            self.play(play);
        }
    }

    fn play(&mut self, play: Play) {
        let recording = self.recording.clone();
        let script = &recording.scripts[play.script];
        for (step, action) in script.steps.iter().enumerate().skip(play.step) {
            match (action, play.request) {
                (Step::Send(message), _) => self.send(message),
                (Step::Await(line, recorded), request) => {
                    let Some(live) = self.answers.remove(line) else {
                        self.waiting.insert(*line, Play { step, ..play });
                        return;
                    };
                    if let Some(request) =
                        request.filter(|_| script.end > Some(*line) && !fits(recorded, &live))
                    {
                        let [recorded, live] = contrast(recorded, &without_secrets(&live));
                        return self.refuse(request, format!("the recording does not have {live}; the question on line {line} got {recorded}"));
                    }
                }
                (Step::Respond(kind, body), Some(request)) => {
                    self.respond(request, kind, self.renamed(body, script.is_listener))
                }
                (Step::Fail(error, fate), Some(request)) => {
                    self.effects
                        .push_back(Effect::Fail(request, error.clone(), *fate))
                }
                _ => {}
            }
        }
        if let Some(request) = play
            .request
            .filter(|_| script.end.is_none() && !script.is_listener)
        {
            self.refuse(
                request,
                format!(
                    "the recording has no answer to its request on line {}",
                    script.line
                ),
            );
        }
    }

    /// `body` with the ids that its requests have now. One that has not been made gets an id that none has.
    fn renamed(&self, body: &Json, has_ids: bool) -> Json {
        let Some(Ok(mut body)) = has_ids.then(|| body.parse::<JsonObject>()) else {
            return body.clone();
        };
        let rename = |object: &mut JsonObject, key| {
            if let Some(recorded) = object.get(key).and_then(|id| RequestId::parse(id.as_str())) {
                object.insert(key, json!(self.ids.get(&recorded.0).map_or(0, |id| id.0)));
            }
        };
        rename(&mut body, key::PROGRESS_TOKEN);
        rename(&mut body, "requestId");
        if let Some(Ok(mut meta)) = body.get("_meta").map(Json::parse::<JsonObject>) {
            rename(&mut meta, key::SUBSCRIPTION_ID);
            body.insert("_meta", Json::of(&meta));
        }
        Json::of(&body)
    }

    fn send(
        &mut self,
        Message {
            id,
            method: name,
            params,
            during,
        }: &Message,
    ) {
        let has_ids = matches!(&**name, method::PROGRESS | method::CANCELLED)
            || params.as_str().contains(key::SUBSCRIPTION_ID);
        let members = [
            ("method", Json::of(name)),
            ("params", self.renamed(params, has_ids)),
        ];
        let during = during.and_then(|request| self.ids.get(&request).copied());
        self.emit(
            id.map(|line| ("id", question_id(line)))
                .into_iter()
                .chain(members),
            during,
        );
    }

    fn respond(&mut self, id: RequestId, kind: &str, body: Json) {
        self.emit([("id", Json::of(&id.0)), (kind, body)], None);
    }

    fn emit<'a>(
        &mut self,
        members: impl IntoIterator<Item = (&'a str, Json)>,
        during: Option<RequestId>,
    ) {
        let mut frame = JsonObject::new();
        frame.insert("jsonrpc", json!("2.0"));
        members
            .into_iter()
            .for_each(|(key, value)| frame.insert(key, value));
        self.effects
            .push_back(Effect::Frame(write::json(&frame), during));
    }

    fn refuse(&mut self, id: RequestId, why: String) {
        self.effects
            .push_back(Effect::Fail(id, Error::input(why), Fate::Unsent));
    }
}
