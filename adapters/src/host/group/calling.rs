//! The ways to call a group's tools.

use super::call::GroupCall;
use super::handle::Group;
use super::pending::Pending;
use super::routing::Caller;
use crate::client::{Call, Client, Flavor, Settings, Target};
use futures_util::future::join_all;
use sansmcp_core::group::ToolCall;
use sansmcp_core::model::{CallToolResult, Json};
use sansmcp_core::{Request, Result};
use serde::Serialize;

impl<F: Flavor> Group<F> {
    /// Calls a tool by its name in the group, and starts its server if necessary. If the tool is unknown, denied or
    /// not approved, the call fails with [`InvalidInput`](crate::ErrorKind::InvalidInput). If its server is down,
    /// the call fails with that server's error.
    ///
    /// ```
    /// # fn f(group: sansmcp::group::Group<sansmcp::blocking::Blocking>) -> sansmcp::Result<()> {
    /// let result = group.call_tool("git__git_status", sansmcp::json!({"repo_path": "."})).wait()?;
    /// # Ok(()) }
    /// ```
    pub fn call_tool(
        &self,
        name: &str,
        arguments: impl Serialize,
    ) -> GroupCall<'static, Result<CallToolResult>, F> {
        let caller = Json::new(arguments).map(|arguments| Caller::Host(name.into(), arguments));
        GroupCall::new(&self.members, caller, |_, _, outcome| outcome)
    }

    /// Like [`call_tool`](Self::call_tool), but `options` can set any option of a client's call, such as
    /// [`repeatable`](Call::repeatable).
    pub fn call_tool_with<'a>(
        &self,
        name: &str,
        arguments: impl Serialize,
        options: impl FnOnce(Call<'a, CallToolResult, F>) -> Call<'a, CallToolResult, F>,
    ) -> GroupCall<'a, Result<CallToolResult>, F> {
        let call = self.call_tool(name, arguments);
        // The timeouts must be known before the server is, so they are set on a client without a connection.
        let mut settings = Settings::new(Target::hosted());
        let unconnected = Client::leased(settings.make_shared(settings.observers.queue()), ());
        let draft = unconnected.call_tool_unchecked(Request::call_tool(name, ()));
        let options = draft.collect_options(call.cancel_handle(), options);
        call.with_options(options)
    }

    /// Takes a call through the policy and approval, and leaves the sending to the relay.
    #[cfg(feature = "relay")]
    pub(crate) async fn route(&self, caller: Caller) -> Result<super::routing::Routed<F>> {
        super::routing::Router::route(self.members.clone(), caller, Request::call_tool("", ()))
            .await
    }

    /// Runs a tool call that a model has asked for, including calls of the
    /// [`discovery_tools`](super::discovery_tools). Any failure becomes a result that the model can read.
    ///
    /// The result has only [the part that is meant for the model](super::GroupTool::result_for_model). Links in it
    /// have their [URIs in the group](Self::uri_in_group).
    pub fn dispatch(&self, call: &ToolCall) -> GroupCall<'static, CallToolResult, F> {
        GroupCall::new(
            &self.members,
            Ok(Caller::Model(call.clone())),
            |members, tool, outcome| match (tool, outcome) {
                (Some(tool), Ok(mut result)) => {
                    members.expose(&tool.server, &mut result.content);
                    tool.result_for_model(result)
                }
                (None, Ok(result)) => result,
                (_, Err(error)) => CallToolResult::error(error.to_string()),
            },
        )
    }

    /// Dispatches a model's calls concurrently. Returns each call with its result, in the original order, ready for
    /// [`Api::results`](super::Api::results).
    pub fn dispatch_all(
        &self,
        calls: Vec<ToolCall>,
    ) -> Pending<'static, Vec<(ToolCall, CallToolResult)>, F> {
        self.dispatch_all_with(calls, |_, call| call)
    }

    /// Like [`dispatch_all`](Self::dispatch_all), but `options` can give each call a timeout, a progress callback
    /// and so on.
    ///
    /// ```
    /// # fn f(group: sansmcp::group::Group<sansmcp::blocking::Blocking>, calls: Vec<sansmcp::group::ToolCall>) {
    /// let minute = std::time::Duration::from_secs(60);
    /// let answered = group.dispatch_all_with(calls, |_, call| call.total_timeout(minute)).wait();
    /// # }
    /// ```
    pub fn dispatch_all_with<'a>(
        &self,
        calls: Vec<ToolCall>,
        mut options: impl FnMut(
            &ToolCall,
            GroupCall<'a, CallToolResult, F>,
        ) -> GroupCall<'a, CallToolResult, F>,
    ) -> Pending<'a, Vec<(ToolCall, CallToolResult)>, F> {
        let results = join_all(calls.iter().map(|call| options(call, self.dispatch(call))));
        Pending::new(async { calls.into_iter().zip(results.await).collect() })
    }
}
