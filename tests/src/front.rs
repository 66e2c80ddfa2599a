//! Puts a `Server` behind each of the HTTP transports: for any modern clients, and one legacy client at a time.

use crate::web::{Handler, Request, Responder};
use sansmcp::json;
use sansmcp::server::Server;
use serde_json::Value;
use std::collections::BTreeMap;
use std::io::{self, PipeWriter, Write};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Style {
    /// Streamable HTTP, with JSON where the response is all that there is to send.
    Json,
    /// Streamable HTTP, always with events.
    Events,
    /// The HTTP+SSE transport of 2024-11-05.
    Old,
}

/// More than any client's id.
const STRIDE: u64 = 1 << 24;

/// Where the server's frames go.
#[derive(Default)]
struct Routes {
    by_request: BTreeMap<u64, Sender<Value>>,
    push: Option<Sender<Value>>,
    session: Option<u32>,
    sessions: u32,
    requests: u64,
}

struct Router(Arc<Mutex<Routes>>);

impl Write for Router {
    fn write(&mut self, frame: &[u8]) -> io::Result<usize> {
        let (mut message, routes): (Value, _) =
            (serde_json::from_slice(frame)?, self.0.lock().unwrap());
        let (params, method) = (&message["params"], message["method"].as_str());
        let tag = params["progressToken"]
            .as_u64()
            .or(params["_meta"]["io.modelcontextprotocol/subscriptionId"].as_u64());
        let route = match (method, tag) {
            (None, _) => routes.by_request.get(&message["id"].as_u64().unwrap_or(0)),
            (_, Some(request)) => routes.by_request.get(&request),
            (Some(method), _) if method.ends_with("changed") || method.ends_with("updated") => None,
            _ => routes.by_request.values().next_back(),
        };
        let route = route.or(routes
            .push
            .as_ref()
            .filter(|_| method.is_some() || routes.by_request.is_empty()));
        for pointer in [
            "/id",
            "/params/progressToken",
            "/params/_meta/io.modelcontextprotocol~1subscriptionId",
        ] {
            message
                .pointer_mut(pointer)
                .into_iter()
                .for_each(|id| *id = id.as_u64().map(|id| id % STRIDE).into());
        }
        let _ = route.map(|route| route.send(message));
        Ok(frame.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct Front {
    style: Style,
    routes: Arc<Mutex<Routes>>,
    input: Mutex<PipeWriter>,
}

pub fn front(server: Server, style: Style) -> impl Handler {
    let ((reader, input), routes) = (io::pipe().unwrap(), Arc::<Mutex<Routes>>::default());
    let router = Router(routes.clone());
    thread::spawn(move || sansmcp::blocking::serve(server, reader, router));
    let front = Front {
        style,
        routes,
        input: Mutex::new(input),
    };
    move |request: &Request, responder: &mut Responder<'_>| front.handle(request, responder)
}

fn next(messages: &Receiver<Value>, responder: &Responder<'_>) -> io::Result<Value> {
    loop {
        match messages.recv_timeout(Duration::from_millis(10)) {
            Err(RecvTimeoutError::Timeout) if !responder.client_has_gone() => {}
            outcome => return outcome.map_err(io::Error::other),
        }
    }
}

impl Front {
    fn pass(&self, frame: &[u8]) -> io::Result<()> {
        self.input
            .lock()
            .unwrap()
            .write_all(&[frame, b"\n"].concat())
    }

    fn handle(&self, request: &Request, responder: &mut Responder<'_>) -> io::Result<()> {
        let message = request.json();
        let modern = request.header("mcp-protocol-version") == "2026-07-28";
        let mut routes = self.routes.lock().unwrap();
        let mut headers = String::new();
        if self.style != Style::Old && message["method"] == "initialize" {
            routes.sessions += 1;
            routes.session = Some(routes.sessions);
            headers = format!("Mcp-Session-Id: {}\r\n", routes.sessions);
        } else if self.style != Style::Old
            && !modern
            && routes
                .session
                .is_none_or(|id| id.to_string() != request.header("mcp-session-id"))
        {
            return responder.send(404, "", "no such session");
        }
        let (sender, messages) = mpsc::channel();
        match (
            &*request.method,
            message["id"]
                .as_u64()
                .filter(|_| message["method"].is_string()),
        ) {
            ("DELETE", _) => {
                (routes.session, routes.push) = (None, None);
                responder.send(200, "", "")
            }
            ("GET", _) => {
                routes.push = Some(sender);
                drop(routes);
                responder.open_events("")?;
                responder.chunk(if self.style == Style::Old {
                    "event: endpoint\ndata: /messages?s=1\n\n"
                } else {
                    ": open\n\n"
                })?;
                loop {
                    responder.chunk(&format!("data: {}\n\n", next(&messages, responder)?))?;
                }
            }
            _ if self.style == Style::Old && !request.target.starts_with("/messages") => {
                responder.send(405, "", "")
            }
            (_, Some(id)) if self.style != Style::Old => {
                // Modern clients share the server, so their ids must be told apart.
                routes.requests += u64::from(modern);
                let (own_id, id) = (
                    id,
                    if modern {
                        id + routes.requests * STRIDE
                    } else {
                        id
                    },
                );
                routes.by_request.insert(id, sender);
                drop(routes);
                let body = String::from_utf8_lossy(&request.body);
                let renumber = |body: String, key| {
                    body.replacen(
                        &format!("\"{key}\":{own_id}"),
                        &format!("\"{key}\":{id}"),
                        1,
                    )
                };
                let body = ["id", "progressToken"]
                    .into_iter()
                    .fold(body.into(), renumber);
                let outcome = self
                    .pass(body.as_bytes())
                    .and_then(|()| self.answer(&messages, &headers, responder));
                self.routes.lock().unwrap().by_request.remove(&id);
                if outcome.is_err() && modern {
                    self.pass(
                        json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": id}})
                            .to_string()
                            .as_bytes(),
                    )?;
                }
                outcome
            }
            _ => {
                drop(routes);
                self.pass(&request.body)
                    .and_then(|()| responder.send(202, "", ""))
            }
        }
    }

    fn answer(
        &self,
        messages: &Receiver<Value>,
        headers: &str,
        responder: &mut Responder<'_>,
    ) -> io::Result<()> {
        let mut message = next(messages, responder)?;
        if self.style == Style::Json && message["method"].is_null() {
            return responder.json(headers, &message.to_string());
        }
        responder.open_events(headers)?;
        while !message["method"].is_null() {
            responder.chunk(&format!("event: message\ndata: {message}\n\n"))?;
            message = next(messages, responder)?;
        }
        let event = format!("event: message\ndata: {message}\n\n");
        responder.raw(format!("{:x}\r\n{event}\r\n0\r\n\r\n", event.len()))
    }
}
