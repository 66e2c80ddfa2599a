//! The requests that only read, and the changes to what they read.

use super::records::{Outcome, Request};
use super::{Engine, invalid};
use crate::model::{Change, RpcError, key, method};
use crate::prelude::*;
use crate::simulation::{catalog, content};
use crate::time::Instant;
use core::time::Duration;
use serde_json::{Value, json};

impl Engine {
    pub(super) fn read(&mut self, request: &Request) -> Outcome {
        let scenario = &self.scenario;
        let params = &request.params;
        let is_legacy = !self.version().is_modern();
        let uri = params["uri"].as_str().unwrap_or_default();
        let peer = self.peers.entry(request.peer).or_default();
        match &*request.method {
            method::LIST_TOOLS => self.page(
                "tools",
                &Vec::from_iter(self.catalog.tools.iter().map(|tool| json!(tool))),
                params,
            ),
            method::LIST_RESOURCES => self.page("resources", &self.catalog.resources, params),
            method::LIST_TEMPLATES => {
                self.page("resourceTemplates", &self.catalog.templates, params)
            }
            method::LIST_PROMPTS => self.page("prompts", &self.catalog.prompts, params),
            method::READ_RESOURCE => {
                let contents = content::some(scenario, || {
                    content::resource_contents(scenario, &params["uri"])
                });
                Ok(self.cacheable(json!({"contents": contents})))
            }
            method::GET_PROMPT => {
                let message = || json!({"role": scenario.one_of(["user", "assistant"]), "content": content::block(scenario)});
                Ok(json!({"messages": content::some(scenario, message)}))
            }
            method::COMPLETE => Ok(
                json!({"completion": {"values": content::some(scenario, || content::text(scenario).into())}}),
            ),
            method::SUBSCRIBE if is_legacy => {
                peer.subscriptions.insert(uri.into());
                Ok(json!({}))
            }
            method::UNSUBSCRIBE if is_legacy => {
                peer.subscriptions.remove(uri);
                Ok(json!({}))
            }
            method::SET_LOG_LEVEL if is_legacy => {
                peer.wants_logs = true;
                Ok(json!({}))
            }
            method::PING if is_legacy => Ok(json!({})),
            _ => Err(RpcError::new(
                RpcError::METHOD_NOT_FOUND,
                "Method not found",
            )),
        }
    }

    fn cacheable(&self, mut result: Value) -> Value {
        result["ttlMs"] = json!(self.settings.ttl.unwrap_or(self.ttl).as_millis() as u64);
        result
    }

    fn page(&self, name: &str, entries: &[Value], params: &Value) -> Outcome {
        let start = match params["cursor"].as_str() {
            Some(cursor) => cursor
                .strip_prefix("from ")
                .and_then(|start| start.parse().ok())
                .ok_or_else(|| invalid("Invalid cursor"))?,
            None => 0,
        };
        let size = match self.settings.page_size {
            Some(size) => size.max(1),
            // A page may be empty and still have a successor.
            None if self.scenario.chance(0.05) && params["cursor"].is_null() => 0,
            None => self.page_size,
        };
        let mut result =
            json!({name: Value::from_iter(entries.iter().skip(start).take(size).cloned())});
        if start.saturating_add(size) < entries.len() {
            result["nextCursor"] = format!("from {}", start + size).into();
        }
        Ok(self.cacheable(result))
    }

    pub(super) fn listen(&mut self, request: &Request) {
        let mut filter = request.params["notifications"].clone();
        if let (Some(filter), Some(_)) = (filter.as_object_mut(), self.settings.ttl) {
            filter.remove("toolsListChanged");
        }
        let params = json!({"notifications": filter, "_meta": {key::SUBSCRIPTION_ID: request.id}});
        self.notify(
            Duration::ZERO,
            request.peer,
            &request.id,
            method::ACKNOWLEDGED,
            params,
        );
        let peer = self.peers.entry(request.peer).or_default();
        peer.listeners.push((request.id.clone(), filter));
    }

    /// A tool that runs may change what the server has.
    pub(super) fn change_something(&mut self) {
        let change = self.scenario.one_of([
            Change::Tools,
            Change::Resource("shop://books/0".into()),
            Change::Resources,
            Change::Prompts,
        ]);
        if change == Change::Tools && !self.settings.has_own_tools {
            let number = 100 + self.next_number() as usize;
            let tool = catalog::further_tool(&self.scenario, number);
            self.catalog.tools.push(tool);
        }
        self.announce(self.now, &change);
    }

    pub(in crate::simulation) fn announce(&mut self, now: Instant, change: &Change) {
        self.now = now;
        let (method, topic, uri) = match change {
            Change::Tools if self.settings.ttl.is_some() => return,
            Change::Resource(uri) => (method::RESOURCE_UPDATED, "resourceSubscriptions", Some(uri)),
            Change::Resources => (method::RESOURCES_CHANGED, "resourcesListChanged", None),
            Change::Prompts => (method::PROMPTS_CHANGED, "promptsListChanged", None),
            _ => (method::TOOLS_CHANGED, "toolsListChanged", None),
        };
        let wants = |filter: &Value| match uri {
            Some(uri) => filter[topic]
                .as_array()
                .is_some_and(|uris| uris.contains(&json!(uri))),
            None => filter[topic] == true,
        };
        let mut addressees = Vec::new();
        for (id, peer) in &self.peers {
            let listeners = peer.listeners.iter().filter(|(_, filter)| wants(filter));
            addressees.extend(listeners.map(|(listener, _)| (*id, listener.clone())));
            let is_initialized = !peer.capabilities.is_null();
            if is_initialized && uri.is_none_or(|uri| peer.subscriptions.contains(uri)) {
                addressees.push((*id, Value::Null));
            }
        }
        for (peer, listener) in addressees {
            let mut params = uri.map_or(json!({}), |uri| json!({"uri": uri}));
            if !listener.is_null() {
                params["_meta"] = json!({key::SUBSCRIPTION_ID: listener});
            }
            self.notify(Duration::ZERO, peer, &listener, method, params);
        }
    }
}
