//! What a simulated deployment does with an HTTP request.

use super::exchange::{Open, Part};
use super::{Deployment, has_one_stream};
use crate::model::{RpcError, method};
use crate::prelude::*;
use crate::simulation::engine::PeerId;
use crate::simulation::ledger::Fault;
use crate::simulation::state::{Health, State};
use bytes::Bytes;
use http::Method;
use serde_json::{Value, json};

type Request = http::Request<Bytes>;

fn header<'a>(request: &'a Request, name: &str) -> &'a str {
    let value = request
        .headers()
        .get(name)
        .and_then(|value| value.to_str().ok());
    value.unwrap_or_default()
}

fn refuse(state: &State, open: &mut Open, status: u16, body: String) {
    state.note("<--", format!("HTTP {status} {body}"));
    open.whole(status, body, None);
}

fn rpc_error(id: &Value, code: i64, message: &str) -> String {
    json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}}).to_string()
}

/// Whether a tool call lacks the header of an argument that its tool wants mirrored.
fn lacks_a_header(state: &State, request: &Request, params: &Value) -> bool {
    let tool = state
        .engine
        .catalog
        .tools
        .iter()
        .find(|tool| params["name"] == *tool.name);
    let properties =
        tool.and_then(|tool| tool.input_schema.get("properties")?.parse::<Value>().ok());
    let mut properties = properties.iter().filter_map(Value::as_object).flatten();
    properties.any(|(name, schema)| {
        let wanted = schema["x-mcp-header"]
            .as_str()
            .filter(|_| params["arguments"][name].is_string());
        wanted.is_some_and(|wanted| {
            !request
                .headers()
                .contains_key(format!("mcp-param-{wanted}"))
        })
    })
}

impl Deployment {
    pub(super) fn serve(&mut self, state: &mut State, request: &Request, open: &mut Open) {
        state.note(
            "-->",
            [request.method().as_str().as_bytes(), b" ", request.body()].concat(),
        );
        if state.health == Health::Down {
            return open.end(Part::Unsent, None);
        }
        let token = header(request, "authorization").as_bytes();
        if state.is_unlucky() {
            match state.scenario.below(if token.is_empty() { 3 } else { 4 }) {
                0 => {
                    state.commit(Fault::Death, "the connection is refused");
                    return open.end(Part::Unsent, None);
                }
                1 => {
                    state.commit(Fault::Death, "the connection breaks");
                    return open.end(Part::Broken, None);
                }
                2 => self.replace_a_replica(state),
                _ => {
                    state.commit(Fault::Death, "the token expires");
                    self.expired_tokens.insert(token.into());
                }
            }
        }
        if self.expired_tokens.contains(token) {
            open.headers
                .push(("www-authenticate", r#"Bearer error="invalid_token""#.into()));
            return refuse(state, open, 401, String::new());
        }
        let Some(replica) = self.balance(state, request) else {
            open.headers.push(("retry-after", "1".into()));
            return refuse(state, open, 503, "no healthy upstream".into());
        };
        open.replica = Some(replica);
        open.headers
            .push(("set-cookie", format!("replica={replica}; Path=/")));
        let message = serde_json::from_slice(request.body()).unwrap_or_default();
        match state.engine.version().is_modern() {
            true => self.serve_modern(state, request, &message, open),
            false => self.serve_legacy(state, request, &message, open),
        }
    }

    /// The balancer keeps to the replica of its cookie, for as long as that is up.
    fn balance(&self, state: &State, request: &Request) -> Option<usize> {
        let up = Vec::from_iter(
            (0..self.replicas.len()).filter(|replica| self.replicas[*replica] <= state.now),
        );
        let named = header(request, "cookie")
            .split("; ")
            .find_map(|pair| pair.strip_prefix("replica=")?.parse().ok());
        let kept = named.filter(|replica| up.contains(replica));
        kept.or_else(|| state.scenario.decide(|choices| choices.pick(&up).copied()))
    }

    fn serve_modern(
        &mut self,
        state: &mut State,
        request: &Request,
        message: &Value,
        open: &mut Open,
    ) {
        if request.method() != Method::POST {
            return refuse(state, open, 405, String::new());
        }
        let is_call = message["method"] == method::CALL_TOOL;
        if is_call && lacks_a_header(state, request, &message["params"]) {
            return refuse(
                state,
                open,
                400,
                rpc_error(&message["id"], RpcError::HEADER_MISMATCH, "Header mismatch"),
            );
        }
        let peer = state.engine.next_number();
        self.pass_on(state, peer, message, open);
    }

    fn serve_legacy(
        &mut self,
        state: &mut State,
        request: &Request,
        message: &Value,
        open: &mut Open,
    ) {
        let is_get = request.method() == Method::GET;
        let named = match has_one_stream(state) {
            true => request
                .uri()
                .query()
                .and_then(|query| query.strip_prefix("session="))
                .unwrap_or_default(),
            false => header(request, "mcp-session-id"),
        };
        let session = named
            .parse()
            .ok()
            .filter(|peer| self.sessions.get(peer) == open.replica.as_ref());
        let opens_one = if has_one_stream(state) {
            is_get
        } else {
            message["method"] == method::INITIALIZE
        };
        let peer = match session {
            _ if opens_one => self.open_session(state, open),
            Some(peer) => peer,
            None if has_one_stream(state) => return refuse(state, open, 404, String::new()),
            None => {
                let (status, repeats_id) = self.refusal;
                let id = if repeats_id {
                    &message["id"]
                } else {
                    &Value::Null
                };
                return refuse(
                    state,
                    open,
                    status,
                    rpc_error(id, -32000, "Bad Request: No valid session ID provided"),
                );
            }
        };
        if request.method() == Method::DELETE {
            self.end_session(state, peer, false);
            open.whole(200, "", None);
        } else if is_get {
            self.open_stream(state, peer, header(request, "last-event-id"), open);
        } else {
            self.pass_on(state, peer, message, open);
        }
    }

    fn open_session(&mut self, state: &mut State, open: &mut Open) -> PeerId {
        let peer = state.engine.next_number();
        self.sessions
            .extend(open.replica.map(|replica| (peer, replica)));
        open.headers
            .extend((!has_one_stream(state)).then(|| ("mcp-session-id", peer.to_string())));
        peer
    }

    /// An event's id is its session and the id of its request.
    fn open_stream(&mut self, state: &State, peer: PeerId, last_event: &str, open: &mut Open) {
        let within = match last_event.split_once('/') {
            None => Value::Null,
            Some((session, id)) => {
                assert_eq!(
                    session,
                    peer.to_string(),
                    "a stream is resumed in another session"
                );
                serde_json::from_str(id).unwrap_or_default()
            }
        };
        open.route = Some((peer, within));
        open.open_events();
        match has_one_stream(state) {
            true => open.body(
                format!("event: endpoint\ndata: /messages?session={peer}\n\n"),
                None,
            ),
            false => open.body("retry: 50\n\n", None),
        }
    }

    fn pass_on(&mut self, state: &mut State, peer: PeerId, message: &Value, open: &mut Open) {
        let id = &message["id"];
        if id.is_null() || message.get("method").is_none() || has_one_stream(state) {
            open.whole(202, "", None);
        } else {
            open.route = Some((peer, id.clone()));
            if self.always_streams
                && message["method"] == method::CALL_TOOL
                && !state.engine.version().is_modern()
            {
                open.open_events();
                open.body(format!("id: {peer}/{id}\ndata:\n\n"), None);
            }
        }
        state.engine.receive(state.now, peer, message);
    }
}
