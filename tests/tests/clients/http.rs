//! ureq, the smol client's HTTP, and a host's. What statuses and headers mean is tested on the pure machine.

use crate::Log;
use crate::contract::text;
use sansmcp::{Client, json};
use sansmcp_tests::flavors::{Flavor, Go, Handlers};
use sansmcp_tests::front::{Style, front};
use sansmcp_tests::lab::lab;
use sansmcp_tests::web::{Ca, Request, Responder, Web};
use sansmcp_tests::{assert_fails, eventually, on_built_in_runtimes, on_every_flavor};
use std::io::{self, Read};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

/// A modern server that answers a tool call by `answer`, which is given the response's JSON.
fn canned(
    answer: impl Fn(&str, &mut Responder<'_>) -> io::Result<()> + Send + Sync + 'static,
) -> Web {
    let lab = front(lab(), Style::Json);
    Web::new(move |request, responder| {
        match request.json() {
        call if call["method"] == "tools/call" => answer(
            &json!({"jsonrpc": "2.0", "id": call["id"], "result": {"content": [{"type": "text", "text": "hi"}]}})
                .to_string(),
            responder,
        ),
        _ => lab(request, responder),
    }
    })
}

fn hang_up(written: io::Result<()>) -> io::Result<()> {
    written.and(Err(io::ErrorKind::Other.into()))
}

async fn connect<F: Flavor>(web: &Web) -> Client<F> {
    Client::builder(web.url()).go().await.unwrap()
}

async fn a_bad_target_names_its_cause<F: Flavor>() {
    let unused = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    let refused = assert_fails!(
        Client::<F>::builder(format!("http://{unused}/mcp?key=hunter2"))
            .go()
            .await,
        Transport,
        "refused",
        &unused.to_string()
    );
    assert!(!format!("{refused:?}").contains("hunter2"));
    assert_fails!(
        Client::<F>::builder("localhost:8000").go().await,
        InvalidInput,
        "http://"
    );
    assert_fails!(
        Client::<F>::builder(format!("http://{unused}"))
            .header("X-A", "a\nb")
            .go()
            .await,
        InvalidInput,
        "X-A"
    );
    let page = Web::new(|_, responder| {
        responder.send(200, "Content-Type: text/html\r\n", "<h1>Welcome</h1>")
    });
    assert_fails!(
        Client::<F>::builder(page.url()).go().await,
        Protocol,
        "Welcome"
    );
    let babble = Web::new(|_, responder| hang_up(responder.raw("SSH-2.0-OpenSSH\r\n\r\n")));
    assert_fails!(Client::<F>::builder(babble.url()).go().await, Transport);
}

async fn one_connection_serves_call_after_call<F: Flavor>() {
    for style in [Style::Json, Style::Events] {
        let web = Web::new(front(lab(), style));
        let client = connect::<F>(&web).await;
        for _ in 0..50 {
            text(&client, "echo", json!({})).await;
        }
        // The end of a stream may be read a moment after its response has been handed over.
        assert!(
            web.accepted() <= if style == Style::Json { 1 } else { 5 },
            "{} connections",
            web.accepted()
        );
    }
}

async fn every_framing_of_a_body_is_read<F: Flavor>() {
    let framings: [fn(&str, &mut Responder<'_>) -> io::Result<()>; 5] = [
        |json, responder| hang_up(responder.raw(format!("HTTP/1.0 200 OK\r\n\r\n{json}"))),
        |json, responder| {
            responder
                .raw("HTTP/1.1 103 Early Hints\r\n\r\n")
                .and_then(|()| responder.json("", json))
        },
        |json, responder| {
            hang_up(responder.json(
                &format!("Connection: close\r\nX-Long: {}\r\n", "x".repeat(30_000)),
                json,
            ))
        },
        |json, responder| {
            responder.open_events("")?;
            format!("data: {json}\n\n")
                .split_inclusive(|_| true)
                .chain([""])
                .try_for_each(|piece| responder.chunk(piece))
        },
        |json, responder| {
            responder.open_events("")?;
            std::thread::sleep(Duration::from_millis(30));
            responder.chunk(&format!("data: {json}\n\n"))
        },
    ];
    for framing in framings {
        let web = canned(framing);
        let client = connect::<F>(&web).await;
        for _ in 0..3 {
            assert_eq!(text(&client, "any", json!({})).await, "hi");
        }
    }
}

async fn a_broken_response_fails_the_call_and_the_tool_is_not_run_again<F: Flavor>() {
    let breakages: [fn(&str, &mut Responder<'_>) -> io::Result<()>; 4] = [
        |_, _| hang_up(Ok(())),
        |json, responder| {
            hang_up(responder.raw(format!(
                "HTTP/1.1 200 OK\r\nContent-Length: 9999\r\n\r\n{}",
                &json[..20]
            )))
        },
        |_, responder| {
            responder
                .open_events("")
                .and_then(|()| responder.raw("not a chunk\r\n"))
        },
        |_, responder| {
            responder
                .raw("HTTP/1.1 200 OK\r\nX-Endless: ")
                .and_then(|()| {
                    loop {
                        responder.raw([b'x'; 4096])?
                    }
                })
        },
    ];
    for breakage in breakages {
        let calls = Log::new();
        let sink = calls.sink();
        let web = canned(move |json, responder| {
            sink(());
            breakage(json, responder)
        });
        assert!(
            assert_fails!(
                connect::<F>(&web).await.call_tool("any", ()).go().await,
                Transport
            )
            .may_have_run()
        );
        assert_eq!(calls.count(), 1);
    }
}

async fn a_timeout_closes_the_connection_at_any_stage<F: Flavor>() {
    let stalls: [fn(&str, &mut Responder<'_>) -> io::Result<()>; 3] = [
        |_, _| Ok(()),
        |_, responder| responder.open_events(""),
        // Faster than the client reads, so that the server is blocked in a write when time is up.
        |_, responder| {
            let flood = ": still here\n\n".repeat(10_000);
            responder.open_events("").and_then(|()| {
                loop {
                    responder.chunk(&flood)?
                }
            })
        },
    ];
    for stall in stalls {
        let web = canned(stall);
        let client = connect::<F>(&web).await;
        assert_fails!(
            client
                .call_tool("any", ())
                .timeout(Duration::from_millis(100))
                .go()
                .await,
            Timeout
        );
        eventually("the connection is closed", || web.open_connections() == 0);
    }
}

async fn a_kept_connection_that_the_server_closed_costs_no_call<F: Flavor>() {
    let web = Web::new(front(lab(), Style::Json));
    let client = connect::<F>(&web).await;
    web.hang_up();
    // On Windows the server's own thread does not notice until the client closes too.
    #[cfg(unix)]
    eventually("it is closed", || web.open_connections() == 0);
    assert_eq!(text(&client, "echo", json!({"text": "hi"})).await, "hi");
}

async fn headers_and_tokens_are_sent_and_a_refused_token_is_replaced<F: Flavor>() {
    let lab = front(lab(), Style::Json);
    let web = Web::new(move |request, responder| {
        match [request.header("authorization"), request.header("x-shop")] {
            ["Bearer fresh", "north"] => lab(request, responder),
            _ => responder.send(401, "", "who?"),
        }
    });
    let builder = || Client::<F>::builder(web.url()).header("X-Shop", "north");
    assert_fails!(
        builder().bearer("stale").go().await,
        Unauthorized,
        "401",
        "who?"
    );
    builder().bearer("fresh").go().await.unwrap();
    Handlers::default()
        .token_source(|refused| if refused { "fresh" } else { "stale" }.into())
        .connect(builder())
        .await
        .unwrap();
}

async fn tls_takes_a_private_ca_and_a_client_certificate_and_explains_failures<F: Flavor>() {
    let ca = Ca::default();
    let serve = |name, wants_certificate| {
        Web::with_tls(
            ca.server(name, wants_certificate),
            front(lab(), Style::Json),
        )
    };
    let (open, misnamed, guarded) = (
        serve("127.0.0.1", false),
        serve("other.example", false),
        serve("127.0.0.1", true),
    );
    let trusting = |web: &Web| {
        Client::<F>::builder(web.url())
            .root_certificates(format!("\u{feff}{}", ca.pem().replace('\n', "\r\n")))
    };
    assert_fails!(
        Client::<F>::builder(open.url()).go().await,
        Transport,
        "not signed by a trusted root",
        "root_certificates",
        "--cacert"
    );
    assert_fails!(trusting(&misnamed).go().await, Transport, "other.example");
    assert_fails!(
        trusting(&guarded).go().await,
        Transport,
        "client certificate"
    );

    let ((certificate, key), (_, other_key)) = (ca.issue("client"), ca.issue("other"));
    assert_fails!(
        trusting(&guarded)
            .client_certificate(certificate.pem(), other_key.serialize_pem())
            .go()
            .await,
        InvalidInput,
        "does not match"
    );
    assert_fails!(
        trusting(&guarded)
            .client_certificate(certificate.pem(), "nonsense")
            .go()
            .await,
        InvalidInput,
        "client key"
    );
    assert_fails!(
        trusting(&guarded).root_certificates("nonsense").go().await,
        InvalidInput,
        "PEM"
    );
    trusting(&guarded)
        .client_certificate(certificate.pem(), key.serialize_pem())
        .go()
        .await
        .unwrap();
}

fn tunnel(request: &Request, client: &mut Responder<'_>) -> io::Result<()> {
    let (server, near) = (TcpStream::connect(&request.target)?, client.socket);
    client.raw("HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 Established\n\n")?;
    std::thread::scope(|scope| {
        scope.spawn(|| io::copy(&mut &server, &mut &*near));
        io::copy((&mut &*near).by_ref(), &mut &server)
            .and(server.shutdown(std::net::Shutdown::Both))
    })
}

async fn a_proxy_forwards_plain_requests_and_tunnels_tls<F: Flavor>() {
    let (ca, lab_behind, seen) = (Ca::default(), front(lab(), Style::Json), Log::new());
    let (secure, sink) = (
        Web::with_tls(ca.server("127.0.0.1", false), front(lab(), Style::Json)),
        seen.sink(),
    );
    let proxy = Web::new(move |request, responder| {
        sink(format!("{} {}", request.method, request.target));
        match (request.header("proxy-authorization"), &*request.method) {
            ("Basic YTpi", "CONNECT") => tunnel(request, responder),
            ("Basic YTpi", _) => lab_behind(request, responder),
            _ => responder.send(407, "", ""),
        }
    });
    let through = |url: &str, user: &str| {
        Client::<F>::builder(url)
            .root_certificates(ca.pem())
            .proxy(&format!("http://{user}{}", proxy.address))
    };
    let plain = format!("http://{}/mcp", secure.address);
    for url in [&plain, &secure.url()] {
        assert_eq!(
            text(
                &through(url, "a:b@").go().await.unwrap(),
                "echo",
                json!({"text": "hi"})
            )
            .await,
            "hi"
        );
    }
    // The probe, the four pages of tools and the call.
    let mut expected = vec![format!("POST {plain}"); 6];
    expected.push(format!("CONNECT {}", secure.address));
    assert_eq!(seen.take(), expected);
    assert_fails!(
        through(&secure.url(), "").go().await,
        Transport,
        "proxy",
        "407"
    );
}

async fn a_connection_is_not_used_again_against_the_servers_keep_alive<F: Flavor>() {
    for (keep_alive, connections) in [("timeout=50", 1), ("timeout=0", 3)] {
        // Heads that are larger than the buffers begin.
        let (padding, headers) = (
            "p".repeat(20_000),
            format!(
                "keep-alive: {keep_alive}\r\nx-padding: {}\r\n",
                "p".repeat(20_000)
            ),
        );
        let web = Web::new(move |request, responder| {
            assert_eq!(request.header("x-padding").len(), 20_000);
            let result = json!({"supportedVersions": ["2026-07-28"], "capabilities": {}});
            responder.json(
                &headers,
                &json!({"jsonrpc": "2.0", "id": request.json()["id"], "result": result})
                    .to_string(),
            )
        });
        let client = Client::<F>::builder(web.url())
            .header("x-padding", &padding)
            .go()
            .await
            .unwrap();
        client.ping().go().await.unwrap();
        client.ping().go().await.unwrap();
        assert_eq!(web.accepted(), connections, "{keep_alive}");
    }
}

/// It answers a large request from its head alone, and reads no further.
fn refusing(
    tls: Option<std::sync::Arc<rustls::ServerConfig>>,
    status: u16,
) -> std::net::SocketAddr {
    use std::io::{BufRead, BufReader, Write};
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        let mut kept = Vec::new();
        for socket in listener.incoming().flatten() {
            let stream: Box<dyn sansmcp_tests::web::Stream> = match tls.clone() {
                Some(tls) => Box::new(rustls::StreamOwned::new(
                    rustls::ServerConnection::new(tls).unwrap(),
                    socket,
                )),
                None => Box::new(socket),
            };
            let mut stream = BufReader::new(stream);
            stream
                .by_ref()
                .lines()
                .map_while(Result::ok)
                .find(String::is_empty);
            let refusal = format!(
                "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 {status} No\r\nConnection: close\r\nContent-Length: 2\r\n\r\nno"
            );
            stream.get_mut().write_all(refusal.as_bytes()).unwrap();
            kept.push(stream);
        }
    });
    address
}

async fn a_refusal_is_heard_while_the_body_is_still_being_written<F: Flavor>() {
    let ca = Ca::default();
    let saved = sansmcp::blocking::Client::connect(lab())
        .unwrap()
        .discovery()
        .unwrap();
    for (scheme, tls, status) in [
        ("http", None, 413),
        ("https", ca.server("127.0.0.1", false), 401),
    ] {
        let builder = Client::<F>::builder(format!("{scheme}://{}", refusing(tls, status)));
        let client = builder
            .root_certificates(ca.pem())
            .discovery(saved.clone())
            .go()
            .await
            .unwrap();
        let call = client
            .request::<sansmcp::model::Json>("shop/upload", json!({"text": "a".repeat(16 << 20)}));
        assert_eq!(call.go().await.unwrap_err().http_status(), Some(status));
    }
}

async fn a_redirect_to_a_login_page_that_names_resource_metadata_is_a_challenge<F: Flavor>() {
    let lab = front(lab(), Style::Json);
    let web = Web::new(move |request, responder| {
        match request.header("authorization") {
        "Bearer fresh" => lab(request, responder),
        _ => responder.send(
            302,
            "Location: https://login.invalid/\r\nWWW-Authenticate: Bearer resource_metadata=\"https://shop.invalid/m\"\r\n",
            "",
        ),
    }
    });
    assert_fails!(
        Client::<F>::builder(web.url()).go().await,
        Unauthorized,
        "302"
    );
    let tokens =
        Handlers::default().token_source(|refused| if refused { "fresh" } else { "stale" }.into());
    tokens
        .connect(Client::<F>::builder(web.url()))
        .await
        .unwrap();
}

on_every_flavor!(
    a_redirect_to_a_login_page_that_names_resource_metadata_is_a_challenge,
    a_bad_target_names_its_cause,
    every_framing_of_a_body_is_read,
    a_broken_response_fails_the_call_and_the_tool_is_not_run_again,
    a_timeout_closes_the_connection_at_any_stage,
    headers_and_tokens_are_sent_and_a_refused_token_is_replaced,
);

on_built_in_runtimes!(
    a_refusal_is_heard_while_the_body_is_still_being_written,
    a_connection_is_not_used_again_against_the_servers_keep_alive,
    one_connection_serves_call_after_call,
    a_kept_connection_that_the_server_closed_costs_no_call,
    tls_takes_a_private_ca_and_a_client_certificate_and_explains_failures,
    a_proxy_forwards_plain_requests_and_tunnels_tls,
);
