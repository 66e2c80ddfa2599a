use super::names::name_of;
use crate::prelude::*;
use wildmatch::WildMatch;

/// Decides which tools a group offers. A pattern may have `*` and `?`, and is matched against `server__tool`. Both
/// the original names and the tool's name in the group count.
#[derive(Debug, Clone, Default)]
pub struct Policy {
    allowed: Vec<String>,
    denied: Vec<String>,
}

impl Policy {
    /// Creates a policy that allows every tool.
    pub fn new() -> Self {
        Self::default()
    }

    /// Allows the matching tools. Once a policy has any such pattern, it allows only tools that match one.
    #[must_use]
    pub fn allow(mut self, pattern: impl Into<String>) -> Self {
        self.allowed.push(pattern.into());
        self
    }

    /// Denies these tools, even if they are allowed. A pattern without `__` also denies the tools of that name on any server.
    #[must_use]
    pub fn deny(mut self, pattern: impl Into<String>) -> Self {
        self.denied.push(pattern.into());
        self
    }

    /// Whether it allows the tool that `server` calls `tool`.
    pub fn allows(&self, server: &str, tool: &str) -> bool {
        let whole = match server {
            "" => tool.into(),
            _ => format!("{server}__{tool}"),
        };
        let names = [whole, name_of(server, tool)];
        let is_meant = |pattern: &String| {
            let pattern = WildMatch::new(pattern);
            names.iter().any(|name| pattern.matches(name))
        };
        let is_denied = |pattern: &String| {
            is_meant(pattern) || (!pattern.contains("__") && WildMatch::new(pattern).matches(tool))
        };
        (self.allowed.is_empty() || self.allowed.iter().any(is_meant))
            && !self.denied.iter().any(is_denied)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_denial_counts_over_an_allowance_under_either_name() {
        let policy = Policy::new()
            .allow("git__*")
            .deny("*__*.push")
            .deny(name_of("git", "a/b"));
        let tools = [
            ("git", "log"),
            ("git", "force.push"),
            ("git", "a/b"),
            ("files", "log"),
        ];
        assert_eq!(
            tools.map(|(server, tool)| policy.allows(server, tool)),
            [true, false, false, false]
        );
    }

    #[test]
    fn a_tools_own_name_denies_it_and_does_not_allow_it() {
        let denying = Policy::new().deny("purge*");
        assert!(!denying.allows("notes", "purge_all") && denying.allows("notes", "list"));
        assert!(!Policy::new().allow("list").allows("notes", "list"));
    }
}
