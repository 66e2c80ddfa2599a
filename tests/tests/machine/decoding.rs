use crate::script::*;
use sansmcp::machine::{Config, Request, Response};
use sansmcp::model::{CallToolResult, Content, Tool};
use sansmcp::{Result, json};
use sansmcp_tests::assert_fails;

/// What comes of a tool call that is answered by `frame`, with `#` for its id, and the warnings.
fn outcome(frame: &[u8], config: Config) -> (Result<CallToolResult>, Vec<String>) {
    let mut script = Script::connected(LEGACY, config);
    let (call, request) = script.call();
    let (bystander, other) = script.call();
    script.feed(
        frame
            .split(|byte| *byte == b'#')
            .collect::<Vec<_>>()
            .join(request["id"].to_string().as_bytes()),
    );
    let result = script.events().done(call).map(|response| {
        if let Response::CallTool(result) = response {
            result
        } else {
            panic!()
        }
    });
    script.answer(&other, text("unharmed"));
    assert_eq!(script.events().text(bystander), "unharmed");
    (result, script.events().warnings())
}

fn with_result(result: &str) -> Vec<u8> {
    format!(r#"{{"jsonrpc":"2.0","id":#,"result":{result}}}"#).into()
}

const HI: &str = r#"{"content":[{"type":"text","text":"hi"}]}"#;

#[test]
fn harmless_variety_is_read_without_a_warning() {
    let frames = [
        format!("\u{feff}{{\"jsonrpc\":\"2.0\",\"id\":#,\"result\":{HI}}}\r"),
        format!(r#"{{"result":{HI},"jsonrpc":"2.0","id":#}}"#),
        format!(r#"{{ "result" : {HI}, "id" : #, "jsonrpc" : "2.0", "error": null }}"#),
        format!(r#"{{"jsonrpc": "2.0", "id": #, "result": {HI}}}"#),
        format!(r#"{{"jsonrpc":"2.0","result":{HI},"id":#}}"#),
        format!(r#"{{"id":#,"jsonrpc":"2.0","result":{HI}}}"#),
        format!(r#"{{"jsonrpc":"2.0","id":#,"result":{HI},"more":{{}}}}"#),
        format!(r#"[{{"jsonrpc":"2.0","id":#,"result":{HI}}}]"#),
        r#"{"jsonrpc":"2.0","id":#,"res\u0075lt":{"content":[{"text":"h\u0069","type":"text"}],"new":1}}"#.into(),
    ];
    for frame in frames {
        let (result, warnings) = outcome(frame.as_bytes(), config(|config| config.strict = true));
        assert_eq!(
            (&*result.unwrap().text(), warnings),
            ("hi", vec![]),
            "{frame}"
        );
    }
}

#[test]
fn what_has_one_reading_is_accepted_with_a_warning_and_refused_in_strict_mode() {
    let frames: [Vec<u8>; 12] = [
        with_result(r#"{"content":[{"type":"text","text":"hi"}],"structuredContent":["\ud83d"]}"#),
        with_result(r#"{"content":[{"type":"text","text":"hi","annotations":null}],"isError":null}"#),
        with_result(r#"{"content":{"type":"text","text":"hi"}}"#),
        with_result(r#"{"content":["hi"],"isError":"false"}"#),
        with_result(r#"{"content":[7,{"type":"text","text":"hi"}]}"#),
        with_result(r#"{"content":[{"type":"text","text":"hi\ud83d"}]}"#),
        with_result(r#"{"content":[{"type":"text","text":"hi"}],"structuredContent":{"x":NaN}}"#),
        with_result("{\"content\":[{\"type\":\"text\",\"text\":\"hi\t\"}]}"),
        b"{\"jsonrpc\":\"2.0\",\"id\":#,\"result\":{\"content\":[{\"type\":\"text\",\"text\":\"hi\xff\"}]}}".into(),
        format!(r##"{{"jsonrpc":"2.0","id":"#","result":{HI}}}"##).into(),
        format!(r#"{{"id":#,"result":{HI}}}"#).into(),
        format!(r#"Loading...{{"jsonrpc":"2.0","id":#,"result":{HI}}}"#).into(),
    ];
    for frame in frames {
        let shown = String::from_utf8_lossy(&frame);
        let (result, warnings) = outcome(&frame, Config::default());
        assert!(
            result.unwrap().text().starts_with("hi") && !warnings.is_empty(),
            "{shown}"
        );
        assert_fails!(
            outcome(&frame, config(|config| config.strict = true)).0,
            Protocol,
            "strict mode",
            "tools/call"
        );
    }
}

#[test]
fn what_is_unknown_is_kept() {
    let result = r#"{"content":[{"type":"video","url":"v:1"},{"type":"text","text":"","annotations":{"audience":["robot"]},"x":1}],"structuredContent":{"z":18446744073709551617,"a":1.10},"y":[2]}"#;
    let read = outcome(&with_result(result), Config::default()).0.unwrap();
    assert!(matches!(read.content[0], Content::Unknown(_)));
    assert_eq!(serde_json::to_string(&read).unwrap(), result);
}

#[test]
fn a_response_that_cannot_be_used_fails_only_its_call() {
    for result in [
        r#""done""#,
        "[1]",
        "null",
        r#"{"content":[],"resultType":"novel"}"#,
        r#"{"content":["#,
    ] {
        assert_fails!(
            outcome(&with_result(result), Config::default()).0,
            Protocol,
            "tools/call"
        );
    }
    let deep = with_result(&format!(
        r#"{{"content":[],"structuredContent":{}{}}}"#,
        "[".repeat(100_000),
        "]".repeat(100_000)
    ));
    assert_fails!(outcome(&deep, Config::default()).0, Limit, "`depth`");
    assert_fails!(
        outcome(&deep, config(|config| config.limits.message_bytes = 1000)).0,
        Limit,
        "`message_bytes`"
    );
}

#[test]
fn a_message_too_large_whose_id_comes_last_fails_only_the_calls_that_have_gone_out() {
    let mut script = Script::connected(LEGACY, config(|config| config.limits.message_bytes = 1000));
    let [(first, request), (second, _)] = [script.call(), script.call()];
    let unsent = script.start(Request::call_tool("later", ()));
    let (result, id) = (text(&"x".repeat(1000)), &request["id"]);
    script.feed(format!(
        r#"{{"result":{result},"jsonrpc":"2.0","id":{id}}}"#
    ));
    for call in [first, second] {
        assert_fails!(script.events().done(call), Limit, "`message_bytes`");
    }
    assert!(script.events().outcome(unsent).is_none());
}

#[test]
fn the_depth_limit_is_exact_wherever_a_raw_value_stands() {
    let places = [
        (r#"{"content":[],"x":@}"#, 2),
        (r#"{"content":[{"type":"new","x":@}]}"#, 4),
        (r#"{"content":[{"x":@,"type":"text","text":"]]"}]}"#, 4),
    ];
    for (place, above) in places {
        let nested = |depth: usize| {
            with_result(&place.replace(
                '@',
                &("[".repeat(depth - above) + &"]".repeat(depth - above)),
            ))
        };
        for limit in [8, 30, 128] {
            let limited = || config(|config| config.limits.depth = limit);
            assert!(outcome(&nested(limit), limited()).0.is_ok());
            assert_fails!(outcome(&nested(limit + 1), limited()).0, Limit, "`depth`");
        }
    }
}

#[test]
fn what_is_no_message_is_skipped_and_never_answered() {
    let mut script = Script::modern();
    let (call, request) = script.call();
    let id = &request["id"];
    let noise = [
        "INFO up".into(),
        "[1]".into(),
        json!({"id": id, "msg": "log"}).to_string(),
        json!({"id": 5, "method": "GET"}).to_string(),
        format!("got {request}"),
    ];
    noise.iter().for_each(|line| script.feed(line));
    script.expect_silence();
    assert_eq!(script.events().warnings().len(), noise.len());
    script.answer(&request, text("hi"));
    assert_eq!(script.events().text(call), "hi");
}

#[test]
fn one_bad_entry_does_not_cost_the_list_and_a_missing_list_is_empty() {
    let mut script = Script::modern();
    let call = script.start(Request::list_tools());
    script.serve(
        "tools/list",
        json!({"tools": [{"name": 7}, {"name": "a", "inputSchema": {}, "title": []}, null]}),
    );
    assert_eq!(script.events().tool_names(call), ["a"]);
    assert!(
        script
            .events()
            .warnings()
            .iter()
            .any(|warning| warning.contains("tools[0]"))
    );
    let call = script.start(Request::list_tools());
    script.serve("tools/list", json!({}));
    assert_eq!(script.events().tool_names(call), [""; 0]);
}

#[test]
fn a_name_for_people_is_preferred() {
    let named = |tool| {
        serde_json::from_str::<Tool>(tool)
            .unwrap()
            .display_name()
            .to_owned()
    };
    assert_eq!(
        named(r#"{"name":"a","title":"B","annotations":{"title":"C"}}"#),
        "B"
    );
    assert_eq!(named(r#"{"name":"a","annotations":{"title":"C"}}"#), "C");
    assert_eq!(named(r#"{"name":"a","title":" "}"#), "a");
}

#[test]
fn schemas_are_derived_from_types() {
    #[derive(schemars::JsonSchema)]
    #[expect(dead_code)]
    struct Lookup {
        title: String,
    }
    assert_eq!(
        Tool::new("a")
            .with_input::<Lookup>()
            .input_schema
            .get("required")
            .unwrap()
            .as_str(),
        r#"["title"]"#
    );
}

#[test]
fn a_message_with_too_many_entries_is_refused_wherever_they_stand() {
    let limited = || config(|config| config.limits.entries = 100);
    let [zeros, members] = ["0,", r#""a":0,"#].map(|entry| entry.repeat(101));
    for result in [
        format!(r#"{{"content":[{zeros}0]}}"#),
        format!(r#"{{{members}"content":[]}}"#),
    ] {
        assert!(
            assert_fails!(
                outcome(&with_result(&result), limited()).0,
                Limit,
                "`entries`"
            )
            .may_have_run()
        );
    }
    let raw = format!(r#"{{"content":[],"structuredContent":[{zeros}0]}}"#);
    assert!(outcome(&with_result(&raw), limited()).0.is_ok());

    let mut script = Script::connected(LEGACY, limited());
    let (call, request) = script.call();
    script.feed(format!(
        r#"{{"jsonrpc":"2.0","method":"notifications/a","params":{{{members}"b":0}}}}"#
    ));
    assert!(script.events().warnings()[0].contains("`entries`"));
    script.feed(format!(
        "[{}{}]",
        "{},".repeat(100),
        response(&request, text("hi"))
    ));
    assert_fails!(script.events().done(call), Limit, "`entries`");
}
