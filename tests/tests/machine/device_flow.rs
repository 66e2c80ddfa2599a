//! The device flow, named accounts and signing out, on the pure machine.

use crate::oauth_world::*;
use sansmcp::auth::{OAuth, store_key};
use sansmcp::json;
use sansmcp_tests::assert_fails;
use sansmcp_tests::authority::Response;

fn refusal(code: &str) -> Option<Response> {
    Some((400, String::new(), json!({"error": code}).to_string()))
}

fn showing_a_code() -> World {
    let mut world = World::new(OAuth::person("Test").device_flow());
    world.authority.outage = refusal("authorization_pending");
    world.document(ISSUER_DOCUMENT)["code_challenge_methods_supported"].take();
    assert!(world.run().is_none());
    assert_eq!(
        world.pages,
        ["WDJB-MJHT https://login.example/device/enter"]
    );
    world
}

/// Gives the number of polls in that time.
fn polls_in(world: &mut World, seconds: u64) -> usize {
    let before = world.authority.grants.len();
    for _ in 0..seconds {
        world.script.wait(1000);
        world.run();
    }
    world.authority.grants.len() - before
}

#[test]
fn it_polls_at_the_servers_pace_for_longer_than_any_timeout_and_is_stored() {
    let mut world = showing_a_code();
    assert_eq!(polls_in(&mut world, 100), 100);
    world.authority.outage = refusal("slow_down");
    assert_eq!(polls_in(&mut world, 1), 1);
    world.authority.outage = Some((503, String::new(), String::new()));
    assert_eq!([5, 1].map(|seconds| polls_in(&mut world, seconds)), [0, 1]);
    world.authority.outage = None;
    assert_eq!([11, 1].map(|seconds| polls_in(&mut world, seconds)), [0, 1]);
    let grant = world.authority.grants.last().unwrap();
    assert_eq!(
        [&grant["device_code"], &grant["resource"]],
        ["the-device-code", ORIGIN]
    );
    assert!(world.call().is_ok());
    let mut next = world.next_run(OAuth::person("Test").unattended());
    assert!(next.run().is_none() && next.call().is_ok());
}

#[test]
fn the_time_of_a_poll_is_the_persons_and_no_part_of_the_pause() {
    let mut world = showing_a_code();
    world.is_slow = true;
    for _ in 0..20 {
        world.script.wait(999);
        assert!(world.run().is_none() && world.withheld.is_empty());
        world.script.wait(1);
        world.run();
        let poll = world.withheld.pop().unwrap();
        world.script.wait(20_000);
        world.serve(&poll);
    }
}

#[test]
fn it_ends_when_the_person_refuses_or_never_comes() {
    let mut world = showing_a_code();
    world.authority.outage = refusal("access_denied");
    world.script.wait(1000);
    assert_fails!(world.refusal(), Unauthorized, "access_denied");
    let mut world = showing_a_code();
    assert_eq!(polls_in(&mut world, 599), 599);
    world.script.wait(1000);
    assert_fails!(world.refusal(), Unauthorized, "not entered in time");
}

#[test]
fn no_page_or_code_is_shown_that_is_unsafe() {
    fn offer(code: &str, page: &str) -> Response {
        (
            200,
            String::new(),
            json!({"device_code": "d", "user_code": code, "verification_uri": page}).to_string(),
        )
    }
    let quirks: [fn(&crate::http_script::Sent) -> _; 2] = [
        |sent| (sent.request.uri().path() == "/device").then(|| offer("\x1b[2J", ISSUER)),
        |sent| (sent.request.uri().path() == "/device").then(|| offer("A", "javascript:alert(1)")),
    ];
    for (quirk, word) in quirks.into_iter().zip(["user_code", "neither HTTPS"]) {
        let mut world = World::new(OAuth::person("Test").device_flow());
        world.quirk = quirk;
        assert_fails!(world.refusal(), Unauthorized, word);
        assert!(world.pages.is_empty());
    }
}

fn signing_out_of_version_1() -> World {
    let mut world = World::new(OAuth::person("Test").signing_out());
    world.stored = Some(VERSION_1.into());
    world
}

#[test]
fn signing_out_revokes_both_tokens_and_sends_the_server_nothing() {
    let mut world = signing_out_of_version_1();
    assert!(
        world.run().is_none()
            && matches!(world.script.machine.status(), sansmcp::Status::Closed(None))
    );
    assert_eq!(world.authority.revoked, ["refresh-1", "access-1"]);
    assert!(world.stored.is_none() && world.visited.iter().all(|url| url.starts_with(ISSUER)));
}

#[test]
fn a_sign_in_is_forgotten_whatever_the_issuer_does() {
    let mut world = signing_out_of_version_1();
    world.quirk = |sent| {
        (sent.request.uri().path() == "/revoke").then(|| (503, String::new(), String::new()))
    };
    assert_fails!(
        world.refusal(),
        Transport,
        "was deleted",
        "not revoked",
        "503"
    );
    assert!(world.stored.is_none());

    let mut world = signing_out_of_version_1();
    world.document(ISSUER_DOCUMENT)["revocation_endpoint"].take();
    assert!(world.run().is_none() && world.stored.is_none());
    assert!(format!("{:?}", world.script.events().0).contains("cannot revoke"));

    let mut world = signing_out_of_version_1();
    world.document(ISSUER_DOCUMENT)["issuer"] = "https://other.example".into();
    assert_fails!(world.refusal(), Unauthorized, "another issuer");
    assert!(world.stored.is_none() && world.authority.revoked.is_empty());
}

#[test]
fn each_account_has_a_key_of_its_own_and_the_default_keeps_the_old_one() {
    let url = "https://shop.example/mcp/?a=b#work";
    assert_eq!(store_key(url).unwrap(), "https://shop.example/mcp");
    let key = |name| OAuth::person("Test").account(name).store_key(url).unwrap();
    assert_eq!(
        ["work", "a b/#"].map(key),
        [
            "https://shop.example/mcp#work",
            "https://shop.example/mcp#a+b%2F%23"
        ]
    );
}
