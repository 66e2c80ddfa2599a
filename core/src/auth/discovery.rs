//! Finds the authorization server of an MCP server.

use super::challenge::Challenge;
use super::guard::{self, admit, denied, key_of, shown};
use super::host::{self, Host};
use crate::error::{Error, ErrorKind, Result};
use crate::prelude::*;
use crate::text::excerpt;
use http::header::LOCATION;
use serde_json::Value;
use url::Url;

const MAX_REDIRECTS: usize = 3;
const MAX_ISSUERS: usize = 4;

/// An authorization server, as found for one resource.
pub(super) struct Authority {
    pub(super) issuer: String,
    /// The resource exactly as its server wrote it.
    pub(super) resource: String,
    /// The scopes that the resource lists.
    pub(super) scopes: Vec<String>,
    metadata: Value,
    /// Where the metadata came from.
    source: Url,
}

impl Authority {
    pub(super) fn endpoint(&self, name: &str) -> Result<Url> {
        let url = self.metadata[name].as_str();
        admit(
            url.ok_or_else(|| denied(format!("{} has no `{name}`", excerpt(&self.issuer))))?,
            &self.source,
            name,
        )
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

impl Search<'_> {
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
                        "{} gave {} and no metadata",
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

pub(super) async fn discover(host: &Host, challenge: &Challenge) -> Result<Authority> {
    let server = &admit(host.server.as_str(), &host.server, "to sign in to")?;
    let mut search = Search {
        host,
        misses: Vec::new(),
        outage: false,
    };
    let mut candidates = Vec::new();
    if let Some(named) = &challenge.resource_metadata {
        let named = server
            .join(named)
            .map_or_else(|_| named.clone(), Into::into);
        candidates.push(admit(&named, server, "the resource metadata")?);
    }
    let well_known = |path: &str| {
        at(
            server,
            &format!("/.well-known/oauth-protected-resource{path}"),
        )
    };
    candidates.extend([
        well_known(server.path().trim_end_matches('/')),
        well_known(""),
    ]);
    let Some((document, source)) = search.first(candidates, "authorization_servers").await? else {
        return if search.outage {
            Err(search.failure("resource metadata"))
        } else {
            on_own_origin(search, server).await
        };
    };

    let resource = document["resource"].as_str().unwrap_or_default();
    if !guard::covers(resource, server) {
        return Err(denied(format!(
            "the metadata is of the resource `{}`, not of {}",
            excerpt(resource),
            shown(server)
        )));
    }
    let mut issuers = strings(&document["authorization_servers"]);
    if let Some(bound) = host.bound_issuer() {
        if !issuers.contains(&bound) {
            return Err(wrong_issuer(&issuers.join("`, `"), &bound));
        }
        issuers = vec![bound];
    }
    search.misses.clear();
    for issuer in issuers.into_iter().take(MAX_ISSUERS) {
        let Some((metadata, source)) = search
            .metadata_of(&admit(&issuer, &source, "the issuer")?)
            .await?
        else {
            continue;
        };
        if metadata["issuer"] != *issuer {
            let found = excerpt(metadata["issuer"].as_str().unwrap_or_default());
            return Err(denied(format!(
                "the metadata of the issuer `{}` names the issuer `{found}`",
                excerpt(issuer)
            )));
        }
        let scopes = strings(&document["scopes_supported"]);
        return Ok(Authority {
            issuer,
            resource: resource.into(),
            scopes,
            metadata,
            source,
        });
    }
    Err(search.failure("authorization server"))
}

pub(super) fn wrong_issuer(named: &str, bound: &str) -> Error {
    denied(format!(
        "the server names the issuer `{}`, but the client's credentials are for `{}`",
        excerpt(named),
        excerpt(bound)
    ))
}

/// Revision 2025-03-26: the MCP server's origin is the authorization server, with or without metadata.
async fn on_own_origin(mut search: Search<'_>, server: &Url) -> Result<Authority> {
    let origin = server.origin().ascii_serialization();
    let (metadata, source) = match search.metadata_of(&at(server, "")).await? {
        Some(found) => found,
        None if search.outage => return Err(search.failure("authorization server")),
        None => {
            let defaults = serde_json::json!({
                "issuer": origin,
                "authorization_endpoint": format!("{origin}/authorize"),
                "token_endpoint": format!("{origin}/token"),
                "registration_endpoint": format!("{origin}/register"),
                "code_challenge_methods_supported": ["S256"],
            });
            (defaults, server.clone())
        }
    };
    let issuer = metadata["issuer"].as_str().unwrap_or_default().to_owned();
    if issuer.strip_suffix('/').unwrap_or(&issuer) != origin {
        return Err(denied(format!(
            "the metadata of the issuer `{origin}` names the issuer `{}`",
            excerpt(issuer)
        )));
    }
    match search.host.bound_issuer() {
        Some(bound) if bound != issuer => Err(wrong_issuer(&issuer, &bound)),
        _ => Ok(Authority {
            issuer,
            resource: key_of(server),
            scopes: Vec::new(),
            metadata,
            source,
        }),
    }
}
