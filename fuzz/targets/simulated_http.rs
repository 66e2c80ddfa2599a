#![no_main]
use sansmcp::simulation::Scenario;
use sansmcp_fuzz::{over_http, simulate};

libfuzzer_sys::fuzz_target!(|scenario: Scenario| simulate(over_http, &scenario));
