//! What the server tells the host: progress, logs and changes.

use super::job::{Job, JobId, Standing};
use super::{Audience, Effect, Host};
use crate::relay::conform::Revision;
use crate::relay::message::{self, add_meta, invalid, members, object, raw};
use crate::relay::terms::{SUBSCRIPTION_ID, Terms};
use sansmcp::model::{Change, Filter, Json, JsonObject, LogMessage, Progress};

impl Host {
    fn tell(&mut self, method: &str, params: &JsonObject) {
        self.effects
            .push_back(Effect::Tell(message::notification(method, params)));
    }

    pub fn progress(&mut self, id: JobId, progress: &Progress) {
        let job = self.jobs.get(&id).filter(|job| job.addressee().is_some());
        if let Some(Job {
            progress_token: Some(token),
            terms,
            ..
        }) = job
        {
            let mut params = members(progress);
            params.insert("progressToken", token.clone());
            Revision(terms.version).progress(&mut params);
            self.tell("notifications/progress", &params);
        }
    }

    /// A legacy host gets all until it sets a level, and a modern one only while a request asks for them.
    pub fn log(&mut self, message: &LogMessage) {
        let severity = message.level.severity().unwrap_or(usize::MAX);
        let wants = |terms: &Terms| match &terms.log_level {
            Some(least) => least.severity() <= Some(severity),
            None => !terms.version.is_modern(),
        };
        let awaited = self.jobs.values().filter(|job| job.addressee().is_some());
        let modern = awaited
            .map(|job| &job.terms)
            .filter(|terms| terms.version.is_modern());
        if self.handshake.iter().chain(modern).any(wants) {
            self.tell("notifications/message", &members(message));
        }
    }

    /// One that no revision has, or that ends a visit. A modern host takes none that it has not asked for.
    pub fn notification(&mut self, method: &str, params: &JsonObject) {
        if self.is_initialized || self.audience == Audience::Command {
            self.tell(method, params);
        }
    }

    pub fn listening(&mut self, id: JobId, honoured: Filter) {
        let Some(job) = self.jobs.get_mut(&id) else {
            return;
        };
        job.honoured = honoured;
        match job.addressee() {
            Some(to) if job.terms.version.is_modern() => {
                let mut params = object([("notifications", raw(&job.honoured))]);
                add_meta(&mut params, SUBSCRIPTION_ID, to.id.clone());
                let frame =
                    message::notification("notifications/subscriptions/acknowledged", &params);
                self.effects.push_back(Effect::Send(frame));
            }
            Some(_) if job.honoured.is_empty() => {
                self.finish(
                    id,
                    Err(invalid("the server announces no changes to this resource")),
                );
            }
            _ => self.release(id, Standing::Background, Some(Ok(Json::default()))),
        }
    }

    pub fn change(&mut self, id: JobId, change: Change) {
        let Some(job) = self.jobs.get(&id) else {
            return;
        };
        let (list, uri) = match change {
            Change::Tools => ("tools/list_changed", None),
            Change::Prompts => ("prompts/list_changed", None),
            Change::Resources => ("resources/list_changed", None),
            Change::Resource(uri) => ("resources/updated", Some(("uri", raw(uri)))),
            _ => {
                let all = job.honoured.clone();
                let lists = [
                    all.tools_list_changed.then_some(Change::Tools),
                    all.prompts_list_changed.then_some(Change::Prompts),
                    all.resources_list_changed.then_some(Change::Resources),
                ];
                let single = all.resource_subscriptions.into_iter().map(Change::Resource);
                return lists
                    .into_iter()
                    .flatten()
                    .chain(single)
                    .for_each(|change| self.change(id, change));
            }
        };
        let mut params = object(uri);
        if let Some(to) = job.addressee() {
            add_meta(&mut params, SUBSCRIPTION_ID, to.id.clone());
        }
        self.tell(&format!("notifications/{list}"), &params);
    }
}
