//! The server's side of the protocol towards one client, in any revision, without I/O.
//!
//! A request becomes a job, which whoever drives the machine runs and reports on. The [`Server`](super::Server)
//! runs it in a closure, and the relay passes it on to another server.

#![allow(
    missing_docs,
    missing_debug_implementations,
    reason = "it is no part of the API"
)]

mod ask;
mod batches;
mod conform;
mod job;
mod mend;
pub mod message;
mod outbox;
mod questions;
mod receive;
mod tell;
mod terms;

pub use ask::read_answer;
pub(crate) use conform::Revision;
pub use job::{JobId, Request, Work, takes_input};
pub use questions::{AskId, Asker};
pub use terms::{Capabilities, Terms};

use crate::model::key::{SERVER_INFO, SUBSCRIPTION_ID};
use crate::model::{Filter, Json, JsonObject, ProtocolVersion, RpcError, method};
use crate::prelude::*;
use crate::time::{Instant, earliest};
use alloc::collections::{BTreeMap, VecDeque};
use batches::Batches;
use conform::edit;
use core::mem;
use core::time::Duration;
use job::{Addressee, Job, Parked, Standing};
use message::{Outcome, add_meta, internal, members, object, raw};
use outbox::{Kind, Outbox};
use questions::{Questions, Sent};

/// A client that leaves so many bytes unread gets errors in place of further results.
const MAX_BACKLOG: usize = 256 << 20;

#[derive(Debug)]
pub enum Event {
    Start(JobId, Work, Box<Terms>),
    /// The job has been answered or cancelled, and whatever still runs for it is to stop.
    End(JobId),
    Answer(AskId, Outcome),
    /// A notification that the machine has no use for.
    Notification(String, JsonObject),
}

/// How much of what a job gives is changed for the client.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Translation {
    /// Results stay as they are, and any notification is sent, for a client of our own.
    None,
    /// Only what its revision's schema forbids is changed. It is asked what it has declared, even if the revision lacks that.
    Minimal,
    /// It gets only what its revision has, and unsound schemas are mended, since some clients refuse anything else.
    Full,
}

#[derive(Clone, Debug)]
pub struct ServerConfig {
    pub versions: Vec<ProtocolVersion>,
    pub translation: Translation,
    /// Keeps a `requestState` from meaning anything to another run of the server.
    pub nonce: u64,
    /// A legacy client gets every log message until it sets a level.
    pub logs_unasked: bool,
    /// How long a modern client has to come back with its answers.
    pub answer_timeout: Duration,
    /// The most requests that may be under way, and the most bytes that the large ones among them may have.
    pub requests: usize,
    pub request_bytes: usize,
    /// The most calls that wait for a modern client to come back. The oldest makes room.
    pub parked_calls: usize,
}

impl Default for ServerConfig {
    fn default() -> Self {
        Self {
            versions: ProtocolVersion::ALL.iter().rev().copied().collect(),
            translation: Translation::Full,
            nonce: 0,
            logs_unasked: true,
            answer_timeout: Duration::from_secs(600),
            requests: 4096,
            request_bytes: 32 << 20,
            parked_calls: 256,
        }
    }
}

#[derive(Default)]
pub struct ServerState {
    pub config: ServerConfig,
    now: Instant,
    /// What a legacy client agreed to.
    handshake: Option<Terms>,
    is_initialized: bool,
    server_info: Option<Json>,
    jobs: BTreeMap<JobId, Job>,
    /// The jobs that are awaited, by their requests' ids.
    awaited: BTreeMap<String, JobId>,
    /// By the number in their `requestState`, and so the oldest first.
    parked: BTreeMap<u64, Parked>,
    /// A legacy client's listener for the lists, and those for single resources.
    list_listener: Option<JobId>,
    subscriptions: BTreeMap<String, JobId>,
    request_bytes: usize,
    serial: u64,
    batches: Batches,
    questions: Questions,
    outbox: Outbox,
    events: VecDeque<Event>,
}

/// The same for each spelling of an id.
fn key_of(id: &Json) -> String {
    id.parse::<String>()
        .map_or_else(|_| id.to_string(), |text| format!("\"{text}"))
}

impl ServerState {
    pub fn new(config: ServerConfig) -> Self {
        Self {
            config,
            ..Self::default()
        }
    }

    pub fn poll_event(&mut self) -> Option<Event> {
        self.events.pop_front()
    }

    /// The next frame for the client. It has no line break in it.
    pub fn poll_transmit(&mut self) -> Option<Vec<u8>> {
        self.outbox.pop()
    }

    pub fn poll_timeout(&self) -> Option<Instant> {
        let parked = self
            .parked
            .first_key_value()
            .map(|(_, oldest)| oldest.expiry);
        earliest(
            parked,
            self.questions.next_expiry().map(|(_, expiry)| expiry),
        )?
        .if_reachable()
    }

    /// Takes the time, which counts for all that follows, and gives up what has expired.
    pub fn handle_timeout(&mut self, now: Instant) {
        self.now = now;
        while let Some((_, oldest)) = self.parked.first_key_value()
            && oldest.expiry <= now
        {
            self.cancel(oldest.job);
        }
        while let Some((ask, _)) = self
            .questions
            .next_expiry()
            .filter(|(_, expiry)| *expiry <= now)
        {
            self.refuse_question(
                ask,
                internal("the client made no request that could carry the question"),
            );
        }
    }

    /// How many bytes wait to be sent.
    pub fn backlog(&self) -> usize {
        self.outbox.bytes
    }

    /// Whether a request other than a listener is yet to be answered.
    pub fn owes_a_response(&self) -> bool {
        self.awaited_jobs()
            .any(|(_, job)| job.method != method::LISTEN)
    }

    /// Whether a job may be waiting for the client.
    pub fn has_open_questions(&self) -> bool {
        !self.questions.is_empty()
    }

    fn revision(&self, version: ProtocolVersion) -> Revision {
        Revision {
            version,
            strips_later_members: self.config.translation != Translation::Minimal,
        }
    }

    fn awaited_jobs(&self) -> impl Iterator<Item = (JobId, &Job)> {
        self.awaited
            .values()
            .filter_map(|id| Some((*id, self.jobs.get(id)?)))
    }

    fn start(&mut self, job: Job, work: Work) -> JobId {
        self.serial += 1;
        let id = JobId(self.serial);
        self.events
            .push_back(Event::Start(id, work, Box::new(job.terms.clone())));
        self.request_bytes += job.bytes;
        self.awaited
            .extend(job.addressee().map(|to| (key_of(&to.id), id)));
        self.jobs.insert(id, job);
        id
    }

    fn respond(&mut self, to: Addressee, outcome: Option<Outcome>) {
        // JSON-RPC has null for an id that cannot be read. From 2025-11-25 on it is left out (Base Protocol, "Error Responses").
        let version = self.handshake.as_ref().map(|terms| terms.version);
        let version = version.or(self.config.versions.iter().copied().max());
        let id =
            Some(&to.id).filter(|id| !id.is_null() || version < Some(ProtocolVersion::V2025_11_25));
        let is_unread = self.outbox.bytes + self.batches.bytes > MAX_BACKLOG;
        let response = outcome.map(|outcome| match outcome {
            Ok(_) if is_unread => message::response(
                id,
                &Err(internal(
                    "the result was dropped, because the client has left 256 MiB unread",
                )),
            ),
            outcome => message::response(id, &outcome),
        });
        let frame = match to.batch {
            Some(batch) => self.batches.settle(batch, response),
            None => response,
        };
        if let Some(frame) = frame {
            self.outbox.push(Kind::Message, frame);
        }
    }

    /// Ends the request that awaits a job, if one does, and leaves the job standing so.
    fn release(&mut self, id: JobId, standing: Standing, outcome: Option<Outcome>) {
        match self
            .jobs
            .get_mut(&id)
            .map(|job| mem::replace(&mut job.standing, standing))
        {
            Some(Standing::Awaited(to)) => {
                self.awaited.remove(&key_of(&to.id));
                self.respond(to, outcome);
            }
            Some(Standing::Parked { number, .. }) => _ = self.parked.remove(&number),
            _ => {}
        }
    }

    fn cancel(&mut self, id: JobId) {
        self.release(id, Standing::Background, None);
        self.end(id);
        for ask in self.questions.of(id) {
            self.refuse_question(ask, internal("the call was cancelled"));
        }
    }

    fn end(&mut self, id: JobId) {
        self.release(id, Standing::Background, Some(Ok(Json::default())));
        let Some(job) = self.jobs.remove(&id) else {
            return;
        };
        self.request_bytes -= job.bytes;
        self.list_listener.take_if(|listener| *listener == id);
        if let (Some(uri), method::SUBSCRIBE) = (&job.subject, &*job.method) {
            self.subscriptions.remove(uri);
        }
        // First, so that nothing takes the refusal for a reason to go on.
        self.events.push_back(Event::End(id));
        // A request to a legacy client can outlast the call that caused it.
        for ask in self.questions.of(id) {
            if self
                .questions
                .get(ask)
                .is_some_and(|open| open.sent != Some(Sent::AsRequest))
            {
                self.refuse_question(
                    ask,
                    internal("the call ended before the question was answered"),
                );
            }
        }
    }

    pub fn finish(&mut self, id: JobId, outcome: Outcome) {
        let Some(job) = self.jobs.get_mut(&id) else {
            return;
        };
        if let Standing::Parked { outcome: held, .. } = &mut job.standing {
            *held = Some(outcome);
            return;
        }
        let handshake =
            (job.method == method::INITIALIZE && outcome.is_ok()).then(|| job.terms.clone());
        let outcome = self.translate(id, outcome);
        self.release(id, Standing::Background, Some(outcome));
        self.end(id);
        // A legacy client is told of changes to the lists without asking.
        if let Some(terms) = handshake
            && self.config.translation != Translation::None
            && self.list_listener.is_none()
        {
            let lists = Work::Listen(Filter::new().tools().prompts().resources());
            self.list_listener = Some(self.start(Job::new("", terms, Standing::Background), lists));
        }
        self.put_questions();
    }

    fn translate(&mut self, id: JobId, outcome: Outcome) -> Outcome {
        let job = &self.jobs[&id];
        let version = job.terms.version;
        let revision = self.revision(version);
        let is_description = matches!(&*job.method, method::INITIALIZE | method::DISCOVER);
        if self.config.translation == Translation::None && !is_description {
            return outcome;
        }
        let mut result = outcome.map(members).map_err(|mut error| {
            revision.error(&mut error);
            if let Some(lacking) = job.lacking.clone().filter(|_| version.is_modern()) {
                error.code = RpcError::MISSING_CLIENT_CAPABILITY;
                error.data = Some(raw(object([("requiredCapabilities", lacking)])));
            }
            error
        })?;
        if is_description {
            revision.description(&mut result);
        }
        match (&*job.method, job.addressee()) {
            (method::INITIALIZE, _) => result.insert("protocolVersion", raw(version.as_str())),
            (method::DISCOVER, _) => {
                let versions =
                    Vec::from_iter(self.config.versions.iter().map(|version| version.as_str()));
                result.insert("supportedVersions", raw(versions));
                self.server_info = result.remove("serverInfo");
            }
            (method::LISTEN, Some(to)) => add_meta(&mut result, SUBSCRIPTION_ID, to.id.clone()),
            (method::LIST_TOOLS, _) if self.config.translation == Translation::Full => {
                edit(&mut result, "tools", mend::mend_tool);
            }
            _ => {}
        }
        revision.result(&job.method, &mut result);
        if let Some(info) = self.server_info.clone().filter(|_| version.is_modern()) {
            add_meta(&mut result, SERVER_INFO, info);
        }
        Ok(raw(result))
    }
}

#[cfg(test)]
mod tests;
