use super::common::display_name;
use super::{Icon, JsonObject, key};
use crate::error::{Error, Result};
use crate::json::decode::{MAX_ENTRIES, generously};
use crate::prelude::*;
use crate::text::excerpt;
use core::fmt;
use core::str::FromStr;

/// A revision of the protocol. Later ones compare greater.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum ProtocolVersion {
    /// The first revision, with the HTTP+SSE transport.
    V2024_11_05,
    /// Adds Streamable HTTP, audio and authorization.
    V2025_03_26,
    /// Adds structured content and elicitation.
    V2025_06_18,
    /// The last revision with a handshake.
    V2025_11_25,
    /// The first stateless revision.
    V2026_07_28,
}

impl ProtocolVersion {
    /// Every revision that this crate speaks, oldest first.
    pub const ALL: &[Self] = &[
        Self::V2024_11_05,
        Self::V2025_03_26,
        Self::V2025_06_18,
        Self::V2025_11_25,
        Self::V2026_07_28,
    ];
    pub(crate) const NEWEST: Self = Self::V2026_07_28;
    pub(crate) const NEWEST_LEGACY: Self = Self::V2025_11_25;

    /// The revision's date, which is its name in messages.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::V2024_11_05 => "2024-11-05",
            Self::V2025_03_26 => "2025-03-26",
            Self::V2025_06_18 => "2025-06-18",
            Self::V2025_11_25 => "2025-11-25",
            Self::V2026_07_28 => "2026-07-28",
        }
    }

    /// Whether the revision is stateless (*modern*), or opens with `initialize` (*legacy*).
    pub fn is_modern(self) -> bool {
        self > Self::NEWEST_LEGACY
    }
}

impl FromStr for ProtocolVersion {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let known = Self::ALL.iter().find(|version| version.as_str() == text);
        known.copied().ok_or_else(|| {
            Error::input(format!(
                "`{}` is not a known protocol revision",
                excerpt(text)
            ))
        })
    }
}

impl fmt::Display for ProtocolVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

record! {
    /// The name and version of a client or a server.
    pub struct Implementation {
        /// A name for programs.
        Required "name" name: String,
        /// Its own version.
        Expected "version" version: String,
        /// A name for people.
        Optional "title" title: Option<String>,
        /// What it is.
        Optional "description" description: Option<String>,
        /// Its home page.
        Optional "websiteUrl" website_url: Option<String>,
        /// Pictures for it.
        Optional "icons" icons: Vec<Icon>,
    }

    /// What a server offers. A capability that it does not declare is `None`.
    pub struct ServerCapabilities {
        /// It has tools.
        Optional "tools" tools: Option<ListCapability>,
        /// It has resources.
        Optional "resources" resources: Option<ResourcesCapability>,
        /// It has prompts.
        Optional "prompts" prompts: Option<ListCapability>,
        /// It completes arguments.
        Optional "completions" completions: Option<JsonObject>,
        /// It sends log messages.
        Optional "logging" logging: Option<JsonObject>,
        /// The extensions that it speaks, with their settings.
        Optional "extensions" extensions: JsonObject,
        /// Capabilities outside the standard.
        Optional "experimental" experimental: JsonObject,
    }

    /// The details of a server's tools or prompts.
    pub struct ListCapability {
        /// It announces changes to the list.
        Optional "listChanged" list_changed: bool,
    }

    /// The details of a server's resources.
    pub struct ResourcesCapability {
        /// It announces changes to the list.
        Optional "listChanged" list_changed: bool,
        /// It announces changes to single resources.
        Optional "subscribe" subscribe: bool,
    }
}

result! {
    cacheable
    /// A modern server's description of itself. Save it as JSON to reconnect without a round trip.
    pub struct DiscoverResult {
        /// The revisions that it speaks.
        Required "supportedVersions" supported_versions: Vec<String>,
        /// What it offers.
        Expected "capabilities" capabilities: ServerCapabilities,
        /// How to use it, for a model.
        Optional "instructions" instructions: Option<String>,
    }
}

result! {
    /// A legacy server's answer to the handshake.
    pub struct InitializeResult {
        /// The revision that it chose.
        Required "protocolVersion" protocol_version: String,
        /// What it offers.
        Expected "capabilities" capabilities: ServerCapabilities,
        /// Its name and version.
        Optional "serverInfo" server_info: Option<Implementation>,
        /// How to use it, for a model.
        Optional "instructions" instructions: Option<String>,
    }
}

impl Implementation {
    /// A name and a version.
    pub fn new(name: impl Into<String>, version: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            version: version.into(),
            ..Self::default()
        }
    }

    /// The name to show: the title, else the name.
    pub fn display_name(&self) -> &str {
        display_name(&[self.title.as_ref()], &self.name)
    }
}

impl ServerCapabilities {
    /// Whether it has `tasks.requests.tools.call`, of 2025-11-25.
    pub(crate) fn runs_tools_as_tasks(&self) -> bool {
        let tasks = self.extra.get("tasks").cloned();
        tasks
            .and_then(|tasks| tasks.get("requests")?.get("tools")?.get("call"))
            .is_some_and(|call| !call.is_null())
    }
}

impl DiscoverResult {
    /// The server's name and version, if it reported them.
    pub fn server_info(&self) -> Option<Implementation> {
        // Servers written against drafts of the revision put it beside `_meta`.
        let in_meta = self
            .meta
            .as_ref()
            .and_then(|meta| meta.get(key::SERVER_INFO));
        let info = in_meta.as_ref().or(self.extra.get("serverInfo"))?;
        generously(info.as_str(), MAX_ENTRIES)
            .ok()
            .map(|(info, _)| info)
    }
}
