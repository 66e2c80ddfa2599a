//! Which of several entries a name means.

use super::definition::Definition;
use super::entry::{Entry, Trust};
use crate::error::invalid;
use sansmcp_core::{Error, Result};

/// Has an entry without a command or a URL restrict the others of its name and host, and drops it.
/// It may be a project's, and so gives them no argument or variable.
pub(super) fn apply_partial(entries: &mut Vec<Entry>) {
    let is_partial = |entry: &Entry| entry.standing.is_partial && entry.origin.host.layers_entries;
    let is_twin =
        |one: &Entry, other: &Entry| one.name == other.name && one.origin.host == other.origin.host;
    let (partial, mut whole): (Vec<_>, Vec<_>) = entries.drain(..).partition(is_partial);
    let mut alone = Vec::new();
    for partial in partial {
        let mut is_used = false;
        for entry in whole.iter_mut().filter(|entry| is_twin(entry, &partial)) {
            entry.disabled_by = entry.disabled_by.take().or(partial.disabled_by.clone());
            entry.tool_rules.extend(partial.tool_rules.iter().cloned());
            entry.unclear = entry.unclear.take().or(partial.unclear.clone());
            entry.timeouts = partial.timeouts.or(entry.timeouts);
            is_used = true;
        }
        alone.extend((!is_used).then_some(partial));
    }
    entries.extend(whole.into_iter().chain(alone));
}

/// The one that `named` agree on, with all that any of them turns off. `blind` is why a file of the user's cannot be read.
pub(super) fn choose(named: &[&Entry], blind: Option<&Error>) -> Option<Result<Entry>> {
    // What a project's host is known not to run takes no name from a server that it does run.
    let is_ignored = |entry: &&Entry| {
        entry.standing.is_projects && (entry.is_disabled() || entry.trust == Trust::NotApproved)
    };
    let counting = Vec::from_iter(named.iter().copied().filter(|entry| !is_ignored(entry)));
    let has_users = counting.iter().any(|entry| !entry.standing.is_projects);
    let named = if has_users { &counting } else { named };
    let is_shadowed = |entry: &Entry| {
        let side = |entry: &Entry| (entry.origin.host, entry.standing.is_projects);
        named
            .iter()
            .any(|other| side(other) == side(entry) && other.standing.rank < entry.standing.rank)
    };
    let named: Vec<&Entry> = named
        .iter()
        .copied()
        .filter(|entry| !is_shadowed(entry))
        .collect();
    let first = *named
        .iter()
        .min_by_key(|entry| (entry.is_disabled(), !entry.is_approved()))?;
    let identity = |entry: &Entry| {
        entry
            .definition
            .as_ref()
            .map(Definition::identity)
            .map_err(Clone::clone)
    };
    let name = first.name();
    if let Some(other) = named
        .iter()
        .find(|other| identity(other) != identity(first))
    {
        let way_out = match (first.host(), other.host()) {
            (Some(one), Some(other)) if one != other => {
                format!("write `{one}:{name}` or `{other}:{name}`")
            }
            _ => "choose a file with `--config` or `Servers::load`".into(),
        };
        let first = first.file().display();
        let other = other.file().display();
        return Some(Err(invalid(format!(
            "the server `{name}` is defined differently in {first} and in {other}; {way_out}"
        ))));
    }
    if let Some(problem) = blind.filter(|_| named.iter().all(|entry| entry.standing.is_projects)) {
        return Some(Err(invalid(format!(
            "cannot tell whether the project's `{name}` overrides one of your own servers: {problem}"
        ))));
    }
    Some(Ok(Entry {
        unclear: named.iter().find_map(|entry| entry.unclear.clone()),
        tool_rules: named
            .iter()
            .flat_map(|entry| entry.tool_rules.iter().cloned())
            .collect(),
        ..first.clone()
    }))
}
