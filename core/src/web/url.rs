//! How URLs are checked, resolved and shown.

use crate::error::{Error, ErrorKind, Result};
use crate::prelude::*;
use crate::text::excerpt;
use http::uri::{Scheme, Uri};
use iri_string::types::{IriReferenceStr, IriStr};

/// Gives the URL without its user information, and that.
pub(crate) fn parse(url: &str) -> Result<(Uri, Option<String>)> {
    let invalid = |why: &str| {
        let public = url
            .rsplit('@')
            .next()
            .and_then(|rest| rest.split(['?', '#']).next())
            .unwrap_or_default();
        Error::input(format!("`{}` is not a valid URL: {why}", excerpt(public)))
    };
    let scheme = url
        .split_once("://")
        .map(|(scheme, _)| scheme.to_ascii_lowercase());
    let Some(scheme @ ("http" | "https")) = scheme.as_deref() else {
        return Err(invalid(
            "it must begin with http:// or https:// (to start a program, connect to a `Command`)",
        ));
    };
    // Text outside ASCII is escaped. What RFC 3986 forbids but servers take, such as `[` in a query, stays.
    let encoded =
        IriStr::new(url).map_or_else(|_| url.into(), |iri| iri.encode_to_uri().to_string());
    let uri: Uri = encoded
        .parse()
        .map_err(|error: http::uri::InvalidUri| invalid(&error.to_string()))?;
    let authority = uri.authority().map_or("", |authority| authority.as_str());
    let (user, host) = authority
        .rsplit_once('@')
        .map_or((None, authority), |(user, host)| (Some(user), host));
    if uri.host().is_none_or(str::is_empty) {
        return Err(invalid("it has no host"));
    }
    if uri.port().is_none() && Some(host.trim_end_matches(':')) != uri.host() {
        return Err(invalid("its port is not a number from 0 to 65535"));
    }
    let query = uri
        .query()
        .map(|query| format!("?{query}"))
        .unwrap_or_default();
    let bare = format!(
        "{scheme}://{}{}{query}",
        host.trim_end_matches(':'),
        uri.path()
    );
    Ok((
        bare.parse().map_err(|_| invalid("it is malformed"))?,
        user.map(Into::into),
    ))
}

/// A URL for a message. Its query may hold a key.
pub(crate) fn shown(uri: &Uri) -> String {
    let authority = uri.authority().map_or("", |authority| authority.as_str());
    excerpt(format!(
        "{}://{authority}{}",
        uri.scheme_str().unwrap_or_default(),
        uri.path()
    ))
}

/// Resolves `reference` against `base`, and refuses another origin. `what` names the reference.
pub(crate) fn within_origin(base: &Uri, reference: &str, what: &str) -> Result<Uri> {
    let transport = |message: String| Error::new(ErrorKind::Transport, message);
    let (path, query) = reference
        .split_once('?')
        .map_or((reference, None), |(path, query)| (path, Some(query)));
    let whole = format!(
        "{}://{}{}",
        base.scheme_str().unwrap_or_default(),
        base.authority().map_or("", |a| a.as_str()),
        base.path()
    );
    let resolved = IriStr::new(&whole)
        .ok()
        .zip(IriReferenceStr::new(path).ok());
    let resolved =
        resolved.map(|(base, path)| path.resolve_against(base.to_absolute()).to_string());
    let url = resolved
        .ok_or_else(|| transport(format!("the {what} `{}` is not a valid URL", excerpt(path))))?;
    let url = query.map_or(url.clone(), |query| format!("{url}?{query}"));
    let (uri, _) =
        parse(&url).map_err(|error| transport(format!("refused the {what}: {error}")))?;
    if same_origin(&uri, base) {
        return Ok(uri);
    }
    let to = shown(&uri);
    let from = shown(base);
    Err(transport(format!(
        "refused the {what} to {to}, which is not the origin of {from}; if you trust it, connect to that URL"
    )))
}

/// Whether scheme, host and port are the same (RFC 6454, section 5).
pub(crate) fn same_origin(a: &Uri, b: &Uri) -> bool {
    let port = |uri: &Uri| {
        let secure = uri.scheme() == Some(&Scheme::HTTPS);
        uri.port_u16().unwrap_or(if secure { 443 } else { 80 })
    };
    let hosts = a.host().zip(b.host());
    a.scheme() == b.scheme()
        && hosts.is_some_and(|(a, b)| a.eq_ignore_ascii_case(b))
        && port(a) == port(b)
}
