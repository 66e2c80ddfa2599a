use sansmcp_core::http::types::Uri;
use sansmcp_core::server::HandlerError;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::time::Duration;
use std::{fmt, thread};

const PATH: &str = "/callback";
const PAUSE: Duration = Duration::from_millis(20);
/// Browsers open connections that they never use.
const MAX_VISITORS: usize = 32;

/// Sends a person to a sign-in page, and learns where the browser is sent back to.
pub trait Browser: Send + 'static {
    /// Gets ready for a redirect, and gives the URL to be redirected to. `preferred` is the one
    /// from the last sign-in; with another, a client that registered itself does so again.
    fn redirect_uri(&mut self, preferred: Option<&str>) -> Result<String, HandlerError>;

    /// Shows the page at `url`, and gives the whole URL of the redirect. It should give up soon
    /// after `cancelled` turns true.
    fn visit(&mut self, url: &str, cancelled: &dyn Fn() -> bool) -> Result<String, HandlerError>;

    /// The attempt is over, with or without a visit.
    fn finish(&mut self) {}
}

type Opener = Box<dyn FnMut(&str) -> Result<(), HandlerError> + Send>;

/// The system's browser, redirected to a port on 127.0.0.1 that is open only during the sign-in.
pub struct LoopbackBrowser {
    port: Option<u16>,
    opener: Opener,
    listener: Option<TcpListener>,
}

impl LoopbackBrowser {
    /// Redirects to `http://127.0.0.1:PORT/callback`, on any free port.
    pub fn new() -> Self {
        Self {
            port: None,
            opener: Box::new(|url| Ok(Self::open_page(url)?)),
            listener: None,
        }
    }

    /// Uses this port and no other, for a client that was registered with it.
    #[must_use]
    pub fn port(self, port: u16) -> Self {
        Self {
            port: Some(port),
            ..self
        }
    }

    /// Shows the page by `opener`, which may print its URL. It must not wait for the redirect.
    #[must_use]
    pub fn opener(
        self,
        opener: impl FnMut(&str) -> Result<(), HandlerError> + Send + 'static,
    ) -> Self {
        Self {
            opener: Box::new(opener),
            ..self
        }
    }

    /// Opens an `http` or `https` URL in the system's browser. This is the default opener.
    pub fn open_page(url: &str) -> io::Result<()> {
        webbrowser::open(url).map_err(|error| {
            io::Error::new(error.kind(), format!("cannot open a browser: {error}"))
        })
    }
}

impl Default for LoopbackBrowser {
    fn default() -> Self {
        Self::new()
    }
}

impl Browser for LoopbackBrowser {
    fn redirect_uri(&mut self, preferred: Option<&str>) -> Result<String, HandlerError> {
        self.listener = None;
        let bind = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port));
        let listener = match self.port {
            Some(port) => {
                bind(port).map_err(|error| format!("cannot listen on port {port}: {error}"))?
            }
            None => bind(
                preferred
                    .and_then(|url| url.parse::<Uri>().ok()?.port_u16())
                    .unwrap_or(0),
            )
            .or_else(|_| bind(0))?,
        };
        listener.set_nonblocking(true)?;
        Ok(format!(
            "http://{}{PATH}",
            self.listener.insert(listener).local_addr()?
        ))
    }

    fn visit(&mut self, url: &str, cancelled: &dyn Fn() -> bool) -> Result<String, HandlerError> {
        let listener = self.listener.take().ok_or("there is no redirect URI")?;
        (self.opener)(url)?;
        let mut visitors: Vec<(TcpStream, Vec<u8>)> = Vec::new();
        while !cancelled() {
            if let Ok((stream, _)) = listener.accept() {
                stream.set_nonblocking(true)?;
                visitors.drain(..visitors.len().saturating_sub(MAX_VISITORS));
                visitors.push((stream, Vec::new()));
            }
            let mut arrival = None;
            visitors.retain_mut(|(stream, request)| attend(stream, request, &mut arrival));
            if let Some(target) = arrival {
                return Ok(format!("http://{}{target}", listener.local_addr()?));
            }
            thread::sleep(PAUSE);
        }
        Err("it was cancelled".into())
    }

    fn finish(&mut self) {
        self.listener = None;
    }
}

/// Reads what a visitor has sent, and answers once that is a request. Returns whether to keep waiting for it.
fn attend(stream: &mut TcpStream, request: &mut Vec<u8>, arrival: &mut Option<String>) -> bool {
    let room = crate::net::HEAD_BYTES.saturating_sub(request.len());
    let more_to_come = stream
        .take(room as u64)
        .read_to_end(request)
        .is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock);
    let request = String::from_utf8_lossy(request);
    if !request.contains("\r\n\r\n") {
        return more_to_come;
    }
    let target = request
        .strip_prefix("GET ")
        .and_then(|rest| rest.split(' ').next())
        .unwrap_or_default();
    let query = target
        .strip_prefix(PATH)
        .and_then(|rest| rest.strip_prefix('?'))
        .unwrap_or_default();
    let has = |name: &str| query.split('&').any(|pair| pair.starts_with(name));
    // The page says nothing that was in the request.
    let (status, page) = if has("code=") || has("error=") {
        *arrival = Some(target.into());
        (
            "200 OK",
            "You can close this page, and go back to the program.\n",
        )
    } else {
        ("404 Not Found", "")
    };
    let head = "Content-Type: text/plain\r\nCache-Control: no-store\r\nConnection: close";
    let _ = stream.write_all(
        format!(
            "HTTP/1.1 {status}\r\n{head}\r\nContent-Length: {}\r\n\r\n{page}",
            page.len()
        )
        .as_bytes(),
    );
    false
}

impl fmt::Debug for LoopbackBrowser {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LoopbackBrowser")
            .field("port", &self.port)
            .finish_non_exhaustive()
    }
}
