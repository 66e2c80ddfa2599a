//! Decides which URLs a sign-in may send anything to.

use crate::error::{Error, ErrorKind, Result};
use crate::prelude::*;
use crate::text::excerpt;
use core::net::{IpAddr, Ipv4Addr};
use http::header::LOCATION;
use url::{Host, Position, Url};

/// How far inside the user's network an address lies.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Reach {
    Public,
    Private,
    Loopback,
    /// Such as link-local addresses, where clouds keep their machines' credentials.
    Special,
}

fn reach(url: &Url) -> Reach {
    let address = match url.host() {
        Some(Host::Ipv4(address)) => IpAddr::V4(address),
        Some(Host::Ipv6(address)) => match address.segments() {
            // IPv4 inside IPv6: mapped, compatible, or through NAT64.
            [0, 0, 0, 0, 0, 0 | 0xffff, ..] | [0x64, 0xff9b, ..] if !address.is_loopback() => {
                IpAddr::V4(Ipv4Addr::from_bits(address.to_bits() as u32))
            }
            _ => IpAddr::V6(address),
        },
        Some(Host::Domain(name)) => {
            return match name.trim_end_matches('.').rsplit('.').next() {
                Some("localhost") => Reach::Loopback,
                Some("local" | "internal") => Reach::Private,
                _ => Reach::Public,
            };
        }
        None => return Reach::Special,
    };
    match address {
        _ if address.is_loopback() => Reach::Loopback,
        _ if address.is_unspecified() || address.is_multicast() => Reach::Special,
        IpAddr::V4(v4) if v4.is_link_local() || v4.is_broadcast() || v4.octets()[0] == 0 => {
            Reach::Special
        }
        IpAddr::V4(v4)
            if v4.is_private() || matches!(v4.octets(), [100, 64..128, ..] | [192, 0, 0, _]) =>
        {
            Reach::Private
        }
        IpAddr::V6(v6) if v6.is_unicast_link_local() => Reach::Special,
        IpAddr::V6(v6) if v6.is_unique_local() => Reach::Private,
        _ => Reach::Public,
    }
}

/// A URL for a message, without what may be secret.
pub(super) fn shown(url: &Url) -> String {
    excerpt(format!(
        "{}://{}",
        url.scheme(),
        &url[Position::BeforeHost..Position::AfterPath]
    ))
}

pub(super) fn parse(url: &str, what: &str) -> Result<Url> {
    Url::parse(url).map_err(|error| {
        denied(format!(
            "{what} `{}` is not a valid URL: {error}",
            excerpt(url)
        ))
    })
}

/// Lets `url` through if the document at `source` may point there. `what` names it.
pub(super) fn admit(url: &str, source: &Url, what: &str) -> Result<Url> {
    let url = parse(url, what)?;
    let (reach, own) = (reach(&url), reach(source));
    let fault =
        if !(url.scheme() == "https" || (url.scheme() == "http" && reach == Reach::Loopback)) {
            "it is neither HTTPS nor loopback"
        } else if url.host() != source.host() && (reach > own || reach == Reach::Special) {
            "it is a private address"
        } else if !url.username().is_empty() || url.password().is_some() {
            "it has a user name"
        } else {
            return Ok(url);
        };
    Err(denied(format!(
        "refused {what} {}, named by {}: {fault}",
        shown(&url),
        shown(source)
    )))
}

/// Where a POST to `from` is to be made again, if that is what `response` says.
pub(super) fn moved<B>(from: &Url, response: &http::Response<B>) -> Result<Option<Url>> {
    let location = response.headers().get(LOCATION);
    let to = location.and_then(|to| from.join(to.to_str().ok()?).ok());
    match to.filter(|_| matches!(response.status().as_u16(), 307 | 308)) {
        Some(to) if to.origin() != from.origin() => Err(denied(format!(
            "refused the redirect to {}, which is not the origin of {}",
            shown(&to),
            shown(from)
        ))),
        to => to
            .map(|to| admit(to.as_str(), from, "the redirect"))
            .transpose(),
    }
}

/// Whether an authorization code may be sent to `uri` (RFC 8252, 7).
pub(super) fn may_take_a_code(uri: &str) -> bool {
    Url::parse(uri).is_ok_and(|url| {
        let is_in_the_clear = url.scheme() == "http" && reach(&url) != Reach::Loopback;
        !url.cannot_be_a_base() && url.fragment().is_none() && !is_in_the_clear
    })
}

/// Issuers are compared as text (RFC 8414, 3.3), but a bare origin means the same with a final slash.
pub(super) fn is_same_issuer(one: &str, other: &str) -> bool {
    let is_with_slash = |long: &str, short: &str| {
        let is_bare = short
            .split_once("://")
            .is_some_and(|(_, rest)| !rest.contains(['/', '?', '#']));
        is_bare && long.strip_suffix('/') == Some(short)
    };
    one == other || is_with_slash(one, other) || is_with_slash(other, one)
}

/// Whether a server's text may go into advice that is pasted into a shell.
pub(super) fn is_plain(text: &str) -> bool {
    let is_harmless = |byte: u8| byte.is_ascii_graphic() && !br#""'`\"#.contains(&byte);
    (1..=512).contains(&text.len()) && text.bytes().all(is_harmless)
}

/// Whether `resource` is `server` or a place above it.
pub(super) fn covers(resource: &str, server: &Url) -> bool {
    Url::parse(resource).is_ok_and(|resource| {
        let below = server
            .path()
            .strip_prefix(resource.path().trim_end_matches('/'));
        resource.origin() == server.origin()
            && below.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    })
}

pub(super) fn denied(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Unauthorized, message)
}

/// What stands for a server in the store: its URL without a query or a final slash.
pub(super) fn key_of(server: &Url) -> String {
    server[..Position::AfterPath].trim_end_matches('/').into()
}
