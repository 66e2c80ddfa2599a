//! Handshake fallback: one attempt to agree on a revision, from the probe down to the oldest.
//!
//! 2026-07-28, "Backward Compatibility" of stdio and of Streamable HTTP. In order:
//!
//! 1. Probe with `server/discover`. A result, or an error that only a modern server has, decides.
//! 2. After any other refusal, or after silence, send `initialize`. On a byte stream its answer
//!    decides, since a server may keep to the era that it last agreed to. Over HTTP a silent server
//!    may only be waking, so the probe's answer is still preferred.
//! 3. If that is refused too, probe once more where the server may be modern after all.
//! 4. Start a subprocess afresh and spare it the probe, which kills some and breaks others.
//! 5. Propose each older revision, for servers that refuse instead of making a counter-offer.
//!
//! Each method takes one thing that happened, and gives a [`Verdict`] on what to do.

use super::config::Config;
use super::event::Connection;
use super::link::{Cause, Failure};
use super::version::{Common, Mode, offered_in};
use crate::error::{Error, ErrorKind, Fate, RpcError};
use crate::model::{DiscoverResult, InitializeResult, ProtocolVersion, method};
use crate::prelude::*;
use crate::time::{Instant, earliest};
use core::mem;
use core::time::Duration;

/// Some servers hang on the probe and exit on the next line; a second probe brings that out.
const PROBE_AGAIN: Duration = Duration::from_secs(1);
/// How long a request is waited for that the server may never answer.
const PATIENCE: Duration = Duration::from_secs(5);
const SHORTEST_REST: Duration = Duration::from_millis(100);
/// How often a request is repeated after a passing failure, or with a revision that was offered.
const MAX_RETRIES: u8 = 3;

pub(super) struct Handshake {
    mode: Mode,
    over_http: bool,
    limit: Duration,
    deadline: Instant,
    step: Step,
    retries: u8,
    restart: Restart,
    /// The running server has been sent a probe.
    has_probed: bool,
    probes_out: u8,
    /// The server has turned the modern era down, and not merely failed on the probe or ignored it.
    is_legacy_only: bool,
    /// It has gone back from `initialize` to the probe, which it does only once.
    has_returned: bool,
    /// An answer to the probe that came while `initialize` was out.
    late_discovery: Option<Decoded<DiscoverResult>>,
    /// The refusal that says most, to be reported if all else fails too.
    refusal: Option<Error>,
}

/// A result, with what was forgiven in decoding it.
pub(super) type Decoded<T> = (T, Vec<String>);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Restart {
    Impossible,
    Possible,
    Done,
}

enum Step {
    Probing {
        version: ProtocolVersion,
        again: Option<Instant>,
        give_up: Option<Instant>,
        otherwise: Otherwise,
    },
    Initializing {
        version: ProtocolVersion,
        give_up: Option<Instant>,
    },
    /// The server is busy. It is probed with this revision, or proposed it, at `until`.
    Resting {
        version: ProtocolVersion,
        until: Instant,
    },
    /// `initialize` has succeeded over HTTP, but the server is awake now and may yet answer the probe.
    AwaitingProbe {
        until: Instant,
        legacy: Box<Agreement>,
    },
    Over,
}

/// What to do if a probe leads nowhere.
enum Otherwise {
    Initialize,
    /// Go on from this refusal of this proposal.
    Resume(ProtocolVersion, Failure),
    /// Report the probe's failure: the server is known to be modern, or must be.
    Fail,
}

#[derive(Debug)]
#[must_use]
pub(super) enum Verdict {
    Wait,
    Probe(ProtocolVersion),
    Initialize(ProtocolVersion),
    /// Start the server again, and then propose this revision.
    Restart(ProtocolVersion),
    Agreed(Box<Agreement>),
    Failed(Error),
}

#[derive(Debug)]
pub(super) struct Agreement {
    pub(super) connection: Connection,
    /// What was forgiven in the result that it rests on.
    pub(super) notes: Vec<String>,
    /// The server has turned the modern era down.
    pub(super) is_legacy_only: bool,
}

impl Handshake {
    /// `was_legacy` spares the probe to a server that was legacy before it went away.
    pub(super) fn begin(
        now: Instant,
        config: &Config,
        over_http: bool,
        was_legacy: bool,
    ) -> (Self, Verdict) {
        let limit = config.limits.connect_timeout;
        let mut handshake = Self {
            mode: config.mode,
            over_http,
            limit,
            deadline: now + limit,
            step: Step::Over,
            retries: 0,
            restart: if config.restartable && !over_http {
                Restart::Possible
            } else {
                Restart::Impossible
            },
            has_probed: false,
            probes_out: 0,
            is_legacy_only: false,
            has_returned: false,
            late_discovery: None,
            refusal: None,
        };
        let verdict = match config.mode.newest_modern().filter(|_| !was_legacy) {
            Some(version) => handshake.probe(now, version),
            None => handshake.initialize(
                config
                    .mode
                    .newest_legacy()
                    .unwrap_or(ProtocolVersion::NEWEST_LEGACY),
            ),
        };
        (handshake, verdict)
    }

    pub(super) fn on_discovery(
        &mut self,
        now: Instant,
        (discovery, notes): Decoded<DiscoverResult>,
    ) -> Verdict {
        self.probes_out = self.probes_out.saturating_sub(1);
        let Common { modern, legacy } = self.mode.common(&discovery.supported_versions);
        self.is_legacy_only = modern.is_none();
        match (&self.step, modern, legacy) {
            (Step::Initializing { .. }, ..) if !self.over_http || modern.is_none() => {
                self.late_discovery = Some((discovery, notes));
                Verdict::Wait
            }
            (_, Some(version), _) => Verdict::Agreed(Agreement::modern(version, discovery, notes)),
            (Step::Probing { .. }, None, Some(version)) if !self.has_returned => {
                self.initialize(version)
            }
            _ => {
                let why = self
                    .mode
                    .none_in_common(&discovery.supported_versions, None);
                self.give_up_probe(now, why)
            }
        }
    }

    pub(super) fn on_probe_failure(&mut self, now: Instant, failure: Failure) -> Verdict {
        self.probes_out = self.probes_out.saturating_sub(1);
        let Step::Probing { version, .. } = self.step else {
            return self.give_up_probe(now, failure.error);
        };
        if let Some(verdict) = self.on_transport_failure(now, version, &failure) {
            return verdict;
        }
        let offered = offered_in(&failure.error);
        let Common { modern, legacy } = self.mode.common(&offered);
        let is_objection =
            failure.cause == Cause::Rejected && failure.code() != Some(RpcError::INTERNAL_ERROR);
        self.is_legacy_only = modern.is_none() && (is_objection || failure.fate == Fate::Refused);
        match (modern, legacy) {
            (Some(version), _) if self.spend_retry() => self.probe(now, version),
            (_, Some(version)) if !self.has_returned => self.initialize(version),
            (None, _) if !offered.is_empty() => {
                Verdict::Failed(self.mode.none_in_common(&offered, Some(failure.error)))
            }
            // A server that refuses our revision and names no other may still have a legacy one.
            (None, _) if failure.code() == Some(RpcError::UNSUPPORTED_PROTOCOL_VERSION) => {
                self.give_up_probe(now, refused(failure.error))
            }
            _ if failure.is_modern() => Verdict::Failed(refused(failure.error)),
            _ => self.give_up_probe(now, failure.error),
        }
    }

    pub(super) fn on_initialized(
        &mut self,
        now: Instant,
        (result, mut notes): Decoded<InitializeResult>,
    ) -> Verdict {
        let Step::Initializing {
            version: proposed, ..
        } = self.step
        else {
            return Verdict::Wait;
        };
        let InitializeResult {
            protocol_version,
            server_info,
            capabilities,
            instructions,
            ..
        } = result;
        let (protocol_version, note) = match self.mode.accept(proposed, protocol_version) {
            Ok(accepted) => accepted,
            Err(error) => return Verdict::Failed(error),
        };
        notes.extend(note);
        notes.extend(
            server_info
                .is_none()
                .then(|| "the result has no `serverInfo`".into()),
        );
        let connection = Connection {
            protocol_version,
            server_info,
            capabilities,
            instructions,
            discovery: None,
        };
        let mut legacy = Agreement::new(connection, method::INITIALIZE, notes);
        legacy.is_legacy_only = self.is_legacy_only;
        if self.over_http && self.probes_out > 0 && !self.has_returned {
            self.step = Step::AwaitingProbe {
                until: now + PATIENCE,
                legacy,
            };
            return Verdict::Wait;
        }
        Verdict::Agreed(legacy)
    }

    pub(super) fn on_initialize_failure(&mut self, now: Instant, failure: Failure) -> Verdict {
        let Step::Initializing {
            version: proposed, ..
        } = self.step
        else {
            return Verdict::Wait;
        };
        if let Some(verdict) = self.on_transport_failure(now, proposed, &failure) {
            return verdict;
        }
        let offered = match self.late_discovery.take() {
            Some((discovery, notes)) => {
                match self.mode.common(&discovery.supported_versions).modern {
                    Some(version) => {
                        return Verdict::Agreed(Agreement::modern(version, discovery, notes));
                    }
                    None => discovery.supported_versions,
                }
            }
            None => offered_in(&failure.error),
        };
        let Common { modern, legacy } = self.mode.common(&offered);
        let is_untested =
            self.probes_out > 0 || (!self.has_probed && self.restart != Restart::Done);
        match (modern, legacy, self.mode.newest_modern()) {
            (Some(version), ..) if !self.has_returned => {
                self.return_to_probe(version, None, Otherwise::Fail)
            }
            (_, Some(version), _) if version != proposed && self.spend_retry() => {
                self.initialize(version)
            }
            _ if !offered.is_empty() => {
                Verdict::Failed(self.mode.none_in_common(&offered, Some(failure.error)))
            }
            (.., Some(version)) if is_untested && !self.has_returned => {
                // A server that ignored the first probes may well ignore this one.
                let patience = if self.over_http {
                    PATIENCE
                } else {
                    PROBE_AGAIN
                };
                self.return_to_probe(
                    version,
                    Some(now + patience),
                    Otherwise::Resume(proposed, failure),
                )
            }
            _ => self.fall_back_further(now, proposed, failure),
        }
    }

    /// The server has exited, or its stream has ended.
    pub(super) fn on_connection_lost(&mut self, why: Error) -> Verdict {
        let legacy = match self.step {
            Step::Initializing { version, .. } => Some(version),
            _ => self.mode.newest_legacy(),
        };
        match (
            legacy.filter(|_| self.has_probed && !self.over_http),
            self.restart,
        ) {
            (Some(version), Restart::Possible) => self.restart(version),
            (Some(_), Restart::Impossible) if self.refusal.is_none() => {
                Verdict::Failed(why.context(
                    "cannot connect (if the server fails on the `server/discover` probe, use legacy mode)",
                ))
            }
            _ => self.fail(why.context("cannot connect")),
        }
    }

    pub(super) fn due(&self) -> Instant {
        let step = match self.step {
            Step::Probing { again, give_up, .. } => earliest(again, give_up),
            Step::Initializing { give_up, .. } => give_up,
            Step::Resting { until, .. } | Step::AwaitingProbe { until, .. } => Some(until),
            Step::Over => None,
        };
        step.map_or(self.deadline, |due| due.min(self.deadline))
    }

    pub(super) fn handle_timeout(&mut self, now: Instant) -> Verdict {
        let silence = |what: &str| Error::new(ErrorKind::Timeout, what);
        if now < self.due() {
            return Verdict::Wait;
        }
        match &mut self.step {
            Step::AwaitingProbe { .. } => {
                self.give_up_probe(now, silence("the probe was not answered"))
            }
            _ if now >= self.deadline => {
                let limit = self.limit;
                self.fail(silence(&format!(
                    "connecting timed out: no answer within {limit:?} (`connect_timeout`)"
                )))
            }
            Step::Probing {
                version,
                again,
                give_up,
                ..
            } if give_up.is_none_or(|give_up| now < give_up) => {
                *again = None;
                self.probes_out += 1;
                Verdict::Probe(*version)
            }
            Step::Probing { .. } => self.give_up_probe(now, silence("the probe was not answered")),
            &mut Step::Resting { version, .. } if version.is_modern() => self.probe(now, version),
            &mut Step::Resting { version, .. } => self.initialize(version),
            Step::Initializing { .. } | Step::Over => {
                self.fail(silence("the handshake was not answered"))
            }
        }
    }

    fn probe(&mut self, now: Instant, version: ProtocolVersion) -> Verdict {
        let may_fall_back = self.mode.newest_legacy().is_some() && !self.has_returned;
        let again = (!self.over_http && !self.has_returned).then(|| now + PROBE_AGAIN);
        let otherwise = if may_fall_back {
            Otherwise::Initialize
        } else {
            Otherwise::Fail
        };
        self.send_probe(
            version,
            again,
            may_fall_back.then(|| now + PATIENCE),
            otherwise,
        )
    }

    fn return_to_probe(
        &mut self,
        version: ProtocolVersion,
        give_up: Option<Instant>,
        otherwise: Otherwise,
    ) -> Verdict {
        self.has_returned = true;
        self.send_probe(version, None, give_up, otherwise)
    }

    fn send_probe(
        &mut self,
        version: ProtocolVersion,
        again: Option<Instant>,
        give_up: Option<Instant>,
        otherwise: Otherwise,
    ) -> Verdict {
        self.step = Step::Probing {
            version,
            again,
            give_up,
            otherwise,
        };
        self.has_probed = true;
        self.probes_out += 1;
        Verdict::Probe(version)
    }

    fn give_up_probe(&mut self, now: Instant, why: Error) -> Verdict {
        match (
            mem::replace(&mut self.step, Step::Over),
            self.mode.newest_legacy(),
        ) {
            (Step::AwaitingProbe { legacy, .. }, _) => Verdict::Agreed(legacy),
            (
                Step::Probing {
                    otherwise: Otherwise::Initialize,
                    ..
                },
                Some(version),
            ) => {
                // Most refusals say no more than "no such method".
                self.refusal = Some(why).filter(|why| why.kind() == ErrorKind::Negotiation);
                self.initialize(version)
            }
            (
                Step::Probing {
                    otherwise: Otherwise::Resume(proposed, failure),
                    ..
                },
                _,
            ) => self.fall_back_further(now, proposed, failure),
            (Step::Probing { .. }, _) => Verdict::Failed(refused(why)),
            // It had been given up already.
            (step, _) => {
                self.step = step;
                Verdict::Wait
            }
        }
    }

    fn initialize(&mut self, version: ProtocolVersion) -> Verdict {
        self.step = Step::Initializing {
            version,
            give_up: None,
        };
        Verdict::Initialize(version)
    }

    /// `proposed` was refused, and the server has named nothing else.
    fn fall_back_further(
        &mut self,
        now: Instant,
        proposed: ProtocolVersion,
        failure: Failure,
    ) -> Verdict {
        let objects_to_version = failure.objects_to_version();
        if self.restart == Restart::Possible && self.has_probed && !objects_to_version {
            return self.restart(proposed);
        }
        let may_help = objects_to_version || failure.cause == Cause::Rejected;
        let refusal = self
            .refusal
            .take()
            .unwrap_or_else(|| refused(failure.error));
        let Some(version) = self.mode.older_than(proposed).filter(|_| may_help) else {
            return Verdict::Failed(refusal);
        };
        self.refusal = Some(refusal);
        self.step = Step::Initializing {
            version,
            give_up: Some(now + PATIENCE),
        };
        Verdict::Initialize(version)
    }

    fn restart(&mut self, version: ProtocolVersion) -> Verdict {
        self.restart = Restart::Done;
        self.has_probed = false;
        self.probes_out = 0;
        self.has_returned = false;
        self.late_discovery = None;
        self.step = Step::Initializing {
            version,
            give_up: None,
        };
        Verdict::Restart(version)
    }

    /// Deals with a failure that says nothing about the era, if this is one.
    fn on_transport_failure(
        &mut self,
        now: Instant,
        version: ProtocolVersion,
        failure: &Failure,
    ) -> Option<Verdict> {
        let rest = match (failure.cause, failure.fate) {
            (Cause::Permanent | Cause::ConnectionLost, _) | (Cause::Interrupted, Fate::Unsent) => {
                None
            }
            (Cause::Busy(asked), _) => Some(asked.unwrap_or(2 * SHORTEST_REST).max(SHORTEST_REST)),
            // Some servers drop the connection for a method that they do not know.
            (Cause::Interrupted, _) if !version.is_modern() => Some(SHORTEST_REST),
            _ => return None,
        };
        if let Some(until) = rest
            .map(|rest| now + rest)
            .filter(|until| *until < self.deadline && self.spend_retry())
        {
            self.step = Step::Resting { version, until };
            return Some(Verdict::Wait);
        }
        // A gateway says this of such a server.
        (failure.cause != Cause::Busy(None)).then(|| Verdict::Failed(failure.error.clone()))
    }

    fn spend_retry(&mut self) -> bool {
        self.retries = self.retries.saturating_add(1);
        self.retries <= MAX_RETRIES
    }

    fn fail(&mut self, why: Error) -> Verdict {
        Verdict::Failed(self.refusal.take().unwrap_or(why))
    }
}

impl Agreement {
    fn new(connection: Connection, method: &str, notes: Vec<String>) -> Box<Self> {
        let notes = notes
            .iter()
            .map(|note| format!("{method}: {note}"))
            .collect();
        Box::new(Self {
            connection,
            notes,
            is_legacy_only: false,
        })
    }

    pub(super) fn modern(
        protocol_version: ProtocolVersion,
        discovery: DiscoverResult,
        notes: Vec<String>,
    ) -> Box<Self> {
        let connection = Connection {
            protocol_version,
            server_info: discovery.server_info(),
            capabilities: discovery.capabilities.clone(),
            instructions: discovery.instructions.clone(),
            discovery: Some(discovery),
        };
        Self::new(connection, method::DISCOVER, notes)
    }
}

/// The server's last word, as the failure of the handshake.
fn refused(error: Error) -> Error {
    match error.kind() {
        ErrorKind::Negotiation => error,
        ErrorKind::Rpc => error
            .with_kind(ErrorKind::Negotiation)
            .context("cannot negotiate"),
        _ if error.http_status() == Some(404) => {
            error.context("cannot negotiate (check the URL's path, which is often `/mcp`)")
        }
        _ => error.context("cannot negotiate"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use ProtocolVersion::*;
    use serde_json::json;

    const NOW: Instant = Instant::ZERO;

    fn probing(over_http: bool) -> Handshake {
        let config = Config {
            restartable: true,
            ..Config::default()
        };
        let (handshake, verdict) = Handshake::begin(NOW, &config, over_http, false);
        assert!(matches!(verdict, Verdict::Probe(V2026_07_28)));
        handshake
    }

    fn initializing(over_http: bool) -> Handshake {
        let mut handshake = probing(over_http);
        let verdict = handshake.on_probe_failure(NOW, refusal(-32601, "no such method"));
        assert!(matches!(verdict, Verdict::Initialize(V2025_11_25)));
        handshake
    }

    fn refusal(code: i64, message: &str) -> Failure {
        Failure::new(
            RpcError::new(code, message).into(),
            Fate::Answered,
            Cause::Rejected,
        )
    }

    fn discovery() -> Decoded<DiscoverResult> {
        (
            DiscoverResult {
                supported_versions: vec![V2026_07_28.to_string()],
                ..Default::default()
            },
            Vec::new(),
        )
    }

    fn initialized() -> Decoded<InitializeResult> {
        (
            InitializeResult {
                protocol_version: V2025_11_25.to_string(),
                ..Default::default()
            },
            Vec::new(),
        )
    }

    #[track_caller]
    fn agreed(verdict: Verdict) -> ProtocolVersion {
        let Verdict::Agreed(agreement) = verdict else {
            panic!("{verdict:?}")
        };
        agreement.connection.protocol_version
    }

    #[track_caller]
    fn failed(verdict: Verdict) -> String {
        let Verdict::Failed(error) = verdict else {
            panic!("{verdict:?}")
        };
        error.to_string()
    }

    #[test]
    fn older_revisions_are_proposed_in_turn_and_the_first_refusal_is_reported() {
        let mut handshake = initializing(true);
        for (older, words) in [
            (V2025_06_18, "first"),
            (V2025_03_26, "second"),
            (V2024_11_05, "third"),
        ] {
            let verdict = handshake.on_initialize_failure(NOW, refusal(-32603, words));
            assert!(matches!(verdict, Verdict::Initialize(version) if version == older));
        }
        assert!(
            failed(handshake.on_initialize_failure(NOW, refusal(-32603, "last"))).contains("first")
        );
    }

    #[test]
    fn a_server_that_ignores_a_second_proposal_is_not_waited_for_long() {
        let mut handshake = initializing(true);
        drop(handshake.on_initialize_failure(NOW, refusal(-32603, "first")));
        assert!(failed(handshake.handle_timeout(NOW + PATIENCE)).contains("first"));
    }

    #[test]
    fn an_error_that_only_a_modern_server_has_is_reported() {
        for code in [
            RpcError::HEADER_MISMATCH,
            RpcError::MISSING_CLIENT_CAPABILITY,
        ] {
            assert!(
                failed(probing(false).on_probe_failure(NOW, refusal(code, "mine")))
                    .contains("mine")
            );
        }
    }

    #[test]
    fn so_is_any_error_of_a_server_that_turns_out_to_be_modern() {
        let mut handshake = initializing(true);
        let data = Some(json!({"supported": [V2026_07_28.as_str()]}).into());
        let error = RpcError {
            data,
            ..RpcError::new(-32022, "unsupported")
        }
        .into();
        let verdict = handshake
            .on_initialize_failure(NOW, Failure::new(error, Fate::Answered, Cause::Rejected));
        assert!(matches!(verdict, Verdict::Probe(_)));
        assert!(
            failed(handshake.on_probe_failure(NOW, refusal(-32603, "no database")))
                .contains("no database")
        );
    }

    #[test]
    fn over_http_silence_does_not_decide_the_era() {
        let both_out = || {
            let mut handshake = probing(true);
            assert!(matches!(
                handshake.handle_timeout(NOW + PATIENCE),
                Verdict::Initialize(_)
            ));
            handshake
        };
        let woken = NOW + 2 * PATIENCE;
        assert_eq!(
            agreed(both_out().on_discovery(woken, discovery())),
            V2026_07_28
        );
        let awaiting_probe = || {
            let mut handshake = both_out();
            assert!(matches!(
                handshake.on_initialized(woken, initialized()),
                Verdict::Wait
            ));
            handshake
        };
        assert_eq!(
            agreed(awaiting_probe().on_discovery(woken, discovery())),
            V2026_07_28
        );
        assert_eq!(
            agreed(awaiting_probe().on_probe_failure(woken, refusal(-32601, ""))),
            V2025_11_25
        );
        assert_eq!(
            agreed(awaiting_probe().handle_timeout(woken + PATIENCE)),
            V2025_11_25
        );
    }

    #[test]
    fn a_subprocess_that_refuses_all_after_a_probe_is_started_afresh_once() {
        let mut handshake = initializing(false);
        let verdict = handshake.on_initialize_failure(NOW, refusal(-32000, "already started"));
        assert!(matches!(verdict, Verdict::Restart(V2025_11_25)));
        let verdict = handshake.on_initialize_failure(NOW, refusal(-32000, "already started"));
        assert!(matches!(verdict, Verdict::Initialize(V2025_06_18)));
    }

    #[test]
    fn one_that_objects_to_the_revision_is_not() {
        let verdict = initializing(false)
            .on_initialize_failure(NOW, refusal(-32602, "Unsupported protocol version"));
        assert!(matches!(verdict, Verdict::Initialize(V2025_06_18)));
    }
}
