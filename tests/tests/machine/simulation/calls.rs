//! An application that makes any calls, and what must hold whatever the server does.
//!
//! The fuzz targets `simulated_stream` and `simulated_http` include this file.

use super::machines::Machine;
use sansmcp::machine::http::{Endpoint, HttpState};
use sansmcp::machine::{AskId, CallId, ClientState, Config, Event, Instant, Request, Response};
use sansmcp::model::{
    CallToolResult, Content, ElicitResult, Filter, LogLevel, Reference, Root, RpcError,
    SamplingResult, Tool,
};
use sansmcp::simulation::{Fault, Ledger, Run, Scenario, SimulatedServer};
use sansmcp::{Answer, CachePolicy, Error, ErrorKind, Question, Result, json};
use std::collections::BTreeMap;
use std::time::Duration;

const MAX_ACTIONS: usize = 150;
/// Longer than anything that a server without faults takes.
const TOTAL_TIMEOUT: Duration = Duration::from_secs(200);

/// Gives how many tool calls succeeded.
pub fn over_a_stream(scenario: &Scenario) -> usize {
    let mut config = config(scenario);
    config.restartable = true;
    Application::new(scenario, ClientState::new(Instant::ZERO, config)).run()
}

pub fn over_http(scenario: &Scenario) -> usize {
    let endpoint = Endpoint::new("https://shop.example/mcp")
        .unwrap()
        .tokens_from_host();
    let endpoint = match scenario.below(2) {
        0 => endpoint,
        _ => endpoint.headers_from_host(),
    };
    Application::new(
        scenario,
        HttpState::new(Instant::ZERO, config(scenario), endpoint),
    )
    .run()
}

fn config(scenario: &Scenario) -> Config {
    let mut config = Config::default();
    let bits = scenario.below(32);
    let bit = |n: usize| bits >> n & 1 == 1;
    (config.forms, config.urls, config.sampling, config.roots) =
        (!bit(0), !bit(0) && !bit(1), !bit(2), !bit(2));
    config.log_level = bit(3).then_some(LogLevel::Info);
    config.validate_output = bit(4);
    config.limits.total_timeout = TOTAL_TIMEOUT;
    config
}

struct Call {
    /// The title that it gave the tool, if it is a tool call.
    title: Option<String>,
    /// It ends by then, not counting the time of questions. A listener has no end.
    due: Option<Instant>,
    has_short_timeout: bool,
    /// The kind of its error, and whether that says that it may have run.
    failure: Option<(ErrorKind, bool)>,
    has_ended: bool,
}

struct Application<'a, M> {
    scenario: &'a Scenario,
    server: SimulatedServer,
    machine: M,
    /// It begins with the first handshake, whose failure would leave little to simulate.
    chance_of_a_fault: f64,
    first_tools: Vec<Tool>,
    calls: BTreeMap<CallId, Call>,
    /// Each open question, and when it is answered.
    questions: BTreeMap<AskId, (Instant, Question)>,
    is_closed: bool,
    succeeded: usize,
}

fn run_of<'a>(ledger: &'a Ledger, title: &str) -> Option<&'a Run> {
    let has_title = |run: &&Run| {
        run.arguments
            .get("title")
            .is_some_and(|own| own.parse::<String>().unwrap() == title)
    };
    ledger.runs.iter().find(has_title)
}

fn is_truthful(ledger: &Ledger) -> bool {
    !ledger
        .faults
        .iter()
        .any(|fault| matches!(fault, Fault::Lie | Fault::BrokenFrame))
}

impl<'a, M: Machine> Application<'a, M> {
    fn new(scenario: &'a Scenario, machine: M) -> Self {
        let chance_of_a_fault = [0.02, 0.0, 0.06][scenario.below(3)];
        let begins_badly = scenario.below(8) == 7;
        let server = SimulatedServer::new(scenario).faults(if begins_badly {
            chance_of_a_fault
        } else {
            0.0
        });
        Self {
            first_tools: server.listed_tools(),
            scenario,
            server,
            machine,
            chance_of_a_fault,
            calls: BTreeMap::new(),
            questions: BTreeMap::new(),
            is_closed: false,
            succeeded: 0,
        }
    }

    fn run(mut self) -> usize {
        for _ in 0..MAX_ACTIONS {
            self.act();
            let pause = [0, 20, 20, 300, 300, 300, 1000, 10_000][self.scenario.below(8)];
            self.wait(Duration::from_millis(pause));
            if self.scenario.below(64) == 0 {
                break;
            }
        }
        while self
            .calls
            .values()
            .any(|call| call.due.is_some() && !call.has_ended)
        {
            self.wait(Duration::from_secs(10));
        }
        self.check_the_ledger();
        self.machine.close(self.server.now());
        self.wait(Duration::from_secs(5));
        let is_over = self.is_closed
            && self.calls.values().all(|call| call.has_ended)
            && self.questions.is_empty();
        assert!(
            is_over && self.machine.poll_timeout().is_none(),
            "something outlived the close"
        );
        self.succeeded
    }

    fn act(&mut self) {
        let now = self.server.now();
        let title = format!("book {}", self.calls.len());
        let arguments = json!({"title": title});
        let request = match self.scenario.below(24) {
            1 | 2 => Request::call_tool("lookup", arguments),
            3 => Request::list_all_tools(),
            4 => Request::list_all_tools().cache(CachePolicy::Refresh),
            5 => Request::listen(Filter::new().tools().prompts().resource("shop://books/0")),
            6 | 7 => {
                let call = self.calls.keys().rev().nth(self.scenario.below(8));
                return call
                    .into_iter()
                    .for_each(|call| self.machine.cancel(now, *call));
            }
            8 => match self.scenario.below(8) {
                0 => Request::list_all_resources(),
                1 => Request::read_resource("shop://books/0"),
                2 => Request::get_prompt("prompt0", json!({"genre": "crime"})),
                3 => Request::list_all_prompts(),
                4 => Request::complete(Reference::prompt("prompt0"), "genre", "c"),
                5 => Request::set_log_level(LogLevel::Debug),
                6 => Request::ping(),
                _ => return self.machine.notify_roots_changed(now),
            },
            _ => Request::call_tool("order", arguments),
        };
        let has_short_timeout = self.scenario.below(8) == 7;
        let timeout = if has_short_timeout {
            Duration::from_secs(2)
        } else {
            TOTAL_TIMEOUT
        };
        let call = Call {
            title: (request.method() == "tools/call").then_some(title),
            due: (request.method() != "subscriptions/listen").then_some(now + timeout),
            has_short_timeout,
            failure: None,
            has_ended: false,
        };
        self.calls.insert(
            self.machine.start(now, request.total_timeout(timeout)),
            call,
        );
    }

    /// Lets the time pass, and answers the questions that are due in it.
    fn wait(&mut self, span: Duration) {
        let end = self.server.now() + span;
        loop {
            let next_answer = self
                .questions
                .iter()
                .map(|(ask, (due, _))| (*due, *ask))
                .min()
                .filter(|(due, _)| *due <= end);
            let before = self.server.now();
            let event = self
                .machine
                .next_event(&self.server, next_answer.map_or(end, |(due, _)| due));
            self.check_deadlines(before);
            match (event, next_answer) {
                (Some(event), _) => self.observe(event),
                (None, Some((_, ask))) => self.answer(ask),
                (None, None) => return,
            }
        }
    }

    fn check_deadlines(&mut self, before: Instant) {
        let now = self.server.now();
        let held = if self.questions.is_empty() {
            Duration::ZERO
        } else {
            now - before
        };
        for due in self
            .calls
            .values_mut()
            .filter(|call| !call.has_ended)
            .filter_map(|call| call.due.as_mut())
        {
            *due += held;
            assert!(now <= *due, "a call missed its deadline");
        }
    }

    fn answer(&mut self, ask: AskId) {
        let answer = match self.questions.remove(&ask).unwrap().1 {
            _ if self.chance_of_a_fault > 0.0 && self.scenario.below(8) == 7 => {
                Err(RpcError::new(-1, "no"))
            }
            Question::Sampling(_) => Ok(Answer::Sampling(SamplingResult::new(
                "model",
                vec![Content::text("Dune")],
            ))),
            Question::Roots => Ok(Answer::Roots(vec![Root::new("file:///shop")])),
            _ => Ok(Answer::Elicit(ElicitResult::consent())),
        };
        self.machine.answer(self.server.now(), ask, answer);
    }

    fn observe(&mut self, event: Event) {
        match event {
            Event::Ready => self.server = self.server.clone().faults(self.chance_of_a_fault),
            Event::Done { call, result, .. } => self.on_done(call, result),
            Event::Progress { call, .. }
            | Event::Listening { call, .. }
            | Event::Change { call, .. } => {
                assert!(
                    !self.calls[&call].has_ended,
                    "news of a call that has ended"
                );
            }
            Event::Ask { ask, question, .. } => {
                let pause = Duration::from_millis([0, 500, 500, 100_000][self.scenario.below(4)]);
                self.questions
                    .insert(ask, (self.server.now() + pause, *question));
            }
            Event::Withdrawn(ask) => drop(self.questions.remove(&ask)),
            Event::Warning(warning) => {
                assert!(!self.server.ledger().faults.is_empty(), "{warning}")
            }
            Event::Closed(_) => assert!(
                !std::mem::replace(&mut self.is_closed, true),
                "it closed twice"
            ),
            _ => {}
        }
    }

    fn on_done(&mut self, id: CallId, result: Result<Response>) {
        let call = self.calls.get_mut(&id).unwrap();
        assert!(
            !std::mem::replace(&mut call.has_ended, true),
            "a call ended twice"
        );
        call.failure = result
            .as_ref()
            .err()
            .map(|error| (error.kind(), error.may_have_run()));
        let (call, ledger) = (&self.calls[&id], self.server.ledger());
        let run = call.title.as_ref().and_then(|title| run_of(&ledger, title));
        match result {
            Ok(Response::CallTool(result)) => {
                check_result(&ledger, run, &result);
                self.succeeded += 1;
            }
            Ok(Response::Tools(listed)) if is_truthful(&ledger) => {
                let names =
                    |tools: &[Tool]| Vec::from_iter(tools.iter().map(|tool| tool.name.clone()));
                let listed = names(&listed.tools);
                let is_whole = listed.starts_with(&names(&self.first_tools))
                    && names(&self.server.listed_tools()).starts_with(&listed);
                assert!(is_whole, "a page is lost or repeated: {listed:?}");
            }
            Ok(_) => {}
            Err(error) => self.check_error(&ledger, call, run, &error),
        }
    }

    fn check_error(&self, ledger: &Ledger, call: &Call, run: Option<&Run>, error: &Error) {
        let has_arrived = run.is_some_and(|run| run.result.is_some() && run.delivered.is_some());
        assert!(!has_arrived, "an answer that arrived is lost: {error}");
        // The machine reports the end of a call before it aborts that call's exchange.
        let is_cut_off = run.is_some_and(|run| run.was_abandoned && run.result.is_some());
        assert!(
            !is_cut_off || !is_truthful(ledger),
            "an answer is cut off early: {error}"
        );
        let is_explained = match error.kind() {
            ErrorKind::Cancelled | ErrorKind::Closed => true,
            ErrorKind::Timeout => call.has_short_timeout,
            ErrorKind::Rpc => run.is_some_and(|run| run.result.is_none()),
            _ => false,
        };
        assert!(is_explained || self.chance_of_a_fault > 0.0, "{error}");
        assert!(
            error.kind() != ErrorKind::Protocol || !ledger.faults.is_empty(),
            "{error}"
        );
    }

    fn check_the_ledger(&self) {
        let ledger = self.server.ledger();
        assert!(
            ledger.repeated_run().is_none(),
            "a tool ran twice: {:?}",
            ledger.repeated_run()
        );
        for call in self.calls.values() {
            let run = call.title.as_ref().and_then(|title| run_of(&ledger, title));
            let Some((run, (kind, may_have_run))) = run.zip(call.failure) else {
                continue;
            };
            assert!(
                may_have_run,
                "a tool ran, but its error denies that: {run:?}"
            );
            let has_given_up = matches!(
                kind,
                ErrorKind::Timeout | ErrorKind::Cancelled | ErrorKind::Unanswered
            );
            let is_cut_off = run.was_abandoned && run.result.is_some() && !has_given_up;
            assert!(
                !is_cut_off || !is_truthful(&ledger),
                "an answer is cut off: {kind:?} {run:?}"
            );
        }
    }
}

fn check_result(ledger: &Ledger, run: Option<&Run>, result: &CallToolResult) {
    let is_known = run.is_some_and(|run| run.result.is_some() && run.delivered.is_some());
    if is_known || is_truthful(ledger) {
        let own = run.and_then(|run| run.result.as_ref());
        assert_eq!(Some(result), own, "a call got another's answer");
    }
}
