//! Records a server, and replays it without the server, its keys or a network.
//!
//! ```
//! use sansmcp::recording::{Recorder, Replay};
//! use sansmcp::server::{Reply, Server};
//! use sansmcp::{blocking::Client, model::Tool};
//!
//! # let file = std::env::temp_dir().join(format!("sansmcp-{}.jsonl", std::process::id()));
//! let server = Server::new("Clock", "1.0").tool(Tool::new("time"), |_, ()| Ok(Reply::text("noon")));
//! let client = Client::builder(server).record(Recorder::create(&file)?).connect()?;
//! client.call_tool("time", ()).wait()?;
//! client.close()?;
//!
//! let client = Client::connect(Replay::open(&file)?)?;
//! assert_eq!(client.call_tool("time", ()).wait()?.text(), "noon");
//! # std::fs::remove_file(file).unwrap();
//! # Ok::<(), sansmcp::Error>(())
//! ```

mod recorder;
pub(crate) mod replacement;
mod replay;
mod sink;

pub use recorder::Recorder;
pub use replay::Replay;

/// The text that replaces a secret in a recording. A test that replays without its keys passes this instead of
/// them.
pub const MASK: &str = sansmcp_core::internal::MASK;
