//! A game's or an editor's loop: one thread, which drives `ClientState` and never waits for the server.
//!
//! `frame_loop PROGRAM [ARG...]` calls the tool `form`, and answers its question 30 frames later.

use sansmcp::machine::{ClientState, Config, Event, Instant, Request, Response, Transmit};
use sansmcp::model::ElicitResult;
use sansmcp::{Answer, Error, ErrorKind, json};
use std::io::{self, Read, Write};
use std::process::Command;
use std::time::Duration;

const FRAME: Duration = Duration::from_millis(16);

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let (program, args) = args.split_first().ok_or("name the server's program")?;
    let (mut server, mut socket) = spawn(Command::new(program).args(args))?;

    let mut config = Config::default();
    config.forms = true;
    let (origin, mut client) = (
        std::time::Instant::now(),
        ClientState::new(Instant::ZERO, config),
    );
    client.start(Instant::ZERO, Request::call_tool("form", ()));
    let (mut unsent, mut buffer, mut dialog) = (Vec::new(), vec![0; 64 << 10], None);

    for frame in 0_u64.. {
        let now = Instant::ZERO + origin.elapsed();
        match socket.read(&mut buffer) {
            Ok(count @ 1..) => client.handle_bytes(now, &buffer[..count]),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            _ => client.handle_end(
                now,
                Error::new(ErrorKind::Transport, "the server has gone"),
                0,
            ),
        }
        client.handle_timeout(now);

        if let Some((ask, _)) = dialog.take_if(|(_, opened)| frame >= *opened + 30) {
            client.answer(
                now,
                ask,
                Ok(Answer::Elicit(ElicitResult::accept(
                    json!({"name": "Ada"}),
                )?)),
            );
        }
        while let Some(event) = client.poll_event() {
            match event {
                Event::Ask { ask, .. } => {
                    println!("frame {frame}: a dialog opens");
                    dialog = Some((ask, frame));
                }
                Event::Withdrawn(_) => dialog = None,
                Event::Done { result, .. } => {
                    server.kill().and_then(|()| server.wait())?;
                    if let Response::CallTool(result) = result? {
                        println!("frame {frame}: {}", result.text());
                    }
                    return Ok(());
                }
                _ => {}
            }
        }

        while let Some(transmit) = client.poll_transmit() {
            if let Transmit::Frame(bytes) = transmit {
                unsent.extend(bytes.into_iter().chain(*b"\n"));
            }
        }
        let written = socket.write(&unsent).unwrap_or(0);
        unsent.drain(..written);

        std::thread::sleep(FRAME); // Draw the frame.
    }
    Ok(())
}

/// Gives the server a socket as its standard input and output, since std can make that non-blocking.
#[cfg(unix)]
fn spawn(command: &mut Command) -> io::Result<(std::process::Child, impl Read + Write + use<>)> {
    let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
    ours.set_nonblocking(true)?;
    let theirs = std::os::fd::OwnedFd::from(theirs);
    Ok((
        command.stdin(theirs.try_clone()?).stdout(theirs).spawn()?,
        ours,
    ))
}

#[cfg(not(unix))]
fn spawn(_: &mut Command) -> io::Result<(std::process::Child, std::net::TcpStream)> {
    Err(io::Error::other("this example needs Unix sockets"))
}
