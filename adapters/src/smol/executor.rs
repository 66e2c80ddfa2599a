//! smol's global executor and reactor, on which the client's I/O runs.

use super::io::Smol;
use super::runner::Callers;
use crate::background;
use crate::error::transport_error;
use crate::mailbox::Mailbox;
use crate::settings::Settings;
use crate::sync::lock;
use sansmcp_core::Result;
use smol::Timer;
use smol::future::{block_on, poll_once};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{io, thread};

/// Runs a client's connection as a task.
pub(super) fn launch(settings: Settings) -> Result<Arc<Mailbox>> {
    prepare()?;
    let callers = Callers::new();
    let mailbox = background::launch(settings, Smol, &callers.driver, callers.clone())?;
    let working = mailbox.workers.count_one();
    smol::spawn(async move {
        callers.stand_in().await;
        drop(working);
    })
    .detach();
    Ok(mailbox)
}

/// Has smol start its two threads and open its descriptors. It panics if it cannot, and may then
/// stay broken, so this first makes sure that there are enough of both.
pub(crate) fn prepare() -> Result<()> {
    static IS_RUNNING: Mutex<bool> = Mutex::new(false);
    let mut is_running = lock(&IS_RUNNING);
    if !*is_running {
        check_room().map_err(|error| transport_error("cannot start smol", error))?;
        block_on(poll_once(Timer::after(Duration::from_secs(1))));
        smol::spawn(async {}).detach();
        *is_running = true;
    }
    Ok(())
}

fn check_room() -> io::Result<()> {
    let _descriptors = (io::pipe()?, io::pipe()?);
    // One starts the other, so that both exist at once.
    let second = || {
        thread::Builder::new()
            .spawn(|| ())
            .map(|second| drop(second.join()))
    };
    thread::Builder::new()
        .spawn(second)?
        .join()
        .unwrap_or(Ok(()))
}
