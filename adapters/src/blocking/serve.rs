//! Serves a `Server` on a byte stream.

use crate::channel::Hosted;
use crate::clock::Clock;
use crate::driver::Outbox;
use sansmcp_core::server::Server;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::sync::Arc;
use std::thread;

/// Serves one client on standard input and output, until the input ends.
pub fn serve_stdio(server: Server) -> io::Result<()> {
    serve(server, io::stdin(), io::stdout())
}

/// Serves one client on a byte stream with a frame on each line, until the input ends and the last
/// reply is given. It trusts that client: no line is too long.
pub fn serve(server: Server, reader: impl Read + Send, mut writer: impl Write) -> io::Result<()> {
    let inbox = Arc::new(Outbox::default());
    let mut written = Ok(());
    let send = |mut frame: Vec<u8>| {
        frame.push(b'\n');
        if written.is_ok() {
            written = writer.write_all(&frame).and_then(|()| writer.flush());
        }
    };
    let read = thread::scope(|scope| {
        let reading = scope.spawn(|| {
            let read = BufReader::new(reader)
                .split(b'\n')
                .try_for_each(|line| line.map(|line| _ = inbox.send(line, true)));
            inbox.close();
            read
        });
        Hosted::new(server, inbox.clone(), Clock::real(), send).run(true);
        reading
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    });
    // A client that hangs up is the usual end.
    read.and(written).or_else(|error| {
        if error.kind() == io::ErrorKind::BrokenPipe {
            Ok(())
        } else {
            Err(error)
        }
    })
}
