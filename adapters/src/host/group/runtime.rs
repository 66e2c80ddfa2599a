//! How each flavor runs a group's servers.

use super::server_task::ServerTask;
use crate::client::{Builder, Flavor};
use crate::error::invalid;
use crate::runtime::hosted::{self, Hosted};
use crate::time::Clock;
use sansmcp_core::Result;

/// A flavor that a group can have. The blocking one runs each server on a thread, smol as a task, and
/// the hosted one inside [`Group::run`](super::Group::run).
pub trait Runtime: Flavor + Sized {
    /// Runs the server, or gives it back for the host to run.
    #[doc(hidden)]
    fn spawn(task: ServerTask, builder: Builder<Self>) -> Option<(ServerTask, Builder<Self>)>;
}

/// Gives a copy of `original` for each connection, or the thing itself once if it cannot be copied.
fn copies<T>(original: T, try_clone: fn(&T) -> Option<T>) -> impl FnMut() -> Result<T> {
    let mut original = Some(original);
    move || {
        let next = original
            .as_ref()
            .and_then(try_clone)
            .or_else(|| original.take());
        next.ok_or_else(|| invalid("this server can be connected to only once"))
    }
}

#[cfg(not(target_family = "wasm"))]
mod native {
    use super::*;
    use crate::client::{Client, Settings};
    use crate::error::caused_by;
    use crate::runtime::blocking::{self, Blocking};
    use crate::time::start_reactor;

    /// The future that runs a server on async-io's timers, unless those cannot be started.
    fn prepare<F: Flavor>(
        mut task: ServerTask,
        mut settings: Settings,
        start: fn(Settings) -> Result<Client<F>>,
    ) -> Option<impl Future<Output = ()> + Send> {
        if let Err(why) = start_reactor() {
            task.fail(caused_by("cannot start async-io", why));
            return None;
        }
        task.configure(&mut settings, |settings, config| {
            settings.handlers.declare(config)
        });
        let clock = Clock::new(async_io::Timer::after, settings.clock.clone());
        let mut next = copies(settings, Settings::try_clone);
        // Such a client runs its own connection.
        Some(task.run(clock, move || Ok((start(next()?)?, std::future::ready(())))))
    }

    impl Runtime for Blocking {
        fn spawn(task: ServerTask, builder: Builder<Self>) -> Option<(ServerTask, Builder<Self>)> {
            let running = prepare(task, builder.settings, blocking::start)?;
            let thread = std::thread::Builder::new().name("sansmcp-group".into());
            // If the thread cannot start, the task is dropped, and its member says so.
            drop(thread.spawn(|| futures_lite::future::block_on(running)));
            None
        }
    }

    #[cfg(feature = "smol")]
    impl Runtime for crate::runtime::smol::Async {
        fn spawn(task: ServerTask, builder: Builder<Self>) -> Option<(ServerTask, Builder<Self>)> {
            smol::spawn(prepare(
                task,
                builder.settings,
                crate::runtime::smol::start,
            )?)
            .detach();
            None
        }
    }
}

impl Runtime for Hosted {
    fn spawn(task: ServerTask, builder: Builder<Self>) -> Option<(ServerTask, Builder<Self>)> {
        Some((task, builder))
    }
}

/// The future that runs a hosted server.
pub(super) fn host(
    mut task: ServerTask,
    mut builder: hosted::Builder,
) -> impl Future<Output = ()> + use<> {
    task.configure(&mut builder.settings, |_, config| {
        builder.handlers.declare(config)
    });
    let clock = Clock::new(builder.timer.clone(), builder.settings.clock.clone());
    let mut next = copies(builder, hosted::Builder::try_clone);
    task.run(clock, move || next()?.build())
}
