//! Negotiation: probe with `server/discover`, fall back to `initialize`.
//!
//! Old servers refuse the probe with any code, ignore it, or die of it, and new ones may be slow
//! to start. So the probe is repeated once, silence leads to `initialize` too, and from then on
//! the answer to `initialize` decides the era.

use super::call::{Owner, Stage};
use super::response::generously;
use super::{ClientState, Connection, Event, Mode, Outgoing, Phase, Request, Sender};
use crate::error::{Error, ErrorKind};
use crate::model::{
    DiscoverResult, InitializeResult, Json, JsonObject, ProtocolVersion, RpcError, method,
};
use crate::prelude::*;
use crate::text::excerpt;
use crate::time::Instant;
use crate::wire::write;
use core::time::Duration;
use serde_json::json;

/// Some servers hang on the probe and exit on the next line; a second probe brings that out.
const PROBE_AGAIN: Duration = Duration::from_secs(1);
const PROBE_GIVE_UP: Duration = Duration::from_secs(5);
/// A server that does not answer `logging/setLevel` holds the connection up no longer than this.
const SETTLE_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) struct Handshake {
    deadline: Instant,
    step: Step,
    /// An answer to the probe that came after the client had gone on to `initialize`.
    late_discovery: Option<DiscoverResult>,
    /// Why the probe was given up, to explain a failure of the fallback.
    probe_failure: Option<Error>,
    /// The running server has been sent a probe, which may be what kills it.
    pub(super) probed: bool,
    pub(super) restarted: bool,
    /// The client has gone back from `initialize` to the probe, which it does only once.
    returned: bool,
    /// How often a request was repeated with another version, or after a passing failure.
    pub(super) retries: u8,
}

#[derive(Clone, Copy)]
enum Step {
    Probing {
        again: Instant,
        give_up: Instant,
    },
    Initializing(ProtocolVersion),
    /// The server is busy; the probe, or `initialize` with this version, is repeated at `until`.
    #[cfg_attr(not(feature = "http"), expect(dead_code))]
    Resting {
        until: Instant,
        initialize: Option<ProtocolVersion>,
    },
    /// A revision is agreed, and the log level is being set.
    Settling,
}

impl Handshake {
    pub(super) fn due(&self) -> Instant {
        self.deadline.min(match self.step {
            Step::Probing { again, give_up } => again.min(give_up),
            Step::Resting { until, .. } => until,
            Step::Initializing(_) | Step::Settling => Instant::NEVER,
        })
    }
}

impl ClientState {
    pub(super) fn handshake(&mut self) -> Option<&mut Handshake> {
        match &mut self.phase {
            Phase::Handshake(handshake) => Some(handshake),
            _ => None,
        }
    }

    fn step(&mut self) -> Option<Step> {
        self.handshake().map(|handshake| handshake.step)
    }

    pub(super) fn begin_handshake(&mut self, now: Instant) {
        self.phase = Phase::Handshake(Box::new(Handshake {
            deadline: now + self.config.limits.connect_timeout,
            step: Step::Settling,
            late_discovery: None,
            probe_failure: None,
            probed: false,
            restarted: false,
            returned: false,
            retries: 0,
        }));
        if let Some(saved) = self.config.discovery.take()
            && let Some(version) = self.best(&saved.supported_versions, true)
        {
            self.agree_modern(now, version, saved);
            self.health.version_assumed = true;
            return;
        }
        // A server that was legacy before it restarted is spared the probe.
        let was_legacy = self.connection.is_some() && !self.is_modern();
        if self.allows(true) && !was_legacy {
            self.probe(now)
        } else {
            self.initialize(None)
        }
    }

    /// Whether the mode allows a revision of the modern era, or of the legacy one.
    pub(super) fn allows(&self, modern: bool) -> bool {
        match self.config.mode {
            Mode::Auto => true,
            Mode::Legacy => !modern,
            Mode::Pinned(version) => version.is_modern() == modern,
        }
    }

    /// The newest revision of an era that the server offers and the mode allows.
    fn best(&self, offered: &[String], modern: bool) -> Option<ProtocolVersion> {
        let known = offered
            .iter()
            .filter_map(|name| name.parse::<ProtocolVersion>().ok());
        known
            .filter(|version| version.is_modern() == modern && self.allows(modern))
            .filter(
                |version| !matches!(self.config.mode, Mode::Pinned(pinned) if pinned != *version),
            )
            .max()
    }

    pub(super) fn probed_version(&self) -> ProtocolVersion {
        match self.config.mode {
            Mode::Pinned(version) => version,
            _ => ProtocolVersion::NEWEST,
        }
    }

    fn probe(&mut self, now: Instant) {
        let (over_http, may_fall_back) = (self.over_http, self.allows(false));
        let Some(handshake) = self.handshake() else {
            return;
        };
        let after = |delay, applies: bool| if applies { now + delay } else { Instant::NEVER };
        handshake.step = Step::Probing {
            again: after(PROBE_AGAIN, !over_http && !handshake.returned),
            give_up: after(PROBE_GIVE_UP, may_fall_back && !handshake.returned),
        };
        handshake.probed = true;
        self.send_probe();
    }

    fn send_probe(&mut self) {
        let mut params = JsonObject::new();
        params.insert(
            "_meta",
            Json::of(&self.config.standing_meta(self.probed_version())),
        );
        self.send_opening(Sender::Probe, method::DISCOVER, &write::json(&params));
    }

    /// Proposes `version`, or else the newest that the mode allows.
    pub(super) fn initialize(&mut self, version: Option<ProtocolVersion>) {
        let version = version.unwrap_or(self.probed_version().min(ProtocolVersion::NEWEST_LEGACY));
        let Some(handshake) = self.handshake() else {
            return;
        };
        handshake.step = Step::Initializing(version);
        let mut params = JsonObject::new();
        params.insert("protocolVersion", json!(version.as_str()));
        params.insert("capabilities", self.config.capabilities(version));
        params.insert("clientInfo", Json::of(&self.config.client_info));
        self.send_opening(
            Sender::Initialize,
            method::INITIALIZE,
            &write::json(&params),
        );
    }

    pub(super) fn on_opening_result(
        &mut self,
        now: Instant,
        sender: Sender,
        result: &Json,
        mut notes: Vec<String>,
    ) {
        let unusable = |why| Error::protocol(format!("the result cannot be used: {why}"));
        if sender == Sender::Probe {
            match generously::<DiscoverResult>(result.as_str()) {
                Ok((discovery, more)) => {
                    notes.extend(more);
                    self.on_discovery(now, discovery, notes);
                }
                Err(why) => self.on_opening_refused(now, sender, unusable(why)),
            }
        } else {
            match generously::<InitializeResult>(result.as_str()) {
                Ok((result, more)) => {
                    notes.extend(more);
                    self.on_initialized(now, result, notes);
                }
                Err(why) => self.on_opening_refused(now, sender, unusable(why)),
            }
        }
    }

    fn on_discovery(&mut self, now: Instant, discovery: DiscoverResult, notes: Vec<String>) {
        let offered = &discovery.supported_versions;
        let (modern, legacy) = (self.best(offered, true), self.best(offered, false));
        let Some(handshake) = self.handshake() else {
            return;
        };
        match (handshake.step, modern) {
            (Step::Probing { .. }, Some(version)) => {
                notes
                    .into_iter()
                    .for_each(|note| self.warn(now, None, format!("{}: {note}", method::DISCOVER)));
                self.agree_modern(now, version, discovery);
            }
            (Step::Probing { .. }, None) if legacy.is_some() && !handshake.returned => {
                self.initialize(legacy)
            }
            (Step::Probing { .. }, None) => {
                self.give_up_probe(now, self.no_common_version(offered, None))
            }
            _ => handshake.late_discovery = Some(discovery),
        }
    }

    fn on_initialized(&mut self, now: Instant, result: InitializeResult, mut notes: Vec<String>) {
        let Some(Step::Initializing(proposed)) = self.step() else {
            return;
        };
        let offered = [result.protocol_version];
        let version = match self.best(&offered, false) {
            Some(version) => version,
            // Servers that echo their newest revision whatever was asked still keep the handshake's rules.
            None if offered[0].parse().is_ok_and(ProtocolVersion::is_modern)
                && !matches!(self.config.mode, Mode::Pinned(_)) =>
            {
                notes.push(format!(
                    "the server chose {}, which has no handshake; read as {proposed}",
                    offered[0]
                ));
                proposed
            }
            None => return self.fail_handshake(now, self.no_common_version(&offered, None)),
        };
        if result.server_info.is_none() {
            notes.push("the result has no `serverInfo`".into());
        }
        notes
            .into_iter()
            .for_each(|note| self.warn(now, None, format!("{}: {note}", method::INITIALIZE)));
        let Some(handshake) = self.handshake() else {
            return;
        };
        handshake.step = Step::Settling;
        let level = self
            .config
            .log_level
            .clone()
            .filter(|_| result.capabilities.logging.is_some());
        let InitializeResult {
            server_info,
            capabilities,
            instructions,
            ..
        } = result;
        self.agree(Connection {
            protocol_version: version,
            server_info,
            capabilities,
            instructions,
            discovery: None,
        });
        self.send_notification(method::INITIALIZED, b"");
        match level {
            Some(level) => self.start_for(
                now,
                Owner::Handshake,
                Request::set_log_level(level).timeout(SETTLE_TIMEOUT),
            ),
            None => self.settled(now, None),
        }
    }

    /// The server answered a request of the handshake with anything but success.
    pub(super) fn on_opening_refused(&mut self, now: Instant, sender: Sender, error: Error) {
        let offered = supported_versions(error.rpc());
        let (modern, legacy) = (self.best(&offered, true), self.best(&offered, false));
        let probe_is_out = self
            .awaited
            .iter()
            .any(|(_, awaited)| awaited.sender == Sender::Probe);
        let may_be_modern = self.allows(true);
        let Some(handshake) = self.handshake() else {
            return;
        };
        let may_retry = handshake.retries < 2;
        match (sender, handshake.step) {
            (Sender::Probe, Step::Probing { .. }) if modern.is_some() && may_retry => {
                handshake.retries += 1;
                self.probe(now);
            }
            (Sender::Probe, Step::Probing { .. }) if legacy.is_some() && !handshake.returned => {
                self.initialize(legacy)
            }
            (Sender::Probe, Step::Probing { .. }) if !offered.is_empty() && modern.is_none() => {
                self.fail_handshake(now, self.no_common_version(&offered, Some(error)));
            }
            (Sender::Probe, Step::Probing { .. }) => self.give_up_probe(now, error),
            (Sender::Initialize, Step::Initializing(proposed)) => {
                let never_probed = !handshake.probed && !handshake.restarted;
                if let Some(discovery) = handshake.late_discovery.take() {
                    match self.best(&discovery.supported_versions, true) {
                        Some(version) => self.agree_modern(now, version, discovery),
                        None => self.fail_handshake(
                            now,
                            self.no_common_version(&discovery.supported_versions, Some(error)),
                        ),
                    }
                } else if !handshake.returned
                    && may_be_modern
                    && (modern.is_some() || probe_is_out || never_probed)
                {
                    handshake.returned = true;
                    handshake.probe_failure = Some(error);
                    self.probe(now);
                    // A server that ignored the first probes may well ignore this one.
                    if let Some(handshake) = self.handshake().filter(|_| modern.is_none()) {
                        handshake.step = Step::Probing {
                            again: Instant::NEVER,
                            give_up: now + PROBE_AGAIN,
                        };
                    }
                } else if legacy.is_some_and(|version| version != proposed) && may_retry {
                    handshake.retries += 1;
                    self.initialize(legacy);
                } else if offered.is_empty() {
                    self.refused(now, error);
                } else {
                    self.fail_handshake(now, self.no_common_version(&offered, Some(error)));
                }
            }
            _ => {}
        }
    }

    fn give_up_probe(&mut self, now: Instant, why: Error) {
        let may_fall_back = self.allows(false);
        let Some(handshake) = self.handshake() else {
            return;
        };
        if handshake.returned {
            let first = handshake.probe_failure.take();
            self.refused(now, first.unwrap_or(why));
        } else if may_fall_back {
            handshake.probe_failure = Some(why);
            self.initialize(None);
        } else {
            self.refused(now, why);
        }
    }

    /// Fails the handshake on the server's last word.
    fn refused(&mut self, now: Instant, error: Error) {
        let probe = self
            .handshake()
            .and_then(|handshake| handshake.probe_failure.take());
        let error = match probe {
            Some(probe) if probe.kind() == ErrorKind::Negotiation => probe,
            _ if error.kind() == ErrorKind::Rpc => error
                .with_kind(ErrorKind::Negotiation)
                .context("cannot negotiate"),
            _ => error.context("cannot negotiate"),
        };
        self.fail_handshake(now, error);
    }

    fn no_common_version(&self, offered: &[String], cause: Option<Error>) -> Error {
        let ours = match self.config.mode {
            Mode::Pinned(version) => format!("is pinned to {version}"),
            Mode::Legacy => format!(
                "is in legacy mode, up to {}",
                ProtocolVersion::NEWEST_LEGACY
            ),
            Mode::Auto => format!(
                "speaks {} to {}",
                ProtocolVersion::ALL[0],
                ProtocolVersion::NEWEST
            ),
        };
        let message = format!(
            "no common protocol revision: the server offers [{}], and this client {ours}",
            excerpt(offered.join(", "))
        );
        match cause {
            Some(cause) => cause.context(message).with_kind(ErrorKind::Negotiation),
            None => Error::new(ErrorKind::Negotiation, message),
        }
    }

    /// Repeats a request of the handshake after `delay`. Returns false if that would be too late.
    #[cfg(feature = "http")]
    pub(super) fn retry_opening(&mut self, now: Instant, delay: Duration) -> bool {
        let Some(handshake) = self.handshake() else {
            return false;
        };
        let initialize = if let Step::Initializing(version) = handshake.step {
            Some(version)
        } else {
            None
        };
        let in_time = handshake.retries < 3 && now + delay < handshake.deadline;
        if in_time {
            handshake.retries += 1;
            handshake.step = Step::Resting {
                until: now + delay,
                initialize,
            };
        }
        in_time
    }

    /// Whether a failure of this request of the handshake still matters.
    #[cfg(feature = "http")]
    pub(super) fn is_current_opening(&mut self, sender: Sender) -> bool {
        matches!(
            (sender, self.step()),
            (Sender::Probe, Some(Step::Probing { .. }))
                | (Sender::Initialize, Some(Step::Initializing(_)))
        )
    }

    pub(super) fn handshake_timeout(&mut self, now: Instant) {
        let limit = self.config.limits.connect_timeout;
        let Some(handshake) = self.handshake() else {
            return;
        };
        let silence = |what: String| Error::new(ErrorKind::Timeout, what);
        match handshake.step {
            _ if now >= handshake.deadline => {
                self.fail_handshake(
                    now,
                    silence(format!(
                        "connecting timed out: no answer within {limit:?} (`connect_timeout`)"
                    )),
                );
            }
            Step::Probing { give_up, .. } if now >= give_up => {
                self.give_up_probe(now, silence("the probe was not answered".into()))
            }
            Step::Probing { again, give_up } if now >= again => {
                handshake.step = Step::Probing {
                    again: Instant::NEVER,
                    give_up,
                };
                self.send_probe();
            }
            Step::Resting {
                until,
                initialize: None,
            } if now >= until => self.probe(now),
            Step::Resting { until, initialize } if now >= until => self.initialize(initialize),
            _ => {}
        }
    }

    fn agree_modern(
        &mut self,
        now: Instant,
        protocol_version: ProtocolVersion,
        discovery: DiscoverResult,
    ) {
        let Some(handshake) = self.handshake() else {
            return;
        };
        handshake.step = Step::Settling;
        self.agree(Connection {
            protocol_version,
            server_info: discovery.server_info(),
            capabilities: discovery.capabilities.clone(),
            instructions: discovery.instructions.clone(),
            discovery: Some(discovery),
        });
        self.settled(now, None);
    }

    fn agree(&mut self, connection: Connection) {
        self.standing_meta = write::json(&self.config.standing_meta(connection.protocol_version));
        self.listeners
            .expect_push(self.over_http && !connection.protocol_version.is_modern());
        self.connection = Some(connection);
        self.health.version_assumed = false;
        self.cache.clear();
        self.catalog.outdate();
        self.forget_openings();
    }

    pub(super) fn forget_openings(&mut self) {
        for id in self
            .awaited
            .keys_where(|awaited| !matches!(awaited.sender, Sender::Call(_)))
        {
            self.awaited.remove(id);
            self.outgoing.push_back(Outgoing::Abandon(id));
        }
    }

    /// The handshake is over; `failure` is that of setting the log level.
    pub(super) fn settled(&mut self, now: Instant, failure: Option<Error>) {
        if !matches!(self.step(), Some(Step::Settling)) {
            return;
        }
        if let Some(error) = failure {
            self.advise(None, format!("cannot set the log level: {error}"));
        }
        self.phase = Phase::Ready;
        self.health.note_ready(now);
        self.events.push_back(Event::Ready);
        self.restore_subscriptions(now);
        self.advance_all(now, Stage::Queued);
    }
}

/// The revisions that a refusal says the server speaks.
fn supported_versions(error: Option<&RpcError>) -> Vec<String> {
    let listed = |error: &RpcError| error.data.as_ref()?.get("supported")?.parse().ok();
    error.and_then(listed).unwrap_or_default()
}
