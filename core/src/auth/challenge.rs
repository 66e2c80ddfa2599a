//! Reads `WWW-Authenticate`.
//!
//! The parsers on offer refuse a URL without quotes, which real servers send.

use crate::prelude::*;
use http::HeaderMap;
use http::header::WWW_AUTHENTICATE;

/// What a server's Bearer and DPoP challenges say.
#[derive(Default, Debug, PartialEq)]
pub(super) struct Challenge {
    pub(super) error: Option<String>,
    pub(super) scopes: Vec<String>,
    pub(super) resource_metadata: Option<String>,
}

impl Challenge {
    pub(super) fn of(headers: &HeaderMap) -> Self {
        let mut challenge = Self::default();
        for header in headers.get_all(WWW_AUTHENTICATE) {
            challenge.read(&String::from_utf8_lossy(header.as_bytes()));
        }
        challenge
    }

    fn read(&mut self, mut text: &str) {
        const GAPS: [char; 3] = [' ', '\t', ','];
        let mut relevant = true;
        while let Some(rest) = Some(text.trim_start_matches(GAPS)).filter(|rest| !rest.is_empty()) {
            let (word, rest) =
                rest.split_at(rest.find([' ', '\t', ',', '=']).unwrap_or(rest.len()));
            let Some(rest) = rest.trim_start().strip_prefix('=').map(str::trim_start) else {
                relevant = word.eq_ignore_ascii_case("bearer") || word.eq_ignore_ascii_case("dpop");
                text = rest;
                continue;
            };
            let value;
            (value, text) = match rest.strip_prefix('"') {
                Some(quoted) => unquote(quoted),
                None => rest
                    .split_once(GAPS)
                    .map_or((rest.into(), ""), |(value, rest)| (value.into(), rest)),
            };
            match &*word.to_ascii_lowercase() {
                _ if !relevant || value.is_empty() => {}
                "error" => drop(self.error.get_or_insert(value)),
                "resource_metadata" => drop(self.resource_metadata.get_or_insert(value)),
                "scope" if self.scopes.is_empty() => {
                    self.scopes = value.split_whitespace().map(Into::into).collect()
                }
                _ => {}
            }
        }
    }
}

/// The string whose opening quote has been read, and what follows it.
fn unquote(text: &str) -> (String, &str) {
    let mut value = String::new();
    let mut chars = text.chars();
    loop {
        match chars.next() {
            Some('"') | None => return (value, chars.as_str()),
            Some('\\') => value.extend(chars.next()),
            Some(other) => value.push(other),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Challenge;

    #[test]
    fn reads_quoted_and_bare_values_of_the_right_schemes() {
        let mut challenge = Challenge::default();
        challenge.read(
            r#"Basic realm="a, scope=\"no\"", scope=no, bearer Scope = "a b",resource_metadata=https://x/y?z=1 ="#,
        );
        assert_eq!(challenge.scopes, ["a", "b"]);
        assert_eq!(
            challenge.resource_metadata.as_deref(),
            Some("https://x/y?z=1")
        );
    }
}
