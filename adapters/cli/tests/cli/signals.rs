//! What becomes of a call and its server when the command is killed or suspended.

use crate::shell::Shell;
use sansmcp_tests::{eventually, is_running};
use std::io::{BufRead, BufReader};
use std::process::{Child, Command};
use std::time::Duration;

const READY: &str = r#"read probe; echo '{"jsonrpc":"2.0","id":1,"result":{"supportedVersions":["2026-07-28"],"capabilities":{}}}'; read request"#;

/// Starts a listing on a server that, once it has the request, says its process id and runs `script`.
fn list(script: &str, options: &str) -> (Shell, Child, u32) {
    let shell = Shell::new(&[
        "--",
        "sh",
        "-c",
        &format!("{READY}; echo id $$ >&2; {script}"),
    ]);
    let mut command = shell
        .command(&format!("tools --verbose {options}"))
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(command.stderr.take().unwrap())
        .lines()
        .map_while(Result::ok);
    let server = lines
        .find_map(|line| line.rsplit_once("id ")?.1.parse().ok())
        .unwrap();
    std::thread::spawn(move || lines.count());
    (shell, command, server)
}

fn signal(name: &str, process: u32) {
    let kill = format!("kill -s {name} {process}");
    assert!(
        Command::new("sh")
            .args(["-c", &kill])
            .status()
            .unwrap()
            .success()
    );
}

#[test]
fn a_server_that_ignores_its_input_does_not_outlive_a_command_that_is_killed() {
    let (_shell, mut command, server) = list("trap '' TERM; exec sleep 600", "--timeout 600");
    command.kill().and_then(|()| command.wait()).unwrap();
    eventually("the server is gone", || !is_running(server));
}

#[test]
fn an_answer_that_came_during_a_suspension_counts() {
    let answer = r#"echo '{"jsonrpc":"2.0","id":2,"result":{"tools":[]}}'"#;
    let script = format!("sleep 0.5; kill -s STOP $PPID; yes '' | head -n 30000; {answer}; cat");
    let (_shell, mut command, _) = list(&script, "--timeout 3");
    std::thread::sleep(Duration::from_secs(4));
    signal("CONT", command.id());
    assert!(command.wait().unwrap().success());
}
