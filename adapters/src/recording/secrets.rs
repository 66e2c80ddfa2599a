//! The secrets that a server is given by its target, and so could quote.

use crate::command::Command;
use crate::target::Kind;
use sansmcp_core::internal::{secret_options, sounds_secret};
use sansmcp_core::model::ProtocolVersion;
use std::ffi::OsStr;
use std::path::Path;

/// Shorter values are too likely to be part of something else, unless their names say that they are secret.
const SHORTEST: usize = 8;
const SHORTEST_NAMED: usize = 4;
/// A part of a URL's path that is so long is a key, as in `https://example.com/KEY/mcp`.
const SHORTEST_IN_PATH: usize = 20;

fn is_secret(name: &str, value: &str, is_suspect: bool) -> bool {
    let shortest = if sounds_secret(name) {
        SHORTEST_NAMED
    } else if is_suspect {
        SHORTEST
    } else {
        usize::MAX
    };
    value.len() >= shortest && !is_protocol_word(value)
}

fn is_protocol_word(value: &str) -> bool {
    let words = [
        "true", "false", "null", "text", "image", "audio", "resource", "object", "string",
        "complete",
    ];
    words.contains(&value) || value.parse::<ProtocolVersion>().is_ok()
}

/// Whether an argument or an answer is one. Most keys and many tokens there only name a thing or a page.
pub(super) fn is_secret_argument(name: &str, value: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let has_any = |words: &[&str]| words.iter().any(|word| name.contains(word));
    let is_of_a_thing = name.ends_with("key")
        && !has_any(&[
            "api", "access", "secret", "private", "auth", "sign", "licen",
        ]);
    is_secret(&name, value, false)
        && !is_of_a_thing
        && !has_any(&["page", "next", "continuation", "cursor", "sync"])
}

/// As in `postgres://user:password@host`.
fn password_in(text: &str) -> Option<String> {
    let (user, _) = text
        .split_once("://")?
        .1
        .split('/')
        .next()?
        .rsplit_once('@')?;
    let (_, password) = user.split_once(':')?;
    is_secret("password", password, true).then(|| password.into())
}

/// `text` with `mask` for `secret`, if it has that. One that is a plain word is none within a longer name.
pub(super) fn masked(text: &str, secret: &str, mask: &str) -> Option<String> {
    let is_word = secret.len() < SHORTEST_IN_PATH && secret.chars().all(char::is_alphabetic);
    let joins = |next: char| is_word && (next.is_alphanumeric() || "_-".contains(next));
    let (mut masked, mut copied) = (String::new(), 0);
    for (start, _) in text.match_indices(secret) {
        let end = start + secret.len();
        if !text[..start].ends_with(joins) && !text[end..].starts_with(joins) {
            masked.extend([&text[copied..start], mask]);
            copied = end;
        }
    }
    (copied > 0).then(|| masked + &text[copied..])
}

fn of_command(command: &Command) -> Vec<String> {
    let text = |text: &OsStr| text.to_string_lossy().into_owned();
    let own = command
        .get_envs()
        .map(|(name, value)| (text(name), text(value), true));
    // A shell has many words and folders in its environment, which results have for reasons of their own.
    let inherited = std::env::vars_os()
        .filter(|_| command.inherit_env)
        .map(|(name, value)| {
            let is_ordinary =
                Path::new(&value).is_absolute() || text(&value).chars().all(char::is_alphabetic);
            (text(&name), text(&value), !is_ordinary)
        });
    let args = Vec::from_iter(command.get_args().map(text));
    let options = secret_options(&args).filter(|value| value.len() >= SHORTEST_NAMED);
    let texts = command
        .get_args()
        .chain(command.get_envs().map(|(_, value)| value));
    let passwords = texts.filter_map(|given| password_in(&text(given)));
    let variables = own
        .chain(inherited)
        .filter(|(name, value, is_suspect)| is_secret(name, value, *is_suspect));
    variables
        .map(|(_, value, _)| value)
        .chain(options.map(Into::into))
        .chain(passwords)
        .collect()
}

fn of_url(url: &str) -> Vec<String> {
    let (address, query) = url.split_once('?').unwrap_or((url, ""));
    let pairs = query.split('&').filter_map(|pair| pair.split_once('='));
    let values = pairs
        .filter(|(name, value)| is_secret(name, value, true))
        .map(|(_, value)| value);
    let keys = address
        .split('/')
        .skip(3)
        .filter(|part| part.len() >= SHORTEST_IN_PATH);
    values.chain(keys).map(Into::into).collect()
}

/// Those of the headers and tokens come with each entry, since they change.
pub(super) fn of_target(target: &Kind) -> Vec<String> {
    match target {
        Kind::Command(command) => of_command(command),
        Kind::Url(url, _) => of_url(url),
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_only_names_a_thing_is_left_alone() {
        let names = [
            "password",
            "api_key",
            "accessKey",
            "page_token",
            "sort_key",
            "title",
        ];
        assert_eq!(
            names.map(|name| is_secret_argument(name, "abcd")),
            [true, true, true, false, false, false]
        );
        assert!(!is_secret("TOKENIZERS_PARALLELISM", "false", true));
        assert_eq!(
            masked("query_postgres as postgres", "postgres", "*").unwrap(),
            "query_postgres as *"
        );
        assert_eq!(masked("key_hunter2", "hunter2", "*").unwrap(), "key_*");
    }

    #[test]
    fn what_is_long_or_sounds_secret_is_found() {
        let command = Command::new("server")
            .envs([
                ("DEBUG", "true"),
                ("API_KEY", "1234"),
                ("TENANT", "acme-books"),
                ("SPEC", "2025-11-25"),
            ])
            .args([
                "--access-token",
                "abcd",
                "--root",
                "/srv/books",
                "--password=efgh",
                "postgres://ada:ijkl@db/books",
            ]);
        assert_eq!(
            of_command(&command),
            ["1234", "acme-books", "efgh", "abcd", "ijkl"]
        );
        let url = "https://a-host-with-a-long-name.example/0123456789abcdefghij/mcp?v=2&token=abcd";
        assert_eq!(of_url(url), ["abcd", "0123456789abcdefghij"]);
    }
}
