//! A flow's view of the world: each `await` here is one step that the machine's host takes.

use super::config::{Environment, OAuth};
use super::guard::{denied, moved, shown};
use crate::error::{Error, ErrorKind, Result};
use crate::prelude::*;
use crate::web::{AGENT, Chore, Outcome, Step};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use bytes::Bytes;
use core::future::poll_fn;
use core::mem;
use core::task::Poll;
use core::time::Duration;
use http::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_TYPE, USER_AGENT};
use std::sync::{Mutex, MutexGuard, PoisonError};
use url::Url;

pub(super) const MAX_REDIRECTS: usize = 3;

pub(super) type Response = http::Response<Vec<u8>>;

pub(super) struct Host {
    pub(super) server: Url,
    pub(super) config: OAuth,
    /// Never contended: it only lets the flow and its machine share this.
    shared: Mutex<Shared>,
}

struct Shared {
    environment: Box<dyn Environment>,
    step: Option<Step>,
    outcome: Option<Outcome>,
    notes: Vec<String>,
    locked: bool,
    /// A code or a refresh token has gone out, and what comes for it is yet to be stored.
    is_spending: bool,
    /// A person signs in on another device, so the time of a request is theirs.
    is_polling: bool,
    /// The issuer that the configured credentials have gone to.
    issuer: Option<String>,
    /// What the store held when it was last read, and what should have replaced that but could not be saved.
    loaded: Option<String>,
    unsaved: Option<String>,
}

/// A GET, or a POST of a body with its media type.
pub(super) fn request(
    url: &Url,
    body: Option<(&'static str, String)>,
) -> Result<http::Request<Bytes>> {
    let request = http::Request::get(url.as_str())
        .header(ACCEPT, "application/json")
        .header(ACCEPT_ENCODING, "identity")
        .header(USER_AGENT, AGENT);
    match body {
        Some((kind, body)) => request
            .method("POST")
            .header(CONTENT_TYPE, kind)
            .body(body.into()),
        None => request.body(Bytes::new()),
    }
    .map_err(|error| denied(format!("cannot make a request to {}: {error}", shown(url))))
}

impl Host {
    pub(super) fn new(server: Url, config: OAuth, environment: Box<dyn Environment>) -> Self {
        let issuer = config.issuer.clone();
        let shared = Shared {
            environment,
            step: None,
            outcome: None,
            notes: Vec::new(),
            locked: false,
            is_spending: false,
            is_polling: false,
            issuer,
            loaded: None,
            unsaved: None,
        };
        Self {
            server,
            config,
            shared: Mutex::new(shared),
        }
    }

    /// That of the sign-in in the store.
    pub(super) fn key(&self) -> String {
        self.config.key_at(&self.server)
    }

    fn shared(&self) -> MutexGuard<'_, Shared> {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn take_step(&self) -> Option<Step> {
        self.shared().step.take()
    }

    pub(super) fn deliver(&self, outcome: Outcome) {
        self.shared().outcome = Some(outcome);
    }

    /// Gives the flow's notes.
    pub(super) fn end_flow(&self) -> Vec<String> {
        let mut shared = self.shared();
        shared.locked = false;
        shared.is_spending = false;
        shared.is_polling = false;
        mem::take(&mut shared.notes)
    }

    pub(super) fn is_spending(&self) -> bool {
        self.shared().is_spending
    }

    pub(super) fn set_spending(&self, is_spending: bool) {
        self.shared().is_spending = is_spending;
    }

    pub(super) fn note(&self, note: String) {
        self.shared().notes.push(note);
    }

    /// The newest document. One that could not be saved counts for as long as the store does not change.
    pub(super) fn newest(&self, loaded: Option<String>) -> Option<String> {
        let mut shared = self.shared();
        if shared.loaded != loaded {
            shared.loaded = loaded;
            shared.unsaved = None;
        }
        shared.unsaved.clone().or(shared.loaded.clone())
    }

    /// What the store holds, unless that is outdated already.
    pub(super) fn at_stake(&self) -> Option<String> {
        let shared = self.shared();
        shared.loaded.clone().filter(|_| shared.unsaved.is_none())
    }

    pub(super) fn set_unsaved(&self, document: Option<String>) {
        self.shared().unsaved = document;
    }

    pub(super) fn bound_issuer(&self) -> Option<String> {
        self.shared().issuer.clone()
    }

    pub(super) fn bind_issuer(&self, issuer: &str) {
        self.shared().issuer.get_or_insert_with(|| issuer.into());
    }

    pub(super) fn unix_time(&self) -> u64 {
        self.shared().environment.unix_time()
    }

    /// 256 random bits, as text that is safe in a URL.
    pub(super) fn random(&self) -> Result<String> {
        let mut bytes = [0; 32];
        self.shared().environment.fill_random(&mut bytes)?;
        Ok(URL_SAFE_NO_PAD.encode(bytes))
    }

    async fn take(&self, step: Step) -> Outcome {
        self.shared().step = Some(step);
        poll_fn(|_| {
            self.shared()
                .outcome
                .take()
                .map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }

    pub(super) async fn fetch(&self, request: http::Request<Bytes>) -> Result<Response> {
        let place = request
            .uri()
            .authority()
            .map(ToString::to_string)
            .unwrap_or_default();
        let step = match self.shared().is_polling {
            true => Step::Poll(Box::new(request)),
            false => Step::Fetch(Box::new(request)),
        };
        let error = match self.take(step).await {
            Outcome::Fetched(Ok(response)) => return Ok(response),
            Outcome::Fetched(Err(error)) | Outcome::Done(Err(error)) => error,
            Outcome::Done(Ok(_)) => Error::protocol("no response"),
        };
        Err(error.with_kind(ErrorKind::Transport).context(place))
    }

    /// Waits for a person on another device. The flow's later requests are polls.
    pub(super) async fn pause(&self, span: Duration) {
        self.shared().is_polling = true;
        self.take(Step::Pause(span)).await;
    }

    /// Posts what `write` makes for a URL, and follows 307 and 308 within the origin. `url` is left at the last.
    pub(super) async fn post(
        &self,
        url: &mut Url,
        write: impl Fn(&Url) -> Result<http::Request<Bytes>>,
    ) -> Result<Response> {
        for _ in 0..=MAX_REDIRECTS {
            let response = self.fetch(write(url)?).await?;
            match moved(url, &response)? {
                Some(to) => *url = to,
                None => return Ok(response),
            }
        }
        Err(denied(format!(
            "too many redirects, the last to {}",
            shown(url)
        )))
    }

    pub(super) async fn chore(&self, chore: Chore) -> Result<Option<String>> {
        self.shared().locked |= matches!(chore, Chore::Load { lock: true, .. });
        let step = match chore {
            Chore::Browse { .. } => Step::Person(chore, self.config.sign_in_timeout),
            _ => Step::Chore(chore),
        };
        match self.take(step).await {
            Outcome::Done(result) => result,
            Outcome::Fetched(_) => Ok(None),
        }
    }

    /// Lets go of the store's lock, which must not be held while a person is waited for.
    pub(super) async fn unlock(&self) {
        if mem::take(&mut self.shared().locked) {
            let key = self.key();
            drop(self.chore(Chore::Load { key, lock: false }).await);
        }
    }

    /// Does a chore that must give something; `what` names that.
    pub(super) async fn get(&self, chore: Chore, what: &str) -> Result<String> {
        let given = self
            .chore(chore)
            .await
            .and_then(|given| given.ok_or_else(|| denied("none was given")));
        given.map_err(|error| error.with_kind(ErrorKind::Unauthorized).context(what))
    }
}
