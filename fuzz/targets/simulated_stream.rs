#![no_main]
use sansmcp::simulation::Scenario;
use sansmcp_fuzz::{over_a_stream, simulate};

libfuzzer_sys::fuzz_target!(|scenario: Scenario| simulate(over_a_stream, &scenario));
