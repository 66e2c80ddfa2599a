//! The decisions of one run, and its transcript.

use crate::choices::Choices;
use crate::error::{Error, Result};
use crate::model::BASE64;
use crate::prelude::*;
use crate::text::Printable;
use crate::time::Instant;
use alloc::collections::VecDeque;
use alloc::sync::Arc;
use base64::Engine;
use core::fmt;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// How the transcript's last line begins. `docs/fuzzing.md` states the format.
const REPLAY: &str = "replay 1 ";
const MAX_LINES: usize = 1000;
const MAX_LINE_CHARACTERS: usize = 400;

/// The random decisions of one run, taken from a fuzzer's bytes or from a seed. Clones share them, so several
/// servers can use one scenario.
///
/// It displays as the transcript of the run so far, whose last line [replays](Self::from_transcript) it. As a
/// parameter of `fuzz_target!`, it takes the whole input. An empty input gives the simplest possible server.
#[derive(Clone)]
pub struct Scenario(Arc<Mutex<State>>);

struct State {
    /// What it was made from, as the transcript says it.
    origin: String,
    choices: Choices,
    lines: VecDeque<String>,
    lines_dropped: usize,
    servers: usize,
}

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Scenario {
    fn new(origin: String, choices: Choices) -> Self {
        let state = State {
            origin,
            choices,
            lines: VecDeque::new(),
            lines_dropped: 0,
            servers: 0,
        };
        Self(Arc::new(Mutex::new(state)))
    }

    /// Creates a scenario from a seed, for a test that runs many seeds.
    pub fn from_seed(seed: u64) -> Self {
        Self::new(format!("seed {seed}"), Choices::from_seed(seed))
    }

    /// Creates a scenario from a fuzzer's input. Most decisions use one byte. Once the bytes run out, the input
    /// seeds the remaining decisions; if its last byte is 0, they all take the simplest choice.
    pub fn from_bytes(bytes: &[u8]) -> Self {
        Self::new(
            format!("bytes {}", BASE64.encode(bytes)),
            Choices::from_fuzzer(bytes),
        )
    }

    /// Takes the same decisions as the run that printed `transcript`. Only its last line is needed.
    ///
    /// That run repeats as long as the host, the server's settings and the release of this crate are the same.
    pub fn from_transcript(transcript: &str) -> Result<Self> {
        let lines = transcript
            .lines()
            .map(|line| line.trim_start_matches('\u{feff}').trim());
        let origin = lines
            .filter_map(|line| line.strip_prefix(REPLAY))
            .next_back();
        let read = |origin: &str| match origin.split_once(' ').unwrap_or((origin, "")) {
            ("seed", seed) => Some(Self::from_seed(seed.trim().parse().ok()?)),
            ("bytes", bytes) => Some(Self::from_bytes(&BASE64.decode(bytes.trim()).ok()?)),
            _ => None,
        };
        origin.and_then(read).ok_or_else(|| {
            Error::input(format!(
                "the transcript has no whole line `{REPLAY}seed …` or `{REPLAY}bytes …`"
            ))
        })
    }

    /// A number below `count`, for a decision of your own, such as what the user does next.
    pub fn below(&self, count: usize) -> usize {
        self.decide(|choices| choices.below(count))
    }

    pub(super) fn decide<T>(&self, decide: impl FnOnce(&mut Choices) -> T) -> T {
        decide(&mut lock(&self.0).choices)
    }

    pub(super) fn chance(&self, probability: f64) -> bool {
        self.decide(|choices| choices.chance(probability))
    }

    pub(super) fn one_of<T: Clone, const N: usize>(&self, among: [T; N]) -> T {
        self.decide(|choices| choices.one_of(among))
    }

    /// Adds a line to the transcript. `mark` is an arrow for what is sent, and `!` for a fault.
    pub(super) fn note(&self, now: Instant, server: usize, mark: &str, text: &str) {
        let seconds = (now - Instant::ZERO).as_secs_f64();
        let text = text.trim_end();
        let cut = text.char_indices().nth(MAX_LINE_CHARACTERS);
        let (start, dots) = cut.map_or((text, ""), |(at, _)| (&text[..at], "…"));
        let mut state = lock(&self.0);
        state.lines.push_back(format!(
            "{seconds:9.3} s  server {server} {mark:3} {}{dots}",
            start.replace('\n', "\\n")
        ));
        if state.lines.len() > MAX_LINES {
            state.lines.pop_front();
            state.lines_dropped += 1;
        }
    }

    /// Gives a new server its number in the transcript.
    pub(super) fn next_server(&self) -> usize {
        let mut state = lock(&self.0);
        state.servers += 1;
        state.servers
    }
}

impl fmt::Display for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A panic hook may print this while the panicking thread holds the lock.
        let Ok(state) = self.0.try_lock() else {
            return f.write_str("(the transcript is in use)");
        };
        if state.lines_dropped > 0 {
            writeln!(f, "({} earlier lines are left out)", state.lines_dropped)?;
        }
        for line in &state.lines {
            writeln!(f, "{}", Printable(line))?;
        }
        write!(f, "{REPLAY}{}", state.origin)
    }
}

impl fmt::Debug for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl<'a> arbitrary::Arbitrary<'a> for Scenario {
    fn arbitrary(input: &mut arbitrary::Unstructured<'a>) -> arbitrary::Result<Self> {
        <&[u8]>::arbitrary(input).map(Self::from_bytes)
    }

    fn arbitrary_take_rest(input: arbitrary::Unstructured<'a>) -> arbitrary::Result<Self> {
        Ok(Self::from_bytes(input.take_rest()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decisions(scenario: &Scenario) -> [usize; 3] {
        [(); 3].map(|()| scenario.below(200))
    }

    #[test]
    fn a_transcript_replays_however_it_was_pasted() {
        for scenario in [
            Scenario::from_seed(7),
            Scenario::from_bytes(&[1, 2]),
            Scenario::from_bytes(&[]),
        ] {
            let taken = decisions(&scenario);
            scenario.note(Instant::ZERO, 1, "<--", "a\nreplay 1 seed 9");
            let pasted = format!(
                "\u{feff}panicked\r\n  {}\r\nnote: more\r\n",
                scenario.to_string().replace('\n', "\r\n  ")
            );
            assert_eq!(
                decisions(&Scenario::from_transcript(&pasted).unwrap()),
                taken
            );
        }
        assert!(Scenario::from_transcript("replay 2 seed 7").is_err());
    }

    #[test]
    fn version_1_is_read() {
        assert_eq!(
            decisions(&Scenario::from_transcript("replay 1 bytes AQID").unwrap()),
            [1, 2, 3]
        );
    }
}
