//! Any blocking byte stream: one thread reads it and one writes it.

use crate::driver::{Stop, Wire, transport_error};
use crate::sync::block_on;
use sansmcp_core::{Error, ErrorKind, Result};
use std::future::poll_fn;
use std::io::{self, Read, Write};
use std::sync::Arc;
use std::time::Duration;

pub(crate) const READ_BYTES: usize = 64 << 10;

/// Lets threads use one socket, and another shut it down.
pub(crate) struct Shared<S>(pub(crate) Arc<S>);

impl<S> Read for Shared<S>
where
    for<'a> &'a S: Read,
{
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        (&*self.0).read(buffer)
    }
}

impl<S> Write for Shared<S>
where
    for<'a> &'a S: Write,
{
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        (&*self.0).write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Why a stream ended.
pub(crate) fn stream_error(outcome: io::Result<()>) -> Error {
    match outcome {
        Ok(()) => Error::new(ErrorKind::Transport, "the server closed the connection"),
        Err(error) => transport_error("the connection to the server broke", error),
    }
}

/// What ends a stream: waits for its last frames to be written, then hangs up.
pub(crate) fn stop(wire: &Wire, hang_up: impl Fn() + Send + Sync + 'static) -> Stop {
    let (flushed, patience) = (wire.flushed.clone(), wire.driver.limits.exit_timeout);
    Arc::new(move || {
        flushed.wait(patience);
        hang_up();
        Ok(())
    })
}

pub(crate) fn attach(
    wire: &Wire,
    reader: impl Read + Send + 'static,
    writer: impl Write + Send + 'static,
    hang_up: impl Fn() + Send + Sync + 'static,
) -> Result<Stop> {
    let (reading, writing) = (wire.clone(), wire.clone());
    wire.driver.workers.thread("reader", move || {
        reading.ended(stream_error(read_all(&reading, reader)))
    })?;
    wire.driver.workers.thread("writer", move || {
        if let Err(error) = write_all(&writing, writer) {
            // The server's last answers may be yet to be read.
            writing.silent.wait(Duration::from_millis(250));
            writing.ended(stream_error(Err(error)));
        }
    })?;
    Ok(stop(wire, hang_up))
}

/// Pipes that cannot be polled. They end with their process tree.
#[cfg(not(unix))]
pub(crate) fn attach_pipes(
    wire: &Wire,
    stdin: std::process::ChildStdin,
    stdout: std::process::ChildStdout,
) -> Result<crate::driver::LetGo> {
    let (reading, writing) = (wire.clone(), wire.clone());
    wire.driver
        .workers
        .thread("reader", move || drop(read_all(&reading, stdout)))?;
    wire.driver
        .workers
        .thread("writer", move || drop(write_all(&writing, stdin)))?;
    Ok(Box::new(|| ()))
}

fn read_all(wire: &Wire, mut reader: impl Read) -> io::Result<()> {
    let mut buffer = vec![0; READ_BYTES];
    let outcome = loop {
        match reader.read(&mut buffer) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Ok(count @ 1..) => drop(wire.received(&buffer[..count], |_| ())),
            end => break end.map(drop),
        }
    };
    wire.silent.set();
    outcome
}

pub(super) fn write_all(wire: &Wire, mut writer: impl Write) -> io::Result<()> {
    let mut bytes = Vec::new();
    let mut write = || {
        while block_on(poll_fn(|cx| wire.poll_take(cx, &mut bytes))) {
            let mut written = 0;
            while written < bytes.len() {
                written +=
                    wire.outbox
                        .count_written(writer.write(&bytes[written..]), &bytes, written)?;
            }
            writer.flush()?;
        }
        Ok(())
    };
    let outcome = write();
    drop(writer);
    wire.flushed.set();
    outcome
}
