//! Watches a subprocess for failure, and stops it.

use super::stderr::Stderr;
use super::system::{Exit, Tree, is_stopped_for_terminal};
use crate::error::transport_error;
use crate::sync::Trigger;
use async_io::Timer;
use futures_lite::FutureExt;
use sansmcp_core::{Error, ErrorKind, Result};
use std::future::poll_fn;
use std::process::{self, ExitStatus};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

/// When a process dies, its exit status and the ends of its pipes arrive apart, but this close together.
const EXIT_SPREAD: Duration = Duration::from_millis(250);
/// How long a server that has closed only its input may go on writing its last answers.
const LAST_ANSWERS: Duration = Duration::from_millis(1250);
/// How long a killed process may take to exit.
const KILL_TIMEOUT: Duration = Duration::from_secs(1);
/// How often a process is checked while its exit is expected, and while it is in use.
const CHECK_EXITING: Duration = Duration::from_millis(4);
const CHECK_IN_USE: Duration = Duration::from_millis(100);

const TERMINAL_ADVICE: &str =
    "it must run without prompts: give ssh a key and a known host, and sudo `-n` or `-A`";

pub(super) struct Child {
    name: String,
    process: process::Child,
    tree: Tree,
    exit: Exit,
    stderr: Stderr,
    state: State,
    /// No descriptor tells that a process was stopped, so it is checked on a timer.
    next_check: Timer,
    check_interval: Duration,
    last_use: Instant,
    /// Set at the first sign of failure: when to report it with whatever is known by then.
    report_by: Option<Instant>,
    /// Keeps the thread that started the process alive, until it is dropped.
    pub(super) parent_thread: Option<Trigger>,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Running,
    StoppedForTerminal,
    /// The status is lost if the host ignores SIGCHLD.
    Exited(Option<ExitStatus>),
}

impl Child {
    pub(super) fn new(name: String, process: process::Child, tree: Tree, stderr: Stderr) -> Self {
        Self {
            name,
            exit: Exit::of(&process),
            process,
            tree,
            stderr,
            state: State::Running,
            next_check: Timer::after(CHECK_IN_USE),
            check_interval: CHECK_IN_USE,
            last_use: Instant::now(),
            report_by: None,
            parent_thread: None,
        }
    }

    /// Something has been sent, which may make the server prompt.
    #[inline]
    pub(super) fn note_use(&mut self) {
        self.last_use = Instant::now();
        self.check_every(CHECK_IN_USE);
    }

    /// Shortens the interval between checks, if it is longer.
    #[inline]
    fn check_every(&mut self, interval: Duration) {
        if self.check_interval > interval {
            self.check_interval = interval;
            self.next_check.set_after(interval);
        }
    }

    fn has_exited(&self) -> bool {
        matches!(self.state, State::Exited(_))
    }

    /// Reads stderr, and updates `state` if the process has exited or a check is due.
    #[inline]
    fn update(&mut self, cx: &mut Context<'_>) {
        self.stderr.poll(cx);
        let mut must_check = !self.has_exited() && self.exit.poll(cx).is_ready();
        while self.next_check.poll(cx).is_ready() {
            must_check = true;
            // An idle server has no cause to prompt, and should cost nothing.
            if self.check_interval != CHECK_EXITING {
                let longest = self.exit.longest_check_interval();
                self.check_interval = (self.last_use.elapsed() / 4).clamp(CHECK_IN_USE, longest);
            }
            self.next_check.set_after(self.check_interval);
        }
        if must_check && !self.has_exited() {
            match self.process.try_wait().transpose() {
                Some(status) => self.state = State::Exited(status.ok()),
                None if is_stopped_for_terminal(&self.process) => {
                    self.state = State::StoppedForTerminal
                }
                None => {}
            }
        }
    }

    /// Ready once the server can no longer be talked to, and the reason is known.
    #[inline]
    pub(super) fn poll_failure(
        &mut self,
        cx: &mut Context<'_>,
        is_input_open: bool,
        is_output_open: bool,
    ) -> Poll<Error> {
        self.update(cx);
        if self.state == State::Running && is_input_open && is_output_open {
            return Poll::Pending;
        }
        self.poll_reason(cx, is_output_open)
    }

    #[cold]
    fn poll_reason(&mut self, cx: &mut Context<'_>, is_output_open: bool) -> Poll<Error> {
        self.check_every(CHECK_EXITING);
        self.update(cx);
        let name = &self.name;
        if self.state == State::StoppedForTerminal {
            let what = format_args!("the server {name} was stopped for prompting on the terminal");
            return Poll::Ready(transport_error(what, TERMINAL_ADVICE));
        }
        let now = Instant::now();
        let may_answer = is_output_open && !self.has_exited();
        let latest = now
            + if may_answer {
                LAST_ANSWERS
            } else {
                EXIT_SPREAD
            };
        let report_by = self.report_by.map_or(latest, |earlier| earlier.min(latest));
        self.report_by = Some(report_by);
        // This may never hold, since what the server started may keep its pipes open.
        let is_all_known = self.has_exited() && !is_output_open && self.stderr.has_ended();
        if !is_all_known && now < report_by {
            return Poll::Pending;
        }
        let what = match self.state {
            State::Exited(Some(status)) => format!("exited ({status})"),
            _ if !is_output_open => "closed its output".into(),
            _ => "closed its input".into(),
        };
        let message = format!("the server {name} {what}{}", self.stderr.tail());
        Poll::Ready(Error::new(ErrorKind::Transport, message))
    }

    /// Stops the tree of a server whose input has been closed: it may exit, then it is terminated, then killed.
    pub(super) async fn stop(mut self: Box<Self>, exit_timeout: Duration) -> Result<()> {
        self.check_every(CHECK_EXITING);
        self.wait_until(exit_timeout, Self::has_exited).await;
        if self.tree.is_alive() {
            self.tree.terminate();
            if !self
                .wait_until(exit_timeout, |child| !child.tree.is_alive())
                .await
            {
                self.tree.kill();
            }
        }
        self.tree.release();
        if !self.wait_until(KILL_TIMEOUT, Self::has_exited).await {
            let what = format_args!("cannot end the server {}", self.name);
            return Err(transport_error(what, "it is still running"));
        }
        // Its last lines may still be in the pipe.
        self.wait_until(EXIT_SPREAD, |child| child.stderr.has_ended())
            .await;
        Ok(())
    }

    /// Says whether `condition` came true within `timeout`.
    async fn wait_until(&mut self, timeout: Duration, condition: impl Fn(&Self) -> bool) -> bool {
        let start = Instant::now();
        poll_fn(|cx| {
            self.update(cx);
            match condition(self) {
                false if start.elapsed() < timeout => Poll::Pending,
                holds => Poll::Ready(holds),
            }
        })
        .await
    }
}
