//! `fuzz`, on a server with a fault behind each kind of edge.

use crate::shell::{Ran, Shell, lab_server};
use serde_json::{Value, json};
use std::path::Path;

fn faulty(argument: &str) -> Shell {
    let server = Path::new(&lab_server()).with_file_name("faulty");
    Shell::new(&["--", server.to_str().unwrap(), argument])
}

fn findings(ran: Ran) -> Vec<Value> {
    let report: Value = serde_json::from_str(&ran.fails(1, &[]).stdout).unwrap();
    assert_eq!(report["sound"], false);
    report["findings"].as_array().unwrap().clone()
}

fn calls(shell: &Shell) -> String {
    std::fs::read_to_string(shell.path("project/calls.log")).unwrap()
}

/// Runs a finding's line in a shell, and gives its exit status.
fn repeat(shell: &Shell, finding: &Value) -> i32 {
    let script = format!(
        r#"sansmcp() {{ "$0" "$@"; }}; {}"#,
        finding["command"].as_str().unwrap()
    );
    let mut command = std::process::Command::new("sh");
    command.args(["-c", &script, env!("CARGO_BIN_EXE_sansmcp")]);
    command
        .env_clear()
        .env("HOME", shell.path(""))
        .current_dir(shell.path("project"));
    Ran::from(command.output().unwrap()).status
}

#[test]
fn each_planted_fault_is_found_shrunk_and_repeated_by_its_line() {
    let shell = faulty("faulty");
    let found = findings(shell.run("fuzz * --deny stall --json"));
    let expected = [
        ("empty", "crash", Some(json!("")), 4),
        ("unicode", "broken-frame", Some(json!("é")), 4),
        ("bound", "internal-error", Some(json!(4711)), 3),
        ("zero", "output-mismatch", Some(json!(0)), 4),
        ("negative", "internal-error", Some(json!(-1)), 3),
        ("choice", "output-mismatch", Some(json!("leather")), 4),
        ("absent", "internal-error", Some(json!(null)), 3),
        ("nested", "internal-error", Some(json!([{"grams": -1}])), 3),
        ("pattern", "internal-error", None, 3),
        ("format", "internal-error", None, 3),
        ("invalid", "internal-error", None, 3),
    ];
    assert_eq!(found.len(), expected.len(), "{found:#?}");
    for (finding, (tool, kind, x, status)) in found.iter().zip(expected) {
        assert_eq!([&finding["where"], &finding["name"]], [tool, kind]);
        assert_eq!(finding["arguments"]["title"], "a");
        assert!(
            x.is_none_or(|x| finding["arguments"]["x"] == x),
            "{finding}"
        );
        assert!(
            finding["repeats"] == true && finding["valid"] == (tool != "invalid"),
            "{finding}"
        );
        assert_eq!(repeat(&shell, finding), status, "{finding}");
    }
    assert!(!calls(&shell).contains("stall"));
}

#[test]
fn a_hang_is_a_finding_and_the_run_goes_on() {
    let ran = faulty("faulty")
        .run("fuzz stall zero --timeout 1 --cases 40")
        .fails(1, &[]);
    assert!(ran.stdout.contains("hang in stall: "), "{}", ran.stdout);
    assert!(
        ran.stdout.contains("x:=true --timeout=1 -- "),
        "{}",
        ran.stdout
    );
    assert!(ran.stdout.contains("output-mismatch in zero: "));
}

#[test]
fn a_sound_server_has_no_finding() {
    let report = faulty("sound").run("fuzz * --json").json();
    assert!(report["sound"] == true && report["findings"] == json!([]));
    let tools = report["tools"].as_array().unwrap();
    assert!(tools[0]["toolErrors"].as_u64() > Some(0) && tools[2]["toolErrors"] == 0);
    assert!(tools.len() == 12 && tools.iter().all(|tool| tool["calls"].as_u64() > Some(50)));
}

#[test]
fn the_first_tool_error_has_a_line_that_repeats_it() {
    let shell = faulty("sound");
    let report = shell.run("fuzz empty --json").json();
    let line = &report["tools"][0]["toolErrorCommand"];
    assert_eq!(repeat(&shell, &serde_json::json!({"command": line})), 1);
}

#[test]
fn a_tool_that_never_ran_is_pointed_out() {
    let shell = Shell::with_lab();
    assert!(shell.run("fuzz form").text().contains("needed a form"));
    assert_ne!(
        shell.run("fuzz form --json").json()["tools"][0]["refusals"],
        0
    );
}

#[test]
fn only_the_named_tools_are_called_and_the_seed_decides_how() {
    let [first, again, other] = [1, 1, 2].map(|seed| {
        let shell = faulty("sound");
        shell.run(&format!("fuzz ne* --seed {seed}")).text();
        calls(&shell)
    });
    assert!(first == again && first != other);
    assert!(
        first
            .lines()
            .all(|line| line.starts_with("\"negative\"") || line.starts_with("\"nested\""))
    );

    let shell = faulty("sound");
    shell.run("fuzz").fails(2, &["<TOOL>"]);
    shell
        .run("fuzz zero emty")
        .fails(2, &["no tool `emty`", "empty"]);
    shell.run("fuzz zero --deny z*").fails(2, &["--deny"]);
    shell
        .run("fuzz * --deny stal")
        .fails(2, &["`--deny stal` matches no tool"]);
    assert_eq!(calls(&shell), "");
}
