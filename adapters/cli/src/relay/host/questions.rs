//! The server's questions that a host has yet to answer.

use super::job::JobId;
use sansmcp::Question;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fmt;

/// The id of a legacy host's request, and the key in a modern one's `inputRequests`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct AskId(u64);

impl fmt::Display for AskId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "q{}", self.0)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Sent {
    AsRequest,
    With(JobId),
}

struct Open {
    owner: Option<JobId>,
    question: Question,
    sent: Option<Sent>,
}

#[derive(Default)]
pub struct Questions {
    open: BTreeMap<AskId, Open>,
    asked: u64,
}

impl Questions {
    pub fn open(&mut self, owner: Option<JobId>, question: Question) -> AskId {
        self.asked += 1;
        let sent = None;
        self.open.insert(
            AskId(self.asked),
            Open {
                owner,
                question,
                sent,
            },
        );
        AskId(self.asked)
    }

    /// Gives `ask` if it was open.
    pub fn close(&mut self, ask: AskId) -> Option<AskId> {
        self.open.remove(&ask).map(|_| ask)
    }

    pub fn unsent(&self) -> Vec<(AskId, Option<JobId>, Question)> {
        let unsent = self.open.iter().filter(|(_, open)| open.sent.is_none());
        unsent
            .map(|(ask, open)| (*ask, open.owner, open.question.clone()))
            .collect()
    }

    pub fn send_as_request(&mut self, ask: AskId) {
        self.open
            .entry(ask)
            .and_modify(|open| open.sent = Some(Sent::AsRequest));
    }

    pub fn send_with(&mut self, ask: AskId, job: JobId) {
        self.open
            .entry(ask)
            .and_modify(|open| open.sent = Some(Sent::With(job)));
    }

    pub fn is_request(&self, ask: AskId) -> bool {
        self.open
            .get(&ask)
            .is_some_and(|open| open.sent == Some(Sent::AsRequest))
    }

    /// Those that belong to a job or went with it.
    pub fn of(&self, job: JobId) -> Vec<AskId> {
        let is_its = |open: &Open| open.owner == Some(job) || open.sent == Some(Sent::With(job));
        self.open
            .iter()
            .filter(|(_, open)| is_its(open))
            .map(|(ask, _)| *ask)
            .collect()
    }

    /// Those that went with a job, which count as unsent from now on.
    pub fn recall(&mut self, job: JobId) -> Vec<AskId> {
        let recall = |(ask, open): (&AskId, &mut Open)| {
            open.sent
                .take_if(|sent| *sent == Sent::With(job))
                .map(|_| *ask)
        };
        self.open.iter_mut().filter_map(recall).collect()
    }
}
