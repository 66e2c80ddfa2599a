//! HTTP through ureq: one agent, with one connection, for each exchange under way.
//!
//! A caller makes its own exchange if a connection is ready. Connecting cannot be interrupted and
//! a slow body should not tie the caller to it, so those are left to a thread.

use super::connection::agent;
use super::socket::Control;
use crate::driver::{Assist, Driver, Stack, Stacked};
use crate::net::{self, KeepAlive, Net, Pool};
use crate::sync::lock;
use sansmcp_core::http::{Bytes, End, ExchangeId, types};
use sansmcp_core::{CallId, Result};
use std::io::{self, Read};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

pub(super) fn stack(net: Net) -> Stacked {
    let lanes = Arc::new(Lanes {
        net: Arc::new(net),
        pool: Pool::default(),
        books: Mutex::default(),
    });
    (lanes.clone(), Some(lanes))
}

struct Lanes {
    net: Arc<Net>,
    pool: Pool<Lane>,
    books: Mutex<Books>,
}

#[derive(Default)]
struct Books {
    active: std::collections::BTreeMap<ExchangeId, Arc<Control>>,
    /// The exchanges that their callers are about to make.
    reserved: Vec<(CallId, Job, types::Request<Bytes>)>,
}

struct Lane {
    agent: ureq::Agent,
    control: Arc<Control>,
    buffer: Box<[u8]>,
}

struct Job {
    exchange: ExchangeId,
    origin: net::Origin,
    keep_alive: KeepAlive,
    lane: Lane,
}

impl Stack for Lanes {
    fn send(
        self: Arc<Self>,
        driver: &Arc<Driver>,
        exchange: ExchangeId,
        request: types::Request<Bytes>,
        volunteer: Option<CallId>,
    ) -> Result<()> {
        let origin = net::Origin::of(request.uri());
        let ready = self.pool.take(&origin, |lane| lane.control.is_open());
        let volunteer = volunteer.filter(|_| ready.is_some());
        let lane = ready.unwrap_or_else(|| {
            let control = Arc::<Control>::default();
            Lane {
                agent: agent(self.net.clone(), control.clone()),
                control,
                buffer: vec![0; 16 << 10].into(),
            }
        });
        let mut books = lock(&self.books);
        books.active.insert(exchange, lane.control.clone());
        let job = Job {
            exchange,
            origin,
            keep_alive: KeepAlive::default(),
            lane,
        };
        if let Some(call) = volunteer {
            books.reserved.push((call, job, request));
            return Ok(());
        }
        drop(books);
        let (lanes, own) = (self.clone(), driver.clone());
        let spawned = driver
            .workers
            .thread("http", move || lanes.run(&own, job, request, false));
        spawned.map(drop).inspect_err(|_| self.abort(exchange))
    }

    fn abort(&self, exchange: ExchangeId) {
        if let Some(control) = lock(&self.books).active.remove(&exchange) {
            control.abort();
        }
    }

    fn shut_down(&self) {
        self.pool.close();
    }
}

impl Assist for Lanes {
    fn assist(self: Arc<Self>, driver: &Arc<Driver>, call: CallId) {
        let mut books = lock(&self.books);
        if let Some(position) = books
            .reserved
            .iter()
            .position(|(reserved, ..)| *reserved == call)
        {
            let (_, job, request) = books.reserved.swap_remove(position);
            drop(books);
            self.run(driver, job, request, true);
        }
    }
}

impl Lanes {
    fn run(
        self: Arc<Self>,
        driver: &Arc<Driver>,
        mut job: Job,
        request: types::Request<Bytes>,
        by_caller: bool,
    ) {
        let Lane { agent, control, .. } = &job.lane;
        control.sent.store(false, SeqCst);
        control.impatient.store(false, SeqCst);
        let (head, body) = request.into_parts();
        control.head_bytes.store(net::head_bytes(&head), SeqCst);
        let response = match body.is_empty() {
            true => agent.run(types::Request::from_parts(head, ())),
            false => agent.run(types::Request::from_parts(head, &body[..])),
        };
        match response {
            Ok(response) => {
                let (head, body) = response.into_parts();
                job.keep_alive = KeepAlive::of(&head.headers);
                driver.on_http(|machine, now| {
                    machine.handle_head(now, job.exchange, types::Response::from_parts(head, ()))
                });
                self.read_body(driver, job, body.into_reader(), by_caller);
            }
            Err(error) => {
                let end = net::failure(error.into_io(), control.sent.load(SeqCst));
                self.finish(driver, job, end);
            }
        }
    }

    fn read_body(
        self: Arc<Self>,
        driver: &Arc<Driver>,
        mut job: Job,
        mut body: ureq::BodyReader<'static>,
        by_caller: bool,
    ) {
        job.lane.control.impatient.store(by_caller, SeqCst);
        let (exchange, buffer) = (job.exchange, &mut job.lane.buffer);
        let end = loop {
            match body.read(buffer) {
                Ok(0) => break End::Complete,
                Ok(count) => driver
                    .on_http(|machine, now| machine.handle_body(now, exchange, &buffer[..count])),
                Err(error) if by_caller && error.kind() == io::ErrorKind::WouldBlock => {
                    let (lanes, own) = (self.clone(), driver.clone());
                    if let Err(error) = driver
                        .workers
                        .thread("http", move || lanes.read_body(&own, job, body, false))
                    {
                        self.abort(exchange);
                        driver.on_http(|machine, now| {
                            machine.handle_end(now, exchange, End::Broken(error))
                        });
                    }
                    return;
                }
                Err(error) => break net::failure(error, true),
            }
        };
        self.finish(driver, job, end);
    }

    /// The connection is put back first, so that whoever is woken finds it.
    fn finish(&self, driver: &Arc<Driver>, job: Job, end: End) {
        if lock(&self.books).active.remove(&job.exchange).is_some() {
            if matches!(end, End::Complete) {
                self.pool.put(job.origin, job.keep_alive, job.lane);
            }
            driver.on_http(|machine, now| machine.handle_end(now, job.exchange, end));
        }
    }
}
