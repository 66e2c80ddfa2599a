//! What only HTTP has: headers for one call and from a source, the details of errors, and Unix sockets.

use super::text;
use crate::Log;
use crate::recording::Tape;
use sansmcp::model::ProtocolVersion::{V2025_11_25, V2026_07_28};
use sansmcp::server::Server;
use sansmcp::{Client, json};
use sansmcp_tests::flavors::{Flavor, Go, Handlers};
use sansmcp_tests::front::{Style, front};
use sansmcp_tests::lab::lab;
use sansmcp_tests::web::{Request, Web};
use sansmcp_tests::{assert_fails, on_every_flavor};
use std::error::Error as _;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

const KEY: &str = "sk-live-4f9a0c2e7b1d";

/// `refuses` gives the body of a 401.
fn gate(
    server: Server,
    refuses: impl Fn(&Request) -> Option<String> + Send + Sync + 'static,
) -> Web {
    let serve = front(server, Style::Json);
    Web::new(move |request, responder| match refuses(request) {
        Some(body) => responder.send(401, "WWW-Authenticate: Bearer realm=\"acme\"\r\n", &body),
        None => serve(request, responder),
    })
}

async fn a_calls_headers_go_with_it_alone_and_show_nowhere<F: Flavor>() {
    for version in [V2025_11_25, V2026_07_28] {
        let (seen, tape) = (Log::new(), Tape::default());
        let sink = seen.sink();
        let web = gate(lab().versions([version]), move |request| {
            if request.json()["method"] == "tools/call" {
                sink(format!(
                    "{}, {}",
                    request.header("x-tenant"),
                    request.header("x-api-key")
                ));
            }
            (request.header("x-tenant") == "gone")
                .then(|| format!("{} is revoked", request.header("x-api-key")))
        });
        let builder = Client::<F>::builder(web.url()).header("x-tenant", "acme");
        let client = builder.record(tape.recorder()).go().await.unwrap();
        let call = |tenant| {
            client
                .call_tool("echo", json!({"text": KEY}))
                .header("X-Tenant", tenant)
                .header("x-api-key", KEY)
        };
        call("other").go().await.unwrap();
        text(&client, "echo", json!({})).await;
        assert_eq!(seen.take(), [format!("other, {KEY}"), "acme, ".into()]);

        let refused = assert_fails!(call("gone").go().await, Unauthorized, "*** is revoked");
        assert_eq!(
            (refused.http_status(), refused.www_authenticate()),
            (Some(401), Some(r#"Bearer realm="acme""#))
        );
        assert!(
            !assert_fails!(
                call("a\r\nb: c").go().await,
                InvalidInput,
                "control character"
            )
            .may_have_run()
        );
        F::close(&client).await.unwrap();
        assert!(tape.text().contains("echo") && !tape.text().contains(KEY));
    }
}

async fn a_source_of_headers_is_asked_again_after_a_401<F: Flavor>() {
    for version in [V2025_11_25, V2026_07_28] {
        let good = Arc::new(Mutex::new("first"));
        let (wanted, known, asked) = (good.clone(), good.clone(), Log::new());
        let ask = asked.sink();
        let web = gate(lab().versions([version]), move |request| {
            (request.header("x-key") != *wanted.lock().unwrap()).then(String::new)
        });
        let handlers = Handlers::<F>::default().header_source(move |refused| {
            ask(refused);
            match *known.lock().unwrap() {
                "locked" => Err(io::Error::from(io::ErrorKind::PermissionDenied).into()),
                "unknown" => Ok(vec![]),
                key => Ok(vec![("x-key".into(), key.into())]),
            }
        });
        let client = handlers
            .connect(Client::builder(web.url()).header("x-key", "fixed"))
            .await
            .unwrap();
        *good.lock().unwrap() = "second";
        assert_eq!(text(&client, "echo", json!({"text": "hi"})).await, "hi");
        assert_eq!(asked.take(), [false, true]);

        *good.lock().unwrap() = "unknown";
        assert_fails!(client.ping().go().await, Unauthorized, "401");
        assert_eq!(asked.take(), [true]);
        *good.lock().unwrap() = "locked";
        let error = assert_fails!(
            client.ping().go().await,
            Unauthorized,
            "cannot get the headers"
        );
        assert!(error.source().unwrap().is::<io::Error>() && error.www_authenticate().is_some());
    }
}

async fn the_cache_never_crosses_identities<F: Flavor>() {
    let readers = Log::new();
    let sink = readers.sink();
    let web = gate(lab().ttl(Duration::from_secs(3600)), move |request| {
        if request.json()["method"] == "resources/read" {
            sink(request.header("x-user").to_owned());
        }
        None
    });
    let client = Client::<F>::builder(web.url()).go().await.unwrap();
    for user in ["ada", "", "", "bob"] {
        let read = client.read_resource("lab://blob");
        let read = if user.is_empty() {
            read
        } else {
            read.header("x-user", user)
        };
        read.go().await.unwrap();
    }
    assert_eq!(readers.take(), ["ada", "", "bob"]);
}

async fn a_request_of_an_extension_has_its_name_in_a_header<F: Flavor>() {
    let names = Log::new();
    let sink = names.sink();
    let web = gate(lab(), move |request| {
        sink(format!(
            "{} {}",
            request.header("mcp-method"),
            request.header("mcp-name")
        ));
        None
    });
    let client = Client::<F>::builder(web.url()).go().await.unwrap();
    let poll = |key| {
        client
            .request::<serde_json::Value>("events/poll", json!({"name": "sold", "limit": 1}))
            .named_by(key)
    };
    assert_fails!(poll("name").go().await, Rpc);
    assert_fails!(poll("limit").go().await, InvalidInput, "`limit`");
    assert_eq!(names.take(), ["server/discover ", "events/poll sold"]);
}

async fn an_error_has_its_source<F: Flavor>() {
    let kind_in = |error: sansmcp::Error| {
        let mut chain = std::iter::successors(error.source(), |source| (*source).source());
        chain
            .find_map(|source| source.downcast_ref::<io::Error>())
            .map(io::Error::kind)
    };
    let missing = Client::<F>::builder(sansmcp::Command::new("./no-such-server"))
        .go()
        .await;
    assert_eq!(kind_in(missing.unwrap_err()), Some(io::ErrorKind::NotFound));
    let closed = std::net::TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    let refused = Client::<F>::builder(format!("http://{closed}/mcp"))
        .go()
        .await;
    assert_eq!(
        kind_in(refused.unwrap_err()),
        Some(io::ErrorKind::ConnectionRefused)
    );
}

on_every_flavor!(
    a_calls_headers_go_with_it_alone_and_show_nowhere,
    a_source_of_headers_is_asked_again_after_a_401,
    the_cache_never_crosses_identities,
    a_request_of_an_extension_has_its_name_in_a_header,
    an_error_has_its_source,
);

#[cfg(unix)]
mod unix_socket {
    use super::*;
    use crate::contract::{cancels_in_the_server, tour};
    use sansmcp::hosted::Hosted;
    use sansmcp_tests::host::{Reqwest, on_a_tokio_thread};
    use sansmcp_tests::on_built_in_runtimes;

    const URL: &str = "http://shop.invalid/mcp";

    async fn reaches_its_server_past_any_proxy<F: Flavor>() {
        let (web, dir) = (
            Web::new(front(lab(), Style::Events)),
            tempfile::tempdir().unwrap(),
        );
        let builder = || {
            Client::<F>::builder(URL)
                .proxy("http://127.0.0.1:1")
                .unix_socket(dir.path().join("shop.sock"))
        };
        assert_fails!(builder().go().await, Transport, "shop.sock");
        web.also_at(&dir.path().join("shop.sock"));
        let client = builder().go().await.unwrap();
        tour(&client).await;
        cancels_in_the_server(&client).await;
    }

    on_built_in_runtimes!(reaches_its_server_past_any_proxy);

    #[test]
    fn a_hosted_client_sets_it_on_its_own_http_client() {
        let (web, dir) = (
            Web::new(front(lab(), Style::Events)),
            tempfile::tempdir().unwrap(),
        );
        let path = dir.path().join("shop.sock");
        web.also_at(&path);
        let misplaced = Client::<Hosted>::builder(URL).unix_socket(&path);
        assert_fails!(
            smol::block_on(misplaced.go()),
            InvalidInput,
            "`unix_socket`"
        );
        let client = on_a_tokio_thread(move || {
            let http = Reqwest(
                reqwest::Client::builder()
                    .unix_socket(path)
                    .build()
                    .unwrap(),
            );
            Client::<Hosted>::builder(URL)
                .timer(tokio::time::sleep)
                .http(http)
                .build()
        });
        let client = client.unwrap();
        smol::block_on(async {
            client.connected().await.unwrap();
            tour(&client).await;
        });
    }
}
