//! Reaches the servers that the options name, and words what goes wrong with them.

use crate::chain::Chain;
use crate::failure::{Failure, Fault, is_refusal, needs_sign_in};
use crate::info::Info;
use crate::members::{self, Entries, Members, Survey, Topic};
use crate::output::{self, FAINT};
use crate::place::{Place, state_folder};
use crate::sync::lock;
use crate::usage::Options;
use crate::{connect, recordings, sign_in};
use sansmcp::group::{CatalogFolder, Group};
use sansmcp::internal::relay::command::{FAILURE, INFO, SURVEY};
use sansmcp::internal::relay::{
    Audience, Link, Operator, Request, Several, Single, Switchboard, Terms, Upstream,
};
use sansmcp::machine::internal::server::message::{
    Outcome, internal, invalid, members, raw, required,
};
use sansmcp::model::{Json, RpcError};
use sansmcp::smol::Async;
use sansmcp::{Builder, CancelHandle, Error, ErrorKind, Result};
use smol::future::{Boxed, FutureExt, ready};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

/// What to do about an open connection whose server is gone.
pub const REOPEN: &str = "The server's state is gone, so nothing was run. Close the connection with `sansmcp close NAME`, and open it again.";

/// What to connect to, and how to offer it.
pub struct Source {
    pub options: Options,
    /// A browser may be opened for a sign-in.
    pub has_user: bool,
    pub is_searched: bool,
    /// It is an open connection, which hosts and commands come to and leave.
    pub is_shared: bool,
    servers: Servers,
    members: OnceLock<Arc<Members<Async>>>,
    attempt: Mutex<Attempt>,
    /// A person who has not finished one sign-in is not sent to another by the host's next request.
    has_opened_browser: Arc<AtomicBool>,
}

enum Servers {
    One(Box<Place>),
    All(Entries),
}

/// The last one to connect.
#[derive(Default)]
struct Attempt {
    handle: Option<CancelHandle>,
    fault: Option<Fault>,
    is_closing: bool,
}

fn as_error(fault: &Fault) -> RpcError {
    let mut error = RpcError::new(Fault::CODE, &fault.message);
    error.data = Some(raw(fault));
    error
}

impl Source {
    /// Finds the servers that the options name, and starts none.
    pub fn find(options: Options) -> Result<Self, Failure> {
        if let Some(option) = options.for_one_request() {
            return Err(Failure::Usage(format!(
                "give `{option}` to the command that makes the request, not to `open` or `serve`"
            )));
        }
        let servers = match options.all {
            true => Servers::All(members::entries(&options)?),
            false => Servers::One(Box::new(Place::find(&options)?)),
        };
        Ok(Self {
            options,
            has_user: false,
            is_searched: false,
            is_shared: false,
            servers,
            members: OnceLock::new(),
            attempt: Mutex::default(),
            has_opened_browser: Arc::default(),
        })
    }

    /// A command's person takes as long as they like, and the command goes when they give up.
    pub(super) fn answer_timeout(&self, audience: Audience) -> Option<Duration> {
        match audience {
            Audience::Host => self.options.timeout,
            Audience::Command => Some(Duration::MAX),
        }
    }

    fn builder(
        &self,
        place: &Place,
        board: &Arc<Switchboard>,
        terms: &Terms,
        chain: &Chain,
    ) -> Result<Builder<Async>, Failure> {
        let options = &self.options;
        let server = place.rules.name_in_group();
        // An open connection's process soon has no terminal, and a group would wait for each browser.
        let may_open_browser = self.has_user
            && !(self.is_shared && server.is_some())
            && !self.has_opened_browser.load(Relaxed);
        let mut sign_in = sign_in::stored(options, place, may_open_browser);
        if server.is_none() {
            let board = board.clone();
            let has_opened = self.has_opened_browser.clone();
            let browser = sign_in::opening_browser(move || {
                has_opened.store(true, Relaxed);
                board.set_signing_in(true);
            });
            sign_in = sign_in.map(|sign_in| sign_in.browser(browser));
        }
        let builder = connect::builder(options, place, sign_in)?.client_info(chain.identity());
        let mut builder = board
            .wire(builder, server.unwrap_or_default(), terms)
            .identity(sign_in::identity(options, place));
        // A connection is kept open for its server's state, so the next step must not run on a fresh one.
        if self.is_shared {
            return Ok(builder.without_restart());
        }
        // A host has its own patience, and cancels at the end of it.
        if options
            .timeout
            .or_else(|| place.rules.entry.as_ref()?.call_timeout())
            .is_none()
        {
            builder = builder.limits(|limits| limits.call_timeout = limits.total_timeout);
        }
        let label = format!("{}:", output::line(server.unwrap_or("server")));
        Ok(builder.on_stderr(move |line| output::remark(FAINT, &label, line)))
    }

    async fn connect_one(
        &self,
        place: &Place,
        board: &Arc<Switchboard>,
        terms: &Terms,
    ) -> Result<Upstream<Async>, Failure> {
        let chain = Chain::of(&terms.client_info).extended(place.rules.entry.iter());
        let chain = chain.ok_or_else(|| {
            Failure::Usage(
                "the server's config entry runs `sansmcp serve` on itself, which would never end"
                    .into(),
            )
        })?;
        let mut builder = self.builder(place, board, terms, &chain)?;
        {
            let mut attempt = lock(&self.attempt);
            let handle = builder.cancel_handle();
            attempt.is_closing.then(|| handle.cancel());
            attempt.handle = Some(handle);
        }
        Ok(Upstream::Single(Single::new(
            builder.connect().await?,
            place.rules.clone(),
        )))
    }

    /// It does not wait for the servers.
    async fn connect_all(
        &self,
        entries: &Entries,
        board: &Arc<Switchboard>,
        terms: &Terms,
    ) -> Result<Upstream<Async>, Failure> {
        // A connection that is kept open starts its servers at once, since it reports how they stand.
        let folder = state_folder().filter(|_| !self.is_shared);
        let catalog = folder.map(|folder| CatalogFolder::new(folder.join("catalogs")));
        let group = catalog
            .into_iter()
            .fold(Group::new().follow_all_lists(), Group::catalog);
        // A relay that its own config file has started serves nothing, and so leaves itself out.
        let (entries, chain) = match members::extend_chain(&Chain::of(&terms.client_info), entries)
        {
            Some(chain) => (entries.clone(), chain),
            None => Default::default(),
        };
        let members = Arc::new(Members::new(entries, group));
        if !self.is_shared {
            smol::spawn(members.clone().report_failures(self.options.clone())).detach();
        }
        if let Err(failure) = members.start(&self.options, |place| {
            self.builder(place, board, terms, &chain)
        }) {
            drop(members.group.close().await);
            return Err(failure);
        }
        let watched = members.clone();
        let options = self.options.clone();
        smol::spawn(async move {
            watched.group.ready().await;
            watched.warn_of_unmatched_patterns(&options);
        })
        .detach();
        let members = self.members.get_or_init(|| members);
        Ok(Upstream::Several(Several::new(
            members.group.clone(),
            board,
        )))
    }

    /// Cancels any connecting, now and from now on. Gives why the last attempt failed, if it did.
    pub(super) fn stop_connecting(&self) -> Option<Fault> {
        let mut attempt = lock(&self.attempt);
        attempt.is_closing = true;
        attempt.handle.iter().for_each(CancelHandle::cancel);
        attempt.fault.take()
    }

    pub(super) async fn survey_of_tools(&self) -> Option<Survey> {
        Some(
            self.members
                .get()?
                .survey(Topic::Tools, &self.options)
                .await,
        )
    }

    fn advised(&self, failure: Failure) -> Fault {
        sign_in::advised(
            &self.options,
            crate::advice::Way::browser_if(self.has_user),
            failure,
        )
        .into()
    }

    pub(super) fn fault(&self, error: Error) -> Fault {
        let carried = error.rpc().filter(|rpc| rpc.code == Fault::CODE);
        if let Some(fault) = carried.and_then(|rpc| rpc.data.as_ref()?.parse().ok()) {
            return fault;
        }
        let advice = (self.is_shared && error.kind() == ErrorKind::Closed).then(|| REOPEN.into());
        self.advised(Failure::Client(error, advice))
    }

    /// A server's own error goes on as it is.
    fn refusal(&self, error: Error, audience: Audience) -> RpcError {
        if let Some(own) = error
            .rpc()
            .filter(|_| is_refusal(&error) && !needs_sign_in(&error))
        {
            return own.clone();
        }
        let kind = error.kind();
        match audience {
            Audience::Command if kind == ErrorKind::Unanswered => {
                as_error(&connect::advise_on_forms(error.into()).into())
            }
            Audience::Command => as_error(&self.fault(error)),
            Audience::Host => {
                let Fault { message, .. } = self.fault(error);
                output::warn(&message);
                if kind == ErrorKind::InvalidInput {
                    invalid(message)
                } else {
                    internal(message)
                }
            }
        }
    }
}

impl Operator<Async> for Source {
    fn connect(
        self: Arc<Self>,
        board: Arc<Switchboard>,
        terms: Terms,
    ) -> Boxed<Result<Arc<Upstream<Async>>>> {
        Box::pin(async move {
            let connected = match &self.servers {
                Servers::One(place) => self.connect_one(place, &board, &terms).await,
                Servers::All(entries) => self.connect_all(entries, &board, &terms).await,
            };
            let connected = connected.map_err(|failure| self.advised(failure));
            lock(&self.attempt).fault = connected.as_ref().err().cloned();
            if let (Err(fault), true) = (
                &connected,
                self.has_opened_browser.load(Relaxed) && !self.is_shared,
            ) {
                // The host has had its handshake, so no response tells of this.
                output::warn(&fault.message);
            }
            connected
                .map(Arc::new)
                .map_err(|fault| as_error(&fault).into())
        })
    }

    fn answer(
        self: Arc<Self>,
        upstream: &Arc<Upstream<Async>>,
        request: &Request,
    ) -> Option<Boxed<Result<Json>>> {
        match (&*request.method, &**upstream) {
            (INFO, Upstream::Single(single)) => {
                Some(ready(Ok(raw(Info::from(single.client())))).boxed())
            }
            (SURVEY, Upstream::Several(_)) => {
                let members = self.members.get()?.clone();
                let topic = required(&request.params, "topic");
                Some(async move { Ok(raw(members.survey(topic?, &self.options).await)) }.boxed())
            }
            _ => None,
        }
    }

    fn conclude(&self, link: &Arc<Link>, outcome: Result<Json>) -> Outcome {
        // The command then fails once it has shown its result.
        if let (Err(failure), Audience::Command) = (recordings::check(), link.audience) {
            link.notify(FAILURE, &members(Fault::from(failure)));
        }
        outcome.map_err(|error| self.refusal(error, link.audience))
    }
}
