//! The machines and a group against simulated servers. `SANSMCP_SEED=n` runs one seed alone.

mod calls;
mod group;
mod machines;
mod server;

use sansmcp::simulation::Scenario;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// Runs `simulate` for each seed. It gives how many calls succeeded, which must be many.
fn run_seeds(count: u64, simulate: fn(&Scenario) -> usize) {
    let seeds = std::env::var("SANSMCP_SEED").map_or(0..count, |seed| {
        seed.parse().map(|seed: u64| seed..seed + 1).unwrap()
    });
    let run = |seed| {
        let scenario = Scenario::from_seed(seed);
        catch_unwind(AssertUnwindSafe(|| simulate(&scenario)))
            .unwrap_or_else(|_| panic!("{scenario}\nfailed with SANSMCP_SEED={seed}"))
    };
    let succeeded: usize = seeds.clone().map(run).sum();
    assert!(
        seeds.count() == 1 || succeeded > 10 * count as usize,
        "only {succeeded} calls succeeded"
    );
}

#[test]
fn over_a_stream_every_call_ends_once_in_time_with_its_own_answer_and_no_tool_runs_twice() {
    run_seeds(300, calls::over_a_stream);
}

#[test]
fn over_http_no_tool_runs_twice_no_answer_is_lost_and_no_error_denies_a_run() {
    run_seeds(400, calls::over_http);
}

#[test]
fn fifty_servers_heal_run_no_tool_twice_and_are_left_alone_when_idle() {
    run_seeds(6, group::simulate);
}
