//! What embedding costs a host: threads, memory and delay. Each figure is taken in a process of its
//! own, and each server runs in another. Linux only: it reads /proc.

use sansmcp::blocking::Blocking;
use sansmcp::group::Group;
use sansmcp::model::{Root, Tool};
use sansmcp::server::{Reply, Server};
use sansmcp::smol::Async;
use sansmcp::{Client, Command, Status, Target, hosted, json};
use sansmcp_tests::flavors::{Flavor, Go, Handlers};
use sansmcp_tests::front::{Style, front};
use sansmcp_tests::lab::lab;
use sansmcp_tests::usage::usage;
use sansmcp_tests::web::{Ca, Web};
use smol::future::{FutureExt, block_on, pending};
use std::io::{BufRead, BufReader};
use std::process::{self, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{env, thread};

const CLIENTS: usize = 20;

type Figure = (&'static str, fn() -> String);

const FIGURES: [Figure; 11] = [
    (
        "threads for 20 blocking subprocess clients",
        threads::<Blocking>,
    ),
    (
        "threads for 20 subprocess clients on smol",
        threads::<Async>,
    ),
    ("threads for 20 hosted subprocess clients", || {
        hosted_threads(|| itself("stdio").into())
    }),
    (
        "threads for 20 hosted clients of servers in the process",
        || hosted_threads(|| lab().into()),
    ),
    (
        "a 1 s `total_timeout`, with 1,000 reports and a callback of 10 ms",
        slow_callback,
    ),
    (
        "memory after 20 calls of 20 MiB timed out on a server that does not read",
        unread_calls,
    ),
    (
        "a call on smol while another client's handler blocks for 3 s",
        blocking_handler,
    ),
    (
        "memory for each further blocking HTTPS client",
        https_client::<Blocking>,
    ),
    (
        "memory for each further HTTPS client on smol",
        https_client::<Async>,
    ),
    (
        "a blocking group of 20 ready, where the slowest waits 2 s",
        group_start::<Blocking>,
    ),
    ("the same on smol", group_start::<Async>),
];

fn itself(role: &str) -> process::Command {
    let mut command = process::Command::new(env::current_exe().unwrap());
    command.arg(role);
    command
}

fn connect<F: Flavor>() -> Client<F> {
    block_on(Client::builder(itself("stdio")).go()).unwrap()
}

fn threads<F: Flavor>() -> String {
    let before = usage().threads;
    let _clients: Vec<Client<F>> = (0..CLIENTS).map(|_| connect()).collect();
    (usage().threads - before).to_string()
}

/// On this thread, which polls them in turn.
fn hosted_threads(target: fn() -> Target) -> String {
    let before = usage().threads;
    let connect = |_| {
        let builder = hosted::Client::builder(target()).timer(|_| pending::<()>());
        let builder = builder
            .on_roots(|_| async { Ok(vec![Root::new("file:///")]) })
            .on_log(drop);
        let (client, mut connection) = builder.build().unwrap();
        let asking = client.call_tool("roots", ());
        block_on(asking.or(async {
            (&mut connection).await;
            panic!("the connection has ended")
        }))
        .unwrap();
        (client, connection)
    };
    let _clients: Vec<_> = (0..CLIENTS).map(connect).collect();
    (usage().threads - before).to_string()
}

fn slow_callback() -> String {
    let server = Server::new("Magpie", "1").tool(Tool::new("chatter"), |context, ()| {
        (1..=1000).for_each(|step| context.progress(step.into(), None, None));
        Ok(Reply::never())
    });
    let (client, start) = (Client::<Blocking>::connect(server).unwrap(), Instant::now());
    let call = client
        .call_tool("chatter", ())
        .total_timeout(Duration::from_secs(1));
    call.on_progress(|_| thread::sleep(Duration::from_millis(10)))
        .wait()
        .unwrap_err();
    format!("{:.2?}", start.elapsed())
}

fn unread_calls() -> String {
    let deaf = r#"read probe; echo '{"jsonrpc":"2.0","id":1,"result":{"supportedVersions":["2026-07-28"],"capabilities":{}}}'; exec sleep 60"#;
    let client = Client::<Blocking>::connect(Command::new("sh").args(["-c", deaf])).unwrap();
    for _ in 0..20 {
        let call = client.call_tool("echo", json!({"text": "x".repeat(20 << 20)}));
        call.timeout(Duration::from_millis(50)).wait().unwrap_err();
    }
    format!("{} MiB", usage().kib >> 10)
}

fn blocking_handler() -> String {
    let stuck = Client::<Async>::builder(itself("stdio")).on_roots(|_| async {
        thread::sleep(Duration::from_secs(3));
        Ok(Vec::new())
    });
    let (stuck, other) = (block_on(stuck.connect()).unwrap(), connect::<Async>());
    let _asking = stuck.call_tool("roots", ()).start();
    thread::sleep(Duration::from_millis(500));
    let start = Instant::now();
    block_on(other.ping()).unwrap();
    format!("{:.1?}", start.elapsed())
}

fn https_client<F: Flavor>() -> String {
    let mut server = itself("https")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let line = BufReader::new(server.stdout.take().unwrap()).lines().next();
    let (url, ca): (String, String) = serde_json::from_str(&line.unwrap().unwrap()).unwrap();
    let connect = || {
        let builder = Client::<F>::builder(&url).root_certificates(&ca);
        let client = block_on(builder.go()).unwrap();
        block_on(client.ping().go()).unwrap();
        client
    };
    let (_first, before) = (connect(), usage().kib);
    let _others: Vec<_> = (0..CLIENTS).map(|_| connect()).collect();
    let each = (usage().kib - before) / CLIENTS;
    server.wait().unwrap();
    format!("{each} KiB")
}

fn group_start<F: Flavor>() -> String {
    let (group, start) = (Arc::new(Group::<F>::new()), Instant::now());
    for number in 1..=CLIENTS {
        let mut server = itself("stdio");
        server.arg((100 * number).to_string());
        F::join(
            &group,
            &format!("lab{number}"),
            Client::builder(server),
            Handlers::default(),
        );
    }
    block_on(group.ready());
    assert!(
        group
            .members()
            .iter()
            .all(|member| matches!(member.status, Status::Ready))
    );
    format!("{:.2?}", start.elapsed())
}

/// Connects with no descriptor left, and again with some. To be run under a low `ulimit -n`.
fn starve<F: Flavor>() {
    let hoard: Vec<_> = std::iter::from_fn(|| std::fs::File::open("/dev/null").ok()).collect();
    let starved = Client::<F>::builder(Command::new("true"));
    println!("{}", block_on(starved.go()).unwrap_err());
    drop(hoard);
    block_on(connect::<F>().ping()).unwrap();
}

/// Says its URL and its CA, and serves until its input ends.
fn serve_https() {
    let ca = Ca::default();
    let web = Web::with_tls(ca.server("127.0.0.1", false), front(lab(), Style::Json));
    println!("{}", json!([web.url(), ca.pem()]));
    std::io::stdin().lines().count();
}

fn main() {
    match env::args().nth(1).as_deref() {
        Some("stdio") => {
            let wait = env::args().nth(2).map_or(0, |wait| wait.parse().unwrap());
            thread::sleep(Duration::from_millis(wait));
            sansmcp::blocking::serve_stdio(lab()).unwrap();
        }
        Some("starve-blocking") => starve::<Blocking>(),
        Some("starve-smol") => starve::<Async>(),
        Some("https") => serve_https(),
        Some("hosted-threads") => print!("{}", hosted_threads(|| lab().into())),
        Some(number) => {
            let (name, measure) = FIGURES[number.parse::<usize>().unwrap()];
            println!("| {name} | {} |", measure());
        }
        None => {
            for number in 0..FIGURES.len() {
                assert!(itself(&number.to_string()).status().unwrap().success());
            }
        }
    }
}
