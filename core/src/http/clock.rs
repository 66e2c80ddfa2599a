//! The machine's own time, which stands still while a person signs in.

use crate::time::Instant;
use core::time::Duration;

#[derive(Default)]
pub(super) struct Clock {
    /// How far it is behind the host's.
    behind: Duration,
    stopped_at: Option<Instant>,
}

impl Clock {
    #[inline]
    pub(super) fn now(&self, host: Instant) -> Instant {
        self.stopped_at
            .unwrap_or_else(|| Instant::ZERO + (host - (Instant::ZERO + self.behind)))
    }

    /// The host's time at which the clock would show `own`, had it not been stopped.
    #[inline]
    pub(super) fn host_time(&self, own: Instant) -> Instant {
        own + self.behind
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.stopped_at.is_some()
    }

    pub(super) fn stop(&mut self, host: Instant) {
        self.stopped_at = Some(self.now(host));
    }

    #[inline]
    pub(super) fn resume(&mut self, host: Instant) {
        if let Some(stopped_at) = self.stopped_at.take() {
            self.behind = host - stopped_at;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_goes_on_from_where_it_was_stopped() {
        let at = |seconds| Instant::ZERO + Duration::from_secs(seconds);
        let mut clock = Clock::default();
        clock.stop(at(1));
        clock.stop(at(5));
        assert_eq!(clock.now(at(9)), at(1));
        clock.resume(at(10));
        assert_eq!((clock.now(at(12)), clock.host_time(at(3))), (at(3), at(12)));
    }
}
