//! What a host's settings turn off outside a server's entry. No file turns on what another has turned off.

use super::document::Document;
use super::entry::Entry;
use super::host::Host;
use super::members::texts;
use super::places::GEMINI_ENABLEMENT;
use super::tool_rule::ToolRule;
use serde_json::Value;
use std::path::{Path, PathBuf};

fn denied<'a>(patterns: impl Iterator<Item = &'a str>) -> Vec<(String, bool)> {
    patterns.map(|pattern| (pattern.into(), false)).collect()
}

fn keys_where(object: &Value, holds: impl Fn(&Value) -> bool) -> impl Iterator<Item = &str> {
    let members = object.as_object().into_iter().flatten();
    members
        .filter(move |(_, value)| holds(value))
        .map(|(key, _)| &**key)
}

impl Document {
    /// `folders` are the current one and those above it in its project.
    pub(super) fn restrict(&self, entry: &mut Entry, folders: &[PathBuf]) {
        if ![entry.origin.host, Host::Unknown].contains(&self.place.host) {
            return;
        }
        if self.turns_off(entry, folders) {
            entry.disabled_by.get_or_insert(self.place.file.clone());
        }
        if let Some((prefix, patterns)) = self
            .tool_patterns(entry)
            .filter(|(_, patterns)| !patterns.is_empty())
        {
            entry.tool_rules.push(ToolRule {
                file: self.place.file.clone(),
                prefix,
                patterns,
            });
        }
    }

    fn turns_off(&self, entry: &Entry, folders: &[PathBuf]) -> bool {
        let (root, name, is_projects) = (&self.root, entry.name(), entry.standing.is_projects);
        let names =
            |list: &Value| texts(list).any(|listed| listed.trim().eq_ignore_ascii_case(name));
        let of_project = || entry.origin.workspace.ancestors().filter(|_| is_projects);
        match entry.origin.host {
            Host::ClaudeCode => {
                let by_name = root["deniedMcpServers"].as_array().into_iter().flatten();
                let mut settings = folders
                    .iter()
                    .map(|folder| self.project(folder))
                    .chain([root]);
                by_name.map(|rule| &rule["serverName"]).any(names)
                    || settings.any(|settings| {
                        names(&settings["disabledMcpServers"])
                            || (is_projects && names(&settings["disabledMcpjsonServers"]))
                    })
            }
            Host::Codex => {
                let mut levels =
                    of_project().filter_map(|folder| self.project(folder)["trust_level"].as_str());
                levels.next() == Some("untrusted")
            }
            Host::Gemini | Host::Unknown => {
                let leaves_out = |list: &Value| texts(list).next().is_some() && !names(list);
                let trust = |folder: &Path| root[&*folder.to_string_lossy()].as_str();
                names(&root["mcp"]["excluded"])
                    || names(&root["excludeMCPServers"])
                    || leaves_out(&root["mcp"]["allowed"])
                    || leaves_out(&root["allowMCPServers"])
                    || (self.place.file.ends_with(GEMINI_ENABLEMENT)
                        && root[name.trim().to_lowercase()]["enabled"] == false)
                    || of_project().find_map(trust) == Some("DO_NOT_TRUST")
            }
            _ => false,
        }
    }

    /// What the host puts before the names of the entry's tools, and its patterns for such names.
    fn tool_patterns(&self, entry: &Entry) -> Option<(String, Vec<(String, bool)>)> {
        let (root, name) = (&self.root, entry.name());
        let deny = texts(&root["permissions"]["deny"]);
        Some(match entry.origin.host {
            Host::ClaudeCode => {
                let mut patterns = denied(deny);
                // `mcp__server` is all of its tools.
                let whole_servers = patterns.iter_mut().filter(|(rule, _)| {
                    rule.starts_with("mcp__") && rule.matches("__").count() == 1
                });
                whole_servers.for_each(|(rule, _)| rule.push_str("__*"));
                (format!("mcp__{name}__"), patterns)
            }
            Host::Cursor => (
                format!("{name}:"),
                denied(deny.filter_map(|rule| rule.strip_prefix("Mcp(")?.strip_suffix(')'))),
            ),
            Host::Goose => (
                format!("{name}__"),
                denied(texts(&root["user"]["never_allow"])),
            ),
            Host::Opencode => {
                let allows =
                    |value: &Value| *value != false && *value != "deny" && value["*"] != "deny";
                let mut patterns =
                    Vec::from_iter((root["permission"] == "deny").then(|| ("*".into(), false)));
                let members = ["tools", "permission"]
                    .into_iter()
                    .flat_map(|key| self.members_in_order(key));
                patterns.extend(members.map(|(pattern, value)| (pattern, allows(value))));
                (format!("{name}_"), patterns)
            }
            Host::Zed => {
                let (agent, prefix) = (&root["agent"], format!("mcp:{name}:"));
                let mut patterns =
                    denied(keys_where(&agent["tool_permissions"]["tools"], |tool| {
                        tool["default"] == "deny"
                    }));
                let profile =
                    &agent["profiles"][agent["default_profile"].as_str().unwrap_or("write")];
                let unticked = keys_where(&profile["context_servers"][name]["tools"], |tool| {
                    *tool == false
                });
                patterns.extend(unticked.map(|tool| (format!("{prefix}{tool}"), false)));
                (prefix, patterns)
            }
            _ => return None,
        })
    }
}
