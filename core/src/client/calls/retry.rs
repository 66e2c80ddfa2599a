//! Whether to send a request again after a failure, and when.
//!
//! Its [`Fate`](crate::error::Fate) says whether it may be; this says only whether that can help.

use crate::client::link::{Cause, Failure};
use crate::error::RpcError;
use crate::time::backoff;
use core::time::Duration;

/// How often one request is sent again.
const MAX_RETRIES: u32 = 3;
const FIRST_BACKOFF: Duration = Duration::from_millis(100);
const LONGEST_POLL_BACKOFF: Duration = Duration::from_secs(2);

/// The wait after the `failures`th failure in a row of a request.
pub(super) fn delay(failure: &Failure, repeatable: bool, failures: u32) -> Option<Duration> {
    if !failure.fate.allows_resend(repeatable) || failures > MAX_RETRIES {
        return None;
    }
    match failure.cause {
        // The next connection has a backoff of its own.
        Cause::ConnectionLost => Some(Duration::ZERO),
        // Most likely a kept connection that the server had just closed.
        Cause::Interrupted if failures == 1 && failure.fate.may_have_run() => Some(Duration::ZERO),
        Cause::Interrupted => Some(backoff(FIRST_BACKOFF, failures)),
        // The caller of a tool is told, and decides for itself.
        Cause::Busy(asked) if repeatable => {
            Some(asked.map_or(backoff(FIRST_BACKOFF, failures), |asked| {
                asked.max(FIRST_BACKOFF)
            }))
        }
        Cause::Busy(_)
        | Cause::Rejected
        | Cause::NotServed
        | Cause::Unusable
        | Cause::Permanent => None,
    }
}

/// The same for a request about a task. The task goes on while its server is away, so an outage is
/// waited out for as long as the call's deadline allows.
pub(super) fn delay_for_task(failure: &Failure, failures: u32) -> Option<Duration> {
    let wait = backoff(FIRST_BACKOFF, failures).min(LONGEST_POLL_BACKOFF);
    match failure.cause {
        Cause::ConnectionLost => Some(Duration::ZERO),
        Cause::Busy(asked) => Some(asked.unwrap_or_default().max(wait)),
        Cause::Interrupted | Cause::NotServed => Some(wait),
        Cause::Rejected if failure.code() == Some(RpcError::INTERNAL_ERROR) => {
            (failures <= MAX_RETRIES).then_some(wait)
        }
        Cause::Rejected | Cause::Unusable | Cause::Permanent => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::{Error, Fate};

    const CAUSES: [Cause; 7] = [
        Cause::Rejected,
        Cause::NotServed,
        Cause::Unusable,
        Cause::Busy(None),
        Cause::Interrupted,
        Cause::ConnectionLost,
        Cause::Permanent,
    ];

    fn failure(fate: Fate, cause: Cause) -> Failure {
        Failure::new(Error::protocol("no"), fate, cause)
    }

    #[test]
    fn what_may_have_run_is_not_sent_again_for_any_cause() {
        for (fate, cause) in CAUSES
            .into_iter()
            .flat_map(|cause| [(Fate::Answered, cause), (Fate::Unknown, cause)])
        {
            assert_eq!(
                delay(&failure(fate, cause), false, 1),
                None,
                "{fate:?} {cause:?}"
            );
        }
    }

    #[test]
    fn a_read_is_tried_three_more_times_and_a_poll_without_end() {
        let busy = failure(Fate::Unknown, Cause::Busy(None));
        let waits =
            [1, 2, 3, 4].map(|failures| delay(&busy, true, failures).map(|wait| wait.as_millis()));
        assert_eq!(waits, [Some(100), Some(200), Some(400), None]);
        assert_eq!(delay_for_task(&busy, 1000), Some(LONGEST_POLL_BACKOFF));
    }
}
