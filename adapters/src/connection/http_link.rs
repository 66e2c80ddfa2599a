//! Joins an `HttpState` to an [`Http`] client.

use super::chores::Chores;
use super::command::Command;
use super::jobs::{Job, Spawn};
use super::link::{Link, Machine, impl_machine};
use super::shared::Shared;
use crate::error::caused_by;
use crate::sync::lock;
use crate::time::Now;
use crate::transport::http::{Http, HttpError, ResponsePart, ResponseQueue, ResponseSink};
use futures_lite::StreamExt;
use futures_util::future::{AbortHandle, Abortable};
use futures_util::stream::FuturesUnordered;
use sansmcp_core::Instant;
use sansmcp_core::http::types::Request;
use sansmcp_core::http::{Bytes, End, ExchangeId, HttpState, Transmit};
use sansmcp_core::internal::IdMap;
use std::sync::Arc;
use std::task::{Context, Poll};

impl_machine!(HttpState);

pub(crate) fn http_link<H: Http>(
    machine: HttpState,
    client: Arc<H>,
    shared: Arc<Shared>,
) -> impl Link + use<H> {
    let exchange = move |request, mut sink: ResponseSink| {
        let client = client.clone();
        async move {
            let outcome = match client.exchange(request, &mut sink).await {
                // A request that got a response was sent, whatever its client says.
                Err(HttpError::Unsent(error)) if sink.has_head => Err(HttpError::Broken(error)),
                outcome => outcome,
            };
            sink.push(ResponsePart::End(outcome));
        }
    };
    HttpLink {
        machine,
        exchange: Some(exchange),
        running: FuturesUnordered::new(),
        aborts: IdMap::default(),
        responses: ResponseQueue::default(),
        chores: Chores::default(),
        shared,
    }
}

/// `E` makes the future `F` of one exchange. They are parameters since the future of [`Http::exchange`] has no name.
struct HttpLink<E, F> {
    machine: HttpState,
    /// It holds the client, and is dropped on closing, along with the idle connections.
    exchange: Option<E>,
    running: FuturesUnordered<Abortable<F>>,
    aborts: IdMap<ExchangeId, AbortHandle>,
    responses: ResponseQueue,
    chores: Chores,
    shared: Arc<Shared>,
}

impl<E, F> HttpLink<E, F>
where
    E: Fn(Request<Bytes>, ResponseSink) -> F,
    F: Future<Output = ()>,
{
    /// Does what the machine asks. Returns true if an exchange was started.
    fn transmit(&mut self, now: Instant, spawn: &mut Spawn) -> bool {
        let mut has_started = false;
        while let Some(transmit) = self.machine.poll_transmit() {
            match transmit {
                Transmit::Request {
                    exchange, request, ..
                } => {
                    self.start_exchange(exchange, request);
                    has_started = true;
                }
                // This wakes `running`, which then drops the future.
                Transmit::Abort(exchange) => self
                    .aborts
                    .remove(exchange)
                    .iter()
                    .for_each(AbortHandle::abort),
                Transmit::Chore(id, chore) => {
                    let job = self.chores.job(self.shared.clone(), id, chore);
                    if let Err(error) = spawn(Job::Chore(job)) {
                        self.machine.handle_chore(now, id, Err(error));
                    }
                }
                _ => {}
            }
        }
        has_started
    }

    fn start_exchange(&mut self, id: ExchangeId, request: Request<Bytes>) {
        let Some(exchange) = &self.exchange else {
            return;
        };
        let sink = ResponseSink {
            exchange: id,
            has_head: false,
            queue: self.responses.clone(),
        };
        let (abort, registration) = AbortHandle::new_pair();
        self.aborts.push(id, abort);
        self.running
            .push(Abortable::new(exchange(request, sink), registration));
    }

    /// Polls the exchanges that were woken, and gives the machine what they have received.
    fn receive(&mut self, cx: &mut Context<'_>, now: Instant) {
        // They write to `responses` as they are polled.
        while let Poll::Ready(Some(_)) = self.running.poll_next(cx) {}
        for (exchange, part) in lock(&self.responses).drain(..) {
            match part {
                ResponsePart::Head(head) => self.machine.handle_head(now, exchange, head),
                ResponsePart::Body(bytes) => self.machine.handle_body(now, exchange, &bytes),
                ResponsePart::End(outcome) => {
                    self.aborts.remove(exchange);
                    self.machine.handle_end(now, exchange, end(outcome));
                }
            }
        }
    }
}

impl<E, F> Link for HttpLink<E, F>
where
    E: Fn(Request<Bytes>, ResponseSink) -> F,
    F: Future<Output = ()>,
{
    fn machine(&mut self) -> &mut dyn Machine {
        &mut self.machine
    }

    fn handle_command(&mut self, now: Instant, command: Command) {
        match command {
            Command::ChoreDone(chore, outcome) => self.machine.handle_chore(now, chore, outcome),
            command => self.machine.handle_command(now, command),
        }
    }

    fn poll_io(&mut self, cx: &mut Context<'_>, now: Now, spawn: &mut Spawn) {
        self.transmit(now.machine, spawn);
        self.receive(cx, now.machine);
        // A new exchange waits for the next poll. A loop here would never end with a server that is always ready.
        if self.transmit(now.machine, spawn) {
            cx.waker().wake_by_ref();
        }
    }

    fn finish_closing(&mut self) -> Option<sansmcp_core::Result<()>> {
        self.running.clear();
        self.exchange = None;
        self.chores = Chores::default();
        Some(Ok(()))
    }
}

fn end(outcome: Result<(), HttpError>) -> End {
    match outcome {
        Ok(()) => End::Complete,
        Err(HttpError::Unsent(error)) => End::Unsent(caused_by("cannot connect", error)),
        Err(HttpError::Broken(error)) => End::Broken(caused_by("the connection broke", error)),
    }
}
