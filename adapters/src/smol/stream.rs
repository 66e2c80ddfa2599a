//! Async byte streams and pipes: one task reads and one writes.

use super::executor::spawn;
use crate::Target;
use crate::blocking::stream::{READ_BYTES, stop, stream_error};
use crate::driver::Wire;
use crate::sync::Signal;
use smol::Timer;
use smol::future::{poll_fn, yield_now};
use smol::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use std::io;
use std::pin::pin;
use std::time::Duration;

impl Target {
    /// An async byte stream of your own, with the traits of `futures-io`. Closing the client closes
    /// the writer, and drops both.
    pub fn async_stream(
        reader: impl AsyncRead + Send + 'static,
        writer: impl AsyncWrite + Send + 'static,
    ) -> Self {
        Self::open(|wire| {
            let (reading, writing) = (wire.clone(), wire.clone());
            let read = async move { reading.ended(stream_error(read_all(&reading, reader).await)) };
            let write = async move {
                if let Err(error) = write_all(&writing, writer).await {
                    // The server's last answers may be yet to be read.
                    writing
                        .silent
                        .interrupt(Timer::after(Duration::from_millis(250)))
                        .await;
                    writing.ended(stream_error(Err(error)));
                }
            };
            Ok(stop(&wire, run_both(&wire, read, write)))
        })
    }
}

impl From<smol::net::TcpStream> for Target {
    fn from(socket: smol::net::TcpStream) -> Self {
        Self::async_stream(socket.clone(), socket)
    }
}

#[cfg(unix)]
impl From<smol::net::unix::UnixStream> for Target {
    fn from(socket: smol::net::unix::UnixStream) -> Self {
        Self::async_stream(socket.clone(), socket)
    }
}

/// Gives what stops both.
fn run_both<R, W>(wire: &Wire, read: R, write: W) -> impl Fn() + Send + Sync + use<R, W>
where
    R: Future + Send + 'static,
    W: Future + Send + 'static,
{
    let farewell = Signal::default();
    let (reading, writing) = (farewell.clone(), farewell.clone());
    spawn(
        &wire.driver,
        async move { _ = reading.interrupt(read).await },
    )
    .detach();
    spawn(
        &wire.driver,
        async move { _ = writing.interrupt(write).await },
    )
    .detach();
    move || farewell.set()
}

#[cfg(unix)]
pub(super) fn attach_pipes(
    wire: &Wire,
    stdin: std::process::ChildStdin,
    stdout: std::process::ChildStdout,
) -> sansmcp_core::Result<crate::driver::LetGo> {
    let register = |pipe: std::os::fd::OwnedFd| {
        smol::Async::new(std::fs::File::from(pipe)).map_err(|error| {
            crate::driver::transport_error("cannot set up the server's pipes", error)
        })
    };
    let (stdin, stdout) = (
        std::sync::Arc::new(register(stdin.into())?),
        register(stdout.into())?,
    );
    let pipe = stdin.clone();
    wire.outbox.set_shortcut(
        Box::new(move |bytes| io::Write::write(&mut pipe.get_ref(), bytes)),
        true,
    );
    let (reading, writing) = (wire.clone(), wire.clone());
    let read = async move { read_all(&reading, stdout).await };
    let write = async move { write_all(&writing, &*stdin).await };
    Ok(Box::new(run_both(wire, read, write)))
}

async fn read_all(wire: &Wire, reader: impl AsyncRead) -> io::Result<()> {
    let (mut reader, mut buffer) = (pin!(reader), vec![0; READ_BYTES]);
    let outcome = loop {
        match reader.read(&mut buffer).await {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Ok(count @ 1..) => drop(wire.received(&buffer[..count], |_| ())),
            end => break end.map(drop),
        }
        // A server that never pauses must not starve the timers.
        yield_now().await;
    };
    wire.silent.set();
    outcome
}

async fn write_all(wire: &Wire, writer: impl AsyncWrite) -> io::Result<()> {
    let write = async {
        let (mut writer, mut bytes) = (pin!(writer), Vec::new());
        while poll_fn(|cx| wire.poll_take(cx, &mut bytes)).await {
            let mut written = 0;
            while written < bytes.len() {
                let outcome = writer.write(&bytes[written..]).await;
                written += wire.outbox.count_written(outcome, &bytes, written)?;
            }
            writer.flush().await?;
        }
        writer.close().await
    };
    let outcome = write.await;
    wire.flushed.set();
    outcome
}
