//! The protocol's types, usable without a client.
//!
//! Every type is `Serialize` and `Deserialize` with `serde_json`, and keeps what it does not know:
//! members in `extra`, enum values in `Other`, content in [`Content::Unknown`]. Null is read as
//! absent, and a missing list as empty. To make one, start from its constructor or `Default` and
//! set its fields.

#[macro_use]
mod common;

mod content;
mod elicitation;
mod json;
pub(crate) mod key;
mod lifecycle;
pub(crate) mod method;
mod notifications;
mod prompts;
mod prose;
mod resources;
mod sampling;
#[cfg(feature = "skills")]
mod skills;
mod tasks;
mod tools;

pub use crate::error::RpcError;
pub use crate::json::{Json, JsonObject};
pub use common::*;
pub use content::*;
pub use elicitation::*;
pub use lifecycle::*;
pub use notifications::*;
pub use prompts::*;
pub use resources::*;
pub use sampling::*;
#[cfg(feature = "skills")]
pub use skills::*;
pub use tasks::*;
pub use tools::*;
