//! Version negotiation: which revision to propose, and which to take of those that a server offers.
//!
//! 2026-07-28, "Versioning and Compatibility"; 2025-11-25, Lifecycle, "Version Negotiation".

use crate::error::{Error, ErrorKind, Result};
use crate::json::decode::{MAX_ENTRIES, generously};
use crate::json::member;
use crate::model::ProtocolVersion;
use crate::prelude::*;
use crate::text::excerpt;
use core::str::FromStr;

/// How the protocol revision is chosen.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    /// Probe with `server/discover`, and fall back to `initialize`.
    #[default]
    Auto,
    /// Start with `initialize`. Use this for a server that fails on the probe.
    Legacy,
    /// Speak this revision or fail.
    Pinned(ProtocolVersion),
}

impl FromStr for Mode {
    type Err = Error;

    /// Reads `auto`, `legacy` or a revision's date.
    fn from_str(text: &str) -> Result<Self> {
        match text {
            "auto" => Ok(Self::Auto),
            "legacy" => Ok(Self::Legacy),
            _ => text
                .parse()
                .map(Self::Pinned)
                .map_err(|error| error.context("expected auto, legacy or a revision")),
        }
    }
}

/// What the revision in force rests on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Basis {
    /// A saved discovery result, which no call has borne out yet.
    Assumed,
    Agreed,
    /// It was agreed after the server had turned the modern era down.
    LegacyOnly,
}

/// The newest revision of each era that a server offers and the mode allows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Common {
    pub(super) modern: Option<ProtocolVersion>,
    pub(super) legacy: Option<ProtocolVersion>,
}

impl Mode {
    /// The revisions that it allows, newest first.
    fn allowed(self) -> impl Iterator<Item = ProtocolVersion> {
        ProtocolVersion::ALL
            .iter()
            .rev()
            .copied()
            .filter(move |version| match self {
                Self::Auto => true,
                Self::Legacy => !version.is_modern(),
                Self::Pinned(pinned) => pinned == *version,
            })
    }

    /// The revision to probe with, if it allows a modern one.
    pub(super) fn newest_modern(self) -> Option<ProtocolVersion> {
        self.allowed().find(|version| version.is_modern())
    }

    /// The revision to propose in `initialize`, if it allows a legacy one.
    pub(super) fn newest_legacy(self) -> Option<ProtocolVersion> {
        self.allowed().find(|version| !version.is_modern())
    }

    /// What to propose next to a server that has refused `version` and named no other.
    pub(super) fn older_than(self, version: ProtocolVersion) -> Option<ProtocolVersion> {
        self.allowed().find(|older| *older < version)
    }

    pub(super) fn common(self, offered: &[String]) -> Common {
        let newest = |modern| {
            let mut of_era = self
                .allowed()
                .filter(|version| version.is_modern() == modern);
            of_era.find(|version| offered.iter().any(|name| name == version.as_str()))
        };
        Common {
            modern: newest(true),
            legacy: newest(false),
        }
    }

    /// The revision in force after a server has answered `proposed` with `chosen`, and what was
    /// forgiven in that.
    pub(super) fn accept(
        self,
        proposed: ProtocolVersion,
        chosen: String,
    ) -> Result<(ProtocolVersion, Option<String>)> {
        let is_modern = chosen.parse().is_ok_and(ProtocolVersion::is_modern);
        let offered = [chosen];
        match self.common(&offered).legacy {
            Some(version) => Ok((version, None)),
            // Servers that echo their newest revision whatever was asked still keep the handshake's rules.
            None if is_modern && !matches!(self, Self::Pinned(_)) => {
                let note = format!(
                    "the server chose {}, which has no handshake; read as {proposed}",
                    offered[0]
                );
                Ok((proposed, Some(note)))
            }
            None => Err(self.none_in_common(&offered, None)),
        }
    }

    /// `refusal` is the error in which the server named what it has `offered`.
    pub(super) fn none_in_common(self, offered: &[String], refusal: Option<Error>) -> Error {
        let ours = match self {
            Self::Pinned(version) => format!("is pinned to {version}"),
            Self::Legacy => format!(
                "is in legacy mode, up to {}",
                ProtocolVersion::NEWEST_LEGACY
            ),
            Self::Auto => format!(
                "speaks {} to {}",
                ProtocolVersion::ALL[0],
                ProtocolVersion::NEWEST
            ),
        };
        let offered = excerpt(offered.join(", "));
        let message = format!(
            "no common protocol revision: the server offers [{offered}], and this client {ours}"
        );
        match refusal {
            Some(refusal) => refusal.context(message).with_kind(ErrorKind::Negotiation),
            None => Error::new(ErrorKind::Negotiation, message),
        }
    }
}

/// The revisions that a refusal says the server speaks.
pub(super) fn offered_in(refusal: &Error) -> Vec<String> {
    let data = refusal.rpc().and_then(|rpc| rpc.data.as_ref());
    let supported = data.and_then(|data| member(data.as_str(), "supported"));
    supported
        .and_then(|list| generously(list.get(), MAX_ENTRIES).ok())
        .map(|(list, _)| list)
        .unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;
    use ProtocolVersion::*;

    #[test]
    fn the_newest_of_each_era_is_chosen_within_the_mode() {
        let offered = ["2031-01-01", "2026-07-28", "2024-11-05", "2025-06-18"].map(String::from);
        let common = |mode: Mode| {
            let Common { modern, legacy } = mode.common(&offered);
            (modern, legacy)
        };
        assert_eq!(common(Mode::Auto), (Some(V2026_07_28), Some(V2025_06_18)));
        assert_eq!(common(Mode::Legacy), (None, Some(V2025_06_18)));
        assert_eq!(common(Mode::Pinned(V2024_11_05)), (None, Some(V2024_11_05)));
        assert_eq!(common(Mode::Pinned(V2025_11_25)), (None, None));
    }

    #[test]
    fn only_a_client_that_is_not_pinned_has_something_older_to_propose() {
        assert_eq!(Mode::Auto.older_than(V2025_11_25), Some(V2025_06_18));
        assert_eq!(Mode::Legacy.older_than(V2024_11_05), None);
        assert_eq!(Mode::Pinned(V2025_11_25).older_than(V2025_11_25), None);
    }

    #[test]
    fn a_modern_revision_in_answer_to_initialize_is_read_as_the_one_proposed() {
        let (version, note) = Mode::Auto.accept(V2025_11_25, "2026-07-28".into()).unwrap();
        assert!(version == V2025_11_25 && note.is_some());
        assert!(
            Mode::Pinned(V2025_11_25)
                .accept(V2025_11_25, "2026-07-28".into())
                .is_err()
        );
    }
}
