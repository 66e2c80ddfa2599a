use crate::Command;
use crate::blocking::stream::{Shared, attach};
use crate::channel::Channel;
use crate::driver::{Stop, Wire};
use sansmcp_core::Result;
use sansmcp_core::server::Server;
use std::fmt;
use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::Arc;

/// What a client connects to. Each kind works with the blocking and with the async client.
///
/// | From | Connects to |
/// | --- | --- |
/// | `&str`, `String` | the server at that URL |
/// | [`Command`], or that of std | a subprocess, which is started again if it dies |
/// | [`Server`] | a server in this process |
/// | `TcpStream`, `UnixStream`, [`stream`](Self::stream) | a byte stream with a frame on each line |
/// | [`Channel`] | whatever is at the other end of a channel of frames |
pub struct Target(pub(crate) Kind);

pub(crate) enum Kind {
    #[cfg_attr(not(feature = "http"), expect(dead_code))]
    /// With the headers that come with it.
    Url(String, Vec<(String, String)>),
    Command(Box<Command>),
    /// Runs a server, which is told whether to reveal its errors. A program without one links none.
    Server(Box<dyn FnOnce(Wire, bool) -> Result<Stop> + Send>),
    /// A connection that is already made. This sets its reading and writing going.
    Open(Box<dyn FnOnce(Wire) -> Result<Stop> + Send>),
}

impl Target {
    /// A byte stream of your own, read and written by two threads.
    ///
    /// Closing the client drops the writer. The thread that reads ends when the reader does, so
    /// the other side should take that as its cue to hang up.
    pub fn stream(reader: impl Read + Send + 'static, writer: impl Write + Send + 'static) -> Self {
        Self::open(|wire| attach(&wire, reader, writer, || ()))
    }

    pub(crate) fn open(attach: impl FnOnce(Wire) -> Result<Stop> + Send + 'static) -> Self {
        Self(Kind::Open(Box::new(attach)))
    }
}

impl From<&str> for Target {
    fn from(url: &str) -> Self {
        Self(Kind::Url(url.into(), Vec::new()))
    }
}

impl From<&String> for Target {
    fn from(url: &String) -> Self {
        url.as_str().into()
    }
}

impl From<String> for Target {
    fn from(url: String) -> Self {
        url.as_str().into()
    }
}

impl From<Command> for Target {
    fn from(command: Command) -> Self {
        Self(Kind::Command(Box::new(command)))
    }
}

impl From<std::process::Command> for Target {
    fn from(command: std::process::Command) -> Self {
        Command::from(command).into()
    }
}

impl From<Server> for Target {
    fn from(server: Server) -> Self {
        Self(Kind::Server(Box::new(|wire, reveal| {
            crate::channel::host(
                if reveal {
                    server.reveal_errors()
                } else {
                    server
                },
                wire,
            )
        })))
    }
}

impl From<Channel> for Target {
    fn from(channel: Channel) -> Self {
        Self::open(|wire| Ok(channel.attach(wire)))
    }
}

macro_rules! socket {
    ($($(#[$system:meta])* $type:ty;)*) => {$(
        $(#[$system])*
        impl From<$type> for Target {
            fn from(socket: $type) -> Self {
                let socket = Arc::new(socket);
                let (reader, writer) = (Shared(socket.clone()), Shared(socket.clone()));
                let hang_up = move || drop(socket.shutdown(Shutdown::Both));
                Self::open(|wire| attach(&wire, reader, writer, hang_up))
            }
        }
    )*};
}

socket! {
    TcpStream;
    #[cfg(unix)]
    std::os::unix::net::UnixStream;
}

impl fmt::Debug for Target {
    /// A URL and a command's arguments may hold secrets.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Kind::Url(..) => f.write_str("Url"),
            Kind::Command(command) => command.fmt(f),
            Kind::Server(_) => f.write_str("Server"),
            Kind::Open(_) => f.write_str("Stream"),
        }
    }
}
