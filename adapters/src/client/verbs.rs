//! The client and its verbs.

use super::call::Call;
use super::flavor::Flavor;
use super::handle::Handle;
use super::listener::Listener;
use crate::connection::questions::{Asker, QuestionContext};
use crate::connection::{CallEvent, Command, Shared};
use sansmcp_core::apps::View;
use sansmcp_core::internal::{method, notification_params, unavailable};
use sansmcp_core::model::*;
use sansmcp_core::{Connection, Error, ErrorKind, Mode, Request, Response, Result, Status};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

/// A connection to an MCP server. You normally use it as [`blocking::Client`](crate::blocking::Client),
/// `smol::Client` or [`hosted::Client`](crate::hosted::Client).
///
/// Unless it is hosted, a client is already connected when you get it. Clones share the connection, and any number
/// of calls may be in progress at once. The client disconnects when you close it or drop its last clone; the clone
/// that a handler gets does not count. A closed client cannot be reopened.
///
/// Each request method returns a [`Call`]. Set any options on that, and then wait for it or await it.
///
/// ```
/// use sansmcp::server::{Reply, Server};
/// use sansmcp::{blocking::Client, model::Tool};
///
/// let server = Server::new("Clock", "1.0").tool(Tool::new("time"), |_, ()| Ok(Reply::text("noon")));
/// let client = Client::connect(server)?; // or a URL, or a `Command`
/// assert_eq!(client.list_all_tools().wait()?[0].name, "time");
/// assert_eq!(client.call_tool("time", ()).wait()?.text(), "noon");
/// client.close()?;
/// # Ok::<(), sansmcp::Error>(())
/// ```
pub struct Client<F: Flavor> {
    handle: Arc<Handle<F>>,
}

/// Makes a [`Call`] of a request, with the pattern that takes its value out of the machine's [`Response`].
macro_rules! call {
    ($client:expr, $request:expr, $($response:pat => $value:expr),+) => {
        Call::new(&$client.handle, $request, |_, _, event| match event {
            $(CallEvent::Done(Ok($response)) => Ok($value),)+
            CallEvent::Done(Err(error)) => Err(error),
            _ => Err(Error::new(ErrorKind::Protocol, "the result is not of the kind that was asked for")),
        })
    };
}

macro_rules! listings {
    ($($(#[$feature:meta])* $what:literal: $page:ident $result:ty, $all:ident $entry:ty, $variant:ident.$entries:ident;)*) => {$(
        #[doc = concat!("One page of ", $what, ". Give its `next_cursor` to [`Call::cursor`] for the next.")]
        ///
        /// ```
        /// # fn f(client: sansmcp::blocking::Client) -> sansmcp::Result<()> {
        #[doc = concat!("if let Some(cursor) = client.", stringify!($page), "().wait()?.next_cursor {")]
        #[doc = concat!("    let second = client.", stringify!($page), "().cursor(cursor).wait()?;")]
        /// }
        /// # Ok(()) }
        /// ```
        $(#[$feature])*
        pub fn $page(&self) -> Call<'static, $result, F> {
            call!(self, Request::$page(), Response::$variant(page) => *page)
        }

        #[doc = concat!("All the ", $what, ", from every page.")]
        ///
        /// ```
        /// # fn f(client: sansmcp::blocking::Client) -> sansmcp::Result<()> {
        #[doc = concat!("for entry in client.", stringify!($all), "().wait()? {")]
        ///     println!("{entry:?}");
        /// }
        /// # Ok(()) }
        /// ```
        $(#[$feature])*
        pub fn $all(&self) -> Call<'static, Vec<$entry>, F> {
            call!(self, Request::$all(), Response::$variant(all) => all.$entries)
        }
    )*};
}

impl<F: Flavor> Client<F> {
    /// The client that keeps the connection open.
    pub(crate) fn new(shared: Arc<Shared>) -> Self {
        Self::with_handle(shared, true, None)
    }

    /// The client that a handler is given.
    pub(crate) fn for_handler(context: QuestionContext) -> Self {
        Self::with_handle(context.shared, false, context.asker)
    }

    /// A client of a connection that a group owns. `lease` is dropped with its last clone and call.
    #[cfg(feature = "group")]
    pub(crate) fn leased(shared: Arc<Shared>, lease: impl Send + Sync + 'static) -> Self {
        let handle = Handle {
            shared,
            closes_on_drop: false,
            asker: None,
            _lease: Some(Box::new(lease)),
            flavor: PhantomData,
        };
        Self {
            handle: Arc::new(handle),
        }
    }

    fn with_handle(shared: Arc<Shared>, closes_on_drop: bool, asker: Option<Asker>) -> Self {
        let handle = Handle {
            shared,
            closes_on_drop,
            asker,
            _lease: None,
            flavor: PhantomData,
        };
        Self {
            handle: Arc::new(handle),
        }
    }

    pub(crate) fn shared(&self) -> &Arc<Shared> {
        &self.handle.shared
    }

    fn negotiated<T>(&self, read: impl FnOnce(&Connection) -> T) -> Option<T> {
        self.shared().state().negotiated.as_ref().map(read)
    }

    /// The current state of the connection. To be told of changes, use
    /// [`Builder::on_status`](crate::Builder::on_status).
    ///
    /// ```
    /// # fn f(client: sansmcp::blocking::Client) -> sansmcp::Result<()> {
    /// if let sansmcp::Status::Closed(Some(why)) = client.status() {
    ///     eprintln!("the server is lost: {why}");
    /// }
    /// # Ok(()) }
    /// ```
    pub fn status(&self) -> Status {
        self.shared().state().status.clone()
    }

    /// The id of the server's process, while there is one. It changes with each restart.
    pub fn process_id(&self) -> Option<u32> {
        self.shared().state().process_id
    }

    /// Inside a handler, returns the call that the server's question belongs to.
    ///
    /// A legacy server on a byte stream does not say which call it asks about. The call is then known only if no
    /// other call is in progress.
    pub fn asker(&self) -> Option<&Asker> {
        self.handle.asker.as_ref()
    }
    /// The server's name in its [`Group`](crate::group::Group). It tells a handler which server is asking.
    #[cfg(feature = "group")]
    pub fn name_in_group(&self) -> Option<&str> {
        self.shared().name_in_group.as_deref()
    }

    /// The protocol revision that the client and the server agreed on.
    ///
    /// A legacy server may ask a question before it answers `initialize`. The handler then gets the
    /// revision that the client has offered, under which its answer is written.
    ///
    /// # Panics
    ///
    /// On a hosted client that is not yet [connected](crate::hosted::Client::connected).
    /// [`try_protocol_version`](Self::try_protocol_version) never panics.
    #[track_caller]
    pub fn protocol_version(&self) -> ProtocolVersion {
        let is_handlers = !self.handle.closes_on_drop;
        match (self.try_protocol_version(), self.shared().mode) {
            (Some(agreed), _) => agreed,
            (None, Mode::Pinned(offered)) if is_handlers => offered,
            (None, _) if is_handlers => ProtocolVersion::V2025_11_25,
            (None, _) => panic!("no revision has been agreed on yet: await `connected` first"),
        }
    }

    /// The protocol revision, or `None` if the client has not connected yet.
    pub fn try_protocol_version(&self) -> Option<ProtocolVersion> {
        self.negotiated(|connection| connection.protocol_version)
    }

    /// The server's name and version, if it reported them.
    ///
    /// ```
    /// # fn f(client: sansmcp::blocking::Client) -> sansmcp::Result<()> {
    /// if let Some(info) = client.server_info() {
    ///     println!("{} {}", info.display_name(), info.version);
    /// }
    /// # Ok(()) }
    /// ```
    pub fn server_info(&self) -> Option<Implementation> {
        self.negotiated(|connection| connection.server_info.clone())
            .flatten()
    }

    /// The capabilities that the server declared.
    ///
    /// ```
    /// # fn f(client: sansmcp::blocking::Client) -> sansmcp::Result<()> {
    /// if client.server_capabilities().prompts.is_some() {
    ///     println!("{} prompts", client.list_all_prompts().wait()?.len());
    /// }
    /// # Ok(()) }
    /// ```
    pub fn server_capabilities(&self) -> ServerCapabilities {
        self.negotiated(|connection| connection.capabilities.clone())
            .unwrap_or_default()
    }

    /// The server's instructions for a model, if it has any.
    pub fn instructions(&self) -> Option<String> {
        self.negotiated(|connection| connection.instructions.clone())
            .flatten()
    }

    /// A modern server's description of itself, to save as JSON for [`Builder::discovery`](crate::Builder::discovery).
    pub fn discovery(&self) -> Option<DiscoverResult> {
        self.negotiated(|connection| connection.discovery.clone())
            .flatten()
    }

    listings! {
        "tools": list_tools ListToolsResult, list_all_tools Tool, Tools.tools;
        "resources": list_resources ListResourcesResult, list_all_resources Resource, Resources.resources;
        "resource templates": list_resource_templates ListResourceTemplatesResult,
            list_all_resource_templates ResourceTemplate, Templates.resource_templates;
        "prompts": list_prompts ListPromptsResult, list_all_prompts Prompt, Prompts.prompts;
        #[cfg(feature = "skills")]
        "skills": list_skills ListSkillsResult, list_all_skills Skill, Skills.skills;
    }

    /// All the tools, with the time for which the list is good.
    #[cfg(feature = "group")]
    pub(crate) fn list_all_tools_with_ttl(&self) -> Call<'static, ListToolsResult, F> {
        call!(self, Request::list_all_tools(), Response::Tools(all) => *all)
    }

    /// Calls a tool and gets its result. The client answers any questions and follows any task on the way.
    /// `arguments` is an object, or `()`.
    ///
    /// If the tool itself fails, you get a result with `is_error` set, not an `Err`.
    ///
    /// ```
    /// # fn f(client: sansmcp::blocking::Client) -> sansmcp::Result<()> {
    /// let result = client.call_tool("lookup_book", sansmcp::json!({"title": "Dune"})).wait()?;
    /// match result.is_error {
    ///     true => eprintln!("the tool failed: {}", result.text()),
    ///     false => println!("{}", result.text()),
    /// }
    /// # Ok(()) }
    /// ```
    #[inline]
    pub fn call_tool(
        &self,
        name: &str,
        arguments: impl Serialize,
    ) -> Call<'static, CallToolResult, F> {
        self.call_tool_unchecked(Request::call_tool_named(name, arguments))
            .refuse_in_group()
    }

    /// For a group, which has applied its policy.
    #[inline]
    pub(crate) fn call_tool_unchecked(&self, request: Request) -> Call<'static, CallToolResult, F> {
        call!(self, request, Response::CallTool(result) => result)
    }

    /// Like [`call_tool`](Self::call_tool), but if the server makes a task, this returns the task without waiting
    /// for its result.
    ///
    /// ```
    /// # fn f(client: sansmcp::blocking::Client) -> sansmcp::Result<()> {
    /// use sansmcp::model::ToolOutcome;
    ///
    /// if let ToolOutcome::Task(task) = client.start_tool("print_catalog", ()).wait()? {
    ///     println!("it goes on as {}", task.task_id);
    /// }
    /// # Ok(()) }
    /// ```
    pub fn start_tool(
        &self,
        name: &str,
        arguments: impl Serialize,
    ) -> Call<'static, ToolOutcome, F> {
        call!(self, Request::start_tool(name, arguments),
            Response::CallTool(result) => ToolOutcome::Finished(result), Response::Task(task) => ToolOutcome::Task(task)).refuse_in_group()
    }

    /// Gets the state of a task.
    ///
    /// ```
    /// # fn f(client: sansmcp::blocking::Client) -> sansmcp::Result<()> {
    /// println!("{}", client.get_task("task-7").wait()?.status);
    /// # Ok(()) }
    /// ```
    pub fn get_task(&self, id: &str) -> Call<'static, Task, F> {
        call!(self, Request::get_task(id), Response::Task(task) => *task)
    }

    /// Waits for the result of a task, which another process may have started. Cancelling or dropping the call
    /// cancels the task. A timeout, or closing the client, leaves it running.
    ///
    /// ```
    /// # fn f(client: sansmcp::blocking::Client) -> sansmcp::Result<()> {
    /// println!("{}", client.resume_task("task-7").wait()?.text());
    /// # Ok(()) }
    /// ```
    pub fn resume_task(&self, id: &str) -> Call<'static, CallToolResult, F> {
        call!(self, Request::resume_task(id), Response::CallTool(result) => result)
    }

    /// Asks the server to cancel a task.
    ///
    /// ```
    /// # fn f(client: sansmcp::blocking::Client) -> sansmcp::Result<()> {
    /// client.cancel_task("task-7").wait()?;
    /// # Ok(()) }
    /// ```
    pub fn cancel_task(&self, id: &str) -> Call<'static, (), F> {
        call!(self, Request::cancel_task(id), _ => ())
    }

    /// Reads a resource.
    ///
    /// ```
    /// # fn f(client: sansmcp::blocking::Client) -> sansmcp::Result<()> {
    /// println!("{}", client.read_resource("catalog://genres").wait()?.text());
    /// # Ok(()) }
    /// ```
    pub fn read_resource(&self, uri: &str) -> Call<'static, ReadResourceResult, F> {
        call!(self, Request::read_resource(uri), Response::ReadResource(result) => *result)
    }

    /// Subscribes to a resource of a legacy server, whose updates then reach
    /// [`Builder::on_notification`](crate::Builder::on_notification). A modern server answers -32601; [`listen`](Self::listen) works on both.
    pub fn subscribe_resource(&self, uri: &str) -> Call<'static, (), F> {
        call!(self, Request::subscribe_resource(uri), _ => ())
    }

    /// Undoes [`subscribe_resource`](Self::subscribe_resource).
    pub fn unsubscribe_resource(&self, uri: &str) -> Call<'static, (), F> {
        call!(self, Request::unsubscribe_resource(uri), _ => ())
    }

    /// Gets a prompt with its arguments filled in. `arguments` is an object of strings, or `()`.
    ///
    /// ```
    /// # fn f(client: sansmcp::blocking::Client) -> sansmcp::Result<()> {
    /// let prompt = client.get_prompt("recommend", sansmcp::json!({"genre": "poetry"})).wait()?;
    /// println!("{} messages", prompt.messages.len());
    /// # Ok(()) }
    /// ```
    pub fn get_prompt(
        &self,
        name: &str,
        arguments: impl Serialize,
    ) -> Call<'static, GetPromptResult, F> {
        call!(self, Request::get_prompt(name, arguments), Response::GetPrompt(result) => *result)
    }

    /// Suggests values that begin with `value` for an argument of a prompt or a template.
    /// [`Call::filled`] takes the arguments that are already filled in.
    ///
    /// ```
    /// # fn f(client: sansmcp::blocking::Client) -> sansmcp::Result<()> {
    /// let prompt = sansmcp::model::Reference::prompt("recommend");
    /// println!("{:?}", client.complete(prompt, "genre", "po").wait()?.values);
    /// # Ok(()) }
    /// ```
    pub fn complete(
        &self,
        reference: impl Into<Reference>,
        argument: &str,
        value: &str,
    ) -> Call<'static, Completion, F> {
        call!(self, Request::complete(reference, argument, value), Response::Complete(result) => result.completion)
    }

    /// Listens for changes. The call returns a listener once the server has acknowledged the subscription.
    ///
    /// ```
    /// # fn f(client: sansmcp::blocking::Client) -> sansmcp::Result<()> {
    /// for change in client.listen(sansmcp::model::Filter::new().tools()).wait()? {
    ///     println!("{:?}: now {} tools", change?, client.list_all_tools().wait()?.len());
    /// }
    /// # Ok(()) }
    /// ```
    pub fn listen(&self, filter: Filter) -> Call<'static, Listener<F>, F> {
        Call::new(&self.handle, Request::listen(filter), Listener::of_changes)
    }

    /// Asks for log messages of this level and above, which reach [`Builder::on_log`](crate::Builder::on_log).
    ///
    /// ```
    /// # fn f(client: sansmcp::blocking::Client) -> sansmcp::Result<()> {
    /// client.set_log_level(sansmcp::model::LogLevel::Warning).wait()?;
    /// # Ok(()) }
    /// ```
    pub fn set_log_level(&self, level: LogLevel) -> Call<'static, (), F> {
        call!(self, Request::set_log_level(level), _ => ())
    }

    /// Checks that the server answers.
    ///
    /// ```
    /// # fn f(client: sansmcp::blocking::Client) -> sansmcp::Result<()> {
    /// let is_there = client.ping().wait().is_ok();
    /// # Ok(()) }
    /// ```
    pub fn ping(&self) -> Call<'static, (), F> {
        call!(self, Request::ping(), _ => ())
    }

    /// Gets the entry of the skill whose `SKILL.md` is at `uri`.
    #[cfg(feature = "skills")]
    pub fn get_skill(&self, uri: &str) -> Call<'static, Skill, F> {
        call!(self, Request::get_skill(uri), Response::Skill(result) => result.skill)
    }

    /// Reads a file of a skill, such as `SKILL.md`, and verifies it against the size, digest and front matter in
    /// the skill's entry.
    #[cfg(feature = "skills")]
    pub fn read_skill(&self, skill: &Skill, path: &str) -> Call<'static, Vec<u8>, F> {
        call!(self, Request::read_skill(skill, path), Response::SkillFile(bytes) => bytes)
    }

    /// Reads the [view](crate::apps) at a tool's [`view_uri`](Tool::view_uri), with the policy under which to show
    /// it.
    pub fn read_view(&self, uri: &str) -> Call<'static, View, F> {
        call!(self, Request::read_resource(uri), Response::ReadResource(read) => View::new(&read)?)
    }

    /// Sends a request with any method, and with `params` unchanged. The result is decoded as `T`; use [`Json`] to
    /// keep it raw. [`Call::named_by`] adds an `Mcp-Name` header.
    ///
    /// ```
    /// # fn f(client: sansmcp::blocking::Client) -> sansmcp::Result<()> {
    /// let stock: sansmcp::model::Json = client.request("shop/stock", sansmcp::json!({"shelf": 7})).wait()?;
    /// # Ok(()) }
    /// ```
    pub fn request<T: DeserializeOwned>(
        &self,
        method: &str,
        params: impl Serialize,
    ) -> Call<'static, T, F> {
        let call =
            call!(self, Request::raw(method, params), Response::Raw(result) => result.parse()?);
        guarded(method, call)
    }

    /// Sends a request that stays open. The call returns a listener at once, which yields the server's
    /// notifications for the request, or the request's error. Dropping the listener cancels the request.
    ///
    /// A notification belongs to the request if its `_meta` has the request's id as
    /// `io.modelcontextprotocol/subscriptionId`, or if it has no such id and arrives in the request's HTTP
    /// response. Progress and log messages go to their usual callbacks.
    ///
    /// A stream has only the timeouts that you set on its call. [`Call::timeout`] then limits the time between
    /// notifications.
    ///
    /// ```
    /// # fn f(client: sansmcp::blocking::Client) -> sansmcp::Result<()> {
    /// let call = client.stream("events/stream", sansmcp::json!({"name": "order.placed"}));
    /// for notification in call.named_by("name").timeout(std::time::Duration::from_secs(90)).wait()? {
    ///     let notification = notification?;
    ///     println!("{}: {}", notification.method, notification.params);
    /// }
    /// # Ok(()) }
    /// ```
    pub fn stream(
        &self,
        method: &str,
        params: impl Serialize,
    ) -> Call<'static, Listener<F, Notification>, F> {
        guarded(
            method,
            Call::new(
                &self.handle,
                Request::stream(method, params),
                Listener::of_stream,
            ),
        )
    }

    /// Sends any notification, without waiting.
    ///
    /// ```
    /// # fn f(client: sansmcp::blocking::Client) -> sansmcp::Result<()> {
    /// client.notify("notifications/shop/closing", ())?;
    /// # Ok(()) }
    /// ```
    pub fn notify(&self, method: &str, params: impl Serialize) -> Result<()> {
        let params = Json::new(params)?;
        notification_params(&params)?;
        match self.status() {
            Status::Ready => self.shared().send(Command::Notify(method.into(), params)),
            status => return Err(unavailable(&status)),
        }
        Ok(())
    }

    /// Tells the server that the list of roots has changed.
    pub fn notify_roots_changed(&self) {
        self.shared().send(Command::RootsChanged);
    }
}

/// A request by any method is no way around a group's policy.
fn guarded<T, F: Flavor>(method: &str, call: Call<'static, T, F>) -> Call<'static, T, F> {
    match method {
        method::CALL_TOOL => call.refuse_in_group(),
        _ => call,
    }
}

impl<F: Flavor> Clone for Client<F> {
    #[inline]
    fn clone(&self) -> Self {
        Self {
            handle: self.handle.clone(),
        }
    }
}

impl<F: Flavor> fmt::Debug for Client<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let connection = self.negotiated(Connection::clone);
        f.debug_struct("Client")
            .field(
                "protocol_version",
                &connection
                    .as_ref()
                    .map(|connection| connection.protocol_version),
            )
            .field(
                "server_info",
                &connection.and_then(|connection| connection.server_info),
            )
            .finish_non_exhaustive()
    }
}
