//! Plays the server to a `ClientState`, frame by frame.

use sansmcp::machine::{CallId, ClientState, Config, Event, Instant, Request, Response, Transmit};
use sansmcp::{Error, ErrorKind, Result, json};
use serde_json::Value;
use std::collections::VecDeque;
use std::time::Duration;

pub const MODERN: &str = "2026-07-28";
pub const LEGACY: &str = "2025-11-25";

pub fn config(change: impl FnOnce(&mut Config)) -> Config {
    let mut config = Config::default();
    change(&mut config);
    config
}

fn capabilities() -> Value {
    let extensions = json!({"io.modelcontextprotocol/skills": {}});
    json!({"tools": {"listChanged": true}, "resources": {"subscribe": true}, "logging": {}, "extensions": extensions})
}

pub fn discovered(versions: &[&str]) -> Value {
    json!({"supportedVersions": versions, "capabilities": capabilities(), "resultType": "complete", "ttlMs": 0, "cacheScope": "public"})
}

pub fn initialized(version: &str) -> Value {
    json!({"protocolVersion": version, "capabilities": capabilities(), "serverInfo": {"name": "script", "version": "1"}})
}

pub fn text(text: &str) -> Value {
    json!({"content": [{"type": "text", "text": text}], "resultType": "complete"})
}

/// A complete result that may be cached for so many milliseconds.
pub fn fresh_for(milliseconds: u64, mut result: Value) -> Value {
    (result["resultType"], result["ttlMs"], result["cacheScope"]) =
        ("complete".into(), milliseconds.into(), "private".into());
    result
}

pub fn tools(names: &[&str]) -> Value {
    json!({"tools": names.iter().map(|name| json!({"name": name, "inputSchema": {"type": "object"}})).collect::<Vec<_>>()})
}

pub fn response(request: &Value, result: Value) -> String {
    json!({"jsonrpc": "2.0", "id": request["id"], "result": result}).to_string()
}

pub fn refusal(id: &Value, code: i64, message: &str) -> String {
    json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}}).to_string()
}

/// The events so far, to be picked from in any order.
#[derive(Default)]
pub struct Events(pub Vec<Event>);

impl Events {
    pub fn pick<T>(&mut self, test: impl Fn(&Event) -> Option<T>) -> Vec<T> {
        self.0
            .extract_if(.., |event| test(event).is_some())
            .filter_map(|event| test(&event))
            .collect()
    }

    pub fn outcome(&mut self, id: CallId) -> Option<Result<Response>> {
        let mut outcomes = self.pick(|event| match event {
            Event::Done { call, result, .. } if *call == id => Some(result.clone()),
            _ => None,
        });
        assert!(outcomes.len() <= 1, "the call ended twice");
        outcomes.pop()
    }

    #[track_caller]
    pub fn done(&mut self, call: CallId) -> Result<Response> {
        self.outcome(call).expect("the call has not ended")
    }

    #[track_caller]
    pub fn text(&mut self, call: CallId) -> String {
        let Response::CallTool(result) = self.done(call).unwrap() else {
            panic!("it is no tool's result")
        };
        result.text().into()
    }

    #[track_caller]
    pub fn tool_names(&mut self, call: CallId) -> Vec<String> {
        let Response::Tools(list) = self.done(call).unwrap() else {
            panic!("it is not a list of tools")
        };
        list.tools.into_iter().map(|tool| tool.name).collect()
    }

    pub fn warnings(&mut self) -> Vec<String> {
        self.pick(|event| {
            if let Event::Warning(warning) = event {
                Some(warning.to_string())
            } else {
                None
            }
        })
    }

    pub fn closed(&mut self) -> Option<Result<()>> {
        self.pick(|event| {
            if let Event::Closed(why) = event {
                Some(why.clone().map_or(Ok(()), Err))
            } else {
                None
            }
        })
        .pop()
    }
}

pub struct Script {
    pub client: ClientState,
    pub now: Instant,
    transmits: VecDeque<Transmit>,
    events: Events,
}

impl Script {
    pub fn new(config: Config) -> Self {
        Self {
            client: ClientState::new(Instant::ZERO, config),
            now: Instant::ZERO,
            transmits: VecDeque::new(),
            events: Events::default(),
        }
    }

    pub fn connected(version: &str, config: Config) -> Self {
        let mut script = Self::new(config);
        let probe = script.expect("server/discover");
        if version == MODERN {
            script.answer(&probe, discovered(&[MODERN]));
        } else {
            script.refuse(&probe, -32601);
            script.shake_hands(version);
        }
        script
    }

    pub fn modern() -> Self {
        Self::connected(MODERN, Config::default())
    }

    #[track_caller]
    pub fn shake_hands(&mut self, version: &str) {
        self.serve("initialize", initialized(version));
        self.expect("notifications/initialized");
    }

    pub fn version(&self) -> &str {
        self.client
            .connection()
            .map_or("none", |connection| connection.protocol_version.as_str())
    }

    pub fn start(&mut self, request: Request) -> CallId {
        self.client.start(self.now, request)
    }

    /// Starts a tool call, and gives its request too.
    #[track_caller]
    pub fn call(&mut self) -> (CallId, Value) {
        (
            self.start(Request::call_tool("echo", ())),
            self.expect("tools/call"),
        )
    }

    pub fn transmit(&mut self) -> Option<Transmit> {
        self.transmits
            .extend(std::iter::from_fn(|| self.client.poll_transmit()));
        self.transmits.pop_front()
    }

    /// The next frame, which must have this method; "" for a response.
    #[track_caller]
    pub fn expect(&mut self, method: &str) -> Value {
        let transmit = self.transmit();
        let Some(Transmit::Frame(frame)) = transmit else {
            panic!("expected {method}, not {transmit:?}")
        };
        assert!(!frame.contains(&b'\n'));
        let message: Value = serde_json::from_slice(&frame).unwrap();
        assert_eq!(
            message["method"].as_str().unwrap_or_default(),
            method,
            "{message}"
        );
        message
    }

    #[track_caller]
    pub fn expect_silence(&mut self) {
        assert_eq!(
            self.transmit()
                .map(|transmit| if let Transmit::Frame(frame) = transmit {
                    String::from_utf8(frame).unwrap()
                } else {
                    format!("{transmit:?}")
                }),
            None
        );
    }

    #[track_caller]
    pub fn expect_restart(&mut self) {
        assert_eq!(
            [self.transmit(), self.transmit()],
            [Some(Transmit::Disconnect), Some(Transmit::Restart)]
        );
    }

    pub fn feed(&mut self, frame: impl AsRef<[u8]>) {
        self.client
            .handle_bytes(self.now, &[frame.as_ref(), b"\n"].concat());
    }

    pub fn answer(&mut self, request: &Value, result: Value) {
        self.feed(response(request, result));
    }

    #[track_caller]
    pub fn serve(&mut self, method: &str, result: Value) -> Value {
        let request = self.expect(method);
        self.answer(&request, result);
        request["params"].clone()
    }

    pub fn refuse(&mut self, request: &Value, code: i64) {
        self.feed(refusal(&request["id"], code, "no"));
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        self.feed(json!({"jsonrpc": "2.0", "method": format!("notifications/{method}"), "params": params}).to_string());
    }

    pub fn die(&mut self, unsent: usize) {
        self.client.handle_end(
            self.now,
            Error::new(ErrorKind::Transport, "it exited"),
            unsent,
        );
    }

    /// Lets time pass, jumping from each wake-up to the next.
    pub fn wait(&mut self, milliseconds: u64) {
        let end = self.now + Duration::from_millis(milliseconds);
        for _ in 0..1000 {
            let Some(due) = self.client.poll_timeout().filter(|due| *due <= end) else {
                return self.now = end;
            };
            self.now = self.now.max(due);
            self.client.handle_timeout(self.now);
        }
        panic!("a timer spins");
    }

    pub fn events(&mut self) -> &mut Events {
        self.events
            .0
            .extend(std::iter::from_fn(|| self.client.poll_event()));
        &mut self.events
    }
}
