#![no_main]
libfuzzer_sys::fuzz_target!(|input: &[u8]| sansmcp_fuzz::run(sansmcp_fuzz::in_process, input));
