//! Runs a `Server` in this process: feeds it frames and time, and catches its handlers' panics.

use super::channel::{Channel, pair};
use crate::sync::panic_message;
use crate::time::{Clock, Timer};
use futures_lite::{Stream, stream};
use sansmcp_core::Instant;
use sansmcp_core::server::Server;
use std::future::poll_fn;
use std::iter;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

/// A server with its input and output. It is a trait object so that a program without a server links none.
pub(crate) trait Serve {
    /// Does all that the server can do now. Ready once it is done.
    fn poll(&mut self, cx: &mut Context<'_>, now: &mut dyn FnMut() -> Instant) -> Poll<()>;

    fn deadline(&self) -> Option<Instant>;
}

/// Runs a server until it is done.
pub(crate) async fn run(mut server: Box<impl Serve + ?Sized>, mut clock: Clock<impl Timer>) {
    poll_fn(|cx| {
        let outcome = server.poll(cx, &mut || clock.now().machine);
        let now = clock.now();
        clock.wake_at(cx, now, server.deadline(), None);
        outcome
    })
    .await;
}

/// Puts `server` at the other end of a channel. It is done as soon as its client has gone.
pub(crate) fn behind_channel(server: Server) -> (Channel, Box<dyn Serve + Send>) {
    let (channel, peer) = pair();
    let input = stream::unfold(peer.clone(), |peer| async {
        Some((peer.recv_async().await?, peer))
    });
    let serving = Serving {
        server,
        input: Box::pin(input),
        output: move |frame| peer.send_owned(frame),
        finishes_replies: false,
    };
    (channel, Box::new(serving))
}

struct Serving<I, O> {
    server: Server,
    input: Pin<Box<I>>,
    output: O,
    /// Replies that are under way when the input ends are still given.
    finishes_replies: bool,
}

impl<I, O: FnMut(Vec<u8>)> Serving<I, O> {
    /// Runs one step of the server, and sends what came of it. Returns false if a handler panicked.
    fn step(&mut self, step: impl FnOnce(&mut Server)) -> bool {
        let outcome = catch_unwind(AssertUnwindSafe(|| step(&mut self.server)));
        if let Err(payload) = &outcome {
            self.server.handle_panic(panic_message(&**payload));
        }
        iter::from_fn(|| self.server.poll_transmit()).for_each(&mut self.output);
        outcome.is_ok()
    }
}

impl<I: Stream<Item = Vec<u8>>, O: FnMut(Vec<u8>)> Serve for Serving<I, O> {
    fn poll(&mut self, cx: &mut Context<'_>, now: &mut dyn FnMut() -> Instant) -> Poll<()> {
        loop {
            // A panic cuts a step short, so it is repeated for the replies after that one.
            while !self.step(|server| server.handle_timeout(now())) {}
            while !self.step(|server| server.handle_wake(now(), cx.waker())) {}
            match ready!(self.input.as_mut().poll_next(cx)) {
                Some(frame) => self.step(|server| server.handle_frame(now(), &frame)),
                None if self.finishes_replies && self.server.is_busy() => return Poll::Pending,
                None => return Poll::Ready(()),
            };
        }
    }

    fn deadline(&self) -> Option<Instant> {
        self.server.poll_timeout()
    }
}

/// Serves one client on standard input and output, until the input ends.
#[cfg(not(target_family = "wasm"))]
pub fn serve_stdio(server: Server) -> std::io::Result<()> {
    serve(server, std::io::stdin(), std::io::stdout())
}

/// Serves one client on a byte stream with one frame per line, until the input ends and the last reply is sent. It
/// trusts that client, and does not limit the length of a line.
#[cfg(not(target_family = "wasm"))]
pub fn serve(
    server: Server,
    reader: impl std::io::Read + Send,
    mut writer: impl std::io::Write,
) -> std::io::Result<()> {
    use std::io::{BufRead, BufReader, ErrorKind};
    use std::{panic, thread};

    let (lines, input) = async_channel::unbounded();
    let read_lines = move || {
        let mut read = BufReader::new(reader).split(b'\n');
        read.try_for_each(|line| line.map(|line| drop(lines.try_send(line))))
    };
    let mut written = Ok(());
    let serving = Serving {
        server,
        input: Box::pin(input),
        output: |mut frame: Vec<u8>| {
            frame.push(b'\n');
            if written.is_ok() {
                written = writer.write_all(&frame).and_then(|()| writer.flush());
            }
        },
        finishes_replies: true,
    };
    let read = thread::scope(|scope| {
        let reading = scope.spawn(read_lines);
        let clock = Clock::new(async_io::Timer::after, None);
        futures_lite::future::block_on(run(Box::new(serving), clock));
        reading
            .join()
            .unwrap_or_else(|panic| panic::resume_unwind(panic))
    });
    match read.and(written) {
        // A client that hangs up is the usual end.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome,
    }
}
