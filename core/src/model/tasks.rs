use super::{CallToolResult, Json, JsonObject, RpcError};
use crate::prelude::*;

open_enum! {
    /// The state of a task.
    pub enum TaskStatus {
        /// It is running.
        Working = "working",
        /// It waits for answers.
        InputRequired = "input_required",
        /// It has a result, which may be a tool's failure.
        Completed = "completed",
        /// It ended with a JSON-RPC error.
        Failed = "failed",
        /// It was cancelled.
        Cancelled = "cancelled",
    }
}

result! {
    /// Work that goes on in the server after its request was answered.
    pub struct Task {
        /// The id to resume it by, in this process or another.
        Required "taskId" task_id: String,
        /// Where it stands.
        Required "status" status: TaskStatus,
        /// A description of the state, for people.
        Optional "statusMessage" status_message: Option<String>,
        /// When it began, in ISO 8601.
        Optional "createdAt" created_at: Option<String>,
        /// When it last changed, in ISO 8601.
        Optional "lastUpdatedAt" last_updated_at: Option<String>,
        /// For how many milliseconds from its beginning the server keeps it. `None` is for ever.
        Nullable "ttlMs" ttl_ms: Option<u64>,
        /// How many milliseconds to leave between polls.
        Optional "pollIntervalMs" poll_interval_ms: Option<u64>,
        /// The questions that it waits on.
        Optional "inputRequests" input_requests: JsonObject,
        /// Its result, once it is completed.
        Optional "result" result: Option<Json>,
        /// Its error, once it has failed.
        Optional "error" error: Option<RpcError>,
    }
}

/// The outcome of starting a tool without waiting for its task. The server decides whether there is a task.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum ToolOutcome {
    /// The tool ran to its end.
    Finished(CallToolResult),
    /// The tool goes on as a task.
    Task(Box<Task>),
}
