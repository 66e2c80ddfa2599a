use super::*;
use crate::client::link::Cause;
use crate::client::response::Shape;
use crate::client::version::Basis;
use crate::error::{ErrorKind, Fate};
use crate::model::ProtocolVersion::{self, V2025_11_25, V2026_07_28};

const SECOND: Duration = Duration::from_secs(1);
const MODERN_TASK: &str =
    r#"{"resultType":"task","taskId":"t","status":"working","pollIntervalMs":1000}"#;

/// One call, with the rest of the client played by hand.
struct Lone {
    calls: Calls,
    id: CallId,
    now: Instant,
    request: RequestId,
}

impl Lone {
    fn sent(request: Request, terms: Terms) -> Self {
        let mut calls = Calls::new(Limits::default(), false);
        let id = calls.start(Instant::ZERO, request, Owner::Application);
        let mut lone = Self {
            calls,
            id,
            now: Instant::ZERO,
            request: RequestId(0),
        };
        lone.send(terms).unwrap();
        lone
    }

    fn tool(version: ProtocolVersion) -> Self {
        Self::sent(Request::call_tool("a", ()), Terms::of(version))
    }

    fn effects(&mut self) -> Vec<Effect> {
        core::iter::from_fn(|| self.calls.poll_effect()).collect()
    }

    /// Sends the request that the call must be ready for, and gives its method.
    #[track_caller]
    fn send(&mut self, terms: Terms) -> Option<String> {
        assert!(
            matches!(self.effects().last(), Some(Effect::Advance(_))),
            "the call is not ready"
        );
        self.request.0 += 1;
        let call = self.calls.send(self.now, self.id, self.request, terms)?;
        Some(call.params(true).signature.method.into())
    }

    fn reply(&mut self, result: &str) {
        let shape: Shape = self
            .calls
            .get(self.id)
            .unwrap()
            .params(true)
            .signature
            .shape;
        let (response, notes) = shape.salvage(result, 9).unwrap();
        self.calls.on_reply(
            self.now,
            self.id,
            self.request,
            Reply {
                response,
                notes,
                bytes: 0,
            },
        );
    }

    fn fail(&mut self, error: impl Into<Error>, fate: Fate, cause: Cause) {
        self.calls
            .on_failure(self.now, self.id, Failure::new(error.into(), fate, cause));
    }

    /// Goes from timer to timer, until one has an effect.
    fn wait(&mut self) {
        while self.calls.effects.is_empty() {
            self.now = self.calls.due().unwrap();
            self.calls.handle_timeout(self.now);
        }
    }

    #[track_caller]
    fn error(&mut self) -> Error {
        match self.effects().pop() {
            Some(Effect::Ended(ended)) => ended.result.unwrap_err(),
            other => panic!("it has not ended with that: {other:?}"),
        }
    }
}

#[test]
fn an_attempt_that_may_have_run_is_not_forgotten_by_a_later_one() {
    let mut lone = Lone::sent(
        Request::call_tool("a", ()).repeatable(),
        Terms::of(V2026_07_28),
    );
    lone.fail(Error::protocol("reset"), Fate::Unknown, Cause::Interrupted);
    lone.send(Terms::of(V2026_07_28));
    lone.fail(Error::protocol("denied"), Fate::Refused, Cause::Permanent);
    assert!(lone.error().may_have_run());
}

#[test]
fn an_objection_to_the_terms_counts_only_if_the_terms_then_change() {
    let terms = |version, value: &str| Terms {
        mirrored: Some(vec![("A".into(), value.into())]),
        ..Terms::of(version)
    };
    for (code, changed) in [
        (-32020, terms(V2026_07_28, "new")),
        (
            -32022,
            Terms {
                basis: Basis::LegacyOnly,
                ..Terms::of(V2025_11_25)
            },
        ),
    ] {
        let refused = || {
            let mut lone = Lone::sent(Request::call_tool("a", ()), terms(V2026_07_28, "old"));
            lone.fail(RpcError::new(code, "no"), Fate::Answered, Cause::Rejected);
            lone
        };
        // The second is a fallback after a probe that merely failed.
        for unproven in [terms(V2026_07_28, "old"), Terms::of(V2025_11_25)] {
            let mut lone = refused();
            assert_eq!(lone.send(unproven), None);
            assert!(lone.error().may_have_run());
        }

        let mut lone = refused();
        assert_eq!(lone.send(changed).as_deref(), Some("tools/call"));
        lone.fail(Error::protocol("denied"), Fate::Refused, Cause::Permanent);
        assert!(!lone.error().may_have_run());
    }
}

#[test]
fn a_task_is_polled_through_an_outage_and_then_left_to_be_resumed() {
    let mut lone = Lone::tool(V2026_07_28);
    lone.reply(MODERN_TASK);
    while lone.calls.len() == 1 {
        lone.wait();
        assert_eq!(
            lone.send(Terms::of(V2026_07_28)).as_deref(),
            Some("tasks/get")
        );
        lone.fail(
            Error::protocol("restarting"),
            Fate::Unknown,
            Cause::NotServed,
        );
    }
    let error = lone.error();
    assert!(lone.now > Instant::ZERO + 58 * SECOND && error.may_have_run());
    assert!(error.task_id() == Some("t") && error.to_string().contains("`t`"));
}

#[test]
fn a_poll_that_hangs_is_made_again_once() {
    let mut lone = Lone::tool(V2026_07_28);
    lone.reply(MODERN_TASK);
    lone.wait();
    lone.send(Terms::of(V2026_07_28));
    lone.wait();
    assert!(matches!(lone.calls.effects[0], Effect::Withdraw(request) if request == lone.request));
    lone.send(Terms::of(V2026_07_28));
    lone.wait();
    assert_eq!(
        (lone.error().kind(), lone.now),
        (ErrorKind::Timeout, Instant::ZERO + 61 * SECOND)
    );
}

#[test]
fn a_legacy_task_that_works_on_after_its_question_outlives_the_timeout() {
    let mut lone = Lone::sent(
        Request::call_tool("a", ()),
        Terms {
            as_task: true,
            ..Terms::of(V2025_11_25)
        },
    );
    lone.reply(r#"{"task":{"taskId":"t","status":"input_required"}}"#);
    while lone.now < Instant::ZERO + 200 * SECOND {
        assert_eq!(
            lone.send(Terms::of(V2025_11_25)).as_deref(),
            Some("tasks/result")
        );
        lone.wait();
        assert_eq!(
            lone.send(Terms::of(V2025_11_25)).as_deref(),
            Some("tasks/get")
        );
        lone.reply(r#"{"taskId":"t","status":"input_required"}"#);
    }
    lone.send(Terms::of(V2025_11_25));
    lone.fail(
        RpcError::new(-32603, "it broke"),
        Fate::Answered,
        Cause::Rejected,
    );
    assert_eq!(lone.error().rpc().unwrap().message, "it broke");
}

#[test]
fn a_failed_handshake_ends_only_the_calls_that_waited_for_it() {
    let mut lone = Lone::tool(V2025_11_25);
    let waiting = lone
        .calls
        .start(lone.now, Request::ping(), Owner::Application);
    lone.calls.fail_queued(&Error::protocol("refused"));
    lone.calls.on_disconnect(&Error::protocol("refused"), true);
    assert!(lone.calls.get(waiting).is_none() && lone.calls.get(lone.id).is_some());
}
