//! `--all`, and tools for a model.

use crate::shell::{Shell, lab_server};
use sansmcp_tests::authority::protected_lab;
use sansmcp_tests::web::Web;
use sansmcp_tests::{eventually, is_running};
use serde_json::{Value, json};
use std::path::Path;
use std::process::Command;

/// Two sound servers, a dead one, and two that must not start.
pub fn many() -> Shell {
    let (shell, lab) = (Shell::new(&["--all"]), lab_server());
    let trap = |disabled| json!({"command": "touch", "args": [shell.path("launched")], "disabled": disabled});
    let west = format!("touch {}; exec {lab}", shell.path("west").display());
    let own = json!({"mcpServers": {
        "east": {"command": lab, "disabledTools": ["panic"]},
        "west.shop": {"command": "sh", "args": ["-c", west]},
        "dead": {"command": "false"},
        "off": trap(true),
    }});
    shell.write(".cursor/mcp.json", &own.to_string());
    shell.write(
        "project/.mcp.json",
        &json!({"mcpServers": {"theirs": trap(false)}}).to_string(),
    );
    shell
}

fn column<'a>(list: &'a Value, key: &str) -> Vec<&'a str> {
    Vec::from_iter(
        list.as_array()
            .unwrap()
            .iter()
            .map(|entry| entry[key].as_str().unwrap()),
    )
}

#[test]
fn the_users_own_servers_are_listed_and_a_dead_one_fails_the_command() {
    let shell = many();
    let partial = |args: &str| shell.run(args).fails(4, &["warning: dead: "]).stdout;
    let tools: Value = serde_json::from_str(&partial("tools --json")).unwrap();
    let names = column(&tools["tools"], "name");
    assert!(names.contains(&"east__echo") && !names.contains(&"east__panic"));
    let other = names.iter().find(|name| name.ends_with("__panic")).unwrap();
    shell
        .run(&format!("call {other}"))
        .fails(1, &["the tool failed"]);
    for list in ["resources", "prompts"] {
        let listed = serde_json::from_str::<Value>(&partial(&format!("{list} --json"))).unwrap();
        let mut servers = column(&listed[list], "server");
        servers.dedup();
        assert_eq!(servers, ["east", "west.shop"]);
        assert!(partial(list).starts_with("east  "));
    }
    let info = shell.run("info --json").json();
    assert_eq!(
        column(&info["servers"], "status"),
        ["failed", "ready", "ready"]
    );
    assert_eq!(info["servers"][1]["protocolVersion"], "2026-07-28");
    shell.run("info --strict").fails(4, &["dead: "]);
    assert!(!shell.path("launched").exists());
}

#[test]
fn a_call_starts_only_its_server() {
    let shell = many();
    assert_eq!(
        shell.run("call east__mirror limit=5").json(),
        json!({"limit": 5})
    );
    shell
        .run("call east__panic")
        .fails(2, &["panic", "mcp.json"]);
    shell.run("call east__ecko").fails(2, &["east__echo"]);
    shell.run("call dead__echo").fails(4, &[]);
    for absent in ["echo", "off__echo", "theirs__echo"] {
        shell
            .run(&format!("call {absent}"))
            .fails(2, &["SERVER__TOOL", "east"]);
    }
    for refused in [
        "templates",
        "login",
        "tools --server east",
        "tools --header A:b",
    ] {
        shell.run(refused).fails(2, &["--all"]);
    }
    assert!(!shell.path("west").exists() && !shell.path("launched").exists());
}

#[test]
fn tools_are_searched_and_given_in_an_apis_format() {
    let found = many()
        .run("tools --json --search mirroring --limit 1")
        .fails(4, &["dead: "]);
    let found: Value = serde_json::from_str(&found.stdout).unwrap();
    assert_eq!(column(&found["tools"], "name"), ["east__mirror"]);
    for (api, name) in [
        ("openai", "/0/function/name"),
        ("anthropic", "/0/name"),
        ("gemini", "/0/functionDeclarations/0/name"),
    ] {
        let tools = Shell::with_lab()
            .run(&format!("tools --search mirror --format {api}"))
            .json();
        assert_eq!(tools.pointer(name).unwrap(), "mirror");
    }
}

#[test]
fn a_signed_out_server_names_its_login() {
    let (shell, protected) = (Shell::new(&["--all"]), protected_lab().0);
    shell.write(
        ".cursor/mcp.json",
        &json!({"mcpServers": {"locked": {"url": protected.url()}}}).to_string(),
    );
    shell
        .run("tools")
        .fails(6, &["sansmcp login --server locked"]);
}

#[test]
fn an_interrupt_ends_servers_that_are_still_starting() {
    let shell = Shell::new(&["--all"]);
    let script = format!("echo $$ > {}; exec sleep 600", shell.path("pid").display());
    shell.write(
        ".cursor/mcp.json",
        &json!({"mcpServers": {"mute": {"command": "sh", "args": ["-c", script]}}}).to_string(),
    );
    let command = shell.command("tools").spawn().unwrap();
    let server = || {
        std::fs::read_to_string(shell.path("pid"))
            .ok()?
            .trim()
            .parse()
            .ok()
    };
    eventually("it has started", || server().is_some());
    crate::signals::signal("INT", command.id());
    let ran = command.wait_with_output().unwrap();
    assert_eq!((ran.status.code(), ran.stdout.len()), (Some(130), 0));
    assert!(!is_running(server().unwrap()));
}

/// The stand-in for a model searches, calls what it found wrongly and then rightly, and repeats the answer.
#[test]
fn the_example_agent_finds_a_tool_and_mends_its_call() {
    let model = Web::new(|request, responder| {
        let request = request.json();
        let messages = request["messages"].as_array().unwrap();
        let last = messages.last().unwrap()["content"].as_str().unwrap();
        let calling = |name: &str, arguments: String| json!({"tool_calls": [{"index": 0, "id": "1", "function": {"name": name, "arguments": arguments}}]});
        let message = match messages.len() {
            1 => calling("search_tools", json!({"query": last}).to_string()),
            3 if last.contains("east__echo") => calling("call_tool", "{\"name\":".into()),
            5 if last.contains("not valid JSON") => calling(
                "call_tool",
                json!({"name": "east__echo", "arguments": {"text": "hello"}}).to_string(),
            ),
            _ => {
                json!({"content": format!("{last} with {} tools", request["tools"].as_array().unwrap().len())})
            }
        };
        let event = json!({"choices": [{"delta": message, "finish_reason": "stop"}]});
        responder.send(200, "", &format!("data: {event}\n\n"))
    });
    let (shell, mut agent) = (
        many(),
        Command::new(Path::new(&lab_server()).with_file_name("agent")),
    );
    agent
        .arg(shell.path(".cursor/mcp.json"))
        .args(["chat", &model.url(), "any", "echo something"]);
    let ran = crate::shell::Ran::from(agent.env("NO_PROXY", "*").output().unwrap());
    assert_eq!(ran.text(), "\n\n\nhello with 2 tools\n");
}

#[test]
fn a_relay_that_its_own_config_lists_leaves_itself_out() {
    let shell = Shell::new(&["--all"]);
    let script = r#"echo >>"$HOME/starts"; exec env -i HOME="$HOME" "$0" serve "$@""#;
    let relay = |args: &[&str]| json!({"command": "sh", "args": ([&["-c", script, env!("CARGO_BIN_EXE_sansmcp")], args].concat())});
    let servers = json!({"lab": {"command": lab_server()}, "all": relay(&["--all"])});
    shell.write(
        ".cursor/mcp.json",
        &json!({"mcpServers": servers}).to_string(),
    );
    let tools = shell.run("tools --json").json();
    assert!(
        column(&tools["tools"], "server")
            .iter()
            .all(|server| *server == "lab")
    );
    assert_eq!(std::fs::read_to_string(shell.path("starts")).unwrap(), "\n");

    shell.write(
        ".cursor/mcp.json",
        &json!({"mcpServers": {"me": relay(&["--server", "me"])}}).to_string(),
    );
    let ran = shell.untargeted("tools --server me").output().unwrap();
    assert!(
        !ran.status.success()
            && String::from_utf8_lossy(&ran.stderr).contains("`sansmcp serve` on itself")
    );
}
