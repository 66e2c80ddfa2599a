//! Finds the authorization server of an MCP server.

use super::guard::{self, admit, denied, is_same_issuer, key_of, shown};
use super::host::{self, Host, MAX_REDIRECTS};
use crate::error::{Error, ErrorKind, Result};
use crate::prelude::*;
use crate::text::excerpt;
use http::header::LOCATION;
use serde_json::Value;
use url::Url;

const MAX_ISSUERS: usize = 4;

/// What a server says of its protection (RFC 9728).
pub(super) struct Resource {
    /// Exactly as the server wrote it.
    pub(super) name: String,
    pub(super) scopes: Vec<String>,
    pub(super) issuers: Vec<String>,
    /// Where its metadata is, if that is no well-known place.
    pub(super) unusual_place: Option<String>,
    /// Where the metadata came from, if there is any.
    pub(super) source: Option<Url>,
}

/// An authorization server.
pub(super) struct Authority {
    /// What credentials are bound to: the name by which it was found, whatever it calls itself.
    pub(super) issuer: String,
    /// What its metadata calls it.
    pub(super) own_name: String,
    /// It has no metadata, and its endpoints are the defaults of 2025-03-26.
    pub(super) is_guessed: bool,
    metadata: Value,
    /// Where the metadata came from.
    source: Url,
}

impl Authority {
    pub(super) fn endpoint(&self, name: &str) -> Result<Url> {
        self.url_in(&self.metadata, name)
    }

    /// The URL under `name` in a document of this server's, if the server may point there.
    pub(super) fn url_in(&self, document: &Value, name: &str) -> Result<Url> {
        let missing = || denied(format!("{} has no `{name}`", excerpt(&self.issuer)));
        admit(
            document[name].as_str().ok_or_else(missing)?,
            &self.source,
            name,
        )
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.metadata[name]
            .as_str()
            .is_some_and(|text| !text.is_empty())
    }

    pub(super) fn list(&self, name: &str) -> Vec<String> {
        strings(&self.metadata[name])
    }

    pub(super) fn lists(&self, name: &str, entry: &str) -> bool {
        self.list(name).iter().any(|listed| listed == entry)
    }

    pub(super) fn affirms(&self, name: &str) -> bool {
        self.metadata[name] == true
    }
}

fn strings(list: &Value) -> Vec<String> {
    list.as_array()
        .into_iter()
        .flatten()
        .filter_map(|entry| entry.as_str().map(Into::into))
        .collect()
}

/// A search through candidate URLs, which remembers why each one failed.
struct Search<'a> {
    host: &'a Host,
    misses: Vec<String>,
    /// A candidate could not be reached, so it is not known that there is no document.
    outage: bool,
}

impl<'a> Search<'a> {
    fn new(host: &'a Host) -> Self {
        Self {
            host,
            misses: Vec::new(),
            outage: false,
        }
    }

    /// The first of `candidates` that is a JSON object with the member `mark`.
    async fn first(
        &mut self,
        mut candidates: Vec<Url>,
        mark: &str,
    ) -> Result<Option<(Value, Url)>> {
        candidates.dedup();
        for mut url in candidates {
            for _ in 0..=MAX_REDIRECTS {
                let response = match self.host.fetch(host::request(&url, None)?).await {
                    Ok(response) => response,
                    Err(error) => {
                        self.outage = true;
                        self.misses.push(error.to_string());
                        break;
                    }
                };
                let location = response
                    .headers()
                    .get(LOCATION)
                    .and_then(|to| url.join(to.to_str().ok()?).ok());
                if let Some(to) = location.filter(|_| response.status().is_redirection()) {
                    url = admit(to.as_str(), &url, "the redirect")?;
                    continue;
                }
                let body = response
                    .body()
                    .strip_prefix(b"\xef\xbb\xbf")
                    .unwrap_or(response.body());
                match serde_json::from_slice::<Value>(body) {
                    Ok(document) if response.status().is_success() && !document[mark].is_null() => {
                        return Ok(Some((document, url)));
                    }
                    _ => self.misses.push(format!(
                        "{} answered {}, without metadata",
                        shown(&url),
                        response.status()
                    )),
                }
                self.outage |= matches!(response.status().as_u16(), 429 | 502..=504);
                break;
            }
        }
        Ok(None)
    }

    fn failure(&self, what: &str) -> Error {
        let kind = if self.outage {
            ErrorKind::Transport
        } else {
            ErrorKind::Unauthorized
        };
        Error::new(kind, format!("found no {what}: {}", self.misses.join("; ")))
    }

    async fn metadata_of(&mut self, issuer: &Url) -> Result<Option<(Value, Url)>> {
        let path = issuer.path().trim_end_matches('/');
        let paths = [
            format!("/.well-known/oauth-authorization-server{path}"),
            format!("/.well-known/openid-configuration{path}"),
            format!("{path}/.well-known/openid-configuration"),
        ];
        self.first(
            paths.iter().map(|path| at(issuer, path)).collect(),
            "issuer",
        )
        .await
    }
}

fn at(base: &Url, path: &str) -> Url {
    let mut url = base.clone();
    url.set_path(path);
    url.set_query(None);
    url.set_fragment(None);
    url
}

/// `named` are the places where the metadata is said to be.
pub(super) async fn find_resource(
    host: &Host,
    named: impl Iterator<Item = &String>,
) -> Result<Resource> {
    let server = &admit(host.server.as_str(), &host.server, "to sign in to")?;
    let mut candidates = Vec::new();
    for named in named {
        let named = server
            .join(named)
            .map_or_else(|_| named.clone(), Into::into);
        candidates.push(admit(&named, server, "the resource metadata")?);
    }
    let well_known = [server.path().trim_end_matches('/'), ""].map(|path| {
        at(
            server,
            &format!("/.well-known/oauth-protected-resource{path}"),
        )
    });
    let unusual_place = candidates.first().filter(|url| !well_known.contains(url));
    let unusual_place = unusual_place.map(ToString::to_string);
    candidates.extend(well_known);

    let mut search = Search::new(host);
    let mut resource = match search.first(candidates, "authorization_servers").await? {
        Some((document, source)) => Resource {
            name: document["resource"].as_str().unwrap_or_default().into(),
            scopes: strings(&document["scopes_supported"]),
            issuers: strings(&document["authorization_servers"]),
            unusual_place,
            source: Some(source),
        },
        None if search.outage => return Err(search.failure("resource metadata")),
        // Revision 2025-03-26: the server's origin is the authorization server.
        None => Resource {
            name: key_of(server),
            scopes: Vec::new(),
            issuers: vec![server.origin().ascii_serialization()],
            unusual_place: None,
            source: None,
        },
    };
    if !guard::covers(&resource.name, server) {
        return Err(denied(format!(
            "the metadata describes the resource `{}`, not {}",
            excerpt(resource.name),
            shown(server)
        )));
    }
    if let Some(bound) = host.bound_issuer() {
        let listed = resource
            .issuers
            .iter()
            .find(|issuer| is_same_issuer(issuer, &bound));
        let listed = listed.ok_or_else(|| wrong_issuer(&resource.issuers.join("`, `"), &bound))?;
        resource.issuers = vec![listed.clone()];
    }
    resource.issuers.truncate(MAX_ISSUERS);
    Ok(resource)
}

/// `named_by` is the resource's metadata, if there is any. It is for the caller to refuse one whose own name is not `issuer`.
pub(super) async fn find_authority(
    host: &Host,
    named_by: Option<&Url>,
    issuer: &str,
) -> Result<Authority> {
    let url = admit(issuer, named_by.unwrap_or(&host.server), "the issuer")?;
    let mut search = Search::new(host);
    let found = search.metadata_of(&url).await?;
    let is_guessed = found.is_none();
    let (metadata, source) = match found {
        Some(found) => found,
        None if search.outage || named_by.is_some() => {
            return Err(search.failure("authorization server"));
        }
        None => {
            let defaults = serde_json::json!({
                "issuer": issuer,
                "authorization_endpoint": format!("{issuer}/authorize"),
                "token_endpoint": format!("{issuer}/token"),
                "registration_endpoint": format!("{issuer}/register"),
                "code_challenge_methods_supported": ["S256"],
            });
            (defaults, url)
        }
    };
    let own_name = metadata["issuer"].as_str().unwrap_or_default().to_owned();
    Ok(Authority {
        issuer: if is_same_issuer(issuer, &own_name) {
            &own_name
        } else {
            issuer
        }
        .into(),
        own_name,
        is_guessed,
        metadata,
        source,
    })
}

pub(super) fn wrong_issuer(named: &str, bound: &str) -> Error {
    denied(format!(
        "the server names the issuer `{}`, but the client's credentials are for `{}`",
        excerpt(named),
        excerpt(bound)
    ))
}

/// Gives `error`, unless the server turns out to have no OAuth at all. Its remedies would then mislead.
pub(super) async fn unless_no_sign_in(host: &Host, authority: &Authority, error: Error) -> Error {
    let probe = async {
        let page = authority.endpoint("authorization_endpoint")?;
        host.fetch(host::request(&page, None)?).await
    };
    match authority.is_guessed && probe.await.is_ok_and(|page| page.status() == 404) {
        true => denied(
            "the server offers no OAuth sign-in, so it needs a valid token or API key in a header (`Builder::header` or `--header`)",
        ),
        false => error,
    }
}
