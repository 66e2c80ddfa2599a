#![no_main]
mod shop; // Your host.

use sansmcp::hosted::Client;
use sansmcp::simulation::{Scenario, SimulatedServer, Simulation};

libfuzzer_sys::fuzz_target!(|scenario: Scenario| {
    let server = SimulatedServer::new(&scenario).faults(0.05);
    let simulation = Simulation::new(&scenario);
    let builder = Client::builder(simulation.subprocess(&server));
    let client = simulation.connect(builder).unwrap();

    for title in ["Dune", "Emma"] {
        // An error is fine. A panic or a hang is a finding.
        let _ = simulation.run(shop::order(&client, title));
    }
    let ledger = server.ledger();
    assert!(ledger.repeated_run().is_none(), "a tool ran twice");
});
