//! Brings what a server asks or tells to the host that it is for.

use super::command::{FAILURE, Fault, WARNING};
use super::link::{Audience, Link, Ticket};
use super::platform::Platform;
use crate::client::{Builder, Call, Flavor};
use crate::connection::Shared;
use crate::connection::questions::{AnswerOutcome, QuestionContext};
use crate::sync::{lock, wait_until};
use event_listener::Event;
use sansmcp_core::internal::method;
use sansmcp_core::internal::server::message::{internal, members, object, raw};
use sansmcp_core::internal::server::{Asker, Terms, read_answer};
use sansmcp_core::model::{
    FormElicitation, LogLevel, LogMessage, Notification, Root, RpcError, SamplingRequest,
    UrlElicitation,
};
use sansmcp_core::{Answer, CallId, Question, Status};
use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::{Arc, Mutex, MutexGuard, Weak};

const STRAY_FORM: &str = "a form was refused: this server does not say which call asks, and it may be one that was given up earlier. \
    Answer on a terminal, or close the connection and open it again";

pub struct Switchboard {
    pub(super) platform: Arc<dyn Platform>,
    /// Hosts come and go, as on an open connection.
    pub is_shared: bool,
    /// If there are any, the servers are told these and not the host's.
    pub(super) roots: Vec<Root>,
    state: Mutex<State>,
    sign_in_has_begun: Event,
}

#[derive(Default)]
struct State {
    links: Vec<Arc<Link>>,
    lines: BTreeMap<u64, Caller>,
    lines_opened: u64,
    /// Why each server lost its state, until a job has been told.
    losses: BTreeMap<String, String>,
    /// The connections that jobs have used, by their servers' names.
    connections: BTreeMap<String, Weak<Shared>>,
    is_paused: bool,
    is_signing_in: bool,
}

pub(super) struct Caller {
    pub(super) server: String,
    pub(super) ticket: Ticket,
    pub(super) may_ask: bool,
    /// It answers forms from what it was given, without a person who reads them.
    pub(super) has_answers: bool,
    pub(super) call: Option<CallId>,
}

/// A job's call to a server. Until this is dropped, the call's questions and warnings find their way.
pub(super) struct Line<'a>(&'a Switchboard, u64);

impl Line<'_> {
    pub(super) fn start<'c, T, F: Flavor>(&self, call: Call<'c, T, F>) -> Call<'c, T, F> {
        // Under the lock, so that no question comes before the call's id is known.
        let mut state = self.0.state();
        let call = call.start();
        state
            .lines
            .entry(self.1)
            .and_modify(|caller| caller.call = call.id());
        call
    }
}

impl Drop for Line<'_> {
    fn drop(&mut self) {
        let _caller = self.0.state().lines.remove(&self.1);
    }
}

/// Says which server of a group a text is about.
fn about(server: &str, text: impl Display) -> String {
    match server {
        "" => text.to_string(),
        _ => format!("{server}: {text}"),
    }
}

/// The hosts' side.
impl Switchboard {
    pub fn new(platform: Arc<dyn Platform>, is_shared: bool, roots: Vec<Root>) -> Arc<Self> {
        Arc::new(Self {
            platform,
            is_shared,
            roots,
            state: Mutex::default(),
            sign_in_has_begun: Event::new(),
        })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    pub(super) fn plug(&self, link: &Arc<Link>) {
        self.state().links.push(link.clone());
    }

    pub(super) fn links(&self) -> Vec<Arc<Link>> {
        self.state().links.clone()
    }

    /// Forgets the hosts that have gone, and has the servers wait while their only host does not read, as a pipe would.
    pub(super) fn review_links(&self) {
        let mut state = self.state();
        let _gone = Vec::from_iter(state.links.extract_if(.., |link| link.is_closed()));
        let is_paused = !self.is_shared && state.links.iter().any(|link| link.is_backed_up());
        if std::mem::replace(&mut state.is_paused, is_paused) != is_paused {
            let connections = state.connections.values().filter_map(Weak::upgrade);
            connections.for_each(|connection| connection.set_paused(is_paused));
        }
    }

    pub(super) fn line(&self, connection: &Arc<Shared>, caller: Caller) -> Line<'_> {
        let mut state = self.state();
        state
            .connections
            .insert(caller.server.clone(), Arc::downgrade(connection));
        if state.is_paused {
            connection.set_paused(true);
        }
        state.lines_opened += 1;
        let number = state.lines_opened;
        state.lines.insert(number, caller);
        Line(self, number)
    }

    /// Says that connecting waits for a person.
    pub fn set_signing_in(&self, is_signing_in: bool) {
        self.state().is_signing_in = is_signing_in;
        self.sign_in_has_begun.notify(usize::MAX);
    }

    pub(super) async fn sign_in_is_under_way(&self) {
        wait_until(&self.sign_in_has_begun, || {
            self.state().is_signing_in.then_some(())
        })
        .await;
    }
}

/// The servers' side.
impl Switchboard {
    /// Declares what the host can do to the server, and passes on what that asks and tells. A single server has no name.
    pub fn wire<F: Flavor>(
        self: &Arc<Self>,
        builder: Builder<F>,
        server: &str,
        terms: &Terms,
    ) -> Builder<F> {
        let board = self.clone();
        let handler =
            Arc::new(move |context, question| Box::pin(board.clone().ask(context, question)) as _);
        let declared = &terms.capabilities;
        let has_roots = declared.roots || !self.roots.is_empty();
        // A modern host may declare more with a later request, and its link refuses what it has not.
        let takes_any = terms.version.is_modern();
        let builder = builder.set(|settings| {
            let handlers = &mut settings.handlers;
            (declared.forms || takes_any).then(|| handlers.set::<FormElicitation>(handler.clone()));
            (declared.urls || takes_any).then(|| handlers.set::<UrlElicitation>(handler.clone()));
            (declared.sampling || takes_any)
                .then(|| handlers.set::<SamplingRequest>(handler.clone()));
            (has_roots || takes_any).then(|| handlers.set::<()>(handler.clone()));
            let config = &mut settings.config;
            config.forms = declared.forms;
            config.urls = declared.urls;
            config.sampling = declared.sampling;
            config.sampling_tools = declared.sampling_tools;
            config.roots = has_roots;
            config.extensions = declared.extensions.clone();
            config.answers_undeclared = takes_any;
            config.verbatim_answers = true;
        });
        let [logs, news, warnings, status] = [(); 4].map(|()| (self.clone(), server.to_owned()));
        builder
            .on_log(move |message| logs.0.log(&logs.1, message))
            .on_notification(move |notification| news.0.pass_on(&notification))
            .on_warning(move |warning| {
                let (board, server) = &warnings;
                let caller = warning.call().and_then(|call| board.caller(server, call));
                board.warn(caller.as_ref(), &about(server, warning));
            })
            .on_status(move |now| status.0.on_status(&status.1, now))
    }

    fn caller(&self, server: &str, call: CallId) -> Option<Ticket> {
        let state = self.state();
        let mut callers = state.lines.values();
        let caller = callers.find(|caller| caller.server == server && caller.call == Some(call));
        caller.map(|caller| caller.ticket.clone())
    }

    /// A question goes to no host that may not have caused it, and with no call that may not have.
    fn addressee(
        &self,
        server: &str,
        call: Option<CallId>,
    ) -> Result<(Arc<Link>, Asker), &'static str> {
        if let Some(Ticket { link, job }) = call.and_then(|call| self.caller(server, call)) {
            return Ok((link, Asker::Job(job)));
        }
        let state = self.state();
        let callers = state
            .lines
            .values()
            .filter(|caller| caller.server == server && caller.may_ask);
        let tickets = Vec::from_iter(callers.map(|caller| &caller.ticket));
        let is_of_one_host = tickets
            .windows(2)
            .all(|pair| Arc::ptr_eq(&pair[0].link, &pair[1].link));
        let only_host = state.links.first().filter(|_| !self.is_shared);
        match (call, &tickets[..], only_host) {
            (Some(_), _, Some(host)) => Ok((host.clone(), Asker::Other)),
            (None, [only], _) => Ok((only.link.clone(), Asker::Job(only.job))),
            (None, _, Some(host)) => Ok((host.clone(), Asker::Server(server.into()))),
            (None, [first, ..], _) if is_of_one_host => {
                Ok((first.link.clone(), Asker::Server(server.into())))
            }
            (None, [_, ..], _) => Err(
                "several commands are calling this server, and it does not say which of them it asks",
            ),
            _ => Err("no host is connected that could answer"),
        }
    }

    async fn ask(self: Arc<Self>, context: QuestionContext, question: Question) -> AnswerOutcome {
        if matches!(question, Question::Roots) && !self.roots.is_empty() {
            return Ok(Answer::Roots(self.roots.clone()));
        }
        let server = context.shared.name_in_group.as_deref().unwrap_or_default();
        let call = context.asker.map(|asker| asker.call);
        let (link, asker) = self.addressee(server, call).map_err(internal)?;
        let has_answers =
            |caller: &Caller| caller.has_answers && Arc::ptr_eq(&caller.ticket.link, &link);
        if call.is_none()
            && matches!(question, Question::Form(_))
            && self.state().lines.values().any(has_answers)
        {
            link.notify(FAILURE, &members(Fault::of_usage(STRAY_FORM)));
            return Err(internal(STRAY_FORM).into());
        }
        let answer = link.ask(asker, question.clone()).await;
        // A legacy server goes on without an answer, so no error would tell the command's user.
        let is_legacy = || {
            context
                .shared
                .state()
                .negotiated
                .as_ref()
                .is_some_and(|known| !known.protocol_version.is_modern())
        };
        if let Err(refusal) = &answer
            && refusal.code == RpcError::METHOD_NOT_FOUND
            && is_legacy()
        {
            let warning = format!("refused a request from the server: {}", refusal.message);
            self.warn_commands(&[link], &warning);
        }
        Ok(read_answer(&question, &answer?)?)
    }

    fn log(&self, server: &str, mut message: LogMessage) {
        if !server.is_empty() {
            message.logger = Some(
                message
                    .logger
                    .map_or(server.into(), |own| format!("{server}/{own}")),
            );
        }
        for link in self.links() {
            link.with(|machine| machine.log(None, message.clone()));
        }
    }

    fn pass_on(&self, Notification { method, params, .. }: &Notification) {
        if method::is_for_the_direct_peer(method) {
            return;
        }
        let params = members(params);
        for link in self
            .links()
            .iter()
            .filter(|link| link.audience == Audience::Host)
        {
            link.notify(method, &params);
        }
    }

    /// A warning that is of no job is for all.
    fn warn(&self, ticket: Option<&Ticket>, message: &str) {
        self.platform.warn(message);
        let links = ticket.map_or_else(|| self.links(), |ticket| vec![ticket.link.clone()]);
        self.warn_commands(&links, message);
    }

    /// Sends a warning to those of `links` that are commands.
    fn warn_commands(&self, links: &[Arc<Link>], message: &str) {
        let params = object([("message", raw(self.platform.mask(message)))]);
        for link in links
            .iter()
            .filter(|link| link.audience == Audience::Command)
        {
            link.notify(WARNING, &params);
        }
    }

    fn on_status(&self, server: &str, status: Status) {
        if let Status::Restarting { error: why, .. } = status {
            let loss = format!("the server had to be restarted, and its state is gone: {why}");
            self.state()
                .losses
                .insert(server.into(), about(server, loss));
        }
    }

    /// Tells the first job that uses a server after it has lost its state.
    pub(super) fn tell_loss(&self, server: &str, ticket: &Ticket) {
        let Some(loss) = self.state().losses.remove(server) else {
            return;
        };
        self.warn(Some(ticket), &loss);
        if ticket.link.audience == Audience::Host {
            let mut message = LogMessage::default();
            message.level = LogLevel::Warning;
            message.logger = Some("sansmcp".into());
            message.data = raw(self.platform.mask(&loss));
            ticket
                .link
                .with(|machine| machine.log(Some(ticket.job), message));
        }
    }
}
