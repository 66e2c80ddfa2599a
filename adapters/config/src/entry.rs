//! One server of one file.

use super::definition::Definition;
use super::document::Document;
use super::launch::Launch;
use super::timeouts::Timeouts;
use super::tool_rule::ToolRule;
use super::variables::{Field, Origin, Variables};
use crate::error::invalid;
use sansmcp_core::{Error, Result};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fmt};

/// One server as a file defines it, with its variables not yet filled in.
///
/// [`resolve`](Self::resolve) tells you how to reach the server. You have to apply its timeouts, its OAuth settings
/// and its disabled tools yourself, unless you add it to a group.
#[derive(Clone)]
pub struct Entry {
    pub(super) name: String,
    pub(super) origin: Origin,
    pub(super) standing: Standing,
    pub(super) definition: Result<Definition, String>,
    pub(super) trust: Trust,
    /// Why a rule about it cannot be interpreted. It is refused then.
    pub(super) unclear: Option<String>,
    /// The file that turns it off.
    pub(super) disabled_by: Option<PathBuf>,
    pub(super) tool_rules: Vec<ToolRule>,
    pub(super) timeouts: Timeouts,
    #[cfg(feature = "oauth")]
    pub(super) oauth: Result<super::oauth::OAuthSettings, String>,
}

/// Whether the user has let an entry run. Those of the user's own files, and of a file that was named, are approved.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Trust {
    Approved,
    NotApproved,
    /// This file of the user's distrusts the project.
    Rejected(PathBuf),
    /// Its host asks for no approval, or keeps it where it cannot be read.
    Unknown,
}

/// How it counts beside others of its name.
#[derive(Clone, Copy)]
pub(super) struct Standing {
    /// It comes from a project's file, which whoever cloned the project may never have read.
    pub(super) is_projects: bool,
    /// Among its host's files of the user, or of the project, the lowest counts.
    pub(super) rank: (usize, usize),
    /// It has no command and no URL.
    pub(super) is_partial: bool,
}

impl Entry {
    /// The server's name in the file.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The file that defines the server.
    pub fn file(&self) -> &Path {
        &self.origin.file
    }

    /// The host that the file belongs to, if its path or its format shows that: `amp`, `claude-code`,
    /// `claude-desktop`, `cline`, `codex`, `continue`, `copilot`, `crush`, `cursor`, `gemini`, `goose`, `opencode`,
    /// `vscode`, `windsurf` or `zed`.
    pub fn host(&self) -> Option<&str> {
        Some(self.origin.host.name).filter(|name| !name.is_empty())
    }

    /// Whether the server may be started. An entry that was discovered in a project's file needs the user's
    /// approval in its host, and does not [resolve](Self::resolve) without it. [Loading](super::Servers::load) a
    /// file approves its entries.
    pub fn is_approved(&self) -> bool {
        self.trust == Trust::Approved
    }

    /// Whether this file, or another file of the same host, turns the server off.
    pub fn is_disabled(&self) -> bool {
        self.disabled_by.is_some()
    }

    /// Fails if the config turns this tool off. The error names the file.
    pub fn check_tool(&self, tool: &str) -> Result<()> {
        if self.unclear.is_some() {
            self.definition()?;
        }
        match self.tool_rules.iter().find_map(|rule| rule.denier(tool)) {
            Some(file) => Err(invalid(format!(
                "{}: the tool `{tool}` of the server `{}` is turned off",
                file.display(),
                self.name
            ))),
            None => Ok(()),
        }
    }

    /// The timeout for connecting, if the file sets one.
    pub fn connect_timeout(&self) -> Option<Duration> {
        self.timeouts.connect
    }

    /// The timeout for a call, if the file sets one.
    pub fn call_timeout(&self) -> Option<Duration> {
        self.timeouts.call
    }

    /// Adds the entry's client id, secret, scopes and redirect URI to `oauth`, with their environment variables
    /// filled in. Returns `None` if the entry turns OAuth off.
    #[cfg(feature = "oauth")]
    pub fn oauth(
        &self,
        oauth: sansmcp_core::auth::OAuth,
    ) -> Result<Option<sansmcp_core::auth::OAuth>> {
        self.check_allowed()?;
        let origin = &self.origin;
        let shell = &mut |name: &str| env::var(name).ok();
        let own = &self
            .definition()?
            .own_variables(origin, shell)
            .map_err(|why| self.fault(&why))?;
        let applied = self
            .oauth
            .clone()
            .and_then(|settings| settings.apply(oauth, Variables { origin, own, shell }));
        applied.map_err(|why| self.fault(&why))
    }

    /// The program's name, or the URL's scheme and host. Arguments and paths are left out, because they may be
    /// secret. Fails if the definition is invalid.
    pub fn summary(&self) -> Result<String> {
        self.definition().map(Definition::summary)
    }

    /// Fills the variables in from the environment, and runs any command that the entry gives for a header, for up to 10 s.
    /// Fails if the server is turned off or not approved, or if a variable that its host needs is not set.
    pub fn resolve(&self) -> Result<Launch> {
        self.resolve_with(|name| env::var(name).ok())
    }

    /// Like [`resolve`](Self::resolve), but takes the variables from `lookup`. For `${input:id}`, it looks up the
    /// name `input:id`.
    pub fn resolve_with(&self, mut lookup: impl FnMut(&str) -> Option<String>) -> Result<Launch> {
        let definition = self.definition()?;
        self.check_allowed()?;
        definition
            .resolve(&self.name, &self.origin, &mut lookup)
            .map_err(|why| self.fault(&why))
    }

    fn check_allowed(&self) -> Result<()> {
        let way_on = format!(
            "review the file and pass `--config {}` (in Rust, `Servers::load`)",
            self.file().display()
        );
        let why = match (&self.disabled_by, &self.trust) {
            (Some(file), _) if file == self.file() => "it is turned off".into(),
            (Some(file), _) => format!("it is turned off by {}", file.display()),
            (None, Trust::Approved) => return Ok(()),
            (None, Trust::Unknown) => {
                format!("it is from a project file, and is not approved; {way_on}")
            }
            (None, _) => format!(
                "it is from a project file, and is not approved; approve it in {}, or {way_on}",
                self.origin.host.name
            ),
        };
        Err(self.fault(&why))
    }

    pub(super) fn turn_off(&mut self, by: &Document) {
        self.disabled_by
            .get_or_insert_with(|| by.place.file.clone());
    }

    /// `text` with the variables of the environment filled in, as far as that can be done.
    pub(super) fn expanded(&self, text: &str) -> String {
        let mut variables = Variables {
            origin: &self.origin,
            own: &Default::default(),
            shell: &mut |name| env::var(name).ok(),
        };
        variables
            .expand(text, Field::Other)
            .unwrap_or_else(|_| text.into())
    }

    fn definition(&self) -> Result<&Definition> {
        if let Some(why) = &self.unclear {
            return Err(self.fault(&format!("cannot tell what is allowed: {why}")));
        }
        self.definition.as_ref().map_err(|why| self.fault(why))
    }

    fn fault(&self, why: &str) -> Error {
        invalid(format!(
            "{}: the server `{}`: {why}",
            self.file().display(),
            self.name
        ))
    }
}

impl fmt::Debug for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Entry")
            .field("name", &self.name)
            .field("file", &self.file())
            .finish_non_exhaustive()
    }
}
