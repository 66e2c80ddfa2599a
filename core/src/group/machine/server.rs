//! The life of one server in a group.

use super::catalog::{Catalog, Description, Resources};
use super::event::EventKind;
use super::list::{Backoff, HEALTHY_AFTER, List, Topic};
use super::waits::{Goal, Wait, WaitId, Waited, Waits};
use crate::client::Status;
use crate::error::{Error, ErrorKind, Result, RpcError};
use crate::model::{Prompt, Resource, ResourceTemplate, Tool};
use crate::prelude::*;
use crate::time::Instant;
use core::mem;
use core::time::Duration;

/// After so many failures in a row, callers can have a server started only once in each `COOLDOWN`.
const FREE_ATTEMPTS: u32 = 3;
const COOLDOWN: Duration = Duration::from_secs(1);

/// Says which of a server's tools its config entry leaves on.
pub type Allows = Box<dyn Fn(&str) -> bool + Send + Sync>;

#[derive(Debug, Default)]
pub struct ServerConfig {
    /// It can be connected to more than once.
    pub can_reconnect: bool,
    /// Calls may go on once it has lost its state.
    pub may_restart: bool,
    /// With a catalog it is not started until it is needed.
    pub saved: Option<Catalog>,
}

/// What whoever runs a server is to do.
#[derive(Debug, PartialEq, Eq)]
pub enum Action {
    /// Connect. Each connection ends in one [`Report::Closed`], and reports nothing after it.
    Start,
    List(Topic),
    Subscribe(Topic),
    /// Save the server's [catalog](Server::catalog).
    Save,
    Stop,
    /// It has left the group, and is closed.
    End,
}

/// What has happened to a server's connection.
#[derive(Debug)]
pub enum Report {
    SigningIn,
    /// After each negotiation.
    Connected(Box<Description>),
    /// The client has lost its server, and brings it back for the next request.
    Interrupted(Error),
    Listed(Topic, Result<Listing>),
    Subscribed(Topic),
    Changed(Topic),
    Unsubscribed {
        topic: Topic,
        is_refusal: bool,
    },
    Closed(Option<Error>),
    /// Nothing runs the server any more.
    Abandoned(Error),
}

#[derive(Debug)]
pub enum Listing {
    /// With their `ttlMs`.
    Tools(Vec<Tool>, Option<u64>),
    Prompts(Vec<Prompt>),
    /// Without templates if the server has not given them in time, so that the earlier ones stay.
    Resources(Vec<Resource>, Option<Vec<ResourceTemplate>>),
}

/// What keeps a server from being stopped as idle.
#[derive(Debug, Clone, Copy)]
pub enum Use {
    /// It also ends before a server that has left the group is stopped.
    Call,
    Client,
}

#[derive(PartialEq)]
enum Phase {
    Stopped,
    Connecting,
    Connected,
    Stopping,
}

pub struct Server {
    name: String,
    allows: Allows,
    can_reconnect: bool,
    may_restart: bool,
    catalog: Catalog,
    /// The tools of a catalog that was dropped. A host may still show their views.
    former_tools: Vec<Tool>,
    phase: Phase,
    /// It is to be started as soon as it is stopped.
    is_wanted: bool,
    can_start: bool,
    has_left: bool,
    /// Nothing runs it, so nothing will ask for its last action.
    pub(super) is_abandoned: bool,
    /// Its tools have been known, or it has failed.
    has_settled: bool,
    /// Since when this connection can be called.
    ready_since: Option<Instant>,
    /// Why it is down. This stands through the retries, until it is ready.
    failure: Option<Error>,
    /// Why its client is yet to bring it back.
    interruption: Option<Error>,
    backoff: Backoff,
    retry_at: Option<Instant>,
    cooldown_until: Option<Instant>,
    /// Indexed by [`Topic`].
    lists: [List; 3],
    /// Indexed by [`Use`].
    uses: [usize; 2],
    unused_since: Option<Instant>,
    waits: Waits,
    must_save: bool,
    pub(super) has_new_tools: bool,
    pub(super) has_new_lists: bool,
    pub(super) events: Vec<EventKind>,
}

/// The callers' side.
impl Server {
    pub(super) fn new(name: &str, allows: Allows, follows_all_lists: bool) -> Self {
        let mut lists = <[List; 3]>::default();
        for topic in Topic::ALL {
            lists[topic as usize].is_followed = follows_all_lists || topic == Topic::Tools;
        }
        Self {
            name: name.into(),
            allows,
            can_reconnect: false,
            may_restart: false,
            catalog: Catalog::default(),
            former_tools: Vec::new(),
            phase: Phase::Stopped,
            is_wanted: true,
            can_start: true,
            has_left: false,
            is_abandoned: false,
            has_settled: false,
            ready_since: None,
            failure: None,
            interruption: None,
            backoff: Backoff::default(),
            retry_at: None,
            cooldown_until: None,
            lists,
            uses: [0; 2],
            unused_since: None,
            waits: Waits::default(),
            must_save: false,
            has_new_tools: false,
            has_new_lists: false,
            events: Vec::new(),
        }
    }

    /// Whoever runs the server does this before the first action. Callers may be waiting already.
    pub fn configure(&mut self, config: ServerConfig) {
        self.can_reconnect = config.can_reconnect;
        self.may_restart = config.may_restart;
        let Some(saved) = config.saved else { return };
        for topic in Topic::ALL {
            self.lists[topic as usize].is_followed |= saved.has(topic);
        }
        self.catalog = saved;
        self.has_settled = true;
        self.has_new_tools = true;
        self.has_new_lists = true;
        self.is_wanted = self.waits.needs_server();
        self.events
            .extend(self.is_idle().then_some(EventKind::Idle));
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    pub(super) fn tools(&self) -> impl Iterator<Item = &Tool> {
        let all = self.catalog.tools.iter().flatten();
        all.filter(|tool| (self.allows)(&tool.name))
    }

    /// Whether it has, or last had, a tool of this name, allowed or not.
    pub(super) fn knows_tool(&self, name: &str) -> bool {
        let tools = self.catalog.tools.as_ref().unwrap_or(&self.former_tools);
        tools.iter().any(|tool| tool.name == name)
    }

    pub fn status(&self) -> Status {
        match (&self.failure, &self.interruption) {
            (Some(error), _) => Status::Closed(Some(error.clone())),
            (None, Some(error)) => Status::Restarting {
                error: error.clone(),
            },
            (None, None) if self.is_running() => Status::Ready,
            (None, None) if self.is_idle() => Status::Idle,
            (None, None) => Status::Connecting,
        }
    }

    /// The event that last told its status.
    pub fn last_event(&self) -> EventKind {
        match self.status() {
            Status::Closed(Some(error)) | Status::Restarting { error } => EventKind::Failed {
                error,
                retry_in: None,
            },
            Status::Ready => EventKind::Ready,
            Status::Idle => EventKind::Idle,
            Status::Connecting | Status::Closed(None) => EventKind::Starting,
        }
    }

    pub fn listing_error(&self, topic: Topic) -> Option<&Error> {
        self.lists[topic as usize].error.as_ref()
    }

    /// Whether asking for this list again would be of no use. Many servers change their resources and announce nothing.
    pub fn is_current(&self, topic: Topic) -> bool {
        topic == Topic::Tools && self.catalog.has(topic) && self.lists[topic as usize].is_current()
    }

    /// Whether it has failed in a way that waiting does not mend, though installing something may.
    pub fn is_given_up(&self) -> bool {
        let needs_no_sign_in = self
            .failure
            .as_ref()
            .is_some_and(|error| error.kind() != ErrorKind::Unauthorized);
        needs_no_sign_in && self.is_down() && self.retry_at.is_none()
    }

    /// Whether there is no need to wait for `goal`, which is not a list.
    pub fn has_reached(&self, goal: Goal) -> bool {
        match goal {
            Goal::Settled => self.has_settled,
            Goal::Described => self.has_settled || self.catalog.description.is_some(),
            Goal::Connected => self.phase == Phase::Connected && !self.has_left,
            Goal::Running => self.is_running(),
            Goal::Listed(_) => false,
        }
    }

    /// Whether its tools can be called now.
    pub fn is_running(&self) -> bool {
        self.phase == Phase::Connected && self.ready_since.is_some() && !self.has_left
    }

    fn is_down(&self) -> bool {
        matches!(self.phase, Phase::Stopped | Phase::Stopping) && !self.is_wanted
    }

    fn is_idle(&self) -> bool {
        self.is_down() && self.failure.is_none()
    }

    pub(super) fn has_left(&self) -> bool {
        self.has_left
    }

    pub(super) fn leave(&mut self) {
        self.has_left = true;
        self.end_waits();
    }

    pub(super) fn abandon_calls(&mut self) {
        self.uses = [0; 2];
    }

    /// Has it started, unless it is running or may not be started now.
    fn want(&mut self) {
        self.is_wanted |= self.is_down() && self.can_start && self.cooldown_until.is_none();
    }

    /// Has each of its lists fetched again, which starts it if need be.
    pub fn refresh(&mut self) {
        self.want();
        for list in self.lists.iter_mut().filter(|list| list.is_followed) {
            list.request();
        }
    }

    pub fn wait(&mut self, goal: Goal, timeout: Option<Duration>) -> WaitId {
        let mut listing = None;
        match goal {
            Goal::Described | Goal::Settled => {}
            Goal::Connected | Goal::Running => self.want(),
            Goal::Listed(topic) if !self.catalog.offers(topic) => {}
            Goal::Listed(topic) if self.is_idle() && self.catalog.has(topic) => {}
            Goal::Listed(topic) => {
                listing = Some(self.lists[topic as usize].request());
                if self.is_idle() {
                    self.want();
                }
            }
        }
        self.waits.open(goal, listing, timeout)
    }

    pub fn take_wait(&mut self, wait: WaitId) -> Option<Waited> {
        self.waits.take(wait)
    }

    pub fn abandon_wait(&mut self, wait: WaitId) {
        self.waits.abandon(wait);
    }

    /// Whether a wait has ended since this was last asked.
    pub(super) fn take_news(&mut self) -> bool {
        self.waits.take_news()
    }

    pub fn begin_use(&mut self, kind: Use) {
        self.uses[kind as usize] += 1;
        self.unused_since = None;
    }

    pub fn end_use(&mut self, kind: Use) {
        let count = &mut self.uses[kind as usize];
        *count = count.saturating_sub(1);
    }

    pub(super) fn end_waits(&mut self) {
        let mut waits = mem::take(&mut self.waits);
        waits.end(|wait, elapsed| match self.has_left {
            true => Some(Waited::Left),
            false => Some(
                self.outcome(wait)?
                    .map_or_else(Waited::Failed, |()| Waited::Reached(elapsed)),
            ),
        });
        self.waits = waits;
    }

    fn outcome(&self, wait: &Wait) -> Option<Result<()>> {
        match (wait.goal, wait.listing, &self.failure) {
            // A list does not wait for a retry, which may stall as the first try did.
            (Goal::Listed(_), _, Some(failure)) => Some(Err(failure.clone())),
            (Goal::Connected | Goal::Running, _, Some(failure)) if self.is_down() => {
                Some(Err(failure.clone()))
            }
            (Goal::Listed(_), None, None) => Some(Ok(())),
            (Goal::Listed(topic), Some(listing), None) => {
                let list = &self.lists[topic as usize];
                (list.ended >= listing).then(|| list.error.clone().map_or(Ok(()), Err))
            }
            (goal, ..) => self.has_reached(goal).then_some(Ok(())),
        }
    }
}

/// The connection's side.
impl Server {
    pub(super) fn handle_report(&mut self, now: Instant, report: Report) {
        self.waits.set_time(now);
        match report {
            Report::Closed(error) => self.on_closed(now, error),
            Report::Abandoned(error) => {
                self.is_abandoned = true;
                self.can_start = false;
                self.is_wanted = false;
                self.phase = Phase::Connecting;
                self.on_closed(now, Some(error));
            }
            // Closing fails the requests that are under way, which is no news.
            _ if matches!(self.phase, Phase::Stopping | Phase::Stopped) => {}
            Report::SigningIn => self.events.push(EventKind::WaitingForSignIn),
            Report::Connected(description) => self.on_connected(now, *description),
            Report::Interrupted(error) => {
                let wait = self.count_failure(now);
                // The listing is what brings it back.
                self.lists[Topic::Tools as usize].list_by(now + wait);
                self.interruption = Some(error.clone());
                self.events.push(EventKind::Failed {
                    error,
                    retry_in: Some(wait),
                });
            }
            Report::Listed(topic, listing) => self.on_listed(now, topic, listing),
            Report::Subscribed(topic) => self.lists[topic as usize].on_subscribed(now),
            Report::Changed(topic) => self.lists[topic as usize].on_change(),
            Report::Unsubscribed { topic, is_refusal } => {
                self.lists[topic as usize].on_unsubscribed(now, is_refusal);
            }
        }
    }

    fn on_connected(&mut self, now: Instant, description: Description) {
        self.phase = Phase::Connected;
        self.can_start &= self.may_restart;
        self.catalog.description = Some(description);
        self.has_new_lists = true;
        self.lists
            .iter_mut()
            .for_each(|list| list.on_connected(now));
        if self.interruption.take().is_some() && self.ready_since.is_some() {
            self.ready_since = Some(now);
            self.events.push(EventKind::Ready);
        }
    }

    fn on_listed(&mut self, now: Instant, topic: Topic, listing: Result<Listing>) {
        let has_no_such_list = |error: &Error| {
            error
                .rpc()
                .is_some_and(|rpc| rpc.code == RpcError::METHOD_NOT_FOUND)
        };
        let is_first = topic == Topic::Tools && self.ready_since.is_none();
        match listing {
            Ok(listing) => self.keep(now, listing),
            Err(error) if has_no_such_list(&error) => self.keep(now, Listing::empty(topic)),
            Err(error) => {
                let list = &mut self.lists[topic as usize];
                // Each retry would tell of it again.
                if list.error.is_none() {
                    self.events.push(EventKind::ListingFailed(error.clone()));
                }
                list.on_listing_failed(now, error);
            }
        }
        if is_first {
            self.ready_since = Some(now);
            self.failure = None;
            self.has_settled = true;
            self.has_new_tools = true;
            // Also an unchanged catalog is saved, since a store may go by its age.
            self.must_save |= self.listing_error(topic).is_none();
            self.events.push(EventKind::Ready);
        }
    }

    fn keep(&mut self, now: Instant, listing: Listing) {
        /// Gives whether that is a change. The first list is one only if it has entries.
        fn replace<T: PartialEq + Default>(
            known: &mut Option<T>,
            new: T,
            must_save: &mut bool,
        ) -> bool {
            let old = known.replace(new);
            *must_save |= old != *known;
            Some(old.unwrap_or_default()) != *known
        }

        let (topic, ttl_ms) = match listing {
            Listing::Tools(tools, ttl_ms) => {
                self.has_new_tools |= replace(&mut self.catalog.tools, tools, &mut self.must_save);
                self.has_new_lists |= self.has_new_tools;
                (Topic::Tools, ttl_ms)
            }
            Listing::Prompts(prompts) => {
                // What a prompt or a resource holds is not in its list, so the server's word counts too.
                let was_announced =
                    mem::take(&mut self.lists[Topic::Prompts as usize].was_announced);
                if replace(&mut self.catalog.prompts, prompts, &mut self.must_save) || was_announced
                {
                    self.events.push(EventKind::PromptsChanged);
                }
                (Topic::Prompts, None)
            }
            Listing::Resources(resources, templates) => {
                let earlier = || Some(self.catalog.resources.as_ref()?.templates.clone());
                let templates = templates.or_else(earlier).unwrap_or_default();
                let resources = Resources {
                    resources,
                    templates,
                };
                let was_announced =
                    mem::take(&mut self.lists[Topic::Resources as usize].was_announced);
                if replace(&mut self.catalog.resources, resources, &mut self.must_save)
                    || was_announced
                {
                    self.has_new_lists = true;
                    self.events.push(EventKind::ResourcesChanged);
                }
                (Topic::Resources, None)
            }
        };
        self.lists[topic as usize].on_listed(now, ttl_ms);
    }

    /// Gives the wait before the next try. A server that dies soon after each start keeps backing off.
    fn count_failure(&mut self, now: Instant) -> Duration {
        if self.interruption.is_none()
            && self
                .ready_since
                .is_some_and(|since| now - since >= HEALTHY_AFTER)
        {
            self.backoff = Backoff::default();
        }
        self.backoff.fail()
    }

    fn on_closed(&mut self, now: Instant, error: Option<Error>) {
        if self.phase == Phase::Stopping {
            self.events.push(EventKind::Idle);
        } else {
            // The user has closed its client.
            let closed = || Error::new(ErrorKind::Cancelled, "the client is closed");
            self.on_failure(now, error.unwrap_or_else(closed));
        }
        self.phase = Phase::Stopped;
        self.ready_since = None;
        self.interruption = None;
        self.unused_since = None;
        self.lists.iter_mut().for_each(List::on_disconnected);
    }

    fn on_failure(&mut self, now: Instant, error: Error) {
        let wait = self
            .count_failure(now)
            .max(error.retry_after().unwrap_or_default());
        let retry_in = (self.can_start && !error.is_permanent()).then_some(wait);
        self.retry_at = retry_in.and_then(|wait| (now + wait).if_reachable());
        self.cooldown_until = (self.backoff.failures >= FREE_ATTEMPTS).then_some(now + COOLDOWN);
        self.has_settled = true;
        // While it is retried its lists stay, so that a model's prompt does too.
        if retry_in.is_none() {
            self.forget_catalog();
        }
        self.has_new_tools = true;
        let needs_sign_in = error.kind() == ErrorKind::Unauthorized;
        self.failure = Some(error.clone());
        self.events.push(EventKind::Failed { error, retry_in });
        self.events
            .extend(needs_sign_in.then_some(EventKind::WaitingForSignIn));
    }

    fn forget_catalog(&mut self) {
        let old = mem::take(&mut self.catalog);
        if let Some(tools) = old.tools {
            self.former_tools = tools;
        }
        self.has_new_lists = true;
        if old.prompts.is_some_and(|prompts| !prompts.is_empty()) {
            self.events.push(EventKind::PromptsChanged);
        }
        if old
            .resources
            .is_some_and(|both| both != Resources::default())
        {
            self.events.push(EventKind::ResourcesChanged);
        }
    }

    pub(super) fn poll_action(
        &mut self,
        now: Instant,
        idle_timeout: Option<Duration>,
    ) -> Option<Action> {
        self.waits.set_time(now);
        self.waits.end_overdue(&self.name);
        self.cooldown_until.take_if(|end| *end <= now);
        self.is_wanted |= self.retry_at.take_if(|time| *time <= now).is_some();
        if mem::take(&mut self.must_save) {
            return Some(Action::Save);
        }
        let is_up = matches!(self.phase, Phase::Connecting | Phase::Connected);
        if is_up && self.must_stop(now, idle_timeout) {
            self.phase = Phase::Stopping;
            return Some(Action::Stop);
        }
        match self.phase {
            Phase::Stopped if self.has_left => Some(Action::End),
            Phase::Stopped if self.is_wanted => {
                self.phase = Phase::Connecting;
                self.is_wanted = false;
                self.retry_at = None;
                self.can_start = self.can_reconnect;
                self.events.push(EventKind::Starting);
                Some(Action::Start)
            }
            Phase::Connected if !self.has_left => self.poll_lists(now),
            _ => None,
        }
    }

    fn must_stop(&mut self, now: Instant, idle_timeout: Option<Duration>) -> bool {
        if self.has_left {
            return self.uses[Use::Call as usize] == 0;
        }
        // One that cannot be started again, or whose tools are not known, would be lost.
        let may_stop = self.is_running() && self.can_start && self.catalog.has(Topic::Tools);
        if !may_stop || self.uses != [0; 2] || !self.waits.is_empty() {
            self.unused_since = None;
            return false;
        }
        let since = *self.unused_since.get_or_insert(now);
        idle_timeout.is_some_and(|timeout| now - since >= timeout)
    }

    fn poll_lists(&mut self, now: Instant) -> Option<Action> {
        for topic in Topic::ALL {
            let is_offered = self.catalog.offers(topic);
            let list = &mut self.lists[topic as usize];
            // The subscription comes first, so that no change falls between the two.
            if list.poll_subscribe(now) {
                match is_offered {
                    true => return Some(Action::Subscribe(topic)),
                    false => list.on_unsubscribed(now, true),
                }
            }
            if list.poll_list(now) {
                match is_offered {
                    true => return Some(Action::List(topic)),
                    false => self.keep(now, Listing::empty(topic)),
                }
            }
        }
        mem::take(&mut self.must_save).then_some(Action::Save)
    }

    pub(super) fn poll_timeout(&self, idle_timeout: Option<Duration>) -> Option<Instant> {
        let mut times = vec![
            self.waits.poll_timeout(),
            self.retry_at,
            self.cooldown_until,
        ];
        if self.phase == Phase::Connected && !self.has_left {
            times.extend(self.lists.iter().map(List::poll_timeout));
            times.push(
                self.unused_since
                    .zip(idle_timeout)
                    .map(|(since, timeout)| since + timeout),
            );
        }
        times.into_iter().flatten().min()?.if_reachable()
    }
}

impl Listing {
    fn empty(topic: Topic) -> Self {
        match topic {
            Topic::Tools => Self::Tools(Vec::new(), None),
            Topic::Prompts => Self::Prompts(Vec::new()),
            Topic::Resources => Self::Resources(Vec::new(), Some(Vec::new())),
        }
    }
}
