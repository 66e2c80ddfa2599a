//! A call's own headers, and those of the host's source, on the pure machine.

use crate::http_script::*;
use crate::script::*;
use sansmcp::machine::http::{Chore, End, Endpoint};
use sansmcp::machine::{Config, Request};
use sansmcp::{Error, ErrorKind, json};
use sansmcp_tests::assert_fails;
use std::error::Error as _;

const TOKEN: &str = "Bearer token-of-bob";

fn as_bob() -> Request {
    Request::call_tool("echo", ()).header("authorization", TOKEN)
}

/// Answers the next chore that needs an answer, and gives it.
fn give(script: &mut HttpScript, answer: &str) -> Chore {
    script
        .collect()
        .chores
        .retain(|(_, chore)| *chore != Chore::Release);
    let (id, chore) = script.chores.pop_front().unwrap();
    script
        .machine
        .handle_chore(script.now, id, Ok(Some(answer.into())));
    chore
}

#[test]
fn a_call_with_its_own_token_never_gets_the_clients_nor_leaves_it_a_cookie() {
    let mut script = HttpScript::at(
        Endpoint::new(URL).unwrap().tokens_from_host(),
        Config::default(),
    );
    give(&mut script, "token-of-ada");
    script.serve("server/discover", discovered(&[MODERN]));
    let call = script.start(as_bob());
    let sent = script.expect("tools/call");
    assert_eq!(sent.header("authorization"), TOKEN);
    script.reply(
        &sent,
        401,
        "www-authenticate: Bearer\nset-cookie: user=bob",
        "",
    );
    assert_fails!(script.events().done(call), Unauthorized);
    let (_, sent) = script.call();
    assert_eq!(
        [sent.header("authorization"), sent.header("cookie")],
        ["Bearer token-of-ada", ""]
    );
}

#[test]
fn all_that_belongs_to_a_call_has_its_headers() {
    let mut script = HttpScript::legacy();
    let call = script.start(as_bob());
    let sent = script.expect("tools/call");
    script.head(&sent, 200, EVENTS);
    script.body(
        &sent,
        "id: 1\ndata: {\"jsonrpc\":\"2.0\",\"id\":7,\"method\":\"ping\"}\n\n",
    );
    assert_eq!(script.expect("POST").header("authorization"), TOKEN);
    script.fail(&sent, End::Broken);
    script.wait(5000);
    assert_eq!(script.expect("GET").header("authorization"), TOKEN);
    script.machine.cancel(script.now, call);
    assert_eq!(
        script
            .expect("notifications/cancelled")
            .header("authorization"),
        TOKEN
    );

    let mut script = HttpScript::modern();
    let call = script.start(as_bob().with_arguments(json!({"text": "hi"})));
    assert_eq!(
        script
            .serve("tools/list", json!({"tools": []}))
            .header("authorization"),
        TOKEN
    );
    let task = json!({"resultType": "task", "taskId": "t", "status": "working", "createdAt": "", "lastUpdatedAt": "", "ttlMs": null});
    script.serve("tools/call", task);
    script.machine.cancel(script.now, call);
    assert_eq!(script.expect("tasks/cancel").header("authorization"), TOKEN);
}

#[test]
fn no_error_quotes_a_calls_header_and_no_source_shows_a_secret() {
    let mut script = HttpScript::modern();
    let call = script.start(as_bob());
    let sent = script.expect("tools/call");
    let error = json!({"jsonrpc": "2.0", "id": sent.body["id"], "error": {"code": 1, "message": "no token-of-bob"}});
    script.reply(&sent, 200, "", &error.to_string());
    assert_eq!(
        script
            .events()
            .done(call)
            .unwrap_err()
            .rpc()
            .unwrap()
            .message,
        "no ***"
    );
    for (said, is_kept) in [
        ("reset", true),
        ("reset for token-of-bob", false),
        ("\x1b[2J", false),
    ] {
        let call = script.start(as_bob());
        let sent = script.expect("tools/call");
        let broken = End::Broken(Error::new(ErrorKind::Transport, "broken").with_source(said));
        script.machine.handle_end(script.now, sent.exchange, broken);
        assert_eq!(
            script.events().done(call).unwrap_err().source().is_some(),
            is_kept
        );
    }
}

#[test]
fn after_a_401_the_headers_are_renewed_first_and_then_the_token() {
    let endpoint = Endpoint::new(URL)
        .unwrap()
        .tokens_from_host()
        .headers_from_host();
    let mut script = HttpScript::at(endpoint, Config::default());
    assert!(matches!(
        give(&mut script, r#"{"x-key":"one"}"#),
        Chore::Headers { refused: false, .. }
    ));
    assert!(matches!(
        give(&mut script, "first"),
        Chore::Token { refused: false, .. }
    ));
    let refuse = |script: &mut HttpScript| {
        let sent = script.expect("server/discover");
        script.reply(&sent, 401, "www-authenticate: Bearer", "");
        format!("{} {}", sent.header("x-key"), sent.header("authorization"))
    };
    assert_eq!(refuse(&mut script), "one Bearer first");
    assert!(matches!(
        give(&mut script, r#"{"x-key":"two"}"#),
        Chore::Headers { refused: true, .. }
    ));
    assert_eq!(refuse(&mut script), "two Bearer first");
    assert!(matches!(
        give(&mut script, "second"),
        Chore::Token { refused: true, .. }
    ));
    assert_eq!(refuse(&mut script), "two Bearer second");
    let error = assert_fails!(script.events().closed().unwrap(), Unauthorized);
    assert_eq!(
        (error.http_status(), error.www_authenticate()),
        (Some(401), Some("Bearer"))
    );
}

#[test]
fn a_call_that_times_out_waiting_for_a_token_has_not_run() {
    let endpoint = Endpoint::new(URL).unwrap().tokens_from_host();
    let mut script = HttpScript::at(endpoint, Config::default());
    give(&mut script, "first");
    script.serve("server/discover", discovered(&[MODERN]));
    let call = || Request::call_tool("echo", ()).timeout(std::time::Duration::from_secs(1));
    let (refused, running) = (script.start(call()), script.start(call()));
    let sent = script.expect("tools/call");
    script.reply(&sent, 401, "www-authenticate: Bearer", "");
    let waiting = script.start(call());
    script.wait(1000);
    for (call, may_have_run) in [(refused, false), (running, true), (waiting, false)] {
        let error = assert_fails!(script.events().done(call), Timeout);
        assert_eq!(error.may_have_run(), may_have_run, "{error}");
        assert_eq!(
            error.to_string().contains("waiting to be sent"),
            !may_have_run
        );
    }
}

#[test]
fn an_outage_of_the_token_source_is_no_challenge() {
    let endpoint = Endpoint::new(URL).unwrap().tokens_from_host();
    let mut script = HttpScript::at(endpoint, Config::default());
    give(&mut script, "first");
    let sent = script.expect("server/discover");
    script.reply(&sent, 401, "www-authenticate: Bearer", "");
    let (chore, _) = script.collect().chores.pop_back().unwrap();
    let outage = Error::new(ErrorKind::Transport, "the issuer is down");
    script.machine.handle_chore(script.now, chore, Err(outage));
    let error = assert_fails!(script.events().closed().unwrap(), Transport);
    assert_eq!(
        (error.http_status(), error.www_authenticate()),
        (None, None)
    );
}
