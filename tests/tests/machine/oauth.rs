//! The sign-in on the pure machine. No socket is opened, whatever a document names.

use crate::http_script::*;
use crate::script::*;
use sansmcp::auth::{Environment, OAuth, SigningKey};
use sansmcp::machine::http::{Chore, Endpoint};
use sansmcp::machine::{Config, Request};
use sansmcp::{Result, json};
use sansmcp_tests::assert_fails;
use sansmcp_tests::authority::{Authority, consent};
use serde_json::Value;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

const ORIGIN: &str = "https://shop.example";
const ISSUER: &str = "https://login.example";
const RESOURCE_DOCUMENT: &str = "https://shop.example/.well-known/oauth-protected-resource";
const ISSUER_DOCUMENT: &str = "https://login.example/.well-known/oauth-authorization-server";

/// This text is what users have stored, so it must open in every release.
const VERSION_1: &str = r#"{"version":1,"server":"https://shop.example/mcp","clients":[{"issuer":"https://login.example","client_id":"client-1","token_endpoint_auth_method":"none","redirect_uri":"http://127.0.0.1:1/callback","dynamic":true}],"tokens":{"issuer":"https://login.example","client_id":"client-1","resource":"https://shop.example","token_endpoint":"https://login.example/token","access_token":"access-1","token_type":"Bearer","refresh_token":"refresh-1","renew_at":3540,"scopes":["read"]}}"#;

struct Simulated(Arc<AtomicU64>, fastrand::Rng);

impl Environment for Simulated {
    fn unix_time(&mut self) -> u64 {
        self.0.load(SeqCst)
    }

    fn fill_random(&mut self, bytes: &mut [u8]) -> Result<()> {
        self.1.fill(bytes);
        Ok(())
    }
}

struct World {
    script: HttpScript,
    authority: Authority,
    time: Arc<AtomicU64>,
    stored: Option<String>,
    /// Every URL that was requested, and every page that was opened.
    visited: Vec<String>,
    pages: Vec<String>,
    /// The person takes this many milliseconds, and comes back to the URL that this makes.
    dawdle: u64,
    redirect: fn(String) -> String,
    wanted_scope: fn(usize) -> Option<String>,
    disk_is_full: bool,
}

impl World {
    fn new(oauth: OAuth) -> Self {
        let time = Arc::<AtomicU64>::default();
        let endpoint = Endpoint::new(URL)
            .unwrap()
            .header("x-key", "for-the-shop")
            .unwrap();
        let script = HttpScript::at(
            endpoint
                .oauth(oauth, Simulated(time.clone(), fastrand::Rng::with_seed(1)))
                .unwrap(),
            Config::default(),
        );
        let authority = Authority::new(ORIGIN, ISSUER);
        Self {
            script,
            authority,
            time,
            stored: None,
            visited: vec![],
            pages: vec![],
            dawdle: 0,
            redirect: |url| url,
            wanted_scope: |_| None,
            disk_is_full: false,
        }
    }

    fn person() -> Self {
        Self::new(OAuth::person("Test"))
    }

    fn signed_in() -> Self {
        let mut world = Self::person();
        world.run();
        world
    }

    fn document(&mut self, url: &str) -> &mut Value {
        self.authority.documents.get_mut(url).unwrap()
    }

    /// Serves until the machine wants nothing more. Fails if that closed it.
    fn run(&mut self) -> Option<sansmcp::Error> {
        for _ in 0..200 {
            if let Some((id, chore)) = self.script.collect().chores.pop_front() {
                let outcome = match chore {
                    Chore::Save { .. } if self.disk_is_full => {
                        Err(sansmcp::Error::new(sansmcp::ErrorKind::Transport, "full"))
                    }
                    Chore::Browse { .. } if self.dawdle == u64::MAX => continue,
                    _ => Ok(self.perform(chore)),
                };
                self.script
                    .machine
                    .handle_chore(self.script.now, id, outcome);
            } else if let Some(sent) = self.script.requests.pop_front() {
                self.serve(&sent);
            } else {
                return self.script.events().closed().and_then(Result::err);
            }
        }
        panic!("the sign-in never ends");
    }

    fn perform(&mut self, chore: Chore) -> Option<String> {
        match chore {
            Chore::Load { .. } => self.stored.clone(),
            Chore::Save { document, .. } => self.stored.replace(document),
            Chore::Listen { .. } => Some("http://127.0.0.1:1/callback".into()),
            Chore::Browse { url, .. } => {
                self.script.wait(self.dawdle);
                self.pages.push(url.clone());
                Some((self.redirect)(consent(&url)))
            }
            _ => None,
        }
    }

    fn serve(&mut self, sent: &Sent) {
        let url = sent.request.uri().to_string();
        assert!(
            url == URL
                || (sent.header("x-key").is_empty()
                    && !sent.header("authorization").contains("access-")),
            "{url} got a secret"
        );
        self.visited.push(url.clone());
        let denial =
            (self.wanted_scope)(self.pages.len()).filter(|_| sent.body["method"] == "tools/call");
        let denial = denial.map(|scope| {
            (
                403,
                format!("www-authenticate: Bearer error=insufficient_scope, scope={scope}"),
                String::new(),
            )
        });
        let result = if sent.body["method"] == "tools/call" {
            text("hi")
        } else {
            discovered(&[MODERN])
        };
        let answer = self
            .authority
            .answer(&url, sent.header("authorization"), sent.request.body())
            .or(denial);
        let (status, headers, body) =
            answer.unwrap_or((200, String::new(), response(&sent.body, result)));
        self.script.reply(sent, status, &headers, &body);
    }

    fn call(&mut self) -> Result<()> {
        let call = self.script.start(Request::call_tool("echo", ()));
        self.run();
        self.script.events().done(call).map(drop)
    }

    fn refusal(&mut self) -> Result<()> {
        self.run().map_or(Ok(()), Err)
    }
}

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
        ("{\"version\":1,", "no JSON"),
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
        (ISSUER_DOCUMENT, "issuer", "https://login.example/", ISSUER),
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
    world.disk_is_full = true;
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
