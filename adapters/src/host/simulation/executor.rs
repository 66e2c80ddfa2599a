//! [`Simulation`]: polls a host and its connections, and moves the time when all of them wait.

use super::network::{Network, Process};
use super::report::Report;
use crate::client::{Builder, Kind, Target};
use crate::connection::FrameLink;
use crate::runtime::hosted::{self, Client, Hosted};
use crate::time::{ManualClock, Timer};
use futures_lite::FutureExt;
use futures_lite::future::{Boxed, BoxedLocal};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use sansmcp_core::simulation::{Scenario, SimulatedServer};
use sansmcp_core::{Instant, Result};
use std::cell::RefCell;
use std::fmt;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{Context, Poll};
use std::time::Duration;

/// How often tasks may be polled at one time, and how long one `run` may take, before it counts as a hang.
const MAX_POLLS: usize = 100_000;
const MAX_SPAN: Duration = Duration::from_secs(7 * 24 * 3600);

/// An executor, a clock and a network for hosted clients and groups whose servers are simulated. Clones share them.
///
/// While one exists, a panic on its thread prints its scenario's transcript.
#[derive(Clone)]
pub struct Simulation(Rc<Parts>);

struct Parts {
    clock: ManualClock,
    network: Network,
    tasks: RefCell<FuturesUnordered<BoxedLocal<()>>>,
    /// Spawned since `tasks` was last polled, perhaps by one of them.
    new_tasks: RefCell<Vec<BoxedLocal<()>>>,
    _report: Report,
}

struct SimulatedTime(ManualClock);

impl Timer for SimulatedTime {
    type Sleep = Boxed<()>;

    fn now(&self) -> Instant {
        self.0.now()
    }

    fn sleep(&self, span: Duration) -> Boxed<()> {
        let signal = self.0.timer(self.0.now() + span);
        Box::pin(async move { signal.fired().await })
    }
}

impl Simulation {
    /// Creates a simulation that starts at time 0.
    pub fn new(scenario: &Scenario) -> Self {
        Self(Rc::new(Parts {
            clock: ManualClock::new(),
            network: Network::default(),
            tasks: RefCell::default(),
            new_tasks: RefCell::default(),
            _report: Report::new(scenario),
        }))
    }

    /// Returns a target that acts like `server` in a subprocess, and is restarted when it dies. It serves one
    /// client at a time.
    pub fn subprocess(&self, server: &SimulatedServer) -> Target {
        let network = self.0.network.clone();
        let index = network.add(server);
        Target(Kind::Reopen(Arc::new(move |config, shared| {
            let process = Process::start(&network, index)?;
            let network = network.clone();
            let restart = Box::new(move || {
                let network = network.clone();
                async move { Process::start(&network, index) }.boxed()
            });
            Ok(Box::new(FrameLink::new(
                shared.start_time(),
                config,
                process,
                Some(restart),
            )))
        })))
    }

    /// Returns a URL that reaches `server` over simulated HTTP, with sessions, replicas and a load balancer.
    pub fn url(&self, server: &SimulatedServer) -> String {
        Network::url(self.0.network.add(server))
    }

    /// Gives a builder this simulation's clock and network, so that you can go on to add handlers. For a group,
    /// call this in the closure of `Group::run`.
    pub fn configure(&self, builder: Builder<Hosted>) -> hosted::Builder {
        let builder = builder
            .clock(&self.0.clock)
            .timer(SimulatedTime(self.0.clock.clone()));
        builder.http(self.0.network.clone())
    }

    /// Builds a client without handlers, and [spawns](Self::spawn) its connection.
    pub fn connect(&self, builder: Builder<Hosted>) -> Result<Client> {
        let (client, connection) = self.configure(builder).build()?;
        self.spawn(connection);
        Ok(client)
    }

    /// Adds a task that is polled during every [`run`](Self::run), such as a client's connection or a group's
    /// future.
    ///
    /// A task that holds a clone of this simulation keeps it alive until the task ends.
    pub fn spawn(&self, task: impl Future<Output = ()> + 'static) {
        self.0.new_tasks.borrow_mut().push(Box::pin(task));
    }

    /// The simulated time.
    pub fn now(&self) -> Instant {
        self.0.clock.now()
    }

    /// Ends once `span` has passed in simulated time. Your code must use this in place of a real timer.
    pub fn sleep(&self, span: Duration) -> impl Future<Output = ()> + Send + use<> {
        SimulatedTime(self.0.clock.clone()).sleep(span)
    }

    /// Runs `future` to completion. Whenever it and every task are waiting, the clock jumps to the next deadline.
    ///
    /// # Panics
    ///
    /// Panics if `future` hangs: it waits for something that will never happen, keeps waking itself, or takes a
    /// simulated week.
    pub fn run<T>(&self, future: impl Future<Output = T>) -> T {
        let is_woken = Arc::new(AtomicBool::new(false));
        let flag = is_woken.clone();
        let waker = waker_fn::waker_fn(move || flag.store(true, SeqCst));
        let cx = &mut Context::from_waker(&waker);
        let mut future = pin!(future);
        let start = self.now();
        let mut polls = 0;
        // A test may have changed a server since the last run.
        self.0.network.advance(start);
        loop {
            if let Poll::Ready(value) = future.as_mut().poll(cx) {
                return value;
            }
            self.poll_tasks(cx);
            polls += 1;
            assert!(
                polls < MAX_POLLS,
                "the host hangs: its tasks keep running, and no time passes"
            );
            if is_woken.swap(false, SeqCst) || !self.0.new_tasks.borrow().is_empty() {
                continue;
            }
            let now = self.now();
            if self.0.network.advance(now) {
                continue;
            }
            let next = self
                .0
                .network
                .next_time()
                .into_iter()
                .chain(self.0.clock.next_timer())
                .min();
            let Some(next) = next.filter(|next| *next - start <= MAX_SPAN) else {
                panic!(
                    "the host hangs: it waits for something that does not come, such as a real timer or real I/O; use `Simulation::sleep` to wait"
                );
            };
            self.0.clock.advance(next - now);
            self.0.network.advance(next);
            polls = 0;
        }
    }

    fn poll_tasks(&self, cx: &mut Context<'_>) {
        let tasks = &mut *self.0.tasks.borrow_mut();
        tasks.extend(self.0.new_tasks.take());
        while let Poll::Ready(Some(())) = tasks.poll_next_unpin(cx) {}
    }
}

impl fmt::Debug for Simulation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Simulation")
            .field("now", &self.now())
            .finish_non_exhaustive()
    }
}
