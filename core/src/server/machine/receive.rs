//! What comes from the client.

use super::batches::BatchId;
use super::job::{Addressee, Job, Standing, takes_input};
use super::message::{Message, internal, invalid, is_id, member, members, no_method, raw};
use super::questions::{AskId, Sent};
use super::terms::Terms;
use super::{Event, ServerState, Translation, key_of};
use crate::model::{Json, JsonObject, RpcError, key, method};
use crate::prelude::*;
use crate::time::Instant;

/// Each member gets a response, which may be many times its size.
const MAX_BATCH: usize = 4096;
const MAX_SUBSCRIPTIONS: usize = 65_536;
/// A frame up to this size never has to wait for room, so that pings, cancellations and small calls get through.
const SMALL_FRAME: usize = 16 << 10;

impl ServerState {
    /// Whether a request of this size would be taken now. If not, it is best read later, since it would be refused.
    pub fn has_room_for(&self, bytes: usize) -> bool {
        bytes <= SMALL_FRAME || self.request_bytes < self.config.request_bytes
    }

    pub fn handle_frame(&mut self, now: Instant, frame: &[u8]) {
        self.handle_timeout(now);
        let frame = frame.strip_prefix("\u{feff}".as_bytes()).unwrap_or(frame);
        match serde_json::from_slice::<Json>(frame) {
            _ if frame.trim_ascii().is_empty() => {}
            Err(why) => self.refuse_frame(RpcError::new(
                RpcError::PARSE_ERROR,
                format!("Parse error: {why}"),
            )),
            Ok(json) if json.as_str().starts_with('[') => self.on_batch(&json),
            Ok(json) => self.on_message(&json, None),
        }
        self.put_questions();
    }

    /// Answers a frame that could not be read.
    pub fn refuse_frame(&mut self, why: RpcError) {
        self.respond(
            Addressee {
                id: raw(()),
                batch: None,
            },
            Some(Err(why)),
        );
    }

    fn on_batch(&mut self, json: &Json) {
        // Counted first, which takes no memory.
        let count = json
            .parse::<Vec<serde::de::IgnoredAny>>()
            .map_or(0, |all| all.len());
        if !(1..=MAX_BATCH).contains(&count) {
            let why = format!("a batch must have from 1 to {MAX_BATCH} messages");
            return self.refuse_frame(RpcError::new(RpcError::INVALID_REQUEST, why));
        }
        let all = json.parse::<Vec<Json>>().unwrap_or_default();
        let batch = Some(self.batches.begin(all.len()));
        all.iter().for_each(|one| self.on_message(one, batch));
    }

    fn on_message(&mut self, json: &Json, batch: Option<BatchId>) {
        let refusal = |why| Some(Err(RpcError::new(RpcError::INVALID_REQUEST, why)));
        let (id, outcome) = match Message::read(json) {
            Message::Invalid(id, why) => (id, refusal(why)),
            Message::Request(id, ..) if self.awaited.contains_key(&key_of(&id)) => {
                (id, refusal("a request with this id is already in progress"))
            }
            Message::Request(id, method, params) => {
                let to = Addressee {
                    id: id.clone(),
                    batch,
                };
                match self
                    .on_request(to, &method, params, json.as_str().len())
                    .transpose()
                {
                    None => return,
                    outcome => (id, outcome),
                }
            }
            Message::Notification(method, params) => {
                self.on_notification(method, params);
                (raw(()), None)
            }
            Message::Response(id, outcome) => {
                // Only a question that went as a request is answered so.
                if let Ok(ask) = id.parse().map(AskId)
                    && self
                        .questions
                        .get(ask)
                        .is_some_and(|open| open.sent == Some(Sent::AsRequest))
                {
                    self.questions.close(ask);
                    self.events.push_back(Event::Answer(ask, outcome));
                }
                (id, None)
            }
        };
        self.respond(Addressee { id, batch }, outcome);
    }

    /// Gives the result, if it takes no job.
    fn on_request(
        &mut self,
        to: Addressee,
        method: &str,
        mut params: JsonObject,
        bytes: usize,
    ) -> Result<Option<Json>, RpcError> {
        let meta = params.remove("_meta").map(members).unwrap_or_default();
        let terms = match (Terms::of_meta(&meta, &self.config.versions)?, method) {
            (Some(modern), _) => modern,
            (None, method::PING) => return Ok(Some(Json::default())),
            (None, method::INITIALIZE) => {
                let is_bound_by_revision = self.config.translation != Translation::Minimal;
                Terms::of_initialize(&params, &self.config.versions, is_bound_by_revision)?
            }
            (None, method::DISCOVER) => return Err(no_method(method)),
            (None, _) => {
                let why = "begin with `initialize`, or name the protocol version in `_meta`";
                self.handshake.clone().ok_or_else(|| invalid(why))?
            }
        };
        let is_modern = terms.version.is_modern();
        let mut job = Job::new(method, terms, Standing::Awaited(to));
        job.subject = member(
            &params,
            if method.starts_with("resources/") {
                "uri"
            } else {
                "name"
            },
        );
        job.progress_token = meta
            .get(key::PROGRESS_TOKEN)
            .filter(|token| is_id(token))
            .cloned();
        if let Some(state) = params
            .get("requestState")
            .filter(|state| is_modern && takes_input(method) && !state.is_null())
        {
            // A state that cannot be read must not make the retry look like a new call.
            let state: String = state.parse().unwrap_or_default();
            let answers = member(&params, "inputResponses").unwrap_or_default();
            return self.resume(job, &state, &answers).map(|()| None);
        }
        let subscription = job
            .subject
            .as_ref()
            .and_then(|uri| self.subscriptions.get(uri))
            .copied();
        match (method, subscription) {
            _ if is_modern => {}
            (method::SUBSCRIBE, Some(_)) | (method::UNSUBSCRIBE, None) => {
                return Ok(Some(Json::default()));
            }
            (method::UNSUBSCRIBE, Some(listener)) => {
                self.end(listener);
                return Ok(Some(Json::default()));
            }
            (method::SUBSCRIBE, None) if self.subscriptions.len() >= MAX_SUBSCRIPTIONS => {
                return Err(internal(format!(
                    "there are {MAX_SUBSCRIPTIONS} subscriptions already"
                )));
            }
            _ => {}
        }
        self.check_room(bytes)?;
        job.bytes = if bytes > SMALL_FRAME { bytes } else { 0 };
        let work = job.work(params, meta)?;
        if let method::INITIALIZE | method::SET_LOG_LEVEL = method {
            self.handshake = Some(job.terms.clone());
        }
        let uri = job.subject.clone().filter(|_| method == method::SUBSCRIBE);
        let id = self.start(job, work);
        self.subscriptions.extend(uri.map(|uri| (uri, id)));
        Ok(None)
    }

    fn check_room(&self, bytes: usize) -> Result<(), RpcError> {
        let limits = &self.config;
        if self.awaited.len() >= limits.requests {
            return Err(internal(format!(
                "more than {} requests are in progress",
                limits.requests
            )));
        }
        match self.has_room_for(bytes) {
            true => Ok(()),
            false => Err(internal(format!(
                "more than {} bytes of requests are in progress",
                limits.request_bytes
            ))),
        }
    }

    fn on_notification(&mut self, method: String, params: JsonObject) {
        match &*method {
            method::INITIALIZED => self.is_initialized = true,
            method::CANCELLED => {
                let id = params.get("requestId").map(key_of);
                if let Some(&job) = id.and_then(|id| self.awaited.get(&id)) {
                    self.cancel(job);
                }
            }
            // Its token is of a question, which the server knows by another.
            method::PROGRESS => {}
            _ => self.events.push_back(Event::Notification(method, params)),
        }
    }
}
