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
    value.len() >= shortest && value.parse::<ProtocolVersion>().is_err()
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
    let variables = own
        .chain(inherited)
        .filter(|(name, value, is_suspect)| is_secret(name, value, *is_suspect));
    variables
        .map(|(_, value, _)| value)
        .chain(options.map(Into::into))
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
                "stdio",
            ]);
        assert_eq!(of_command(&command), ["1234", "acme-books", "efgh", "abcd"]);
        let url = "https://a-host-with-a-long-name.example/0123456789abcdefghij/mcp?v=2&token=abcd";
        assert_eq!(of_url(url), ["abcd", "0123456789abcdefghij"]);
    }
}
