//! Connections to HTTP servers on smol's reactor.

use crate::driver::Workers;
use crate::net::{Net, Route, Socket, Stream};
use sansmcp_core::http::types::Uri;
use smol::future::{FutureExt, poll_fn};
use smol::lock::Semaphore;
use smol::{Async, Timer};
use std::io;
use std::net::TcpStream;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

pub(super) type Connection = Stream<Async<TcpStream>>;

/// How many names are looked up at once.
const LOOKUPS: usize = 16;

/// Finds routes, which blocks, each on a thread that ends with it. Those of smol's pool never end,
/// and wake twice a second.
pub(super) struct Router {
    net: Arc<Net>,
    turns: Arc<Semaphore>,
}

impl Router {
    pub(super) fn new(net: Net) -> Self {
        Self {
            net: Arc::new(net),
            turns: Arc::new(Semaphore::new(LOOKUPS)),
        }
    }

    pub(super) async fn connect(&self, workers: &Workers, uri: Uri) -> io::Result<Connection> {
        Stream::open(self.route(workers, uri).await?, Async::new_nonblocking).await
    }

    async fn route(&self, workers: &Workers, uri: Uri) -> io::Result<Route> {
        let (net, turn) = (self.net.clone(), self.turns.acquire_arc().await);
        let (sender, receiver) = smol::channel::bounded(1);
        let look_up = move || {
            let _turn = turn;
            drop(sender.try_send(net.route(&uri)));
        };
        workers
            .thread("resolver", look_up)
            .map_err(io::Error::other)?;
        receiver.recv().await.map_err(io::Error::other)?
    }
}

impl Socket for Async<TcpStream> {
    fn tcp(&self) -> &TcpStream {
        self.get_ref()
    }

    async fn first_writable(sockets: &[Self], patience: Duration) -> io::Result<Option<usize>> {
        let mut timer = Timer::after(patience);
        let first = poll_fn(|cx| {
            match sockets
                .iter()
                .position(|socket| socket.poll_writable(cx).is_ready())
            {
                Some(first) => Poll::Ready(Some(first)),
                None => timer.poll(cx).map(|_| None),
            }
        });
        Ok(first.await)
    }

    async fn read_with(
        &self,
        read: impl FnMut(&TcpStream) -> io::Result<usize>,
    ) -> io::Result<usize> {
        Async::read_with(self, read).await
    }

    async fn write_with(
        &self,
        write: impl FnMut(&TcpStream) -> io::Result<usize>,
    ) -> io::Result<usize> {
        Async::write_with(self, write).await
    }
}
