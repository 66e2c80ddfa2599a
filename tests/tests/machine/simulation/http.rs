//! `HttpState` against several replicas, through rolling restarts, lost sessions, expired tokens,
//! resets and late answers.

use super::replicas::{Deployment, Reply};
use super::{Agenda, run_seeds};
use crate::http_script::URL;
use fastrand::Rng;
use sansmcp::machine::http::{
    Bytes, Chore, ChoreId, End, Endpoint, ExchangeId, HttpState, Transmit, types,
};
use sansmcp::machine::{CallId, Config, Event, Instant, Request, Response};
use sansmcp::model::Filter;
use sansmcp::{Error, ErrorKind, Result, json};
use std::collections::BTreeMap;
use std::time::Duration;

const SEEDS: u64 = 400;
const ACTIONS: usize = 50;
/// In milliseconds.
const SPAN: u64 = 10_000;

enum Happening {
    Act,
    Disturb,
    ComeBack(usize),
    GiveToken(ChoreId),
    Arrive(ExchangeId, Box<types::Request<Bytes>>),
    Head(ExchangeId),
    Finish(ExchangeId),
}

#[derive(Default)]
struct Exchange {
    call: Option<CallId>,
    /// Once the request has arrived.
    reply: Option<Reply>,
}

struct Simulation {
    rng: Rng,
    /// How many exchanges in a hundred meet each kind of fault.
    faults: u8,
    now: Instant,
    machine: HttpState,
    deployment: Deployment,
    agenda: Agenda<Happening>,
    exchanges: BTreeMap<ExchangeId, Exchange>,
    /// Each call, with the text that it gave the tool if it is a tool call.
    calls: BTreeMap<CallId, Option<String>>,
    outcomes: BTreeMap<CallId, Result<Response>>,
    is_closed: bool,
}

fn broken(end: fn(Error) -> End) -> End {
    end(Error::new(ErrorKind::Transport, "reset"))
}

impl Simulation {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let endpoint = Endpoint::new(URL).unwrap().tokens_from_host();
        Self {
            faults: rng.choice([0, 2, 6]).unwrap(),
            deployment: Deployment::new(&mut rng),
            rng,
            now: Instant::ZERO,
            machine: HttpState::new(Instant::ZERO, Config::default(), endpoint),
            agenda: Agenda::new(),
            exchanges: BTreeMap::new(),
            calls: BTreeMap::new(),
            outcomes: BTreeMap::new(),
            is_closed: false,
        }
    }

    /// The first handshake's failure closes a client, which would leave little to simulate.
    fn unlucky(&mut self) -> bool {
        self.machine.connection().is_some() && self.rng.u8(..100) < self.faults
    }

    fn plan(&mut self, within_milliseconds: u64, happening: Happening) {
        self.agenda.plan(
            self.now + Duration::from_millis(self.rng.u64(..=within_milliseconds)),
            happening,
        );
    }

    fn act(&mut self) {
        let text = format!("call {}", self.calls.len());
        let (request, text) = match self.rng.u8(..12) {
            0 => (Request::list_all_tools(), None),
            1 if !self.deployment.is_modern => (Request::listen(Filter::new().tools()), None),
            2 => {
                let call = self.rng.choice(self.calls.keys()).copied();
                return call
                    .into_iter()
                    .for_each(|call| self.machine.cancel(self.now, call));
            }
            kind => (
                Request::call_tool("echo", json!({"text": text, "fails": kind < 5})),
                Some(text),
            ),
        };
        self.calls
            .insert(self.machine.start(self.now, request), text);
    }

    /// A token expires, or a replica is replaced: after it has finished its work, or at once.
    fn disturb(&mut self) {
        if self.rng.u8(..8) == 0 {
            return self.deployment.token += 1;
        }
        let (replica, is_abrupt) = (
            self.rng.usize(..self.deployment.size()),
            self.rng.u8(..4) == 0,
        );
        let is_away = self.machine.connection().is_some() && self.rng.u8(..4) == 0;
        self.deployment.replace(replica, is_away);
        if is_away {
            self.plan(2000, Happening::ComeBack(replica));
        }
        let is_cut =
            |reply: &Reply| reply.replica == Some(replica) && (is_abrupt || reply.rest.is_none());
        let cut = self
            .exchanges
            .iter()
            .filter(|(_, exchange)| exchange.reply.as_ref().is_some_and(is_cut));
        for id in cut.map(|(id, _)| *id).collect::<Vec<_>>() {
            self.end(id, broken(End::Broken));
        }
    }

    fn end(&mut self, id: ExchangeId, end: End) {
        if self.exchanges.remove(&id).is_some() {
            self.machine.handle_end(self.now, id, end);
        }
    }

    /// A request arrives also if its exchange has been aborted meanwhile.
    fn arrive(&mut self, id: ExchangeId, request: &types::Request<Bytes>) {
        if self.unlucky() {
            let end = self
                .rng
                .choice([End::Unsent as fn(Error) -> End, End::Broken])
                .unwrap();
            return self.end(id, broken(end));
        }
        let mut reply = self.deployment.serve(&mut self.rng, request);
        if self.unlucky() {
            let status = self.rng.choice([408, 500, 502, 504]).unwrap();
            reply = Reply {
                status,
                rest: Some("<html>upstream failed".into()),
                ..Reply::default()
            };
        }
        let work = match (&reply.result_of, self.unlucky()) {
            (_, true) => 90_000,
            (Some(_), _) => 3000,
            (None, _) => 10,
        };
        let (is_stream, has_end) = (!reply.start.is_empty(), reply.rest.is_some());
        let Some(exchange) = self.exchanges.get_mut(&id) else {
            return;
        };
        exchange.reply = Some(reply);
        match is_stream {
            true => {
                self.agenda.plan(self.now, Happening::Head(id));
                has_end.then(|| self.plan(work, Happening::Finish(id)));
            }
            false => self.plan(work, Happening::Head(id)),
        }
    }

    fn head(&mut self, id: ExchangeId) {
        let Some(reply) = self
            .exchanges
            .get(&id)
            .and_then(|exchange| exchange.reply.clone())
        else {
            return;
        };
        let head = types::Response::builder().status(reply.status);
        let head = reply
            .headers
            .iter()
            .fold(head, |head, (name, value)| head.header(*name, value));
        self.machine
            .handle_head(self.now, id, head.body(()).unwrap());
        self.machine
            .handle_body(self.now, id, reply.start.as_bytes());
        if reply.start.is_empty() {
            self.agenda.plan(self.now, Happening::Finish(id));
        }
    }

    fn finish(&mut self, id: ExchangeId) {
        let Some(Exchange {
            call,
            reply: Some(reply),
        }) = self.exchanges.get(&id)
        else {
            return;
        };
        let (call, body, result_of) = (
            *call,
            reply.rest.clone().unwrap_or_default(),
            reply.result_of.clone(),
        );
        if self.unlucky() {
            self.machine.handle_body(
                self.now,
                id,
                &body.as_bytes()[..self.rng.usize(..=body.len() / 2)],
            );
            return self.end(id, broken(End::Broken));
        }
        self.machine.handle_body(self.now, id, body.as_bytes());
        let end = if self.unlucky() {
            broken(End::Broken)
        } else {
            End::Complete
        };
        self.end(id, end);
        self.observe();
        if let Some(text) = result_of {
            let outcome = self.outcomes.get(&call.unwrap());
            let is_delivered =
                matches!(outcome, Some(Ok(Response::CallTool(result))) if result.text() == text);
            assert!(is_delivered, "an answer that arrived is lost: {outcome:?}");
        }
    }

    fn observe(&mut self) {
        while let Some(event) = self.machine.poll_event() {
            match event {
                Event::Done { call, result, .. } => assert!(
                    self.outcomes.insert(call, result).is_none(),
                    "a call ended twice"
                ),
                Event::Closed(_) => self.is_closed = true,
                _ => {}
            }
        }
        while let Some(transmit) = self.machine.poll_transmit() {
            match transmit {
                Transmit::Request {
                    exchange,
                    call,
                    request,
                    ..
                } => {
                    self.exchanges
                        .insert(exchange, Exchange { call, reply: None });
                    self.plan(30, Happening::Arrive(exchange, Box::new(request)));
                }
                Transmit::Abort(id) => self.on_abort(id),
                Transmit::Chore(id, Chore::Token { .. }) => {
                    self.plan(100, Happening::GiveToken(id))
                }
                _ => {}
            }
        }
    }

    /// Cutting off an answer that is on its way loses it too, unless its caller has given up.
    fn on_abort(&mut self, id: ExchangeId) {
        if let Some(Exchange {
            call: Some(call),
            reply: Some(Reply {
                result_of: Some(_), ..
            }),
        }) = self.exchanges.remove(&id)
        {
            let kind = self
                .outcomes
                .get(&call)
                .and_then(|outcome| outcome.as_ref().err())
                .map(Error::kind);
            assert!(
                matches!(kind, Some(ErrorKind::Timeout | ErrorKind::Cancelled)),
                "an answer is cut off: {kind:?}"
            );
        }
    }

    fn happen(&mut self, happening: Happening) {
        match happening {
            Happening::Act => self.act(),
            Happening::Disturb => self.disturb(),
            Happening::ComeBack(replica) => self.deployment.replace(replica, false),
            Happening::GiveToken(id) => {
                self.machine
                    .handle_chore(self.now, id, Ok(Some(self.deployment.token.to_string())))
            }
            Happening::Arrive(id, request) => self.arrive(id, &request),
            Happening::Head(id) => self.head(id),
            Happening::Finish(id) => self.finish(id),
        }
    }

    fn come_to_rest(&mut self) {
        for _ in 0..20_000 {
            self.observe();
            let Some(next) = self
                .machine
                .poll_timeout()
                .into_iter()
                .chain(self.agenda.next_time())
                .min()
            else {
                return;
            };
            self.now = self.now.max(next);
            self.machine.handle_timeout(self.now);
            self.observe();
            self.agenda
                .pop(self.now)
                .into_iter()
                .for_each(|happening| self.happen(happening));
        }
        panic!("it never comes to rest");
    }

    fn run(mut self) -> usize {
        (0..ACTIONS).for_each(|_| self.plan(SPAN, Happening::Act));
        for _ in 0..self.rng.choice([0, 5, 40]).unwrap() {
            self.plan(SPAN, Happening::Disturb);
        }
        self.come_to_rest();
        for (call, text) in self
            .calls
            .iter()
            .filter_map(|(call, text)| Some((call, text.as_ref()?)))
        {
            let runs = self.deployment.ledger.get(text).copied().unwrap_or(0);
            assert!(runs <= 1, "a tool ran {runs} times");
            if let Err(error) = self
                .outcomes
                .get(call)
                .expect("a call was left without a deadline")
            {
                assert!(
                    error.may_have_run() || runs == 0,
                    "a tool ran, but its error denies that: {error}"
                );
            }
        }
        self.machine.close(self.now);
        self.come_to_rest();
        assert!(
            self.is_closed && self.exchanges.is_empty() && self.outcomes.len() == self.calls.len(),
            "something outlived the close"
        );
        self.outcomes
            .values()
            .filter(|outcome| matches!(outcome, Ok(Response::CallTool(_))))
            .count()
    }
}

#[test]
fn no_tool_runs_twice_no_answer_is_lost_and_no_error_denies_a_run() {
    run_seeds(SEEDS, |seed| Simulation::new(seed).run());
}
