//! `serve` as people install it: its options, its sign-in, and hosts and servers that do not keep up.

use crate::shell::{Shell, lab_server};
use sansmcp::blocking::Client;
use sansmcp::model::{Change, Filter, ProtocolVersion};
use sansmcp::{Mode, json};
use sansmcp_tests::assert_fails;
use sansmcp_tests::authority::{browse, protected_lab};
use sansmcp_tests::web::Web;
use serde_json::Value;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

const PATIENCE: Duration = Duration::from_secs(60);

fn tools(client: &Client) -> Vec<String> {
    Vec::from_iter(
        client
            .list_all_tools()
            .wait()
            .unwrap()
            .into_iter()
            .map(|tool| tool.name),
    )
}

#[test]
fn patterns_choose_tools_by_either_name() {
    let mut shell = Shell::with_lab();
    let client = Client::connect(shell.command("serve --allow e* --allow pid --deny env")).unwrap();
    assert_eq!(tools(&client), ["echo", "pid"]);
    assert_fails!(client.call_tool("env", ()).wait(), Rpc, "--deny");
    assert_fails!(client.call_tool("die", ()).wait(), Rpc, "--allow");
    shell.run("call die --deny d?e").fails(2, &["--deny"]);
    for command in ["tools", "call pid"] {
        let ran = shell.run(&format!("{command} --deny dei --deny env"));
        assert_eq!(ran.stderr, "warning: `--deny dei` matches no tool\n");
    }

    let lab = json!({"command": lab_server()});
    shell.write(
        ".cursor/mcp.json",
        &json!({"mcpServers": {"a": lab, "b": lab}}).to_string(),
    );
    shell.target = vec!["--all".into()];
    let client =
        Client::connect(shell.command("serve --allow echo --allow a__pid --deny b__*")).unwrap();
    assert_eq!(tools(&client), ["a__echo", "a__pid"]);
    assert_fails!(client.call_tool("b__echo", ()).wait(), Rpc, "no tool");
    let ran = shell.run("tools --deny b__die --deny c__die");
    assert_eq!(ran.stderr, "warning: `--deny c__die` matches no tool\n");
    shell.write(
        ".cursor/mcp.json",
        &json!({"mcpServers": {"a": lab, "b": {"command": "no-such-program"}}}).to_string(),
    );
    shell
        .run("tools --deny dei")
        .fails(4, &["`--deny dei` matches no tool"]);
}

#[test]
fn a_servers_variable_and_a_headers_value_are_set_from_the_command_line() {
    let variables = Shell::with_lab()
        .run("call env --json --env SHELF=a=b")
        .json();
    assert_eq!(variables["structuredContent"]["SHELF"], "a=b");

    let (seen, headers) = mpsc::channel();
    let web = Web::new(move |request, responder| {
        seen.send(request.header("x-key").to_owned()).unwrap();
        responder.send(403, "", "")
    });
    let shell = Shell::new(&["--server", &web.url(), "--header", "X-Key: is ${SHOP_KEY}"]);
    shell.run("info").fails(2, &["SHOP_KEY", "not set"]);
    shell.run("info --env A=b").fails(2, &[]);
    assert!(headers.try_recv().is_err());
    shell
        .command("info")
        .env("SHOP_KEY", "open sesame")
        .output()
        .unwrap();
    assert_eq!(headers.try_recv().unwrap(), "is open sesame");
}

#[test]
fn a_sign_in_goes_on_in_the_browser_while_the_host_has_its_handshake() {
    for version in [ProtocolVersion::V2025_11_25, ProtocolVersion::V2026_07_28] {
        let (web, _authority) = protected_lab();
        let shell = Shell::new(&["--server", &web.url()]);
        let mut serve = shell.command("serve");
        serve.env("BROWSER", "true");
        let (said, lines) = mpsc::channel();
        let host = Client::builder(serve).mode(Mode::Pinned(version));
        let client = host
            .on_stderr(move |line| _ = said.send(line.to_owned()))
            .connect()
            .unwrap();
        let mut listener = client.listen(Filter::new().tools()).wait().unwrap();
        let call = client.call_tool("echo", json!({"text": "in"})).start();
        assert!(tools(&client).is_empty());

        let line = lines.recv_timeout(PATIENCE).unwrap();
        browse(line.strip_prefix("Sign in at ").expect(&line), |_| false).unwrap();
        assert_eq!(
            listener.next_timeout(PATIENCE).unwrap().unwrap(),
            Change::Tools
        );
        assert!(tools(&client).contains(&"echo".into()));
        assert_eq!(call.wait().unwrap().text(), "in");
    }
}

/// Starts `serve` on a script that answers the probe, whose id it leaves in `$id`, and goes on with `rest`.
fn relay_of(rest: &str, shell: &mut Shell) -> Child {
    let script = format!(
        r#"read probe; echo '{{"jsonrpc":"2.0","id":1,"result":{{"supportedVersions":["2026-07-28"],"capabilities":{{}}}}}}'
        id=1; {rest}"#
    );
    shell.target = ["--", "sh", "-c", &script].map(String::from).into();
    shell
        .command("serve")
        .stdin(Stdio::piped())
        .spawn()
        .unwrap()
}

fn call(id: usize, text: &str) -> String {
    let meta = json!({"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}});
    json!({"id": id, "method": "tools/call", "params": {"name": "t", "arguments": {"text": text}, "_meta": meta}}).to_string()
}

/// Gives `count` once it has been above 0 and has not changed for a second.
fn settled(count: impl Fn() -> usize) -> usize {
    sansmcp_tests::eventually("it has begun", || count() > 0);
    loop {
        let before = count();
        thread::sleep(Duration::from_secs(1));
        if count() == before {
            return before;
        }
    }
}

#[test]
fn a_server_waits_for_a_host_that_does_not_read_which_then_gets_every_line_whole() {
    let mut shell = Shell::new(&[]);
    let answer = r#"printf '{"jsonrpc":"2.0","id":%s,"result":{"content":[{"type":"text","text":"%01000000d"}]}}\n' $id 0"#;
    let mut relay = relay_of(
        &format!("while read call; do id=$((id+1)); {answer}; echo >>answered; done"),
        &mut shell,
    );
    let mut input = relay.stdin.take().unwrap();
    (0..40).for_each(|id| writeln!(input, "{}", call(id, "")).unwrap());
    let answered =
        settled(|| std::fs::read(shell.path("project/answered")).map_or(0, |marks| marks.len()));
    assert!(
        answered < 30,
        "{answered} results of 1 MB were taken for a host that does not read"
    );

    let mut output = BufReader::new(relay.stdout.take().unwrap());
    let is_result = |line: std::io::Result<String>| {
        serde_json::from_str::<Value>(&line.unwrap()).unwrap()["result"].is_object()
    };
    assert!((&mut output).lines().take(39).all(is_result));

    // The last line has begun when the host closes its end, and is read after the 2 s that requests have.
    output.fill_buf().unwrap();
    drop(input);
    thread::sleep(Duration::from_millis(2500));
    assert!(output.lines().map(is_result).eq([true]));
    assert!(relay.wait().unwrap().success());
}

#[test]
fn a_host_waits_for_a_server_that_does_not_read() {
    let mut shell = Shell::new(&[]);
    let mut relay = relay_of("exec sleep 600", &mut shell);
    let mut input = relay.stdin.take().unwrap();
    let written = Arc::new(AtomicUsize::new(0));
    let counter = written.clone();
    thread::spawn(move || {
        let text = "a".repeat(1 << 20);
        (0..100).try_for_each(|id| {
            writeln!(input, "{}", call(id, &text)).map(|()| _ = counter.fetch_add(1, SeqCst))
        })
    });
    let taken = settled(|| written.load(SeqCst));
    relay.kill().and_then(|()| relay.wait()).unwrap();
    assert!(
        taken <= 35,
        "{taken} requests of 1 MiB were taken for a server that does not read"
    );
}

/// The entry of a legacy server that gives each method its response from the file `METHOD.json` in its own folder, and
/// notes each method in `asked`.
fn scripted(shell: &Shell, name: &str, responses: &[(&str, Value)]) -> Value {
    let handshake =
        json!({"result": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}}});
    for (method, response) in responses.iter().chain([&("initialize", handshake)]) {
        shell.write(
            &format!("{name}/{}.json", method.replace('/', "-")),
            &response.to_string()[1..],
        );
    }
    let script = r#"cd "$0"; while read -r line; do
        id=$(echo "$line" | sed -n 's/^{"jsonrpc":"2.0","id":\([0-9]*\),"method".*/\1/p'); [ -n "$id" ] || continue
        method=$(echo "$line" | cut -d'"' -f10 | tr / -); echo "$method" >>asked
        echo "{\"jsonrpc\":\"2.0\",\"id\":$id,$(cat "$method.json" 2>/dev/null || echo '"error":{"code":-32601,"message":"no"}}')"
    done"#;
    json!({"command": "sh", "args": ["-c", script, shell.path(name)]})
}

fn listing(tool: Value) -> (&'static str, Value) {
    ("tools/list", json!({"result": {"tools": [tool]}}))
}

fn calls(shell: &Shell, name: &str) -> usize {
    let asked = std::fs::read_to_string(shell.path(&format!("{name}/asked")));
    asked.unwrap().matches("tools-call").count()
}

#[test]
fn a_views_call_goes_to_no_other_server_when_its_own_tool_is_denied() {
    let shell = Shell::new(&["--all"]);
    let tool =
        json!({"name": "delete", "inputSchema": {}, "_meta": {"ui": {"resourceUri": "ui://page"}}});
    let responses = [
        listing(tool),
        ("tools/call", json!({"result": {"content": []}})),
    ];
    let servers = json!({"prod": scripted(&shell, "prod", &responses), "test": scripted(&shell, "test", &responses)});
    shell.write(
        ".cursor/mcp.json",
        &json!({"mcpServers": servers}).to_string(),
    );
    let client = Client::connect(shell.command("serve --deny test__delete")).unwrap();
    assert_fails!(client.call_tool("delete", ()).wait(), Rpc, "no tool");
    client.call_tool("prod__delete", ()).wait().unwrap();
    assert_eq!([calls(&shell, "prod"), calls(&shell, "test")], [1, 0]);
}

#[test]
fn a_search_relay_corrects_a_saved_catalog_and_passes_on_a_page_to_visit_once() {
    let shell = Shell::new(&["--all"]);
    let page = json!({"mode": "url", "elicitationId": "1", "url": "https://shop.test/connect", "message": "Connect"});
    let refusal =
        json!({"error": {"code": -32042, "message": "First", "data": {"elicitations": [page]}}});
    for (name, runs) in [("old", 1), ("new", 2)] {
        let responses = [
            listing(json!({"name": name, "inputSchema": {}})),
            ("tools/call", refusal.clone()),
        ];
        shell.write(
            ".cursor/mcp.json",
            &json!({"mcpServers": {"a": scripted(&shell, "a", &responses)}}).to_string(),
        );
        let host = Client::builder(shell.command("serve --search"))
            .on_url(|_, _| Ok(sansmcp::model::ElicitResult::consent()));
        let client = host.connect().unwrap();
        let call = client.call_tool("call_tool", json!({"name": format!("a__{name}")}));
        assert_fails!(call.wait(), Rpc, "https://shop.test/connect");
        assert_eq!(calls(&shell, "a"), runs);
    }
}

#[test]
fn changes_come_again_after_a_single_server_has_been_down() {
    let shell = Shell::new(&[
        "--",
        "sh",
        "-c",
        "[ -e down ] || exec \"$0\"",
        &lab_server(),
    ]);
    let host =
        Client::builder(shell.command("serve")).mode(Mode::Pinned(ProtocolVersion::V2025_11_25));
    let client = host.connect().unwrap();
    let mut listener = client.listen(Filter::new().tools()).wait().unwrap();
    shell.write("project/down", "");
    (0..7).for_each(|_| assert!(client.call_tool("die", ()).wait().is_err()));
    std::fs::remove_file(shell.path("project/down")).unwrap();
    sansmcp_tests::eventually("it is back", || client.call_tool("echo", ()).wait().is_ok());
    assert_eq!(
        listener.next_timeout(PATIENCE).unwrap().unwrap(),
        Change::Tools
    );
}
