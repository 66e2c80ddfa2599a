//! Notes what passes between a client and its server, as the entries of a recording.
//!
//! It leaves out what a replay needs not repeat: the search for a revision, output that is not a message,
//! and the client's own notifications. A call that fails without a response gets its error instead.

use super::event::{CallId, Connection, Event};
use super::verb::Verb;
use crate::error::{Error, ErrorKind};
use crate::json::repair;
use crate::model::{Filter, Json, JsonObject, key, method};
use crate::prelude::*;
use crate::secrets::of_header;
use crate::wire::RequestId;
use crate::wire::entry::Entry;
use crate::wire::read::{self, Found};
use alloc::collections::{BTreeMap, BTreeSet};
use serde_json::json;

/// What a request's `_meta` says of its client or its moment, and not of what is asked.
const INCIDENTAL: [&str; 8] = [
    key::PROTOCOL_VERSION,
    key::CLIENT_INFO,
    key::CLIENT_CAPABILITIES,
    key::LOG_LEVEL,
    key::PROGRESS_TOKEN,
    "traceparent",
    "tracestate",
    "baggage",
];

fn mended(json: &str) -> Json {
    let mended = repair::mend(json);
    let json = mended.as_ref().map_or(json, |(json, _)| json);
    json.parse().unwrap_or_default()
}

/// The parameters of a request, without what is incidental.
pub(crate) fn essence(params: &str) -> Json {
    let mut params: JsonObject = serde_json::from_str(params).unwrap_or_default();
    let meta = params.remove("_meta").and_then(|meta| meta.parse().ok());
    let mut meta: JsonObject = meta.unwrap_or_default();
    meta.retain(|key, _| !INCIDENTAL.contains(&key));
    if !meta.is_empty() {
        params.insert("_meta", Json::of(&meta));
    }
    Json::of(&params)
}

pub(crate) fn listen_params(filter: &Filter) -> Json {
    json!({"notifications": filter}).into()
}

#[derive(Default)]
pub(super) struct Transcript {
    /// The last request of each call.
    last: BTreeMap<CallId, RequestId>,
    /// Those of them that have no response yet.
    open: BTreeSet<RequestId>,
    entries: Vec<Entry>,
}

impl Transcript {
    pub(super) fn take(&mut self) -> impl Iterator<Item = Event> {
        self.entries
            .drain(..)
            .map(|entry| Event::Recorded(entry.into()))
    }

    pub(super) fn on_agreed(&mut self, connection: &Connection, over_http: bool) {
        let server = connection
            .discovery
            .as_ref()
            .map(Json::of)
            .unwrap_or_else(|| {
                let mut said = JsonObject::new();
                said.insert("capabilities", Json::of(&connection.capabilities));
                connection
                    .server_info
                    .iter()
                    .for_each(|info| said.insert("serverInfo", Json::of(info)));
                connection
                    .instructions
                    .iter()
                    .for_each(|text| said.insert("instructions", Json::of(text)));
                Json::of(&said)
            });
        let version = Json::of(&connection.protocol_version.as_str());
        let plain = [("connected", version), ("http", Json::of(&over_http))];
        self.entries.push(Entry::new(plain, "server", server));
    }

    pub(super) fn on_request(
        &mut self,
        call: CallId,
        id: RequestId,
        frame: &[u8],
        headers: &[(String, String)],
    ) {
        if let Some(superseded) = self.last.insert(call, id) {
            self.open.remove(&superseded);
        }
        self.open.insert(id);
        read::read(frame, 1, &mut |found| {
            if let Found::Request(request) = found {
                let plain = [
                    ("id", Json::of(&id.0)),
                    ("request", Json::of(&request.method)),
                ];
                let mut entry = Entry::new(plain, "params", essence(request.params));
                let secrets = headers
                    .iter()
                    .flat_map(|(name, value)| of_header(name, value));
                entry.secrets.extend(secrets);
                self.entries.push(entry);
            }
        });
    }

    /// A legacy listener sends nothing, but its changes must not be replayed before it is there.
    pub(super) fn on_legacy_listener(&mut self, filter: &Filter) {
        let plain = [("request", Json::of(&method::LISTEN))];
        self.entries
            .push(Entry::new(plain, "params", listen_params(filter)));
    }

    /// `during` is the request in whose HTTP response it came.
    pub(super) fn on_frame(
        &mut self,
        frame: &[u8],
        during: Option<RequestId>,
        max_messages: usize,
    ) {
        let during = during.filter(|id| self.open.contains(id));
        read::read(frame, max_messages, &mut |found| match found {
            Found::Response(response) => {
                let id = response.id.and_then(RequestId::parse);
                // What is not a JSON-RPC error may be a line of a log, and else ends its call as a failure.
                let is_sound = response.outcome.is_ok() || response.tagged;
                if let Some(id) = id.filter(|id| is_sound && self.open.remove(id)) {
                    let (key, body) = response
                        .outcome
                        .map_or_else(|error| ("error", error), |result| ("result", result));
                    self.entries
                        .push(Entry::new([("id", Json::of(&id.0))], key, mended(body)));
                }
            }
            Found::Request(request) => {
                let kind = if request.id.is_some() {
                    "question"
                } else {
                    "notification"
                };
                let plain = request.id.map(|id| ("id", mended(id))).into_iter();
                let plain = plain.chain([(kind, Json::of(&request.method))]);
                let plain = plain.chain(during.map(|id| ("during", Json::of(&id.0))));
                self.entries
                    .push(Entry::new(plain, "params", mended(request.params)));
            }
            _ => {}
        });
    }

    pub(super) fn on_answer(&mut self, frame: &[u8]) {
        read::read(frame, 1, &mut |found| {
            if let Found::Response(read::Response {
                id: Some(id),
                outcome,
                ..
            }) = found
            {
                let (key, body) =
                    outcome.map_or_else(|error| ("refusal", error), |result| ("answer", result));
                self.entries
                    .push(Entry::new([("id", mended(id))], key, mended(body)));
            }
        });
    }

    pub(super) fn on_ended(&mut self, call: CallId, verb: Verb, failure: Option<&Error>) {
        use ErrorKind::{Cancelled, Closed, Timeout, Transport};
        let Some(id) = self.last.remove(&call) else {
            return;
        };
        let is_unanswered = self.open.remove(&id);
        let is_news = |error: &&Error| match error.kind() {
            // That is how a listener ends well.
            Cancelled | Closed => verb != Verb::Listen,
            Timeout | Transport => true,
            // The response will lead to the same error.
            _ => is_unanswered,
        };
        if let Some(error) = failure.filter(is_news) {
            self.entries.push(Entry::new(
                [("id", Json::of(&id.0))],
                "failure",
                error.to_json(),
            ));
        }
    }
}
