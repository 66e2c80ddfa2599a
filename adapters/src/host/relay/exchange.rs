//! One job's dealings with the servers.

use super::command::{EXTENSION, REQUEST, Wishes};
use super::link::{Audience, Ticket};
use super::platform::within;
use super::switchboard::{Caller, Switchboard};
use super::turns::{Turn, Turns};
use crate::client::{Call, Client, Flavor, Listener};
use crate::error::invalid;
use crate::sync::lock;
use futures_lite::FutureExt;
use sansmcp_core::internal::server::message::{member, members, raw, required};
use sansmcp_core::internal::server::{Request, Terms, takes_input};
use sansmcp_core::model::{Change, JsonObject, LogLevel};
use sansmcp_core::{CachePolicy, Error, ErrorKind, Limits, Result};
use serde::Serialize;
use std::future::poll_fn;
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// How long a job waits for a server to take a log level. Some never answer.
const WAIT_FOR_LOG_LEVEL: Duration = Duration::from_secs(1);
/// The pause before a subscription is renewed, after its server was lost.
pub(super) const RESUBSCRIBE_AFTER: Duration = Duration::from_secs(2);

/// A connection to a server, and what the jobs that use it share.
pub(super) struct Server<F: Flavor> {
    pub(super) client: Client<F>,
    /// The least severe level that any host has asked for.
    log_level: Mutex<Option<LogLevel>>,
    turns: Turns,
}

impl<F: Flavor> Server<F> {
    pub(super) fn new(client: Client<F>) -> Arc<Self> {
        Arc::new(Self {
            client,
            log_level: Mutex::default(),
            turns: Turns::default(),
        })
    }

    /// A server that has no logs to give is no failure.
    pub(super) async fn ask_for_logs(&self, board: &Switchboard, terms: &Terms) {
        let Some(level) = terms.log_level.clone() else {
            return;
        };
        if self.client.server_capabilities().logging.is_none()
            && !self.client.protocol_version().is_modern()
        {
            return;
        }
        let mut setting = {
            let mut asked = lock(&self.log_level);
            if asked
                .as_ref()
                .is_some_and(|asked| asked.severity() <= level.severity())
            {
                return;
            }
            *asked = Some(level.clone());
            self.client.set_log_level(level).start()
        };
        if within(&*board.platform, WAIT_FOR_LOG_LEVEL, &mut setting)
            .await
            .is_none()
        {
            board.platform.spawn(async { drop(setting.await) }.boxed());
        }
    }
}

pub(super) struct Exchange<'a> {
    pub(super) board: &'a Switchboard,
    pub(super) ticket: &'a Ticket,
    pub(super) terms: &'a Terms,
    pub(super) request: &'a Request,
}

impl Exchange<'_> {
    fn wishes(&self) -> Wishes {
        member(&self.terms.capabilities.extensions, EXTENSION).unwrap_or_default()
    }

    pub(super) fn param<T: serde::de::DeserializeOwned>(&self, key: &str) -> Result<T> {
        required(&self.request.params, key).map_err(|why| invalid(why.message))
    }

    /// The parameters that no verb takes.
    fn extra(&self) -> JsonObject {
        let mut extra = self.request.params.clone();
        for known in [
            "name",
            "uri",
            "arguments",
            "cursor",
            "inputResponses",
            "requestState",
        ] {
            extra.remove(known);
        }
        extra
    }

    async fn turn<'s, F: Flavor>(&self, server: &'s Server<F>) -> Result<Turn<'s>> {
        let wishes = self.wishes();
        let is_vague =
            !server.client.protocol_version().is_modern() && server.client.process_id().is_some();
        let timeout = wishes.timeout.unwrap_or(Limits::default().call_timeout);
        let turn = within(
            &*self.board.platform,
            timeout,
            server.turns.take(wishes.has_answers && is_vague),
        );
        turn.await.ok_or_else(|| {
            let why = "this server does not say which call it asks about, so a call with `--answer` cannot run at the same time as another";
            Error::new(ErrorKind::Timeout, format!("timed out after waiting {timeout:?} for other commands: {why}"))
        })
    }

    /// Gives `call` what the host sent beside the parameters that it is made of.
    fn with_options<'c, T, F: Flavor>(&self, call: Call<'c, T, F>) -> Call<'c, T, F> {
        let is_host = self.ticket.link.audience == Audience::Host;
        let mut call = call
            .meta(self.request.foreign_meta())
            .cache(CachePolicy::Refresh);
        // A host on an open connection has its own patience, and cancels at the end of it.
        let longest = Limits::default().total_timeout;
        if let Some(timeout) = self
            .wishes()
            .timeout
            .or((is_host && self.board.is_shared).then_some(longest))
        {
            call = call.timeout(timeout).total_timeout(timeout.max(longest));
        }
        if is_host {
            call = call.with(sansmcp_core::Request::keeping_url_errors);
        }
        if is_host && !self.board.is_shared && self.terms.version.is_modern() {
            let mut capabilities = self.terms.capabilities.clone();
            capabilities.roots |= !self.board.roots.is_empty();
            call = call.with(|request| request.declaring(capabilities.declaration()));
        }
        if self.request.wants_progress {
            let Ticket { link, job } = self.ticket.clone();
            call = call
                .on_progress(move |progress| link.with(|machine| machine.progress(job, progress)));
        }
        call
    }

    /// Makes a call once it is this job's turn on the server.
    pub(super) async fn call<T, F: Flavor>(
        &self,
        server: &Server<F>,
        call: Call<'_, T, F>,
    ) -> Result<T> {
        let method = member::<String>(&self.request.params, "method")
            .filter(|_| self.request.method == REQUEST);
        let may_ask = takes_input(method.as_ref().unwrap_or(&self.request.method));
        let _turn = match may_ask {
            true => Some(self.turn(server).await?),
            false => None,
        };
        let name = server.client.name_in_group().unwrap_or_default();
        self.board.tell_loss(name, self.ticket);
        server.ask_for_logs(self.board, self.terms).await;
        let caller = Caller {
            server: name.into(),
            ticket: self.ticket.clone(),
            may_ask,
            has_answers: self.wishes().has_answers,
            call: None,
        };
        let line = self.board.line(server.client.shared(), caller);
        let call = line.start(self.with_options(call));
        self.ticket
            .link
            .with(|machine| machine.assign(self.ticket.job, name));
        let result = call.await?;
        // A call can succeed although its HTTP session was lost on the way.
        self.board.tell_loss(name, self.ticket);
        Ok(result)
    }

    /// A verb of the client's, with the host's further parameters.
    pub(super) async fn verb<T, F: Flavor>(
        &self,
        server: &Server<F>,
        call: Call<'_, T, F>,
    ) -> Result<T> {
        self.call(server, call.extra(self.extra())).await
    }

    /// A whole list as one page, since the client can bear with pages that a host cannot.
    pub(super) async fn list<P: Serialize, T: Serialize, F: Flavor>(
        &self,
        server: &Server<F>,
        key: &str,
        page: Call<'_, P, F>,
        all: Call<'_, Vec<T>, F>,
    ) -> Result<JsonObject> {
        if let Some(cursor) = member::<String>(&self.request.params, "cursor") {
            return self.verb(server, page.cursor(cursor)).await.map(members);
        }
        let mut first = members(self.verb(server, page).await?);
        if first.remove("nextCursor").is_some() {
            first.insert(key, raw(self.verb(server, all).await?));
        }
        Ok(first)
    }
}

/// Passes on what a listener hears, until it ends. `rename` gives a change as the host knows it.
pub(super) async fn pass_changes<F: Flavor>(
    mut listener: Listener<F>,
    ticket: &Ticket,
    rename: impl Fn(Change) -> Change,
) -> Result<()> {
    while let Some(change) = poll_fn(|cx| listener.poll_item(cx.waker())).await {
        let change = rename(change?);
        ticket
            .link
            .with(|machine| machine.change(ticket.job, &change));
    }
    Ok(())
}
