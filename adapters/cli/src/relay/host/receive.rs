//! What comes from the host.

use super::batches::BatchId;
use super::job::{Addressee, Job, Standing, takes_input};
use super::{Effect, Host, key_of};
use crate::relay::message::{Message, internal, invalid, member, members, raw};
use crate::relay::terms::Terms;
use sansmcp::model::{Json, JsonObject, RpcError};

const MAX_JOBS: usize = 4096;

impl Host {
    pub fn receive(&mut self, line: &[u8]) {
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
        match serde_json::from_slice::<Json>(line) {
            _ if line.trim_ascii().is_empty() => {}
            Err(why) => self.refuse_line(RpcError::new(RpcError::PARSE_ERROR, why.to_string())),
            Ok(json) => match json.parse::<Vec<Json>>() {
                Ok(all) if !all.is_empty() => {
                    let batch = Some(self.batches.begin(all.len()));
                    all.iter()
                        .for_each(|one| self.on_message(Message::read(one), batch));
                }
                _ => self.on_message(Message::read(&json), None),
            },
        }
        self.put_questions();
    }

    pub fn refuse_line(&mut self, why: RpcError) {
        let (id, batch) = (raw(()), None);
        self.respond(Addressee { id, batch }, Some(Err(why)));
    }

    fn on_message(&mut self, message: Message, batch: Option<BatchId>) {
        let refusal = |why| Some(Err(RpcError::new(RpcError::INVALID_REQUEST, why)));
        let (id, outcome) = match message {
            Message::Invalid(id, why) => (id, refusal(why)),
            Message::Request(id, ..) if self.awaited.contains_key(&key_of(&id)) => {
                (id, refusal("a request with this id is under way"))
            }
            Message::Request(id, method, params) => {
                let to = Addressee {
                    id: id.clone(),
                    batch,
                };
                match self.on_request(to, &method, params).transpose() {
                    None => return,
                    outcome => (id, outcome),
                }
            }
            Message::Notification(method, params) => {
                self.on_notification(method, params);
                (raw(()), None)
            }
            Message::Response(id, outcome) => {
                let ask = id.parse().ok().and_then(|ask| self.questions.close(ask));
                self.effects
                    .extend(ask.map(|ask| Effect::Answer(ask, outcome)));
                (id, None)
            }
        };
        self.respond(Addressee { id, batch }, outcome);
    }

    /// Gives the result, if it takes no job.
    fn on_request(
        &mut self,
        to: Addressee,
        method: &str,
        mut params: JsonObject,
    ) -> Result<Option<Json>, RpcError> {
        let mut meta = params.remove("_meta").map(members).unwrap_or_default();
        let terms = match (Terms::take(&mut meta)?, method) {
            (Some(modern), _) => modern,
            (None, "ping") => return Ok(Some(Json::default())),
            (None, "initialize") => Terms::of_initialize(&params),
            (None, _) => self.handshake.clone().ok_or_else(|| {
                invalid("begin with `initialize`, or name the protocol version in `_meta`")
            })?,
        };
        let mut job = Job::new(method, terms, Standing::Awaited(to));
        job.subject = member(&params, "name").or_else(|| member(&params, "uri"));
        job.progress_token = meta
            .remove("progressToken")
            .filter(|token| !token.is_null());
        if job.terms.version.is_modern() {
            if let Some(state) =
                member::<String>(&params, "requestState").filter(|_| takes_input(method))
            {
                let answers = member(&params, "inputResponses").unwrap_or_default();
                return self.resume(job, &state, &answers).map(|()| None);
            }
        } else if let "resources/subscribe" | "resources/unsubscribe" = method {
            let is_same =
                |old: &Job| old.method == "resources/subscribe" && old.subject == job.subject;
            match (self.find(is_same), method) {
                (None, "resources/subscribe") => {}
                (old, _) => {
                    old.filter(|_| method == "resources/unsubscribe")
                        .into_iter()
                        .for_each(|old| self.end(old));
                    return Ok(Some(Json::default()));
                }
            }
        }
        if self.jobs.len() >= MAX_JOBS {
            return Err(internal(format!("over {MAX_JOBS} requests are under way")));
        }
        let work = job.work(params, meta)?;
        if let "initialize" | "logging/setLevel" = method {
            self.handshake = Some(job.terms.clone());
        }
        self.start(job, work);
        Ok(None)
    }

    fn on_notification(&mut self, method: String, params: JsonObject) {
        match &*method {
            "notifications/initialized" => self.is_initialized = true,
            "notifications/cancelled" => {
                let id = params.get("requestId").map(key_of);
                if let Some(&job) = id.and_then(|id| self.awaited.get(&id)) {
                    self.cancel(job);
                }
            }
            // Its token is of a question, which the server knows by another.
            "notifications/progress" => {}
            _ => self.effects.push_back(Effect::Notify(method, params)),
        }
    }
}
