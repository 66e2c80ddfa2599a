//! The state that a group shares with its servers' tasks: the machine, and what wakes those who wait on it.
//!
//! No callback of the user's runs under the lock, and no waker is woken.

use super::approval::Approve;
use super::catalog::CatalogStore;
use super::queue::EventQueue;
use crate::client::{Client, Flavor};
use crate::connection::Shared;
use crate::error::invalid;
use crate::sync::{lock, panic_message, wait_until};
use futures_lite::future::Boxed;
use sansmcp_core::group::{Event, EventKind};
use sansmcp_core::internal::group::{
    Goal, GroupState, Server, ServerId, Topic, Use, WaitId, Waited,
};
use sansmcp_core::model::{Content, Implementation, ProtocolVersion, ServerCapabilities};
use sansmcp_core::{Error, Result, Status};
use std::collections::BTreeMap;
use std::mem;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};
use std::task::Waker;
use std::time::Duration;

/// The state of one server in a group.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Member {
    /// Its name in the group.
    pub name: String,
    /// This is `Connecting` until the server's tools are known, and `Closed` with the reason while it cannot be
    /// reached.
    pub status: Status,
    /// Why the last listing of its tools failed. The tools from the listing before are still offered.
    pub listing_error: Option<Error>,
    /// The revision that was agreed on, once one is.
    pub protocol_version: Option<ProtocolVersion>,
    /// The name and version that the server reported.
    pub server_info: Option<Implementation>,
    /// The capabilities that the server declared.
    pub capabilities: ServerCapabilities,
    /// The server's instructions for a model.
    pub instructions: Option<String>,
}

impl Member {
    pub(super) fn of(server: &Server) -> Self {
        let said = server.catalog().description.as_ref();
        Self {
            name: server.name().into(),
            status: server.status(),
            listing_error: server.listing_error(Topic::Tools).cloned(),
            protocol_version: said.map(|said| said.protocol_version),
            server_info: said.and_then(|said| said.server_info.clone()),
            capabilities: said
                .map(|said| said.capabilities.clone())
                .unwrap_or_default(),
            instructions: said.and_then(|said| said.instructions.clone()),
        }
    }
}

#[derive(Default)]
pub(super) struct Members {
    state: Mutex<State>,
    /// Notified when a wait or a server's task ends.
    changed: event_listener::Event,
}

#[derive(Default)]
pub(super) struct State {
    pub(super) machine: GroupState,
    /// One for each server's task that has yet to end.
    pub(super) slots: BTreeMap<ServerId, Slot>,
    /// One for each stream of events.
    pub(super) queues: BTreeMap<u64, EventQueue>,
    pub(super) hooks: Hooks,
    /// The first thing that went wrong in closing a server.
    pub(super) closing_error: Option<Error>,
    /// They are woken once the lock is released.
    wakers: Vec<Waker>,
}

/// What a server's task shares with the callers.
#[derive(Default)]
pub(super) struct Slot {
    pub(super) connection: Option<Arc<Shared>>,
    pub(super) waker: Option<Waker>,
    /// Calls that were started before they could be sent, for the task to drive.
    pub(super) started_calls: Vec<Boxed<()>>,
}

/// The user's code.
#[derive(Default)]
pub(super) struct Hooks {
    pub(super) approve: Option<Approve>,
    pub(super) on_tools_change: Option<OnToolsChange>,
    pub(super) store: Option<Arc<dyn CatalogStore>>,
    #[cfg(feature = "config")]
    pub(super) variables: Option<Variables>,
}

type OnToolsChange = Arc<dyn Fn(&str) + Send + Sync>;
#[cfg(feature = "config")]
type Variables = Arc<dyn Fn(&str) -> Option<String> + Send + Sync>;

impl State {
    pub(super) fn wake_task(&mut self, id: ServerId) {
        self.wakers
            .extend(self.slots.get_mut(&id).and_then(|slot| slot.waker.take()));
    }

    pub(super) fn wake_all_tasks(&mut self) {
        self.wakers
            .extend(self.slots.values_mut().filter_map(|slot| slot.waker.take()));
    }

    /// Changes a server, and has its task look for what follows. Gives `None` once it has ended.
    pub(super) fn update<T>(
        &mut self,
        id: ServerId,
        change: impl FnOnce(&mut Server) -> T,
    ) -> Option<T> {
        self.wake_task(id);
        self.machine.update(id, change)
    }

    /// `text_bytes` is the size of a log message, a warning or a line of stderr.
    pub(super) fn publish(&mut self, event: &Event, text_bytes: Option<usize>) {
        for queue in self.queues.values_mut() {
            queue.push(event, text_bytes);
            self.wakers.extend(queue.waker.take());
        }
    }

    pub(super) fn has_ended(&self) -> bool {
        self.machine.is_closed() && self.slots.is_empty()
    }
}

impl Members {
    pub(super) fn read<T>(&self, read: impl FnOnce(&State) -> T) -> T {
        read(&lock(&self.state))
    }

    /// Changes the state, and then tells everybody whom that concerns.
    pub(super) fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut guard = lock(&self.state);
        let state = &mut *guard;
        let tasks = state.slots.len();
        let value = change(state);
        let mut with_new_tools = Vec::new();
        while let Some(event) = state.machine.poll_event() {
            state.publish(&event, None);
            if let EventKind::ToolsChanged = event.kind {
                with_new_tools.push(event.server);
            }
        }
        if state.has_ended() {
            state.wakers.extend(
                state
                    .queues
                    .values_mut()
                    .filter_map(|queue| queue.waker.take()),
            );
        }
        let has_news = state.machine.take_news() || state.slots.len() < tasks;
        let wakers = mem::take(&mut state.wakers);
        let observer = with_new_tools
            .first()
            .and_then(|_| state.hooks.on_tools_change.clone());
        drop(guard);

        wakers.into_iter().for_each(Waker::wake);
        if has_news {
            self.changed.notify(usize::MAX);
        }
        if let Some(observer) = observer {
            let tell = || with_new_tools.iter().for_each(|server| observer(server));
            if let Err(panic) = catch_unwind(AssertUnwindSafe(tell)) {
                log::error!("an observer panicked: {}", panic_message(&*panic));
            }
        }
        value
    }

    pub(super) async fn until(&self, holds: impl Fn(&State) -> bool) {
        wait_until(&self.changed, || self.read(&holds).then_some(())).await;
    }

    /// Begins to wait for a server. Its task keeps the timeout.
    pub(super) fn wait(
        self: &Arc<Self>,
        server: ServerId,
        goal: Goal,
        timeout: Option<Duration>,
    ) -> Wait {
        Wait {
            members: self.clone(),
            server,
            id: self.change(|state| state.update(server, |server| server.wait(goal, timeout))),
        }
    }

    /// A client of the server that has `name` now, which is started if need be. Also gives how long that took.
    pub(super) async fn reach<F: Flavor>(
        self: &Arc<Self>,
        name: &str,
        goal: Goal,
        kind: Use,
        timeout: Option<Duration>,
    ) -> Result<Reached<F>> {
        let mut waited = Duration::ZERO;
        loop {
            let id = self.change(|state| {
                let id = state.machine.id_of(name)?;
                state.machine.update(id, |server| server.begin_use(kind))?;
                Some(id)
            });
            let id = id.ok_or_else(|| invalid(format!("the group has no server `{name}`")))?;
            let lease = Lease {
                members: self.clone(),
                server: id,
                kind,
            };
            let mut was_running = true;
            loop {
                if let Some(connection) = self.connection_at(id, goal) {
                    let client = Client::leased(connection, lease);
                    return Ok(Reached {
                        client,
                        id,
                        was_running,
                        waited,
                    });
                }
                was_running = false;
                let left = timeout.map(|timeout| timeout.saturating_sub(waited));
                match self.wait(id, goal, left).end().await {
                    Waited::Reached(span) => waited += span,
                    Waited::Failed(error) => return Err(error),
                    Waited::Left => break,
                }
            }
        }
    }

    /// Gives the links and embedded resources in a server's content their URIs in the group.
    pub(super) fn expose<'a>(
        &self,
        server: &str,
        blocks: impl IntoIterator<Item = &'a mut Content>,
    ) {
        self.change(|state| {
            blocks
                .into_iter()
                .for_each(|block| state.machine.expose_content(server, block))
        });
    }

    fn connection_at(&self, id: ServerId, goal: Goal) -> Option<Arc<Shared>> {
        self.read(|state| {
            state
                .machine
                .server(id)
                .filter(|server| server.has_reached(goal))?;
            state.slots.get(&id)?.connection.clone()
        })
    }
}

pub(super) struct Reached<F: Flavor> {
    pub(super) client: Client<F>,
    pub(super) id: ServerId,
    pub(super) was_running: bool,
    pub(super) waited: Duration,
}

/// A caller's wait for one server. Dropping it gives that up.
pub(super) struct Wait {
    members: Arc<Members>,
    server: ServerId,
    /// `None` if the server had ended already.
    id: Option<WaitId>,
}

impl Wait {
    pub(super) async fn end(self) -> Waited {
        let Some(id) = self.id else {
            return Waited::Left;
        };
        let take = |state: &mut State| {
            state
                .machine
                .update(self.server, |server| server.take_wait(id))
        };
        wait_until(&self.members.changed, || {
            self.members.change(take).unwrap_or(Some(Waited::Left))
        })
        .await
    }
}

impl Drop for Wait {
    fn drop(&mut self) {
        if let Some(id) = self.id {
            self.members
                .change(|state| state.update(self.server, |server| server.abandon_wait(id)));
        }
    }
}

/// A server is in use for as long as this exists.
struct Lease {
    members: Arc<Members>,
    server: ServerId,
    kind: Use,
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.members.change(|state| {
            state
                .machine
                .update(self.server, |server| server.end_use(self.kind));
            if state.machine.watches_use(self.server) {
                state.wake_task(self.server);
            }
        });
    }
}
