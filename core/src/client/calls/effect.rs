//! What calls ask of the rest of the client.

use crate::client::event::{CallId, InputRequest};
use crate::client::response::Response;
use crate::client::verb::Verb;
use crate::error::Result;
use crate::model::{Progress, ProtocolVersion};
use crate::prelude::*;
use crate::wire::RequestId;

#[derive(Debug)]
pub(in crate::client) enum Effect {
    /// The call is ready to send its next request.
    Advance(CallId),
    /// The response to this request is no longer wanted, though its call goes on.
    Withdraw(RequestId),
    /// The call needs these answered, each by `Calls::on_answer`.
    Ask(CallId, Vec<InputRequest>),
    Progress(CallId, Progress),
    /// A fault of the server's was forgiven.
    Warn(Option<CallId>, String),
    /// The server may no longer speak this revision.
    DoubtVersion(ProtocolVersion),
    /// What is known of the tools may be out of date.
    DoubtTools,
    /// The cached pages of this method have a cursor that the server no longer takes.
    DiscardPages(&'static str),
    /// Nobody waits for this task any more. Its call had these headers.
    CancelTask(String, Vec<(String, String)>),
    Ended(Ended),
}

/// Comes exactly once for each call.
#[derive(Debug)]
pub(in crate::client) struct Ended {
    pub(in crate::client) call: CallId,
    pub(in crate::client) owner: Owner,
    pub(in crate::client) verb: Verb,
    pub(in crate::client) subject: crate::client::subject::Subject,
    pub(in crate::client) result: Result<Response>,
    /// Its request that is still awaited. The fate of that is not yet in `result`.
    pub(in crate::client) unanswered: Option<RequestId>,
    /// That request is only a look at its task.
    pub(in crate::client) followed_task: bool,
}

/// Who is told when a call ends.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::client) enum Owner {
    Application,
    /// It lists the tools for the calls that need their definitions.
    Catalog,
    /// It subscribes to a resource for a listener.
    Listeners,
    /// It tidies up, or restores a subscription.
    Nobody,
}
