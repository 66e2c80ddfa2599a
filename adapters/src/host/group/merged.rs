//! The resources, prompts and instructions of all servers as one.

use super::handle::Group;
use super::pending::Pending;
use crate::client::{Client, Flavor};
use crate::error::invalid;
use sansmcp_core::internal::group::{Goal, GroupState, Server, Topic, Use};
use sansmcp_core::model::{
    GetPromptResult, Json, Prompt, ReadResourceResult, Resource, ResourceTemplate,
};
use sansmcp_core::{Result, Status};
use serde::Serialize;
use std::time::Duration;

/// How long a list waits for a server whose earlier list can stand in, and for one that has given none. What comes later is a change.
const WAIT_FOR_UPDATE: Duration = Duration::from_secs(1);
const WAIT_FOR_FIRST_LIST: Duration = Duration::from_secs(5);
/// How long reading a URI that no list has waits for the idle servers.
const WAIT_FOR_START: Duration = Duration::from_secs(20);

impl<F: Flavor> Group<F> {
    pub(crate) fn with_machine<T>(&self, act: impl FnOnce(&mut GroupState) -> T) -> T {
        self.members.change(|state| act(&mut state.machine))
    }

    /// Brings one list of each server that has connected up to date, unless that takes long.
    pub(crate) async fn update_lists(&self, topic: Topic) {
        let patience = |server: &Server| match server.catalog().has(topic) {
            true => WAIT_FOR_UPDATE,
            false => WAIT_FOR_FIRST_LIST,
        };
        let outdated = self.members.read(|state| {
            let outdated = state.machine.members().filter(|(_, server)| {
                server.has_reached(Goal::Described) && !server.is_current(topic)
            });
            Vec::from_iter(outdated.map(|(id, server)| (id, patience(server))))
        });
        let waits = outdated
            .into_iter()
            .map(|(id, patience)| self.members.wait(id, Goal::Listed(topic), Some(patience)));
        for wait in Vec::from_iter(waits) {
            // A failure is an event.
            wait.end().await;
        }
    }

    /// The saved resources of an idle server may be out of date.
    async fn relist_idle_servers(&self) {
        let is_in_doubt = |server: &Server| {
            matches!(server.status(), Status::Idle) && server.catalog().offers(Topic::Resources)
        };
        let idle = self.members.change(|state| {
            let idle = state
                .machine
                .members()
                .filter(|(_, server)| is_in_doubt(server));
            let idle = Vec::from_iter(idle.map(|(id, _)| id));
            idle.iter()
                .for_each(|id| _ = state.update(*id, Server::refresh));
            idle
        });
        let waits = idle.into_iter().map(|id| {
            self.members
                .wait(id, Goal::Listed(Topic::Resources), Some(WAIT_FOR_START))
        });
        for wait in Vec::from_iter(waits) {
            wait.end().await;
        }
    }

    /// Tries the servers again that are not retried by themselves, unless they want a sign-in.
    #[cfg(feature = "relay")]
    pub(crate) fn retry_given_up(&self) {
        self.members.change(|state| {
            let given_up = state
                .machine
                .members()
                .filter(|(_, server)| server.is_given_up());
            for id in Vec::from_iter(given_up.map(|(id, _)| id)) {
                state.update(id, Server::refresh);
            }
        });
    }

    fn merged<T>(&self, topic: Topic, list: fn(&mut GroupState) -> Vec<T>) -> Pending<'_, Vec<T>, F>
    where
        T: 'static,
    {
        Pending::new(async move {
            self.update_lists(topic).await;
            self.with_machine(list)
        })
    }

    /// The resources of every server that has connected, each under its [URI in the group](Self::uri_in_group).
    ///
    /// It waits at most 5 s for each server. For one that is slower or fails, it uses the earlier list if there is
    /// one, and sends an event.
    ///
    /// ```
    /// # fn f(group: sansmcp::group::Group<sansmcp::blocking::Blocking>) -> sansmcp::Result<()> {
    /// for resource in group.resources().wait() {
    ///     let contents = group.read_resource(&resource.uri).wait()?.contents;
    /// }
    /// # Ok(()) }
    /// ```
    pub fn resources(&self) -> Pending<'_, Vec<Resource>, F> {
        self.merged(Topic::Resources, GroupState::resources)
    }

    /// Like [`resources`](Self::resources), for resource templates.
    pub fn resource_templates(&self) -> Pending<'_, Vec<ResourceTemplate>, F> {
        self.merged(Topic::Resources, GroupState::resource_templates)
    }

    /// Like [`resources`](Self::resources), for prompts. Each is called `server__prompt`.
    pub fn prompts(&self) -> Pending<'_, Vec<Prompt>, F> {
        self.merged(Topic::Prompts, |machine| machine.prompts())
    }

    /// The instructions of every server that has any, each under a heading with its name.
    pub fn instructions(&self) -> Option<String> {
        self.members.read(|state| state.machine.instructions())
    }

    /// The URI by which [`read_resource`](Self::read_resource) finds a server's resource.
    ///
    /// It is `uri` itself, unless another server has that too. Then it is `mcp://sansmcp/SERVER/URI`.
    pub fn uri_in_group(&self, server: &str, uri: &str) -> String {
        self.with_machine(|machine| machine.uri_in_group(server, uri))
    }

    /// The client of the server that has a URI or a template of the group's, and that server's own form of it.
    pub(crate) async fn reach_resource(&self, uri: &str) -> Result<(Client<F>, String)> {
        let locate = || self.members.read(|state| state.machine.locate(uri));
        if locate()?.is_none() {
            self.update_lists(Topic::Resources).await;
        }
        if locate()?.is_none() {
            self.relist_idle_servers().await;
        }
        let (server, own) =
            locate()?.ok_or_else(|| invalid(format!("no server has the resource `{uri:.200}`")))?;
        Ok((
            self.members
                .reach(&server, Goal::Connected, Use::Call, None)
                .await?
                .client,
            own,
        ))
    }

    /// The same for a prompt.
    pub(crate) async fn reach_prompt(&self, name: &str) -> Result<(Client<F>, String)> {
        let (server, own) = self
            .members
            .read(|state| state.machine.locate_prompt(name))?;
        Ok((
            self.members
                .reach(&server, Goal::Connected, Use::Call, None)
                .await?
                .client,
            own,
        ))
    }

    /// Gives the contents their URIs in the group. `read` is the URI that was read, as the group and as the server has it.
    pub(crate) fn expose_contents(
        &self,
        client: &Client<F>,
        read: [&str; 2],
        result: &mut ReadResourceResult,
    ) {
        let [in_group, own] = read;
        for contents in &mut result.contents {
            contents.uri = match contents.uri == own {
                true => in_group.into(),
                false => {
                    self.uri_in_group(client.name_in_group().unwrap_or_default(), &contents.uri)
                }
            };
        }
    }

    pub(crate) fn expose_messages(&self, client: &Client<F>, result: &mut GetPromptResult) {
        let contents = result
            .messages
            .iter_mut()
            .map(|message| &mut message.content);
        self.members
            .expose(client.name_in_group().unwrap_or_default(), contents);
    }

    /// Reads a resource from the server that has listed it, linked to it, or has a template that it fits.
    pub fn read_resource<'a>(&'a self, uri: &'a str) -> Pending<'a, Result<ReadResourceResult>, F> {
        Pending::new(async move {
            let (client, own) = self.reach_resource(uri).await?;
            let mut result = client.read_resource(&own).await?;
            self.expose_contents(&client, [uri, &own], &mut result);
            Ok(result)
        })
    }

    /// Gets one of the [`prompts`](Self::prompts), with its arguments filled in.
    pub fn get_prompt<'a>(
        &'a self,
        name: &'a str,
        arguments: impl Serialize,
    ) -> Pending<'a, Result<GetPromptResult>, F> {
        let arguments = Json::new(arguments);
        Pending::new(async move {
            let arguments = arguments?;
            let (client, own) = self.reach_prompt(name).await?;
            let mut result = client.get_prompt(&own, arguments).await?;
            self.expose_messages(&client, &mut result);
            Ok(result)
        })
    }
}
