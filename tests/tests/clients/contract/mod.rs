//! What every client does, written once and run on each adapter, transport and era.

mod extensions;
mod headers;
mod middleware;

use crate::{LAB_SERVER, Log};
use extensions::{a_request_of_the_servers_own, streams};
use middleware::{
    middleware_sees_changes_answers_and_refuses, middleware_waits_within_the_calls_bounds,
};
use sansmcp::blocking::Blocking;
use sansmcp::hosted::Hosted;
use sansmcp::model::*;
use sansmcp::server::Server;
use sansmcp::smol::Async;
use sansmcp::{Builder, Client, Command, Direction, Target, channel, json};
use sansmcp_tests::flavors::{Flavor, Go, Handlers};
use sansmcp_tests::front::{Style, front};
use sansmcp_tests::lab::{PIXELS, lab};
use sansmcp_tests::shop::Book;
use sansmcp_tests::web::{Ca, Web};
use sansmcp_tests::{assert_fails, eventually};
use serde_json::Value;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;
use std::time::Duration;

#[derive(Clone, Copy)]
pub enum Transport {
    InProcess,
    Subprocess,
    Socket,
    AsyncSocket,
    Channel,
    Http(Style),
    Https,
}

pub struct Setup {
    transport: Transport,
    version: ProtocolVersion,
    /// Kept until the test ends.
    webs: Vec<Web>,
}

fn socket(server: Server) -> TcpStream {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (near, far) = (
        TcpStream::connect(listener.local_addr().unwrap()).unwrap(),
        listener.accept().unwrap().0,
    );
    near.set_nodelay(true).and(far.set_nodelay(true)).unwrap();
    thread::spawn(move || sansmcp::blocking::serve(server, &far, &far));
    near
}

fn behind_channel(server: Server) -> channel::Channel {
    let ((channel, peer), socket) = (channel::pair(), socket(server));
    let (replies, sender) = (BufReader::new(socket.try_clone().unwrap()), peer.clone());
    thread::spawn(move || {
        replies
            .lines()
            .map_while(Result::ok)
            .for_each(|frame| sender.send(frame))
    });
    thread::spawn(move || {
        std::iter::from_fn(|| peer.recv())
            .for_each(|frame| _ = (&socket).write_all(&[&frame[..], b"\n"].concat()));
        socket.shutdown(std::net::Shutdown::Both)
    });
    channel
}

impl Setup {
    pub fn new(transport: Transport, version: ProtocolVersion) -> Self {
        Self {
            transport,
            version,
            webs: Vec::new(),
        }
    }

    /// Strict, since our own server gives no cause for a warning.
    fn builder<F: Flavor>(&mut self) -> Builder<F> {
        let (server, ca) = (lab().versions([self.version]), Ca::default());
        let mut url_of = |web: Web| {
            self.webs.push(web);
            self.webs.last().unwrap().url()
        };
        let target: Target = match self.transport {
            Transport::InProcess => server.into(),
            Transport::Subprocess => Command::new(LAB_SERVER).arg(self.version.as_str()).into(),
            Transport::Socket => socket(server).into(),
            Transport::AsyncSocket => smol::net::TcpStream::try_from(socket(server))
                .unwrap()
                .into(),
            Transport::Channel => behind_channel(server).into(),
            Transport::Http(style) => url_of(Web::new(front(server, style))).into(),
            Transport::Https => url_of(Web::with_tls(
                ca.server("127.0.0.1", false),
                front(server, Style::Json),
            ))
            .into(),
        };
        let builder = Client::builder(target).strict();
        match self.transport {
            Transport::Https => builder.root_certificates(ca.pem()),
            _ => builder,
        }
    }

    async fn connect<F: Flavor>(&mut self) -> Client<F> {
        self.builder().go().await.unwrap()
    }
}

pub async fn text<F: Flavor>(client: &Client<F>, tool: &str, arguments: Value) -> String {
    let result = client.call_tool(tool, arguments).go().await.unwrap();
    assert!(!result.is_error, "{}", result.text());
    result.text().into()
}

/// Waits until so many calls of the tool `hang` are running in the server.
pub async fn await_hanging<F: Flavor>(client: &Client<F>, count: usize) {
    for _ in 0..6000 {
        if text(client, "hanging", json!({})).await == count.to_string() {
            return;
        }
        smol::Timer::after(Duration::from_millis(5)).await;
    }
    panic!("the server never had {count} hanging calls");
}

/// What any Bookshop has, whichever SDK serves it.
pub async fn tour<F: Flavor>(client: &Client<F>) {
    assert_eq!(client.server_info().unwrap().name, "Bookshop");
    assert_eq!(
        client.instructions().unwrap(),
        "Search the catalog before recommending a book."
    );
    let tools = client.list_all_tools().go().await.unwrap();
    assert_eq!(
        (&*tools[0].name, tools[0].display_name()),
        ("search_books", "Search the catalog")
    );
    assert!(
        tools[0]
            .input_schema
            .get("properties")
            .unwrap()
            .get("query")
            .is_some()
            && tools[1].output_schema.is_some()
    );

    let dune = client
        .call_tool("lookup_book", json!({"title": "Dune"}))
        .go()
        .await
        .unwrap();
    assert_eq!(
        dune.structured::<Book>().unwrap(),
        Book {
            title: "Dune".into(),
            author: "Frank Herbert".into(),
            year: 1965
        }
    );
    for (tool, says) in [
        ("lookup_book", "Solaris"),
        ("does_not_exist", "does_not_exist"),
    ] {
        let failed = client
            .call_tool(tool, json!({"title": "Solaris"}))
            .go()
            .await
            .unwrap();
        assert!(
            failed.is_error && failed.text().contains(says),
            "{failed:?}"
        );
    }

    assert_eq!(
        client.list_all_resources().go().await.unwrap()[0].uri,
        "catalog://genres"
    );
    let template = &client.list_all_resource_templates().go().await.unwrap()[0];
    let poetry = client
        .read_resource(&template.expand(json!({"genre": "poetry"})).unwrap())
        .go()
        .await
        .unwrap();
    assert_eq!(poetry.text(), "Leaves of Grass");
    assert_fails!(client.read_resource("catalog://nothing").go().await, Rpc);

    let prompt = &client.list_all_prompts().go().await.unwrap()[0];
    assert_eq!(
        (
            &*prompt.name,
            &*prompt.arguments[0].name,
            prompt.arguments[0].required
        ),
        ("recommend", "genre", true)
    );
    let message = &client
        .get_prompt("recommend", json!({"genre": "poetry"}))
        .go()
        .await
        .unwrap()
        .messages[0];
    assert_eq!(
        (&message.role, message.content.as_text()),
        (
            &Role::User,
            Some("Recommend one poetry book from the catalog and say why.")
        )
    );
    assert_eq!(
        client
            .complete(prompt, "genre", "p")
            .go()
            .await
            .unwrap()
            .values,
        ["poetry"]
    );
    assert_eq!(
        client
            .complete(template, "genre", "f")
            .filled(json!({"a": "b"}))
            .go()
            .await
            .unwrap()
            .values,
        ["fiction"]
    );
    client.ping().go().await.unwrap();
}

pub fn answers<F: Flavor>() -> Handlers<F> {
    Handlers::default()
        .on_form(|client, _| async move {
            client.ping().go().await?;
            Ok(ElicitResult::accept(json!({"name": "Ada"}))?)
        })
        .on_url(|_, _| async { Ok(ElicitResult::consent()) })
        .on_sampling(|_, request| async move {
            let text = Content::text(request.messages[0].content.text());
            Ok(SamplingResult::new("parrot", text))
        })
        .on_roots(|_| async { Ok(vec![Root::new("file:///shop")]) })
}

pub async fn counts_with_progress<F: Flavor>(client: &Client<F>) {
    let mut steps = Vec::new();
    let counted = client
        .call_tool("count", ())
        .on_progress(|report| steps.push((report.progress, report.total)));
    assert_eq!(counted.go().await.unwrap().text(), "counted");
    assert_eq!(steps, [1.0, 2.0, 3.0].map(|step| (step, Some(3.0))));
}

pub async fn cancels_in_the_server<F: Flavor>(client: &Client<F>) {
    let dropped = client.call_tool("hang", ()).start();
    await_hanging(client, 1).await;
    drop(dropped);
    await_hanging(client, 0).await;

    let mut call = client.call_tool("hang", ());
    let (handle, watcher) = (call.cancel_handle(), client.clone());
    let canceller = thread::spawn(move || {
        smol::block_on(await_hanging(&watcher, 1));
        handle.cancel();
    });
    assert_fails!(call.go().await, Cancelled);
    canceller.join().unwrap();
    await_hanging(client, 0).await;
}

async fn bookshop<F: Flavor>(mut setup: Setup) {
    let client = setup.connect::<F>().await;
    assert_eq!(client.protocol_version(), setup.version);
    assert!(
        client.server_capabilities().tools.is_some()
            && client.server_capabilities().extensions.is_empty()
    );
    tour(&client).await;
    F::close(&client).await.unwrap();
}

async fn pages<F: Flavor>(mut setup: Setup) {
    let client = setup.connect::<F>().await;
    let first = client.list_tools().go().await.unwrap();
    let second = client
        .list_tools()
        .cursor(first.next_cursor.unwrap())
        .go()
        .await
        .unwrap();
    let all = client.list_all_tools().go().await.unwrap();
    assert!(all.len() > 15 && all[..10] == [first.tools, second.tools].concat());
    assert_fails!(
        client.list_tools().cursor("nonsense").go().await,
        Rpc,
        "-32602"
    );
}

async fn content_and_errors<F: Flavor>(mut setup: Setup) {
    let client = setup.connect::<F>().await;
    let media = client.call_tool("media", ()).go().await.unwrap().content;
    let [
        Content::Text(_),
        Content::Image(image),
        audio,
        link,
        Content::Resource(_),
    ] = &media[..]
    else {
        panic!("{media:?}")
    };
    assert_eq!(image.bytes().unwrap(), PIXELS);
    // A kind of content that the revision lacks comes as text.
    match setup.version {
        ProtocolVersion::V2024_11_05 => assert_eq!(audio.as_text(), Some("[audio: audio/wav]")),
        _ => assert!(matches!(audio, Content::Audio(_))),
    }
    match setup.version < ProtocolVersion::V2025_06_18 {
        true => assert_eq!(link.as_text(), Some("[blob: lab://blob]")),
        false => assert!(matches!(link, Content::ResourceLink(link) if link.uri == "lab://blob")),
    }
    let blob = client.read_resource("lab://blob").go().await.unwrap();
    assert_eq!(blob.contents[0].bytes().unwrap(), PIXELS);

    let large = "añ世\n".repeat(100_000);
    assert!(text(&client, "echo", json!({"text": large})).await == large);
    let refusal = assert_fails!(
        client.call_tool("refuse", ()).go().await,
        Rpc,
        "closed today"
    );
    assert_eq!(
        refusal.rpc().unwrap().data.as_ref().unwrap().as_str(),
        r#"{"opens":"Monday"}"#
    );
    assert!(client.call_tool("panic", ()).go().await.unwrap().is_error);
    assert_fails!(
        client.read_resource("lab://broken").go().await,
        Rpc,
        "Internal server error"
    );
    assert_eq!(
        text(&client, "echo", json!({"text": "still here"})).await,
        "still here"
    );
}

async fn raw_requests<F: Flavor>(mut setup: Setup) {
    let frames = Log::new();
    let sink = frames.sink();
    let builder = setup.builder::<F>().on_frame(move |direction, frame| {
        sink((direction, String::from_utf8_lossy(frame).into_owned()))
    });
    let client = builder.go().await.unwrap();
    let params = json!({"name": "meta", "_meta": {"traceparent": "00-ab-cd-01"}});
    let typed: CallToolResult = client.request("tools/call", params).go().await.unwrap();
    assert!(typed.text().contains("00-ab-cd-01"));
    let [.., (Direction::Sent, sent), (Direction::Received, received)] = &frames.take()[..] else {
        panic!("no frames")
    };
    assert!(sent.contains("tools/call") && received.contains("structuredContent"));

    assert_fails!(
        client.request::<Json>("shop/rob", ()).go().await,
        Rpc,
        "-32601"
    );
    let subscribed = client
        .subscribe_resource("catalog://genres")
        .go()
        .await
        .and(client.unsubscribe_resource("catalog://genres").go().await);
    assert_eq!(
        subscribed.err().map(|error| error.rpc().unwrap().code),
        setup.version.is_modern().then_some(-32601)
    );
}

async fn many_calls_at_once<F: Flavor>(mut setup: Setup) {
    let client = setup.connect::<F>().await;
    thread::scope(|scope| {
        for worker in 0..4 {
            let client = client.clone();
            scope.spawn(move || {
                let start = |n: u64| {
                    client
                        .call_tool(
                            "sleep",
                            json!({"ms": (10 - n) * 3, "text": format!("{worker}/{n}")}),
                        )
                        .start()
                };
                for (n, call) in (0..10)
                    .map(start)
                    .collect::<Vec<_>>()
                    .into_iter()
                    .enumerate()
                {
                    assert_eq!(
                        smol::block_on(call.go()).unwrap().text(),
                        format!("{worker}/{n}")
                    );
                    assert_eq!(
                        smol::block_on(text(
                            &client,
                            "echo",
                            json!({"text": format!("{n}/{worker}")})
                        )),
                        format!("{n}/{worker}")
                    );
                }
            });
        }
    });
}

async fn timeouts_and_cancellation<F: Flavor>(mut setup: Setup) {
    let client = setup.connect::<F>().await;
    cancels_in_the_server(&client).await;
    let mut early = client.call_tool("hang", ());
    early.cancel_handle().cancel();
    assert_fails!(early.go().await, Cancelled);
    assert_fails!(
        client
            .call_tool("hang", ())
            .timeout(Duration::from_millis(50))
            .go()
            .await,
        Timeout
    );
}

async fn progress_and_logs<F: Flavor>(mut setup: Setup) {
    let logs = Log::new();
    let client = setup
        .builder::<F>()
        .log_level(LogLevel::Info)
        .on_log(logs.sink())
        .go()
        .await
        .unwrap();
    counts_with_progress(&client).await;
    text(&client, "log", json!({})).await;
    client.set_log_level(LogLevel::Debug).go().await.unwrap();
    text(&client, "log", json!({})).await;
    assert_eq!(
        logs.take()
            .iter()
            .map(|log| log.level.as_str())
            .collect::<Vec<_>>(),
        ["warning", "debug", "warning"]
    );
}

async fn questions<F: Flavor>(mut setup: Setup) {
    let client = answers::<F>().connect(setup.builder()).await.unwrap();
    assert_eq!(text(&client, "sample", json!({})).await, "A rhyme?");
    assert_eq!(text(&client, "roots", json!({})).await, "file:///shop");
    client.notify_roots_changed();
    assert_eq!(
        text(&client, "form", json!({})).await,
        r#"{"action":"accept","content":{"name":"Ada","copies":1}}"#
    );
    assert_eq!(
        text(&client, "visit", json!({})).await,
        r#"{"action":"accept"}"#
    );
}

async fn a_handler_that_panics<F: Flavor>(mut setup: Setup) {
    let handlers = Handlers::<F>::default().on_roots(|_| async { panic!("no roots today") });
    let client = handlers.connect(setup.builder()).await.unwrap();
    match client.call_tool("roots", ()).go().await {
        Ok(result) => assert!(result.is_error && !setup.version.is_modern()),
        failed => drop(assert_fails!(failed, Unanswered, "panicked")),
    }
    client.ping().go().await.unwrap();
}

async fn listening<F: Flavor>(mut setup: Setup) {
    let client = setup.connect::<F>().await;
    let filter = Filter::new().tools().resource("catalog://genres");
    let mut listener = client.listen(filter.clone()).go().await.unwrap();
    assert_eq!(*listener.honoured(), filter);
    text(&client, "restock", json!({})).await;
    assert_eq!(
        F::next(&mut listener).await.unwrap().unwrap(),
        Change::Tools
    );
    assert_eq!(
        F::next(&mut listener).await.unwrap().unwrap(),
        Change::Resource("catalog://genres".into())
    );
    F::close(&client).await.unwrap();
    assert_fails!(F::next(&mut listener).await.unwrap(), Closed);
    assert!(F::next(&mut listener).await.is_none());
}

async fn closing<F: Flavor>(mut setup: Setup) {
    let client = setup.connect::<F>().await;
    let (clone, call) = (client.clone(), client.call_tool("hang", ()).start());
    await_hanging(&client, 1).await;
    F::close(&client).await.unwrap();
    assert!(assert_fails!(call.go().await, Closed).may_have_run());
    assert_fails!(clone.ping().go().await, Closed);
    F::close(&clone).await.unwrap();

    drop(answers::<F>().connect(setup.builder()).await.unwrap());
    eventually("no connection is left", || {
        setup.webs.iter().all(|web| web.open_connections() == 0)
    });
}

macro_rules! contract {
    (@row $name:ident, $setup:tt, [$($module:ident: $flavor:ty),*]) => {
        mod $name {
            use super::*;
            $(contract!(@flavor $module, $flavor, $setup, [
                bookshop, pages, content_and_errors, raw_requests, many_calls_at_once, timeouts_and_cancellation,
                progress_and_logs, questions, a_handler_that_panics, listening, closing,
                a_request_of_the_servers_own, streams, middleware_sees_changes_answers_and_refuses,
                middleware_waits_within_the_calls_bounds
            ]);)*
        }
    };
    (@flavor $module:ident, $flavor:ty, ($transport:expr, $version:ident), [$($case:ident),*]) => {
        mod $module {
            use super::*;
            $(#[test]
            fn $case() {
                smol::block_on(crate::contract::$case::<$flavor>(Setup::new($transport, ProtocolVersion::$version)));
            })*
        }
    };
    ($flavors:tt $($name:ident: $transport:expr, $version:ident;)*) => {
        $(contract!(@row $name, ($transport, $version), $flavors);)*
    };
}

contract! {
    [blocking: Blocking, on_smol: Async, hosted: Hosted]
    in_process_modern: Transport::InProcess, V2026_07_28;
    in_process_legacy: Transport::InProcess, V2025_11_25;
    in_process_2025_06_18: Transport::InProcess, V2025_06_18;
    in_process_2025_03_26: Transport::InProcess, V2025_03_26;
    subprocess_modern: Transport::Subprocess, V2026_07_28;
    subprocess_legacy: Transport::Subprocess, V2025_11_25;
    socket_modern: Transport::Socket, V2026_07_28;
    socket_legacy: Transport::Socket, V2025_11_25;
    async_socket_modern: Transport::AsyncSocket, V2026_07_28;
    async_socket_legacy: Transport::AsyncSocket, V2025_11_25;
    channel_modern: Transport::Channel, V2026_07_28;
    channel_legacy: Transport::Channel, V2025_11_25;
    json_modern: Transport::Http(Style::Json), V2026_07_28;
    json_legacy: Transport::Http(Style::Json), V2025_11_25;
    events_modern: Transport::Http(Style::Events), V2026_07_28;
    events_legacy: Transport::Http(Style::Events), V2025_11_25;
    old_sse: Transport::Http(Style::Old), V2024_11_05;
}

// A hosted client leaves TLS to its host.
contract! {
    [blocking: Blocking, on_smol: Async]
    https_modern: Transport::Https, V2026_07_28;
    https_legacy: Transport::Https, V2025_11_25;
}

/// Everything that a client can send, checked against the schema of each revision.
#[test]
#[ignore = "needs MCP_SPEC_DIR"]
fn every_frame_sent_is_valid_in_its_revision() {
    for &version in ProtocolVersion::ALL {
        let sent = crate::schema::Sent::default();
        let builder =
            Client::<Blocking>::builder(lab().versions([version])).log_level(LogLevel::Info);
        smol::block_on(async {
            let client = answers().connect(sent.watch(builder)).await.unwrap();
            tour(&client).await;
            cancels_in_the_server(&client).await;
            drop(
                client
                    .listen(Filter::new().tools().resource("catalog://genres"))
                    .go()
                    .await
                    .unwrap(),
            );
            client.notify_roots_changed();
            for tool in ["sample", "roots", "form", "visit", "count"] {
                client
                    .call_tool(tool, ())
                    .meta(json!({"traceparent": "00-ab-cd-01"}))
                    .go()
                    .await
                    .unwrap();
            }
            client.close().unwrap();
        });
        assert!(sent.check(version) > 30);
    }
}
