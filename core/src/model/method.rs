//! The names of the protocol's methods. Those that the adapters need are public.

pub(crate) const DISCOVER: &str = "server/discover";
pub(crate) const INITIALIZE: &str = "initialize";
pub(crate) const PING: &str = "ping";
/// Lists tools.
pub const LIST_TOOLS: &str = "tools/list";
/// Calls a tool.
pub const CALL_TOOL: &str = "tools/call";
/// Lists resources.
pub const LIST_RESOURCES: &str = "resources/list";
/// Lists resource templates.
pub const LIST_TEMPLATES: &str = "resources/templates/list";
/// Reads a resource.
pub const READ_RESOURCE: &str = "resources/read";
/// Subscribes to a resource of a legacy server.
pub const SUBSCRIBE: &str = "resources/subscribe";
/// Undoes that.
pub const UNSUBSCRIBE: &str = "resources/unsubscribe";
/// Lists prompts.
pub const LIST_PROMPTS: &str = "prompts/list";
/// Gets a prompt.
pub const GET_PROMPT: &str = "prompts/get";
/// Completes an argument.
pub const COMPLETE: &str = "completion/complete";
pub(crate) const LISTEN: &str = "subscriptions/listen";
pub(crate) const SET_LOG_LEVEL: &str = "logging/setLevel";
pub(crate) const GET_TASK: &str = "tasks/get";
pub(crate) const UPDATE_TASK: &str = "tasks/update";
pub(crate) const TASK_RESULT: &str = "tasks/result";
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
/// Says that the client's roots have changed.
pub const ROOTS_CHANGED: &str = "notifications/roots/list_changed";
pub(crate) const ELICITATION_COMPLETE: &str = "notifications/elicitation/complete";
pub(crate) const TASK_STATUS: &str = "notifications/tasks";
pub(crate) const LEGACY_TASK_STATUS: &str = "notifications/tasks/status";

/// Whether a relay keeps this notification to itself. Changes reach a host through its listeners,
/// and the others are about the relay's own requests.
pub fn is_for_the_direct_peer(notification: &str) -> bool {
    let ends = [
        "/list_changed",
        "resources/updated",
        "/cancelled",
        "/acknowledged",
    ];
    ends.iter().any(|end| notification.ends_with(end)) || notification.starts_with(TASK_STATUS)
}
