//! What the server asks the host.

use super::job::{Job, JobId, Standing, takes_input};
use super::questions::AskId;
use super::{Effect, Host};
use crate::relay::conform::Revision;
use crate::relay::message::{self, invalid, object, raw};
use sansmcp::model::{JsonObject, RpcError};
use sansmcp::{Question, json};
use std::collections::BTreeMap;

/// Of the calls that wait for a host to come back with answers; the oldest makes room.
const MAX_PARKED: usize = 256;

impl Host {
    /// `owner` is the job that the question belongs to, if that is known.
    pub fn ask(&mut self, owner: Option<JobId>, question: Question) -> AskId {
        let ask = self.questions.open(owner, question);
        self.put_questions();
        ask
    }

    /// The server no longer wants an answer.
    pub fn withdraw(&mut self, ask: AskId) {
        let was_sent = self.questions.is_request(ask);
        if self.questions.close(ask).is_some() && was_sent {
            let frame = message::notification(
                "notifications/cancelled",
                &object([("requestId", raw(ask))]),
            );
            self.effects.push_back(Effect::Send(frame));
        }
    }

    /// A legacy host gets each question as a request, once it is initialized. A modern one gets them
    /// as the result of a request; one that belongs to none goes with the newest that can take it.
    pub(super) fn put_questions(&mut self) {
        let mut rounds = BTreeMap::<JobId, JsonObject>::new();
        for (ask, owner, question) in self.questions.unsent() {
            let is_open = |job: &Job| job.addressee().is_some() && takes_input(&job.method);
            let newest = || {
                self.jobs
                    .iter()
                    .rfind(|(_, job)| is_open(job))
                    .map(|(id, _)| *id)
            };
            let carrier = owner
                .filter(|id| self.jobs.contains_key(id))
                .or_else(newest);
            let carrier = carrier.filter(|id| self.jobs[id].terms.version.is_modern());
            let terms = match (carrier.map(|id| &self.jobs[&id]), &self.handshake) {
                (Some(job), _) if is_open(job) => &job.terms,
                (None, Some(terms)) if self.is_initialized => terms,
                _ => continue,
            };
            let lacking = terms.capabilities.lacking(&question);
            let asked = match &lacking {
                Some(_) => Err(RpcError::new(
                    RpcError::METHOD_NOT_FOUND,
                    "the client has no handler for this",
                )),
                None => {
                    Revision(terms.version).question(&question, &format!("{:x}-{ask}", self.nonce))
                }
            };
            match (asked, carrier) {
                (Err(refusal), _) => {
                    if let Some(job) = owner.and_then(|id| self.jobs.get_mut(&id)) {
                        job.lacking = lacking;
                    }
                    self.questions.close(ask);
                    self.effects.push_back(Effect::Answer(ask, Err(refusal)));
                }
                (Ok((method, params)), Some(id)) => {
                    self.questions.send_with(ask, id);
                    let request = object([("method", raw(method)), ("params", raw(params))]);
                    rounds
                        .entry(id)
                        .or_default()
                        .insert(ask.to_string(), raw(request));
                }
                (Ok((method, params)), None) => {
                    self.questions.send_as_request(ask);
                    self.effects.push_back(Effect::Send(message::request(
                        raw(ask),
                        method,
                        &params,
                    )));
                }
            }
        }
        rounds
            .into_iter()
            .for_each(|(id, requests)| self.park(id, &requests));
    }

    fn park(&mut self, id: JobId, requests: &JsonObject) {
        self.serial += 1;
        let state = format!("{:x}-{}", self.nonce, self.serial);
        let result = object([
            ("resultType", json!("input_required").into()),
            ("inputRequests", raw(requests)),
            ("requestState", raw(&state)),
        ]);
        self.release(id, Standing::Parked(state, None), Some(Ok(raw(result))));
        let is_parked = |job: &Job| matches!(job.standing, Standing::Parked(..));
        if self.jobs.values().filter(|job| is_parked(job)).count() > MAX_PARKED {
            self.find(is_parked)
                .into_iter()
                .for_each(|oldest| self.cancel(oldest));
        }
    }

    /// `retry` takes the place of the parked request. What it leaves unanswered is asked again.
    pub(super) fn resume(
        &mut self,
        retry: Job,
        state: &str,
        answers: &JsonObject,
    ) -> Result<(), RpcError> {
        let is_it = |job: &Job| {
            matches!(&job.standing, Standing::Parked(parked, _) if parked == state)
                && (&job.method, &job.subject) == (&retry.method, &retry.subject)
        };
        let id = self.find(is_it).ok_or_else(|| {
            invalid("this `requestState` is used up or unknown, and the call is not made again")
        })?;
        let parked = self.jobs.remove(&id).map(|job| job.standing);
        self.keep(id, retry);
        for ask in self.questions.recall(id) {
            if let Some(answer) = answers.get(&ask.to_string()) {
                self.questions.close(ask);
                self.effects
                    .push_back(Effect::Answer(ask, Ok(answer.clone())));
            }
        }
        if let Some(Standing::Parked(_, Some(outcome))) = parked {
            self.finish(id, outcome);
        }
        Ok(())
    }
}
