//! HTTP/1.1 by ureq-proto on async sockets: one task, and no thread, for each exchange under way.

use super::connection::{Connection, Router};
use super::executor::spawn;
use crate::driver::{Driver, Stack, Stacked};
use crate::net::{self, KeepAlive, Net, Origin, Pool};
use crate::sync::lock;
use sansmcp_core::http::{Bytes, End, ExchangeId, types};
use sansmcp_core::{CallId, Result};
use smol::future::yield_now;
use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex};
use ureq_proto::BodyMode;
use ureq_proto::client::state::{RecvBody, RecvResponse};
use ureq_proto::client::{Call, RecvBodyResult, RecvResponseResult, SendRequestResult};

/// Small, since thousands of exchanges may be open. It grows for a long head or a busy body.
const FIRST_BUFFER: usize = 4 << 10;

pub(super) fn stack(net: Net) -> Stacked {
    (
        Arc::new(Tasks {
            router: Router::new(net),
            pool: Pool::default(),
            active: Mutex::default(),
        }),
        None,
    )
}

struct Tasks {
    router: Router,
    pool: Pool<Lane>,
    /// Dropping a task closes its connection.
    active: Mutex<BTreeMap<ExchangeId, smol::Task<()>>>,
}

struct Lane {
    connection: Connection,
    keep_alive: KeepAlive,
    /// What has been read, up to `filled`.
    input: Vec<u8>,
    filled: usize,
    /// A request on its way out, or a piece of a body on its way in.
    scratch: Vec<u8>,
}

/// What is yet to be reported of a response. The end is reported with it, in one step.
#[derive(Default)]
struct Unreported {
    head: Option<types::Response<()>>,
    body: usize,
}

impl Stack for Tasks {
    fn send(
        self: Arc<Self>,
        driver: &Arc<Driver>,
        exchange: ExchangeId,
        request: types::Request<Bytes>,
        _: Option<CallId>,
    ) -> Result<()> {
        let mut active = lock(&self.active);
        active.insert(
            exchange,
            spawn(driver, self.clone().run(driver.clone(), exchange, request)),
        );
        Ok(())
    }

    fn abort(&self, exchange: ExchangeId) {
        lock(&self.active).remove(&exchange);
    }

    fn shut_down(&self) {
        self.pool.close();
    }
}

impl Tasks {
    async fn run(
        self: Arc<Self>,
        driver: Arc<Driver>,
        exchange: ExchangeId,
        request: types::Request<Bytes>,
    ) {
        let origin = Origin::of(request.uri());
        let lane = match self.pool.take(&origin, |lane| {
            net::is_idle(lane.connection.socket().get_ref())
        }) {
            Some(lane) => Ok(lane),
            None => Box::pin(self.router.connect(&driver.workers, request.uri().clone()))
                .await
                .map(Lane::new),
        };
        let report = |unreported: &mut Unreported, scratch: &[u8], end: Option<End>| {
            let Unreported { head, body } = std::mem::take(unreported);
            driver.on_http(|machine, now| {
                head.into_iter()
                    .for_each(|head| machine.handle_head(now, exchange, head));
                machine.handle_body(now, exchange, &scratch[..body]);
                end.into_iter()
                    .for_each(|end| machine.handle_end(now, exchange, end));
            });
        };
        let mut unreported = Unreported::default();
        let (end, body) = match lane {
            Err(error) => (net::failure(error, false), Vec::new()),
            Ok(mut lane) => {
                let outcome = lane
                    .exchange(request, &mut unreported, |unreported, scratch| {
                        report(unreported, scratch, None)
                    })
                    .await;
                let body = lane.scratch[..unreported.body].to_vec();
                // The connection is put back first, so that whoever is woken finds it.
                if matches!(outcome, Ok(true)) && lane.filled == 0 {
                    self.pool.put(origin, lane.keep_alive, lane);
                }
                (
                    outcome.map_or_else(|error| net::failure(error, true), |_| End::Complete),
                    body,
                )
            }
        };
        lock(&self.active)
            .remove(&exchange)
            .into_iter()
            .for_each(smol::Task::detach);
        report(&mut unreported, &body, Some(end));
    }
}

impl Lane {
    fn new(connection: Connection) -> Self {
        Self {
            connection,
            keep_alive: KeepAlive::default(),
            input: vec![0; FIRST_BUFFER],
            filled: 0,
            scratch: vec![0; FIRST_BUFFER],
        }
    }

    /// Returns whether the connection may be used again.
    async fn exchange(
        &mut self,
        request: types::Request<Bytes>,
        unreported: &mut Unreported,
        report: impl Fn(&mut Unreported, &[u8]),
    ) -> io::Result<bool> {
        let mut call = self.send(request).await?;
        unreported.head = loop {
            let (used, head) = call
                .try_response(&self.input[..self.filled], false)
                .map_err(io::Error::other)?;
            self.consume(used);
            if let Some(head) = head {
                self.keep_alive = KeepAlive::of(head.headers());
                break Some(head);
            }
            if used == 0 && !self.fill().await? {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        };
        match call.proceed() {
            Some(RecvResponseResult::RecvBody(call)) => {
                self.read_body(call, unreported, report).await
            }
            Some(RecvResponseResult::Cleanup(call)) => Ok(!call.must_close_connection()),
            _ => Ok(false),
        }
    }

    async fn send(&mut self, request: types::Request<Bytes>) -> io::Result<Call<RecvResponse>> {
        let (mut head, body) = request.into_parts();
        if !body.is_empty() {
            head.headers
                .insert(types::header::CONTENT_LENGTH, body.len().into());
        }
        let mut bytes = vec![0; net::head_bytes(&head)];
        let mut call = Call::new(types::Request::from_parts(head, ()))
            .map_err(io::Error::other)?
            .proceed();
        let mut written = 0;
        while !call.can_proceed() {
            written += call
                .write(&mut bytes[written..])
                .map_err(io::Error::other)?;
        }
        bytes.truncate(written);
        self.connection.address(&mut bytes);
        let (early, late) = body.split_at(body.len().min(net::HEAD_BYTES));
        bytes.extend_from_slice(early);
        // A server may refuse a request before it has read it all. What it says then is what counts,
        // so a failure to write is left for the read to find.
        if self.connection.write_all(&bytes).await.is_ok() {
            let _ = self.connection.write_all(late).await;
        }
        match call.proceed().map_err(io::Error::other)? {
            Some(SendRequestResult::SendBody(mut call)) => {
                call.consume_direct_write(body.len())
                    .map_err(io::Error::other)?;
                call.proceed()
            }
            Some(SendRequestResult::RecvResponse(call)) => Some(call),
            _ => None,
        }
        .ok_or_else(|| io::Error::other("the request cannot be written"))
    }

    async fn read_body(
        &mut self,
        mut call: Call<RecvBody>,
        unreported: &mut Unreported,
        report: impl Fn(&mut Unreported, &[u8]),
    ) -> io::Result<bool> {
        let ends_with_connection = matches!(call.body_mode(), BodyMode::CloseDelimited);
        while ends_with_connection || !call.can_proceed() {
            let output = &mut self.scratch[unreported.body..];
            let (used, made) = call
                .read(&self.input[..self.filled], output)
                .map_err(io::Error::other)?;
            self.consume(used);
            unreported.body += made;
            if used > 0 {
                continue;
            }
            let starved = unreported.body < self.scratch.len();
            report(unreported, &self.scratch);
            // A server that never pauses must not starve the timers.
            yield_now().await;
            if starved && !self.fill().await? {
                let whole = ends_with_connection || call.is_ended_chunked();
                return if whole {
                    Ok(false)
                } else {
                    Err(io::ErrorKind::UnexpectedEof.into())
                };
            }
        }
        Ok(
            matches!(call.proceed(), Some(RecvBodyResult::Cleanup(call)) if !call.must_close_connection()),
        )
    }

    fn consume(&mut self, count: usize) {
        self.input.copy_within(count..self.filled, 0);
        self.filled -= count;
    }

    /// Reads more; false at the end of the stream.
    async fn fill(&mut self) -> io::Result<bool> {
        if self.filled == self.input.len() {
            return Err(io::Error::other("the head of the response is too large"));
        }
        let count = match self.connection.read(&mut self.input[self.filled..]).await {
            // Many servers end TLS without saying so.
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => 0,
            outcome => outcome?,
        };
        self.filled += count;
        if self.filled == self.input.len() && self.filled < net::HEAD_BYTES {
            self.input.resize(4 * self.filled, 0);
            self.scratch.resize(4 * self.filled, 0);
        }
        Ok(count > 0)
    }
}
