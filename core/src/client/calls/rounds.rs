//! The rounds in which a server wants input before it gives a result.
//!
//! 2026-07-28, "Multi Round-Trip Requests": the request is sent again with the answers and the
//! server's `requestState`. 2025-11-25, Elicitation, "URL Elicitation Required Error", is the same
//! for pages to visit, but its answers stay with the client.

use crate::client::config::Limits;
use crate::client::event::InputRequest;
use crate::error::{Error, ErrorKind, Result, RpcError};
use crate::json::decode::{Decode, generously};
use crate::model::{ElicitAction, ElicitResult, Json, JsonObject, method};
use crate::prelude::*;
use crate::text::excerpt;
use crate::time::backoff;
use alloc::collections::BTreeSet;
use core::time::Duration;

/// The waits between rounds in which the server asks nothing and only wants to be called again.
const FIRST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Rounds {
    /// The rounds that asked something, and those since that asked nothing.
    asking: usize,
    waiting: u32,
    open: usize,
    responses: JsonObject,
    /// The server's `requestState`, to be echoed as it is.
    state: Option<Json>,
    /// The -32042 that the current round comes from.
    url_error: Option<Error>,
    /// The `elicitationId`s of the pages that the person has been asked to visit.
    offered: BTreeSet<String>,
}

#[derive(Debug)]
pub(super) enum Round {
    Ask(Vec<InputRequest>),
    /// There is nothing to ask: send the request again after this. Only the deadline ends these.
    Wait(Duration),
}

impl Rounds {
    /// `members` are those of an `input_required` result.
    pub(super) fn on_input_required(
        &mut self,
        mut members: JsonObject,
        limits: &Limits,
    ) -> Result<Round> {
        let mut take = |key| members.remove(key).filter(|value| !value.is_null());
        let state = take("requestState");
        let requests = take("inputRequests")
            .map(|requests| decode::<JsonObject>(&requests, limits))
            .transpose();
        let requests = requests
            .map_err(|error| error.context("`inputRequests`"))?
            .unwrap_or_default();
        match &state {
            None if requests.is_empty() => Err(Error::protocol(
                "the server requires input, but does not say what",
            )),
            Some(state) if !state.as_str().starts_with('"') => {
                Err(Error::protocol("`requestState` is not a string"))
            }
            _ => {
                let round = self.ask(&requests, limits);
                self.state = state;
                round
            }
        }
    }

    /// Begins a round for the entries of an `inputRequests`.
    pub(super) fn ask(&mut self, requests: &JsonObject, limits: &Limits) -> Result<Round> {
        let read = |(key, request): (&str, &Json)| InputRequest {
            key: key.into(),
            method: request
                .get("method")
                .and_then(|method| method.parse().ok())
                .unwrap_or_default(),
            params: request.get("params").unwrap_or_default(),
        };
        self.begin(requests.iter().map(read), limits)
    }

    /// Takes a -32042. `None` if it names no pages, and so is an error like any other.
    pub(super) fn on_url_required(
        &mut self,
        error: &Error,
        limits: &Limits,
    ) -> Option<Result<Round>> {
        let pages: Vec<Json> =
            decode(&error.rpc()?.data.as_ref()?.get("elicitations")?, limits).ok()?;
        let text = |page: &Json, key| page.get(key)?.parse::<String>().ok();
        if pages.is_empty()
            || pages
                .iter()
                .any(|page| text(page, "mode").as_deref() != Some("url"))
        {
            return None;
        }
        // A page that comes again is one that the person has not finished with.
        let requests = pages.into_iter().filter_map(|params| {
            let key = text(&params, "elicitationId")
                .or_else(|| text(&params, "url"))
                .unwrap_or_default();
            self.offered.insert(key.clone()).then(|| InputRequest {
                key,
                method: method::ELICIT.into(),
                params,
            })
        });
        let requests: Vec<_> = requests
            .take(limits.open_questions.saturating_add(1))
            .collect();
        let round = self.begin(requests.into_iter(), limits);
        self.url_error = Some(error.clone());
        Some(round)
    }

    fn begin(
        &mut self,
        requests: impl Iterator<Item = InputRequest>,
        limits: &Limits,
    ) -> Result<Round> {
        // One too many is enough for the round to be refused.
        let requests: Vec<_> = requests
            .take(limits.open_questions.saturating_add(1))
            .collect();
        self.responses = JsonObject::new();
        self.state = None;
        self.url_error = None;
        self.open = requests.len();
        if requests.is_empty() {
            self.waiting = self.waiting.saturating_add(1);
            return Ok(Round::Wait(
                backoff(FIRST_PAUSE, self.waiting).min(LONGEST_PAUSE),
            ));
        }
        self.asking += 1;
        self.waiting = 0;
        match self.asking <= limits.input_rounds {
            true => Ok(Round::Ask(requests)),
            false => Err(Error::limit(
                "the server keeps asking for input",
                "input_rounds",
                limits.input_rounds,
            )),
        }
    }

    /// Says whether that was the last answer of the round.
    pub(super) fn on_answer(
        &mut self,
        key: String,
        answer: Result<Json, RpcError>,
    ) -> Result<bool> {
        let is_consent = |answer: &Json| {
            answer
                .parse()
                .is_ok_and(|it: ElicitResult| it.action == ElicitAction::Accept)
        };
        match (&self.url_error, answer) {
            (Some(_), Ok(answer)) if is_consent(&answer) => {}
            (Some(error), _) => return Err(error.clone()),
            (None, Ok(answer)) => self.responses.insert(key, answer),
            (None, Err(refusal)) => {
                let why = format!(
                    "cannot answer the server's question `{}`: {}",
                    excerpt(key),
                    excerpt(refusal.message)
                );
                return Err(Error::new(ErrorKind::Unanswered, why));
            }
        }
        self.open -= 1;
        Ok(self.open == 0)
    }

    /// Whether the request depends on input, so that its result is not for the cache.
    pub(super) fn have_begun(&self) -> bool {
        self.asking > 0 || self.waiting > 0
    }

    pub(super) fn responses(&self) -> Option<&JsonObject> {
        Some(&self.responses).filter(|responses| !responses.is_empty())
    }

    pub(super) fn state(&self) -> Option<&Json> {
        self.state.as_ref()
    }

    /// The error to end with if the person does not finish with the pages in time.
    pub(super) fn url_error(&self) -> Option<&Error> {
        self.url_error.as_ref()
    }

    pub(super) fn has_offered(&self, elicitation: &str) -> bool {
        self.url_error.is_some() && self.offered.contains(elicitation)
    }
}

fn decode<T: Decode>(json: &Json, limits: &Limits) -> Result<T> {
    Ok(generously(json.as_str(), limits.entries)?.0)
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    fn input_required(rounds: &mut Rounds, members: Value) -> Result<Round> {
        let limits = Limits {
            input_rounds: 1,
            ..Limits::default()
        };
        rounds.on_input_required(Json::from(members).parse().unwrap(), &limits)
    }

    fn url_required(rounds: &mut Rounds, mode: &str) -> Option<Round> {
        let data = Some(json!({"elicitations": [{"mode": mode, "elicitationId": "e"}]}).into());
        let error = RpcError {
            data,
            ..RpcError::new(-32042, "visit")
        }
        .into();
        rounds
            .on_url_required(&error, &Limits::default())
            .map(Result::unwrap)
    }

    #[test]
    fn rounds_that_ask_nothing_back_off_and_only_the_others_are_capped() {
        let mut rounds = Rounds::default();
        for pause in [25, 50, 100, 200, 400, 800, 1000, 1000] {
            let round = input_required(&mut rounds, json!({"requestState": "s"})).unwrap();
            assert!(matches!(round, Round::Wait(wait) if wait.as_millis() == pause));
        }
        assert_eq!(rounds.state().unwrap().as_str(), r#""s""#);
        let asking = || json!({"inputRequests": {"a": {"method": "roots/list"}}});
        assert!(
            matches!(input_required(&mut rounds, asking()), Ok(Round::Ask(_)))
                && rounds.state().is_none()
        );
        assert_eq!(
            input_required(&mut rounds, asking()).unwrap_err().kind(),
            ErrorKind::Limit
        );
    }

    #[test]
    fn a_page_is_offered_once_and_the_consent_is_not_sent() {
        let mut rounds = Rounds::default();
        assert!(url_required(&mut rounds, "form").is_none());
        assert!(matches!(
            url_required(&mut rounds, "url"),
            Some(Round::Ask(_))
        ));
        assert!(
            rounds
                .on_answer("e".into(), Ok(Json::of(&ElicitResult::consent())))
                .unwrap()
        );
        assert!(matches!(
            url_required(&mut rounds, "url"),
            Some(Round::Wait(_))
        ));
        assert!(rounds.responses().is_none() && rounds.has_offered("e"));
    }

    #[test]
    fn a_page_that_is_declined_gives_the_servers_error() {
        let mut rounds = Rounds::default();
        url_required(&mut rounds, "url");
        let error = rounds
            .on_answer("e".into(), Ok(Json::of(&ElicitResult::decline())))
            .unwrap_err();
        assert_eq!(error.rpc().unwrap().code, -32042);
    }
}
