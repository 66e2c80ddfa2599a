//! A model of a deployment: a balancer before several replicas, with a ledger of the tools that ran.

use crate::script::{
    LEGACY, MODERN, discovered, fresh_for, initialized, refusal, response, text, tools,
};
use fastrand::Rng;
use sansmcp::json;
use sansmcp::machine::http::{Bytes, types};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};

/// What a tool may fail with after it has run: all that also stands for a request that was refused.
const OWN_ERRORS: [(u16, i64, &str); 7] = [
    (400, -32000, "browser session not found"),
    (404, -32001, "Session not found"),
    (400, -32000, "Bad Request: No valid session ID provided"),
    (401, -32001, "Unauthorized"),
    (400, -32020, "Header mismatch"),
    (400, -32022, "Unsupported protocol version"),
    (200, -32603, "Internal error"),
];

pub struct Deployment {
    pub is_modern: bool,
    /// How an unknown session is refused: with which status, and whether with the request's id.
    refusal: (u16, bool),
    streams: bool,
    replicas: Vec<Replica>,
    sessions: u64,
    /// The token that is valid.
    pub token: u64,
    /// How often the tool has run, for each text that it was given.
    pub ledger: BTreeMap<String, usize>,
    /// The response of each stream that can be resumed, by the id of its first event.
    resumable: BTreeMap<String, Reply>,
}

#[derive(Default)]
struct Replica {
    is_away: bool,
    sessions: BTreeSet<String>,
}

#[derive(Clone, Default)]
pub struct Reply {
    pub replica: Option<usize>,
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    /// What comes with the head, and what once the work is done. Without that, the stream stays open.
    pub start: String,
    pub rest: Option<String>,
    /// The text of the tool call whose result `rest` is.
    pub result_of: Option<String>,
}

fn whole(status: u16, body: String) -> Reply {
    Reply {
        status,
        rest: Some(body),
        ..Reply::default()
    }
}

fn stream(start: String, rest: Option<String>) -> Reply {
    Reply {
        status: 200,
        headers: vec![("content-type", "text/event-stream".into())],
        start,
        rest,
        ..Reply::default()
    }
}

impl Deployment {
    pub fn new(rng: &mut Rng) -> Self {
        Self {
            is_modern: rng.u8(..4) == 0,
            refusal: (rng.choice([400, 404]).unwrap(), rng.u8(..4) == 0),
            streams: rng.bool(),
            replicas: (0..rng.usize(1..=3)).map(|_| Replica::default()).collect(),
            sessions: 0,
            token: 1,
            ledger: BTreeMap::new(),
            resumable: BTreeMap::new(),
        }
    }

    pub fn size(&self) -> usize {
        self.replicas.len()
    }

    /// A replica is replaced. The new one knows no session, and may take a while to come up.
    pub fn replace(&mut self, replica: usize, is_away: bool) {
        self.replicas[replica] = Replica {
            is_away,
            ..Replica::default()
        };
    }

    /// The balancer keeps to the replica of its cookie, for as long as that is there.
    pub fn serve(&mut self, rng: &mut Rng, request: &types::Request<Bytes>) -> Reply {
        let header = |name| {
            request
                .headers()
                .get(name)
                .map_or("", |value| value.to_str().unwrap())
        };
        if header("authorization") != format!("Bearer {}", self.token) {
            return Reply {
                headers: vec![("www-authenticate", "Bearer".into())],
                ..whole(401, String::new())
            };
        }
        let up: Vec<_> = (0..self.size())
            .filter(|replica| !self.replicas[*replica].is_away)
            .collect();
        let kept = header("cookie")
            .strip_prefix("node=")
            .map(|node| node.parse().unwrap());
        let Some(replica) = kept
            .filter(|replica| up.contains(replica))
            .or_else(|| rng.choice(up))
        else {
            return whole(503, "no healthy upstream".into());
        };
        let mut reply = self.on_replica(
            rng,
            replica,
            request,
            header("mcp-session-id"),
            header("last-event-id"),
        );
        reply
            .headers
            .push(("set-cookie", format!("node={replica}; Path=/")));
        Reply {
            replica: Some(replica),
            ..reply
        }
    }

    fn on_replica(
        &mut self,
        rng: &mut Rng,
        replica: usize,
        request: &types::Request<Bytes>,
        session: &str,
        last_event: &str,
    ) -> Reply {
        let message: Value = serde_json::from_slice(request.body()).unwrap_or_default();
        let method = message["method"]
            .as_str()
            .unwrap_or(request.method().as_str());
        let result = |result| whole(200, response(&message, fresh_for(0, result)));
        match method {
            "server/discover" if self.is_modern => result(discovered(&[MODERN])),
            "initialize" if self.is_modern => {
                whole(400, refusal(&message["id"], -32601, "no such method"))
            }
            "initialize" => {
                self.sessions += 1;
                self.replicas[replica]
                    .sessions
                    .insert(self.sessions.to_string());
                Reply {
                    headers: vec![("mcp-session-id", self.sessions.to_string())],
                    ..result(initialized(LEGACY))
                }
            }
            _ if !self.is_modern && !self.replicas[replica].sessions.contains(session) => {
                let (status, repeats_id) = self.refusal;
                let id = if repeats_id {
                    &message["id"]
                } else {
                    &Value::Null
                };
                whole(
                    status,
                    refusal(id, -32000, "Bad Request: No valid session ID provided"),
                )
            }
            "GET" if last_event.is_empty() => stream("retry: 50\n\n".into(), None),
            "GET" => {
                assert!(
                    last_event.starts_with(&format!("{session}-")),
                    "a stream is resumed in another session"
                );
                self.resumable[last_event].clone()
            }
            "tools/list" => result(tools(&["echo"])),
            "tools/call" => self.run_tool(rng, &message, session),
            _ if message["id"].is_null() => whole(202, String::new()),
            _ => result(json!({})),
        }
    }

    fn run_tool(&mut self, rng: &mut Rng, message: &Value, session: &str) -> Reply {
        let arguments = &message["params"]["arguments"];
        let given = arguments["text"].as_str().unwrap().to_owned();
        *self.ledger.entry(given.clone()).or_default() += 1;
        if arguments["fails"] == true {
            let (status, code, words) = rng.choice(OWN_ERRORS).unwrap();
            return whole(status, refusal(&message["id"], code, words));
        }
        let result = response(message, text(&given));
        if !self.streams {
            return Reply {
                result_of: Some(given),
                ..whole(200, result)
            };
        }
        let event = format!("{session}-{}", message["id"]);
        let reply = Reply {
            result_of: Some(given),
            ..stream(
                format!("id: {event}\ndata:\n\n"),
                Some(format!("data: {result}\n\n")),
            )
        };
        self.resumable.insert(event, reply.clone());
        reply
    }
}
