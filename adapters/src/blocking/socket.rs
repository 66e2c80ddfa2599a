//! A socket that a thread waits for by `poll`, and that another thread can abort.
//!
//! A timeout on the socket itself would not do: Winsock forbids using one after that has fired.

use crate::net::{self, Socket};
use crate::sync::lock;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use socket2::SockRef;
use std::io;
use std::net::{Shutdown, TcpStream};
use std::pin::pin;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, Weak};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

/// How long an impatient read waits.
const PATIENCE: Duration = Duration::from_millis(5);
/// On Windows a shutdown does not end a wait, which must look for itself whether it was aborted.
const LONGEST_WAIT: Option<Duration> = if cfg!(windows) {
    Some(Duration::from_millis(250))
} else {
    None
};

/// What other threads, and the code around ureq, know of an agent's one connection.
#[derive(Default)]
pub(super) struct Control {
    /// Several only while it connects.
    sockets: Mutex<Vec<Weak<TcpStream>>>,
    aborted: AtomicBool,
    /// The current request has been handed to a connection.
    pub(super) sent: AtomicBool,
    /// The most that its head takes.
    pub(super) head_bytes: AtomicUsize,
    /// A read gives up after a moment, with `WouldBlock`.
    pub(super) impatient: AtomicBool,
}

pub(super) struct Polled {
    tcp: Arc<TcpStream>,
    control: Arc<Control>,
}

impl Control {
    pub(super) fn register(self: &Arc<Self>, tcp: TcpStream) -> io::Result<Polled> {
        let (tcp, mut sockets) = (Arc::new(tcp), lock(&self.sockets));
        sockets.retain(|socket| socket.strong_count() > 0);
        sockets.push(Arc::downgrade(&tcp));
        self.check().map(|()| Polled {
            tcp,
            control: self.clone(),
        })
    }

    pub(super) fn abort(&self) {
        self.aborted.store(true, SeqCst);
        for socket in lock(&self.sockets).iter().filter_map(Weak::upgrade) {
            // Without a reset, a server that has filled the window stays blocked in its write for a minute.
            let _ = SockRef::from(&*socket).set_linger(Some(Duration::ZERO));
            let _ = socket.shutdown(Shutdown::Both);
        }
    }

    /// Whether the agent has kept its connection, and the server has not closed it.
    pub(super) fn is_open(&self) -> bool {
        lock(&self.sockets)
            .iter()
            .find_map(Weak::upgrade)
            .is_some_and(|socket| net::is_idle(&socket))
    }

    fn check(&self) -> io::Result<()> {
        match self.aborted.load(SeqCst) {
            true => Err(io::ErrorKind::ConnectionAborted.into()),
            false => Ok(()),
        }
    }
}

impl Polled {
    /// Says whether the socket became ready.
    fn wait(&self, flags: PollFlags, timeout: Option<Duration>) -> io::Result<bool> {
        self.control.check()?;
        wait_for_any(&mut [PollFd::new(&*self.tcp, flags)], timeout)
    }
}

fn wait_for_any(sockets: &mut [PollFd<'_>], timeout: Option<Duration>) -> io::Result<bool> {
    let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
    Ok(retry_on_intr(|| poll(sockets, timeout.as_ref()))? > 0)
}

/// These block, and so are never pending.
impl Socket for Polled {
    fn tcp(&self) -> &TcpStream {
        &self.tcp
    }

    async fn first_writable(sockets: &[Self], patience: Duration) -> io::Result<Option<usize>> {
        let mut polled: Vec<_> = sockets
            .iter()
            .map(|socket| PollFd::new(&*socket.tcp, PollFlags::OUT))
            .collect();
        wait_for_any(&mut polled, Some(patience))?;
        sockets
            .iter()
            .try_for_each(|socket| socket.control.check())?;
        Ok(polled
            .iter()
            .position(|socket| !socket.revents().is_empty()))
    }

    async fn read_with(
        &self,
        mut read: impl FnMut(&TcpStream) -> io::Result<usize>,
    ) -> io::Result<usize> {
        let is_impatient = self.control.impatient.load(SeqCst);
        let timeout = if is_impatient {
            Some(PATIENCE)
        } else {
            LONGEST_WAIT
        };
        loop {
            let outcome = match self.wait(PollFlags::IN, timeout)? {
                true => read(&self.tcp),
                false => Err(io::ErrorKind::WouldBlock.into()),
            };
            match outcome {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock && !is_impatient => {}
                outcome => return outcome,
            }
        }
    }

    async fn write_with(
        &self,
        mut write: impl FnMut(&TcpStream) -> io::Result<usize>,
    ) -> io::Result<usize> {
        loop {
            match write(&self.tcp) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    self.wait(PollFlags::OUT, LONGEST_WAIT)?
                }
                outcome => return outcome,
            };
        }
    }
}

/// Runs I/O that waits for nothing but a [`Polled`].
#[inline]
pub(super) fn finish<T>(io: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    match pin!(io).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(outcome) => outcome,
        Poll::Pending => Err(io::ErrorKind::WouldBlock.into()),
    }
}
