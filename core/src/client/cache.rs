//! Results kept for as long as their `ttlMs` allows.
//!
//! A cache belongs to one client, and is emptied when its credentials or its connection change. A call with
//! headers of its own may be someone else's, and neither reads nor fills it. So no result crosses identities, and `cacheScope` can only ever allow more than is done.

use super::params::Params;
use super::reply::Reply;
use super::request::CachePolicy;
use super::response::Response;
use crate::model::{Change, is_within, method};
use crate::prelude::*;
use crate::time::Instant;
use alloc::collections::{BTreeMap, BTreeSet};
use core::time::Duration;

/// What an entry is charged beyond its frame, so that tiny ones are bounded too.
const OVERHEAD: usize = 256;
const LONGEST_TTL: Duration = Duration::from_secs(24 * 3600);
const TRACE_KEYS: [&str; 3] = ["traceparent", "tracestate", "baggage"];

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key {
    method: &'static str,
    uri: String,
    cursor: Option<String>,
}

impl Key {
    /// The key of a request, unless its result may depend on more than that.
    pub(super) fn of(params: &Params<'_>, depends_on_input: bool) -> Option<Self> {
        let request = params.request;
        let mut meta = request
            .options
            .iter()
            .flat_map(|options| options.meta.iter());
        let has_extra = request
            .options
            .iter()
            .any(|options| !options.extra.is_empty() || !options.headers.is_empty());
        let is_plain =
            !depends_on_input && !has_extra && meta.all(|(key, _)| TRACE_KEYS.contains(&key));
        (is_plain && request.cache != CachePolicy::Bypass).then(|| Self {
            method: request.verb.signature().method,
            uri: params.subject.into(),
            cursor: params.cursor.map(Into::into),
        })
    }

    fn cost(&self, bytes: usize) -> usize {
        OVERHEAD + bytes + 2 * (self.uri.len() + self.cursor.as_ref().map_or(0, String::len))
    }
}

pub(super) struct Cache {
    entries: BTreeMap<Key, Entry>,
    by_expiry: BTreeSet<(Instant, Key)>,
    bytes: usize,
    limit: usize,
    /// Counts invalidations: a result that was asked for before one may be stale on arrival.
    epoch: u64,
}

struct Entry {
    response: Response,
    expires: Instant,
    bytes: usize,
}

impl Cache {
    pub(super) fn new(limit: usize) -> Self {
        Self {
            entries: BTreeMap::new(),
            by_expiry: BTreeSet::new(),
            bytes: 0,
            limit,
            epoch: 0,
        }
    }

    #[inline]
    pub(super) fn epoch(&self) -> u64 {
        self.epoch
    }

    pub(super) fn clear(&mut self) {
        *self = Self {
            epoch: self.epoch + 1,
            ..Self::new(self.limit)
        };
    }

    pub(super) fn invalidate(&mut self, change: &Change) {
        self.epoch += 1;
        match change {
            Change::Tools => self.discard(method::LIST_TOOLS),
            Change::Prompts => self.discard(method::LIST_PROMPTS),
            Change::Resources => {
                self.discard(method::LIST_RESOURCES);
                self.discard(method::LIST_TEMPLATES);
                #[cfg(feature = "skills")]
                for method in [method::LIST_SKILLS, method::GET_SKILL] {
                    self.discard(method);
                }
            }
            Change::Resource(uri) => {
                self.remove_under(method::READ_RESOURCE, uri);
                let parents =
                    |key: &&Key| key.method == method::READ_RESOURCE && is_within(uri, &key.uri);
                let stale: Vec<Key> = self.entries.keys().filter(parents).cloned().collect();
                stale.iter().for_each(|key| self.remove(key));
            }
            Change::Unknown => self.clear(),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub(super) fn get(&self, now: Instant, key: &Key) -> Option<Reply> {
        let entry = self.entries.get(key).filter(|entry| now < entry.expires)?;
        Some(Reply {
            response: entry.response.clone(),
            notes: Vec::new(),
            bytes: entry.bytes,
        })
    }

    /// Keeps a result that was asked for in the current [`epoch`](Self::epoch).
    pub(super) fn store(&mut self, now: Instant, key: Key, reply: &Reply) {
        if let Some((ttl, _)) = reply.response.cache_hints() {
            self.insert(
                now,
                key,
                &reply.response,
                Duration::from_millis(ttl.unwrap_or(0)),
                reply.bytes,
            );
        }
    }

    /// Removes all the entries of `method`.
    pub(super) fn discard(&mut self, method: &'static str) {
        self.remove_under(method, "");
    }

    /// Removes the entries of `method` whose URI begins with `prefix`.
    fn remove_under(&mut self, method: &'static str, prefix: &str) {
        let range = self
            .entries
            .range(
                Key {
                    method,
                    uri: prefix.into(),
                    cursor: None,
                }..,
            )
            .map(|(key, _)| key);
        let stale: Vec<Key> = range
            .take_while(|key| key.method == method && key.uri.starts_with(prefix))
            .cloned()
            .collect();
        stale.iter().for_each(|key| self.remove(key));
    }

    fn remove(&mut self, key: &Key) {
        if let Some((key, entry)) = self.entries.remove_entry(key) {
            self.bytes -= key.cost(entry.bytes);
            self.by_expiry.remove(&(entry.expires, key));
        }
    }

    fn insert(&mut self, now: Instant, key: Key, response: &Response, ttl: Duration, bytes: usize) {
        self.remove(&key);
        let cost = key.cost(bytes);
        if ttl.is_zero() || cost > self.limit {
            return;
        }
        while let Some((expires, oldest)) = self.by_expiry.first().cloned()
            && (expires <= now || self.bytes + cost > self.limit)
        {
            self.remove(&oldest);
        }
        let expires = now + ttl.min(LONGEST_TTL);
        self.bytes += cost;
        self.by_expiry.insert((expires, key.clone()));
        self.entries.insert(
            key,
            Entry {
                response: response.clone(),
                expires,
                bytes,
            },
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::ReadResourceResult;

    const NOW: Instant = Instant::ZERO;

    fn key(uri: &str) -> Key {
        Key {
            method: method::READ_RESOURCE,
            uri: uri.into(),
            cursor: None,
        }
    }

    fn store(cache: &mut Cache, uri: &str) {
        let result = ReadResourceResult {
            ttl_ms: Some(1),
            ..Default::default()
        };
        let reply = Reply {
            response: Response::ReadResource(Box::new(result)),
            notes: Vec::new(),
            bytes: 1,
        };
        cache.store(NOW, key(uri), &reply);
    }

    #[test]
    fn a_change_clears_the_resource_with_what_is_above_and_below_it() {
        let (mut cache, uris) = (
            Cache::new(10_000),
            ["a://b", "a://b/c", "a://b/c/d", "a://b/e"],
        );
        uris.iter().for_each(|uri| store(&mut cache, uri));
        cache.invalidate(&Change::Resource("a://b/c".into()));
        assert_eq!(
            uris.map(|uri| cache.get(NOW, &key(uri)).is_some()),
            [false, false, false, true]
        );
        assert_eq!(cache.epoch(), 1);
    }

    #[test]
    fn what_is_removed_no_longer_counts_against_the_limit() {
        let mut cache = Cache::new(2 * OVERHEAD);
        ["a", "a", "b"]
            .iter()
            .for_each(|uri| store(&mut cache, uri));
        assert_eq!(cache.entries.len(), 1);
        cache.discard(method::READ_RESOURCE);
        assert_eq!((cache.bytes, cache.by_expiry.len()), (0, 0));
    }
}
