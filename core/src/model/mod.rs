//! The protocol's types, usable without a client.
//!
//! Every type is `Serialize` and `Deserialize` with `serde_json`, and keeps what it does not know:
//! members in `extra`, enum values in `Other`, content in [`Content::Unknown`]. Null is read as
//! absent, and a missing list as empty. To make one, start from its constructor or `Default` and
//! set its fields.

#[macro_use]
pub(crate) mod record;
pub(crate) mod decode;

mod common;
mod content;
mod elicitation;
mod json;
mod lifecycle;
mod notifications;
mod prompts;
mod resources;
mod sampling;
#[cfg(feature = "skills")]
mod skills;
mod tasks;
mod tools;

pub use common::*;
pub use content::*;
pub use elicitation::*;
pub use json::*;
pub use lifecycle::*;
pub use notifications::*;
pub use prompts::*;
pub use resources::*;
pub use sampling::*;
#[cfg(feature = "skills")]
pub use skills::*;
pub use tasks::*;
pub use tools::*;

/// The keys of `_meta` and of `extensions` that the protocol reserves.
pub(crate) mod key {
    pub(crate) const PROTOCOL_VERSION: &str = "io.modelcontextprotocol/protocolVersion";
    pub(crate) const CLIENT_INFO: &str = "io.modelcontextprotocol/clientInfo";
    pub(crate) const CLIENT_CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
    pub(crate) const LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";
    pub(crate) const SERVER_INFO: &str = "io.modelcontextprotocol/serverInfo";
    pub(crate) const SUBSCRIPTION_ID: &str = "io.modelcontextprotocol/subscriptionId";
    pub(crate) const PROGRESS_TOKEN: &str = "progressToken";
    pub(crate) const TASKS: &str = "io.modelcontextprotocol/tasks";
    #[cfg(feature = "skills")]
    pub(crate) const SKILLS: &str = "io.modelcontextprotocol/skills";
}

/// The names of the protocol's methods.
pub(crate) mod method {
    pub(crate) const DISCOVER: &str = "server/discover";
    pub(crate) const INITIALIZE: &str = "initialize";
    pub(crate) const PING: &str = "ping";
    pub(crate) const LIST_TOOLS: &str = "tools/list";
    pub(crate) const CALL_TOOL: &str = "tools/call";
    pub(crate) const LIST_RESOURCES: &str = "resources/list";
    pub(crate) const LIST_TEMPLATES: &str = "resources/templates/list";
    pub(crate) const READ_RESOURCE: &str = "resources/read";
    pub(crate) const SUBSCRIBE: &str = "resources/subscribe";
    pub(crate) const UNSUBSCRIBE: &str = "resources/unsubscribe";
    pub(crate) const LIST_PROMPTS: &str = "prompts/list";
    pub(crate) const GET_PROMPT: &str = "prompts/get";
    pub(crate) const COMPLETE: &str = "completion/complete";
    pub(crate) const LISTEN: &str = "subscriptions/listen";
    pub(crate) const SET_LOG_LEVEL: &str = "logging/setLevel";
    pub(crate) const GET_TASK: &str = "tasks/get";
    pub(crate) const UPDATE_TASK: &str = "tasks/update";
    pub(crate) const CANCEL_TASK: &str = "tasks/cancel";
    #[cfg(feature = "skills")]
    pub(crate) const LIST_SKILLS: &str = "skills/list";
    #[cfg(feature = "skills")]
    pub(crate) const GET_SKILL: &str = "skills/get";

    pub(crate) const ELICIT: &str = "elicitation/create";
    pub(crate) const SAMPLE: &str = "sampling/createMessage";
    pub(crate) const LIST_ROOTS: &str = "roots/list";

    pub(crate) const INITIALIZED: &str = "notifications/initialized";
    pub(crate) const CANCELLED: &str = "notifications/cancelled";
    pub(crate) const PROGRESS: &str = "notifications/progress";
    pub(crate) const LOG: &str = "notifications/message";
    pub(crate) const ACKNOWLEDGED: &str = "notifications/subscriptions/acknowledged";
    pub(crate) const TOOLS_CHANGED: &str = "notifications/tools/list_changed";
    pub(crate) const PROMPTS_CHANGED: &str = "notifications/prompts/list_changed";
    pub(crate) const RESOURCES_CHANGED: &str = "notifications/resources/list_changed";
    pub(crate) const RESOURCE_UPDATED: &str = "notifications/resources/updated";
    pub(crate) const ROOTS_CHANGED: &str = "notifications/roots/list_changed";
}
