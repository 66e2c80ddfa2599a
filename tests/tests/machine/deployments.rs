//! What gateways, balancers and rolling restarts do to the HTTP machine, one thing at a time.

use crate::http_script::*;
use crate::script::*;
use sansmcp::machine::http::{End, Endpoint};
use sansmcp::machine::{CallId, Config, Event, Request};
use sansmcp::model::ElicitResult;
use sansmcp::{Answer, Mode, json};
use sansmcp_tests::assert_fails;
use std::io::Write;

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    encoder
        .write_all(text.as_bytes())
        .and_then(|()| encoder.finish())
        .unwrap()
}

fn reply_encoded(script: &mut HttpScript, sent: &Sent, status: u16, headers: &str, body: &[u8]) {
    script.head(sent, status, headers);
    script.machine.handle_body(script.now, sent.exchange, body);
    script
        .machine
        .handle_end(script.now, sent.exchange, End::Complete);
}

/// Has the server refuse a ping for its session.
fn lose_session(script: &mut HttpScript) {
    script.start(Request::ping());
    let ping = script.expect("ping");
    script.reply(&ping, 404, "", "");
}

#[test]
fn compressed_bodies_streams_and_refusals_are_read() {
    let mut script = HttpScript::modern();
    for (headers, before, after) in [("", "", ""), (EVENTS, "data: ", "\n\n")] {
        let (call, sent) = script.call();
        assert_eq!(sent.header("accept-encoding"), "identity");
        let body = gzip(&format!(
            "{before}{}{after}",
            response(&sent.body, text("hi"))
        ));
        reply_encoded(
            &mut script,
            &sent,
            200,
            &format!("content-encoding: gzip\n{headers}"),
            &body,
        );
        assert_eq!(script.events().text(call), "hi");
    }
    let (call, sent) = script.call();
    reply_encoded(
        &mut script,
        &sent,
        400,
        "content-encoding: gzip",
        &gzip(&refusal(&sent.body["id"], 7, "sold out")),
    );
    assert_fails!(script.events().done(call), Rpc, "sold out");
}

#[test]
fn an_encoding_that_is_unknown_is_named_and_a_bomb_meets_the_limit() {
    let mut script = HttpScript::new(config(|config| config.limits.message_bytes = 10_000));
    script.serve("server/discover", discovered(&[MODERN]));
    for (status, headers, body) in [
        (200, "", &b"\x8b\x02\x80"[..]),
        (200, EVENTS, b"\x8b\x02"),
        (500, "", b"\x8b\x02"),
        (200, "", b"junk"),
    ] {
        let (call, sent) = script.call();
        reply_encoded(
            &mut script,
            &sent,
            status,
            &format!("content-encoding: br\n{headers}"),
            body,
        );
        let error = script.events().done(call).unwrap_err();
        assert!(
            ["`br`", ": br"]
                .iter()
                .any(|name| error.to_string().contains(name))
                && error.may_have_run(),
            "{error}"
        );
    }
    let (call, sent) = script.call();
    reply_encoded(
        &mut script,
        &sent,
        200,
        "content-encoding: gzip",
        &gzip(&" ".repeat(10_001)),
    );
    assert_fails!(script.events().done(call), Limit, "message_bytes");
}

#[test]
fn a_cookie_goes_back_with_every_kind_of_request() {
    let mut script = HttpScript::new(Config::default());
    let probe = script.expect("server/discover");
    script.reply(&probe, 400, "set-cookie: node=a", "");
    assert_eq!(script.shake_hands("s1").header("cookie"), "node=a");
    let (_, sent) = script.call();
    script.reply(
        &sent,
        200,
        "set-cookie: node=b",
        &response(&sent.body, text("")),
    );
    script.machine.close(script.now);
    assert_eq!(
        [
            sent.header("cookie"),
            script.expect("DELETE").header("cookie")
        ],
        ["node=a", "node=b"]
    );
}

#[test]
fn a_server_that_refuses_a_newer_revision_is_offered_the_older_ones() {
    let mut script = HttpScript::new(config(|config| config.mode = Mode::Legacy));
    for (version, is_first) in [("2025-11-25", true), ("2025-06-18", false)] {
        let initialize = script.expect("initialize");
        assert_eq!(initialize.body["params"]["protocolVersion"], version);
        script.reply(&initialize, 400, "", "Bad Request");
        if is_first {
            let get = script.expect("GET");
            script.reply(&get, 405, "", "");
        }
    }
    script.serve("initialize", initialized("2025-03-26"));
    assert_eq!(
        script
            .expect("notifications/initialized")
            .header("mcp-protocol-version"),
        "2025-03-26"
    );
}

#[test]
fn a_session_that_was_opened_while_a_modern_server_woke_is_not_used_but_ended() {
    let mut script = HttpScript::new(Config::default());
    let probe = script.expect("server/discover");
    script.wait(7000);
    let initialize = script.expect("initialize");
    script.reply(
        &initialize,
        200,
        "mcp-session-id: s1",
        &response(&initialize.body, initialized(LEGACY)),
    );
    script.reply(
        &probe,
        200,
        "",
        &response(&probe.body, discovered(&[MODERN])),
    );
    let (_, sent) = script.call();
    assert_eq!(
        [
            sent.header("mcp-protocol-version"),
            sent.header("mcp-session-id")
        ],
        [MODERN, ""]
    );
    script.machine.close(script.now);
    assert_eq!(script.expect("DELETE").header("mcp-session-id"), "s1");
}

#[test]
fn after_an_error_that_may_be_the_tools_the_session_is_checked_before_the_next_call() {
    for is_gone in [false, true] {
        let mut script = HttpScript::legacy();
        let unknown =
            |sent: &Sent| refusal(&sent.body["id"], -32000, "No valid session ID provided");
        let (call, sent) = script.call();
        script.reply(&sent, 400, "", &unknown(&sent));
        assert!(assert_fails!(script.events().done(call), Rpc).may_have_run());
        script.expect_silence();

        script.start(Request::call_tool("next", ()));
        let ping = script.expect("ping");
        if is_gone {
            script.reply(&ping, 400, "", &unknown(&ping));
            script.shake_hands("s2");
        } else {
            script.reply(&ping, 200, "", &response(&ping.body, json!({})));
        }
        assert_eq!(
            script.expect("tools/call").header("mcp-session-id"),
            if is_gone { "s2" } else { "s1" }
        );
    }
}

#[test]
fn an_answer_is_delivered_whatever_has_become_of_its_session() {
    let mut script = HttpScript::legacy();
    let (call, sent) = script.call();
    lose_session(&mut script);
    let initialize = script.expect("initialize");
    script.fail(&initialize, End::Unsent);
    assert!(script.collect().aborted.is_empty());
    script.reply(&sent, 200, "", &response(&sent.body, text("late")));
    assert_eq!(script.events().text(call), "late");
}

/// A call of the session `s1` with a question open, while the client has gone on to `s2`.
fn asked_in_an_earlier_session() -> (HttpScript, CallId, Sent, impl FnOnce(&mut HttpScript)) {
    let mut script = HttpScript::new(config(|config| {
        (config.mode, config.forms) = (Mode::Legacy, true)
    }));
    let get = script.shake_hands("s1");
    script.reply(&get, 405, "", "");
    let (call, sent) = script.call();
    let params = json!({"message": "", "requestedSchema": {}});
    let form = json!({"jsonrpc": "2.0", "id": 0, "method": "elicitation/create", "params": params});
    script.head(&sent, 200, EVENTS);
    script.body(&sent, &format!("id: e1\ndata: {form}\n\n"));
    lose_session(&mut script);
    let get = script.shake_hands("s2");
    script.reply(&get, 405, "", "");
    script.serve("ping", json!({}));
    let ask = script.events().pick(|event| {
        if let Event::Ask { ask, .. } = event {
            Some(*ask)
        } else {
            None
        }
    })[0];
    let answer = move |script: &mut HttpScript| {
        script
            .machine
            .answer(script.now, ask, Ok(Answer::Elicit(ElicitResult::decline())))
    };
    (script, call, sent, answer)
}

#[test]
fn what_belongs_to_a_call_stays_in_that_calls_session() {
    let (mut script, _, sent, answer) = asked_in_an_earlier_session();
    script.fail(&sent, End::Broken);
    answer(&mut script);
    assert_eq!(script.expect("POST").header("mcp-session-id"), "s1");
    script.wait(100);
    assert_eq!(script.expect("GET").header("mcp-session-id"), "s1");
}

#[test]
fn and_never_reaches_the_next_one() {
    let (mut script, call, _, answer) = asked_in_an_earlier_session();
    script.machine.cancel(script.now, call);
    assert_eq!(
        script
            .expect("notifications/cancelled")
            .header("mcp-session-id"),
        "s1"
    );
    answer(&mut script);
    script.expect_silence();
}

#[test]
fn a_call_that_the_server_never_got_is_not_cancelled_there() {
    let mut script = HttpScript::new(config(|config| config.mode = Mode::Legacy));
    script.serve("initialize", initialized(LEGACY));
    let (notice, _get) = (
        script.expect("notifications/initialized"),
        script.expect("GET"),
    );
    let call = script.start(Request::call_tool("echo", ()));
    script.machine.cancel(script.now, call);
    script.reply(&notice, 202, "", "");
    script.expect_silence();
}

#[test]
fn a_call_that_was_only_accepted_fails_with_the_stream_that_was_to_answer_it() {
    let (mut script, get) = HttpScript::legacy_with_get();
    let (call, sent) = script.call();
    script.reply(&sent, 202, "", "");
    assert!(script.events().outcome(call).is_none());
    script.reply(&get, 405, "", "");
    assert!(assert_fails!(script.events().done(call), Transport, "GET stream").may_have_run());
}

#[test]
fn masking_costs_an_error_nothing_but_the_secret() {
    let endpoint = Endpoint::new(URL)
        .unwrap()
        .header("x-account", "123456")
        .unwrap();
    let mut script = HttpScript::at(endpoint, Config::default());
    script.serve("server/discover", discovered(&[MODERN]));
    let (call, sent) = script.call();
    let error = r#"{"code":123456,"message":"123456 is closed","data":{"account":123456,"got":"\"123456\""}}"#;
    script.reply(
        &sent,
        400,
        "",
        &format!(
            r#"{{"jsonrpc":"2.0","id":{},"error":{error}}}"#,
            sent.body["id"]
        ),
    );
    let rpc = assert_fails!(script.events().done(call), Rpc, "*** is closed")
        .rpc()
        .cloned()
        .unwrap();
    assert_eq!(
        (rpc.code, rpc.data.unwrap().as_str()),
        (123456, r#"{"account":123456,"got":"\"***\""}"#)
    );
}

#[test]
fn arguments_are_mirrored_from_the_first_call_on_and_a_failed_listing_stops_none() {
    let tool = json!({"name": "a", "inputSchema": {"properties": {"n": {"type": "integer", "x-mcp-header": "N"}}}});
    for can_list in [true, false] {
        let mut script = HttpScript::modern();
        (0..2).for_each(|n| _ = script.start(Request::call_tool("a", json!({"n": n}))));
        let listing = script.expect("tools/list");
        match can_list {
            true => script.reply(
                &listing,
                200,
                "",
                &response(&listing.body, fresh_for(0, json!({"tools": [tool]}))),
            ),
            false => script.reply(
                &listing,
                404,
                "",
                &refusal(&listing.body["id"], -32601, "no"),
            ),
        }
        script.start(Request::call_tool("a", json!({"n": 2})));
        for n in ["0", "1", "2"] {
            assert_eq!(
                script.expect("tools/call").header("mcp-param-n"),
                if can_list { n } else { "" }
            );
        }
    }
}

#[test]
fn a_legacy_task_is_followed_through_an_outage_into_the_next_session() {
    let mut script = HttpScript::legacy();
    let call = script.start(Request::resume_task("t"));
    let poll = script.expect("tasks/get");
    script.reply(&poll, 404, "", "");
    for wait in [100, 200, 400, 800, 1600, 3200] {
        let initialize = script.expect("initialize");
        script.fail(&initialize, End::Unsent);
        script.wait(wait);
    }
    script.shake_hands("s2");
    script.serve("tasks/get", json!({"taskId": "t", "status": "completed"}));
    script.serve("tasks/result", text("at last"));
    assert_eq!(script.events().text(call), "at last");
}
