//! Takes a call from its name in the group to its server: starting that, checking the call, and asking for approval.

use super::approval::Approval;
use super::members::{Members, Reached};
use crate::client::{Call, Client, Flavor};
use crate::error::invalid;
use futures_lite::FutureExt;
use sansmcp_core::group::{GroupTool, Route, ToolCall, Toolbox};
use sansmcp_core::internal::group::{Goal, Topic, Use, Waited, tool_to_run};
use sansmcp_core::internal::schema::is_slip;
use sansmcp_core::model::{CallToolResult, Json};
use sansmcp_core::{Error, ErrorKind, Request, Result};
use std::sync::Arc;
use std::time::Duration;

pub(crate) enum Caller {
    /// The program calls the tool of this name, with these arguments.
    Host(String, Json),
    Model(ToolCall),
}

pub(crate) enum Routed<F: Flavor> {
    /// No server is needed.
    Reply(CallToolResult),
    Call(Box<RoutedCall<F>>),
}

/// A call that may be sent.
pub(crate) struct RoutedCall<F: Flavor> {
    pub(crate) tool: GroupTool,
    #[cfg_attr(not(feature = "relay"), allow(dead_code))]
    pub(crate) client: Client<F>,
    /// It has not been started.
    pub(crate) call: Call<'static, CallToolResult, F>,
}

pub(super) struct Router {
    members: Arc<Members>,
    /// The tool's name in the group.
    name: String,
    /// How long the server may take to start, and how long it has taken. Approval takes a person's time, which does not count.
    timeout: Option<Duration>,
    waited: Duration,
}

impl Caller {
    /// The name of the tool that may run.
    pub(crate) fn tool_name(&self) -> String {
        match self {
            Self::Host(name, _) => name.clone(),
            Self::Model(call) => tool_to_run(call),
        }
    }
}

impl Router {
    /// `request` has the call's options.
    pub(super) async fn route<F: Flavor>(
        members: Arc<Members>,
        caller: Caller,
        request: Request,
    ) -> Result<Routed<F>> {
        let [timeout, total_timeout] = request.timeouts();
        let mut router = Self {
            members,
            name: caller.tool_name(),
            timeout: timeout.into_iter().chain(total_timeout).min(),
            waited: Duration::ZERO,
        };
        let (toolbox, client) = match &caller {
            Caller::Model(call) if call.is_cut_off => (Arc::default(), None),
            _ => router.look_up().await?,
        };
        let (tool, arguments) = match caller {
            Caller::Host(_, arguments) => (router.find(&toolbox)?, arguments),
            Caller::Model(call) => match toolbox.route(&call) {
                Route::Call {
                    tool, arguments, ..
                } => (tool.clone(), Json::new(arguments)?),
                Route::Reply(result) => return Ok(Routed::Reply(result)),
                _ => return Err(invalid("the call has no route")),
            },
        };
        let (client, arguments) = router.approve(&tool, client, arguments).await?;
        let client = client.ok_or_else(|| router.unknown(&toolbox))?;
        let mut call = client.call_tool_unchecked(request.for_tool(&tool.tool.name, arguments));
        if let Some(total) = total_timeout {
            call = call.total_timeout(total.saturating_sub(router.waited));
        }
        Ok(Routed::Call(Box::new(RoutedCall { tool, client, call })))
    }

    fn time_left(&self) -> Option<Duration> {
        Some(self.timeout?.saturating_sub(self.waited))
    }

    /// Gives the tools once the server that may have this one is running, and that server's client. It waits for no other.
    async fn look_up<F: Flavor>(&mut self) -> Result<(Arc<Toolbox>, Option<Client<F>>)> {
        let members = self.members.clone();
        let mut may_list = true;
        loop {
            let (toolbox, owner) = members.read(|state| {
                let owner = state.machine.owner_of(&self.name).map(String::from);
                (state.machine.toolbox().clone(), owner)
            });
            let Some(owner) = owner else {
                return Ok((toolbox, None));
            };
            // A copy that is held makes the next change of the toolbox copy all of it.
            drop(toolbox);
            let Reached {
                client,
                id,
                was_running,
                waited,
            } = members
                .reach(&owner, Goal::Running, Use::Call, self.time_left())
                .await?;
            self.waited += waited;
            // The tools and the server at one moment, so that a reload cannot come between them.
            let found = members.read(|state| {
                let server = state
                    .machine
                    .server(id)
                    .filter(|server| server.is_running())?;
                Some((
                    state.machine.toolbox().clone(),
                    server.listing_error(Topic::Tools).cloned(),
                ))
            });
            let Some((toolbox, listing_error)) = found else {
                continue;
            };
            if toolbox.get(&self.name).is_some() {
                return Ok((toolbox, Some(client)));
            }
            if !(may_list && was_running) {
                return listing_error.map_or(Ok((toolbox, None)), Err);
            }
            // The server may have a new tool that it has not announced.
            drop(toolbox);
            may_list = false;
            match members
                .wait(id, Goal::Listed(Topic::Tools), self.time_left())
                .end()
                .await
            {
                Waited::Reached(span) => self.waited += span,
                Waited::Failed(error) => return Err(error),
                Waited::Left => {}
            }
        }
    }

    fn find(&self, toolbox: &Toolbox) -> Result<GroupTool> {
        toolbox
            .get(&self.name)
            .cloned()
            .ok_or_else(|| self.unknown(toolbox))
    }

    fn unknown(&self, toolbox: &Toolbox) -> Error {
        let found = toolbox.search(&self.name);
        // A tool that is merely related must not be offered in the place of one that is turned off.
        let nearest = found
            .iter()
            .find(|tool| is_slip(&self.name, &tool.name))
            .map(|tool| format!("; did you mean `{}`?", tool.name));
        invalid(format!(
            "the group has no tool `{:.200}`, or a policy or a config file turns it off{}",
            self.name,
            nearest.unwrap_or_default()
        ))
    }

    /// Gives the client and the arguments that the call is to be made with.
    async fn approve<F: Flavor>(
        &mut self,
        tool: &GroupTool,
        client: Option<Client<F>>,
        arguments: Json,
    ) -> Result<(Option<Client<F>>, Json)> {
        let Some(approve) = self.members.read(|state| state.hooks.approve.clone()) else {
            return Ok((client, arguments));
        };
        // A person may take long, and must not keep a removed server open.
        drop(client);
        let closed = async {
            self.members.until(|state| state.machine.is_closed()).await;
            Err(Error::new(ErrorKind::Closed, "the group is closed"))
        };
        let approval = closed.or(async { Ok(approve(tool.clone(), arguments.clone()).await) });
        let name = &tool.name;
        let arguments = match approval.await? {
            Approval::Allow => arguments,
            Approval::AllowWith(others) => others,
            Approval::Refuse(why) if why.is_empty() => {
                return Err(invalid(format!("the call of `{name}` was not approved")));
            }
            Approval::Refuse(why) => {
                return Err(invalid(format!(
                    "the call of `{name}` was not approved: {why}"
                )));
            }
        };
        let (toolbox, client) = self.look_up().await?;
        match self.find(&toolbox)?.fingerprint() == tool.fingerprint() {
            true => Ok((client, arguments)),
            false => Err(invalid(format!(
                "the tool `{name}` changed while its call was being approved"
            ))),
        }
    }
}
