//! What the blocking and the smol client share: a connection on async-io's timers, whose handlers
//! and observers have threads of their own, so that one which blocks holds up nobody.

use crate::client::{Kind, Settings, Target};
use crate::connection::link::Link;
use crate::connection::{Command, ConnectionTask, Job, Shared, Spawn};
use crate::driver::Driver;
use crate::error::caused_by;
use crate::time::{Clock, start_reactor};
use crate::transport::server::{self, Serve};
use async_io::Timer;
use futures_lite::future::{Boxed, block_on};
use sansmcp_core::Result;
use std::sync::Arc;
use std::{mem, thread};

/// How a runtime reaches a URL.
pub(super) trait HttpRuntime {
    #[cfg(feature = "http")]
    fn http_link(
        machine: sansmcp_core::http::HttpState,
        settings: &mut Settings,
        shared: &Arc<Shared>,
    ) -> Result<Box<dyn Link + Send>>;
}

/// Opens the target. Also gives the future that runs the connection, which the caller spawns.
pub(super) fn launch<R: HttpRuntime>(mut settings: Settings) -> Result<(Arc<Shared>, Boxed<()>)> {
    let observers = mem::take(&mut settings.observers);
    let shared = settings.make_shared(observers.queue());
    settings.handlers.declare(&mut settings.config);
    let link = open::<R>(&mut settings, &shared)?;
    start_reactor().map_err(|error| caused_by("cannot start async-io", error))?;

    let spawn = jobs_on_threads(&mut settings, &shared);
    let connection = ConnectionTask::new(link, Timer::after, shared.clone(), spawn, settings.sink);
    let background = run_on_clock(&shared.driver, Box::pin(connection), &shared);
    if shared.observations.has_observers() {
        let own = shared.clone();
        shared.threads.spawn(move || {
            own.observations
                .thread
                .get_or_init(|| thread::current().id());
            let caught_up = |call| own.send(Command::CaughtUp(call));
            block_on(observers.run(&own.observations, caught_up));
        })?;
    }
    Ok((shared, background))
}

#[cfg_attr(not(feature = "http"), allow(clippy::extra_unused_type_parameters))]
fn open<R: HttpRuntime>(
    settings: &mut Settings,
    shared: &Arc<Shared>,
) -> Result<Box<dyn Link + Send>> {
    let config = mem::take(&mut settings.config);
    match mem::replace(&mut settings.target.0, Kind::Hosted) {
        #[cfg(feature = "http")]
        Kind::Url(remote) => {
            let endpoint = settings
                .endpoint
                .take_endpoint(&remote.url, remote.headers)?;
            settings.network.set_server(endpoint.uri());
            let machine = sansmcp_core::http::HttpState::new(shared.start_time(), config, endpoint);
            R::http_link(machine, settings, shared)
        }
        Kind::Server(open) => {
            let (channel, server) = open(settings.reveal_errors);
            serve_on_a_thread(server, shared)?;
            Target::from(channel).0.open(config, shared)
        }
        other => other.open(config, shared),
    }
}

/// There, a tool that blocks cannot hold up the client's timeouts.
fn serve_on_a_thread(server: Box<dyn Serve + Send>, shared: &Shared) -> Result<()> {
    let clock = Clock::new(Timer::after, shared.manual_clock.clone());
    let serving = run_on_clock(
        &Arc::default(),
        Box::pin(server::run(server, clock)),
        shared,
    );
    shared.threads.spawn(|| block_on(serving))
}

/// Gives `task` to `driver`, and lets a manual clock poll it too.
fn run_on_clock(driver: &Arc<Driver>, task: Boxed<()>, shared: &Shared) -> Boxed<()> {
    if let Some(clock) = &shared.manual_clock {
        clock.attach(driver);
    }
    Box::pin(driver.install(task))
}

fn jobs_on_threads(settings: &mut Settings, shared: &Shared) -> Spawn {
    let threads = shared.threads.clone();
    let handlers = Arc::new(mem::take(&mut settings.handlers));
    #[cfg(feature = "http")]
    let performers = mem::take(&mut settings.endpoint.performers);
    Box::new(move |job| match job {
        Job::Question(job) => {
            let handlers = handlers.clone();
            threads.spawn(move || block_on(job.run(&handlers)))
        }
        #[cfg(feature = "http")]
        Job::Chore(job) => {
            let perform = performers.of(&job);
            job.run_on_a_thread(perform)
        }
    })
}
