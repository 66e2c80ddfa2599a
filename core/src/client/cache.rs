//! Results kept for as long as their `ttlMs` allows.
//!
//! A cache belongs to one client, and is emptied when its credentials or its connection change.
//! So no result crosses identities, and `cacheScope` can only ever allow more than is done.

use super::call::Call;
use super::{CachePolicy, CallId, ClientState, Response};
use crate::model::{Change, is_within, method};
use crate::prelude::*;
use crate::time::Instant;
use alloc::collections::{BTreeMap, BTreeSet};
use core::time::Duration;

/// What an entry is charged beyond its frame, so that tiny ones are bounded too.
const OVERHEAD: usize = 256;
const LONGEST_TTL: Duration = Duration::from_secs(24 * 3600);
const TRACE_KEYS: [&str; 3] = ["traceparent", "tracestate", "baggage"];

/// The method, the URI and the cursor.
type Key = (&'static str, String, Option<String>);

pub(super) struct Cache {
    entries: BTreeMap<Key, Entry>,
    by_expiry: BTreeSet<(Instant, Key)>,
    bytes: usize,
    limit: usize,
    /// Counts invalidations: a result that was asked for before one may be stale on arrival.
    epoch: u32,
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
    pub(super) fn epoch(&self) -> u32 {
        self.epoch
    }

    pub(super) fn clear(&mut self) {
        *self = Self {
            epoch: self.epoch.wrapping_add(1),
            ..Self::new(self.limit)
        };
    }

    pub(super) fn invalidate(&mut self, change: &Change) {
        self.epoch = self.epoch.wrapping_add(1);
        match change {
            Change::Tools => self.remove_method(method::LIST_TOOLS, ""),
            Change::Prompts => self.remove_method(method::LIST_PROMPTS, ""),
            Change::Resources => {
                self.remove_method(method::LIST_RESOURCES, "");
                self.remove_method(method::LIST_TEMPLATES, "");
                #[cfg(feature = "skills")]
                for method in [method::LIST_SKILLS, method::GET_SKILL] {
                    self.remove_method(method, "");
                }
            }
            Change::Resource(uri) => {
                self.remove_method(method::READ_RESOURCE, uri);
                let parents = |(method, parent, _): &&Key| {
                    *method == method::READ_RESOURCE && is_within(uri, parent)
                };
                let stale: Vec<Key> = self.entries.keys().filter(parents).cloned().collect();
                stale.iter().for_each(|key| self.remove(key));
            }
            Change::Unknown => self.clear(),
        }
    }

    /// Removes the entries of `method` whose URI begins with `prefix`.
    fn remove_method(&mut self, method: &'static str, prefix: &str) {
        let range = self
            .entries
            .range((method, prefix.into(), None)..)
            .map(|(key, _)| key);
        let stale: Vec<Key> = range
            .take_while(|key| key.0 == method && key.1.starts_with(prefix))
            .cloned()
            .collect();
        stale.iter().for_each(|key| self.remove(key));
    }

    fn remove(&mut self, key: &Key) {
        if let Some((key, entry)) = self.entries.remove_entry(key) {
            self.bytes -= cost(&key, entry.bytes);
            self.by_expiry.remove(&(entry.expires, key));
        }
    }

    fn insert(&mut self, now: Instant, key: Key, response: &Response, ttl: Duration, bytes: usize) {
        self.remove(&key);
        let cost = cost(&key, bytes);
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

fn cost((_, uri, cursor): &Key, bytes: usize) -> usize {
    OVERHEAD + bytes + 2 * (uri.len() + cursor.as_ref().map_or(0, String::len))
}

/// The key of a call's current request, unless its result may depend on more than that.
fn key(call: &Call) -> Option<Key> {
    let request = &call.request;
    let options = request.options.as_ref();
    let has_meta = options.is_some_and(|options| {
        options
            .meta
            .iter()
            .any(|(key, _)| !TRACE_KEYS.contains(&key))
    });
    let has_input = call
        .journey
        .as_ref()
        .is_some_and(|journey| journey.input.rounds > 0);
    (request.cache != CachePolicy::Bypass && !has_meta && !has_input).then(|| {
        (
            request.verb.signature().method,
            request.subject.clone(),
            options.and_then(|options| options.cursor.clone()),
        )
    })
}

impl ClientState {
    /// A fresh result for the call's current request, with the size of its frame.
    pub(super) fn cached(&self, now: Instant, id: CallId) -> Option<(Response, usize)> {
        let call = self.calls.get(id).filter(|call| {
            call.request.cache == CachePolicy::Use && !self.cache.entries.is_empty()
        })?;
        let entry = self
            .cache
            .entries
            .get(&key(call)?)
            .filter(|entry| now < entry.expires)?;
        Some((entry.response.clone(), entry.bytes))
    }

    pub(super) fn store(&mut self, now: Instant, id: CallId, response: &Response, bytes: usize) {
        if let Some((ttl, _)) = response.cache_hints()
            && let Some(call) = self
                .calls
                .get(id)
                .filter(|call| call.cache_epoch == self.cache.epoch)
            && let Some(key) = key(call)
        {
            self.cache.insert(
                now,
                key,
                response,
                Duration::from_millis(ttl.unwrap_or(0)),
                bytes,
            );
        }
    }
}
