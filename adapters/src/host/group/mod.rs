//! Runs many servers as one, and converts their tools, calls and results for a model's API.
//!
//! ```no_run
//! use sansmcp::blocking::Client;
//! use sansmcp::group::{Api, Group, Policy};
//! use sansmcp::{Command, json};
//!
//! let group = Group::new().policy(Policy::new().deny("git__git_reset"));
//! group.add("git", Client::builder(Command::new("uvx").arg("mcp-server-git")));
//! group.add("docs", Client::builder("https://mcp.example.com/mcp"));
//! group.ready().wait();
//!
//! let tools = Api::Anthropic.definitions(group.toolbox().tools()).json;
//! let status = group.call_tool("git__git_status", json!({"repo_path": "."})).wait()?;
//! # Ok::<(), sansmcp::Error>(())
//! ```

mod adding;
mod approval;
mod call;
mod calling;
mod catalog;
mod events;
mod handle;
mod members;
mod merged;
mod pending;
mod queue;
mod reports;
mod routing;
mod runtime;
mod server_task;

pub use approval::Approval;
pub use call::GroupCall;
pub use catalog::{CatalogFolder, CatalogStore};
pub use events::Events;
pub use handle::{Group, Listings};
pub use members::Member;
pub use pending::Pending;
#[cfg(feature = "relay")]
pub(crate) use routing::{Caller, Routed};
pub use runtime::Runtime;
pub use sansmcp_core::group::{
    Accumulator, Api, Definitions, Event, EventKind, GroupTool, Loss, Policy, Route, ToolCall,
    Toolbox, discovery_tools, is_tool_of,
};
