//! Finds each exchange a connection: an idle one, or else a new one.

use super::http1::Http1;
use super::origin::{Origin, host_header};
use super::pool::Pool;
use super::route::{Net, Route};
use super::stream::Stream;
use crate::runtime::{Http, HttpError, Io, ResponseSink};
use crate::sync::{Signal, lock};
use crate::workers::Workers;
use sansmcp_core::http::Bytes;
use sansmcp_core::http::types::{Request, Uri};
use std::io;
use std::net::TcpStream;
use std::sync::{Arc, Mutex};

type Lookup = Signal<Result<Arc<Route>, String>>;

pub(crate) struct HttpClient<I: Io> {
    io: I,
    net: Arc<Net>,
    pool: Pool<Http1<I::Source<TcpStream>>>,
    /// Exchanges that begin together share one.
    lookups: Mutex<Vec<(Origin, Lookup)>>,
    workers: Workers,
}

impl<I: Io> HttpClient<I> {
    pub(super) fn new(io: I, net: Net, workers: Workers) -> Self {
        Self {
            io,
            net: Arc::new(net),
            pool: Pool::default(),
            lookups: Mutex::default(),
            workers,
        }
    }

    /// Finding a route blocks, and so has a thread that ends with it.
    fn look_up(&self, uri: &Uri) -> io::Result<Lookup> {
        let (origin, mut lookups) = (Origin::of(uri), lock(&self.lookups));
        lookups.retain(|(_, lookup)| !lookup.is_set());
        if let Some((_, lookup)) = lookups.iter().find(|(known, _)| known.is(&origin)) {
            return Ok(lookup.clone());
        }
        let (lookup, net, uri) = (Lookup::default(), self.net.clone(), uri.clone());
        let found = lookup.clone();
        let find = move || {
            found.set(
                net.route(&uri)
                    .map(Arc::new)
                    .map_err(|error| error.to_string()),
            )
        };
        self.workers
            .thread("resolver", find)
            .map_err(io::Error::other)?;
        lookups.push((origin, lookup.clone()));
        Ok(lookup)
    }

    async fn connect(&self, uri: &Uri) -> io::Result<Http1<I::Source<TcpStream>>> {
        let route = self.look_up(uri)?.wait().await.map_err(io::Error::other)?;
        let host = host_header(uri).try_into().map_err(io::Error::other)?;
        Ok(Http1::new(Stream::open(&self.io, &route).await?, host))
    }
}

impl<I: Io> Http for HttpClient<I> {
    async fn exchange(
        &self,
        request: Request<Bytes>,
        sink: &mut ResponseSink,
    ) -> Result<(), HttpError> {
        let origin = Origin::of(request.uri());
        let mut connection = match self.pool.take(&origin, Http1::is_idle) {
            Some(connection) => connection,
            // Boxed, since it is large and rare.
            None => Box::pin(self.connect(request.uri()))
                .await
                .map_err(|error| HttpError::Unsent(error.into()))?,
        };
        if let Some(keep_alive) = connection.exchange(request, sink).await.map_err(failure)? {
            self.pool.put(origin, keep_alive, connection);
        }
        Ok(())
    }
}

/// That of an exchange which had a connection.
fn failure(error: io::Error) -> HttpError {
    // With TLS 1.3 a server refuses the client's certificate only after the handshake.
    #[cfg(feature = "tls")]
    if super::tls::is_refused_certificate(&error) {
        return HttpError::Unsent(super::tls::explain_tls(error).into());
    }
    match error.kind() {
        io::ErrorKind::UnexpectedEof => "the server closed it".into(),
        _ => error.into(),
    }
}
