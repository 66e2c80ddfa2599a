//! Which server a resource's URI leads to.
//!
//! A URI stays as it is while only one server has it, since people and models quote URIs. Any other is
//! *qualified* with its server. A URI that has once been given out for one server never leads to another.

use super::catalog::Catalog;
use crate::error::{Error, Result};
use crate::group::names::label;
use crate::prelude::*;
use crate::text::excerpt;
use alloc::collections::{BTreeMap, BTreeSet};

/// A qualified URI is one of these, the server, a slash and the server's own URI. Hosts show only views of the scheme `ui`.
const PREFIX: &str = "mcp://sansmcp/";
const VIEW_PREFIX: &str = "ui://sansmcp/";
/// What has been given out is remembered up to this size. Further URIs are qualified, which needs no memory.
const MAX_CLAIM_BYTES: usize = 16 << 20;
/// Each URI is matched against each template, so a server's further templates are qualified too.
const MAX_TEMPLATES: usize = 256;

#[derive(Default)]
pub(super) struct Addresses {
    lists: BTreeMap<String, Lists>,
    /// The URIs and the templates that were given out unqualified, each with its server.
    claims: BTreeMap<String, String>,
    template_claims: BTreeMap<String, (Pattern, String)>,
    claim_bytes: usize,
}

struct Lists {
    has_resources: bool,
    /// With the views that its tools name.
    uris: BTreeSet<String>,
    templates: BTreeMap<String, Pattern>,
}

/// The literal parts of a template. Any text may stand between them, so it fits at least what the template expands to.
struct Pattern(Vec<String>);

impl Pattern {
    fn new(template: &str) -> Self {
        let mut parts = template.split('{');
        let first = parts.next();
        let later = parts.map(|part| part.split_once('}').map_or("", |(_, literal)| literal));
        Self(first.into_iter().chain(later).map(Into::into).collect())
    }

    fn start(&self) -> &str {
        self.0.first().map_or("", |part| part)
    }

    fn end(&self) -> &str {
        self.0.last().map_or("", |part| part)
    }

    fn fits(&self, uri: &str) -> bool {
        let [first, middle @ .., last] = &self.0[..] else {
            return uri == self.start();
        };
        let inner = uri
            .strip_prefix(first)
            .and_then(|rest| rest.strip_suffix(last));
        let after = |rest: &'_ str, part: &String| rest.find(part).map(|at| at + part.len());
        inner.is_some_and(|inner| {
            middle
                .iter()
                .try_fold(0, |at, part| Some(at + after(&inner[at..], part)?))
                .is_some()
        })
    }

    /// Whether some URI may fit both.
    fn overlaps(&self, other: &Self) -> bool {
        (self.start().starts_with(other.start()) || other.start().starts_with(self.start()))
            && (self.end().ends_with(other.end()) || other.end().ends_with(self.end()))
    }

    /// The entries of a sorted set that fit are among those from its start on that begin so.
    fn fits_any<'a>(&self, from_start: impl Iterator<Item = &'a String>) -> bool {
        from_start
            .take_while(|uri| uri.starts_with(self.start()))
            .any(|uri| self.fits(uri))
    }
}

impl Lists {
    fn fits(&self, uri: &str) -> bool {
        self.templates.values().any(|pattern| pattern.fits(uri))
    }
}

fn qualify(server: &str, uri: &str) -> String {
    let prefix = if uri.starts_with("ui://") {
        VIEW_PREFIX
    } else {
        PREFIX
    };
    format!("{prefix}{}/{uri}", label(server))
}

/// The label of a qualified URI's server, and its own URI.
fn split(uri: &str) -> Option<(&str, &str)> {
    uri.strip_prefix(PREFIX)
        .or(uri.strip_prefix(VIEW_PREFIX))?
        .split_once('/')
}

impl Addresses {
    pub(super) fn set_lists(&mut self, server: &str, catalog: &Catalog) {
        let views = catalog
            .tools
            .iter()
            .flatten()
            .filter_map(|tool| tool.view_uri());
        let listed = catalog.resources.iter().flat_map(|both| &both.resources);
        let templates = catalog.resources.iter().flat_map(|both| &both.templates);
        let patterns = templates.map(|entry| {
            (
                entry.uri_template.clone(),
                Pattern::new(&entry.uri_template),
            )
        });
        let lists = Lists {
            has_resources: catalog
                .description
                .as_ref()
                .is_some_and(|said| said.capabilities.resources.is_some()),
            uris: listed
                .map(|resource| resource.uri.clone())
                .chain(views)
                .collect(),
            templates: patterns.take(MAX_TEMPLATES).collect(),
        };
        self.lists.insert(server.into(), lists);
    }

    pub(super) fn forget_lists(&mut self, server: &str) {
        self.lists.remove(server);
    }

    fn others<'a>(&'a self, server: &'a str) -> impl Iterator<Item = &'a Lists> {
        self.lists
            .iter()
            .filter(move |(name, _)| *name != server)
            .map(|(_, lists)| lists)
    }

    fn claimant(&self, uri: &str) -> Option<&String> {
        let by_template = || {
            self.template_claims
                .values()
                .find(|(pattern, _)| pattern.fits(uri))
        };
        self.claims
            .get(uri)
            .or_else(|| by_template().map(|(_, server)| server))
    }

    /// Whether there is room to remember `uri`. One that looks qualified, as another group's does, must be qualified again.
    fn may_claim(&mut self, server: &str, uri: &str) -> bool {
        let bytes = self.claim_bytes + server.len() + uri.len() + 64;
        let may_claim = bytes <= MAX_CLAIM_BYTES && split(uri).is_none();
        if may_claim {
            self.claim_bytes = bytes;
        }
        may_claim
    }

    pub(super) fn expose(&mut self, server: &str, uri: &str) -> String {
        let is_own = match self.claimant(uri) {
            Some(claimant) => claimant == server && split(uri).is_none(),
            None if self
                .others(server)
                .any(|other| other.uris.contains(uri) || other.fits(uri)) =>
            {
                false
            }
            None => {
                self.may_claim(server, uri)
                    && self.claims.insert(uri.into(), server.into()).is_none()
            }
        };
        if is_own {
            uri.into()
        } else {
            qualify(server, uri)
        }
    }

    /// A link stays in a conversation after this run, when only the lists can tell whose it is. One to the web is for anybody.
    pub(super) fn expose_link(&mut self, server: &str, uri: &str, members: usize) -> String {
        let is_unlisted =
            |own: &Lists| own.has_resources && !own.uris.contains(uri) && !own.fits(uri);
        let has_rival =
            self.lists.len() < members || self.others(server).any(|other| other.has_resources);
        let is_on_web = uri.starts_with("https://") || uri.starts_with("http://");
        match self.lists.get(server).is_some_and(is_unlisted) && has_rival && !is_on_web {
            true => qualify(server, uri),
            false => self.expose(server, uri),
        }
    }

    pub(super) fn expose_template(&mut self, server: &str, template: &str) -> String {
        let is_own = match self.template_claims.get(template) {
            Some((_, claimant)) => claimant == server,
            None => self.claim_template(server, template),
        };
        if is_own {
            template.into()
        } else {
            qualify(server, template)
        }
    }

    fn claim_template(&mut self, server: &str, template: &str) -> bool {
        let pattern = Pattern::new(template);
        let start = pattern.start().to_owned();
        let is_known = self
            .lists
            .get(server)
            .is_some_and(|own| own.templates.contains_key(template));
        if !is_known || self.template_claims.len() >= MAX_TEMPLATES * self.lists.len() {
            return false;
        }
        let is_listed = self.others(server).any(|other| {
            pattern.fits_any(other.uris.range(start.clone()..))
                || other
                    .templates
                    .values()
                    .any(|other| other.overlaps(&pattern))
        });
        let claims = self
            .claims
            .range(start..)
            .filter(|(_, claimant)| *claimant != server);
        let is_claimed = pattern.fits_any(claims.map(|(uri, _)| uri))
            || self
                .template_claims
                .values()
                .any(|(other, claimant)| claimant != server && other.overlaps(&pattern));
        if is_listed || is_claimed || !self.may_claim(server, template) {
            return false;
        }
        self.template_claims
            .insert(template.into(), (pattern, server.into()));
        true
    }

    pub(super) fn locate<'a>(
        &self,
        uri: &str,
        mut members: impl Iterator<Item = &'a str>,
    ) -> Result<Option<(String, String)>> {
        if let Some((owner, own)) = split(uri) {
            let server = members.find(|server| label(server) == owner);
            return Ok(server.map(|server| (server.into(), own.into())));
        }
        let by_template = self.template_claims.get(uri).map(|(_, server)| server);
        if let Some(server) = by_template.or_else(|| self.claimant(uri)) {
            return Ok(Some((server.clone(), uri.into())));
        }
        let servers_where = |holds: &dyn Fn(&Lists) -> bool| {
            Vec::from_iter(
                self.lists
                    .iter()
                    .filter(|(_, lists)| holds(lists))
                    .map(|(name, _)| name),
            )
        };
        let mut servers = servers_where(&|lists| lists.uris.contains(uri));
        if servers.is_empty() {
            servers = servers_where(&|lists| lists.fits(uri));
        }
        match servers[..] {
            [] => Ok(match servers_where(&|lists| lists.has_resources)[..] {
                [only] if members.all(|server| self.lists.contains_key(server)) => {
                    Some((only.clone(), uri.into()))
                }
                _ => None,
            }),
            [server] => Ok(Some((server.clone(), uri.into()))),
            _ => {
                let choices =
                    Vec::from_iter(servers.iter().map(|server| qualify(server, &excerpt(uri))));
                Err(Error::input(format!(
                    "several servers have this resource; read `{}`",
                    choices.join("` or `")
                )))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::Resources;
    use super::*;
    use crate::model::{Resource, ResourceTemplate};

    fn list(addresses: &mut Addresses, server: &str, entries: &[&str]) {
        let (templates, uris): (Vec<&str>, Vec<&str>) =
            entries.iter().partition(|entry| entry.contains('{'));
        let resources = Resources {
            resources: uris.into_iter().map(|uri| Resource::new(uri, "")).collect(),
            templates: templates
                .into_iter()
                .map(|uri| ResourceTemplate::new(uri, ""))
                .collect(),
        };
        addresses.set_lists(
            server,
            &Catalog {
                resources: Some(resources),
                ..Catalog::default()
            },
        );
    }

    fn locate(addresses: &Addresses, uri: &str) -> String {
        match addresses.locate(uri, ["a", "b", "my.c"].into_iter()) {
            Ok(found) => found.map_or("none".into(), |(server, uri)| format!("{server} {uri}")),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn a_uri_stays_unless_another_server_has_it() {
        let mut addresses = Addresses::default();
        list(&mut addresses, "a", &["x://own", "ui://both"]);
        list(&mut addresses, "b", &["ui://both"]);
        assert_eq!(addresses.expose("a", "x://own"), "x://own");
        assert_eq!(
            addresses.expose("a", "ui://both"),
            "ui://sansmcp/a/ui://both"
        );
        assert_eq!(addresses.expose("b", "x://own"), "mcp://sansmcp/b/x://own");
        assert!(
            locate(&addresses, "ui://both")
                .ends_with("`ui://sansmcp/a/ui://both` or `ui://sansmcp/b/ui://both`")
        );
        assert_eq!(locate(&addresses, "x://other"), "none");
    }

    #[test]
    fn a_link_that_no_list_has_names_its_server_for_a_later_run() {
        let mut addresses = Addresses::default();
        list(&mut addresses, "a", &["x://own"]);
        addresses.lists.get_mut("a").unwrap().has_resources = true;
        assert_eq!(addresses.expose_link("a", "x://alone", 1), "x://alone");
        for (link, exposed) in [
            ("x://own", "x://own"),
            ("https://a.test/", "https://a.test/"),
            ("x://new", "mcp://sansmcp/a/x://new"),
        ] {
            assert_eq!(addresses.expose_link("a", link, 2), exposed);
        }
    }

    /// Whatever the servers list, and in whatever order, each URI that was given out leads back for good.
    #[test]
    fn what_was_given_out_always_leads_back_to_its_server() {
        let entries = [
            "f:///a.md",
            "f:///logs/v.md",
            "f:///logs/{day}.md",
            "f:///logs/{day}.csv",
            "f:///{+path}",
            "f:///{a}/{b}.md",
            "{uri}",
            "ui://v",
            "mcp://sansmcp/b/f:///a.md",
            "mcp://sansmcp/a/{x}",
        ];
        let mut random = 7_u64;
        let mut below = |count: usize| {
            random = random
                .wrapping_mul(6364136223846793005)
                .wrapping_add(1442695040888963407);
            (random >> 33) as usize % count
        };
        let expand = |template: &str| Pattern::new(template).0.join("v");
        for _ in 0..2000 {
            let mut addresses = Addresses::default();
            let mut given = Vec::new();
            for _ in 0..8 {
                let server = ["a", "b", "my.c"][below(3)];
                let entry = entries[below(entries.len())];
                if below(3) > 0 {
                    list(
                        &mut addresses,
                        server,
                        &[entry, entries[below(entries.len())]],
                    );
                }
                let exposed = match entry.contains('{') {
                    true => addresses.expose_template(server, entry),
                    false => addresses.expose(server, entry),
                };
                given.push((expand(&exposed), format!("{server} {}", expand(entry))));
                given.push((exposed, format!("{server} {entry}")));
                for (uri, expected) in &given {
                    assert_eq!(locate(&addresses, uri), *expected, "{given:?}");
                }
            }
        }
    }
}
