//! Where a URL leads.

use sansmcp_core::http::types::Uri;
use sansmcp_core::http::types::uri::{Authority, Scheme};

pub(super) fn is_https(uri: &Uri) -> bool {
    uri.scheme() == Some(&Scheme::HTTPS)
}

/// The host without brackets, and the port.
pub(super) fn place(uri: &Uri) -> (&str, u16) {
    (
        uri.host().unwrap_or_default().trim_matches(['[', ']']),
        uri.port_u16().unwrap_or(default_port(uri)),
    )
}

fn default_port(uri: &Uri) -> u16 {
    if is_https(uri) { 443 } else { 80 }
}

/// RFC 9110, 7.2. Some servers know their name only without the default port.
pub(super) fn host_header(uri: &Uri) -> String {
    let host = uri.host().unwrap_or_default();
    match uri.port_u16().filter(|port| *port != default_port(uri)) {
        Some(port) => format!("{host}:{port}"),
        None => host.into(),
    }
}

pub(super) struct Origin(bool, Option<Authority>);

impl Origin {
    pub(super) fn of(uri: &Uri) -> Self {
        Self(is_https(uri), uri.authority().cloned())
    }

    pub(super) fn is(&self, other: &Self) -> bool {
        self.0 == other.0
            && self.1.as_ref().map(Authority::as_str) == other.1.as_ref().map(Authority::as_str)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_host_header_has_a_port_only_if_that_is_not_the_default() {
        for (url, host) in [
            ("https://shop.example:443/mcp", "shop.example"),
            ("http://shop.example:443/mcp", "shop.example:443"),
            ("http://ada:key@shop.example/mcp", "shop.example"),
            ("http://[::1]:8000", "[::1]:8000"),
        ] {
            assert_eq!(host_header(&Uri::from_static(url)), host);
        }
    }
}
