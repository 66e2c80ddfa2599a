//! Keeps count of a client's threads and tasks, so that closing it can wait for them.

use super::transport_error;
use crate::sync::{Wakers, lock};
use sansmcp_core::{Error, Result};
use std::future::poll_fn;
use std::mem;
use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::thread::{self, JoinHandle, Thread};
use std::time::Duration;

#[derive(Default)]
pub(crate) struct Workers(Arc<Mutex<Roll>>);

#[derive(Default)]
struct Roll {
    working: usize,
    cleaning: usize,
    failure: Option<Error>,
    threads: Vec<JoinHandle<()>>,
    wakers: Wakers,
}

/// Counts as a worker until it is dropped.
pub(crate) struct Shift {
    roll: Arc<Mutex<Roll>>,
    cleans: bool,
}

impl Drop for Shift {
    fn drop(&mut self) {
        let mut roll = lock(&self.roll);
        roll.working -= 1;
        roll.cleaning -= usize::from(self.cleans);
        roll.wakers.wake();
    }
}

impl Workers {
    /// How long closing waits for workers that may be stuck in the user's code, or in the system's.
    pub(crate) const GRACE: Duration = Duration::from_millis(500);

    pub(crate) fn shift(&self, cleans: bool) -> Shift {
        let mut roll = lock(&self.0);
        roll.working += 1;
        roll.cleaning += usize::from(cleans);
        Shift {
            roll: self.0.clone(),
            cleans,
        }
    }

    pub(crate) fn thread(
        &self,
        role: &str,
        work: impl FnOnce() + Send + 'static,
    ) -> Result<Thread> {
        self.spawn(role, self.shift(false), Box::new(work))
    }

    /// Runs work that ends by its own deadline, and that closing waits for in full.
    pub(crate) fn clean_up(
        &self,
        work: impl FnOnce() -> Result<()> + Send + 'static,
    ) -> Result<Thread> {
        let roll = self.0.clone();
        self.spawn(
            "cleanup",
            self.shift(true),
            Box::new(move || {
                if let Err(error) = work() {
                    lock(&roll).failure = Some(error);
                }
            }),
        )
    }

    /// Not generic, since starting a thread takes much code.
    fn spawn(&self, role: &str, shift: Shift, work: Box<dyn FnOnce() + Send>) -> Result<Thread> {
        let handle = thread::Builder::new()
            .name(format!("sansmcp-{role}"))
            .spawn(move || {
                let _shift = shift;
                work();
            });
        let handle = handle.map_err(|error| transport_error("cannot start a thread", error))?;
        let thread = handle.thread().clone();
        let mut roll = lock(&self.0);
        if roll.threads.len() > 2 * roll.working {
            roll.threads.retain(|thread| !thread.is_finished());
        }
        roll.threads.push(handle);
        Ok(thread)
    }

    async fn until(&self, test: impl Fn(&Roll) -> bool) {
        poll_fn(|cx| {
            let mut roll = lock(&self.0);
            if test(&roll) {
                return Poll::Ready(());
            }
            roll.wakers.register(cx.waker());
            Poll::Pending
        })
        .await;
    }

    pub(super) async fn cleanup_done(&self) -> Result<()> {
        self.until(|roll| roll.cleaning == 0).await;
        lock(&self.0).failure.clone().map_or(Ok(()), Err)
    }

    /// Waits until no worker is left, and their threads are gone.
    pub(crate) async fn all_done(&self) {
        self.until(|roll| roll.working == 0).await;
        let threads = mem::take(&mut lock(&self.0).threads);
        // Each has done its work, so this takes only as long as a thread's exit.
        threads
            .into_iter()
            .filter(|other| other.thread().id() != thread::current().id())
            .for_each(|other| drop(other.join()));
    }
}
