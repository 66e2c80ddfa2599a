use crate::connection::link::Link;
use crate::connection::{FrameLink, Shared};
use crate::error::invalid;
use crate::sync::lock;
use crate::transport::BoxTransport;
use crate::transport::channel::Channel;
use crate::transport::program::Program;
use crate::transport::server::{Serve, behind_channel};
use crate::transport::threaded::{SharedSocket, ThreadedStream};
use sansmcp_core::internal::Command;
use sansmcp_core::server::Server;
use sansmcp_core::{Config, Result};
use std::fmt;
use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::{Arc, Mutex};

/// What a client connects to. Each kind in this table works with every flavor.
///
/// | From | Connects to |
/// | --- | --- |
/// | `&str`, `String` | the server at that URL |
/// | [`Command`], or that of std | a subprocess, which is started again if it dies |
/// | [`Server`] | a server in this process |
/// | `TcpStream`, `UnixStream`, [`stream`](Self::stream) | a byte stream with a frame on each line |
/// | `recording::Replay` | what a server sent when it was recorded |
/// | [`Channel`] | whatever is at the other end of a channel of frames |
/// | [`hosted`](Self::hosted) | whatever is at the other end of a transport of your own |
///
/// ```
/// use sansmcp::{Command, Target};
///
/// let target = |server: &str| match server.contains("://") {
///     true => Target::from(server),
///     false => Command::new(server).into(),
/// };
/// ```
pub struct Target(pub(crate) Kind);

pub(crate) enum Kind {
    Url(Remote),
    Command(Arc<Mutex<Program>>),
    /// A server in this process. It is told whether to reveal its errors.
    Server(OpenServer),
    /// What needs nothing of the runtime: a stream, a channel or a recording.
    Open(Open),
    /// The same, where any number of connections can be made.
    #[cfg(feature = "simulation")]
    Reopen(Reopen),
    /// The hosted builder has the transport.
    Hosted,
}

/// A URL, and what comes with it from a config file.
#[derive(Clone, Default)]
#[cfg_attr(not(feature = "http"), allow(dead_code))]
pub(crate) struct Remote {
    pub(crate) url: String,
    pub(crate) headers: Vec<(String, String)>,
    #[cfg(feature = "config")]
    pub(crate) helper: Option<sansmcp_config::HeadersHelper>,
}

type OpenServer = Box<dyn FnOnce(bool) -> (Channel, Box<dyn Serve + Send>) + Send>;
type Open = Box<dyn FnOnce(Config, &Arc<Shared>) -> Result<Box<dyn Link + Send>> + Send>;
#[cfg(feature = "simulation")]
type Reopen = Arc<dyn Fn(Config, &Arc<Shared>) -> Result<Box<dyn Link + Send>> + Send + Sync>;

impl Kind {
    /// The same target, unless only one client can connect to it.
    #[cfg(feature = "group")]
    pub(super) fn try_clone(&self) -> Option<Self> {
        match self {
            Self::Url(remote) => Some(Self::Url(remote.clone())),
            Self::Command(program) => Some(Self::Command(program.clone())),
            #[cfg(feature = "simulation")]
            Self::Reopen(open) => Some(Self::Reopen(open.clone())),
            Self::Server(_) | Self::Open(_) | Self::Hosted => None,
        }
    }

    /// Opens the kinds that every runtime opens in the same way. The others are errors here.
    pub(crate) fn open(self, config: Config, shared: &Arc<Shared>) -> Result<Box<dyn Link + Send>> {
        match self {
            Self::Open(open) => open(config, shared),
            #[cfg(feature = "simulation")]
            Self::Reopen(open) => open(config, shared),
            #[cfg(not(target_family = "wasm"))]
            Self::Command(program) => spawn(program, config, shared),
            Self::Url(..) => Err(invalid("a URL needs the feature `http` of sansmcp")),
            Self::Hosted => Err(invalid(
                "`Target::hosted` needs a hosted client with a `transport`",
            )),
            _ => Err(invalid("this system cannot run that server")),
        }
    }
}

#[cfg(not(target_family = "wasm"))]
fn spawn(
    program: Arc<Mutex<Program>>,
    config: Config,
    shared: &Arc<Shared>,
) -> Result<Box<dyn Link + Send>> {
    let observed = shared.clone();
    let spawner = Arc::new(crate::transport::process::Spawner {
        program,
        on_stderr: Arc::new(move |line| observed.report_stderr(line)),
        exit_timeout: shared.limits.exit_timeout,
        threads: shared.threads.clone(),
        caller_polls: shared.caller_polls,
    });
    let process = spawner.spawn()?;
    let restart = Box::new(move || Box::pin(spawner.clone().respawn()) as _);
    Ok(Box::new(FrameLink::new(
        shared.start_time(),
        config,
        process,
        Some(restart),
    )))
}

impl Target {
    /// A byte stream of your own, read and written by two threads.
    ///
    /// Closing the client drops the writer. The reading thread ends only when the reader does, so the other side
    /// should then close its end too.
    pub fn stream(reader: impl Read + Send + 'static, writer: impl Write + Send + 'static) -> Self {
        Self::threaded(reader, writer, || ())
    }

    /// The transport that a hosted client is given by [`transport`](crate::hosted::Builder::transport).
    pub fn hosted() -> Self {
        Self(Kind::Hosted)
    }

    fn threaded(
        reader: impl Read + Send + 'static,
        writer: impl Write + Send + 'static,
        hang_up: impl FnOnce() + Send + 'static,
    ) -> Self {
        Self::with_transport(|shared| {
            let stream = ThreadedStream::new(&shared.threads, reader, writer, hang_up)?;
            Ok(Box::new(stream))
        })
    }

    /// A target whose transport `open` makes when the client connects. It cannot reconnect.
    pub(crate) fn with_transport(
        open: impl FnOnce(&Shared) -> Result<BoxTransport> + Send + 'static,
    ) -> Self {
        Self(Kind::Open(Box::new(|config, shared| {
            let transport = open(shared)?;
            Ok(Box::new(FrameLink::new(
                shared.start_time(),
                config,
                transport,
                None,
            )))
        })))
    }
}

impl From<&str> for Target {
    fn from(url: &str) -> Self {
        Self(Kind::Url(Remote {
            url: url.into(),
            ..Remote::default()
        }))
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
        Self(Kind::Command(Arc::new(Program::Ours(command).into())))
    }
}

/// All its settings hold, also after a restart, except that its standard streams are pipes and that it leads a process
/// group of its own. Of this process's variables it gets only the few that a [`Command`] gets.
impl From<std::process::Command> for Target {
    fn from(command: std::process::Command) -> Self {
        Self(Kind::Command(Arc::new(Program::Std(command).into())))
    }
}

impl From<Server> for Target {
    fn from(server: Server) -> Self {
        Self(Kind::Server(Box::new(
            |reveals_errors| match reveals_errors {
                true => behind_channel(server.reveal_errors()),
                false => behind_channel(server),
            },
        )))
    }
}

impl From<Channel> for Target {
    fn from(channel: Channel) -> Self {
        Self::with_transport(|shared| Ok(channel.connect(&shared.driver)))
    }
}

#[cfg(feature = "config")]
impl From<sansmcp_config::Launch> for Target {
    fn from(launch: sansmcp_config::Launch) -> Self {
        match launch {
            sansmcp_config::Launch::Command(command) => command.into(),
            sansmcp_config::Launch::Url {
                url,
                headers,
                helper,
                ..
            } => Self(Kind::Url(Remote {
                url,
                headers,
                helper,
            })),
            _ => Self::with_transport(|_| Err(invalid("this kind of server is not supported"))),
        }
    }
}

macro_rules! socket {
    ($($(#[$system:meta])* $type:ty;)*) => {$(
        $(#[$system])*
        impl From<$type> for Target {
            fn from(socket: $type) -> Self {
                let socket = Arc::new(socket);
                let reader = SharedSocket(socket.clone());
                let writer = SharedSocket(socket.clone());
                let hang_up = move || drop(socket.shutdown(Shutdown::Both));
                Self::threaded(reader, writer, hang_up)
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
            Kind::Command(command) => lock(command).fmt(f),
            Kind::Server(_) => f.write_str("Server"),
            Kind::Open(_) => f.write_str("Stream"),
            #[cfg(feature = "simulation")]
            Kind::Reopen(_) => f.write_str("Simulated"),
            Kind::Hosted => f.write_str("Hosted"),
        }
    }
}
