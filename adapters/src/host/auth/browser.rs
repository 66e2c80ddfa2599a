use super::redirect::Redirect;
use sansmcp_core::server::HandlerError;
use std::sync::mpsc::{Receiver, TryRecvError};
use std::time::Duration;
use std::{fmt, io, thread};

const PAUSE: Duration = Duration::from_millis(20);

/// Opens the sign-in page for the user, and receives the redirect that follows.
pub trait Browser: Send + 'static {
    /// Gets ready for a redirect, and gives the URL to be redirected to. `preferred` is that of
    /// [`OAuth::redirect_uri`](super::OAuth::redirect_uri), or else the one from the last sign-in; with another, a client that registered itself does so again.
    fn redirect_uri(&mut self, preferred: Option<&str>) -> Result<String, HandlerError>;

    /// Shows the page at `url`, and gives the whole URL of the redirect. It should give up soon
    /// after `cancelled` turns true.
    fn visit(&mut self, url: &str, cancelled: &dyn Fn() -> bool) -> Result<String, HandlerError>;

    /// The attempt is over, with or without a visit.
    fn finish(&mut self) {}
}

type Opener = Box<dyn FnMut(&str) -> Result<(), HandlerError> + Send>;

/// Uses the system's browser, and receives the redirect on a loopback port that is open only during the sign-in.
pub struct LoopbackBrowser {
    port: Option<u16>,
    opener: Opener,
    pasted: Option<Receiver<String>>,
    redirect: Option<Redirect>,
}

impl LoopbackBrowser {
    /// Redirects to `http://127.0.0.1:PORT/callback` on any free port, unless the sign-in prefers a particular
    /// loopback URL.
    pub fn new() -> Self {
        Self {
            port: None,
            opener: Box::new(|url| Ok(Self::open_page(url)?)),
            pasted: None,
            redirect: None,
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

    /// Opens the page with `opener`, which may simply print the URL. It must not wait for the redirect.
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

    /// Also accepts the redirect's address from `lines`, where a user whose browser is on another machine can paste
    /// it. Other lines are ignored. The redirect URI then need not be on loopback.
    #[must_use]
    pub fn or_pasted(self, lines: Receiver<String>) -> Self {
        Self {
            pasted: Some(lines),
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
        self.redirect = None;
        let as_preferred = |uri| match Redirect::at(uri) {
            Err(error) if self.pasted.is_some() && error.kind() != io::ErrorKind::AddrInUse => {
                Some(Redirect::elsewhere(uri))
            }
            outcome => outcome.ok(),
        };
        let redirect = match self.port {
            Some(port) => Redirect::on_port(port)
                .map_err(|error| format!("cannot listen on port {port}: {error}"))?,
            None => preferred
                .and_then(as_preferred)
                .map_or_else(|| Redirect::on_port(0), Ok)?,
        };
        Ok(self.redirect.insert(redirect).uri().into())
    }

    fn visit(&mut self, url: &str, cancelled: &dyn Fn() -> bool) -> Result<String, HandlerError> {
        let mut redirect = self.redirect.take().ok_or("there is no redirect URI")?;
        (self.opener)(url)?;
        while !cancelled() {
            let arrival = match self.pasted.as_ref().map(Receiver::try_recv) {
                Some(Ok(line)) => redirect
                    .read(line.trim_matches(|c: char| c.is_whitespace() || "\"'<>".contains(c))),
                Some(Err(TryRecvError::Disconnected)) if !redirect.is_listening() => {
                    return Err("the address of the redirect was not pasted".into());
                }
                _ => None,
            };
            if let Some(arrival) = arrival.or_else(|| redirect.poll()) {
                return Ok(arrival);
            }
            thread::sleep(PAUSE);
        }
        Err("it was cancelled".into())
    }

    fn finish(&mut self) {
        self.redirect = None;
    }
}

impl fmt::Debug for LoopbackBrowser {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LoopbackBrowser")
            .field("port", &self.port)
            .finish_non_exhaustive()
    }
}
