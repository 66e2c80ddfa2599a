//! A legacy subprocess does not say which call a question is of, so a command that has answers goes alone.

use crate::sync::lock;
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

/// A call that was given up may go on, and is taken to be able to ask for so long.
const AFTERMATH: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Turns(Mutex<State>);

#[derive(Default)]
struct State {
    calls: usize,
    is_exclusive: bool,
    last_given_up: Option<Instant>,
}

/// Dropping one that is not answered counts as giving its call up.
pub struct Turn<'a> {
    turns: &'a Turns,
    pub is_answered: bool,
}

impl Turns {
    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.0)
    }

    /// One that waits to be alone holds up no other.
    pub fn try_take(&self, must_be_alone: bool, now: Instant) -> Option<Turn<'_>> {
        let mut state = self.state();
        let is_quiet = state.calls == 0
            && state
                .last_given_up
                .is_none_or(|then| now >= then + AFTERMATH);
        if state.is_exclusive || (must_be_alone && !is_quiet) {
            return None;
        }
        (state.calls, state.is_exclusive) = (state.calls + 1, must_be_alone);
        Some(Turn {
            turns: self,
            is_answered: false,
        })
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let mut state = self.turns.state();
        (state.calls, state.is_exclusive) = (state.calls - 1, false);
        if !self.is_answered {
            state.last_given_up = Some(Instant::now());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn answers_wait_for_other_calls_and_for_what_one_that_was_given_up_may_ask() {
        let (turns, now) = (Turns::default(), Instant::now());
        let mut plain = turns.try_take(false, now).unwrap();
        assert!(turns.try_take(true, now).is_none());
        turns.try_take(false, now).unwrap().is_answered = true;
        plain.is_answered = true;
        drop(plain);
        let alone = turns.try_take(true, now).unwrap();
        assert!(turns.try_take(false, now).is_none());
        drop(alone);
        assert!(turns.try_take(true, now).is_none());
        assert!(turns.try_take(true, Instant::now() + AFTERMATH).is_some());
    }
}
