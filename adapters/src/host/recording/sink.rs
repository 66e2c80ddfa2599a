//! Joins a recorder to a connection. The connection must not block, so a thread does the writing.

use super::recorder::{Recorder, Recording};
use crate::client::{Builder, Flavor};
use crate::connection::EventSink;
use crate::error::caused_by;
use async_channel::{Receiver, Sender};
use futures_lite::FutureExt;
use futures_lite::future::{Boxed, block_on};
use sansmcp_core::internal::{Entry, Writer};
use sansmcp_core::{Event, Result};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::task::{Context, Poll, Waker};
use std::{io, thread};

/// With more than this waiting for the writer, the recording fails.
const MAX_BACKLOG_BYTES: usize = 256 << 20;

impl<F: Flavor> Builder<F> {
    /// Records the connection, for a [`Replay`](super::Replay). This turns the cache off, so that every request is
    /// in the recording. If writing fails, the recording ends there, and `close` returns the error.
    pub fn record(self, recorder: Recorder) -> Self {
        self.set(|settings| {
            settings.config.records = true;
            let writer = Writer::new(settings.config.secrets.clone());
            settings.sink = Some(Box::new(RecordingSink::new(Recording::new(
                recorder, writer,
            ))));
        })
    }
}

enum Message {
    Entry(Entry),
    /// To be called once the entries before it are written.
    Callback(Box<dyn FnOnce() + Send>),
    Overflow,
}

struct RecordingSink {
    messages: Sender<Message>,
    backlog_bytes: Arc<AtomicUsize>,
    /// Ends once `messages` is closed and all is written, or at the first failure.
    writing: Boxed<io::Result<()>>,
}

impl RecordingSink {
    fn new(recording: Recording) -> Self {
        let (messages, backlog) = async_channel::unbounded();
        let backlog_bytes = Arc::<AtomicUsize>::default();
        let writing = write_all(recording, backlog, backlog_bytes.clone());
        let writing = match cfg!(target_family = "wasm") {
            true => writing.boxed(),
            false => on_a_thread(writing).boxed(),
        };
        Self {
            messages,
            backlog_bytes,
            writing,
        }
    }

    fn send(&mut self, message: Message) -> bool {
        let is_taken = self.messages.try_send(message).is_ok();
        // wasm has no threads, and no writer there can block.
        if is_taken
            && cfg!(target_family = "wasm")
            && let Poll::Ready(outcome) = self.writing.poll(&mut Context::from_waker(Waker::noop()))
        {
            self.writing = std::future::ready(outcome).boxed();
        }
        is_taken
    }
}

async fn write_all(
    mut recording: Recording,
    backlog: Receiver<Message>,
    backlog_bytes: Arc<AtomicUsize>,
) -> io::Result<()> {
    let mut written = Ok(());
    while let Ok(message) = backlog.recv().await {
        match message {
            Message::Callback(callback) => callback(),
            _ if written.is_err() => {}
            Message::Entry(entry) => {
                let bytes = entry.bytes();
                written = recording.write(entry);
                backlog_bytes.fetch_sub(bytes, SeqCst);
            }
            Message::Overflow => {
                written = Err(io::Error::other("its writer is more than 256 MiB behind"))
            }
        }
        if let Err(error) = &written {
            recording.report(error);
            backlog.close();
        }
    }
    written.and_then(|()| recording.commit())
}

/// Starts `writing` now, and gives a future of its outcome.
fn on_a_thread(
    writing: impl Future<Output = io::Result<()>> + Send + 'static,
) -> impl Future<Output = io::Result<()>> {
    let (sender, outcome) = async_channel::bounded(1);
    let thread = thread::Builder::new().name("sansmcp-recorder".into());
    let spawned = thread.spawn(move || drop(sender.try_send(block_on(writing))));
    async move {
        spawned?;
        outcome.recv().await.map_err(io::Error::other)?
    }
}

impl EventSink for RecordingSink {
    fn handle_event(&mut self, event: Event) {
        let Event::Recorded(entry) = event else {
            return;
        };
        if self.backlog_bytes.fetch_add(entry.bytes(), SeqCst) <= MAX_BACKLOG_BYTES {
            self.send(Message::Entry(*entry));
        } else {
            self.send(Message::Overflow);
            self.messages.close();
        }
    }

    fn when_caught_up(&mut self, callback: Box<dyn FnOnce() + Send>) -> bool {
        self.backlog_bytes.load(SeqCst) > 0 && self.send(Message::Callback(callback))
    }

    fn poll_close(&mut self, cx: &mut Context<'_>) -> Poll<Result<()>> {
        self.messages.close();
        let outcome = self.writing.poll(cx);
        outcome.map_err(|error| caused_by("cannot write the recording", error))
    }
}
