//! Who listens for which changes, and what the server must be told for that.
//!
//! A modern server takes a listener by `subscriptions/listen`, and acknowledges what it honours
//! (2026-07-28, "Subscriptions"). A legacy one takes `resources/subscribe` for each resource, and
//! announces changes to its lists unasked. In both eras, a listener that the server has nothing
//! for stays open, with nothing honoured.

use super::event::{CallId, Event};
use super::link::{Cause, Failure, PushStatus};
use crate::error::{Error, ErrorKind, RpcError};
use crate::id_map::IdMap;
use crate::model::{Change, Filter, ServerCapabilities};
use crate::prelude::*;
use crate::text::excerpt;
use alloc::collections::{BTreeSet, VecDeque};

#[derive(Default)]
pub(super) struct Listeners {
    by_call: IdMap<CallId, Listener>,
    /// The listener of each call that subscribes for one.
    subscribing: IdMap<CallId, CallId>,
    /// The resources that the application subscribed to by hand.
    subscribed: BTreeSet<String>,
    push: Push,
    effects: VecDeque<Effect>,
}

/// Whether a legacy server has a way to send what was not asked for.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Push {
    #[default]
    Open,
    Opening,
    GivenUp,
    Absent,
}

struct Listener {
    filter: Filter,
    /// What the server's capabilities promise of it.
    offered: Filter,
    state: State,
    /// The application has been told that it listens, on this connection or an earlier one.
    is_announced: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    /// A modern server has yet to acknowledge it.
    Requested,
    Acknowledged,
    /// A legacy server has yet to answer so many subscriptions.
    Subscribing(usize),
    Subscribed,
    /// It waits for the next connection.
    Suspended,
}

#[derive(Debug)]
pub(super) enum Effect {
    /// Subscribe to this resource, and name the call that does so to [`Listeners::on_subscribing`].
    Subscribe {
        uri: String,
        listener: Option<CallId>,
    },
    Unsubscribe(String),
    OpenPush,
    /// The server has taken this listener.
    Established(CallId),
    Lost(CallId, Error),
    Event(Event),
    Advice(CallId, String),
}

impl Listeners {
    /// A revision is agreed. `awaits_push` says that its changes need a stream that is yet to open.
    pub(super) fn on_agreed(&mut self, awaits_push: bool) {
        self.push = if awaits_push {
            Push::Opening
        } else {
            Push::Open
        };
    }

    /// Subscribes again to what the application subscribed to by hand on an earlier connection.
    pub(super) fn restore_subscriptions(&mut self) {
        let restore = |uri: &String| Effect::Subscribe {
            uri: uri.clone(),
            listener: None,
        };
        self.effects.extend(self.subscribed.iter().map(restore));
    }

    /// Opens a listener, for the first time or on a new connection.
    pub(super) fn open(
        &mut self,
        call: CallId,
        filter: Filter,
        server: &ServerCapabilities,
        is_modern: bool,
    ) {
        let offered = filter.offered_by(server);
        let uris = &offered.resource_subscriptions;
        let state = if is_modern {
            State::Requested
        } else {
            State::Subscribing(uris.len())
        };
        if !is_modern {
            self.effects
                .extend(uris.iter().map(|uri| Effect::Subscribe {
                    uri: uri.clone(),
                    listener: Some(call),
                }));
            if self.push == Push::GivenUp {
                self.push = Push::Opening;
                self.effects.push_back(Effect::OpenPush);
            }
        }
        let earlier = self.by_call.remove(call);
        let listener = Listener {
            filter,
            offered,
            state,
            is_announced: earlier.is_some_and(|listener| listener.is_announced),
        };
        self.by_call.push(call, listener);
        self.establish_if_subscribed(call);
    }

    pub(super) fn contains(&self, call: CallId) -> bool {
        self.by_call.get(call).is_some()
    }

    pub(super) fn on_subscribing(&mut self, call: CallId, listener: CallId) {
        self.subscribing.push(call, listener);
    }

    /// A call that subscribed to `uri` for a listener has ended.
    pub(super) fn on_subscribed(&mut self, call: CallId, uri: &str, failure: Option<Error>) {
        let Some(id) = self.subscribing.remove(call) else {
            return;
        };
        let Some(Listener {
            state: State::Subscribing(left),
            offered,
            ..
        }) = self.by_call.get_mut(id)
        else {
            return;
        };
        *left = left.saturating_sub(1);
        match failure {
            Some(error) if error.kind() != ErrorKind::Rpc => {
                return self.effects.push_back(Effect::Lost(id, error));
            }
            Some(error) => {
                offered
                    .resource_subscriptions
                    .retain(|offered| offered != uri);
                self.effects.push_back(Effect::Advice(
                    id,
                    format!("cannot subscribe to `{}`: {error}", excerpt(uri)),
                ));
            }
            None => {}
        }
        self.establish_if_subscribed(id);
    }

    /// Takes an acknowledgment. One that names no listener is for the oldest that waits.
    pub(super) fn on_acknowledged(&mut self, call: Option<CallId>, honoured: Filter) {
        let found = self.by_call.iter().find(|(id, listener)| {
            listener.state == State::Requested && call.is_none_or(|call| call == *id)
        });
        if let Some((id, _)) = found {
            self.establish(id, State::Acknowledged, honoured);
        }
    }

    /// Takes the failure of a modern listener's request. Says whether that only means that the
    /// server has nothing to listen to, so that the listener stays.
    pub(super) fn on_failure(&mut self, call: CallId, failure: &Failure) -> bool {
        let Some(listener) = self.by_call.get_mut(call) else {
            return false;
        };
        let has_nothing = listener.state == State::Requested
            && failure.cause == Cause::Rejected
            && !failure.is_modern()
            && (listener.offered.is_empty() || failure.code() == Some(RpcError::METHOD_NOT_FOUND));
        listener.state = State::Suspended;
        if has_nothing {
            self.establish(call, State::Acknowledged, Filter::new());
        }
        has_nothing
    }

    /// Tells those who listen for `change`, or only `addressee`.
    pub(super) fn broadcast(&mut self, change: &Change, addressee: Option<CallId>) {
        for (call, listener) in self.by_call.iter() {
            if addressee.is_none_or(|only| only == call) && listener.filter.admits(change) {
                self.effects.push_back(Effect::Event(Event::Change {
                    call,
                    change: change.clone(),
                }));
            }
        }
    }

    #[cfg_attr(not(feature = "http"), allow(dead_code))]
    pub(super) fn on_push(&mut self, status: PushStatus) {
        let (push, why) = match status {
            PushStatus::Open => (Push::Open, None),
            PushStatus::Reopened => {
                self.broadcast(&Change::Unknown, None);
                (Push::Open, None)
            }
            PushStatus::GivenUp(why) => (Push::GivenUp, Some(why)),
            PushStatus::Absent(why) => (Push::Absent, Some(why)),
        };
        self.push = push;
        let listeners: Vec<_> = self
            .by_call
            .iter()
            .map(|(id, listener)| (id, listener.is_announced))
            .collect();
        for (id, is_announced) in listeners {
            match why.as_ref().filter(|_| is_announced) {
                Some(why) => self.effects.push_back(Effect::Lost(id, why.clone())),
                None => self.establish_if_subscribed(id),
            }
        }
    }

    /// The connection is gone, and with it all the subscriptions.
    pub(super) fn on_disconnect(&mut self) {
        self.subscribing = IdMap::default();
        for listener in self.by_call.values_mut() {
            if matches!(listener.state, State::Subscribing(_) | State::Subscribed) {
                listener.state = State::Suspended;
            }
        }
    }

    /// A listener's call has ended.
    pub(super) fn close(&mut self, call: CallId) {
        let Some(listener) = self.by_call.remove(call) else {
            return;
        };
        if matches!(listener.state, State::Subscribing(_) | State::Subscribed) {
            for uri in listener.offered.resource_subscriptions {
                if !self.subscribed.contains(&uri) && !self.watches(&uri) {
                    self.effects.push_back(Effect::Unsubscribe(uri));
                }
            }
        }
    }

    /// The application has subscribed by hand.
    pub(super) fn remember(&mut self, uri: String) {
        self.subscribed.insert(uri);
    }

    /// The application unsubscribes by hand. Says whether a listener still needs the subscription.
    pub(super) fn forget(&mut self, uri: &String) -> bool {
        self.subscribed.remove(uri);
        self.watches(uri)
    }

    #[inline]
    pub(super) fn poll_effect(&mut self) -> Option<Effect> {
        self.effects.pop_front()
    }

    fn watches(&self, uri: &String) -> bool {
        // `Request::listen` has sorted them.
        self.by_call.iter().any(|(_, listener)| {
            listener
                .filter
                .resource_subscriptions
                .binary_search(uri)
                .is_ok()
        })
    }

    fn establish_if_subscribed(&mut self, call: CallId) {
        let Some(listener) = self
            .by_call
            .get(call)
            .filter(|listener| listener.state == State::Subscribing(0))
        else {
            return;
        };
        match self.push {
            Push::Opening => {}
            Push::Open => self.establish(call, State::Subscribed, listener.offered.clone()),
            Push::GivenUp | Push::Absent => self.establish(call, State::Subscribed, Filter::new()),
        }
    }

    fn establish(&mut self, call: CallId, state: State, honoured: Filter) {
        let Some(listener) = self.by_call.get_mut(call) else {
            return;
        };
        let event = match listener.is_announced {
            true => Event::Change {
                call,
                change: Change::Unknown,
            },
            false => Event::Listening { call, honoured },
        };
        listener.state = state;
        listener.is_announced = true;
        self.effects.push_back(Effect::Established(call));
        self.effects.push_back(Effect::Event(event));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::Fate;

    const CALL: CallId = CallId(1);

    fn opened(capabilities: &str, is_modern: bool, awaits_push: bool) -> Listeners {
        let mut listeners = Listeners::default();
        listeners.on_agreed(awaits_push);
        listeners.open(
            CALL,
            Filter::new().tools(),
            &serde_json::from_str(capabilities).unwrap(),
            is_modern,
        );
        listeners
    }

    fn honoured(listeners: &mut Listeners) -> Option<Filter> {
        core::iter::from_fn(|| listeners.poll_effect()).find_map(|effect| match effect {
            Effect::Event(Event::Listening { honoured, .. }) => Some(honoured),
            _ => None,
        })
    }

    fn rejection(code: i64) -> Failure {
        Failure::new(
            RpcError::new(code, "no").into(),
            Fate::Answered,
            Cause::Rejected,
        )
    }

    #[test]
    fn a_server_with_nothing_to_announce_honours_nothing_in_both_eras() {
        assert_eq!(
            honoured(&mut opened("{}", false, false)),
            Some(Filter::new())
        );
        let mut modern = opened("{}", true, false);
        assert!(modern.on_failure(CALL, &rejection(RpcError::INVALID_PARAMS)));
        assert_eq!(honoured(&mut modern), Some(Filter::new()));
    }

    #[test]
    fn the_error_of_a_server_that_has_something_is_an_error() {
        let mut modern = opened(r#"{"tools":{"listChanged":true}}"#, true, false);
        assert!(!modern.on_failure(CALL, &rejection(RpcError::INTERNAL_ERROR)));
    }

    #[test]
    fn a_listener_waits_for_the_stream_and_has_one_that_was_given_up_tried_again() {
        let mut listeners = opened(r#"{"tools":{"listChanged":true}}"#, false, true);
        assert_eq!(honoured(&mut listeners), None);
        listeners.on_push(PushStatus::Open);
        assert_eq!(honoured(&mut listeners), Some(Filter::new().tools()));
        listeners.on_push(PushStatus::GivenUp(Error::protocol("reset")));
        assert!(matches!(
            listeners.poll_effect(),
            Some(Effect::Lost(CALL, _))
        ));
        listeners.open(
            CallId(2),
            Filter::new(),
            &ServerCapabilities::default(),
            false,
        );
        assert!(matches!(listeners.poll_effect(), Some(Effect::OpenPush)));
    }
}
