//! The same work by each client. Each gives the time that it took, without connecting.

use rmcp::model::{CallToolRequestParams, ProtocolVersion};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt};
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::transport::{StreamableHttpClientTransport, TokioChildProcess};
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
        Some(&*self.server[0]).filter(|url| url.starts_with("http://"))
    }

    fn target(&self) -> sansmcp::Target {
        self.url().map_or_else(
            || {
                sansmcp::Command::new(&self.server[0])
                    .args(&self.server[1..])
                    .into()
            },
            Into::into,
        )
    }
}

pub fn blocking(job: &Job) -> Duration {
    let client = sansmcp::blocking::Client::connect(job.target()).unwrap();
    let start = Instant::now();
    for _ in 0..job.repeats {
        match job.lists {
            true => assert!(!black_box(client.list_all_tools().wait().unwrap()).is_empty()),
            false => {
                assert_eq!(
                    black_box(
                        client
                            .call_tool("echo", json!({"text": "hi"}))
                            .wait()
                            .unwrap()
                    )
                    .content
                    .len(),
                    1
                )
            }
        }
    }
    start.elapsed()
}

pub fn smol(job: &Job) -> Duration {
    let executor = smol::LocalExecutor::new();
    smol::block_on(executor.run(async {
        let (client, repeats) = (
            sansmcp::smol::Client::connect(job.target()).await.unwrap(),
            job.repeats,
        );
        let start = Instant::now();
        let worker = |client: sansmcp::smol::Client| async move {
            for _ in 0..repeats {
                assert_eq!(
                    black_box(
                        client
                            .call_tool("echo", json!({"text": "hi"}))
                            .await
                            .unwrap()
                    )
                    .content
                    .len(),
                    1
                );
            }
        };
        for task in (0..job.in_flight)
            .map(|_| executor.spawn(worker(client.clone())))
            .collect::<Vec<_>>()
        {
            task.await;
        }
        let elapsed = start.elapsed();
        client.close().await.unwrap();
        elapsed
    }))
}

/// With its best settings: one thread, a pooled HTTP client, and no size limit in the way.
pub fn rmcp(job: &Job) -> Duration {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap()
        .block_on(async {
            let modern = ClientLifecycleMode::Discover {
                preferred_versions: vec![ProtocolVersion::V_2026_07_28],
            };
            let client = match job.url() {
                Some(url) => {
                    let pooled = reqwest::Client::builder().no_proxy().build().unwrap();
                    let transport = StreamableHttpClientTransport::with_client(
                        pooled,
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
            let (client, lists, repeats) =
                (std::sync::Arc::new(client.unwrap()), job.lists, job.repeats);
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
    let Some((address, path)) = job.url().and_then(|url| url[7..].split_once('/')) else {
        let mut command = std::process::Command::new(&job.server[0]);
        let mut server = command
            .args(&job.server[1..])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let (mut input, mut output) = (server.stdin.take().unwrap(), server.stdout.take().unwrap());
        // The first answer waits for the server to start.
        input
            .write_all(b"{\"id\":0,}\n")
            .and_then(|()| output.read(&mut [0; 1024]))
            .unwrap();
        let elapsed = exchange(job, &(frame + "\n"), input, output, |bytes| {
            memchr::memchr_iter(b'\n', bytes).count()
        });
        return server.wait().map(|_| elapsed).unwrap();
    };
    let socket = std::net::TcpStream::connect(address).unwrap();
    exchange(
        job,
        &format!(
            "POST /{path} HTTP/1.1\r\nContent-Length: {}\r\n\r\n{frame}",
            frame.len()
        ),
        &socket,
        &socket,
        |_| 1,
    )
}

fn exchange(
    job: &Job,
    request: &str,
    mut input: impl Write,
    mut output: impl Read,
    count: fn(&[u8]) -> usize,
) -> Duration {
    let (requests, mut buffer, start) = (
        request.repeat(job.in_flight),
        vec![0; 1 << 16],
        Instant::now(),
    );
    for _ in 0..job.repeats {
        input.write_all(requests.as_bytes()).unwrap();
        let mut answered = 0;
        while answered < job.in_flight {
            let read = output.read(&mut buffer).unwrap();
            answered += count(&buffer[..read]);
        }
    }
    start.elapsed()
}
