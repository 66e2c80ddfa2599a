use super::*;
use crate::client::Status;
use crate::error::{Error, ErrorKind, permanent};
use crate::model::{ProtocolVersion, Tool};

/// One server named `a`, in simulated time.
struct Rig {
    group: GroupState,
    id: ServerId,
    now: Instant,
}

fn description() -> Description {
    Description {
        protocol_version: ProtocolVersion::V2025_11_25,
        server_info: None,
        capabilities: Default::default(),
        instructions: None,
    }
}

fn config(saved: Option<&str>) -> ServerConfig {
    ServerConfig {
        can_reconnect: true,
        may_restart: true,
        saved: saved.map(|tool| Catalog {
            description: Some(description()),
            tools: Some(vec![Tool::new(tool)]),
            ..Catalog::default()
        }),
    }
}

fn down() -> Error {
    Error::new(ErrorKind::Transport, "down")
}

const LIST: Action = Action::List(Topic::Tools);
const SUBSCRIBE: Action = Action::Subscribe(Topic::Tools);

impl Rig {
    fn new(config: ServerConfig) -> Self {
        let mut group = GroupState::default();
        let id = group.add("a", Box::new(|_| true));
        group.update(id, |server| server.configure(config));
        Self {
            group,
            id,
            now: Instant::ZERO,
        }
    }

    fn running(config: ServerConfig) -> Self {
        let mut rig = Self::new(config);
        assert_eq!(rig.actions(), [Action::Start]);
        rig.connect("say");
        rig.events();
        rig
    }

    fn actions(&mut self) -> Vec<Action> {
        let mut actions = Vec::new();
        while actions.last() != Some(&Action::End)
            && let Some(action) = self.group.poll_action(self.id, self.now)
        {
            actions.push(action);
        }
        actions
    }

    fn report(&mut self, report: Report) -> Vec<Action> {
        self.group.handle_report(self.id, self.now, report);
        self.actions()
    }

    fn listed(&mut self, tool: &str, ttl_ms: Option<u64>) -> Vec<Action> {
        let listing = Listing::Tools(vec![Tool::new(tool)], ttl_ms);
        self.report(Report::Listed(Topic::Tools, Ok(listing)))
    }

    fn connect(&mut self, tool: &str) {
        assert_eq!(
            self.report(Report::Connected(description().into())),
            [SUBSCRIBE, LIST]
        );
        self.report(Report::Subscribed(Topic::Tools));
        assert_eq!(self.listed(tool, None), [Action::Save]);
    }

    /// Lets time pass until there is something to do, and gives how many milliseconds that took.
    fn sleep(&mut self) -> Option<(u128, Vec<Action>)> {
        let start = self.now;
        loop {
            self.now = self.group.poll_timeout(self.id)?;
            let actions = self.actions();
            if !actions.is_empty() {
                return Some(((self.now - start).as_millis(), actions));
            }
        }
    }

    fn server<T>(&mut self, change: impl FnOnce(&mut Server) -> T) -> T {
        self.group.update(self.id, change).unwrap()
    }

    fn wait(&mut self, goal: Goal) -> WaitId {
        self.server(|server| server.wait(goal, None))
    }

    fn outcome(&mut self, wait: WaitId) -> String {
        format!("{:?}", self.server(|server| server.take_wait(wait)))
    }

    fn events(&mut self) -> Vec<String> {
        let events = core::iter::from_fn(|| self.group.poll_event());
        let name = |event: Event| {
            format!("{:?}", event.kind)
                .split([' ', '('])
                .next()
                .unwrap()
                .to_owned()
        };
        events.map(name).collect()
    }

    fn tools(&self) -> Vec<&str> {
        Vec::from_iter(self.group.toolbox().tools().iter().map(|tool| &*tool.name))
    }
}

#[test]
fn a_server_that_fails_to_start_is_retried_with_backoff() {
    let mut rig = Rig::new(config(None));
    assert_eq!(rig.actions(), [Action::Start]);
    for seconds in [1, 2, 4, 8, 16, 32, 64, 128, 256, 300, 300] {
        assert_eq!(rig.report(Report::Closed(Some(down()))), []);
        assert_eq!(rig.sleep(), Some((seconds * 1000, vec![Action::Start])));
        assert!(matches!(
            rig.server(|server| server.status()),
            Status::Closed(Some(_))
        ));
    }
    rig.events();
    rig.connect("say");
    assert_eq!(rig.events(), ["ToolsChanged", "Ready"]);
    assert_eq!(rig.sleep(), None);
}

#[test]
fn one_that_cannot_succeed_is_tried_only_for_callers_and_then_not_without_pause() {
    let mut rig = Rig::new(config(None));
    let mut starts = 0;
    for _ in 0..1000 {
        let wait = rig.wait(Goal::Running);
        if rig.actions() == [Action::Start] {
            starts += 1;
            rig.report(Report::Closed(Some(permanent(down()))));
        }
        assert_eq!(rig.outcome(wait), "Some(Failed(Transport: down))");
        rig.now += Duration::from_millis(5);
    }
    assert_eq!(starts, 3 + 4);
    assert_eq!(rig.sleep(), None);
}

#[test]
fn a_refused_token_waits_for_a_sign_in() {
    let mut rig = Rig::new(config(None));
    rig.actions();
    rig.report(Report::Closed(Some(Error::new(
        ErrorKind::Unauthorized,
        "401",
    ))));
    assert_eq!(rig.events(), ["Starting", "Failed", "WaitingForSignIn"]);
    assert_eq!(rig.sleep(), None);
    rig.server(Server::refresh);
    assert_eq!(rig.actions(), [Action::Start]);
}

#[test]
fn a_wait_ends_at_its_deadline_or_says_how_long_it_took() {
    let mut rig = Rig::new(config(None));
    let brief = rig.server(|server| server.wait(Goal::Running, Some(Duration::from_millis(200))));
    let patient = rig.wait(Goal::Running);
    rig.actions();
    assert_eq!(rig.sleep(), None);
    assert!(rig.outcome(brief).contains("timed out after waiting 200ms"));
    rig.connect("say");
    assert_eq!(rig.outcome(patient), "Some(Reached(200ms))");
}

#[test]
fn a_saved_catalog_is_offered_until_a_caller_starts_the_server_and_then_corrected() {
    let mut rig = Rig::new(config(Some("old")));
    for goal in [
        Goal::Settled,
        Goal::Listed(Topic::Tools),
        Goal::Listed(Topic::Prompts),
    ] {
        let wait = rig.wait(goal);
        assert_eq!(rig.outcome(wait), "Some(Reached(0ns))");
    }
    assert_eq!(rig.actions(), []);
    assert_eq!(rig.tools(), ["a__old"]);
    assert_eq!(rig.events(), ["ToolsChanged", "Idle"]);
    rig.wait(Goal::Running);
    assert_eq!(rig.actions(), [Action::Start]);
    rig.connect("new");
    assert_eq!(rig.tools(), ["a__new"]);
    assert_eq!(rig.events(), ["Starting", "ToolsChanged", "Ready"]);
}

#[test]
fn an_idle_server_is_stopped_but_not_under_a_call_and_comes_back_for_one() {
    let mut rig = Rig::running(config(None));
    rig.group.set_idle_timeout(Duration::from_secs(10));
    rig.server(|server| server.begin_use(Use::Call));
    assert_eq!(rig.sleep(), None);
    rig.server(|server| server.end_use(Use::Call));
    rig.actions();
    assert_eq!(rig.sleep(), Some((10_000, vec![Action::Stop])));
    rig.wait(Goal::Running);
    assert_eq!(rig.actions(), []);
    assert_eq!(rig.report(Report::Closed(None)), [Action::Start]);
    assert_eq!(rig.tools(), ["a__say"]);
}

#[test]
fn a_server_whose_state_must_not_be_lost_is_neither_stopped_nor_started_again() {
    let mut rig = Rig::running(ServerConfig {
        may_restart: false,
        ..config(None)
    });
    rig.group.set_idle_timeout(Duration::from_secs(10));
    assert_eq!(rig.sleep(), None);
    rig.report(Report::Closed(Some(down())));
    let wait = rig.wait(Goal::Running);
    assert_eq!(rig.sleep(), None);
    assert_eq!(rig.outcome(wait), "Some(Failed(Transport: down))");
    assert!(rig.tools().is_empty());
}

#[test]
fn a_server_that_announces_after_every_listing_is_paced_until_it_stops() {
    let mut rig = Rig::running(config(None));
    let mut pauses = Vec::new();
    for _ in 0..10 {
        assert_eq!(rig.report(Report::Changed(Topic::Tools)), []);
        pauses.push(rig.sleep().unwrap().0);
        rig.listed("say", None);
    }
    assert_eq!(pauses, [20, 40, 80, 160, 320, 640, 1280, 2560, 5000, 5000]);
    assert_eq!(rig.sleep(), None);
    assert_eq!(rig.report(Report::Changed(Topic::Tools)), [LIST]);
}

#[test]
fn a_failed_listing_backs_off_and_a_list_lasts_for_its_ttl() {
    let mut rig = Rig::running(config(None));
    rig.server(Server::refresh);
    assert_eq!(rig.actions(), [LIST]);
    for seconds in [1, 2, 4] {
        rig.report(Report::Listed(Topic::Tools, Err(down())));
        assert_eq!(rig.sleep(), Some((seconds * 1000, vec![LIST])));
    }
    assert_eq!(rig.events(), ["ListingFailed"]);
    assert_eq!(rig.tools(), ["a__say"]);
    for (ttl, life) in [(300, Some(1000)), (60_000, Some(60_000)), (0, None)] {
        rig.listed("say", Some(ttl));
        assert_eq!(rig.sleep().map(|(slept, _)| slept), life);
    }
}

#[test]
fn a_lost_subscription_is_renewed_and_the_list_fetched_for_the_gap() {
    let mut rig = Rig::running(config(None));
    rig.report(Report::Unsubscribed {
        topic: Topic::Tools,
        is_refusal: false,
    });
    assert_eq!(rig.sleep(), Some((1000, vec![SUBSCRIBE])));
    assert_eq!(rig.report(Report::Subscribed(Topic::Tools)), [LIST]);
}

#[test]
fn a_replaced_server_ends_its_calls_first_unless_the_group_closes() {
    let mut rig = Rig::running(config(None));
    rig.server(|server| server.begin_use(Use::Call));
    rig.group.add("a", Box::new(|_| true));
    assert_eq!(rig.actions(), []);
    rig.group.close();
    assert_eq!(rig.actions(), [Action::Stop]);
    assert_eq!(rig.report(Report::Closed(None)), [Action::End]);
}
