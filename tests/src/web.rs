//! A small HTTP/1.1 server on loopback, with a thread for each connection.

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use rustls::pki_types::PrivateKeyDer;
use serde_json::Value;
use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, Weak};
use std::thread;

#[derive(Debug, Clone, Default)]
pub struct Request {
    pub method: String,
    pub target: String,
    /// By lowercase name.
    pub headers: BTreeMap<String, String>,
    pub body: Vec<u8>,
}

impl Request {
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }

    fn read(reader: &mut impl BufRead) -> Option<Self> {
        let mut lines = reader
            .lines()
            .map_while(Result::ok)
            .take_while(|line| !line.is_empty());
        let first = lines.next()?;
        let headers = lines.filter_map(|line| {
            line.split_once(':')
                .map(|(name, value)| (name.to_lowercase(), value.trim().into()))
        });
        let mut words = first.split(' ').map(String::from);
        let mut request = Self {
            method: words.next()?,
            target: words.next()?,
            headers: headers.collect(),
            body: Vec::new(),
        };
        request.body = vec![0; request.header("content-length").parse().unwrap_or(0)];
        reader.read_exact(&mut request.body).ok().map(|()| request)
    }
}

pub trait Stream: Read + Write + Send {}
impl<S: Read + Write + Send> Stream for S {}

/// The way back to the client. An error closes the connection.
pub struct Responder<'a> {
    pub stream: &'a mut dyn Stream,
    pub socket: &'a TcpStream,
}

impl Responder<'_> {
    pub fn raw(&mut self, bytes: impl AsRef<[u8]>) -> io::Result<()> {
        self.stream
            .write_all(bytes.as_ref())
            .and_then(|()| self.stream.flush())
    }

    /// `headers` are lines, each ended by CRLF.
    pub fn send(&mut self, status: u16, headers: &str, body: &str) -> io::Result<()> {
        self.raw(format!(
            "HTTP/1.1 {status} X\r\n{headers}Content-Length: {}\r\n\r\n{body}",
            body.len()
        ))
    }

    pub fn json(&mut self, headers: &str, body: &str) -> io::Result<()> {
        self.send(
            200,
            &format!("Content-Type: application/json\r\n{headers}"),
            body,
        )
    }

    pub fn open_events(&mut self, headers: &str) -> io::Result<()> {
        self.raw(format!(
            "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n{headers}\r\n"
        ))
    }

    /// An empty one ends the body.
    pub fn chunk(&mut self, text: &str) -> io::Result<()> {
        self.raw(format!("{:x}\r\n{text}\r\n", text.len()))
    }

    pub fn client_has_gone(&self) -> bool {
        let peeked = self
            .socket
            .set_nonblocking(true)
            .and_then(|()| self.socket.peek(&mut [0]));
        self.socket.set_nonblocking(false).is_err()
            || !peeked.is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
    }
}

/// Serves until it is dropped.
pub struct Web {
    pub address: SocketAddr,
    scheme: &'static str,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    stopped: AtomicBool,
    accepted: AtomicUsize,
    sockets: Mutex<Vec<Weak<TcpStream>>>,
}

pub trait Handler:
    Fn(&Request, &mut Responder<'_>) -> io::Result<()> + Send + Sync + 'static
{
}
impl<H: Fn(&Request, &mut Responder<'_>) -> io::Result<()> + Send + Sync + 'static> Handler for H {}

impl Web {
    pub fn new(
        handler: impl Fn(&Request, &mut Responder<'_>) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self::with_tls(None, handler)
    }

    pub fn with_tls(tls: Option<Arc<rustls::ServerConfig>>, handler: impl Handler) -> Self {
        let (listener, handler) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(handler));
        let scheme = if tls.is_some() { "https" } else { "http" };
        let web = Self {
            address: listener.local_addr().unwrap(),
            scheme,
            shared: Arc::default(),
        };
        let shared = web.shared.clone();
        thread::spawn(move || {
            for socket in listener
                .incoming()
                .flatten()
                .take_while(|_| !shared.stopped.load(SeqCst))
            {
                let (socket, handler, tls) = (Arc::new(socket), handler.clone(), tls.clone());
                shared.accepted.fetch_add(1, SeqCst);
                let mut sockets = shared.sockets.lock().unwrap();
                sockets.retain(|socket| socket.strong_count() > 0);
                sockets.push(Arc::downgrade(&socket));
                thread::spawn(move || serve(&socket, tls, &*handler));
            }
        });
        web
    }

    pub fn origin(&self) -> String {
        format!("{}://{}", self.scheme, self.address)
    }

    pub fn url(&self) -> String {
        self.origin() + "/mcp"
    }

    /// Passes the connections to a Unix socket at `path` on to this server.
    #[cfg(unix)]
    pub fn also_at(&self, path: &std::path::Path) {
        let (listener, address) = (
            std::os::unix::net::UnixListener::bind(path).unwrap(),
            self.address,
        );
        thread::spawn(move || {
            for near in listener.incoming().flatten() {
                let far = TcpStream::connect(address)?;
                let (near_too, far_too) = (near.try_clone()?, far.try_clone()?);
                thread::spawn(move || (pass_on(&near, &far), far.shutdown(Shutdown::Both)));
                thread::spawn(move || {
                    (
                        pass_on(&far_too, &near_too),
                        near_too.shutdown(Shutdown::Both),
                    )
                });
            }
            io::Result::Ok(())
        });
    }

    pub fn accepted(&self) -> usize {
        self.shared.accepted.load(SeqCst)
    }

    pub fn open_connections(&self) -> usize {
        self.shared
            .sockets
            .lock()
            .unwrap()
            .iter()
            .filter(|socket| socket.strong_count() > 0)
            .count()
    }

    /// Breaks every connection.
    pub fn hang_up(&self) {
        self.shared
            .sockets
            .lock()
            .unwrap()
            .iter()
            .filter_map(Weak::upgrade)
            .for_each(|socket| _ = socket.shutdown(Shutdown::Both));
    }
}

impl Drop for Web {
    fn drop(&mut self) {
        self.shared.stopped.store(true, SeqCst);
        let _ = TcpStream::connect(self.address);
        self.hang_up();
    }
}

#[cfg(unix)]
fn pass_on(mut from: impl Read, mut to: impl Write) -> io::Result<()> {
    let mut buffer = [0; 4096];
    while let count @ 1.. = from.read(&mut buffer)? {
        to.write_all(&buffer[..count])?;
    }
    Ok(())
}

fn serve(socket: &TcpStream, tls: Option<Arc<rustls::ServerConfig>>, handler: &impl Handler) {
    let _ = socket.set_nodelay(true);
    let stream: Box<dyn Stream> = match tls {
        Some(config) => Box::new(rustls::StreamOwned::new(
            rustls::ServerConnection::new(config).unwrap(),
            socket,
        )),
        None => Box::new(socket),
    };
    let mut reader = BufReader::new(stream);
    while let Some(request) = Request::read(&mut reader) {
        if handler(
            &request,
            &mut Responder {
                stream: reader.get_mut(),
                socket,
            },
        )
        .is_err()
        {
            return;
        }
    }
    // Closing with bytes unread would reset the connection, and lose a TLS alert.
    let _ = socket
        .shutdown(Shutdown::Write)
        .and_then(|()| io::copy(&mut &*socket, &mut io::sink()));
}

/// A private certificate authority.
pub struct Ca(CertifiedIssuer<'static, KeyPair>);

impl Default for Ca {
    fn default() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(
            rcgen::DnType::CommonName,
            format!("test CA {}", fastrand::u64(..)),
        );
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }
}

impl Ca {
    pub fn pem(&self) -> String {
        self.0.pem()
    }

    pub fn issue(&self, name: &str) -> (rcgen::Certificate, KeyPair) {
        let key = KeyPair::generate().unwrap();
        (
            CertificateParams::new([name.into()])
                .unwrap()
                .signed_by(&key, &self.0)
                .unwrap(),
            key,
        )
    }

    /// The settings of a server called `name`, which may demand a client certificate from this CA.
    pub fn server(&self, name: &str, wants_certificate: bool) -> Option<Arc<rustls::ServerConfig>> {
        let mut roots = rustls::RootCertStore::empty();
        roots.add(self.0.der().clone()).unwrap();
        #[allow(deprecated)]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let verifier = rustls::server::WebPkiClientVerifier::builder_with_provider(
            roots.into(),
            provider.clone(),
        );
        let verifier = if wants_certificate {
            verifier
        } else {
            verifier.allow_unauthenticated()
        }
        .build()
        .unwrap();
        let (certificate, key) = self.issue(name);
        let config = rustls::ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap();
        let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
        Some(Arc::new(
            config
                .with_client_cert_verifier(verifier)
                .with_single_cert(vec![certificate.der().clone()], key)
                .unwrap(),
        ))
    }
}
