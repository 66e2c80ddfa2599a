//! Listening for changes: by `subscriptions/listen`, or on a legacy server by `resources/subscribe`
//! and the notifications that it sends unasked.

use super::call::{Owner, Stage};
use super::response::generously;
use super::{CallId, ClientState, Event, Phase, Request, Sender};
use crate::error::{Error, ErrorKind};
use crate::model::{Change, Filter, JsonObject, key, method};
use crate::prelude::*;
use crate::text::excerpt;
use crate::time::Instant;
use alloc::collections::{BTreeMap, BTreeSet};

#[derive(Default)]
pub(super) struct Listeners {
    by_call: BTreeMap<CallId, Listener>,
    /// The resources that the application subscribed to by hand.
    pub(super) subscribed: BTreeSet<String>,
    push: Push,
}

/// Whether a legacy server has a way to send what was not asked for. Over HTTP that is the GET stream.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Push {
    #[default]
    Open,
    Opening,
    #[cfg_attr(not(feature = "http"), expect(dead_code))]
    Absent,
}

#[derive(Default)]
struct Listener {
    filter: Filter,
    honoured: Filter,
    /// The subscriptions that a legacy server has yet to answer.
    pending: usize,
    /// The server of the current connection has taken it.
    established: bool,
    /// The application has been told so, on this connection or an earlier one.
    announced: bool,
}

impl Listeners {
    pub(super) fn contains(&self, call: CallId) -> bool {
        self.by_call.contains_key(&call)
    }

    pub(super) fn expect_push(&mut self, must_open: bool) {
        self.push = if must_open { Push::Opening } else { Push::Open };
    }

    fn watches(&self, uri: &String) -> bool {
        self.by_call.values().any(|listener| {
            listener
                .filter
                .resource_subscriptions
                .binary_search(uri)
                .is_ok()
        })
    }
}

impl ClientState {
    pub(super) fn is_established_listener(&self, sender: Sender) -> bool {
        matches!(sender, Sender::Call(call) if self.listeners.by_call.get(&call).is_some_and(|listener| listener.established))
    }

    pub(super) fn open_listener(&mut self, now: Instant, id: CallId) {
        let modern = self.is_modern();
        let (Some(call), Some(connection)) = (self.calls.get_mut(id), &self.connection) else {
            return;
        };
        let filter = call.request.options_mut().filter.clone();
        let listener = self.listeners.by_call.entry(id).or_default();
        let honoured = filter.offered_by(&connection.capabilities);
        let uris = if modern {
            Vec::new()
        } else {
            honoured.resource_subscriptions.clone()
        };
        *listener = Listener {
            filter,
            honoured,
            pending: uris.len(),
            established: false,
            announced: listener.announced,
        };
        if listener.announced {
            // Its clock was stopped, but the server has only so long to take it again.
            call.clock.idle = now + self.config.limits.call_timeout;
        }
        call.stage = Stage::Subscribed;
        self.arm(id);
        if modern {
            return self.send_request(id);
        }
        if self.listeners.push == Push::Opening {
            self.outgoing.push_back(super::Outgoing::OpenPush);
        }
        for uri in uris {
            self.start_for(now, Owner::Listener(id), Request::subscribe_resource(uri));
        }
        self.establish_if_subscribed(id);
    }

    /// A legacy server answered one of a listener's subscriptions.
    pub(super) fn subscribed(
        &mut self,
        now: Instant,
        id: CallId,
        uri: &str,
        failure: Option<Error>,
    ) {
        let subscribing = self
            .calls
            .get(id)
            .is_some_and(|call| call.stage == Stage::Subscribed);
        let Some(listener) = self.listeners.by_call.get_mut(&id).filter(|_| subscribing) else {
            return;
        };
        listener.pending = listener.pending.saturating_sub(1);
        match failure {
            Some(error) if error.kind() != ErrorKind::Rpc => return self.abandon(now, id, error),
            Some(error) => {
                listener
                    .honoured
                    .resource_subscriptions
                    .retain(|honoured| honoured != uri);
                self.advise(
                    Some(id),
                    format!("cannot subscribe to `{}`: {error}", excerpt(uri)),
                );
            }
            None => {}
        }
        self.establish_if_subscribed(id);
    }

    fn establish_if_subscribed(&mut self, id: CallId) {
        let push = self.listeners.push;
        let subscribing = self
            .calls
            .get(id)
            .is_some_and(|call| call.stage == Stage::Subscribed);
        if let Some(listener) = self.listeners.by_call.get(&id)
            && subscribing
            && listener.pending == 0
            && push != Push::Opening
        {
            self.establish(
                id,
                if push == Push::Open {
                    listener.honoured.clone()
                } else {
                    Filter::new()
                },
            );
        }
    }

    fn establish(&mut self, id: CallId, honoured: Filter) {
        let listener = self
            .listeners
            .by_call
            .get_mut(&id)
            .filter(|listener| !listener.established);
        let (Some(listener), Some(call)) = (listener, self.calls.get_mut(id)) else {
            return;
        };
        (call.clock.idle, call.clock.total, call.retries) = (Instant::NEVER, Instant::NEVER, 0);
        self.events.push_back(match listener.announced {
            true => Event::Change {
                call: id,
                change: Change::Unknown,
            },
            false => Event::Listening { call: id, honoured },
        });
        (listener.established, listener.announced) = (true, true);
        self.rearm(id);
    }

    /// Takes a notification that may concern listeners. Fails with what is wrong with it.
    pub(super) fn on_announcement(
        &mut self,
        method: &str,
        params: &JsonObject,
        origin: Option<CallId>,
    ) -> Result<(), String> {
        let tag = params
            .get("_meta")
            .and_then(|meta| meta.get(key::SUBSCRIPTION_ID));
        let tagged = tag
            .as_ref()
            .and_then(|tag| self.call_of(super::receive::own_id(tag.as_str())?));
        let addressee = tagged
            .or(origin)
            .filter(|call| self.listeners.contains(*call));
        let change = match method {
            method::TOOLS_CHANGED => Change::Tools,
            method::PROMPTS_CHANGED => Change::Prompts,
            method::RESOURCES_CHANGED => Change::Resources,
            method::RESOURCE_UPDATED => Change::Resource(
                params
                    .get("uri")
                    .and_then(|uri| uri.parse().ok())
                    .ok_or("it has no `uri`")?,
            ),
            method::ACKNOWLEDGED if self.is_modern() => {
                let (honoured, _) = generously(
                    params
                        .get("notifications")
                        .map_or("{}", |filter| filter.as_str()),
                )?;
                let is_sent = |id: &CallId| {
                    self.calls
                        .get(*id)
                        .is_some_and(|call| matches!(call.stage, Stage::Sent(_)))
                };
                let oldest = self
                    .listeners
                    .by_call
                    .iter()
                    .find(|(id, listener)| !listener.established && is_sent(id));
                if let Some(id) = addressee.or(oldest.filter(|_| tag.is_none()).map(|(id, _)| *id))
                {
                    self.establish(id, honoured);
                }
                return Ok(());
            }
            _ => return Ok(()),
        };
        self.cache.invalidate(&change);
        if change == Change::Tools {
            self.catalog.outdate();
        }
        // What is tagged for a listener that has ended is no one's.
        if addressee.is_some() || tag.is_none() {
            self.broadcast(&change, addressee);
        }
        Ok(())
    }

    fn broadcast(&mut self, change: &Change, only: Option<CallId>) {
        for (&call, listener) in &self.listeners.by_call {
            if only.is_none_or(|only| only == call) && listener.filter.admits(change) {
                self.events.push_back(Event::Change {
                    call,
                    change: change.clone(),
                });
            }
        }
    }

    /// A listener's call has ended: gives up the subscriptions that nobody else wants.
    pub(super) fn close_listener(&mut self, now: Instant, id: CallId) {
        let Some(listener) = self.listeners.by_call.remove(&id) else {
            return;
        };
        self.drop_helpers(now, id);
        if matches!(self.phase, Phase::Ready) && !self.is_modern() {
            for uri in listener.honoured.resource_subscriptions {
                if !self.listeners.subscribed.contains(&uri) {
                    self.start_for(now, Owner::Nobody, Request::unsubscribe_resource(uri));
                }
            }
        }
    }

    /// Lets a listener's subscriptions that are out run to their end unheeded, and drops the rest.
    fn drop_helpers(&mut self, now: Instant, listener: CallId) {
        for id in self
            .calls
            .keys_where(|call| call.owner == Owner::Listener(listener))
        {
            let Some(call) = self.calls.get_mut(id) else {
                continue;
            };
            call.owner = Owner::Nobody;
            if !matches!(call.stage, Stage::Sent(_)) {
                self.finish(now, id, Ok(super::Response::Empty));
            }
        }
    }

    /// Takes note of a call to unsubscribe, and says whether a listener still needs the subscription.
    pub(super) fn keeps_subscription(&mut self, id: CallId) -> bool {
        let Some(call) = self.calls.get(id).filter(|_| !self.is_modern()) else {
            return false;
        };
        self.listeners.subscribed.remove(&call.request.subject);
        self.listeners.watches(&call.request.subject)
    }

    /// The connection is gone, and with it all that the server knew of the listeners.
    pub(super) fn suspend_listeners(&mut self, now: Instant) {
        for id in self.listeners.by_call.keys().copied().collect::<Vec<_>>() {
            self.listeners
                .by_call
                .entry(id)
                .and_modify(|listener| listener.established = false);
            if let Some(call) = self
                .calls
                .get_mut(id)
                .filter(|call| call.stage == Stage::Subscribed)
            {
                call.stage = Stage::Queued;
            }
            self.drop_helpers(now, id);
        }
    }

    /// Subscribes again to what the application subscribed to by hand on an earlier connection.
    pub(super) fn restore_subscriptions(&mut self, now: Instant) {
        if !self.is_modern() {
            for uri in self.listeners.subscribed.clone() {
                self.start_for(now, Owner::Nobody, Request::subscribe_resource(uri));
            }
        }
    }
}

#[cfg(feature = "http")]
impl ClientState {
    pub(crate) fn set_push(&mut self, push: Push) {
        self.listeners.push = push;
        for id in self.listeners.by_call.keys().copied().collect::<Vec<_>>() {
            self.establish_if_subscribed(id);
        }
    }

    /// The GET stream is back, but could not be resumed.
    pub(crate) fn push_had_gap(&mut self) {
        self.identity_changed();
        self.broadcast(&Change::Unknown, None);
    }

    /// The GET stream is gone for good.
    pub(crate) fn push_lost(&mut self, now: Instant, why: &Error) {
        let established = self
            .listeners
            .by_call
            .iter()
            .filter(|(_, listener)| listener.announced)
            .map(|(id, _)| *id);
        for id in established.collect::<Vec<_>>() {
            self.abandon(now, id, why.clone());
        }
        self.set_push(Push::Absent);
    }
}
