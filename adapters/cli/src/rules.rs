//! What the options and a config file say of a server: its name in a group, and which of its tools are off.

use crate::output;
use crate::sync::lock;
use crate::usage::Options;
use sansmcp::config::Entry;
use sansmcp::group::Policy;
use sansmcp::{Error, ErrorKind};
use std::collections::BTreeSet;
use std::sync::Mutex;

pub use sansmcp::internal::relay::ToolRules;

/// The patterns that have matched a tool of any server, or that have had their warning.
static NEEDS_NO_WARNING: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

#[derive(Clone, Default)]
pub struct Rules {
    pub entry: Option<Entry>,
    pub name_in_group: Option<String>,
    allowed: Vec<String>,
    denied: Vec<String>,
}

impl Rules {
    pub fn new(options: &Options, entry: Option<Entry>, name_in_group: Option<&str>) -> Self {
        Self {
            entry,
            name_in_group: name_in_group.map(Into::into),
            allowed: options.allow.clone(),
            denied: options.deny.clone(),
        }
    }

    pub fn name_in_group(&self) -> Option<&str> {
        self.name_in_group.as_deref()
    }

    /// A pattern may be for the tool's own name, or for `server__tool`.
    fn is_meant(&self, patterns: &[String], tool: &str) -> bool {
        let server = self
            .name_in_group()
            .or(self.entry.as_ref().map(Entry::name));
        let matches = |pattern: &&String| {
            let policy = Policy::new().allow(*pattern);
            server
                .into_iter()
                .chain([""])
                .any(|server| policy.allows(server, tool))
        };
        let matching = Vec::from_iter(patterns.iter().filter(matches).cloned());
        let is_meant = !matching.is_empty();
        lock(&NEEDS_NO_WARNING).extend(matching);
        is_meant
    }

    /// A message for each pattern that has matched no tool so far.
    pub fn take_unmatched(&self) -> Vec<String> {
        let allowed = self.allowed.iter().map(|pattern| ("--allow", pattern));
        let denied = self.denied.iter().map(|pattern| ("--deny", pattern));
        allowed
            .chain(denied)
            .filter(|(_, pattern)| lock(&NEEDS_NO_WARNING).insert((*pattern).clone()))
            .map(|(option, pattern)| format!("`{option} {pattern}` matches no tool"))
            .collect()
    }
}

impl ToolRules for Rules {
    fn check_tool(&self, tool: &str) -> sansmcp::Result<()> {
        let refusal = |why| {
            Err(Error::new(
                ErrorKind::InvalidInput,
                format!("the tool `{tool:.200}` is {why}"),
            ))
        };
        let is_allowed = self.allowed.is_empty() || self.is_meant(&self.allowed, tool);
        if self.is_meant(&self.denied, tool) {
            return refusal("turned off by `--deny`");
        }
        if !is_allowed {
            return refusal("not allowed by any `--allow`");
        }
        self.entry
            .as_ref()
            .map_or(Ok(()), |entry| entry.check_tool(tool))
    }

    /// Warns once of each pattern that has matched nothing, since a misspelt `--deny` leaves its tool on.
    fn on_whole_list(&self) {
        self.take_unmatched().iter().for_each(output::warn);
    }
}
