//! Opens a TCP connection to the first of a server's addresses that answers (RFC 8305).

use rustix::io::Errno;
use socket2::{Domain, TcpKeepalive, Type};
use std::io;
use std::net::{SocketAddr, TcpStream};
use std::time::{Duration, Instant};

/// How long an address has before the next is tried beside it (RFC 8305, 5).
const HEAD_START: Duration = Duration::from_millis(250);
/// A listener writes nothing, so only these probes tell it of a peer that has vanished.
const KEEP_ALIVE: TcpKeepalive = TcpKeepalive::new().with_time(Duration::from_secs(30));
const PROBE_INTERVAL: Duration = Duration::from_secs(5);

/// A socket that never blocks, with a runtime's way of waiting for it.
pub(crate) trait Socket: Sized {
    fn tcp(&self) -> &TcpStream;
    /// Waits, for so long at most, for one of `sockets` to be writable or to fail. Says which.
    async fn first_writable(sockets: &[Self], patience: Duration) -> io::Result<Option<usize>>;
    /// Does `read` once there is something to read.
    async fn read_with(
        &self,
        read: impl FnMut(&TcpStream) -> io::Result<usize>,
    ) -> io::Result<usize>;
    /// Does `write` once there is room.
    async fn write_with(
        &self,
        write: impl FnMut(&TcpStream) -> io::Result<usize>,
    ) -> io::Result<usize>;
}

pub(super) async fn dial<S: Socket>(
    addresses: &[SocketAddr],
    timeout: Duration,
    register: impl Fn(TcpStream) -> io::Result<S>,
) -> io::Result<S> {
    let (start, mut untried) = (Instant::now(), interleaved(addresses).into_iter());
    let (mut attempts, mut failure) = (Vec::new(), None::<io::Error>);
    while start.elapsed() < timeout {
        let error = match untried
            .next()
            .map(|address| register(begin(address)?))
            .transpose()
        {
            Err(error) => error,
            Ok(attempt) => {
                attempts.extend(attempt);
                if attempts.is_empty() {
                    return Err(failure.unwrap_or(io::ErrorKind::NotFound.into()));
                }
                let Some(first) = S::first_writable(&attempts, HEAD_START).await? else {
                    continue;
                };
                let socket = attempts.swap_remove(first);
                match socket.tcp().take_error()? {
                    Some(error) => error,
                    None => return Ok(socket),
                }
            }
        };
        // A refusal says more than that this machine has no route for one family.
        if failure.is_none() || error.kind() == io::ErrorKind::ConnectionRefused {
            failure = Some(error);
        }
    }
    Err(io::ErrorKind::TimedOut.into())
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

fn begin(address: SocketAddr) -> io::Result<TcpStream> {
    let socket = socket2::Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_nonblocking(true)?;
    socket.set_tcp_nodelay(true)?;
    // Some sandboxes have no such option, and the connection is of use without it.
    let _ = socket.set_tcp_keepalive(&KEEP_ALIVE.with_interval(PROBE_INTERVAL));
    match socket.connect(&address.into()) {
        Err(error)
            if !matches!(
                Errno::from_io_error(&error),
                Some(Errno::INPROGRESS | Errno::WOULDBLOCK)
            ) =>
        {
            Err(error)
        }
        _ => Ok(socket.into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sync::block_on;
    use std::cell::Cell;
    use std::net::TcpListener;

    /// A socket whose attempt is never heard of again, unless it `answers`.
    struct Scripted {
        tcp: TcpStream,
        answers: bool,
    }

    impl Socket for Scripted {
        fn tcp(&self) -> &TcpStream {
            &self.tcp
        }

        async fn first_writable(sockets: &[Self], _: Duration) -> io::Result<Option<usize>> {
            Ok(sockets.iter().position(|socket| socket.answers))
        }

        async fn read_with(
            &self,
            mut read: impl FnMut(&TcpStream) -> io::Result<usize>,
        ) -> io::Result<usize> {
            read(&self.tcp)
        }

        async fn write_with(
            &self,
            mut write: impl FnMut(&TcpStream) -> io::Result<usize>,
        ) -> io::Result<usize> {
            write(&self.tcp)
        }
    }

    #[test]
    fn a_silent_address_does_not_hold_up_the_next_which_gets_keep_alive() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (addresses, tried) = ([listener.local_addr().unwrap(); 3], Cell::new(0));
        let register = |tcp| {
            Ok(Scripted {
                tcp,
                answers: tried.replace(tried.get() + 1) == 1,
            })
        };
        let socket = block_on(dial(&addresses, Duration::from_secs(60), register)).unwrap();
        assert_eq!((socket.answers, tried.get()), (true, 2));
        assert!(socket2::SockRef::from(&socket.tcp).keepalive().unwrap());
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
