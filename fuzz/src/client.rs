//! `ClientState` under sequences of operations.

use crate::ledger::{Ledger, PAUSES, Sent, config, request, response};
use crate::{fill, operations, pick, pieces};
use sansmcp_core::{ClientState, Error, ErrorKind, Instant, Transmit};

pub fn client(input: &[u8]) {
    let Some((&settings, input)) = input.split_first() else {
        return;
    };
    assert!(
        play(settings, input, 0) == play(settings, input, 1),
        "the way that the input is split matters"
    );
}

struct Run {
    client: ClientState,
    ledger: Ledger,
    now: Instant,
    /// Each frame that the current connection was given, and its request if it is one.
    frames: Vec<Option<Sent>>,
    connected: bool,
    /// The transport takes no more.
    is_full: bool,
}

impl Run {
    /// A full transport tries a frame, gives it back if it can, and then takes only what is urgent.
    fn next_transmit(&mut self) -> Option<Transmit> {
        match self.client.poll_transmit()? {
            Transmit::Frame(frame) if self.is_full => match self.client.take_back(frame) {
                Ok(()) => self.client.poll_urgent_transmit(),
                Err(frame) => Some(Transmit::Frame(frame)),
            },
            transmit => Some(transmit),
        }
    }

    fn drain(&mut self) {
        while let Some(transmit) = self.next_transmit() {
            match transmit {
                Transmit::Frame(frame) => {
                    assert!(self.connected, "a frame is sent to no connection");
                    self.frames.push(self.ledger.sent(&frame, None));
                }
                other => (self.connected, self.frames) = (other == Transmit::Restart, Vec::new()),
            }
        }
        while let Some(event) = self.client.poll_event() {
            self.ledger.event(event);
        }
    }

    fn wait(&mut self, until: Instant) {
        let mut spins = 0;
        while let Some(due) = self.client.poll_timeout().filter(|due| *due <= until) {
            spins = if due > self.now { 0 } else { spins + 1 };
            assert!(spins < 3, "a timer spins");
            self.now = self.now.max(due);
            self.client.handle_timeout(self.now);
            self.drain();
        }
        self.now = until;
    }
}

fn play(settings: u8, input: &[u8], split: u8) -> Vec<String> {
    let client = ClientState::new(Instant::ZERO, config(settings.wrapping_sub(b'0').into()));
    let mut run = Run {
        client,
        ledger: Ledger::default(),
        now: Instant::ZERO,
        frames: Vec::new(),
        connected: true,
        is_full: false,
    };
    let mut unfinished_line = Vec::new();
    for (marker, (letter, choice, payload)) in operations(input).enumerate() {
        run.drain();
        let now = run.now;
        let sent = run.ledger.recent(choice);
        let id = sent.id;
        let mut bytes = Vec::new();
        match letter {
            b's' => run
                .ledger
                .open
                .push(run.client.start(now, request(choice, marker))),
            b'c' => pick(&run.ledger.open, choice)
                .into_iter()
                .for_each(|call| run.client.cancel(now, call)),
            b'a' => run
                .ledger
                .answer(choice)
                .into_iter()
                .for_each(|(ask, answer)| run.client.answer(now, ask, answer)),
            b't' => run.wait(now + PAUSES[choice % PAUSES.len()]),
            b'w' => run.is_full = !run.is_full,
            b'q' => run.client.close(now),
            b'n' => run.client.notify_roots_changed(now),
            b'x' => {
                let unsent = (choice % 3).min(run.frames.len());
                run.frames
                    .iter()
                    .rev()
                    .take(unsent)
                    .for_each(|sent| run.ledger.did_not_run(sent.as_ref()));
                run.ledger.heard(&unfinished_line);
                run.client
                    .handle_end(now, Error::new(ErrorKind::Transport, "it exited"), unsent);
            }
            b'g' => bytes = response(&sent, payload),
            b'r' => {
                bytes = fill(
                    &[br#"{"jsonrpc":"2.0","id":#,"result":"#, payload, b"}~"].concat(),
                    id,
                )
            }
            b'e' => {
                bytes = fill(
                    &[br#"{"jsonrpc":"2.0","id":#,"error":"#, payload, b"}~"].concat(),
                    id,
                )
            }
            b'm' => {
                bytes = fill(
                    &[br#"{"jsonrpc":"2.0","method":"#, payload, b"}~"].concat(),
                    id,
                )
            }
            _ => bytes = fill(payload, id),
        }
        unfinished_line.extend(&bytes);
        if let Some(end) = unfinished_line.iter().rposition(|byte| *byte == b'\n') {
            run.ledger.heard(unfinished_line.drain(..=end).as_slice());
        }
        pieces(&bytes, split).for_each(|piece| run.client.handle_bytes(now, piece));
    }
    run.drain();
    run.client.close(run.now);
    run.drain();
    run.ledger.check_nothing_is_left();
    assert!(!run.connected && run.client.poll_timeout().is_none());
    run.ledger.trace
}
