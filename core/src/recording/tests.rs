use super::*;
use crate::client::{Answer, CallId, Config, Event, Request, Response};
use crate::error::{ErrorKind, Result};
use crate::model::{ElicitResult, Filter};
use crate::prelude::*;
use crate::time::Instant;
use alloc::sync::Arc;
use serde_json::json;

const NOW: Instant = Instant::ZERO;
/// Version 1, with a line of each kind. Every later release must replay it.
const SAMPLE: &str = r#"{"format":"sansmcp-recording","version":1}
{"connected":"2025-11-25","http":false,"server":{"capabilities":{"tools":{"listChanged":true}},"serverInfo":{"name":"Shop","version":"1"}}}
{"request":"subscriptions/listen","params":{"notifications":{"toolsListChanged":true}}}
{"id":3,"request":"tools/call","params":{"name":"next","arguments":{"a":1,"b":2}}}
{"id":4,"request":"tools/call","params":{"name":"order","arguments":{"key":"[masked]"}}}
{"notification":"notifications/progress","params":{"progressToken":4,"progress":1}}
{"id":"q","question":"elicitation/create","params":{"message":"Who?","requestedSchema":{"type":"object","properties":{}}}}
{"id":3,"result":{"content":[{"type":"text","text":"one"}]}}
{"id":"q","answer":{"action":"decline"}}
{"notification":"notifications/tools/list_changed","params":{}}
{"id":4,"result":{"content":[{"type":"text","text":"declined"}]}}
{"id":5,"request":"tools/call","params":{"name":"next","arguments":{"a":1,"b":2}}}
{"id":"r","question":"roots/list","during":5,"params":{}}
{"id":"r","refusal":{"code":-32601,"message":"no roots"}}
{"id":5,"error":{"code":7,"message":"two"}}
{"id":6,"request":"prompts/list","params":{}}
{"id":7,"request":"prompts/list","params":{}}
{"id":7,"result":{"prompts":[]}}
{"id":8,"request":"tools/call","params":{"name":"hang","arguments":{}}}
{"id":8,"failure":{"kind":"timeout","message":"too slow","fate":"unknown"}}
"#;

struct Bench {
    replay: ReplayState,
    events: Vec<Event>,
}

impl Bench {
    fn new(file: &str) -> Self {
        let config = Config {
            forms: true,
            ..Config::default()
        };
        let replay = ReplayState::new(
            NOW,
            config,
            Arc::new(Recording::parse(file.as_bytes()).unwrap()),
        );
        Self {
            replay,
            events: Vec::new(),
        }
    }

    /// Answers each form with `answer`, and never lets time pass.
    fn finish(&mut self, wanted: CallId, answer: &ElicitResult) -> Result<String> {
        loop {
            match self.replay.poll_event().expect("the call ends at once") {
                Event::Ask { ask, .. } => {
                    self.replay
                        .answer(NOW, ask, Ok(Answer::Elicit(answer.clone())))
                }
                Event::Done { call, result } if call == wanted => {
                    return result.map(|response| match response {
                        Response::CallTool(result) => result.text().into(),
                        _ => String::new(),
                    });
                }
                event => self.events.push(event),
            }
        }
    }

    fn ask(&mut self, request: Request) -> Result<String> {
        let call = self.replay.start(NOW, request);
        self.finish(call, &ElicitResult::decline())
    }
}

fn next() -> Request {
    let arguments: crate::model::Json = r#"{"b": 2, "a": 1}"#.parse().unwrap();
    Request::call_tool("next", arguments).meta(json!({"traceparent": "other"}))
}

fn order() -> Request {
    Request::call_tool("order", json!({"key": "any"}))
}

#[test]
fn the_sample_replays_in_another_order_also_as_windows_saves_it() {
    for file in [
        SAMPLE.into(),
        format!("\u{feff}{}\r\n", SAMPLE.replace('\n', "\r\n")),
    ] {
        let mut bench = Bench::new(&file);
        bench
            .replay
            .start(NOW, Request::listen(Filter::new().tools()));
        let error = bench.ask(Request::call_tool("hang", ())).unwrap_err();
        assert_eq!(
            (error.kind(), &*error.to_string()),
            (ErrorKind::Timeout, "too slow (the call may have run)")
        );
        assert_eq!(bench.ask(next()).unwrap(), "one");
        assert!(matches!(
            bench.events[..],
            [Event::Ready, Event::Listening { .. }]
        ));
        assert_eq!(bench.ask(order()).unwrap(), "declined");
        assert!(matches!(
            bench.events[2..],
            [
                Event::Progress { .. },
                Event::Notification(_),
                Event::Change { .. }
            ]
        ));
        assert_eq!(bench.ask(next()).unwrap_err().rpc().unwrap().code, 7);
    }
}

/// Version 2, whose masks have tags. Every later release must replay it.
const TAGGED: &str = r#"{"format":"sansmcp-recording","version":2}
{"connected":"2025-11-25","http":false,"server":{"capabilities":{"tools":{}}}}
{"id":3,"request":"tools/call","params":{"name":"login","arguments":{"password":"[masked:607]"}}}
{"id":3,"result":{"content":[{"type":"text","text":"welcome"}]}}
{"id":4,"request":"tools/call","params":{"name":"login","arguments":{"password":"[masked:533]"}}}
{"id":4,"result":{"content":[{"type":"text","text":"denied"}]}}
"#;

#[test]
fn a_request_gets_only_the_answer_for_its_own_secret() {
    let mut bench = Bench::new(TAGGED);
    let mut login =
        |password| bench.ask(Request::call_tool("login", json!({"password": password})));
    let unknown = login("hunter4").unwrap_err().to_string();
    assert!(
        unknown.contains("does not have") && !unknown.contains("hunter4"),
        "{unknown}"
    );
    assert!(login(MASK).unwrap_err().to_string().contains("fits both"));
    assert_eq!(login("hunter3").unwrap(), "denied");
    assert_eq!(login("[masked:607]").unwrap(), "welcome");
}

#[test]
fn a_list_keeps_its_last_answer_and_a_call_does_not() {
    let mut bench = Bench::new(SAMPLE);
    for _ in 0..3 {
        bench.ask(Request::list_prompts()).unwrap();
    }
    bench.ask(order()).unwrap();
    assert!(
        bench
            .ask(order())
            .unwrap_err()
            .to_string()
            .contains("no more answers")
    );
}

#[test]
fn what_was_not_recorded_fails_at_once_with_the_nearest() {
    let mut bench = Bench::new(SAMPLE);
    let error = bench
        .ask(Request::call_tool("next", json!({"a": 1, "b": 3})))
        .unwrap_err();
    let nearest = r#"the closest request, on line 4, is tools/call {"arguments":{"a":1,"b":2},"name":"next"}"#;
    assert!(
        error.to_string().ends_with(nearest) && !error.may_have_run(),
        "{error}"
    );
    let call = bench.replay.start(NOW, order());
    let error = bench.finish(call, &ElicitResult::cancel()).unwrap_err();
    assert!(
        error
            .to_string()
            .ends_with(r#"line 7 got the answer {"action":"decline"}"#),
        "{error}"
    );
}

#[test]
fn a_file_that_is_cut_anywhere_replays_up_to_the_cut() {
    let end_of = |text: &str| SAMPLE.find(text).unwrap() + text.len();
    for cut in 0..SAMPLE.len() {
        if cut < end_of(r#""version":"1"}}}"#) {
            assert!(Recording::parse(&SAMPLE.as_bytes()[..cut]).is_err());
        } else {
            let outcome = Bench::new(&SAMPLE[..cut]).ask(next());
            assert_eq!(outcome.is_ok(), cut >= end_of(r#""one"}]}}"#), "{cut}");
        }
    }
}

#[test]
fn a_damaged_line_is_named() {
    let cases = [
        (
            r#""id":3,"result""#,
            r#""id":3 "result""#,
            "line 8 of the recording is not a JSON object",
        ),
        (
            r#""id":3,"result""#,
            r#""id":3,"outcome""#,
            "line 8 of the recording is not a valid entry",
        ),
        (
            r#""id":3,"result""#,
            r#""id":9,"result""#,
            "line 8 of the recording answers a request",
        ),
        (
            r#""version":1"#,
            r#""version":3"#,
            "line 1 of the recording has a version",
        ),
        (
            r#""format""#,
            r#""formal""#,
            "line 1 of the recording is not the header",
        ),
    ];
    for (sound, damaged, start) in cases {
        let error = Recording::parse(SAMPLE.replace(sound, damaged).as_bytes()).unwrap_err();
        assert!(error.to_string().starts_with(start), "{error}");
    }
}

#[test]
fn a_task_is_followed_without_its_waits() {
    let task = |status| {
        json!({"taskId": "t", "status": status, "pollIntervalMs": 60_000, "resultType": "complete",
        "result": {"content": [{"type": "text", "text": "done"}]}})
    };
    let mut made = task("working");
    made["resultType"] = json!("task");
    let poll = |id| json!({"id": id, "request": "tasks/get", "params": {"taskId": "t"}});
    let lines = [
        json!({"format": "sansmcp-recording", "version": 1}),
        json!({"connected": "2026-07-28", "server": {"capabilities": {}}}),
        json!({"id": 2, "request": "tools/call", "params": {"name": "slow", "arguments": {}}}),
        json!({"id": 2, "result": made}),
        poll(3),
        json!({"id": 3, "result": task("working")}),
        poll(4),
        json!({"id": 4, "result": task("completed")}),
    ];
    let file = String::from_iter(lines.map(|line| format!("{line}\n")));
    assert_eq!(
        Bench::new(&file)
            .ask(Request::call_tool("slow", ()))
            .unwrap(),
        "done"
    );
}
