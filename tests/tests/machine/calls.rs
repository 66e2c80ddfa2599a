use crate::script::*;
use sansmcp::json;
use sansmcp::machine::{Config, Request, Transmit};
use sansmcp::model::{Json, LogLevel};
use sansmcp_tests::assert_fails;
use std::time::Duration;

#[test]
fn a_timeout_tells_the_server_and_a_late_answer_is_dropped() {
    let mut script = Script::modern();
    let (call, request) = script.call();
    script.wait(59_999);
    assert!(script.events().outcome(call).is_none());
    script.wait(1);
    assert!(assert_fails!(script.events().done(call), Timeout, "call_timeout").may_have_run());
    assert_eq!(
        script.expect("notifications/cancelled")["params"]["requestId"],
        request["id"]
    );
    script.answer(&request, text("late"));
    assert!(script.events().outcome(call).is_none() && script.events().warnings().is_empty());
    assert_eq!(script.client.poll_timeout(), None);
}

#[test]
fn progress_extends_the_timeout_up_to_the_cap() {
    let mut script = Script::modern();
    let (call, request) = script.call();
    for step in 0..72 {
        assert!(script.events().outcome(call).is_none());
        script.notify(
            "progress",
            json!({"progressToken": request["params"]["_meta"]["progressToken"], "progress": step}),
        );
        script.wait(50_000);
    }
    assert_fails!(script.events().done(call), Timeout, "total_timeout");
}

#[test]
fn a_json_rpc_error_keeps_all_its_parts() {
    let mut script = Script::modern();
    let (call, request) = script.call();
    script.feed(
        json!({"jsonrpc": "2.0", "id": request["id"], "error": {"code": 7, "message": "\u{1b}[2Jno", "data": [1]}})
            .to_string(),
    );
    let error = assert_fails!(script.events().done(call), Rpc, r"\u{1b}[2Jno");
    let rpc = error.rpc().unwrap();
    assert_eq!(
        (rpc.code, &*rpc.message, rpc.data.as_ref().unwrap().as_str()),
        (7, "\u{1b}[2Jno", "[1]")
    );
}

#[test]
fn after_a_death_only_reads_and_calls_that_cannot_have_run_are_sent_again() {
    let mut script = Script::connected(LEGACY, config(|config| config.restartable = true));
    let (sent, _) = script.call();
    let read = script.start(Request::list_tools());
    let harmless = script.start(Request::call_tool("harmless", ()).repeatable());
    let unsent = script.start(Request::call_tool("unsent", ()));
    while script.transmit().is_some() {}
    script.die(1);
    assert!(assert_fails!(script.events().done(sent), Transport, "may have run").may_have_run());
    script.expect_restart();
    script.shake_hands(LEGACY);
    script.serve("tools/list", tools(&["a"]));
    assert_eq!(script.serve("tools/call", text("1"))["name"], "harmless");
    assert_eq!(script.serve("tools/call", text("2"))["name"], "unsent");
    script.expect_silence();
    assert_eq!(
        [script.events().text(harmless), script.events().text(unsent)],
        ["1", "2"]
    );
    assert_eq!(script.events().tool_names(read), ["a"]);
}

#[test]
fn a_server_that_keeps_dying_is_started_with_backoff_and_only_for_a_call() {
    let mut script = Script::connected(LEGACY, config(|config| config.restartable = true));
    script.die(0);
    assert_eq!(
        (
            script.transmit(),
            script.transmit(),
            script.client.poll_timeout()
        ),
        (Some(Transmit::Disconnect), None, None)
    );
    for pause in [0, 100, 200, 400] {
        let call = script.start(Request::call_tool("echo", ()));
        if pause > 0 {
            script.wait(pause - 1);
            script.expect_silence();
            script.wait(1);
        }
        assert_eq!(script.transmit(), Some(Transmit::Restart));
        script.expect("initialize");
        script.die(0);
        assert!(!assert_fails!(script.events().done(call), Transport).may_have_run());
        assert_eq!(script.transmit(), Some(Transmit::Disconnect));
    }
}

#[test]
fn closing_cancels_every_call_and_is_for_good() {
    let mut script = Script::modern();
    let (call, _) = script.call();
    script.client.close(script.now);
    script.expect("notifications/cancelled");
    assert_eq!(script.transmit(), Some(Transmit::Disconnect));
    assert_fails!(script.events().done(call), Closed);
    let later = script.start(Request::ping());
    assert_fails!(script.events().done(later), Closed);
    assert_eq!(
        (script.transmit(), script.client.poll_timeout()),
        (None, None)
    );
}

#[test]
fn arguments_that_cannot_be_sent_fail_the_call_and_raw_ones_stay_on_their_line() {
    let mut script = Script::modern();
    let call = script.start(Request::call_tool("echo", [1, 2]));
    assert_fails!(script.events().done(call), InvalidInput, "object");
    script.start(
        Request::call_tool("a\n\"b", "{\n\"x\":\r\n1}".parse::<Json>().unwrap())
            .timeout(Duration::MAX),
    );
    let params = &script.expect("tools/call")["params"];
    assert_eq!(
        (&params["name"], &params["arguments"]),
        (&json!("a\n\"b"), &json!({"x": 1}))
    );
}

#[test]
fn the_log_level_is_set_in_each_eras_way() {
    let mut script = Script::connected(LEGACY, Config::default());
    script.start(Request::set_log_level(LogLevel::Error));
    assert_eq!(
        script.expect("logging/setLevel")["params"]["level"],
        "error"
    );

    let mut script = Script::modern();
    script.start(Request::set_log_level(LogLevel::Error));
    assert_eq!(
        script.call().1["params"]["_meta"]["io.modelcontextprotocol/logLevel"],
        "error"
    );
}

fn page(script: &mut Script, names: &[&str], next: Option<&str>) -> serde_json::Value {
    let mut page = tools(names);
    page.as_object_mut()
        .unwrap()
        .extend(next.map(|next| ("nextCursor".into(), next.into())));
    script.serve("tools/list", fresh_for(0, page))["cursor"].clone()
}

#[test]
fn a_listing_follows_any_cursor_and_ends_at_one_that_repeats() {
    let mut script = Script::modern();
    let call = script.start(Request::list_all_tools());
    let cursors = [
        page(&mut script, &["a"], Some("")),
        page(&mut script, &[], Some("x")),
        page(&mut script, &["a", "b"], Some("")),
    ];
    assert_eq!(cursors, [json!(null), json!(""), json!("x")]);
    assert_eq!(script.events().tool_names(call), ["a", "b"]);
    assert!(script.events().warnings()[0].contains("repeated the cursor"));
}

#[test]
fn a_listing_is_refused_at_its_limits() {
    for (limit, pages, bytes) in [("`pages`", 2, usize::MAX), ("`listing_bytes`", 100, 250)] {
        let mut script = Script::connected(
            MODERN,
            config(|config| (config.limits.pages, config.limits.listing_bytes) = (pages, bytes)),
        );
        let call = script.start(Request::list_all_tools());
        page(&mut script, &["a"], Some("1"));
        page(&mut script, &["b"], Some("2"));
        assert_fails!(script.events().done(call), Limit, limit);
    }
}

#[test]
fn a_call_that_ends_before_its_frame_is_taken_is_never_sent() {
    let mut script = Script::modern();
    let call = script.start(Request::call_tool("echo", ()));
    script.client.cancel(script.now, call);
    script.expect_silence();
    assert!(!assert_fails!(script.events().done(call), Cancelled).may_have_run());
}
