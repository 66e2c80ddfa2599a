//! The fuzz targets. An input is text where it can be, so that seeds and findings can be read.

#[path = "../../tests/tests/machine/simulation/calls.rs"]
mod calls;
mod client;
mod decoding;
mod host;
mod http;
mod in_process;
mod ledger;
#[path = "../../tests/tests/machine/simulation/machines.rs"]
mod machines;
mod recording;
mod relay;
mod server;

pub use calls::{over_a_stream, over_http};
pub use client::client;
pub use decoding::{decoders, lines, results, schemas, sse};
pub use http::{http, oauth};
pub use in_process::in_process;
pub use recording::recording;
pub use relay::relay;
pub use server::server;

use sansmcp::simulation::{Scenario, Simulation};
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};
use std::alloc::System;

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

/// Runs a target, and checks that all that it ever allocated is in step with its input.
pub fn run(target: fn(&[u8]), input: &[u8]) {
    let region = Region::new(ALLOCATOR);
    target(input);
    let allocated = region.change().bytes_allocated;
    assert!(
        allocated < (64 << 20) + (64 << 10) * input.len(),
        "{allocated} bytes were allocated"
    );
}

/// Runs a simulation whose decisions are the input.
pub fn simulate(simulation: fn(&Scenario) -> usize, scenario: &Scenario) {
    // It prints the transcript on a panic.
    let _simulation = Simulation::new(scenario);
    simulation(scenario);
}

/// Cuts `bytes` into pieces of uneven sizes; `seed` 0 leaves them whole.
fn pieces(mut bytes: &[u8], mut seed: u8) -> impl Iterator<Item = &[u8]> {
    let whole = seed == 0;
    std::iter::from_fn(move || {
        seed = seed.wrapping_mul(29).wrapping_add(17);
        let size = if whole {
            bytes.len()
        } else {
            1 + usize::from(seed % 23)
        };
        bytes
            .split_off(..size.min(bytes.len()))
            .filter(|piece| !piece.is_empty())
    })
}

/// Each line of an input is an operation: a letter, a byte that chooses, and a payload.
fn operations(input: &[u8]) -> impl Iterator<Item = (u8, usize, &[u8])> {
    input
        .split(|byte| *byte == b'\n')
        .take(200)
        .filter_map(|line| match line {
            [letter, choice, payload @ ..] => {
                Some((*letter, usize::from(choice.wrapping_sub(b'0')), payload))
            }
            _ => None,
        })
}

/// In a payload, `#` stands for a request's id and `~` for a line feed.
fn fill(payload: &[u8], id: u64) -> Vec<u8> {
    let id = id.to_string();
    let meaning = |byte| match byte {
        &b'#' => id.as_bytes(),
        b'~' => b"\n",
        other => std::slice::from_ref(other),
    };
    payload.iter().flat_map(meaning).copied().collect()
}

fn pick<T: Clone>(among: &[T], choice: usize) -> Option<T> {
    among.get(choice % among.len().max(1)).cloned()
}
