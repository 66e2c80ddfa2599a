//! Names that every model API takes. Each follows from its server and its tool alone.

use crate::prelude::*;
use sha2::{Digest, Sha256};

const MAX_NAME: usize = 64;
/// What a server's name is cut to where a tool's does not fit beside it.
const MAX_LABEL: usize = 24;
const HASH_DIGITS: usize = 8;

pub(super) fn hex_digest(text: &str) -> String {
    Sha256::digest(text)
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

fn is_allowed(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_' || character == '-'
}

fn is_plain(text: &str) -> bool {
    !text.is_empty() && text.chars().all(is_allowed)
}

fn can_begin_a_name(text: &str) -> bool {
    is_plain(text) && text.starts_with(|first: char| first.is_ascii_alphabetic())
}

/// The first `__` after such a name ends it, so no two servers' tools can be taken for each other.
fn is_plain_server(server: &str) -> bool {
    can_begin_a_name(server) && !server.contains("__") && !server.ends_with('_')
}

/// What is legible of `text` and its hash, in `room` characters. It begins with a letter and has no `__`.
fn shortened(text: &str, room: usize) -> String {
    let words = text.split(|character| !is_allowed(character) || character == '_');
    let mut legible = Vec::from_iter(words.filter(|word| !word.is_empty())).join("_");
    if !can_begin_a_name(&legible) {
        legible.insert(0, 'x');
    }
    legible.truncate(room - HASH_DIGITS - 1);
    format!("{legible}-{}", &hex_digest(text)[..HASH_DIGITS])
}

/// What stands for the name of an argument that Anthropic refuses.
pub(super) fn other_key(key: &str) -> Option<String> {
    let is_plain = key
        .chars()
        .all(|character| is_allowed(character) || character == '.');
    (!is_plain || key.is_empty() || key.len() > MAX_NAME).then(|| shortened(key, MAX_NAME))
}

pub(super) fn label(server: &str) -> String {
    match is_plain_server(server) && server.len() <= MAX_LABEL {
        true => server.into(),
        false => shortened(server, MAX_LABEL),
    }
}

/// `server__tool` where that will do, and without a server just `tool`.
pub(super) fn name_of(server: &str, tool: &str) -> String {
    let whole = format!("{server}__{tool}");
    match server {
        "" if can_begin_a_name(tool) && tool.len() <= MAX_NAME => tool.into(),
        "" => shortened(tool, MAX_NAME),
        _ if is_plain_server(server) && is_plain(tool) && whole.len() <= MAX_NAME => whole,
        _ => {
            let label = label(server);
            let room = MAX_NAME - label.len() - 2;
            match is_plain(tool) && tool.len() <= room {
                true => format!("{label}__{tool}"),
                false => format!("{label}__{}", shortened(tool, room)),
            }
        }
    }
}

/// What a server's prompt is called in a group: `server__prompt`. People pick prompts, so the second part is never changed.
pub fn prompt_name(server: &str, prompt: &str) -> String {
    match is_plain_server(server) {
        true => format!("{server}__{prompt}"),
        false => format!("{}__{prompt}", label(server)),
    }
}

/// Whether `name` could be a tool of `server`. Use it to start only the server that a call needs.
pub fn is_tool_of(server: &str, name: &str) -> bool {
    let owner = name.split_once("__").map(|(owner, _)| owner);
    owner
        .is_some_and(|owner| owner == label(server) || (owner == server && is_plain_server(server)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use alloc::collections::BTreeSet;

    #[test]
    fn any_names_give_a_distinct_one_that_every_api_takes_and_only_its_server_claims() {
        let (long, longer) = ("n".repeat(40), "n".repeat(120));
        let odd = [
            "a",
            "a_",
            "_a",
            "a__b",
            "b",
            "a.b",
            "a/b",
            "a_b",
            "7",
            "本",
            "書",
            " ",
            &long,
            &longer,
            &(longer.clone() + "x"),
        ];
        let mut seen = BTreeSet::new();
        for server in odd.into_iter().chain([""]) {
            for tool in odd {
                let name = name_of(server, tool);
                assert!(can_begin_a_name(&name) && name.len() <= 64, "{name}");
                if !server.is_empty() {
                    assert!(
                        odd.into_iter()
                            .filter(|any| is_tool_of(any, &name))
                            .eq([server]),
                        "{name}"
                    );
                    assert!(seen.insert(name));
                }
            }
        }
    }

    /// Hosts keep these names, in conversations and in lists of what is approved.
    #[test]
    fn a_name_is_the_same_in_every_release() {
        assert_eq!(name_of("git", "git_log"), "git__git_log");
        assert_eq!(
            name_of("my.shop", "books/list"),
            "my_shop-7e7c6a8d__books_list-986bfc20"
        );
    }
}
