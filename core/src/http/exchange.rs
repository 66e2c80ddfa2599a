//! The books of the exchanges that are under way.

use super::streams::Cursor;
use super::{Bytes, End, HttpState, Transmit};
use crate::error::{Error, ErrorKind};
use crate::prelude::*;
use crate::time::Instant;
use sse_core::SseDecoder;

/// Names one HTTP request and its response. Later ones compare greater.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ExchangeId(pub(super) u64);

/// Why an exchange is made.
#[derive(Clone, PartialEq, Eq)]
pub(super) enum Purpose {
    /// It carries the JSON-RPC request with this id.
    Request(u64),
    /// It fetches the rest of that request's stream.
    Resume(u64),
    /// It carries a notification with its method, or a response.
    Notice(Option<Cow<'static, str>>),
    /// The GET stream, for what a legacy server sends unasked.
    Push,
    /// The one stream of the HTTP+SSE transport.
    OldStream,
    /// It ends the session.
    Farewell,
    /// It is a step towards a token.
    SignIn,
}

impl Purpose {
    pub(super) fn request(&self) -> Option<u64> {
        match self {
            Self::Request(id) | Self::Resume(id) => Some(*id),
            _ => None,
        }
    }
}

/// Something to be sent, which may take several exchanges.
pub(super) struct Errand {
    pub(super) purpose: Purpose,
    pub(super) body: Bytes,
    /// Where it was redirected to.
    pub(super) uri: Option<Box<http::Uri>>,
    pub(super) cursor: Cursor,
    pub(super) redirects: u8,
    /// How often it has been refused for its token.
    pub(super) refusals: u8,
}

impl Errand {
    pub(super) fn new(purpose: Purpose, body: Vec<u8>) -> Self {
        Self {
            purpose,
            body: body.into(),
            uri: None,
            cursor: Cursor::default(),
            redirects: 0,
            refusals: 0,
        }
    }
}

pub(super) struct Exchange {
    pub(super) errand: Errand,
    /// The number of the session whose id it bore.
    pub(super) session: Option<u32>,
    /// The number of the token that it bore.
    pub(super) token: u32,
    pub(super) deadline: Instant,
    pub(super) head: Option<http::Response<()>>,
    pub(super) body: Body,
}

pub(super) enum Body {
    Whole(Vec<u8>),
    /// It is declared as a stream of events, and its first byte will tell.
    Declared,
    Events(Box<SseDecoder>),
    /// Its response has come. The rest is read only to keep the connection.
    Spent,
}

impl Exchange {
    pub(super) fn delays_close(&self) -> bool {
        matches!(
            self.errand.purpose,
            Purpose::Notice(_) | Purpose::Request(_) | Purpose::Farewell
        ) && !matches!(self.body, Body::Spent)
    }
}

impl HttpState {
    /// Enters an exchange in the books and hands it to the host.
    pub(super) fn begin(
        &mut self,
        errand: Errand,
        request: http::Request<Bytes>,
        session: Option<u32>,
        deadline: Instant,
    ) -> ExchangeId {
        self.exchanges_begun += 1;
        let id = ExchangeId(self.exchanges_begun);
        let call = errand.purpose.request().and_then(|request| {
            self.by_request.insert(request, id);
            self.client.call_of(request)
        });
        self.notices_out += usize::from(matches!(errand.purpose, Purpose::Notice(_)));
        let (token, body) = (self.credentials.number(), Body::Whole(Vec::new()));
        self.exchanges.push(
            id,
            Exchange {
                errand,
                session,
                token,
                deadline: Instant::NEVER,
                head: None,
                body,
            },
        );
        self.limit(id, deadline);
        self.transmits.push_back(Transmit::Request {
            exchange: id,
            call,
            request,
        });
        id
    }

    /// Gives an exchange no longer than until `deadline`.
    pub(super) fn limit(&mut self, id: ExchangeId, deadline: Instant) {
        if let Some(exchange) = self
            .exchanges
            .get_mut(id)
            .filter(|exchange| deadline < exchange.deadline)
        {
            self.deadlines.remove(&(exchange.deadline, id));
            self.deadlines.insert((deadline, id));
            exchange.deadline = deadline;
        }
    }

    /// Takes an exchange off the books. The only place that does.
    pub(super) fn retire(&mut self, id: ExchangeId) -> Option<Exchange> {
        let exchange = self.exchanges.remove(id)?;
        if exchange.deadline != Instant::NEVER {
            self.deadlines.remove(&(exchange.deadline, id));
        }
        if let Some(request) = exchange.errand.purpose.request() {
            self.by_request.remove(&request);
        } else if let Purpose::Notice(_) = exchange.errand.purpose {
            self.notices_out -= 1;
            self.stirred = true;
        }
        Some(exchange)
    }

    pub(super) fn abort(&mut self, id: ExchangeId) -> Option<Exchange> {
        let exchange = self.retire(id)?;
        self.transmits.push_back(Transmit::Abort(id));
        Some(exchange)
    }

    /// Stops an exchange, and makes what can be made of it so far.
    pub(super) fn cut(&mut self, now: Instant, id: ExchangeId, why: Error) {
        if let Some(exchange) = self.abort(id) {
            self.conclude(now, exchange, End::Broken(why));
        }
    }

    pub(super) fn expire(&mut self, now: Instant, id: ExchangeId) {
        self.cut(
            now,
            id,
            Error::new(ErrorKind::Timeout, "the server did not answer in time"),
        );
    }

    /// No response to this JSON-RPC request is wanted any more.
    pub(super) fn abandon(&mut self, request: u64) {
        match self.by_request.get(&request) {
            Some(&exchange) => drop(self.abort(exchange)),
            None => {
                self.held
                    .retain(|errand| errand.purpose.request() != Some(request));
                self.streams.forget(request);
            }
        }
    }
}
