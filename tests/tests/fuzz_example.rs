//! Runs the manual's fuzz target on seeds, without libFuzzer.

extern crate self as libfuzzer_sys;

#[macro_export]
macro_rules! fuzz_target {
    (|$scenario:ident: $type:ty| $body:block) => {
        pub fn run($scenario: $type) $body
    };
}

#[allow(unused_attributes, reason = "it is the root of a crate elsewhere")]
#[path = "../../fuzz/targets/example.rs"]
mod example;

#[test]
fn it_is_the_target_in_the_manual_and_finds_nothing_in_a_sound_host() {
    let text = |text: &str| text.replace('\r', "");
    let target = text(include_str!("../../fuzz/targets/example.rs"));
    assert!(text(include_str!("../../docs/fuzzing.md")).contains(&target));
    for seed in 0..300 {
        example::run(sansmcp::simulation::Scenario::from_seed(seed));
    }
}
