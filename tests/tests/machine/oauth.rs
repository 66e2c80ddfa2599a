//! The sign-in on the pure machine, at a provider that keeps to the specification.

use crate::http_script::URL;
use crate::oauth_world::*;
use sansmcp::auth::{OAuth, SigningKey};
use sansmcp::json;
use sansmcp::machine::Request;
use sansmcp_tests::assert_fails;
use sansmcp_tests::authority::Authority;
use std::sync::atomic::Ordering::SeqCst;

#[test]
fn a_sign_in_follows_the_specifications_order_and_is_stored() {
    let mut world = World::signed_in();
    let path_first = format!("{RESOURCE_DOCUMENT}/mcp");
    assert_eq!(
        world.visited,
        [
            URL,
            &path_first,
            RESOURCE_DOCUMENT,
            ISSUER_DOCUMENT,
            "https://login.example/register",
            "https://login.example/token",
            URL
        ]
    );
    let grant = &world.authority.grants[0];
    let digest = ring::digest::digest(&ring::digest::SHA256, grant["code_verifier"].as_bytes());
    let challenge =
        base64::Engine::encode(&base64::engine::general_purpose::URL_SAFE_NO_PAD, digest);
    assert!(
        world.pages[0].contains(&format!("code_challenge={challenge}&"))
            && world.pages[0].contains("resource=https%3A%2F%2Fshop.example&scope=read")
    );
    assert_eq!(
        (&*grant["resource"], world.stored.as_deref()),
        (ORIGIN, Some(VERSION_1))
    );
    assert!(world.call().is_ok() && !format!("{:?}", world.script.machine).contains("access-1"));
}

#[test]
fn a_stored_sign_in_of_version_1_is_used_and_refreshed_with_nothing_lost() {
    let mut world = World::person();
    let with_future = |text: &str| {
        text.replace(
            r#""scopes":["read"]}}"#,
            r#""scopes":["read"],"later":1},"more":[2]}"#,
        )
    };
    (
        world.stored,
        world.authority.access,
        world.authority.refresh,
    ) = (
        Some(with_future(VERSION_1)),
        Some("access-1".into()),
        Some("refresh-1".into()),
    );
    world
        .authority
        .grants
        .push([("grant_type".into(), "earlier".into())].into());
    world.run();
    assert_eq!(world.visited, [URL]);
    world.time.store(3540, SeqCst);
    world.call().unwrap();
    let renewed = VERSION_1
        .replace("access-1", "access-2")
        .replace("refresh-1", "refresh-2")
        .replace("3540", "7080");
    assert_eq!(world.stored, Some(with_future(&renewed)));
}

#[test]
fn a_document_that_cannot_be_read_is_left_alone() {
    for (document, cause) in [
        (r#"{"version":2}"#, "version 2"),
        ("{\"version\":1,", "not a JSON"),
        (r#"{"version":1,"clients":"access-1"}"#, "invalid type"),
    ] {
        let mut world = World::person();
        world.stored = Some(document.into());
        assert!(
            !assert_fails!(world.refusal(), Unauthorized, cause)
                .to_string()
                .contains("access-1")
        );
        assert_eq!(world.stored.as_deref(), Some(document));
    }
}

#[test]
fn many_refused_calls_wait_for_one_refresh() {
    let mut world = World::signed_in();
    world.authority.access = None;
    let calls: Vec<_> = (0..20)
        .map(|_| world.script.start(Request::call_tool("echo", ())))
        .collect();
    world.run();
    assert!(
        calls
            .into_iter()
            .all(|call| world.script.events().done(call).is_ok())
    );
    assert_eq!(
        world.authority.grant_types(),
        ["authorization_code", "refresh_token"]
    );
}

#[test]
fn a_failed_refresh_destroys_nothing_and_shows_no_token() {
    let mut world = World::signed_in();
    (world.authority.access, world.authority.outage) =
        (None, Some((503, String::new(), "down".into())));
    assert_fails!(world.call(), Transport, "503");
    assert_eq!(
        (world.stored.as_deref(), world.pages.len()),
        (Some(VERSION_1), 1)
    );

    let mut world = World::new(OAuth::person("Test").unattended());
    world.stored = Some(VERSION_1.into());
    assert_fails!(world.refusal(), Unauthorized, "has to sign in");
    let warnings = world.script.events().warnings().concat();
    assert!(
        warnings.contains("invalid_grant") && !warnings.contains("refresh-1"),
        "{warnings}"
    );
    assert_eq!(world.stored.as_deref(), Some(VERSION_1));
}

#[test]
fn a_token_that_another_process_refreshed_is_taken_from_the_store() {
    let mut world = World::signed_in();
    (world.stored, world.authority.access) = (
        Some(VERSION_1.replace("access-1", "access-9")),
        Some("access-9".into()),
    );
    world.call().unwrap();
    assert_eq!(world.authority.grants.len(), 1);
}

#[test]
fn a_step_up_keeps_the_earlier_scopes_and_has_a_limit() {
    let mut world = World::signed_in();
    world.wanted_scope = |sign_ins| (sign_ins < 2).then(|| "write".into());
    world.call().unwrap();
    assert!(world.pages[1].ends_with("scope=read+write") && world.authority.registrations == 1);
    world.wanted_scope = |sign_ins| Some(format!("more{sign_ins}"));
    assert_fails!(world.call(), Unauthorized, "scope");
    assert_eq!(world.pages.len(), 4);
}

#[test]
fn the_clocks_stop_for_a_person_but_not_for_ever() {
    let mut world = World::person();
    world.dawdle = 599_000;
    assert!(world.run().is_none() && world.call().is_ok());
    let mut world = World::person();
    world.dawdle = 600_000;
    assert_fails!(world.refusal(), Unauthorized, "in time");
}

#[test]
fn a_wrong_resource_or_issuer_is_refused_with_both_values() {
    let cases = [
        (RESOURCE_DOCUMENT, "resource", "https://bank.example", URL),
        (
            RESOURCE_DOCUMENT,
            "resource",
            "https://shop.example/mc",
            URL,
        ),
        (ISSUER_DOCUMENT, "issuer", "https://evil.example", ISSUER),
        (ISSUER_DOCUMENT, "issuer", "https://login.example//", ISSUER),
        (
            ISSUER_DOCUMENT,
            "issuer",
            "https://login.example:443",
            ISSUER,
        ),
    ];
    for (document, member, wrong, right) in cases {
        let mut world = World::person();
        world.document(document)[member] = wrong.into();
        assert_fails!(world.refusal(), Unauthorized, wrong, right);
        assert_eq!(world.visited.last().unwrap(), document);
    }
}

#[test]
fn a_redirect_with_a_wrong_state_or_issuer_is_refused_before_its_code_or_error_is_used() {
    type Tamper = fn(String) -> String;
    let cases: [(Tamper, &str); 3] = [
        (|url| url.replace("state=", "state=forged"), "forged"),
        (
            |url| url + "&iss=https://evil.example&error=call-this-number",
            "evil.example",
        ),
        (|url| url.replace("state=", "other="), "no `state`"),
    ];
    for (tamper, named) in cases {
        let mut world = World::person();
        world.redirect = tamper;
        assert!(
            !assert_fails!(world.refusal(), Unauthorized, named)
                .to_string()
                .contains("call-this-number")
        );
        assert!(world.authority.grants.is_empty());
    }
}

#[test]
fn an_endpoint_that_is_insecure_or_private_is_refused_before_anything_is_sent() {
    let unsafe_places = [
        "http://login.example/x",
        "file:///x",
        "http://127.0.0.1/x",
        "https://localhost./x",
        "https://0x7f.1/x",
        "https://10.0.0.1/x",
        "https://169.254.0.1/x",
        "https://[::ffff:192.168.0.1]/x",
        "https://[fd00::1]/x",
        "https://db.internal/x",
    ];
    for place in unsafe_places {
        for member in [
            "authorization_servers",
            "authorization_endpoint",
            "token_endpoint",
            "registration_endpoint",
        ] {
            let mut world = World::person();
            match member {
                "authorization_servers" => {
                    world.document(RESOURCE_DOCUMENT)[member] = json!([place])
                }
                _ => world.document(ISSUER_DOCUMENT)[member] = place.into(),
            }
            assert_fails!(
                world.refusal(),
                Unauthorized,
                "refused",
                "/x",
                "/.well-known/"
            );
            assert!(
                world.pages.is_empty() && !world.visited.iter().any(|url| url.ends_with("/x")),
                "{place} as {member}"
            );
        }
    }
}

#[test]
fn a_server_without_pkce_is_refused() {
    let mut world = World::person();
    world.document(ISSUER_DOCUMENT)["code_challenge_methods_supported"] = json!(["plain"]);
    assert_fails!(world.refusal(), Unauthorized, "PKCE");
}

#[test]
fn a_machines_secret_goes_to_one_issuer_only() {
    let mut world = World::new(
        OAuth::client_credentials("robot")
            .client_secret("hunter2")
            .dpop(SigningKey::generate().unwrap()),
    );
    world.run();
    world.time.store(3540, SeqCst);
    world.call().unwrap();
    assert_eq!(
        (world.authority.grant_types(), &world.stored),
        (vec!["client_credentials"; 2], &None)
    );
    world.authority = Authority::new(ORIGIN, "https://other.example");
    assert_fails!(world.call(), Unauthorized, "other.example", ISSUER);
    assert!(
        !world
            .visited
            .iter()
            .any(|url| url.contains("other.example"))
    );
}

#[test]
fn a_rotated_token_that_cannot_be_saved_is_still_the_one_that_is_used() {
    let mut world = World::signed_in();
    // The disk fills between the proof that it can be written and the save.
    world.saves_left = 1;
    for hour in 1..4 {
        world.time.store(3600 * hour, SeqCst);
        world.call().unwrap();
    }
    assert_eq!((world.pages.len(), world.authority.grants.len()), (1, 4));
}

#[test]
fn a_sign_in_after_the_server_has_forgotten_everything_registers_anew() {
    let mut world = World::signed_in();
    (world.authority.access, world.authority.refresh) = (None, None);
    world.call().unwrap();
    assert!(world.pages[1].contains("client_id=client-2"));
}

#[test]
fn cancelling_the_call_that_a_person_is_asked_for_frees_the_others() {
    let mut world = World::signed_in();
    (world.wanted_scope, world.dawdle) = (|_| Some("write".into()), u64::MAX);
    let call = world.script.start(Request::call_tool("echo", ()));
    world.run();
    let other = world.script.start(Request::ping());
    world.script.wait(300_000);
    world.script.machine.cancel(world.script.now, call);
    world.run();
    assert!(world.script.events().done(other).is_ok());
}

#[test]
fn the_id_goes_beside_basic_only_if_the_server_insists() {
    let mut world = World::new(OAuth::client_credentials("robot").client_secret("hunter2"));
    world.authority.outage = Some((
        401,
        String::new(),
        json!({"error": "invalid_client"}).to_string(),
    ));
    assert_fails!(world.refusal(), Unauthorized, "invalid_client");
    assert_eq!(
        world
            .authority
            .grants
            .iter()
            .map(|form| form.contains_key("client_id"))
            .collect::<Vec<_>>(),
        [false, true]
    );
}
