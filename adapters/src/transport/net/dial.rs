//! Opens a TCP connection to the first of a server's addresses that answers (RFC 8305), or a Unix socket.

use super::route::Route;
use async_io::{Async, Timer};
use futures_lite::{FutureExt, StreamExt};
use futures_util::stream::FuturesUnordered;
use rustix::io::Errno;
use rustix::net::sockopt;
use std::io;
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

/// How long an address has before the next is tried beside it (RFC 8305, 5).
const HEAD_START: Duration = Duration::from_millis(250);
/// A listener writes nothing, so only keep-alive probes tell it of a peer that has vanished.
const FIRST_PROBE: Duration = Duration::from_secs(30);
const PROBE_INTERVAL: Duration = Duration::from_secs(5);
/// How often to try again while the process has no descriptor left.
const DESCRIPTOR_RETRY: Duration = Duration::from_millis(50);

pub(super) async fn dial(route: &Route) -> io::Result<Async<TcpStream>> {
    #[cfg(unix)]
    if let Some(path) = &route.unix_socket {
        let naming =
            |error: io::Error| io::Error::new(error.kind(), format!("{}: {error}", path.display()));
        return dial_unix(path).await.map_err(naming);
    }
    dial_tcp(&route.addresses, route.timeout).await
}

/// Gives the socket as a `TcpStream`. What is done with it from here on is the same system call for both families.
#[cfg(unix)]
async fn dial_unix(path: &std::path::Path) -> io::Result<Async<TcpStream>> {
    let socket = loop {
        match Async::<std::os::unix::net::UnixStream>::connect(path).await {
            // Where TCP waits for room in the server's backlog, a Unix socket fails. The call's deadline ends this.
            Err(error) if is_crowded(&error) => Timer::after(DESCRIPTOR_RETRY).await,
            outcome => break outcome?,
        };
    };
    Async::new(std::os::fd::OwnedFd::from(socket.into_inner()?).into())
}

#[cfg(unix)]
fn is_crowded(error: &io::Error) -> bool {
    matches!(
        Errno::from_io_error(error),
        Some(Errno::AGAIN | Errno::NOTCONN | Errno::MFILE)
    )
}

async fn dial_tcp(addresses: &[SocketAddr], timeout: Duration) -> io::Result<Async<TcpStream>> {
    let timed_out = async {
        Timer::after(timeout).await;
        Err(io::ErrorKind::TimedOut.into())
    };
    let socket = race(addresses, connect).or(timed_out).await?;
    socket.get_ref().set_nodelay(true)?;
    // Some sandboxes have no such options, and the connection is of use without them.
    let _ = keep_alive(socket.get_ref());
    Ok(socket)
}

/// Starts an attempt for one address after another, and gives the first that succeeds.
async fn race<T, F: Future<Output = io::Result<T>>>(
    addresses: &[SocketAddr],
    connect: impl Fn(SocketAddr) -> F,
) -> io::Result<T> {
    let mut untried = interleaved(addresses).into_iter();
    let mut attempts = FuturesUnordered::new();
    let mut failure: Option<io::Error> = None;
    loop {
        attempts.extend(untried.next().map(&connect));
        if attempts.is_empty() {
            return Err(failure.unwrap_or(io::ErrorKind::NotFound.into()));
        }
        let head_start_over = async {
            Timer::after(HEAD_START).await;
            None
        };
        match attempts.next().or(head_start_over).await {
            Some(Ok(socket)) => return Ok(socket),
            // A refusal says more than that this machine has no route for one family.
            Some(Err(error))
                if failure.is_none() || error.kind() == io::ErrorKind::ConnectionRefused =>
            {
                failure = Some(error);
            }
            _ => {}
        }
    }
}

/// Without a free descriptor, this waits for another exchange to give one back.
async fn connect(address: SocketAddr) -> io::Result<Async<TcpStream>> {
    loop {
        match Async::<TcpStream>::connect(address).await {
            Err(error) if Errno::from_io_error(&error) == Some(Errno::MFILE) => {
                Timer::after(DESCRIPTOR_RETRY).await;
            }
            outcome => return outcome,
        }
    }
}

fn keep_alive(socket: &TcpStream) -> io::Result<()> {
    sockopt::set_socket_keepalive(socket, true)?;
    sockopt::set_tcp_keepidle(socket, FIRST_PROBE)?;
    Ok(sockopt::set_tcp_keepintvl(socket, PROBE_INTERVAL)?)
}

/// The two families in turn, from the one that the resolver prefers (RFC 8305, 4).
fn interleaved(addresses: &[SocketAddr]) -> Vec<SocketAddr> {
    let mut seen = [0, 0];
    let mut ranked = Vec::new();
    for address in addresses {
        let family = usize::from(address.is_ipv6() != addresses[0].is_ipv6());
        seen[family] += 1;
        ranked.push((seen[family], family, *address));
    }
    ranked.sort_unstable();
    ranked.into_iter().map(|(.., address)| address).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use futures_lite::future::{block_on, pending};
    use std::cell::Cell;
    use std::net::TcpListener;

    #[test]
    fn a_silent_address_does_not_hold_up_the_next() {
        let attempts = Cell::new(0);
        let only_the_second_answers = |_| {
            attempts.update(|count| count + 1);
            let number = attempts.get();
            async move {
                if number == 2 {
                    Ok(number)
                } else {
                    pending().await
                }
            }
        };
        let addresses = ["127.0.0.1:1".parse().unwrap(); 3];
        let winner = block_on(race(&addresses, only_the_second_answers));
        assert_eq!((winner.unwrap(), attempts.get()), (2, 2));
    }

    #[test]
    fn a_connection_gets_keep_alive() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let socket = block_on(dial_tcp(
            &[listener.local_addr().unwrap()],
            Duration::from_secs(60),
        ));
        assert!(sockopt::socket_keepalive(socket.unwrap()).unwrap());
    }

    #[test]
    fn the_families_take_turns() {
        let parse = |list: &str| -> Vec<SocketAddr> {
            list.split(' ')
                .map(|address| address.parse().unwrap())
                .collect()
        };
        assert_eq!(
            interleaved(&parse("[::1]:3 [::1]:2 [::1]:1 127.0.0.1:5 127.0.0.1:4")),
            parse("[::1]:3 127.0.0.1:5 [::1]:2 127.0.0.1:4 [::1]:1")
        );
    }
}
