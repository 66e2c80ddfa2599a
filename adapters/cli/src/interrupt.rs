//! Ctrl-C: cancels what is under way, and ends the server's processes before this one.

use crate::sync::lock;
use sansmcp::CancelHandle;
use sansmcp::blocking::Client;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

/// As a shell reports a program that SIGINT has ended.
pub const STATUS: u8 = 130;

static HAPPENED: AtomicBool = AtomicBool::new(false);
static STAGE: Mutex<Stage> = Mutex::new(Stage::Alone);

#[derive(Clone)]
pub enum Stage {
    Alone,
    Connecting(CancelHandle),
    Connected(Client),
    /// This ends the servers, and waits for that.
    Running(Arc<dyn Fn() + Send + Sync>),
}

pub fn install() {
    // If this fails, a signal ends the process as usual, and the server at the end of its input.
    let _ = ctrlc::set_handler(|| {
        HAPPENED.store(true, SeqCst);
        wind_up();
    });
}

pub fn has_happened() -> bool {
    HAPPENED.load(SeqCst)
}

pub fn enter(stage: Stage) {
    *lock(&STAGE) = stage;
    if has_happened() {
        wind_up();
    }
}

fn wind_up() {
    let stage = lock(&STAGE).clone();
    match stage {
        // `connect` then cleans up and fails.
        Stage::Connecting(handle) => return handle.cancel(),
        Stage::Connected(client) => drop(client.close()),
        Stage::Running(close) => close(),
        Stage::Alone => {}
    }
    if !crate::forms::is_asking() {
        crate::output::PROGRESS.finish_and_clear();
    }
    std::process::exit(STATUS.into());
}
