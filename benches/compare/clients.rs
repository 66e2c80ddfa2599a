//! The same work by each client. Each gives the time that it took, without connecting.

use crate::reqwest_http::Reqwest;
use crate::server::Canned;
use rmcp::model::{CallToolRequestParams, ProtocolVersion};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt};
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::transport::{StreamableHttpClientTransport, TokioChildProcess};
use sansmcp::group::{Group, Toolbox};
use sansmcp::machine;
use sansmcp::model::{CallToolResult, Tool};
use sansmcp::{
    Builder, Call, Client, Command, Flavor, blocking::Blocking, hosted::Hosted, smol::Async,
};
use serde_json::json;
use std::hint::black_box;
use std::io::{Read, Write};
use std::process::Stdio;
use std::time::{Duration, Instant};

pub struct Job {
    /// A URL, or a program with its arguments.
    pub server: Vec<String>,
    pub lists: bool,
    pub in_flight: usize,
    /// For each of those in flight.
    pub repeats: usize,
}

impl Job {
    fn url(&self) -> Option<&str> {
        Some(&*self.server[0]).filter(|url| url.contains("://"))
    }

    fn builder<F: Flavor>(&self) -> Builder<F> {
        match self.url() {
            #[cfg(feature = "https")]
            Some(url) if url.starts_with("https:") => {
                Client::builder(url).root_certificates(crate::tls::certificate())
            }
            Some(url) => Client::builder(url),
            None => Client::builder(Command::new(&self.server[0]).args(&self.server[1..])),
        }
    }
}

fn echo<F: Flavor>(client: &Client<F>) -> Call<'static, CallToolResult, F> {
    client.call_tool("echo", json!({"text": "hi"}))
}

async fn echo_often<F: Flavor>(client: Client<F>, repeats: usize) {
    for _ in 0..repeats {
        assert_eq!(black_box(echo(&client).await.unwrap()).content.len(), 1);
    }
}

pub fn blocking(job: &Job) -> Duration {
    let client = job.builder::<Blocking>().connect().unwrap();
    let start = Instant::now();
    for _ in 0..job.repeats {
        match job.lists {
            true => assert!(!black_box(client.list_all_tools().wait().unwrap()).is_empty()),
            false => assert_eq!(black_box(echo(&client).wait().unwrap()).content.len(), 1),
        }
    }
    start.elapsed()
}

pub fn smol(job: &Job) -> Duration {
    let executor = smol::LocalExecutor::new();
    smol::block_on(executor.run(async {
        let client = job.builder::<Async>().connect().await.unwrap();
        let start = Instant::now();
        let worker = |_| executor.spawn(echo_often(client.clone(), job.repeats));
        for task in Vec::from_iter((0..job.in_flight).map(worker)) {
            task.await;
        }
        let elapsed = start.elapsed();
        client.close().await.unwrap();
        elapsed
    }))
}

/// The life of a group with a server for each that is in flight: start, search, call and close.
pub fn group(job: &Job) -> Duration {
    let start = Instant::now();
    for _ in 0..job.repeats {
        let group = Group::<Blocking>::new();
        for number in 0..job.in_flight {
            group.add(&format!("server{number}"), job.builder());
        }
        group.ready().wait();
        assert!(!group.toolbox().search("look a thing up").is_empty());
        for number in 0..job.in_flight {
            let tool = format!("server{number}__tool_0");
            group
                .call_tool(&tool, json!({"field_0": "hi"}))
                .wait()
                .unwrap();
        }
        group.close().wait().unwrap();
    }
    start.elapsed()
}

/// The bare machine, with the canned server in its own process and no I/O. The server's work is counted too.
pub fn machine(job: &Job) -> Duration {
    let server = Canned::new(crate::SMALL);
    let now = machine::Instant::ZERO;
    let mut client = machine::ClientState::new(now, machine::Config::default());
    let mut response = Vec::new();
    let start = Instant::now();
    for _ in 0..job.repeats {
        client.start(
            now,
            machine::Request::call_tool("echo", json!({"text": "hi"})),
        );
        while let Some(machine::Transmit::Frame(frame)) = client.poll_transmit() {
            response.clear();
            server.answer(&frame, &mut response).unwrap();
            client.handle_frame(now, &response);
        }
        let last = std::iter::from_fn(|| client.poll_event()).last();
        assert!(matches!(
            last,
            Some(machine::Event::Done { result: Ok(_), .. })
        ));
    }
    start.elapsed()
}

/// Searches 1,000 tools, with `is_first` in a toolbox that has no index yet. Each tool has 60 words out of 2,000, of which a
/// few are far more common than the rest.
pub fn search(job: &Job, is_first: bool) -> Duration {
    let mut random = fastrand::Rng::with_seed(1);
    let word = |_| String::from_iter((0..random.usize(3..10)).map(|_| random.lowercase()));
    let words = Vec::from_iter((0..2000).map(word));
    let mut text = |count| {
        let chosen = (0..count).map(|_| &*words[2000_f64.powf(random.f64()) as usize - 1]);
        Vec::from_iter(chosen).join(" ")
    };
    let tool = |number| {
        let schema = json!({"properties": {text(1): {"description": text(8)}, text(1): {"description": text(8)}}});
        Tool::new(format!("{} {number}", text(3)))
            .with_description(text(39))
            .with_input_schema(schema)
    };
    let tools = Vec::from_iter((0..1000).map(tool));
    let mut toolbox = Toolbox::of(tools.clone());
    toolbox.search("index");
    let search = |_| {
        if is_first {
            toolbox = Toolbox::of(tools.clone());
        }
        let query = text(8);
        let start = Instant::now();
        assert!(!toolbox.search(&query).is_empty());
        start.elapsed()
    };
    (0..job.repeats).map(search).sum()
}

fn one_thread() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap()
}

fn pooled() -> reqwest::Client {
    let builder = reqwest::Client::builder().no_proxy();
    #[cfg(feature = "https")]
    let builder = builder.tls_backend_preconfigured(crate::tls::client_config());
    builder.build().unwrap()
}

/// On the runtime and the HTTP client that rmcp has.
pub fn hosted(job: &Job) -> Duration {
    one_thread().block_on(async {
        let builder = job.builder::<Hosted>().timer(tokio::time::sleep);
        let (client, connection) = builder.http(Reqwest(pooled())).build().unwrap();
        let work = async move {
            client.connected().await.unwrap();
            let start = Instant::now();
            echo_often(client.clone(), job.repeats).await;
            start.elapsed()
        };
        tokio::join!(work, connection).0
    })
}

/// With its best settings: one thread, a pooled HTTP client, and no size limit in the way.
pub fn rmcp(job: &Job) -> Duration {
    one_thread().block_on(async {
        let modern = ClientLifecycleMode::Discover {
            preferred_versions: vec![ProtocolVersion::V_2026_07_28],
        };
        let client = match job.url() {
            Some(url) => {
                let transport = StreamableHttpClientTransport::with_client(
                    pooled(),
                    StreamableHttpClientTransportConfig::with_uri(url),
                );
                ().serve_with_lifecycle(transport, modern).await
            }
            None => {
                let mut command = tokio::process::Command::new(&job.server[0]);
                command.args(&job.server[1..]);
                ().serve_with_lifecycle(
                    TokioChildProcess::builder(command)
                        .max_line_length(1 << 30)
                        .spawn()
                        .unwrap()
                        .0,
                    modern,
                )
                .await
            }
        };
        let client = std::sync::Arc::new(client.unwrap());
        let lists = job.lists;
        let repeats = job.repeats;
        let start = Instant::now();
        let worker = |client: std::sync::Arc<rmcp::service::RunningService<_, ()>>| async move {
            for _ in 0..repeats {
                if lists {
                    assert!(!black_box(client.list_all_tools().await.unwrap()).is_empty());
                } else if let serde_json::Value::Object(arguments) = json!({"text": "hi"}) {
                    let result = client
                        .call_tool(CallToolRequestParams::new("echo").with_arguments(arguments))
                        .await;
                    assert_eq!(black_box(result.unwrap()).content.len(), 1);
                }
            }
        };
        for task in (0..job.in_flight)
            .map(|_| tokio::spawn(worker(client.clone())))
            .collect::<Vec<_>>()
        {
            task.await.unwrap();
        }
        start.elapsed()
    })
}

/// Ready-made bytes written and read, and nothing parsed.
pub fn floor(job: &Job) -> Duration {
    let method = if job.lists {
        "tools/list"
    } else {
        "tools/call"
    };
    let frame = format!(
        r#"{{"jsonrpc":"2.0","id":1,"method":"{method}","params":{{"name":"echo","arguments":{{"text":"hi"}}}}}}"#
    );
    let Some((address, path)) = job
        .url()
        .and_then(|url| url.split_once("://")?.1.split_once('/'))
    else {
        let mut command = std::process::Command::new(&job.server[0]);
        let mut server = command
            .args(&job.server[1..])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut input = server.stdin.take().unwrap();
        let mut output = server.stdout.take().unwrap();
        // The first answer waits for the server to start.
        input
            .write_all(b"{\"id\":0,}\n")
            .and_then(|()| output.read(&mut [0; 1024]))
            .unwrap();
        let send = |_: &mut _, bytes: &[u8]| input.write_all(bytes);
        let lines = |bytes: &[u8]| memchr::memchr_iter(b'\n', bytes).count();
        let elapsed = exchange(job, &(frame + "\n"), output, send, lines);
        drop(input);
        return server.wait().map(|_| elapsed).unwrap();
    };
    let socket = std::net::TcpStream::connect(address).unwrap();
    let request = format!(
        "POST /{path} HTTP/1.1\r\nContent-Length: {}\r\n\r\n{frame}",
        frame.len()
    );
    #[cfg(feature = "https")]
    if job.server[0].starts_with("https:") {
        return exchange(
            job,
            &request,
            crate::tls::connect(socket),
            Write::write_all,
            |_| 1,
        );
    }
    exchange(job, &request, socket, Write::write_all, |_| 1)
}

fn exchange<S: Read>(
    job: &Job,
    request: &str,
    mut stream: S,
    mut send: impl FnMut(&mut S, &[u8]) -> std::io::Result<()>,
    count: fn(&[u8]) -> usize,
) -> Duration {
    let requests = request.repeat(job.in_flight);
    let mut buffer = vec![0; 1 << 16];
    let start = Instant::now();
    for _ in 0..job.repeats {
        send(&mut stream, requests.as_bytes()).unwrap();
        let mut answered = 0;
        while answered < job.in_flight {
            let read = stream.read(&mut buffer).unwrap();
            answered += count(&buffer[..read]);
        }
    }
    start.elapsed()
}
