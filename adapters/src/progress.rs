//! Passes a call's progress to its callback, which must not keep the caller past the call's time.

use crate::driver::Driver;
use sansmcp_core::model::Progress;
use sansmcp_core::{CallId, Instant};
use std::time::Duration;

/// How long the callback may run once the call is overdue. The reports that are left are dropped.
const OVERTIME: Duration = Duration::from_millis(100);

pub(crate) struct Reporter<'a> {
    callback: Box<dyn FnMut(Progress) + Send + 'a>,
    due: Option<Instant>,
    overtime: Duration,
}

impl<'a> Reporter<'a> {
    pub(crate) fn new(callback: impl FnMut(Progress) + Send + 'a) -> Box<Self> {
        Box::new(Self {
            callback: Box::new(callback),
            due: None,
            overtime: Duration::ZERO,
        })
    }

    /// Takes the time by which the call is to be over.
    pub(crate) fn set_due(&mut self, due: Instant) {
        self.due = Some(due);
    }

    pub(crate) fn report(&mut self, driver: &Driver, call: CallId, progress: Progress) {
        let start = driver.clock.now();
        // A call's clock stops for questions, so one that is unfinished is not overdue.
        let is_overdue = driver.with(|state| {
            state.slots.is_given_up(call)
                || (state.slots.is_finished(call) && self.due.is_some_and(|due| due <= start))
        });
        if !is_overdue {
            (self.callback)(progress);
        } else if self.overtime < OVERTIME {
            (self.callback)(progress);
            self.overtime += driver.clock.now() - start;
        }
    }
}
