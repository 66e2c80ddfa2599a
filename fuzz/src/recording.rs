//! The reader of recordings, and a replay of whatever it takes.

use sansmcp_core::internal::{Recording, ReplayState};
use sansmcp_core::model::{ElicitResult, Filter};
use sansmcp_core::{Answer, Config, Event, Instant, Request};
use serde_json::Value;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

/// Each request that the file has, and some that it may not.
fn requests(input: &[u8]) -> Vec<Request> {
    let lines = input
        .split(|byte| *byte == b'\n')
        .filter_map(|line| serde_json::from_slice::<Value>(line).ok());
    let request = |line: Value| {
        let params = &line["params"];
        Some(match line["request"].as_str()? {
            "tools/call" => Request::call_tool(params["name"].as_str()?, &params["arguments"]),
            method => Request::raw(method, params),
        })
    };
    let others = [
        Request::list_all_tools(),
        Request::read_resource("a://b"),
        Request::listen(Filter::new().tools()),
    ];
    lines.filter_map(request).chain(others).collect()
}

pub fn recording(input: &[u8]) {
    let parsed = Recording::parse(input);
    let mut windows = b"\xef\xbb\xbf".to_vec();
    for line in input
        .strip_prefix(&windows[..])
        .unwrap_or(input)
        .split_inclusive(|byte| *byte == b'\n')
    {
        windows.extend(
            line.strip_suffix(b"\n")
                .map_or(line.into(), |line| [line, b"\r\n"].concat()),
        );
    }
    assert_eq!(Recording::parse(&windows).is_ok(), parsed.is_ok());
    let Ok(recording) = parsed else {
        return;
    };
    let mut config = Config::default();
    let mut now = Instant::ZERO;
    config.forms = true;
    let mut replay = ReplayState::new(now, config, Arc::new(recording));
    let mut open = BTreeSet::from_iter(
        requests(input)
            .into_iter()
            .map(|request| replay.start(now, request)),
    );
    for is_last in [false, true] {
        while let Some(event) = replay.poll_event() {
            match event {
                Event::Ask { ask, .. } => {
                    replay.answer(now, ask, Ok(Answer::Elicit(ElicitResult::decline())))
                }
                Event::Done { call, .. } => assert!(open.remove(&call), "a call ended twice"),
                _ => {}
            }
        }
        if !is_last {
            now += Duration::from_secs(100);
            replay.handle_timeout(now);
            replay.close(now);
        }
    }
    assert!(open.is_empty(), "a call never ended");
}
