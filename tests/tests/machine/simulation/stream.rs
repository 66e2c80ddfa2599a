//! A client against the in-process server, over a link that delays, reorders, duplicates, truncates
//! and breaks.

use super::{Agenda, run_seeds};
use fastrand::Rng;
use sansmcp::machine::{
    AskId, CallId, ClientState, Config, Event, Instant, Request, Response, Transmit,
};
use sansmcp::model::{ElicitResult, Filter, ProtocolVersion};
use sansmcp::server::Server;
use sansmcp::{Answer, Error, ErrorKind, json};
use sansmcp_tests::lab::lab;
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

const SEEDS: u64 = 300;
const ACTIONS: usize = 60;

enum Happening {
    ToServer(Vec<u8>),
    ToClient(Vec<u8>),
    Act,
    Answer(AskId),
}

struct Simulation {
    rng: Rng,
    /// How many frames in a hundred meet each kind of fault.
    faults: u8,
    now: Instant,
    version: ProtocolVersion,
    client: ClientState,
    server: Option<Server>,
    agenda: Agenda<Happening>,
    /// The calls that have not ended, each with the text that it must give, if any.
    open: BTreeMap<CallId, Option<String>>,
    tools_run: BTreeSet<String>,
    succeeded: usize,
}

impl Simulation {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let version = *rng.choice(ProtocolVersion::ALL).unwrap();
        let mut config = Config::default();
        (config.restartable, config.forms) = (true, true);
        Self {
            faults: rng.choice([0, 1, 5]).unwrap(),
            rng,
            now: Instant::ZERO,
            version,
            client: ClientState::new(Instant::ZERO, config),
            server: Some(lab().versions([version]).ttl(Duration::from_secs(1))),
            agenda: Agenda::new(),
            open: BTreeMap::new(),
            tools_run: BTreeSet::new(),
            succeeded: 0,
        }
    }

    fn unlucky(&mut self) -> bool {
        self.rng.u8(..100) < self.faults
    }

    fn schedule(&mut self, within_milliseconds: u64, happening: Happening) {
        let delay = Duration::from_millis(self.rng.u64(..=within_milliseconds));
        self.agenda.plan(self.now + delay, happening);
    }

    fn act(&mut self) {
        let text = format!("call {}", self.rng.u64(..));
        let (request, expected) = match self.rng.u8(..10) {
            0 => (Request::list_all_tools(), None),
            1 => (
                Request::call_tool("form", ()),
                Some(r#"{"action":"accept","content":{"copies":1}}"#.into()),
            ),
            2 => (
                Request::listen(Filter::new().tools().resource("catalog://genres")),
                None,
            ),
            3 => (
                Request::call_tool(self.rng.choice(["restock", "count"]).unwrap(), ()),
                None,
            ),
            4 => {
                return self
                    .rng
                    .choice(self.open.keys())
                    .into_iter()
                    .for_each(|call| self.client.cancel(self.now, *call));
            }
            _ => (
                Request::call_tool("sleep", json!({"text": text, "ms": self.rng.u64(..300)})),
                Some(text),
            ),
        };
        self.open
            .insert(self.client.start(self.now, request), expected);
    }

    fn cut_link(&mut self) {
        self.agenda
            .retain(|happening| matches!(happening, Happening::Act | Happening::Answer(_)));
        self.server = None;
    }

    fn carry(&mut self) {
        while let Some(mut frame) = self.server.as_mut().and_then(Server::poll_transmit) {
            if self.unlucky() {
                self.schedule(2000, Happening::ToClient(frame.clone()));
            }
            if self.unlucky() {
                frame.truncate(self.rng.usize(..frame.len()));
            }
            let delay = if self.unlucky() {
                90_000
            } else {
                u64::from(self.faults) * 20
            };
            self.schedule(delay, Happening::ToClient(frame));
        }
        while let Some(transmit) = self.client.poll_transmit() {
            match transmit {
                Transmit::Frame(_) if self.unlucky() => {
                    self.cut_link();
                    let unsent = 1 + std::iter::from_fn(|| self.client.poll_transmit())
                        .take_while(|next| matches!(next, Transmit::Frame(_)))
                        .count();
                    self.client.handle_end(
                        self.now,
                        Error::new(ErrorKind::Transport, "the link broke"),
                        unsent,
                    );
                }
                Transmit::Frame(frame) => {
                    self.schedule(u64::from(self.faults) * 4, Happening::ToServer(frame))
                }
                Transmit::Restart => self.server = Some(lab().versions([self.version])),
                _ => self.cut_link(),
            }
        }
    }

    fn observe(&mut self) {
        while let Some(event) = self.client.poll_event() {
            match event {
                Event::Done { call, result, .. } => {
                    match (self.open.remove(&call).expect("a call ended twice"), result) {
                        (Some(expected), Ok(Response::CallTool(result))) if !result.is_error => {
                            assert_eq!(result.text(), expected, "a call got another's answer");
                            self.succeeded += 1;
                        }
                        (_, Err(error)) if self.faults == 0 => {
                            assert!(
                                matches!(error.kind(), ErrorKind::Cancelled | ErrorKind::Closed),
                                "{error}"
                            )
                        }
                        _ => {}
                    }
                }
                Event::Ask { ask, .. } => self.schedule(100_000, Happening::Answer(ask)),
                Event::Warning(warning) => assert!(self.faults > 0, "{warning}"),
                _ => {}
            }
        }
    }

    fn happen(&mut self, happening: Happening) {
        match happening {
            Happening::Act => self.act(),
            Happening::Answer(ask) => {
                self.client
                    .answer(self.now, ask, Ok(Answer::Elicit(ElicitResult::consent())))
            }
            Happening::ToClient(frame) => self.client.handle_frame(self.now, &frame),
            Happening::ToServer(frame) => {
                let message: Value = serde_json::from_slice(&frame).expect("a frame is JSON");
                if let Some(text) = message["params"]["arguments"]["text"].as_str() {
                    assert!(self.tools_run.insert(text.into()), "a tool ran twice");
                }
                self.server
                    .iter_mut()
                    .for_each(|server| server.handle_frame(self.now, &frame));
            }
        }
    }

    fn run(mut self) -> usize {
        (0..ACTIONS).for_each(|_| self.schedule(10_000, Happening::Act));
        for _ in 0..20_000 {
            self.carry();
            self.observe();
            let timers = [
                self.client.poll_timeout(),
                self.server.as_ref().and_then(Server::poll_timeout),
            ];
            let Some(next) = timers
                .into_iter()
                .flatten()
                .chain(self.agenda.next_time())
                .min()
            else {
                assert!(
                    self.open.values().all(Option::is_none),
                    "a call was left without a deadline"
                );
                self.client.close(self.now);
                self.observe();
                assert!(
                    self.open.is_empty() && self.client.poll_timeout().is_none(),
                    "something outlived the close"
                );
                return self.succeeded;
            };
            self.now = self.now.max(next);
            self.client.handle_timeout(self.now);
            self.server
                .iter_mut()
                .for_each(|server| server.handle_timeout(self.now));
            if let Some(happening) = self.agenda.pop(self.now) {
                self.happen(happening);
            }
        }
        panic!("it never comes to rest");
    }
}

#[test]
fn every_call_ends_once_with_its_own_answer_and_no_tool_runs_twice() {
    run_seeds(SEEDS, |seed| Simulation::new(seed).run());
}
