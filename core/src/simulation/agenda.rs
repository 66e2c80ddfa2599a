use crate::time::Instant;
use alloc::collections::BTreeMap;

/// What is to happen, in the order of its times and then of its planning.
pub(super) struct Agenda<T> {
    entries: BTreeMap<(Instant, u64), T>,
    planned: u64,
}

impl<T> Default for Agenda<T> {
    fn default() -> Self {
        Self {
            entries: BTreeMap::new(),
            planned: 0,
        }
    }
}

impl<T> Agenda<T> {
    pub(super) fn plan(&mut self, at: Instant, entry: T) {
        self.planned += 1;
        self.entries.insert((at, self.planned), entry);
    }

    pub(super) fn next_time(&self) -> Option<Instant> {
        self.entries.keys().next().map(|(at, _)| *at)
    }

    pub(super) fn pop(&mut self, now: Instant) -> Option<T> {
        let first = self
            .entries
            .first_entry()
            .filter(|entry| entry.key().0 <= now);
        first.map(|entry| entry.remove())
    }

    pub(super) fn remove_if(&mut self, is_void: impl Fn(&T) -> bool) {
        self.entries.retain(|_, entry| !is_void(entry));
    }
}
