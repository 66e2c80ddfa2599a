//! The sign-in at providers that bend the specification, and the guards that hold all the same.

use crate::http_script::{Sent, URL};
use crate::oauth_world::*;
use sansmcp::auth::{OAuth, Remedy};
use sansmcp::json;
use sansmcp::machine::Request;
use sansmcp_tests::assert_fails;
use sansmcp_tests::authority::{Authority, Response};
use serde_json::Value;
use std::sync::atomic::Ordering::SeqCst;

const TENANTS: &str = "https://login.example/{tenantid}";
const PKCE: &str = "code_challenge_methods_supported";

/// This text is what users have stored, so it must open in every release.
const WITH_OPTIONS: &str = r#"{"version":1,"server":"https://shop.example/mcp","clients":[{"issuer":"https://login.example","client_id":"app","token_endpoint_auth_method":"none","redirect_uri":"http://localhost:7/done","options":{"scopes":["read"],"redirect_uri":"http://localhost:7/done","auth_params":["prompt=consent"],"accept_issuer":"https://login.example/{tenantid}","assume_pkce":true,"without_resource":true}}],"tokens":{"issuer":"https://login.example","client_id":"app","resource":"https://shop.example","token_endpoint":"https://login.example/token","access_token":"access-1","token_type":"Bearer","refresh_token":"refresh-1","renew_at":3540,"scopes":["read"]}}"#;

fn person() -> OAuth {
    OAuth::person("Test")
}

fn has(sent: &Sent, text: &str) -> bool {
    String::from_utf8_lossy(sent.request.body()).contains(text)
}

fn refusal(code: &str, description: &str) -> Option<Response> {
    let body = json!({"error": code, "error_description": description});
    Some((400, String::new(), body.to_string()))
}

fn like_entra(oauth: OAuth) -> World {
    let mut world = World::new(oauth);
    let metadata = world.document(ISSUER_DOCUMENT);
    (metadata["issuer"], metadata[PKCE]) = (TENANTS.into(), Value::Null);
    metadata["registration_endpoint"] = Value::Null;
    world.quirk =
        |sent| refusal("invalid_request", "No 'resource' here").filter(|_| has(sent, "resource="));
    world
}

#[test]
fn each_obstacle_is_refused_with_its_option_and_no_option_accepts_another() {
    let words = [
        "--client-id",
        "--accept-issuer",
        "--assume-pkce",
        "OAuth::assume_pkce",
    ];
    let error = assert_fails!(like_entra(person()).refusal(), Unauthorized);
    assert!(
        words.iter().all(|word| error.to_string().contains(word)),
        "{error}"
    );
    let misnamed = Remedy::AcceptIssuer(TENANTS.into());
    let app = || person().client_id("app");
    for (oauth, lacking) in [
        (
            person().accept_issuer(TENANTS).assume_pkce(),
            Remedy::ClientId,
        ),
        (app().assume_pkce(), misnamed.clone()),
        (
            app()
                .assume_pkce()
                .accept_issuer("https://login.example/other"),
            misnamed,
        ),
        (app().accept_issuer(TENANTS), Remedy::AssumePkce),
        (
            app().accept_issuer(TENANTS).assume_pkce(),
            Remedy::WithoutResource,
        ),
    ] {
        assert_eq!(
            assert_fails!(like_entra(oauth).refusal(), Unauthorized).remedies(),
            [lacking]
        );
    }
    let mut world = World::new(person().assume_pkce());
    world.document(ISSUER_DOCUMENT)[PKCE] = json!(["plain"]);
    assert_eq!(
        assert_fails!(world.refusal(), Unauthorized, "S256").remedies(),
        []
    );
}

#[test]
fn options_are_stored_and_serve_a_refresh_and_the_next_sign_in_at_that_issuer_alone() {
    let given = person()
        .client_id("app")
        .scope("read")
        .redirect_uri("http://localhost:7/done");
    let given = given.auth_param("prompt", "consent").accept_issuer(TENANTS);
    let mut world = like_entra(given.assume_pkce().without_resource());
    world.refusal().unwrap();
    assert_eq!(world.stored.as_deref(), Some(WITH_OPTIONS));
    assert!(world.pages[0].contains("code_challenge=") && !world.pages[0].contains("resource="));

    let mut world = world.next_run(person());
    world.authority.access = None;
    world.refusal().unwrap();
    (world.authority.access, world.authority.refresh) = (None, None);
    world.call().unwrap();
    let [page] = &world.pages[..] else {
        panic!("{:?}", world.pages)
    };
    assert!(
        page.contains("client_id=app&redirect_uri=http%3A%2F%2Flocalhost%3A7%2Fdone")
            && page.ends_with("prompt=consent")
    );

    world.authority = Authority::new(ORIGIN, "https://other.example");
    world.document("https://other.example/.well-known/oauth-authorization-server")[PKCE] =
        Value::Null;
    assert_eq!(
        assert_fails!(world.call(), Unauthorized).remedies(),
        [Remedy::AssumePkce]
    );
}

#[test]
fn an_issuer_that_takes_anothers_name_gets_none_of_its_tokens() {
    let mut world = World::signed_in().next_run(person().accept_issuer(ISSUER).unattended());
    world.authority = Authority::new(ORIGIN, "https://other.example");
    world.document("https://other.example/.well-known/oauth-authorization-server")["issuer"] =
        ISSUER.into();
    assert_fails!(world.refusal(), Unauthorized, "has to sign in");
    assert!(world.authority.grants.is_empty());
}

#[test]
fn a_bare_origin_matches_with_its_slash_but_iss_is_exact() {
    for (listed, named) in [
        ("https://login.example/", ISSUER),
        (ISSUER, "https://login.example/"),
    ] {
        let with_slash = |redirect| {
            let mut world = World::new(person().issuer(ISSUER));
            world.document(RESOURCE_DOCUMENT)["authorization_servers"] = json!([listed]);
            world.document(ISSUER_DOCUMENT)["issuer"] = named.into();
            world.redirect = redirect;
            world.refusal().is_ok()
        };
        assert_eq!(
            with_slash(|url| url + "&iss=https://login.example"),
            named == ISSUER
        );
        assert_eq!(
            with_slash(|url| url + "&iss=https://login.example/"),
            named != ISSUER
        );
    }
}

#[test]
fn the_next_issuer_is_tried_when_one_is_unusable_and_is_then_kept() {
    const FIRST: &str = "https://first.example";
    let flaws = [
        ("issuer", json!("https://else.example")),
        (PKCE, Value::Null),
        ("authorization_endpoint", Value::Null),
        ("token_endpoint", json!("http://first.example/token")),
        ("registration_endpoint", Value::Null),
        (
            "registration_endpoint",
            json!("https://first.example/closed"),
        ),
    ];
    for (member, flaw) in flaws {
        let (mut world, first) = (
            World::person(),
            format!("{FIRST}/.well-known/oauth-authorization-server"),
        );
        let sound = Authority::new(ORIGIN, FIRST).documents[&first].clone();
        world
            .authority
            .documents
            .insert(first.clone(), sound.clone());
        world.document(&first)[member] = flaw;
        world.document(RESOURCE_DOCUMENT)["authorization_servers"] =
            json!(["https://10.0.0.1", FIRST, ISSUER]);
        world.refusal().unwrap();
        assert!(world.pages[0].starts_with(ISSUER), "{member}");

        (*world.document(&first), world.authority.access) = (sound, None);
        world.call().unwrap();
        assert_eq!(
            world.authority.grant_types(),
            ["authorization_code", "refresh_token"]
        );
    }
}

#[test]
fn an_eager_client_signs_in_unasked_if_there_is_a_way() {
    let mut world = World::new(person().eager());
    world.refusal().unwrap();
    assert_eq!(
        world.visited.iter().position(|url| url == URL),
        Some(world.visited.len() - 1)
    );
    assert_eq!(world.stored.as_deref(), Some(VERSION_1));

    let mut world = World::new(person().eager().unattended());
    world.authority.documents.clear();
    world.run();
    assert!(world.stored.is_none() && world.visited.contains(&URL.into()));
}

#[test]
fn a_refresh_is_tried_each_way_and_the_way_that_worked_comes_first() {
    fn is_bare_refresh(sent: &Sent) -> bool {
        has(sent, "refresh_token=") && !has(sent, "scope=read")
    }
    let quirks: [fn(&Sent) -> Option<Response>; 2] = [
        |sent| refusal("invalid_request", "").filter(|_| is_bare_refresh(sent)),
        |sent| {
            is_bare_refresh(sent)
                .then(|| (200, String::new(), r#"{"access_token":"useless"}"#.into()))
        },
    ];
    for quirk in quirks {
        let mut world = World::signed_in().next_run(person().unattended());
        (world.quirk, world.authority.access) = (quirk, None);
        world.refusal().unwrap();
        let mut world = world.next_run(person().unattended());
        world.time.store(1 << 20, SeqCst);
        world.refusal().unwrap();
        assert_eq!(world.visited, ["https://login.example/token", URL]);
    }
}

#[test]
fn a_scope_that_a_refresh_dropped_is_asked_for_by_name() {
    let mut world = World::signed_in();
    world.quirk = |sent| {
        let challenge = "www-authenticate: Bearer error=insufficient_scope, scope=read";
        (sent.header("authorization") == "Bearer access-2")
            .then(|| (403, challenge.into(), String::new()))
    };
    world.authority.access = None;
    world.call().unwrap();
    assert_eq!(
        (&*world.authority.grants[2]["scope"], world.pages.len()),
        ("read", 1)
    );
}

#[test]
fn a_secret_goes_the_other_way_only_if_that_is_listed_and_is_never_stored() {
    let run = |listed: Value| {
        let mut world = World::new(person().client_id("app").client_secret("hunter2"));
        world.document(ISSUER_DOCUMENT)["token_endpoint_auth_methods_supported"] = listed;
        world.quirk = |sent| {
            refusal("invalid_client", "")
                .filter(|_| sent.header("authorization").starts_with("Basic"))
        };
        world.refusal().map(|()| world)
    };
    assert_fails!(
        run(json!(["client_secret_basic"])).map(drop),
        Unauthorized,
        "invalid_client"
    );
    let mut world = run(json!(["client_secret_basic", "client_secret_post"])).unwrap();
    assert!(!world.stored.as_ref().unwrap().contains("hunter2"));

    world.authority.access = None;
    let mut world = world.next_run(person().client_secret("for another provider"));
    assert_fails!(world.refusal(), Unauthorized, "SANSMCP_CLIENT_SECRET");
    let mut world = world.next_run(person().client_secret("hunter2"));
    world.refusal().unwrap();
    assert_eq!(
        world
            .visited
            .iter()
            .filter(|url| url.ends_with("/token"))
            .count(),
        1
    );
    assert_eq!(
        world.authority.grant_types(),
        ["authorization_code", "refresh_token"]
    );
}

#[test]
fn a_post_follows_307_and_308_within_its_origin_and_nothing_else() {
    for member in ["token_endpoint", "registration_endpoint"] {
        let path = if member == "token_endpoint" {
            "/token"
        } else {
            "/register"
        };
        for (status, to, outcome) in [
            (307, path.to_owned(), Ok(())),
            (308, format!("{ISSUER}{path}"), Ok(())),
            (302, path.to_owned(), Err("302")),
            (307, format!("{ORIGIN}{path}"), Err("not the origin")),
            (
                307,
                format!("https://login.example:8443{path}"),
                Err("not the origin"),
            ),
            (307, "?307=".into(), Err("too many redirects")),
        ] {
            let mut world = World::person();
            world.document(ISSUER_DOCUMENT)[member] = format!("{ISSUER}/old?{status}={to}").into();
            world.quirk = |sent| {
                let (status, to) = sent.request.uri().query()?.split_once('=')?;
                Some((
                    status.parse().ok()?,
                    format!("location: {}", if to.is_empty() { "?307=" } else { to }),
                    String::new(),
                ))
            };
            match outcome {
                Ok(()) => world.refusal().unwrap(),
                Err(why) => {
                    assert_fails!(world.refusal(), Unauthorized, why);
                    let last = world.visited.last().unwrap();
                    assert!(last.starts_with("https://login.example/old?"), "{last}");
                }
            }
        }
    }
}

#[test]
fn a_configured_header_goes_to_a_provider_at_the_servers_origin_and_is_not_shown() {
    let mut world = World::person();
    world.authority = Authority::new(ORIGIN, ORIGIN);
    world.quirk =
        |sent| refusal("invalid_grant", sent.header("x-key")).filter(|_| has(sent, "code="));
    assert_fails!(world.refusal(), Unauthorized, "invalid_grant: ***");
}

#[test]
fn an_error_has_all_that_a_sign_in_by_itself_would_not_find() {
    let mut world = World::signed_in().next_run(person().unattended());
    let document = world.document(RESOURCE_DOCUMENT).clone();
    world
        .authority
        .documents
        .insert(format!("{ORIGIN}/about"), document);
    world.quirk = |sent| {
        let challenge = r#"www-authenticate: Bearer error=insufficient_scope, scope="write a'b", resource_metadata=/about"#;
        has(sent, "tools/call").then(|| (403, challenge.into(), String::new()))
    };
    let expected = [
        Remedy::SignIn,
        Remedy::ResourceMetadata(format!("{ORIGIN}/about")),
        Remedy::Scope("read".into()),
        Remedy::Scope("write".into()),
    ];
    assert_eq!(
        assert_fails!(world.call(), Unauthorized).remedies(),
        expected
    );
}

#[test]
fn a_missing_scope_is_a_remedy_even_if_the_resource_lists_it() {
    let mut world = World::signed_in().next_run(person().unattended());
    world.document(RESOURCE_DOCUMENT)["scopes_supported"] = json!(["read", "write"]);
    world.quirk = |sent| {
        let challenge = r#"www-authenticate: Bearer error=insufficient_scope, scope="write""#;
        has(sent, "tools/call").then(|| (403, challenge.into(), String::new()))
    };
    let error = assert_fails!(world.call(), Unauthorized, "lacks a scope");
    assert!(error.remedies().contains(&Remedy::Scope("write".into())));
}

#[test]
fn a_server_without_oauth_is_named_as_one_and_quoted() {
    for oauth in [person().unattended(), person()] {
        let mut world = World::new(oauth);
        world.quirk = |sent| match sent.request.uri() == URL {
            true => Some((401, String::new(), "wrong X-Key".into())),
            false => Some((404, String::new(), String::new())),
        };
        let error = assert_fails!(world.refusal(), Unauthorized, "--header", "wrong X-Key");
        assert_eq!(error.remedies(), []);
    }
    let mut world = World::new(person());
    world.quirk = |_| Some((401, "www-authenticate: Bearer".into(), String::new()));
    assert_fails!(world.refusal(), Unauthorized, "--header");
    let mut world = World::new(person().unattended());
    world.quirk = |sent| (sent.request.uri() != URL).then(|| (404, String::new(), String::new()));
    assert_eq!(
        assert_fails!(world.refusal(), Unauthorized, "--header").remedies(),
        []
    );
}

#[test]
fn a_refused_client_without_a_secret_is_told_how_to_give_one() {
    let mut world = World::new(person().client_id("app"));
    world.quirk = |sent| refusal("invalid_client", "").filter(|_| has(sent, "code="));
    assert_fails!(world.refusal(), Unauthorized, "SANSMCP_CLIENT_SECRET");
}

#[test]
fn a_refresh_token_is_not_spent_while_its_successor_could_not_be_stored() {
    let mut world = World::signed_in();
    world.saves_left = 0;
    world.time.store(3540, SeqCst);
    world.call().unwrap();
    world.authority.access = None;
    assert_eq!(
        assert_fails!(world.call(), Unauthorized, "not refreshed", "full").remedies(),
        []
    );
    world.saves_left = 2;
    world.call().unwrap();
    assert_eq!(
        world.authority.grant_types(),
        ["authorization_code", "refresh_token"]
    );
}

#[test]
fn closing_waits_for_a_refresh_but_not_for_ever() {
    for (delay, is_stored) in [(9_000, true), (10_000, false)] {
        let mut world = World::signed_in();
        (world.authority.access, world.is_slow) = (None, true);
        world.script.start(Request::ping());
        world.run();
        world.script.machine.close(world.script.now);
        world.script.wait(delay);
        assert_eq!(world.script.events().closed().is_none(), is_stored);
        let refresh = world.withheld.pop().unwrap();
        world.serve(&refresh);
        world.run();
        assert_eq!(world.stored.unwrap().contains("refresh-2"), is_stored);
    }
}
