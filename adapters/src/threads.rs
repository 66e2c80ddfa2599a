//! A client's threads, for all that blocks: handlers, observers, ureq and name lookups.

use crate::error::caused_by;
use crate::sync::{lock, wait_until};
use event_listener::Event;
use sansmcp_core::Result;
use std::collections::VecDeque;
use std::mem;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

/// How long a thread waits for another job before it exits.
const IDLE_TIMEOUT: Duration = Duration::from_millis(500);

type Work = Box<dyn FnOnce() + Send>;

/// A thread pool without an upper limit. A job may block for days, as an event stream does, so none waits for another.
#[derive(Clone, Default)]
pub(crate) struct Threads(Arc<ThreadPool>);

#[derive(Default)]
struct ThreadPool {
    state: Mutex<State>,
    has_job: Condvar,
    thread_exited: Event,
}

#[derive(Default)]
struct State {
    /// Never more than there are idle threads.
    jobs: VecDeque<Work>,
    idle: usize,
    running: usize,
    handles: Vec<JoinHandle<()>>,
    is_closed: bool,
}

impl Threads {
    /// How long closing a client waits for threads that may be stuck in the user's code, or in the system's.
    pub(crate) const JOIN_TIMEOUT: Duration = Duration::from_millis(500);

    /// Runs `job` on an idle thread, or else on a new one.
    pub(crate) fn spawn(&self, job: impl FnOnce() + Send + 'static) -> Result<()> {
        self.spawn_boxed(Box::new(job))
    }

    fn spawn_boxed(&self, job: Work) -> Result<()> {
        let mut state = lock(&self.0.state);
        if state.idle > state.jobs.len() {
            state.jobs.push_back(job);
            drop(state);
            self.0.has_job.notify_one();
            return Ok(());
        }
        state.running += 1;
        // A job that cannot be started is dropped, and that may spawn another.
        drop(state);
        let pool = self.0.clone();
        let builder = thread::Builder::new().name("sansmcp".into());
        let handle = builder.spawn(move || pool.work(job)).map_err(|error| {
            self.0.count_exit();
            caused_by("cannot start a thread", error)
        })?;
        let mut state = lock(&self.0.state);
        if state.handles.len() > 2 * state.running {
            state.handles.retain(|handle| !handle.is_finished());
        }
        state.handles.push(handle);
        Ok(())
    }

    /// Makes each thread exit as soon as it is idle.
    pub(crate) fn close(&self) {
        lock(&self.0.state).is_closed = true;
        self.0.has_job.notify_all();
    }

    /// Waits until every thread has exited.
    pub(crate) async fn join(&self) {
        let handles = wait_until(&self.0.thread_exited, || {
            let mut state = lock(&self.0.state);
            (state.running == 0).then(|| mem::take(&mut state.handles))
        });
        // Each has finished its work, so this blocks only for as long as a thread takes to exit.
        for handle in handles.await {
            // On Windows no thread can exit while another drops its thread-locals, which may hold a client.
            if cfg!(unix) && handle.thread().id() != thread::current().id() {
                drop(handle.join());
            }
        }
    }
}

impl ThreadPool {
    fn work(&self, first: Work) {
        let mut next = Some(first);
        while let Some(job) = next {
            // The job's owner learns of a panic from the channel that it drops.
            drop(catch_unwind(AssertUnwindSafe(job)));
            next = self.wait_for_job();
        }
        self.count_exit();
    }

    fn wait_for_job(&self) -> Option<Work> {
        let mut state = lock(&self.state);
        state.idle += 1;
        let must_wait = |state: &mut State| state.jobs.is_empty() && !state.is_closed;
        let waited = self
            .has_job
            .wait_timeout_while(state, IDLE_TIMEOUT, must_wait);
        let (mut state, _) = waited.unwrap_or_else(PoisonError::into_inner);
        state.idle -= 1;
        state.jobs.pop_front()
    }

    fn count_exit(&self) {
        lock(&self.state).running -= 1;
        self.thread_exited.notify(usize::MAX);
    }
}
