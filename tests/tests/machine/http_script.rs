//! Plays the network to an `HttpState`, exchange by exchange.

use crate::script::*;
use sansmcp::machine::http::{
    Bytes, Chore, ChoreId, End, Endpoint, ExchangeId, HttpState, Transmit, types,
};
use sansmcp::machine::{CallId, Config, Instant, Request};
use sansmcp::{Error, ErrorKind, Mode};
use serde_json::Value;
use std::collections::VecDeque;
use std::time::Duration;

/// No socket is ever opened to it.
pub const URL: &str = "https://shop.example/mcp";
pub const EVENTS: &str = "content-type: text/event-stream";

pub struct Sent {
    pub exchange: ExchangeId,
    pub request: types::Request<Bytes>,
    pub body: Value,
}

impl Sent {
    pub fn header(&self, name: &str) -> &str {
        self.request
            .headers()
            .get(name)
            .map_or("", |value| value.to_str().unwrap())
    }
}

pub struct HttpScript {
    pub machine: HttpState,
    pub now: Instant,
    pub requests: VecDeque<Sent>,
    pub chores: VecDeque<(ChoreId, Chore)>,
    pub aborted: Vec<ExchangeId>,
    events: Events,
}

impl HttpScript {
    pub fn at(endpoint: Endpoint, config: Config) -> Self {
        let (machine, now) = (
            HttpState::new(Instant::ZERO, config, endpoint),
            Instant::ZERO,
        );
        Self {
            machine,
            now,
            requests: VecDeque::new(),
            chores: VecDeque::new(),
            aborted: Vec::new(),
            events: Events::default(),
        }
    }

    pub fn new(config: Config) -> Self {
        Self::at(Endpoint::new(URL).unwrap(), config)
    }

    pub fn modern() -> Self {
        let mut script = Self::new(Config::default());
        script.serve("server/discover", discovered(&[MODERN]));
        script
    }

    /// A client in the session `s1`, and its GET, which is not yet answered.
    pub fn legacy_with_get() -> (Self, Sent) {
        let mut script = Self::new(config(|config| config.mode = Mode::Legacy));
        let get = script.shake_hands("s1");
        (script, get)
    }

    pub fn legacy() -> Self {
        let (mut script, get) = Self::legacy_with_get();
        script.reply(&get, 405, "", "");
        script
    }

    #[track_caller]
    pub fn shake_hands(&mut self, session: &str) -> Sent {
        let initialize = self.expect("initialize");
        assert_eq!(initialize.header("mcp-session-id"), "");
        self.reply(
            &initialize,
            200,
            &format!("mcp-session-id: {session}"),
            &response(&initialize.body, initialized(LEGACY)),
        );
        let (notice, get) = (self.expect("notifications/initialized"), self.expect("GET"));
        self.expect_silence();
        self.reply(&notice, 202, "", "");
        get
    }

    pub fn collect(&mut self) -> &mut Self {
        while let Some(transmit) = self.machine.poll_transmit() {
            match transmit {
                Transmit::Request {
                    exchange, request, ..
                } => {
                    let body = serde_json::from_slice(request.body()).unwrap_or_default();
                    self.requests.push_back(Sent {
                        exchange,
                        request,
                        body,
                    });
                }
                Transmit::Abort(exchange) => self.aborted.push(exchange),
                Transmit::Chore(id, chore) => self.chores.push_back((id, chore)),
                other => panic!("{other:?}"),
            }
        }
        self
    }

    /// The next request, which must have this JSON-RPC method, or else this HTTP method.
    #[track_caller]
    pub fn expect(&mut self, method: &str) -> Sent {
        let Some(sent) = self.collect().requests.pop_front() else {
            panic!(
                "expected {method}, but nothing was sent: {:?}",
                self.events().0
            )
        };
        assert_eq!(
            sent.body["method"]
                .as_str()
                .unwrap_or(sent.request.method().as_str()),
            method
        );
        sent
    }

    #[track_caller]
    pub fn expect_silence(&mut self) {
        assert_eq!(
            self.collect()
                .requests
                .front()
                .map(|sent| &sent.request)
                .map(|request| format!("{request:?}")),
            None
        );
    }

    #[track_caller]
    pub fn call(&mut self) -> (CallId, Sent) {
        (
            self.start(Request::call_tool("echo", ())),
            self.expect("tools/call"),
        )
    }

    pub fn start(&mut self, request: Request) -> CallId {
        self.machine.start(self.now, request)
    }

    /// `headers` are lines of `name: value`.
    pub fn head(&mut self, sent: &Sent, status: u16, headers: &str) {
        let headers = headers.lines().filter_map(|line| line.split_once(": "));
        let head = headers.fold(
            types::Response::builder().status(status),
            |head, (name, value)| head.header(name, value),
        );
        self.machine
            .handle_head(self.now, sent.exchange, head.body(()).unwrap());
    }

    /// Byte by byte, since the way that it is split must not matter.
    pub fn body(&mut self, sent: &Sent, body: &str) {
        body.as_bytes()
            .chunks(1)
            .for_each(|byte| self.machine.handle_body(self.now, sent.exchange, byte));
    }

    pub fn reply(&mut self, sent: &Sent, status: u16, headers: &str, body: &str) {
        self.head(sent, status, headers);
        self.body(sent, body);
        self.machine
            .handle_end(self.now, sent.exchange, End::Complete);
    }

    #[track_caller]
    pub fn serve(&mut self, method: &str, result: Value) -> Sent {
        let sent = self.expect(method);
        self.reply(&sent, 200, "", &response(&sent.body, result));
        sent
    }

    pub fn fail(&mut self, sent: &Sent, how: fn(Error) -> End) {
        self.machine.handle_end(
            self.now,
            sent.exchange,
            how(Error::new(ErrorKind::Transport, "reset")),
        );
    }

    pub fn wait(&mut self, milliseconds: u64) {
        let end = self.now + Duration::from_millis(milliseconds);
        for _ in 0..1000 {
            let Some(due) = self.machine.poll_timeout().filter(|due| *due <= end) else {
                return self.now = end;
            };
            self.now = self.now.max(due);
            self.machine.handle_timeout(self.now);
        }
        panic!("a timer spins");
    }

    pub fn events(&mut self) -> &mut Events {
        self.events
            .0
            .extend(std::iter::from_fn(|| self.machine.poll_event()));
        &mut self.events
    }
}

/// The event that answers `sent` with `result`.
pub fn event(sent: &Sent, result: serde_json::Value) -> String {
    format!("data: {}\n\n", response(&sent.body, result))
}
