//! A subprocess's pipes on Unix, where a lone caller does its own I/O.
//!
//! Waking another thread costs more than all the protocol. So a caller writes its own request and
//! reads its own answer, if that comes soon and nobody else is reading. A background thread reads
//! at all other times, so that pings are answered and changes heard.

use super::stream::{READ_BYTES, write_all};
use crate::driver::{Assist, Driver, Wire, transport_error};
use crate::sync::{block_for, lock};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use sansmcp_core::{CallId, Result};
use std::future::poll_fn;
use std::io::{self, PipeReader, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::process::{ChildStdin, ChildStdout};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::task::Poll;
use std::thread::{self, Thread};
use std::time::Duration;

/// How long a caller waits for output itself. It notices a cancellation no sooner.
const PATIENCE: Timespec = Timespec {
    tv_sec: 0,
    tv_nsec: 5_000_000,
};
/// How long the background thread stays away after a caller has been reading.
const LINGER: Duration = Duration::from_millis(10);

struct Output {
    wire: Wire,
    pipe: ChildStdout,
    /// Whoever holds the buffer may read.
    buffer: Mutex<Box<[u8]>>,
    /// A caller has come for the buffer since the background thread last looked.
    wanted: AtomicBool,
    summoned: AtomicBool,
    background: OnceLock<Thread>,
}

/// The driver's hold on the output, which must not keep the pipe open.
struct Baton(Weak<Output>);

struct Input {
    pipe: Arc<OwnedFd>,
    farewell: Arc<PipeReader>,
}

pub(super) fn attach(
    wire: &Wire,
    stdin: ChildStdin,
    stdout: ChildStdout,
) -> Result<crate::driver::LetGo> {
    let failed = |error: io::Error| transport_error("cannot set up the server's pipes", error);
    // Closing this wakes both threads, even if a stray process still holds the other pipes.
    let (farewell, waver) = io::pipe().map_err(failed)?;
    let (farewell, waver) = (Arc::new(farewell), Mutex::new(Some(waver)));
    rustix::io::ioctl_fionbio(&stdin, true).map_err(|error| failed(error.into()))?;
    let input = Input {
        pipe: Arc::new(stdin.into()),
        farewell: farewell.clone(),
    };
    let pipe = input.pipe.clone();
    wire.outbox.set_shortcut(
        Box::new(move |bytes| Ok(rustix::io::write(&pipe, bytes)?)),
        false,
    );
    let own = wire.clone();
    wire.driver
        .workers
        .thread("writer", move || drop(write_all(&own, input)))?;

    let output = Arc::new(Output {
        wire: wire.clone(),
        pipe: stdout,
        buffer: Mutex::new(vec![0; READ_BYTES].into()),
        wanted: AtomicBool::new(false),
        summoned: AtomicBool::new(false),
        background: OnceLock::new(),
    });
    wire.set_assist(Arc::new(Baton(Arc::downgrade(&output))));
    wire.driver
        .workers
        .thread("reader", move || output.read_in_background(&farewell))?;
    Ok(Box::new(move || drop(lock(&waver).take())))
}

/// Waits until `pipe` is ready; false if `farewell` came first.
fn await_ready(pipe: &impl AsFd, flags: PollFlags, farewell: &PipeReader) -> bool {
    let mut both = [
        PollFd::new(pipe, flags),
        PollFd::new(farewell, PollFlags::IN),
    ];
    while poll(&mut both, None) == Err(Errno::INTR) {}
    both[1].revents().is_empty() && !both[0].revents().is_empty()
}

impl Write for Input {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        loop {
            match rustix::io::write(&self.pipe, bytes) {
                Err(Errno::AGAIN) if await_ready(&self.pipe, PollFlags::OUT, &self.farewell) => {}
                outcome => return Ok(outcome?),
            }
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Output {
    /// Reads a pipe that is ready; `None` at its end.
    #[inline]
    fn read<'a>(&self, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
        let count =
            rustix::io::retry_on_intr(|| rustix::io::read(&self.pipe, &mut *buffer)).ok()?;
        (count > 0).then(|| &buffer[..count])
    }

    fn read_in_background(&self, farewell: &PipeReader) {
        self.background.get_or_init(thread::current);
        loop {
            let mut buffer = lock(&self.buffer);
            let ready = await_ready(&self.pipe, PollFlags::IN, farewell);
            let Some(bytes) = ready.then(|| self.read(&mut buffer)).flatten() else {
                break;
            };
            self.summoned.store(false, SeqCst);
            let (needed, woken) = self
                .wire
                .received(bytes, |state| state.slots.unfinished() > 0);
            // Whoever is woken is likely to call again, and should then find the buffer free.
            drop(buffer);
            drop(woken);
            while !needed && self.wanted.swap(false, SeqCst) && !self.await_summons() {}
        }
        self.wire.silent.set();
    }

    /// Waits for [`LINGER`]. An earlier summons may have left a wake-up behind, which must not cut that short.
    fn await_summons(&self) -> bool {
        block_for(
            LINGER,
            poll_fn(|_| {
                if self.summoned.load(SeqCst) {
                    Poll::Ready(())
                } else {
                    Poll::Pending
                }
            }),
        )
        .is_some()
    }

    fn summon(&self) {
        if !self.summoned.swap(true, SeqCst) {
            self.background.get().into_iter().for_each(Thread::unpark);
        }
    }
}

impl Assist for Baton {
    #[inline]
    fn assist(self: Arc<Self>, driver: &Arc<Driver>, call: CallId) {
        let Some(output) = self.0.upgrade() else {
            return;
        };
        output.wanted.store(true, SeqCst);
        let Ok(mut buffer) = output.buffer.try_lock() else {
            return output.summon();
        };
        let look =
            |state: &crate::driver::State| (state.slots.has_news(call), state.slots.unfinished());
        // Another reader may have taken the answer.
        let (mut answered, mut unfinished) = driver.with(|state| look(state));
        while !answered
            && poll(
                &mut [PollFd::new(&output.pipe, PollFlags::IN)],
                Some(&PATIENCE),
            ) == Ok(1)
        {
            let Some(bytes) = output.read(&mut buffer) else {
                break;
            };
            ((answered, unfinished), _) = output.wire.received(bytes, look);
        }
        drop(buffer);
        if unfinished > 0 {
            output.summon();
        }
    }

    fn summon(&self) {
        self.0
            .upgrade()
            .into_iter()
            .for_each(|output| output.summon());
    }
}
