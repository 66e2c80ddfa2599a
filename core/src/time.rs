use core::ops::{Add, AddAssign, Sub};
use core::time::Duration;

/// A point on the host's monotonic clock, counted from any origin that the host likes.
///
/// The standard library's `Instant` cannot be made in wasm or in a simulation; this one can.
/// Arithmetic saturates, so `Duration::MAX` is a safe way to say "never".
///
/// ```
/// # use sansmcp_core::Instant;
/// let origin = std::time::Instant::now();
/// let now = Instant::ZERO + origin.elapsed();
/// ```
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Instant {
    nanos: u64,
}

impl Instant {
    /// The origin of the clock.
    pub const ZERO: Self = Self { nanos: 0 };

    /// `None` for a time at which the arithmetic has saturated, and which so will never come.
    #[inline]
    pub(crate) fn if_reachable(self) -> Option<Self> {
        (self.nanos < u64::MAX).then_some(self)
    }
}

impl Add<Duration> for Instant {
    type Output = Self;

    #[inline]
    fn add(self, span: Duration) -> Self {
        let span = span
            .as_secs()
            .saturating_mul(1_000_000_000)
            .saturating_add(span.subsec_nanos().into());
        Self {
            nanos: self.nanos.saturating_add(span),
        }
    }
}

impl AddAssign<Duration> for Instant {
    fn add_assign(&mut self, span: Duration) {
        *self = *self + span;
    }
}

impl Sub for Instant {
    type Output = Duration;

    /// The time since `earlier`, or zero if that is later.
    #[inline]
    fn sub(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.nanos.saturating_sub(earlier.nanos))
    }
}

/// The wait before attempt number `failures + 1`: `first`, doubled each time, up to half a minute.
pub(crate) fn backoff(first: Duration, failures: u32) -> Duration {
    first
        .saturating_mul(1 << failures.saturating_sub(1).min(16))
        .min(Duration::from_secs(30))
}

/// The earlier of two deadlines, of those that there are.
#[inline]
pub(crate) fn earliest(a: Option<Instant>, b: Option<Instant>) -> Option<Instant> {
    match (a, b) {
        (Some(a), Some(b)) => Some(a.min(b)),
        _ => a.or(b),
    }
}
