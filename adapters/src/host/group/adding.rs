//! The ways to add a server.

use super::handle::Group;
use super::runtime::{Runtime, host};
use super::server_task::ServerTask;
use crate::client::Builder;
use crate::runtime::hosted::{self, Hosted};
use futures_lite::{FutureExt, StreamExt};
use sansmcp_core::Result;
use sansmcp_core::internal::group::Allows;
use std::future::poll_fn;
use std::task::Poll;

#[cfg(feature = "config")]
use sansmcp_config::Entry;

impl<F: Runtime> Group<F> {
    /// Adds a server and starts it in the background, unless it has a saved catalog. If the name is already in use,
    /// the server is replaced: calls in progress finish on the old server, and new calls wait for this one.
    ///
    /// ```
    /// # fn f(group: sansmcp::group::Group<sansmcp::blocking::Blocking>) -> sansmcp::Result<()> {
    /// use sansmcp::{Command, blocking::Client};
    ///
    /// group.add("git", Client::builder(Command::new("uvx").arg("mcp-server-git")));
    /// # Ok(()) }
    /// ```
    pub fn add(&self, name: &str, builder: Builder<F>) {
        self.add_filtered(name, Ok(builder), Box::new(|_| true));
    }

    /// Adds a server from a config file, with its timeouts and without the tools that are turned off. Use
    /// `configure` to add handlers and a sign-in. An invalid entry becomes a member whose status has the error.
    #[cfg(feature = "config")]
    pub fn add_entry(&self, entry: &Entry, configure: impl FnOnce(Builder<F>) -> Builder<F>) {
        let builder = self.builder_of(entry).map(configure);
        self.add_filtered(entry.name(), builder, tools_of(entry));
    }

    /// Adds a server with only the tools that `allows`, or a member that says why there is none; for the `sansmcp` command.
    #[doc(hidden)]
    pub fn add_filtered(&self, name: &str, builder: Result<Builder<F>>, allows: Allows) {
        let task = ServerTask::new(&self.members, name, allows);
        match builder {
            Ok(builder) => {
                if let Some(newcomer) = F::spawn(task, builder) {
                    // It is refused only once the group is closed.
                    drop(self.add_newcomer.try_send(newcomer));
                }
            }
            Err(why) => task.fail(why),
        }
    }

    /// A builder for the entry's server, with its timeouts.
    #[cfg(feature = "config")]
    fn builder_of(&self, entry: &Entry) -> Result<Builder<F>> {
        let variables = self.members.read(|state| state.hooks.variables.clone());
        let mut given = Vec::new();
        let launch = entry.resolve_with(|name| {
            let own = variables.as_ref().and_then(|lookup| lookup(name));
            given.extend(
                own.iter()
                    .flat_map(|value| sansmcp_core::internal::secrets::of_variable(name, value)),
            );
            own.or_else(|| std::env::var(name).ok())
        })?;
        let mut builder = crate::client::Client::builder(launch).limits(|limits| {
            limits.connect_timeout = entry.connect_timeout().unwrap_or(limits.connect_timeout);
            limits.call_timeout = entry.call_timeout().unwrap_or(limits.call_timeout);
            limits.total_timeout = limits.total_timeout.max(limits.call_timeout);
        });
        // The builder finds only the secrets that are in the environment.
        let secrets = &mut builder.settings.config.secrets;
        *secrets = secrets.iter().map(String::from).chain(given).collect();
        Ok(builder)
    }
}

/// Says which of an entry's tools are on.
#[cfg(feature = "config")]
fn tools_of(entry: &Entry) -> Allows {
    let entry = entry.clone();
    Box::new(move |tool| entry.check_tool(tool).is_ok())
}

impl Group<Hosted> {
    /// Returns the future that runs every server that you [add](Self::add), before or after this call. Poll it
    /// wherever you like. It ends once the group is closed.
    ///
    /// `configure` gives each server the host's timer, and its HTTP client and handlers.
    ///
    /// ```
    /// use futures_lite::future::{block_on, zip};
    /// use sansmcp::server::{Reply, Server};
    /// use sansmcp::{group::Group, hosted::Client, model::Tool};
    ///
    /// let group = Group::new();
    /// let server = Server::new("Echo", "1").tool(Tool::new("hi"), |_, ()| Ok(Reply::text("hello")));
    /// group.add("echo", Client::builder(server));
    /// # let timer = |_| std::future::pending::<()>();
    /// // `timer` is a function such as `tokio::time::sleep`.
    /// let running = group.run(move |builder| builder.timer(timer));
    /// let work = async {
    ///     let result = group.call_tool("echo__hi", ()).await;
    ///     group.close().await.and(result)
    /// };
    /// let (result, ()) = block_on(zip(work, running)); // or spawn `running`
    /// assert_eq!(result?.text(), "hello");
    /// # Ok::<(), sansmcp::Error>(())
    /// ```
    pub fn run<C>(&self, mut configure: C) -> impl Future<Output = ()> + use<C>
    where
        C: FnMut(Builder<Hosted>) -> hosted::Builder,
    {
        let mut newcomers = Box::pin(self.newcomers.clone());
        let mut servers = Vec::new();
        poll_fn(move |cx| {
            let is_closed = loop {
                match newcomers.poll_next(cx) {
                    Poll::Ready(Some((task, builder))) => {
                        servers.push(Box::pin(host(task, configure(builder))))
                    }
                    other => break other.is_ready(),
                }
            };
            // All are polled each time, so that a loop which runs once a frame needs no waker.
            servers.retain_mut(|server| server.poll(cx).is_pending());
            match is_closed && servers.is_empty() {
                true => Poll::Ready(()),
                false => Poll::Pending,
            }
        })
    }

    /// Like [`add`](Self::add), for a server with its own timer or transport. Returns the future that runs the
    /// server, which ends once the server has left the group and been closed.
    pub fn host(&self, name: &str, builder: hosted::Builder) -> impl Future<Output = ()> + use<> {
        host(
            ServerTask::new(&self.members, name, Box::new(|_| true)),
            builder,
        )
    }

    /// Like [`host`](Self::host), for a server from a config file. See [`add_entry`](Self::add_entry).
    #[cfg(feature = "config")]
    pub fn host_entry<C>(&self, entry: &Entry, configure: C) -> impl Future<Output = ()> + use<C>
    where
        C: FnOnce(Builder<Hosted>) -> hosted::Builder,
    {
        let task = ServerTask::new(&self.members, entry.name(), tools_of(entry));
        let running = match self.builder_of(entry) {
            Ok(builder) => Some(host(task, configure(builder))),
            Err(why) => {
                task.fail(why);
                None
            }
        };
        async { _ = futures_util::future::OptionFuture::from(running).await }
    }
}
