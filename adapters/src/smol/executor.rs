//! smol's global executor and reactor, on which the client's I/O runs.

use crate::driver::{Driver, transport_error};
use crate::sync::lock;
use sansmcp_core::Result;
use smol::Timer;
use smol::future::{block_on, poll_once};
use std::sync::Mutex;
use std::time::Duration;
use std::{io, thread};

/// Has smol start its two threads and open its descriptors. It panics if it cannot, and may then
/// stay broken, so this first makes sure that there are enough of both.
pub(super) fn prepare() -> Result<()> {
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

pub(super) fn spawn(
    driver: &Driver,
    task: impl Future<Output = ()> + Send + 'static,
) -> smol::Task<()> {
    let shift = driver.workers.shift(false);
    smol::spawn(async move {
        let _shift = shift;
        task.await;
    })
}
