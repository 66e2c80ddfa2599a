//! The protocol side of a simulated server: what it answers, and when. It knows nothing of transports or faults.
//!
//! It is written apart from `server::machine`, which says only what is sensible, and has no tasks.

mod calls;
mod lists;
mod records;
mod tasks;

pub(super) use records::{Message, PeerId};

use super::agenda::Agenda;
use super::catalog::Catalog;
use super::ledger::Ledger;
use super::scenario::Scenario;
use crate::model::{Json, JsonObject, ProtocolVersion, RpcError, key, method};
use crate::prelude::*;
use crate::server::machine::Revision;
use crate::time::Instant;
use alloc::collections::BTreeMap;
use core::time::Duration;
use records::{Job, Outcome, Peer, Request, Settings, Task};
use serde_json::{Value, json};

pub(super) struct Engine {
    scenario: Scenario,
    pub(super) settings: Settings,
    pub(super) catalog: Catalog,
    pub(super) ledger: Ledger,
    /// The scenario's choice among the versions, which the user may set later.
    version_choice: usize,
    page_size: usize,
    ttl: Duration,
    now: Instant,
    peers: BTreeMap<PeerId, Peer>,
    /// The calls that wait for the answer to a request of the server's, by its id.
    asking: BTreeMap<u64, Job>,
    tasks: Vec<Task>,
    /// The request of each run that has not been answered.
    running: BTreeMap<usize, (PeerId, Value)>,
    counter: u64,
    pub(super) outbox: Agenda<Message>,
}

fn invalid(why: &str) -> RpcError {
    RpcError::new(RpcError::INVALID_PARAMS, why)
}

impl Engine {
    pub(super) fn new(scenario: &Scenario) -> Self {
        Self {
            settings: Settings::default(),
            version_choice: scenario.below(60),
            page_size: scenario.one_of([usize::MAX, 1, 3]),
            ttl: Duration::from_secs(scenario.one_of([0, 1, 3600])),
            catalog: Catalog::new(scenario),
            scenario: scenario.clone(),
            ledger: Ledger::default(),
            now: Instant::ZERO,
            peers: BTreeMap::new(),
            asking: BTreeMap::new(),
            tasks: Vec::new(),
            running: BTreeMap::new(),
            counter: 0,
            outbox: Agenda::default(),
        }
    }

    /// The one revision that it speaks. The newest is the plainest, and is chosen as often as all the others together.
    pub(super) fn version(&self) -> ProtocolVersion {
        let versions = match &*self.settings.versions {
            [] => ProtocolVersion::ALL,
            versions => versions,
        };
        let older = self.version_choice % 2 * (self.version_choice / 2 % versions.len());
        versions[versions.len() - 1 - older]
    }

    fn revision(&self) -> Revision {
        Revision {
            version: self.version(),
            strips_later_members: true,
        }
    }

    pub(super) fn next_number(&mut self) -> u64 {
        self.counter += 1;
        self.counter
    }

    /// Takes a JSON-RPC message of the client's.
    pub(super) fn receive(&mut self, now: Instant, peer: PeerId, message: &Value) {
        self.now = now;
        let declared = self.peers.entry(peer).or_default().capabilities.clone();
        let id = &message["id"];
        let params = &message["params"];
        match message["method"].as_str() {
            None => self.on_answer(id),
            Some(method::CANCELLED) => self.cancel(peer, &params["requestId"]),
            Some(_) if id.is_null() => {}
            Some(method) => self.on_request(Request {
                peer,
                id: id.clone(),
                method: method.into(),
                params: params.clone(),
                capabilities: params["_meta"]
                    .get(key::CLIENT_CAPABILITIES)
                    .cloned()
                    .unwrap_or(declared),
            }),
        }
    }

    /// The client wants no answer to this request. One that is on its way may still come.
    pub(super) fn cancel(&mut self, peer: PeerId, id: &Value) {
        self.mark_abandoned(peer, id);
        if !self.scenario.chance(0.25) {
            self.outbox
                .remove_if(|message| message.peer == peer && message.within == *id);
        }
        self.asking
            .retain(|_, job| job.request.peer != peer || job.request.id != *id);
        if let Some(peer) = self.peers.get_mut(&peer) {
            peer.listeners.retain(|(listener, _)| listener != id);
        }
    }

    /// The client's connection or session is over. With `finishes_its_work`, what is planned for it is still sent.
    pub(super) fn forget(&mut self, peer: PeerId, finishes_its_work: bool) {
        self.peers.remove(&peer);
        self.asking.retain(|_, job| job.request.peer != peer);
        self.outbox
            .remove_if(|message| message.peer == peer && !finishes_its_work);
    }

    pub(super) fn mark_abandoned(&mut self, peer: PeerId, id: &Value) {
        for (run, _) in self
            .running
            .iter()
            .filter(|(_, request)| request.0 == peer && request.1 == *id)
        {
            self.ledger.runs[*run].was_abandoned = true;
        }
    }

    pub(super) fn mark_delivered(&mut self, now: Instant, run: usize) {
        self.running.remove(&run);
        self.ledger.runs[run].delivered.get_or_insert(now);
    }

    fn on_request(&mut self, request: Request) {
        let is_modern = self.version().is_modern();
        let named_version = request.params["_meta"].get(key::PROTOCOL_VERSION);
        let outcome = match &*request.method {
            // Some old servers do not answer what they do not know.
            method::DISCOVER if !is_modern && self.scenario.chance(0.1) => return,
            _ if is_modern != named_version.is_some() => Err(RpcError::new(
                RpcError::METHOD_NOT_FOUND,
                "Method not found",
            )),
            method::DISCOVER | method::INITIALIZE => Ok(self.describe(&request)),
            method::CALL_TOOL => return self.call_tool(request),
            method::LISTEN if is_modern => return self.listen(&request),
            method::TASK_RESULT if !is_modern => return self.fetch_task(request),
            method::GET_TASK | method::UPDATE_TASK | method::CANCEL_TASK => {
                self.on_task_request(&request)
            }
            _ => self.read(&request),
        };
        let is_opening = matches!(&*request.method, method::DISCOVER | method::INITIALIZE);
        let delay = if is_opening {
            self.scenario.one_of([0, 50])
        } else {
            self.scenario.one_of([0, 0, 5, 300])
        };
        self.respond(Duration::from_millis(delay), &request, outcome, None);
    }

    fn describe(&mut self, request: &Request) -> Value {
        let version = self.version();
        let announces = self.settings.ttl.is_none();
        let mut capabilities = json!({
            "tools": {"listChanged": announces},
            "resources": {"listChanged": true, "subscribe": true},
            "prompts": {"listChanged": true},
            "logging": {},
        });
        if version >= ProtocolVersion::V2025_03_26 {
            capabilities["completions"] = json!({});
        }
        let info = json!({"name": "Simulated", "version": "1"});
        if version.is_modern() {
            capabilities["extensions"] = json!({key::TASKS: {}});
            return json!({"supportedVersions": [version.as_str()], "capabilities": capabilities, "_meta": {key::SERVER_INFO: info}});
        }
        if version == ProtocolVersion::V2025_11_25 {
            capabilities["tasks"] = json!({"cancel": {}, "requests": {"tools": {"call": {}}}});
        }
        self.peers.entry(request.peer).or_default().capabilities =
            request.params["capabilities"].clone();
        json!({"protocolVersion": version.as_str(), "capabilities": capabilities, "serverInfo": info})
    }

    /// Says `result` as the revision has it.
    fn conform(&self, method: &str, result: Value) -> Value {
        let mut members: JsonObject = Json::from(result).parse().unwrap_or_default();
        self.revision().result(method, &mut members);
        Json::of(&members).parse().unwrap_or_default()
    }

    fn respond(
        &mut self,
        delay: Duration,
        request: &Request,
        outcome: Outcome,
        run: Option<usize>,
    ) {
        let json = match outcome {
            Ok(result) => {
                let mut result = self.conform(&request.method, result);
                self.mark_task_support(&request.method, &mut result);
                json!({"jsonrpc": "2.0", "id": request.id, "result": result})
            }
            Err(error) => json!({"jsonrpc": "2.0", "id": request.id, "error": error}),
        };
        let message = Message {
            peer: request.peer,
            within: request.id.clone(),
            json,
            run,
        };
        self.outbox.plan(self.now + delay, message);
    }

    fn notify(
        &mut self,
        delay: Duration,
        peer: PeerId,
        within: &Value,
        method: &str,
        params: Value,
    ) {
        let message = Message {
            peer,
            within: within.clone(),
            json: json!({"jsonrpc": "2.0", "method": method, "params": params}),
            run: None,
        };
        self.outbox.plan(self.now + delay, message);
    }
}
