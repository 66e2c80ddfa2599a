//! Starts a server's process, watches it, and ends it with all that it started.
//!
//! This is done by plain threads for either client: ending a process takes up to two seconds, and
//! must go on after an async client has been dropped along with its executor.

mod command;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod tree;

pub use command::Command;

use crate::driver::{Driver, Stop, Wire, transport_error};
use crate::sync::{Signal, lock};
use sansmcp_core::wire::{Line, LineDecoder};
use sansmcp_core::{Error, ErrorKind, Result};
use std::io::{ErrorKind as IoKind, Read};
use std::process::ExitStatus;
use std::sync::{Arc, Mutex, OnceLock};
use std::thread;
use std::time::{Duration, Instant};
use tree::Tree;

/// How much of the end of stderr goes into an error.
const TAIL_BYTES: usize = 2048;
const LINE_BYTES: usize = 64 << 10;
/// The pipes and the exit status of a process that dies arrive apart, but this close together.
const SETTLE: Duration = Duration::from_millis(250);

const TERMINAL_ADVICE: &str =
    "it must do without, as ssh does with a key and a known host, and sudo with `-n` or `-A`";

struct Process {
    name: String,
    tree: Tree,
    /// Set once the tree has been ended; its id may be another's from then on.
    ended: OnceLock<Result<()>>,
    last_words: Arc<LastWords>,
}

#[derive(Default)]
struct LastWords {
    status: OnceLock<ExitStatus>,
    exited: Signal,
    wants_terminal: Signal,
    tail: Mutex<Vec<u8>>,
    stderr_ended: Signal,
}

pub(crate) fn start(command: &Command, wire: Wire) -> Result<Stop> {
    let name = format!("`{}`", command.program.to_string_lossy());
    let (mut child, tree) = Tree::spawn(command.prepare()).map_err(|error| match &command.dir {
        Some(dir) if !dir.is_dir() => transport_error(
            format_args!("cannot start {name} in {}", dir.display()),
            "no such directory",
        ),
        _ if error.kind() == IoKind::NotFound => transport_error(
            format_args!("cannot start {name}"),
            "the program was not found",
        ),
        _ => transport_error(format_args!("cannot start {name}"), error),
    })?;
    let last_words = Arc::new(LastWords::default());
    let process = Arc::new(Process {
        name,
        tree,
        ended: OnceLock::new(),
        last_words: last_words.clone(),
    });
    let (Some(stdin), Some(stdout), Some(stderr)) =
        (child.stdin.take(), child.stdout.take(), child.stderr.take())
    else {
        return Err(transport_error(&process.name, "it has no pipes"));
    };
    let driver = &wire.driver;
    wire.set_process_id(child.id());

    let (stderr, stop_reading) =
        tree::interruptible(stderr).map_err(|error| transport_error(&process.name, error))?;
    let (words, own) = (last_words.clone(), driver.clone());
    driver
        .workers
        .thread("stderr", move || words.drain(stderr, &own))?;
    driver.workers.thread("exit", move || {
        if tree::stops_for_terminal(&child) {
            last_words.wants_terminal.set();
        }
        if let Ok(status) = child.wait() {
            last_words.status.get_or_init(|| status);
        }
        last_words.exited.set();
    })?;
    let let_go = (driver.runtime.attach_pipes)(&wire, stdin, stdout)?;
    let (watched, own) = (process.clone(), wire.clone());
    driver
        .workers
        .thread("watch", move || own.ended(watched.await_end(&own)))?;

    let patience = driver.limits.exit_timeout;
    let let_go = Mutex::new(Some((let_go, stop_reading)));
    Ok(Arc::new(move || {
        let ended = process.ended.get_or_init(|| process.end(patience)).clone();
        lock(&let_go)
            .take()
            .into_iter()
            .for_each(|(let_go, _stop_reading)| let_go());
        ended
    }))
}

impl LastWords {
    /// Reads stderr to its end, so that the server never blocks on it.
    fn drain(&self, mut stderr: impl Read, driver: &Driver) {
        let (mut lines, mut buffer) = (LineDecoder::new(LINE_BYTES), [0; 8192]);
        let pass_on = |line: Line<'_>| {
            if let Line::Whole(line) | Line::TooLong(line) = line {
                driver.server_said(line);
            }
        };
        loop {
            let bytes = match stderr.read(&mut buffer) {
                Err(error) if error.kind() == IoKind::Interrupted => continue,
                Ok(0) | Err(_) => break,
                Ok(count) => &buffer[..count],
            };
            lines.feed(bytes, pass_on);
            let mut tail = lock(&self.tail);
            tail.extend_from_slice(bytes);
            let excess = tail.len().saturating_sub(TAIL_BYTES);
            tail.drain(..excess);
        }
        lines.finish(pass_on);
        self.stderr_ended.set();
    }
}

impl Process {
    /// Waits until the server exits or closes a pipe, and says what became of it.
    fn await_end(&self, wire: &Wire) -> Error {
        let words = &self.last_words;
        let stopped = words.wants_terminal.interrupt(std::future::pending::<()>());
        crate::sync::block_on(
            words
                .exited
                .interrupt(wire.silent.interrupt(wire.flushed.interrupt(stopped))),
        );
        if words.wants_terminal.is_set() {
            return transport_error(
                format_args!(
                    "the server {} was stopped for prompting on the terminal",
                    self.name
                ),
                TERMINAL_ADVICE,
            );
        }
        // A server that has closed its input may still be writing its last answers.
        if !words.exited.is_set() && !wire.silent.is_set() {
            crate::sync::block_for(
                4 * SETTLE,
                words
                    .exited
                    .interrupt(wire.silent.interrupt(std::future::pending::<()>())),
            );
        }
        if words.exited.wait(SETTLE) {
            // What it started may hold the pipes open.
            let deadline = Instant::now() + SETTLE;
            wire.silent.wait(SETTLE);
            words
                .stderr_ended
                .wait(deadline.saturating_duration_since(Instant::now()));
        }
        let fate = match words.status.get() {
            Some(status) => format!("exited ({status})"),
            None if wire.silent.is_set() => "closed its output".into(),
            None => "closed its input".into(),
        };
        let tail = String::from_utf8_lossy(&lock(&words.tail))
            .trim()
            .to_owned();
        let said = if tail.is_empty() {
            String::new()
        } else {
            format!("; its stderr ends:\n{tail}")
        };
        Error::new(
            ErrorKind::Transport,
            format!("the server {} {fate}{said}", self.name),
        )
    }

    /// Ends the tree of a server whose input is being closed.
    fn end(&self, patience: Duration) -> Result<()> {
        let exited = &self.last_words.exited;
        exited.wait(patience);
        let start = Instant::now();
        if self.tree.is_alive() {
            self.tree.terminate();
            exited.wait(patience);
        }
        while self.tree.is_alive() {
            if start.elapsed() >= patience {
                self.tree.kill();
                break;
            }
            thread::sleep(Duration::from_millis(5));
        }
        self.tree.release();
        match exited.wait(4 * SETTLE) {
            true => {
                // Its last words may still be in the pipe.
                self.last_words.stderr_ended.wait(SETTLE);
                Ok(())
            }
            false => Err(transport_error(
                format_args!("cannot end the server {}", self.name),
                "it is still running",
            )),
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if self.ended.get().is_none() {
            self.tree.kill();
            self.tree.release();
        }
    }
}
