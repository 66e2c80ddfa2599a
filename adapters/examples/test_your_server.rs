//! A user's tests of their own server, in-process: `cargo test --example test_your_server`.

use sansmcp::model::Tool;
use sansmcp::server::{Reply, Server};
use std::time::Duration;

fn kitchen() -> Server {
    Server::new("Kitchen", "1.0")
        .tool(Tool::new("toast"), |_, ()| Ok(Reply::text("toast")))
        .tool(Tool::new("roast"), |_, ()| {
            Ok(Reply::after(Duration::from_secs(3 * 3600), |_| {
                Ok(Reply::text("roast"))
            }))
        })
}

fn main() -> std::io::Result<()> {
    sansmcp::blocking::serve_stdio(kitchen())
}

#[cfg(test)]
mod tests {
    use super::*;
    use sansmcp::blocking::Client;
    use sansmcp::model::ProtocolVersion;
    use sansmcp::{ErrorKind, ManualClock, Mode};

    #[test]
    fn toast_is_served_in_every_revision() -> sansmcp::Result<()> {
        for &version in ProtocolVersion::ALL {
            let client = Client::builder(kitchen())
                .mode(Mode::Pinned(version))
                .strict()
                .reveal_server_errors()
                .connect()?;
            assert_eq!(client.call_tool("toast", ()).wait()?.text(), "toast");
        }
        Ok(())
    }

    #[test]
    fn a_roast_takes_more_than_the_default_timeout() -> sansmcp::Result<()> {
        let clock = ManualClock::new();
        let client = Client::builder(kitchen()).clock(&clock).connect()?;
        let hasty = client.call_tool("roast", ()).start();
        let patient = client
            .call_tool("roast", ())
            .timeout(Duration::from_secs(4 * 3600))
            .start();
        clock.advance(Duration::from_secs(3 * 3600));
        assert_eq!(hasty.wait().unwrap_err().kind(), ErrorKind::Timeout);
        assert_eq!(patient.wait()?.text(), "roast");
        Ok(())
    }
}
