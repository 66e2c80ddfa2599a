//! The group itself: its settings, its members and their lists.

use super::approval::Approval;
use super::catalog::CatalogStore;
use super::events::Events;
use super::members::{Member, Members, State};
use super::pending::Pending;
use super::server_task::ServerTask;
use crate::client::{Builder, Client, Flavor};
use crate::error::invalid;
use async_channel::{Receiver, Sender};
use sansmcp_core::Result;
use sansmcp_core::group::{GroupTool, Policy, Toolbox};
use sansmcp_core::internal::group::{Catalog, Goal, Server, Topic, Use, Waited};
use sansmcp_core::model::{Json, Prompt, Resource};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

/// Runs many servers as one. They start concurrently, a slow or dead server does not hold up the others, and a
/// server that fails is retried.
///
/// You cannot call a tool through a member's own client, so the policy cannot be bypassed. Dropping the group
/// closes every server.
pub struct Group<F: Flavor> {
    pub(super) members: Arc<Members>,
    /// The two ends of the queue in which a hosted group's new servers wait to be run.
    pub(super) add_newcomer: Sender<(ServerTask, Builder<F>)>,
    pub(super) newcomers: Receiver<(ServerTask, Builder<F>)>,
}

impl<F: Flavor> Default for Group<F> {
    fn default() -> Self {
        let (add_newcomer, newcomers) = async_channel::unbounded();
        Self {
            members: Arc::default(),
            add_newcomer,
            newcomers,
        }
    }
}

/// The settings. Each holds for every server, whenever that was added, unless it says otherwise.
impl<F: Flavor> Group<F> {
    /// Creates an empty group.
    pub fn new() -> Self {
        Self::default()
    }

    fn set(self, change: impl FnOnce(&mut State)) -> Self {
        self.members.change(|state| {
            change(state);
            state.wake_all_tasks();
        });
        self
    }

    /// Restricts the tools. A tool that the policy does not allow cannot be listed, found or called. If you add
    /// several policies, each must allow the tool.
    #[must_use]
    pub fn policy(self, policy: Policy) -> Self {
        self.set(|state| state.machine.add_policy(policy))
    }

    /// Asks `approve` before each call, with the tool and its arguments. It returns a `bool` or an [`Approval`]. If
    /// the tool's definition changes in the meantime, the tool is not called.
    ///
    /// The callback runs in the caller's thread or task. For a call that was [started](super::GroupCall::start), it
    /// may run in the server's instead, where it must not block.
    ///
    /// ```
    /// # fn f(group: sansmcp::group::Group<sansmcp::blocking::Blocking>) {
    /// use sansmcp::group::Approval;
    ///
    /// let group = group.approve(async |tool, _arguments| match &*tool.name {
    ///     "git__git_push" => Approval::Refuse("open a pull request instead".into()),
    ///     _ => Approval::Allow,
    /// });
    /// # }
    /// ```
    #[must_use]
    pub fn approve<T>(self, approve: impl Fn(GroupTool, Json) -> T + Send + Sync + 'static) -> Self
    where
        T: Future<Output: Into<Approval>> + Send + 'static,
    {
        self.set(|state| {
            state.hooks.approve = Some(Arc::new(move |tool, arguments| {
                let approval = approve(tool, arguments);
                Box::pin(async { approval.await.into() })
            }));
        })
    }

    /// Calls `observer` with a server's name whenever its tools change, appear or disappear. It must not block.
    #[must_use]
    pub fn on_tools_change(self, observer: impl Fn(&str) + Send + Sync + 'static) -> Self {
        self.set(|state| state.hooks.on_tools_change = Some(Arc::new(observer)))
    }

    /// See [`Toolbox::ranked_by`].
    #[must_use]
    pub fn ranked_by(
        self,
        ranker: impl Fn(&str, &[GroupTool]) -> Vec<usize> + Send + Sync + 'static,
    ) -> Self {
        self.set(|state| {
            state
                .machine
                .change_toolbox(|toolbox| toolbox.ranked_by(ranker))
        })
    }

    /// Closes a server that has not been used for this long, and starts it again when it is needed. The server
    /// loses its state.
    ///
    /// A server that cannot be started again stays open, and so does one whose [`client`](Self::client) is held.
    #[must_use]
    pub fn idle_timeout(self, timeout: Duration) -> Self {
        self.set(|state| state.machine.set_idle_timeout(timeout))
    }

    /// Saves the lists of the servers that you add after this call. A server with a saved catalog is not started
    /// until it is needed.
    ///
    /// ```
    /// use sansmcp::group::{CatalogFolder, Group};
    ///
    /// let group = Group::<sansmcp::blocking::Blocking>::new().catalog(CatalogFolder::new("cache/mcp"));
    /// ```
    #[must_use]
    pub fn catalog(self, store: impl CatalogStore) -> Self {
        self.set(|state| state.hooks.store = Some(Arc::new(store)))
    }

    /// Keeps prompts and resources up to date before anybody asks for them, as the hosts of a relay expect.
    #[cfg(feature = "relay")]
    #[doc(hidden)]
    #[must_use]
    pub fn follow_all_lists(self) -> Self {
        self.set(|state| state.machine.follows_all_lists = true)
    }

    /// Supplies variables for the config entries that you add after this call, such as a token from a keychain. If
    /// `lookup` returns `None`, the environment variable is used. For `${input:id}`, it looks up the name
    /// `input:id`.
    #[cfg(feature = "config")]
    #[must_use]
    pub fn variables(
        self,
        lookup: impl Fn(&str) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        self.set(|state| state.hooks.variables = Some(Arc::new(lookup)))
    }
}

impl<F: Flavor> Group<F> {
    /// Removes a server, and returns whether it was in the group. It is closed once its calls have ended.
    pub fn remove(&self, name: &str) -> bool {
        let removed = self.members.change(|state| {
            let id = state.machine.remove(name)?;
            state.wake_task(id);
            Some(id)
        });
        removed.is_some()
    }

    /// Fetches a server's lists again in the background. Returns whether the server is in the group.
    ///
    /// If the server is idle or has failed, it is started.
    pub fn refresh(&self, name: &str) -> bool {
        let refresh = |state: &mut State| state.update(state.machine.id_of(name)?, Server::refresh);
        self.members.change(refresh).is_some()
    }

    /// Waits until each server has listed its tools, has a saved catalog or has failed. You can use the servers
    /// that are ready before this ends.
    ///
    /// ```
    /// # fn f(group: sansmcp::group::Group<sansmcp::blocking::Blocking>) -> sansmcp::Result<()> {
    /// group.ready().wait();
    /// for member in group.members() {
    ///     println!("{}: {:?}", member.name, member.status);
    /// }
    /// # Ok(()) }
    /// ```
    pub fn ready(&self) -> Pending<'_, (), F> {
        Pending::new(async { _ = self.settle(Goal::Settled, None).await })
    }

    /// Like [`ready`](Self::ready), but waits at most `timeout`. Returns whether all servers were in time. The
    /// others continue to start.
    pub fn ready_within(&self, timeout: Duration) -> Pending<'_, bool, F> {
        Pending::new(self.settle(Goal::Settled, Some(timeout)))
    }

    pub(crate) async fn settle(&self, goal: Goal, mut timeout: Option<Duration>) -> bool {
        // A server may be added or reloaded meanwhile.
        loop {
            let starting = self.members.read(|state| {
                let starting = state
                    .machine
                    .members()
                    .filter(|(_, server)| !server.has_reached(goal));
                Vec::from_iter(starting.map(|(id, _)| id))
            });
            if starting.is_empty() {
                return true;
            }
            let waits = Vec::from_iter(
                starting
                    .into_iter()
                    .map(|id| self.members.wait(id, goal, timeout)),
            );
            let mut longest = Duration::ZERO;
            for wait in waits {
                match wait.end().await {
                    Waited::Reached(span) => longest = longest.max(span),
                    Waited::Failed(_) => return false,
                    Waited::Left => {}
                }
            }
            timeout = timeout.map(|timeout| timeout.saturating_sub(longest));
        }
    }

    /// Subscribes to the servers' events, including their logs, warnings and stderr.
    ///
    /// ```
    /// # fn f(group: sansmcp::group::Group<sansmcp::blocking::Blocking>) {
    /// use sansmcp::group::EventKind;
    ///
    /// for event in group.events() {
    ///     if let EventKind::Failed { error, .. } = event.kind {
    ///         eprintln!("{} is down: {error}", event.server);
    ///     }
    /// }
    /// # }
    /// ```
    pub fn events(&self) -> Events<F> {
        Events::new(&self.members)
    }

    /// Every server, in the order of their names.
    pub fn members(&self) -> Vec<Member> {
        self.members.read(|state| {
            state
                .machine
                .members()
                .map(|(_, server)| Member::of(server))
                .collect()
        })
    }

    /// A snapshot of the tools, to list, to search or to give to a model.
    ///
    /// ```
    /// # fn f(group: sansmcp::group::Group<sansmcp::blocking::Blocking>) -> sansmcp::Result<()> {
    /// for found in group.toolbox().search("open a pull request").iter().take(5) {
    ///     println!("{}", found.name);
    /// }
    /// # Ok(()) }
    /// ```
    pub fn toolbox(&self) -> Arc<Toolbox> {
        self.members.read(|state| state.machine.toolbox().clone())
    }

    /// Asks for one list of each server that is ready or idle, and offers it.
    fn each<T: Send + 'static>(
        &self,
        topic: Topic,
        entries: fn(&Catalog) -> Option<Vec<T>>,
    ) -> Listings<T, F> {
        let is_offering = |server: &Server| {
            server.has_reached(Goal::Settled)
                && server.catalog().description.is_some()
                && server.catalog().offers(topic)
        };
        let servers = self.members.read(|state| {
            let offering = state
                .machine
                .members()
                .filter(|(_, server)| is_offering(server));
            Vec::from_iter(offering.map(|(id, server)| (id, server.name().to_owned())))
        });
        let start = |(id, name): (_, String)| {
            let wait = self.members.wait(id, Goal::Listed(topic), None);
            let members = self.members.clone();
            let gone = invalid(format!("the server `{name}` has left the group"));
            let listing = async move {
                match wait.end().await {
                    Waited::Reached(_) => members.read(|state| {
                        let server = state.machine.server(id).ok_or(gone)?;
                        Ok(entries(server.catalog()).unwrap_or_default())
                    }),
                    Waited::Failed(error) => Err(error),
                    Waited::Left => Err(gone),
                }
            };
            (name, Pending::new(listing))
        };
        servers.into_iter().map(start).collect()
    }

    /// Lists the resources of each connected server that has any. All servers are asked at once, and you can wait
    /// for each answer separately.
    ///
    /// The URIs are each server's own. An idle server is started only if its catalog lacks the list.
    pub fn list_all_resources(&self) -> Listings<Resource, F> {
        self.each(Topic::Resources, |catalog| {
            Some(catalog.resources.as_ref()?.resources.clone())
        })
    }

    /// Like [`list_all_resources`](Self::list_all_resources), for prompts.
    pub fn list_all_prompts(&self) -> Listings<Prompt, F> {
        self.each(Topic::Prompts, |catalog| catalog.prompts.clone())
    }

    /// Returns one server's client, for any request except a tool call. The server is started if necessary.
    ///
    /// The client is closed when the server leaves the group or is lost for good, so ask for it each time.
    ///
    /// ```
    /// # fn f(group: sansmcp::group::Group<sansmcp::blocking::Blocking>) -> sansmcp::Result<()> {
    /// let genres = group.client("shop").wait()?.read_resource("catalog://genres").wait()?;
    /// # Ok(()) }
    /// ```
    pub fn client<'a>(&'a self, server: &'a str) -> Pending<'a, Result<Client<F>>, F> {
        Pending::new(async move {
            Ok(self
                .members
                .reach(server, Goal::Connected, Use::Client, None)
                .await?
                .client)
        })
    }

    /// Closes all servers concurrently, and cancels their calls. Closing begins at once, and you can wait for the
    /// returned value to know when it has finished. A closed group cannot be reopened.
    ///
    /// Fails with the first error from closing a server, now or when it was removed, such as a recording that could
    /// not be written. A server that was lost earlier does not cause an error; [`members`](Self::members) reports
    /// that until the group is closed.
    pub fn close(&self) -> Pending<'_, Result<()>, F> {
        self.members.change(|state| {
            state.machine.close();
            state.wake_all_tasks();
        });
        self.newcomers.close();
        while self.newcomers.try_recv().is_ok() {}
        Pending::new(async {
            self.members.until(State::has_ended).await;
            let failure = self.members.read(|state| state.closing_error.clone());
            failure.map_or(Ok(()), Err)
        })
    }
}

/// Each server's name, with its listing.
pub type Listings<T, F> = Vec<(String, Pending<'static, Result<Vec<T>>, F>)>;

impl<F: Flavor> Drop for Group<F> {
    /// The blocking flavor waits, as its client does. An observer may drop it, and so not for ever.
    fn drop(&mut self) {
        F::wait_in_drop(Duration::from_secs(15), self.close());
    }
}

impl<F: Flavor> fmt::Debug for Group<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let members = self.members().into_iter();
        f.debug_map()
            .entries(members.map(|member| (member.name, member.status)))
            .finish()
    }
}
