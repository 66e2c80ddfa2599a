//! [`ReplayState`]: a client, joined to the player of a recording.

use super::file::Recording;
use super::player::{Effect, Player};
use crate::client::link::Channel;
use crate::client::transcript::{essence, listen_params};
use crate::client::{
    Answer, AskId, CallId, ClientState, Config, Connection, Event, Request, Status, Transmit,
};
use crate::error::{Result, RpcError};
use crate::model::{Json, method};
use crate::time::Instant;
use crate::wire::RequestId;
use crate::wire::read::{self, Found};
use alloc::collections::BTreeMap;
use alloc::sync::Arc;
use core::fmt;
use serde::Serialize;

/// A [`ClientState`] whose server is a recording, so that it has no frames to send or receive. It has the same
/// methods otherwise.
pub struct ReplayState {
    client: ClientState,
    player: Player,
    /// The call that made each request of the exchange that is being played.
    calls: BTreeMap<RequestId, CallId>,
}

#[allow(missing_docs, reason = "they are those of `ClientState`")]
impl ReplayState {
    pub fn new(now: Instant, config: Config, recording: Arc<Recording>) -> Self {
        let mut replay = Self {
            client: ClientState::replaying(now, config, recording.handshake.was_http),
            player: Player::new(recording),
            calls: BTreeMap::new(),
        };
        replay.settle(now);
        replay.player.on_connected();
        replay.settle(now);
        replay
    }

    pub fn start(&mut self, now: Instant, request: Request) -> CallId {
        let is_legacy = self
            .connection()
            .is_some_and(|agreed| !agreed.protocol_version.is_modern());
        let filter = request.listens_for().filter(|_| is_legacy);
        let call = self.client.start(now, request);
        self.settle(now);
        if let Some(filter) = filter {
            self.player
                .on_request(None, method::LISTEN, &listen_params(&filter));
            self.settle(now);
        }
        call
    }

    pub fn cancel(&mut self, now: Instant, call: CallId) {
        self.client.cancel(now, call);
        self.settle(now);
    }

    pub fn answer(&mut self, now: Instant, ask: AskId, answer: Result<Answer, RpcError>) {
        self.client.answer(now, ask, answer);
        self.settle(now);
    }

    pub fn notify(&mut self, now: Instant, method: &str, params: impl Serialize) -> Result<()> {
        self.client.notify(now, method, params)?;
        self.settle(now);
        Ok(())
    }

    pub fn notify_roots_changed(&mut self, now: Instant) {
        self.client.notify_roots_changed(now);
        self.settle(now);
    }

    pub fn close(&mut self, now: Instant) {
        self.client.close(now);
        self.settle(now);
    }

    pub fn handle_timeout(&mut self, now: Instant) {
        self.client.handle_timeout(now);
        self.settle(now);
    }

    pub fn connection(&self) -> Option<&Connection> {
        self.client.connection()
    }

    pub fn status(&self) -> Status {
        self.client.status()
    }

    pub fn poll_event(&mut self) -> Option<Event> {
        self.client.poll_event()
    }

    pub fn poll_timeout(&self) -> Option<Instant> {
        self.client.poll_timeout()
    }

    /// The server has its whole say before it hears what the client makes of it, as a real one would.
    fn settle(&mut self, now: Instant) {
        loop {
            match self.player.poll_effect() {
                Some(Effect::Frame(frame, during)) => {
                    let channel = during.map_or(Channel::Shared, Channel::Reply);
                    self.client.handle_frame_in(now, &frame, channel);
                }
                Some(Effect::Fail(request, error, fate)) => {
                    if let Some(call) = self
                        .client
                        .call_of(request)
                        .or(self.calls.get(&request).copied())
                    {
                        self.client.fail(now, call, error, fate);
                    }
                }
                None => match self.client.poll_transmit() {
                    Some(Transmit::Frame(frame)) => {
                        read::read(&frame, 1, &mut |found| self.hand_over(found))
                    }
                    Some(_) => {}
                    None => return self.calls.clear(),
                },
            }
        }
    }

    fn hand_over(&mut self, found: Found<'_>) {
        match found {
            Found::Request(read::Request {
                id: Some(id),
                method,
                params,
                ..
            }) => {
                let Some(id) = RequestId::parse(id) else {
                    return;
                };
                match self.client.call_of(id) {
                    Some(call) => {
                        self.calls.insert(id, call);
                        self.player.on_request(Some(id), &method, &essence(params));
                    }
                    None => self.player.on_opening(id, &method),
                }
            }
            Found::Response(read::Response {
                id: Some(id),
                outcome,
                ..
            }) => {
                let answer = outcome.ok().and_then(|answer| answer.parse::<Json>().ok());
                self.player.on_answer(id, answer.as_ref());
            }
            _ => {}
        }
    }
}

impl fmt::Debug for ReplayState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ReplayState").field(&self.client).finish()
    }
}
