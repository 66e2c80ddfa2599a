//! Waits for pipes, sockets and timers by `poll`, on whichever thread has nothing better to do.
//!
//! It has no thread of its own, and descriptors only while it watches a handle.

mod bell;

use crate::clock::system_now;
use crate::runtime::{Handle, Io, Source, Timer};
use crate::sync::{Woken, keep, lock};
use bell::Bell;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fd::AsFd;
use sansmcp_core::Instant;
use sansmcp_core::internal::IdMap;
use std::cell::Cell;
use std::pin::Pin;
use std::sync::{Arc, Mutex, Weak};
use std::task::{Context, Poll, Waker};
use std::thread::{self, Thread};
use std::time::Duration;
use std::{io, mem};

/// macOS takes no timeout of weeks.
const LONGEST_WAIT: Duration = Duration::from_secs(3600);
const FLAGS: [PollFlags; 2] = [PollFlags::IN, PollFlags::OUT];

type SharedHandle = Arc<dyn AsFd + Send + Sync>;

#[derive(Clone, Default)]
pub(crate) struct Reactor(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    last_key: u64,
    watched: IdMap<u64, (SharedHandle, [Interest; 2])>,
    /// No more than there are connections, so they are looked through as the handles are.
    timers: IdMap<u64, (Instant, Waker)>,
    bell: Weak<Bell>,
    /// A thread is in [`Reactor::wait`].
    is_attended: bool,
    /// How to interrupt that thread, until somebody has.
    sleeper: Option<Sleeper>,
    spare: Vec<Polled>,
}

/// In reading, or in writing.
#[derive(Default)]
struct Interest {
    waker: Option<Waker>,
    is_ready: bool,
}

struct Polled {
    key: u64,
    handle: SharedHandle,
    wanted: PollFlags,
    found: Cell<PollFlags>,
}

enum Sleeper {
    Polling(Arc<Bell>),
    Parked(Thread),
}

impl State {
    #[inline]
    fn interrupt(&mut self) {
        match self.sleeper.take() {
            Some(Sleeper::Polling(bell)) => bell.ring(),
            Some(Sleeper::Parked(thread)) => thread.unpark(),
            None => {}
        }
    }

    fn next_key(&mut self) -> u64 {
        self.last_key += 1;
        self.last_key
    }

    /// Takes the timers that are due, and says how long it is until the next.
    fn expire(&mut self, woken: &mut Woken) -> Duration {
        let Some(first) = self.timers.iter().map(|(_, (due, _))| *due).min() else {
            return LONGEST_WAIT;
        };
        let now = system_now();
        if first <= now {
            for key in self.timers.keys_where(|(due, _)| *due <= now) {
                woken.add(self.timers.remove(key).map(|(_, waker)| waker));
            }
        }
        LONGEST_WAIT.min(first - now)
    }

    fn awaited(&mut self) -> Vec<Polled> {
        let mut polled = mem::take(&mut self.spare);
        for (key, (handle, interests)) in self.watched.iter() {
            let flag = |side: usize| match interests[side].waker {
                Some(_) => FLAGS[side],
                None => PollFlags::empty(),
            };
            let wanted = flag(0) | flag(1);
            if !wanted.is_empty() {
                polled.push(Polled {
                    key,
                    handle: handle.clone(),
                    wanted,
                    found: Cell::new(PollFlags::empty()),
                });
            }
        }
        polled
    }

    fn mark_ready(&mut self, key: u64, found: PollFlags, woken: &mut Woken) {
        let Some((_, interests)) = self.watched.get_mut(key) else {
            return;
        };
        // An error or a hang-up concerns both sides.
        for (interest, other_side) in interests.iter_mut().zip([FLAGS[1], FLAGS[0]]) {
            if !found.difference(other_side).is_empty() && interest.waker.is_some() {
                interest.is_ready = true;
                woken.add(interest.waker.take());
            }
        }
    }
}

impl Reactor {
    /// Waits once, and wakes those whose handle or time has come. Returns false at once if another
    /// thread is doing so.
    ///
    /// It does not wait if `is_over`. Whoever makes that true must then call [`interrupt`](Self::interrupt).
    pub(crate) fn wait(&self, is_over: impl FnOnce() -> bool) -> bool {
        let (mut woken, mut state) = (Woken::default(), lock(&self.0));
        if mem::replace(&mut state.is_attended, true) {
            return false;
        }
        let (timeout, mut polled, bell) = (
            state.expire(&mut woken),
            state.awaited(),
            state.bell.upgrade(),
        );
        let parked = || Sleeper::Parked(thread::current());
        state.sleeper = Some(bell.clone().map_or_else(parked, Sleeper::Polling));
        drop(state);

        let timeout = if is_over() { Duration::ZERO } else { timeout };
        match &bell {
            Some(bell) => poll_all(bell, &polled, timeout),
            None => thread::park_timeout(timeout),
        }

        let mut state = lock(&self.0);
        state.sleeper = None;
        for Polled { key, found, .. } in polled.drain(..) {
            if !found.get().is_empty() {
                state.mark_ready(key, found.get(), &mut woken);
            }
        }
        state.spare = polled;
        drop(state);
        // Those who are woken here find the reactor attended, and so summon nobody.
        drop(woken);
        lock(&self.0).is_attended = false;
        true
    }

    /// Ends the [`wait`](Self::wait) that is under way, and says whether there is one.
    #[inline]
    pub(crate) fn interrupt(&self) -> bool {
        let mut state = lock(&self.0);
        state.interrupt();
        state.is_attended
    }
}

fn poll_all(bell: &Bell, polled: &[Polled], timeout: Duration) {
    let ringing = || PollFd::new(&bell.receiver, PollFlags::IN);
    // The usual few cost no allocation.
    let (mut few, mut many) = ([(); 4].map(|()| ringing()), Vec::new());
    let fds = few.get_mut(..=polled.len()).unwrap_or_else(|| {
        many.resize_with(polled.len() + 1, ringing);
        &mut many
    });
    for (fd, one) in fds[1..].iter_mut().zip(polled) {
        *fd = PollFd::from_borrowed_fd((*one.handle).as_fd(), one.wanted);
    }
    // A failure, such as by a signal, leaves nothing ready, and the wait is made again.
    let _ = poll(fds, Timespec::try_from(timeout).ok().as_ref());
    if !fds[0].revents().is_empty() {
        bell.silence();
    }
    for (fd, one) in fds[1..].iter().zip(polled) {
        one.found.set(fd.revents());
    }
}

impl Io for Reactor {
    type Source<H: Handle> = Watched<H>;

    fn watch<H: Handle>(&self, handle: H) -> io::Result<Watched<H>> {
        let (handle, mut state) = (Arc::new(handle), lock(&self.0));
        let bell = match state.bell.upgrade() {
            Some(bell) => bell,
            None => Arc::new(Bell::new()?),
        };
        state.bell = Arc::downgrade(&bell);
        let key = state.next_key();
        state
            .watched
            .push(key, (handle.clone(), Default::default()));
        Ok(Watched {
            reactor: self.clone(),
            key,
            handle,
            _bell: bell,
        })
    }
}

pub(crate) struct Watched<H> {
    reactor: Reactor,
    key: u64,
    handle: Arc<H>,
    _bell: Arc<Bell>,
}

impl<H> Watched<H> {
    #[inline]
    fn poll_ready(&self, side: usize, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let mut state = lock(&self.reactor.0);
        if let Some((_, interests)) = state.watched.get_mut(self.key) {
            let interest = &mut interests[side];
            if mem::take(&mut interest.is_ready) {
                return Poll::Ready(Ok(()));
            }
            let is_new = interest.waker.is_none();
            keep(&mut interest.waker, cx.waker());
            if is_new {
                state.interrupt();
            }
        }
        Poll::Pending
    }
}

impl<H: Handle> Source<H> for Watched<H> {
    fn handle(&self) -> &H {
        &self.handle
    }

    #[inline]
    fn poll_readable(&self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll_ready(0, cx)
    }

    fn poll_writable(&self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll_ready(1, cx)
    }
}

impl<H> Drop for Watched<H> {
    /// A thread that waits for the handle keeps it open, and so is interrupted.
    fn drop(&mut self) {
        let mut state = lock(&self.reactor.0);
        state.watched.remove(self.key);
        state.interrupt();
    }
}

impl Timer for Reactor {
    type Sleep = Sleep;

    #[inline]
    fn now(&self) -> Instant {
        system_now()
    }

    fn sleep(&self, span: Duration) -> Sleep {
        Sleep {
            due: system_now() + span,
            key: lock(&self.0).next_key(),
            reactor: self.clone(),
        }
    }
}

pub(crate) struct Sleep {
    reactor: Reactor,
    due: Instant,
    key: u64,
}

impl Future for Sleep {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        if self.due <= system_now() {
            return Poll::Ready(());
        }
        let mut state = lock(&self.reactor.0);
        match state.timers.get_mut(self.key) {
            Some((_, waker)) => waker.clone_from(cx.waker()),
            None => {
                state.timers.push(self.key, (self.due, cx.waker().clone()));
                state.interrupt();
            }
        }
        Poll::Pending
    }
}

impl Drop for Sleep {
    fn drop(&mut self) {
        lock(&self.reactor.0).timers.remove(self.key);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::Write;
    use std::net::{TcpListener, TcpStream};

    #[test]
    fn each_handle_that_is_ready_is_found_among_many() {
        let (reactor, cx) = (Reactor::default(), &mut Context::from_waker(Waker::noop()));
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let pairs = [(); 6].map(|()| {
            let near = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
            (reactor.watch(near).unwrap(), listener.accept().unwrap().0)
        });
        let mut readable = || {
            pairs
                .each_ref()
                .map(|(near, _)| near.poll_readable(cx).is_ready())
        };
        assert_eq!(readable(), [false; 6]);
        (&pairs[4].1).write_all(b"x").unwrap();
        assert!(reactor.wait(|| false));
        assert_eq!(readable(), [false, false, false, false, true, false]);
    }

    #[test]
    fn one_thread_waits_and_an_earlier_timer_interrupts_it() {
        let reactor = Reactor::default();
        let mut sleep = reactor.sleep(Duration::from_millis(50));
        let mut has_slept = || {
            Pin::new(&mut sleep)
                .poll(&mut Context::from_waker(Waker::noop()))
                .is_ready()
        };
        let mut is_over = false;
        assert!(reactor.wait(|| {
            assert!(!reactor.wait(|| false));
            is_over = has_slept();
            is_over
        }));
        while !is_over {
            reactor.wait(|| false);
            is_over = has_slept();
        }
        assert!(!reactor.interrupt());
    }
}
