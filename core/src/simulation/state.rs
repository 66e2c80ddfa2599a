//! A simulated server's engine with its faults, which both transports take their frames from.

use super::engine::{Engine, Message, PeerId};
use super::faults;
use super::ledger::Fault;
use super::scenario::Scenario;
use crate::prelude::*;
use crate::time::Instant;
use core::time::Duration;
use serde_json::Value;

/// The state of a server, as a test has [set it](super::SimulatedServer::set_health).
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Health {
    /// It follows the scenario.
    #[default]
    Up,
    /// It takes requests, and sends nothing until it is up again.
    Stalled,
    /// It has died, and takes no connection.
    Down,
}

/// A message as it goes out.
pub(super) struct Frame {
    pub(super) peer: PeerId,
    pub(super) within: Value,
    pub(super) is_response: bool,
    pub(super) bytes: Vec<u8>,
    pub(super) status: u16,
    /// The place in the ledger of the run whose true result it has.
    pub(super) run: Option<usize>,
}

pub(super) enum Output {
    Frame(Frame),
    /// The server dies in place of sending this.
    Death(Frame),
}

pub(super) struct State {
    pub(super) scenario: Scenario,
    pub(super) engine: Engine,
    pub(super) chance_of_a_fault: f64,
    pub(super) health: Health,
    pub(super) now: Instant,
    number: usize,
}

impl State {
    pub(super) fn new(scenario: &Scenario) -> Self {
        Self {
            number: scenario.next_server(),
            engine: Engine::new(scenario),
            scenario: scenario.clone(),
            chance_of_a_fault: 0.0,
            health: Health::Up,
            now: Instant::ZERO,
        }
    }

    pub(super) fn note(&self, mark: &str, text: impl AsRef<[u8]>) {
        self.scenario.note(
            self.now,
            self.number,
            mark,
            &String::from_utf8_lossy(text.as_ref()),
        );
    }

    pub(super) fn commit(&mut self, fault: Fault, what: &str) {
        self.engine.ledger.faults.push(fault);
        self.note("!", what);
    }

    /// Whether to die on receiving something. That is one fault of several, so it has a share of the chance.
    pub(super) fn is_unlucky(&self) -> bool {
        self.scenario.chance(self.chance_of_a_fault / 2.0)
    }

    pub(super) fn next_time(&self) -> Option<Instant> {
        self.engine
            .outbox
            .next_time()
            .filter(|_| self.health == Health::Up)
    }

    /// The next thing that is due.
    pub(super) fn poll_output(&mut self) -> Option<Output> {
        use Fault::*;
        loop {
            self.next_time()?;
            let message = self.engine.outbox.pop(self.now)?;
            if !self.scenario.chance(self.chance_of_a_fault) {
                return Some(Output::Frame(frame(message)));
            }
            match self
                .scenario
                .one_of([Lie, Death, Stall, BrokenFrame, Repeat])
            {
                Stall => self.stall(message),
                Death => return Some(Output::Death(frame(message))),
                Repeat => {
                    self.commit(Repeat, "it will send the next message again");
                    let delay = Duration::from_millis(self.scenario.one_of([1, 2000]));
                    self.engine.outbox.plan(self.now + delay, message.clone());
                    return Some(Output::Frame(frame(message)));
                }
                fault => return Some(Output::Frame(self.spoil(fault, message))),
            }
        }
    }

    fn stall(&mut self, message: Message) {
        match self.scenario.one_of([Some(90), None, Some(7200)]) {
            Some(seconds) => {
                self.commit(
                    Fault::Stall,
                    &format!("it holds a message back for {seconds} s"),
                );
                self.engine
                    .outbox
                    .plan(self.now + Duration::from_secs(seconds), message);
            }
            None => self.commit(Fault::Stall, "it never sends a message"),
        }
    }

    fn spoil(&mut self, fault: Fault, mut message: Message) -> Frame {
        if let Some(run) = message.run.take() {
            let run = &mut self.engine.ledger.runs[run];
            run.result.take_if(|_| run.delivered.is_none());
        }
        let is_response = message.is_response();
        let status = match fault {
            Fault::Lie => faults::lie(&self.scenario, &mut message.json),
            _ => 200,
        };
        let mut frame = Frame {
            status,
            is_response,
            ..frame(message)
        };
        if fault == Fault::BrokenFrame {
            faults::break_frame(&self.scenario, &mut frame.bytes);
        }
        self.commit(
            fault,
            if fault == Fault::Lie {
                "the next message is a lie"
            } else {
                "the next frame is broken"
            },
        );
        frame
    }
}

fn frame(message: Message) -> Frame {
    Frame {
        is_response: message.is_response(),
        bytes: message.json.to_string().into(),
        peer: message.peer,
        within: message.within,
        status: 200,
        run: message.run,
    }
}
