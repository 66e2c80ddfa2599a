//! What only the legacy era has over HTTP: sessions, the GET stream, and the HTTP+SSE transport.

use crate::http_script::*;
use crate::listening::{heard, honoured};
use crate::script::*;
use sansmcp::machine::http::End;
use sansmcp::machine::{Config, Request};
use sansmcp::model::{Change, Filter};
use sansmcp::{Mode, json};
use sansmcp_tests::assert_fails;

#[test]
fn an_expired_session_is_renewed_once_for_all_the_calls_that_it_refused() {
    for (status, message) in [
        (404, "Not Found"),
        (400, "Bad Request: No valid session ID provided"),
    ] {
        let mut script = HttpScript::legacy();
        let calls = [script.call(), script.call()];
        calls.iter().for_each(|(_, sent)| {
            script.reply(sent, status, "", &refusal(&json!(null), -32000, message))
        });
        script.shake_hands("s2");
        for (call, _) in calls {
            assert_eq!(
                script
                    .serve("tools/call", text("hi"))
                    .header("mcp-session-id"),
                "s2"
            );
            assert_eq!(script.events().text(call), "hi");
        }
    }
}

#[test]
fn a_tools_own_error_about_a_session_is_not_taken_for_an_expired_one() {
    let mut script = HttpScript::legacy();
    let (call, sent) = script.call();
    script.reply(
        &sent,
        404,
        "",
        &refusal(&sent.body["id"], -32602, "browser session not found"),
    );
    assert_fails!(script.events().done(call), Rpc);
    script.expect_silence();
}

#[test]
fn a_legacy_stream_is_resumed_after_its_retry_and_not_for_ever() {
    let mut script = HttpScript::legacy();
    let (call, sent) = script.call();
    script.reply(
        &sent,
        200,
        EVENTS,
        "id: e1\nretry: 500\ndata:\n\nid: e2\ndata: {\"cut",
    );
    script.wait(499);
    script.expect_silence();
    script.wait(1);
    let get = script.expect("GET");
    assert_eq!(
        [get.header("last-event-id"), get.header("mcp-session-id")],
        ["e1", "s1"]
    );
    script.reply(&get, 200, EVENTS, &event(&sent, text("hi")));
    assert_eq!(script.events().text(call), "hi");

    let (call, mut sent) = script.call();
    for _ in 0..5 {
        script.reply(&sent, 200, EVENTS, "id: e3\nretry: 0\n\n");
        script.wait(50);
        sent = script.expect("GET");
    }
    script.fail(&sent, End::Unsent);
    assert!(assert_fails!(script.events().done(call), Transport).may_have_run());
}

#[test]
fn the_get_stream_feeds_listeners_and_a_gap_in_it_is_told() {
    let (mut script, get) = HttpScript::legacy_with_get();
    let call = script.start(Request::listen(Filter::new().tools()));
    script.reply(
        &get,
        200,
        EVENTS,
        "data: {\"jsonrpc\":\"2.0\",\"method\":\"notifications/tools/list_changed\"}\n\n",
    );
    assert_eq!(honoured(script.events()), [Filter::new().tools()]);
    script.wait(100);
    let get = script.expect("GET");
    script.reply(&get, 200, EVENTS, "");
    assert_eq!(heard(script.events()), [Change::Tools, Change::Unknown]);
    for _ in 0..4 {
        script.wait(2000);
        let get = script.expect("GET");
        script.fail(&get, End::Unsent);
    }
    assert_fails!(script.events().done(call), Transport, "notifications");
    assert_eq!(script.machine.poll_timeout(), None);

    let mut script = HttpScript::legacy();
    script.start(Request::listen(Filter::new().tools()));
    assert_eq!(honoured(script.events()), [Filter::new()]);
}

#[test]
fn only_a_client_that_takes_questions_gives_the_get_stream_a_head_start() {
    HttpScript::legacy_with_get().0.call();
    let mut script = HttpScript::new(config(|config| {
        (config.mode, config.forms) = (Mode::Legacy, true)
    }));
    script.shake_hands("s1");
    script.start(Request::ping());
    script.expect_silence();
    script.wait(250);
    script.expect("ping");
}

#[test]
fn closing_cancels_then_ends_the_session_within_its_limit() {
    let (mut script, get) = HttpScript::legacy_with_get();
    script.call();
    script.machine.close(script.now);
    let notice = script.expect("notifications/cancelled");
    script.expect_silence();
    assert!(script.aborted.contains(&get.exchange));
    script.reply(&notice, 202, "", "");
    let delete = script.expect("DELETE");
    assert_eq!(
        (
            delete.header("mcp-session-id"),
            script.events().closed().is_none()
        ),
        ("s1", true)
    );
    script.wait(2000);
    assert_fails!(script.events().closed().unwrap(), Timeout, "close_timeout");
    assert!(
        script.collect().aborted.contains(&delete.exchange)
            && script.machine.poll_timeout().is_none()
    );

    let mut script = HttpScript::legacy();
    script.machine.close(script.now);
    let delete = script.expect("DELETE");
    script.reply(&delete, 405, "", "");
    assert!(script.events().closed().unwrap().is_ok());
}

fn old_server(endpoint: &str) -> (HttpScript, Sent) {
    let mut script = HttpScript::new(Config::default());
    for method in ["server/discover", "initialize"] {
        let sent = script.expect(method);
        script.reply(&sent, 405, "", "");
    }
    let stream = script.expect("GET");
    script.head(&stream, 200, EVENTS);
    script.body(&stream, &format!("event: endpoint\ndata: {endpoint}\n\n"));
    (script, stream)
}

#[test]
fn the_old_transport_is_found_from_the_url_and_opened_again_when_it_breaks() {
    let (mut script, stream) = old_server("/messages?s=1");
    let initialize = script.expect("initialize");
    assert_eq!(
        initialize.request.uri(),
        "https://shop.example/messages?s=1"
    );
    script.reply(&initialize, 202, "", "Accepted");
    script.body(&stream, &event(&initialize, initialized("2024-11-05")));
    let notice = script.expect("notifications/initialized");
    script.reply(&notice, 202, "", "");
    let (call, sent) = script.call();
    script.reply(&sent, 202, "", "");
    script.fail(&stream, End::Broken);
    assert!(assert_fails!(script.events().done(call), Transport).may_have_run());
    script.start(Request::ping());
    assert_eq!(script.expect("GET").request.uri(), URL);
}

#[test]
fn an_endpoint_on_another_origin_is_refused() {
    let (mut script, _) = old_server("https://other.example/messages");
    script.expect_silence();
    assert_fails!(
        script.events().closed().unwrap(),
        Transport,
        "other.example",
        "shop.example"
    );
}

#[test]
fn a_flood_of_pings_makes_only_so_many_exchanges() {
    let (mut script, get) = HttpScript::legacy_with_get();
    script.head(&get, 200, EVENTS);
    script.body(
        &get,
        &"data: {\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"ping\"}\n\n".repeat(100),
    );
    assert_eq!(script.collect().requests.len(), 16);
}

#[test]
fn the_end_of_the_handshake_is_sent_again_and_holds_calls_only_so_long() {
    let mut script = HttpScript::new(config(|config| config.mode = Mode::Legacy));
    script.serve("initialize", initialized(LEGACY));
    let (notice, _get) = (
        script.expect("notifications/initialized"),
        script.expect("GET"),
    );
    script.start(Request::ping());
    script.reply(&notice, 503, "", "");
    script.wait(100);
    let slow = script.expect("notifications/initialized");
    script.expect_silence();
    script.wait(1900);
    script.expect("ping");
    assert!(!script.aborted.contains(&slow.exchange));
}

#[test]
fn the_get_stream_comes_back_after_an_outage() {
    let (mut script, mut get) = HttpScript::legacy_with_get();
    for _ in 0..5 {
        script.fail(&get, End::Unsent);
        script.wait(2000);
        get = script.expect("GET");
    }
    script.fail(&get, End::Unsent);
    script.start(Request::ping());
    script.serve("ping", json!({}));
    script.expect("GET");
}

#[test]
fn an_exchange_whose_response_came_on_another_stream_is_cut() {
    let (mut script, get) = HttpScript::legacy_with_get();
    let (call, sent) = script.call();
    script.head(&get, 200, EVENTS);
    script.body(&get, &event(&sent, text("hi")));
    script.wait(100);
    assert_eq!(
        (&*script.events().text(call), &script.collect().aborted[..]),
        ("hi", &[sent.exchange][..])
    );
}
