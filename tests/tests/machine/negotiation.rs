use crate::script::*;
use sansmcp::machine::{Config, Request, Transmit};
use sansmcp::model::ProtocolVersion;
use sansmcp::{Mode, json};
use sansmcp_tests::assert_fails;
use serde_json::Value;

fn unsupported(request: &Value, supported: &[&str]) -> String {
    json!({"jsonrpc": "2.0", "id": request["id"], "error": {"code": -32022, "message": "no", "data": {"supported": supported}}}).to_string()
}

#[test]
fn every_revision_is_agreed_on_and_only_the_modern_one_has_meta() {
    for version in ProtocolVersion::ALL {
        let mut script = Script::connected(version.as_str(), Config::default());
        assert_eq!(script.version(), version.as_str());
        let named =
            script.call().1["params"]["_meta"]["io.modelcontextprotocol/protocolVersion"].clone();
        assert_eq!(named, json!(version.is_modern().then_some(MODERN)));
        assert_eq!(script.events().warnings(), [""; 0]);
    }
}

#[test]
fn any_refusal_of_the_probe_leads_to_the_handshake() {
    let odd_answers = [
        refusal(&json!(1), -32602, "bad"),
        refusal(&json!(null), -32600, "bad"),
        refusal(&json!("server-error"), 0, "bad"),
        r#"{"jsonrpc":"2.0","id":1,"result":{}}"#.into(),
        r#"{"jsonrpc":"2.0","id":1,"result":null}"#.into(),
        r#"{"jsonrpc":"2.0","id":1,"error":"what?"}"#.into(),
        response(&json!({"id": 1}), discovered(&["2025-06-18"])),
    ];
    for answer in odd_answers {
        let mut script = Script::new(Config::default());
        script.expect("server/discover");
        script.feed(&answer);
        script.shake_hands("2025-06-18");
        assert_eq!(script.version(), "2025-06-18", "{answer}");
    }
}

/// Two probes and an `initialize` that are all out.
fn after_silence() -> (Script, Value, Value) {
    let mut script = Script::new(Config::default());
    let probe = script.expect("server/discover");
    script.wait(999);
    script.expect_silence();
    script.wait(1);
    script.expect("server/discover");
    script.wait(3999);
    script.expect_silence();
    script.wait(1);
    let initialize = script.expect("initialize");
    (script, probe, initialize)
}

#[test]
fn once_initialize_is_out_its_answer_decides() {
    let (mut script, probe, initialize) = after_silence();
    script.answer(&probe, discovered(&[MODERN]));
    assert_eq!(script.version(), "none");
    script.answer(&initialize, initialized(LEGACY));
    assert_eq!(script.version(), LEGACY);

    let (mut script, probe, initialize) = after_silence();
    script.answer(&probe, discovered(&[MODERN]));
    script.feed(unsupported(&initialize, &[MODERN]));
    assert_eq!(script.version(), MODERN);
}

#[test]
fn a_call_that_times_out_during_the_handshake_says_so() {
    let mut script = Script::new(Config::default());
    let call =
        script.start(Request::call_tool("a", ()).timeout(std::time::Duration::from_millis(100)));
    script.wait(100);
    let error = assert_fails!(script.events().done(call), Timeout, "still connecting");
    assert!(!error.may_have_run());
}

#[test]
fn a_silent_server_times_out_and_ends_the_calls_that_waited() {
    let (mut script, ..) = after_silence();
    let call = script.start(Request::list_tools());
    script.wait(55_000);
    assert_fails!(
        script.events().closed().unwrap(),
        Timeout,
        "connect_timeout"
    );
    assert_fails!(script.events().done(call), Timeout);
    assert_eq!(
        (script.transmit(), script.client.poll_timeout()),
        (Some(Transmit::Disconnect), None)
    );
}

#[test]
fn a_server_that_the_probe_kills_is_started_once_more_and_not_probed() {
    let mut script = Script::new(config(|config| config.restartable = true));
    script.expect("server/discover");
    script.die(0);
    script.expect_restart();
    script.expect("initialize");
    script.die(0);
    assert_fails!(script.events().closed().unwrap(), Transport, "it exited");
}

#[test]
fn no_common_revision_names_both_sides() {
    let mut script = Script::new(Config::default());
    let probe = script.expect("server/discover");
    script.feed(unsupported(&probe, &["2031-01-01"]));
    assert_fails!(
        script.events().closed().unwrap(),
        Negotiation,
        "2031-01-01",
        MODERN
    );

    let mut script = Script::new(config(|config| config.mode = Mode::Legacy));
    script.serve("initialize", initialized("1999-01-01"));
    assert_fails!(script.events().closed().unwrap(), Negotiation, "1999-01-01");
}

#[test]
fn a_pinned_client_does_not_fall_back() {
    let mut script = Script::new(config(|config| {
        config.mode = Mode::Pinned(ProtocolVersion::V2026_07_28)
    }));
    let probe = script.expect("server/discover");
    script.refuse(&probe, -32601);
    assert_fails!(script.events().closed().unwrap(), Negotiation);
    assert_eq!(script.transmit(), Some(Transmit::Disconnect));
}

/// This text is what users have stored, so it must open in every release.
const SAVED: &str = r#"{"supportedVersions":["2026-07-28"],"capabilities":{"tools":{"listChanged":true}},"instructions":"Be kind.","ttlMs":0,"cacheScope":"public","resultType":"complete","_meta":{"io.modelcontextprotocol/serverInfo":{"name":"saved","version":"1"}}}"#;

#[test]
fn a_saved_discovery_connects_without_a_round_trip_and_is_kept_whole() {
    let mut script = Script::new(config(|config| {
        config.discovery = serde_json::from_str(SAVED).unwrap()
    }));
    script.expect_silence();
    let connection = script.client.connection().unwrap();
    assert_eq!(
        (
            &*connection.server_info.as_ref().unwrap().name,
            connection.instructions.as_deref()
        ),
        ("saved", Some("Be kind."))
    );
    assert_eq!(serde_json::to_string(&connection.discovery).unwrap(), SAVED);
}

#[test]
fn a_stale_saved_discovery_is_put_right_by_the_first_call() {
    let mut script = Script::new(config(|config| {
        config.discovery = serde_json::from_str(SAVED).unwrap()
    }));
    let (call, request) = script.call();
    script.feed(unsupported(&request, &[LEGACY]));
    let probe = script.expect("server/discover");
    script.feed(unsupported(&probe, &[LEGACY]));
    script.shake_hands(LEGACY);
    script.serve("tools/call", text("hi"));
    assert_eq!(script.events().text(call), "hi");
}

#[test]
fn a_ping_during_the_handshake_is_answered() {
    let mut script = Script::new(config(|config| config.mode = Mode::Legacy));
    script.expect("initialize");
    script.feed(r#"{"jsonrpc":"2.0","id":"p","method":"ping"}"#);
    assert_eq!(
        script.expect(""),
        json!({"jsonrpc": "2.0", "id": "p", "result": {}})
    );
}
