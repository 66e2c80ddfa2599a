//! Reads the files in which MCP hosts list their servers, and gives plain data.
//!
//! Use it through the feature `config` of the crate `sansmcp`, where it is the module `sansmcp::config`.

#![forbid(unsafe_code)]

mod choice;
mod command_line;
mod definition;
mod document;
mod entry;
mod env_file;
mod error;
mod helper;
mod host;
mod hosts;
mod launch;
mod members;
#[cfg(feature = "oauth")]
mod oauth;
mod place;
mod places;
mod project;
mod resolve;
mod rules;
mod sections;
mod servers;
mod shell;
mod text;
mod timeouts;
mod tool_rule;
mod variables;

pub use entry::Entry;
#[doc(hidden)]
pub use helper::HeadersHelper;
pub use launch::Launch;
pub use servers::Servers;
