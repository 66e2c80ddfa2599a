//! The life of the connection: negotiated, lost, negotiated again, closed.
//!
//! It runs one [`Handshake`] for each connection, keeps what was agreed, and says when a server
//! that went away is to be brought back. It knows nothing of calls: it is asked whether one may
//! go out, and told when one is waiting.

use super::config::Config;
use super::declaration::{initialize_params, standing_meta};
use super::event::{Connection, Status, unavailable};
use super::handshake::{Agreement, Decoded, Handshake, Verdict};
use super::link::{Cause, Failure, Opening};
use super::version::Basis;
use crate::error::{Error, ErrorKind, Fate};
use crate::json::decode::{Decode, generously};
use crate::model::{Json, JsonObject, LogLevel, ProtocolVersion};
use crate::prelude::*;
use crate::time::{Instant, backoff};
use alloc::collections::VecDeque;
use core::mem;
use core::time::Duration;
use serde_json::json;

const FIRST_BACKOFF: Duration = Duration::from_millis(100);
/// After this many lost connections in a row, the server counts as one that keeps going away.
const MAX_LOSSES: u32 = 5;
/// A connection that lasted this long was a good one.
const STABLE: Duration = Duration::from_secs(10);
/// A server that does not answer `logging/setLevel` or `ping` holds calls up no longer than this.
const PATIENCE: Duration = Duration::from_secs(2);

pub(super) struct Negotiator {
    config: Config,
    over_http: bool,
    phase: Phase,
    connection: Option<Connection>,
    /// The serialised `_meta` that every request has in the agreed revision.
    standing_meta: Vec<u8>,
    basis: Basis,
    was_ever_ready: bool,
    ready_since: Option<Instant>,
    /// Connections lost in a row, without a result for a call between them.
    losses: u32,
    /// Why the last connection ended, until the next is ready.
    last_loss: Option<Error>,
    effects: VecDeque<Effect>,
}

enum Phase {
    Negotiating(Box<Handshake>),
    /// A legacy revision is agreed, and the log level is being set.
    SettingLogLevel {
        until: Instant,
    },
    Ready,
    /// The session may be gone. The next call waits for a ping to find out.
    #[cfg_attr(not(feature = "http"), allow(dead_code))]
    Doubted,
    Checking {
        until: Instant,
    },
    /// The server is gone, and is brought back for the first call from `until` on.
    Down {
        until: Instant,
    },
    /// What is needed to tidy up may still go out, if it `was_connected`.
    Closing {
        why: Option<Error>,
        was_connected: bool,
    },
    Closed {
        why: Option<Error>,
    },
}

#[derive(Debug)]
pub(super) enum Effect {
    Send {
        opening: Opening,
        version: Option<ProtocolVersion>,
        params: Json,
    },
    /// A revision is agreed. What was known of the server before may not hold.
    Agreed,
    /// The handshake is over, and calls may go out.
    Ready,
    /// The session was not lost after all, and calls may go out.
    Confirmed,
    /// A handshake after the first has failed, and with it the calls that waited for it.
    Failed(Error),
    /// The connection is over. `keeps_failing` says that it has been several times in a row.
    Disconnect {
        why: Error,
        keeps_failing: bool,
    },
    Restart,
    /// All that is under way is to end with this error.
    Closing(Error),
    Advice(String),
    /// The server's description of itself had this fault.
    Forgiven(String),
}

/// Whether a request may go out.
pub(super) enum Admission {
    Granted(ProtocolVersion),
    /// Not before [`Effect::Ready`] or [`Effect::Confirmed`].
    Later,
    Never(Error),
}

/// The end of the client.
pub(super) struct Closed {
    /// None if it was asked for.
    pub(super) why: Option<Error>,
}

impl Negotiator {
    pub(super) fn new(now: Instant, config: Config, over_http: bool) -> Self {
        let mut negotiator = Self {
            config,
            over_http,
            phase: Phase::Down { until: now },
            connection: None,
            standing_meta: Vec::new(),
            basis: Basis::Agreed,
            was_ever_ready: false,
            ready_since: None,
            losses: 0,
            last_loss: None,
            effects: VecDeque::new(),
        };
        let saved = negotiator.config.discovery.take();
        match saved.and_then(|saved| {
            Some((
                negotiator
                    .config
                    .mode
                    .common(&saved.supported_versions)
                    .modern?,
                saved,
            ))
        }) {
            Some((version, saved)) => {
                negotiator.agree(now, *Agreement::modern(version, saved, Vec::new()));
                negotiator.basis = Basis::Assumed;
            }
            None => negotiator.negotiate(now),
        }
        negotiator
    }

    #[inline]
    pub(super) fn connection(&self) -> Option<&Connection> {
        self.connection.as_ref()
    }

    #[inline]
    pub(super) fn version(&self) -> Option<ProtocolVersion> {
        self.connection()
            .map(|connection| connection.protocol_version)
    }

    #[inline]
    pub(super) fn is_modern(&self) -> bool {
        self.version().is_some_and(ProtocolVersion::is_modern)
    }

    #[inline]
    pub(super) fn basis(&self) -> Basis {
        self.basis
    }

    #[inline]
    pub(super) fn standing_meta(&self) -> &[u8] {
        &self.standing_meta
    }

    pub(super) fn is_negotiating(&self) -> bool {
        matches!(
            self.phase,
            Phase::Negotiating(_) | Phase::SettingLogLevel { .. }
        )
    }

    pub(super) fn is_connected(&self) -> bool {
        matches!(
            self.phase,
            Phase::Ready
                | Phase::Doubted
                | Phase::Checking { .. }
                | Phase::Closing {
                    was_connected: true,
                    ..
                }
        )
    }

    #[inline]
    pub(super) fn is_down(&self) -> bool {
        matches!(self.phase, Phase::Down { .. })
    }

    #[inline]
    pub(super) fn is_closed(&self) -> bool {
        matches!(self.phase, Phase::Closed { .. })
    }

    /// The error for what is asked of a client that is closed, or being closed.
    pub(super) fn closed_error(&self) -> Option<Error> {
        matches!(self.phase, Phase::Closing { .. } | Phase::Closed { .. })
            .then(|| unavailable(&self.status()))
    }

    /// `tidies_up` says that the request undoes something, as the cancelling of a task does.
    #[inline]
    pub(super) fn admit(&mut self, now: Instant, tidies_up: bool) -> Admission {
        match (&self.phase, self.version()) {
            (Phase::Ready, Some(version)) => Admission::Granted(version),
            (
                Phase::Closing {
                    was_connected: true,
                    ..
                },
                Some(version),
            ) if tidies_up => Admission::Granted(version),
            (Phase::Doubted, version) => {
                self.phase = Phase::Checking {
                    until: now + PATIENCE,
                };
                self.send(Opening::Ping, version, Json::default());
                Admission::Later
            }
            _ => self
                .closed_error()
                .map_or(Admission::Later, Admission::Never),
        }
    }

    /// Keeps a log level for later requests and connections.
    pub(super) fn set_log_level(&mut self, level: LogLevel) {
        self.config.log_level = Some(level);
        self.write_standing_meta();
    }

    /// Takes the result of a request of its own.
    pub(super) fn on_result(
        &mut self,
        now: Instant,
        opening: Opening,
        result: &Json,
        notes: Vec<String>,
    ) {
        let max_entries = self.config.limits.entries;
        let verdict = match (&mut self.phase, opening) {
            (Phase::Negotiating(handshake), Opening::Probe) => decode(result, notes, max_entries)
                .map(|discovery| handshake.on_discovery(now, discovery)),
            (Phase::Negotiating(handshake), Opening::Initialize) => {
                decode(result, notes, max_entries)
                    .map(|result| handshake.on_initialized(now, result))
            }
            _ => return self.stop_waiting(now, None),
        };
        match verdict {
            Ok(verdict) => self.follow(now, verdict),
            Err(failure) => self.on_failure(now, opening, failure),
        }
    }

    /// Takes the failure of a request of its own.
    pub(super) fn on_failure(&mut self, now: Instant, opening: Opening, failure: Failure) {
        let verdict = match (&mut self.phase, opening) {
            (Phase::Negotiating(handshake), Opening::Probe) => {
                handshake.on_probe_failure(now, failure)
            }
            (Phase::Negotiating(handshake), Opening::Initialize) => {
                handshake.on_initialize_failure(now, failure)
            }
            _ => return self.stop_waiting(now, Some(failure.error)),
        };
        self.follow(now, verdict);
    }

    /// A call has its result, so the connection is a good one.
    #[inline]
    pub(super) fn on_call_answered(&mut self) {
        self.losses = 0;
        if self.basis == Basis::Assumed {
            self.basis = Basis::Agreed;
        }
    }

    /// The refusal of a request of this revision says that the server may no longer speak it.
    pub(super) fn doubt_version(&mut self, now: Instant, version: ProtocolVersion) {
        if matches!(self.phase, Phase::Ready) && self.version() == Some(version) {
            self.negotiate(now);
        }
    }

    #[cfg(any(feature = "http", test))]
    pub(super) fn doubt_session(&mut self) {
        if matches!(self.phase, Phase::Ready) {
            self.phase = Phase::Doubted;
        }
    }

    /// The server has exited, its stream has ended, or it has ended the session.
    pub(super) fn on_connection_lost(&mut self, now: Instant, why: Error) {
        match &mut self.phase {
            Phase::Down { .. } | Phase::Closing { .. } | Phase::Closed { .. } => {}
            Phase::Negotiating(handshake) => {
                let verdict = handshake.on_connection_lost(why);
                self.follow(now, verdict);
            }
            // Once may be chance, as in a rolling restart.
            Phase::SettingLogLevel { .. } if self.config.restartable && self.losses == 0 => {
                self.losses += 1;
                self.effects.extend([
                    Effect::Disconnect {
                        why,
                        keeps_failing: false,
                    },
                    Effect::Restart,
                ]);
                self.negotiate(now);
            }
            Phase::SettingLogLevel { .. } => self.fail(now, why.context("cannot connect")),
            _ if self.config.restartable && self.config.reconnects => {
                if self.over_http {
                    let advice = format!("{why}; starting a new one");
                    self.effects.push_back(Effect::Advice(advice));
                }
                self.go_down(now, why);
            }
            _ => self.begin_closing(Some(why), false),
        }
    }

    /// Fails the handshake. The first one's failure closes the client.
    pub(super) fn fail(&mut self, now: Instant, why: Error) {
        if self.was_ever_ready && self.config.restartable {
            self.effects.push_back(Effect::Failed(why.clone()));
            self.go_down(now, why);
        } else {
            self.begin_closing(Some(why), false);
        }
    }

    /// Brings a server back that is wanted, if its time has come. Says whether it did.
    #[inline]
    pub(super) fn reconnect(&mut self, now: Instant) -> bool {
        let is_due = matches!(self.phase, Phase::Down { until } if until <= now);
        if is_due {
            // Not at the loss itself: a call that fails with it has said why, and may be the last one.
            if let Some(why) = self.last_loss.as_ref().filter(|_| !self.over_http) {
                let advice = format!("restarting the server: {why}");
                self.effects.push_back(Effect::Advice(advice));
            }
            self.effects.push_back(Effect::Restart);
            self.negotiate(now);
        }
        is_due
    }

    pub(super) fn close(&mut self) {
        if self.closed_error().is_none() {
            self.begin_closing(None, self.is_connected());
        }
    }

    /// Ends the closing, if one is under way, once all has been tidied up.
    #[inline]
    pub(super) fn finish_closing(&mut self) -> Option<Closed> {
        let Phase::Closing { why, .. } = &mut self.phase else {
            return None;
        };
        let why = why.take();
        self.phase = Phase::Closed { why: why.clone() };
        Some(Closed { why })
    }

    /// `is_wanted` says that there is a call.
    #[inline]
    pub(super) fn due(&self, is_wanted: bool) -> Option<Instant> {
        match &self.phase {
            Phase::Negotiating(handshake) => Some(handshake.due()),
            Phase::SettingLogLevel { until } | Phase::Checking { until } => Some(*until),
            Phase::Down { until } if is_wanted => Some(*until),
            _ => None,
        }
    }

    pub(super) fn handle_timeout(&mut self, now: Instant) {
        match &mut self.phase {
            Phase::Negotiating(handshake) => {
                let verdict = handshake.handle_timeout(now);
                self.follow(now, verdict);
            }
            Phase::SettingLogLevel { until } | Phase::Checking { until } if *until <= now => {
                self.stop_waiting(
                    now,
                    Some(Error::new(
                        ErrorKind::Timeout,
                        format!("no answer within {PATIENCE:?}"),
                    )),
                );
            }
            _ => {}
        }
    }

    #[inline]
    pub(super) fn poll_effect(&mut self) -> Option<Effect> {
        self.effects.pop_front()
    }

    pub(super) fn status(&self) -> Status {
        match &self.phase {
            Phase::Ready | Phase::Doubted | Phase::Checking { .. } => Status::Ready,
            Phase::Closing { why, .. } | Phase::Closed { why } => Status::Closed(why.clone()),
            Phase::Negotiating(_) | Phase::SettingLogLevel { .. } | Phase::Down { .. } => self
                .last_loss
                .clone()
                .map_or(Status::Connecting, |error| Status::Restarting { error }),
        }
    }

    fn negotiate(&mut self, now: Instant) {
        let was_legacy = self.version().is_some_and(|version| !version.is_modern());
        let (handshake, verdict) = Handshake::begin(now, &self.config, self.over_http, was_legacy);
        self.phase = Phase::Negotiating(Box::new(handshake));
        self.follow(now, verdict);
    }

    fn follow(&mut self, now: Instant, verdict: Verdict) {
        match verdict {
            Verdict::Wait => {}
            Verdict::Probe(version) => {
                let mut params = JsonObject::new();
                params.insert("_meta", Json::of(&standing_meta(&self.config, version)));
                self.send(Opening::Probe, Some(version), Json::of(&params));
            }
            Verdict::Initialize(version) | Verdict::Restart(version) => {
                if matches!(verdict, Verdict::Restart(_)) {
                    let why = Error::new(ErrorKind::Transport, "the server is being started again");
                    self.effects.extend([
                        Effect::Disconnect {
                            why,
                            keeps_failing: false,
                        },
                        Effect::Restart,
                    ]);
                }
                self.send(
                    Opening::Initialize,
                    None,
                    Json::of(&initialize_params(&self.config, version)),
                );
            }
            Verdict::Agreed(agreement) => self.agree(now, *agreement),
            Verdict::Failed(why) => self.fail(now, why),
        }
    }

    fn send(&mut self, opening: Opening, version: Option<ProtocolVersion>, params: Json) {
        self.effects.push_back(Effect::Send {
            opening,
            version,
            params,
        });
    }

    fn agree(&mut self, now: Instant, agreement: Agreement) {
        let Agreement {
            connection,
            notes,
            is_legacy_only,
        } = agreement;
        if let Some(note) = notes.first().filter(|_| self.config.strict) {
            return self.fail(now, Error::strict(note));
        }
        self.effects.extend(notes.into_iter().map(Effect::Forgiven));
        let version = connection.protocol_version;
        let takes_level = !version.is_modern() && connection.capabilities.logging.is_some();
        self.connection = Some(connection);
        self.basis = if is_legacy_only {
            Basis::LegacyOnly
        } else {
            Basis::Agreed
        };
        self.write_standing_meta();
        self.effects.push_back(Effect::Agreed);
        match self.config.log_level.as_ref().filter(|_| takes_level) {
            Some(level) => {
                self.phase = Phase::SettingLogLevel {
                    until: now + PATIENCE,
                };
                self.send(
                    Opening::SetLogLevel,
                    Some(version),
                    json!({"level": level}).into(),
                );
            }
            None => self.become_ready(now),
        }
    }

    fn write_standing_meta(&mut self) {
        if let Some(version) = self.version() {
            self.standing_meta = crate::wire::write::json(&standing_meta(&self.config, version));
        }
    }

    /// `logging/setLevel` or `ping` is over. Any answer to a ping shows that the session is there.
    fn stop_waiting(&mut self, now: Instant, failure: Option<Error>) {
        match self.phase {
            Phase::SettingLogLevel { .. } => {
                self.effects.extend(
                    failure
                        .map(|error| Effect::Advice(format!("cannot set the log level: {error}"))),
                );
                self.become_ready(now);
            }
            Phase::Checking { .. } => {
                self.phase = Phase::Ready;
                self.effects.push_back(Effect::Confirmed);
            }
            _ => {}
        }
    }

    fn become_ready(&mut self, now: Instant) {
        self.phase = Phase::Ready;
        self.ready_since = Some(now);
        self.was_ever_ready = true;
        self.last_loss = None;
        self.effects.push_back(Effect::Ready);
    }

    fn go_down(&mut self, now: Instant, why: Error) {
        if mem::take(&mut self.ready_since).is_some_and(|since| now - since >= STABLE) {
            self.losses = 0;
        }
        let wait = if self.losses == 0 {
            Duration::ZERO
        } else {
            backoff(FIRST_BACKOFF, self.losses)
        };
        self.losses = self.losses.saturating_add(1);
        self.phase = Phase::Down { until: now + wait };
        self.last_loss = Some(why.clone());
        self.effects.push_back(Effect::Disconnect {
            why,
            keeps_failing: self.losses > MAX_LOSSES,
        });
    }

    fn begin_closing(&mut self, why: Option<Error>, was_connected: bool) {
        self.phase = Phase::Closing {
            why: why.clone(),
            was_connected,
        };
        self.effects
            .extend(why.or_else(|| self.closed_error()).map(Effect::Closing));
    }
}

fn decode<T: Decode>(
    result: &Json,
    mut notes: Vec<String>,
    max_entries: usize,
) -> Result<Decoded<T>, Failure> {
    let (result, more) = generously(result.as_str(), max_entries).map_err(|why| {
        Failure::new(
            Error::from(why).context("the result cannot be used"),
            Fate::Unknown,
            Cause::Unusable,
        )
    })?;
    notes.extend(more);
    Ok((result, notes))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::client::version::Mode;

    const NOW: Instant = Instant::ZERO;

    fn effects(negotiator: &mut Negotiator) -> Vec<Effect> {
        core::iter::from_fn(|| negotiator.poll_effect()).collect()
    }

    fn shake_hands(negotiator: &mut Negotiator, now: Instant) {
        let info = json!({"name": "a", "version": "1"});
        let result = json!({"protocolVersion": "2025-11-25", "capabilities": {"logging": {}}, "serverInfo": info});
        effects(negotiator);
        negotiator.on_result(now, Opening::Initialize, &result.into(), Vec::new());
    }

    fn legacy(log_level: Option<LogLevel>) -> Negotiator {
        let config = Config {
            mode: Mode::Legacy,
            restartable: true,
            log_level,
            ..Config::default()
        };
        let mut negotiator = Negotiator::new(NOW, config, true);
        shake_hands(&mut negotiator, NOW);
        negotiator
    }

    #[test]
    fn calls_wait_for_the_log_level_but_not_for_long() {
        let mut negotiator = legacy(Some(LogLevel::Info));
        assert!(matches!(
            effects(&mut negotiator)[..],
            [
                Effect::Agreed,
                Effect::Send {
                    opening: Opening::SetLogLevel,
                    ..
                }
            ]
        ));
        assert!(matches!(negotiator.admit(NOW, false), Admission::Later));
        negotiator.handle_timeout(NOW + PATIENCE);
        assert!(matches!(
            effects(&mut negotiator)[..],
            [Effect::Advice(_), Effect::Ready]
        ));
    }

    #[test]
    fn a_server_that_keeps_going_away_is_waited_for_longer_and_only_if_it_is_wanted() {
        let (mut negotiator, mut now) = (legacy(None), NOW);
        for (wait, gives_up) in [
            (0, false),
            (100, false),
            (200, false),
            (400, false),
            (800, false),
            (1600, true),
        ] {
            negotiator.on_connection_lost(now, Error::protocol("gone"));
            let last = effects(&mut negotiator).pop();
            assert!(
                matches!(last, Some(Effect::Disconnect { keeps_failing, .. }) if keeps_failing == gives_up)
            );
            assert_eq!(negotiator.reconnect(now), wait == 0);
            now += Duration::from_millis(wait);
            if wait > 0 {
                assert_eq!(
                    (negotiator.due(false), negotiator.due(true)),
                    (None, Some(now))
                );
                assert!(negotiator.reconnect(now));
            }
            shake_hands(&mut negotiator, now);
        }
    }

    #[test]
    fn a_doubted_session_is_checked_before_the_next_call_and_not_sooner() {
        let mut negotiator = legacy(None);
        effects(&mut negotiator);
        negotiator.doubt_session();
        assert!(effects(&mut negotiator).is_empty());
        assert!(matches!(negotiator.admit(NOW, false), Admission::Later));
        negotiator.on_result(NOW, Opening::Ping, &Json::default(), Vec::new());
        assert!(matches!(
            effects(&mut negotiator)[..],
            [
                Effect::Send {
                    opening: Opening::Ping,
                    ..
                },
                Effect::Confirmed
            ]
        ));
    }

    #[test]
    fn while_it_closes_only_what_tidies_up_goes_out() {
        let mut negotiator = legacy(None);
        negotiator.close();
        assert!(matches!(negotiator.admit(NOW, false), Admission::Never(_)));
        assert!(matches!(negotiator.admit(NOW, true), Admission::Granted(_)));
        assert!(matches!(
            negotiator.finish_closing(),
            Some(Closed { why: None })
        ));
        assert!(matches!(negotiator.admit(NOW, true), Admission::Never(_)));
    }
}
