//! A server as a subprocess: a transport over its standard input and output.

mod child;
mod prepare;
mod stderr;
mod system;

use super::frames::{Received, Transport};
use super::program::Program;
use crate::error::{caused_by, transport_error};
use crate::sync::{lock, signal};
use crate::threads::Threads;
use child::Child;
use futures_lite::future::{Boxed, block_on};
use sansmcp_core::internal::permanent;
use sansmcp_core::{Error, Result};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};
use std::time::Duration;
use std::{io, mem};
use stderr::{OnLine, Stderr};
use system::{Pipes, Tree};

/// Starts a server, as often as it is asked to.
pub(crate) struct Spawner {
    pub(crate) program: Arc<Mutex<Program>>,
    pub(crate) on_stderr: OnLine,
    pub(crate) exit_timeout: Duration,
    pub(crate) threads: Threads,
    /// A waiting caller runs async-io's reactor. It then reads only what that reports: if it read ahead, async-io's
    /// own thread would keep the reactor, and each answer would cross a thread.
    pub(crate) caller_polls: bool,
}

impl Spawner {
    /// Blocks until the program has been executed.
    pub(crate) fn spawn(&self) -> Result<Process> {
        let program = &mut *lock(&self.program);
        self.try_spawn(program)
            .map_err(|error| explain(program, error))
    }

    /// The same on a thread, for a connection, which must not block.
    pub(crate) async fn respawn(self: Arc<Self>) -> Result<Process> {
        let (sender, spawned) = async_channel::bounded(1);
        self.threads.clone().spawn(move || {
            let (release_thread, released) = signal();
            let process = self.spawn().map(|mut process| {
                if let Stage::Running(child) = &mut process.stage {
                    child.parent_thread = Some(release_thread);
                }
                process
            });
            drop(sender.try_send(process));
            drop(sender);
            // A `pre_exec` may have set a parent-death signal, which Linux sends when this thread exits.
            block_on(released.fired());
        })?;
        let panicked = |_| transport_error("cannot start the server again", "its command panicked");
        spawned.recv().await.map_err(panicked)?
    }

    fn try_spawn(&self, program: &mut Program) -> io::Result<Process> {
        let (mut process, tree) = program.prepared(Tree::spawn)?;
        let pipes = crate::time::start_reactor()
            .and_then(|()| system::pipes(&mut process, &self.threads, self.caller_polls));
        let (pipes, stderr) = match pipes {
            Ok(pipes) => pipes,
            Err(error) => {
                drop(tree);
                drop(process.wait());
                return Err(error);
            }
        };
        let stderr = Stderr::new(stderr, program.secrets(), self.on_stderr.clone());
        Ok(Process {
            id: process.id(),
            pipes,
            is_input_open: true,
            is_output_open: true,
            stage: Stage::Running(Box::new(Child::new(name(program), process, tree, stderr))),
            exit_timeout: self.exit_timeout,
            threads: self.threads.clone(),
        })
    }
}

fn name(program: &Program) -> String {
    format!("`{}`", program.name().to_string_lossy())
}

fn explain(program: &Program, error: io::Error) -> Error {
    let what = format!("cannot start {}", name(program));
    match (program.dir(), error.kind()) {
        (Some(dir), _) if !dir.is_dir() => permanent(transport_error(
            format_args!("{what} in {}", dir.display()),
            "no such directory",
        )),
        (_, io::ErrorKind::NotFound) => {
            let why = match program.name().to_string_lossy().contains(' ') {
                true => {
                    "the program was not found; if that is a whole command line, pass its arguments separately"
                }
                false => "the program was not found",
            };
            permanent(transport_error(what, why).with_source(error))
        }
        (_, io::ErrorKind::PermissionDenied | io::ErrorKind::InvalidInput) => {
            permanent(caused_by(what, error))
        }
        _ => caused_by(what, error),
    }
}

/// A pipe that ends is not reported at once. The exit status and the last of stderr follow a moment
/// later, and make a better error.
pub(crate) struct Process {
    id: u32,
    pipes: Pipes,
    is_input_open: bool,
    is_output_open: bool,
    stage: Stage,
    exit_timeout: Duration,
    threads: Threads,
}

enum Stage {
    Running(Box<Child>),
    Stopping(Boxed<Result<()>>),
    Stopped,
}

impl Process {
    /// Takes the future that stops the server, unless that is done.
    fn take_stopping(&mut self) -> Option<Boxed<Result<()>>> {
        match mem::replace(&mut self.stage, Stage::Stopped) {
            Stage::Running(child) => Some(Box::pin(child.stop(self.exit_timeout))),
            Stage::Stopping(stopping) => Some(stopping),
            Stage::Stopped => None,
        }
    }
}

impl Transport for Process {
    #[inline]
    fn poll_receive(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<Received<'_>>> {
        while self.is_output_open {
            match self.pipes.poll_fill(cx) {
                Poll::Pending => break,
                Poll::Ready(Ok(1..)) => {
                    return Poll::Ready(Ok(Received::Bytes(self.pipes.filled())));
                }
                // Where threads serve the pipes, this is how a failed write is reported.
                Poll::Ready(Err(error)) if error.kind() == io::ErrorKind::BrokenPipe => {
                    self.is_input_open = false;
                }
                Poll::Ready(_) => self.is_output_open = false,
            }
        }
        let Stage::Running(child) = &mut self.stage else {
            return Poll::Pending;
        };
        // This also reads stderr.
        let failure = ready!(child.poll_failure(cx, self.is_input_open, self.is_output_open));
        Poll::Ready(Err(io::Error::other(failure)))
    }

    /// After a failure this takes nothing, and `poll_receive` reports the cause.
    #[inline]
    fn poll_send(&mut self, cx: &mut Context<'_>, lines: &[u8]) -> Poll<io::Result<usize>> {
        if let Stage::Running(child) = &mut self.stage {
            child.note_use();
        }
        if self.is_input_open {
            match ready!(self.pipes.poll_send(cx, lines)) {
                Ok(count) => return Poll::Ready(Ok(count)),
                Err(_) => cx.waker().wake_by_ref(),
            }
            self.is_input_open = false;
        }
        Poll::Pending
    }

    fn poll_close(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.pipes.close_input();
        let Some(mut stopping) = self.take_stopping() else {
            return Poll::Ready(Ok(()));
        };
        let outcome = stopping.as_mut().poll(cx);
        if outcome.is_pending() {
            self.stage = Stage::Stopping(stopping);
        }
        outcome.map_err(io::Error::other)
    }

    fn process_id(&self) -> Option<u32> {
        Some(self.id)
    }
}

/// Stopping a server takes up to two seconds, and must go on after a host has dropped the connection.
impl Drop for Process {
    fn drop(&mut self) {
        if let Some(stopping) = self.take_stopping() {
            // Without a thread the future is dropped, which kills the tree at once.
            drop(self.threads.spawn(|| drop(block_on(stopping))));
        }
    }
}
