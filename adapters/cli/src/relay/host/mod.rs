//! The server's side of the protocol towards one host, in any revision, without I/O.
//!
//! A request becomes a job, which whoever drives the machine runs and reports on.

mod ask;
mod batches;
mod job;
mod questions;
mod receive;
mod tell;

pub use job::{JobId, Request, Work, takes_input};
pub use questions::AskId;

use super::conform::Revision;
use super::message::{self, Outcome, add_meta, internal, members, object, raw};
use super::terms::{SERVER_INFO, SUBSCRIPTION_ID, Terms, supported_versions};
use batches::Batches;
use job::{Addressee, Job, Standing};
use questions::Questions;
use sansmcp::model::{Filter, Json, JsonObject, RpcError};
use std::collections::{BTreeMap, VecDeque};

#[derive(Debug)]
pub enum Effect {
    Send(Json),
    /// A notification, which may be dropped if the host does not read.
    Tell(Json),
    Start(JobId, Work, Terms),
    Cancel(JobId),
    Answer(AskId, Outcome),
    /// The host's notification is for the server.
    Notify(String, JsonObject),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Audience {
    /// Any host: it gets only what its revision has.
    Host,
    /// A `sansmcp` command: it gets results as they are.
    Command,
}

pub struct Host {
    audience: Audience,
    /// Keeps a `requestState` from meaning anything to another run of the relay.
    nonce: u64,
    /// What a legacy host agreed to.
    handshake: Option<Terms>,
    is_initialized: bool,
    server_info: Option<Json>,
    jobs: BTreeMap<JobId, Job>,
    /// The jobs that are awaited, by their requests' ids.
    awaited: BTreeMap<String, JobId>,
    serial: u64,
    batches: Batches,
    questions: Questions,
    effects: VecDeque<Effect>,
}

/// The same for each spelling of an id.
fn key_of(id: &Json) -> String {
    id.parse::<String>()
        .map_or_else(|_| id.to_string(), |text| format!("\"{text}"))
}

impl Host {
    pub fn new(audience: Audience, nonce: u64) -> Self {
        Self {
            audience,
            nonce,
            handshake: None,
            is_initialized: false,
            server_info: None,
            jobs: BTreeMap::new(),
            awaited: BTreeMap::new(),
            serial: 0,
            batches: Batches::default(),
            questions: Questions::default(),
            effects: VecDeque::new(),
        }
    }

    pub fn poll_effect(&mut self) -> Option<Effect> {
        self.effects.pop_front()
    }

    /// Whether a request other than a listener is yet to be answered.
    pub fn owes_a_response(&self) -> bool {
        let mut awaited = self.awaited.values().filter_map(|job| self.jobs.get(job));
        awaited.any(|job| job.method != "subscriptions/listen")
    }

    fn find(&self, is_it: impl Fn(&Job) -> bool) -> Option<JobId> {
        self.jobs
            .iter()
            .find(|(_, job)| is_it(job))
            .map(|(id, _)| *id)
    }

    fn start(&mut self, job: Job, work: Work) {
        self.serial += 1;
        let id = JobId(self.serial);
        self.effects
            .push_back(Effect::Start(id, work, job.terms.clone()));
        self.keep(id, job);
    }

    fn keep(&mut self, id: JobId, job: Job) {
        self.awaited
            .extend(job.addressee().map(|to| (key_of(&to.id), id)));
        self.jobs.insert(id, job);
    }

    fn respond(&mut self, to: Addressee, outcome: Option<Outcome>) {
        let response = outcome.map(|outcome| message::response(to.id, outcome));
        let frame = match to.batch {
            Some(batch) => self.batches.settle(batch, response).map(raw),
            None => response,
        };
        self.effects.extend(frame.map(Effect::Send));
    }

    /// Ends the request that awaits a job, if one does, and leaves the job standing so.
    fn release(&mut self, id: JobId, standing: Standing, outcome: Option<Outcome>) {
        let old = self
            .jobs
            .get_mut(&id)
            .map(|job| std::mem::replace(&mut job.standing, standing));
        if let Some(Standing::Awaited(to)) = old {
            self.awaited.remove(&key_of(&to.id));
            self.respond(to, outcome);
        }
    }

    fn cancel(&mut self, id: JobId) {
        self.release(id, Standing::Background, None);
        for ask in self.questions.of(id) {
            self.withdraw(ask);
            self.effects
                .push_back(Effect::Answer(ask, Err(internal("the call was cancelled"))));
        }
        self.end(id);
    }

    fn end(&mut self, id: JobId) {
        self.release(id, Standing::Background, Some(Ok(Json::default())));
        self.jobs.remove(&id);
        self.effects.push_back(Effect::Cancel(id));
    }

    pub fn finish(&mut self, id: JobId, outcome: Outcome) {
        let Some(job) = self.jobs.get_mut(&id) else {
            return;
        };
        if let Standing::Parked(_, held) = &mut job.standing {
            *held = Some(outcome);
            return;
        }
        let (terms, is_handshake) = (
            job.terms.clone(),
            job.method == "initialize" && outcome.is_ok(),
        );
        let outcome = self.conformed(id, outcome);
        self.release(id, Standing::Background, Some(outcome));
        self.end(id);
        // A legacy host is told of changes to the lists without asking.
        const LISTS: &str = "";
        if is_handshake
            && self.audience == Audience::Host
            && self.find(|job| job.method == LISTS).is_none()
        {
            let lists = Filter::new().tools().prompts().resources();
            self.start(
                Job::new(LISTS, terms, Standing::Background),
                Work::Listen(lists),
            );
        }
        self.put_questions();
    }

    fn conformed(&mut self, id: JobId, outcome: Outcome) -> Outcome {
        let job = &self.jobs[&id];
        let (version, revision) = (job.terms.version, Revision(job.terms.version));
        let is_description = matches!(&*job.method, "initialize" | "server/discover");
        if self.audience == Audience::Command && !is_description {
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
            ("initialize", _) => result.insert("protocolVersion", raw(version.as_str())),
            ("server/discover", _) => {
                result.insert("supportedVersions", raw(supported_versions()));
                self.server_info = result.remove("serverInfo");
            }
            ("subscriptions/listen", Some(to)) => {
                add_meta(&mut result, SUBSCRIPTION_ID, to.id.clone())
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
