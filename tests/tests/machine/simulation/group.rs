//! A hosted group of 50 servers that die, stall, change and return.

use sansmcp::group::Group;
use sansmcp::hosted::{Client, Hosted, Instant};
use sansmcp::json;
use sansmcp::model::{ProtocolVersion, Tool};
use sansmcp::simulation::{Health, Scenario, SimulatedServer, Simulation};
use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

const SERVERS: usize = 50;
const TTL: Duration = Duration::from_secs(120);
/// The longest wait between two tries, and the time of one try that stalls.
const RECOVERY: Duration = Duration::from_secs(300 + 60 + 10);
const HOUR: Duration = Duration::from_secs(3600);

struct Member {
    name: String,
    server: SimulatedServer,
    /// A modern one gives its list a `ttlMs`, and a legacy one announces changes.
    is_modern: bool,
    health: Health,
    /// The name of its second tool follows this.
    edition: u32,
    steady_since: Instant,
}

fn tools(edition: u32) -> [Tool; 2] {
    [Tool::new("count"), Tool::new(format!("edition{edition}"))]
}

impl Member {
    fn new(scenario: &Scenario, index: usize) -> Self {
        let is_modern = index.is_multiple_of(2);
        let server = SimulatedServer::new(scenario).tools(tools(0)).page_size(2);
        let server = match is_modern {
            true => server.versions([ProtocolVersion::V2026_07_28]).ttl(TTL),
            false => server.versions([ProtocolVersion::V2025_11_25]),
        };
        let health = [Health::Up, Health::Up, Health::Down, Health::Stalled][scenario.below(4)];
        server.set_health(health);
        Self {
            name: format!("s{index}"),
            server,
            is_modern,
            health,
            edition: 0,
            steady_since: Instant::ZERO,
        }
    }

    fn disturb(&mut self, scenario: &Scenario, now: Instant) {
        match (self.health, scenario.below(4)) {
            (Health::Up | Health::Stalled, 0) => self.health = Health::Down,
            (Health::Up, 1) => self.health = Health::Stalled,
            (_, 2) => {
                self.edition += 1;
                self.server.set_tools(tools(self.edition));
            }
            _ => self.health = Health::Up,
        }
        self.server.set_health(self.health);
        self.steady_since = now;
    }
}

fn check_toolbox(group: &Group<Hosted>, members: &[Member], now: Instant) {
    let toolbox = group.toolbox();
    for (index, member) in members.iter().enumerate() {
        if member.health == Health::Up && now - member.steady_since > RECOVERY {
            let name = format!("{}__edition{}", member.name, member.edition);
            let own = toolbox
                .tools()
                .iter()
                .filter(|tool| tool.server == member.name);
            assert!(
                toolbox.get(&name).is_some() && own.count() == 2,
                "no {name}: {:?}",
                group.members()[index]
            );
        }
    }
}

pub fn simulate(scenario: &Scenario) -> usize {
    let simulation = Simulation::new(scenario);
    let pass = |span| simulation.run(simulation.sleep(span));
    let mut members = Vec::from_iter((0..SERVERS).map(|index| Member::new(scenario, index)));
    let group = Group::new();
    for member in &members {
        let builder = simulation.configure(Client::builder(simulation.url(&member.server)));
        simulation.spawn(group.host(&member.name, builder));
    }

    let (open, succeeded) = (Rc::new(()), Rc::new(Cell::new(0)));
    for number in 0..1800 {
        if scenario.below(5) == 0 {
            members[scenario.below(SERVERS)].disturb(scenario, simulation.now());
        }
        // Half of the servers are never called, and must recover by themselves.
        if scenario.below(5) == 0 {
            let Member { name, server, .. } = &members[scenario.below(SERVERS / 2)];
            let arguments = json!({"number": number});
            let call = group.call_tool(&format!("{name}__count"), &arguments);
            let (server, open, succeeded) = (server.clone(), open.clone(), succeeded.clone());
            simulation.spawn(async move {
                if let Ok(result) = call.await {
                    let run = server
                        .ledger()
                        .runs
                        .into_iter()
                        .find(|run| run.arguments == arguments.clone().into());
                    assert_eq!(Some(result), run.unwrap().result);
                    succeeded.set(succeeded.get() + 1);
                }
                drop(open);
            });
        }
        pass(Duration::from_secs(1));
        if number % 30 == 0 {
            check_toolbox(&group, &members, simulation.now());
        }
    }
    pass(RECOVERY + Duration::from_secs(1));
    check_toolbox(&group, &members, simulation.now());
    assert_eq!(Rc::strong_count(&open), 1, "a call has not ended");

    let before = Vec::from_iter(members.iter().map(|member| member.server.ledger()));
    assert!(before.iter().all(|ledger| ledger.repeated_run().is_none()));
    pass(HOUR);
    for (member, before) in members.iter().zip(before) {
        let most = match (member.health, member.is_modern) {
            (Health::Up, true) => (HOUR.as_secs() / TTL.as_secs()) as usize + 1,
            (Health::Up, false) => 0,
            _ => 250,
        };
        let requests = member.server.ledger().requests - before.requests;
        assert!(
            requests <= most,
            "{}, {:?}, got {requests} requests in an idle hour",
            member.name,
            member.health
        );
    }
    succeeded.get()
}
