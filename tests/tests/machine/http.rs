use crate::http_script::*;
use crate::script::*;
use sansmcp::json;
use sansmcp::machine::http::{Chore, End, Endpoint};
use sansmcp::machine::{Config, Request};
use sansmcp_tests::assert_fails;

#[test]
fn urls_and_headers_are_checked_and_secrets_are_not_shown() {
    for url in [
        "shop.example/mcp",
        "ftp://shop.example",
        "http://",
        "http://shop.example:99999",
        "http://a b/",
        "https://u:hunter2#x@shop.example/",
        "http://u:hunter2@[x/?key=hunter2",
    ] {
        assert!(
            !assert_fails!(Endpoint::new(url), InvalidInput, "URL")
                .to_string()
                .contains("hunter2")
        );
    }
    assert_fails!(
        Endpoint::new(URL)
            .unwrap()
            .header("X-A", "hunter2\r\nX-B: 1"),
        InvalidInput,
        "X-A"
    );
    let endpoint =
        Endpoint::new(" HTTP://a%40b:hunter2@shop.example/bücher?key=hunter2#top").unwrap();
    assert_eq!(
        endpoint.uri(),
        "http://shop.example/b%C3%BCcher?key=hunter2"
    );
    assert!(!format!("{endpoint:?}").contains("hunter2"));
    assert_eq!(
        HttpScript::at(endpoint, Config::default())
            .expect("server/discover")
            .header("authorization"),
        "Basic YUBiOmh1bnRlcjI="
    );
}

#[test]
fn a_modern_request_names_its_route_and_a_name_cannot_break_out() {
    let mut script = HttpScript::modern();
    for (name, header) in [
        ("echo", "echo"),
        ("a\r\nb", "=?base64?YQ0KYg==?="),
        (" é", "=?base64?IMOp?="),
        ("=?base64?a?=", "=?base64?PT9iYXNlNjQ/YT89?="),
    ] {
        script.start(Request::call_tool(name, ()));
        let sent = script.expect("tools/call");
        assert_eq!(
            ["mcp-protocol-version", "mcp-method", "mcp-name"].map(|name| sent.header(name)),
            [MODERN, "tools/call", header]
        );
    }
}

#[test]
fn a_header_mismatch_leads_to_one_listing_and_one_retry_with_the_arguments_mirrored() {
    let mut script = HttpScript::modern();
    let call = script.start(Request::call_tool("a", json!({"region": "west", "n": 2})));
    script.serve("tools/list", fresh_for(0, tools(&["a"])));
    let first = script.expect("tools/call");
    script.reply(
        &first,
        400,
        "",
        &refusal(&first.body["id"], -32020, "mismatch"),
    );
    let tool = |name: &str, kind: &str| json!({"name": name, "inputSchema": {"properties": {"region": {"type": kind, "x-mcp-header": "Region"}}}});
    script.serve(
        "tools/list",
        fresh_for(
            0,
            json!({"tools": [tool("a", "string"), tool("b", "object")]}),
        ),
    );
    assert!(script.events().warnings()[0].contains("`b`"));
    let second = script.expect("tools/call");
    assert_eq!(second.header("mcp-param-region"), "west");
    script.reply(
        &second,
        400,
        "",
        &refusal(&second.body["id"], -32020, "mismatch"),
    );
    assert_eq!(
        assert_fails!(script.events().done(call), Rpc).http_status(),
        Some(400)
    );
}

#[test]
fn a_refused_probe_leads_to_the_handshake_without_its_session() {
    let odd = refusal(&json!("server-error"), -32600, "Missing session ID");
    for (status, headers, body) in [
        (400, "mcp-session-id: dead", &*odd),
        (500, "", "oops"),
        (200, EVENTS, ""),
        (202, "", ""),
        (404, "", ""),
    ] {
        let mut script = HttpScript::new(Config::default());
        let probe = script.expect("server/discover");
        script.reply(&probe, status, headers, body);
        assert_eq!(script.shake_hands("s1").header("mcp-session-id"), "s1");
    }
}

#[test]
fn a_denial_or_a_failure_to_connect_says_nothing_about_the_era() {
    for status in [Some(401), Some(403), None] {
        let mut script = HttpScript::new(Config::default());
        let probe = script.expect("server/discover");
        match status {
            Some(status) => script.reply(&probe, status, "", "go away"),
            None => script.fail(&probe, End::Unsent),
        }
        script.expect_silence();
        assert_eq!(
            script.events().closed().unwrap().unwrap_err().http_status(),
            status
        );
    }
}

#[test]
fn a_response_is_found_however_it_is_labelled_and_an_error_is_its_calls_whatever_its_id() {
    let mut script = HttpScript::modern();
    for (headers, before, after) in [
        (EVENTS, "", ""),
        ("content-type: text/plain", "data: ", "\n\n"),
        (EVENTS, ": hi\r\n\r\nevent: ping\ndata: x\n\ndata:", ""),
    ] {
        let (call, sent) = script.call();
        script.reply(
            &sent,
            200,
            headers,
            &format!("{before}{}{after}", response(&sent.body, text("añ世"))),
        );
        assert_eq!(script.events().text(call), "añ世");
    }
    for status in [200, 400, 404, 500, 503] {
        let (call, sent) = script.call();
        script.reply(&sent, status, "", &refusal(&json!(null), -32000, "no"));
        assert_fails!(script.events().done(call), Rpc, "-32000");
    }
}

#[test]
fn a_stream_that_stays_open_gives_its_result_at_once_and_is_cut_soon_after() {
    let mut script = HttpScript::modern();
    let (call, sent) = script.call();
    script.head(&sent, 200, EVENTS);
    script.body(&sent, &event(&sent, text("hi")));
    assert_eq!(
        (&*script.events().text(call), script.collect().aborted.len()),
        ("hi", 0)
    );
    script.wait(100);
    assert_eq!(script.collect().aborted, [sent.exchange]);
}

#[test]
fn a_body_is_bounded_in_size_and_an_error_page_in_time() {
    for (headers, start) in [("", "{"), (EVENTS, "data: ")] {
        let mut script = HttpScript::new(config(|config| config.limits.message_bytes = 500));
        script.serve("server/discover", discovered(&[MODERN]));
        let (call, sent) = script.call();
        script.head(&sent, 200, headers);
        script.body(&sent, &format!("{start}{}", "x".repeat(501)));
        assert_fails!(script.events().done(call), Limit, "message_bytes");
        assert!(script.collect().aborted.contains(&sent.exchange));
    }
    let mut script = HttpScript::modern();
    let (call, sent) = script.call();
    script.head(&sent, 500, "");
    script.body(&sent, "<h1>Oops");
    script.wait(2000);
    assert_fails!(script.events().done(call), Transport, "500", "<h1>Oops");
}

#[test]
fn a_tool_call_is_sent_again_only_if_it_was_never_sent() {
    let failures: [fn(&mut HttpScript, &Sent); 5] = [
        |script, sent| script.fail(sent, End::Broken),
        |script, sent| script.reply(sent, 502, "", "<html>"),
        |script, sent| script.reply(sent, 503, "retry-after: 1", ""),
        |script, sent| script.reply(sent, 200, EVENTS, "id: 1\ndata:\n\n"),
        |script, sent| script.reply(sent, 302, "location: /elsewhere", ""),
    ];
    let mut script = HttpScript::modern();
    for failure in failures {
        let (call, sent) = script.call();
        failure(&mut script, &sent);
        assert!(assert_fails!(script.events().done(call), Transport).may_have_run());
        script.expect_silence();
    }
    let (call, sent) = script.call();
    script.fail(&sent, End::Unsent);
    script.wait(100);
    script.serve("tools/call", text("hi"));
    assert_eq!(script.events().text(call), "hi");
}

#[test]
fn a_read_waits_as_long_as_retry_after_says_if_it_has_the_time() {
    let mut script = HttpScript::modern();
    let call = script.start(Request::list_tools());
    for headers in [
        "retry-after: 7",
        "retry-after: Fri, 25 Dec 2026 10:00:07 GMT\ndate: Fri, 25 Dec 2026 10:00:00 GMT",
    ] {
        let sent = script.expect("tools/list");
        script.reply(&sent, 429, headers, "");
        script.wait(6999);
        script.expect_silence();
        script.wait(1);
    }
    let sent = script.expect("tools/list");
    script.reply(&sent, 429, "retry-after: 3600", "");
    assert_eq!(
        assert_fails!(script.events().done(call), Transport, "429")
            .retry_after()
            .unwrap()
            .as_secs(),
        3600
    );
}

#[test]
fn redirects_are_followed_within_the_origin_and_only_so_far() {
    let mut script = HttpScript::modern();
    let (_, sent) = script.call();
    script.reply(&sent, 307, "location: mcp/?a=[1]", "");
    assert_eq!(
        script.serve("tools/call", text("")).request.uri(),
        "https://shop.example/mcp/?a=[1]"
    );
    for elsewhere in [
        "https://other.example/mcp",
        "//shop.example:8443/mcp",
        "http://shop.example/mcp",
        "https://shop.example@other.example/",
    ] {
        let (call, sent) = script.call();
        script.reply(&sent, 308, &format!("location: {elsewhere}"), "");
        assert!(!assert_fails!(script.events().done(call), Transport, "redirect").may_have_run());
    }
    let call = script.start(Request::list_tools());
    for _ in 0..6 {
        let sent = script.expect("tools/list");
        script.reply(&sent, 307, "location: /loop", "");
    }
    assert_fails!(script.events().done(call), Transport, "too many redirects");
}

#[test]
fn cancelling_is_an_abort_and_on_legacy_also_a_notification() {
    for (mut script, legacy) in [(HttpScript::modern(), false), (HttpScript::legacy(), true)] {
        let (call, sent) = script.call();
        script.machine.cancel(script.now, call);
        script.collect();
        assert_eq!(
            (script.aborted.last(), script.requests.len()),
            (Some(&sent.exchange), usize::from(legacy))
        );
    }
}

#[test]
fn a_new_token_is_asked_for_once_and_empties_the_cache() {
    let mut script = HttpScript::at(
        Endpoint::new(URL).unwrap().tokens_from_host(),
        Config::default(),
    );
    let give = |script: &mut HttpScript, token: &str| {
        script
            .collect()
            .chores
            .retain(|(_, chore)| *chore != Chore::Release);
        let [(id, _)] = script.chores.drain(..).collect::<Vec<_>>()[..] else {
            panic!("not one chore")
        };
        script
            .machine
            .handle_chore(script.now, id, Ok(Some(token.into())));
    };
    give(&mut script, "one");
    assert_eq!(
        script
            .serve("server/discover", discovered(&[MODERN]))
            .header("authorization"),
        "Bearer one"
    );
    script.start(Request::list_tools());
    script.serve("tools/list", fresh_for(60_000, tools(&["a"])));
    let calls = [script.call(), script.call()];
    calls
        .iter()
        .for_each(|(_, sent)| script.reply(sent, 401, "", ""));
    give(&mut script, "two");
    assert_eq!(
        script.serve("tools/call", text("")).header("authorization"),
        "Bearer two"
    );
    let refused = script.expect("tools/call");
    script.reply(&refused, 401, "", "");
    assert!(!assert_fails!(script.events().done(calls[1].0), Unauthorized).may_have_run());
    script.start(Request::list_tools());
    script.expect("tools/list");
}

#[test]
fn a_legacy_servers_own_32020_does_not_send_the_call_again() {
    let mut script = HttpScript::legacy();
    let (call, sent) = script.call();
    script.reply(
        &sent,
        200,
        "",
        &refusal(&sent.body["id"], -32020, "out of stock"),
    );
    assert_fails!(script.events().done(call), Rpc);
    script.expect_silence();
}

#[test]
fn a_refusal_that_quotes_the_token_does_not_show_it() {
    let mut script = HttpScript::at(
        Endpoint::new(URL).unwrap().bearer("hunter2").unwrap(),
        Config::default(),
    );
    let probe = script.expect("server/discover");
    script.reply(&probe, 401, "", "invalid token: hunter2.");
    assert_fails!(
        script.events().closed().unwrap(),
        Unauthorized,
        "invalid token: ***."
    );
}
