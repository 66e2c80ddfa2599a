//! Writes a view's Content Security Policy from the origins that its server declares.

use crate::model::Json;
use crate::prelude::*;
use crate::text::excerpt;

/// For each list, so that the policy fits into a header.
const MAX_SOURCES: usize = 64;
const MAX_SOURCE_BYTES: usize = 256;

/// Each directive, the list that adds to it, and what it always allows.
const DIRECTIVES: [(&str, &str, &str); 8] = [
    ("script-src", "resourceDomains", "'self' 'unsafe-inline'"),
    ("style-src", "resourceDomains", "'self' 'unsafe-inline'"),
    ("img-src", "resourceDomains", "'self' data:"),
    ("media-src", "resourceDomains", "'self' data:"),
    ("font-src", "resourceDomains", ""),
    ("connect-src", "connectDomains", ""),
    ("frame-src", "frameDomains", ""),
    ("base-uri", "baseUriDomains", "'self'"),
];

/// Gives the policy, and the sources that it leaves out. `declared` is `_meta.ui.csp`.
pub(super) fn write(declared: &Json) -> (String, Vec<String>) {
    // `default-src` does not cover forms, by which a page could post to anywhere.
    let mut policy = String::from("default-src 'none'; object-src 'none'; form-action 'none'");
    let mut refused = Vec::new();
    for (directive, list, always) in DIRECTIVES {
        let list = declared
            .get(list)
            .and_then(|list| list.parse::<Vec<Json>>().ok());
        let mut sources = Vec::from_iter((!always.is_empty()).then(|| String::from(always)));
        for (place, entry) in list
            .unwrap_or_default()
            .iter()
            .enumerate()
            .take(2 * MAX_SOURCES)
        {
            match entry.parse::<String>() {
                Ok(source) if place < MAX_SOURCES && is_origin(&source) => sources.push(source),
                Ok(source) => refused.push(excerpt(source)),
                Err(_) => refused.push(excerpt(entry.as_str())),
            }
        }
        let sources = if sources.is_empty() {
            "'none'".into()
        } else {
            sources.join(" ")
        };
        policy += &format!("; {directive} {sources}");
    }
    refused.sort();
    refused.dedup();
    (policy, refused)
}

/// Whether `source` names one host or its subdomains, and can add nothing else to a policy (CSP 3, "host-source").
fn is_origin(source: &str) -> bool {
    // These reach no network.
    if matches!(source, "data:" | "blob:") {
        return true;
    }
    let (scheme, rest) = source.split_once("://").unwrap_or(("https", source));
    let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
    let (host, port) = authority.split_once(':').unwrap_or((authority, "0"));
    let has_only = |text: &str, others: &[u8]| {
        text.bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || others.contains(&byte))
    };
    // A wildcard needs more than a top-level domain.
    let name = host
        .strip_prefix("*.")
        .filter(|name| name.contains('.'))
        .unwrap_or(host);
    source.len() <= MAX_SOURCE_BYTES
        && matches!(scheme, "https" | "http" | "wss" | "ws")
        && name
            .split('.')
            .all(|label| !label.is_empty() && has_only(label, b"-"))
        && (port == "*" || port.parse::<u16>().is_ok())
        && has_only(path, b"/-._~%@")
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_view_that_declares_nothing_reaches_nothing() {
        let expected = "default-src 'none'; object-src 'none'; form-action 'none'; script-src 'self' 'unsafe-inline'; \
            style-src 'self' 'unsafe-inline'; img-src 'self' data:; media-src 'self' data:; font-src 'none'; \
            connect-src 'none'; frame-src 'none'; base-uri 'self'";
        for declared in [json!({}), json!(null), json!({"connectDomains": "*"})] {
            assert_eq!(write(&declared.into()), (expected.into(), vec![]));
        }
    }

    #[test]
    fn each_list_opens_only_its_own_directives() {
        let declared = json!({"connectDomains": ["wss://a.example:8443"], "resourceDomains": ["https://*.b.example/lib/"]});
        let (policy, refused) = write(&declared.into());
        assert!(
            refused.is_empty()
                && policy.contains("; connect-src wss://a.example:8443; frame-src 'none'")
        );
        assert_eq!(policy.matches("https://*.b.example/lib/").count(), 5);
    }

    #[test]
    fn no_source_adds_a_keyword_a_directive_or_every_host() {
        let hostile = [
            "*",
            "https:",
            "https://*",
            "*.com",
            "'unsafe-eval'",
            "a.example; script-src *",
            "a.example *",
            "a.example,b",
            "a.example\r\nx: y",
            "https://a.example/\"><script>",
            "javascript://a.example",
            "https://u@a.example",
            "",
        ];
        let (policy, refused) = write(&json!({"connectDomains": hostile}).into());
        assert_eq!(
            (policy, refused.len()),
            (write(&Json::default()).0, hostile.len())
        );
    }
}
