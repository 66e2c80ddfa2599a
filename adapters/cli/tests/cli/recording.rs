//! `--record` and `--replay`.

use crate::shell::{Ran, Shell, lab_server};
use serde_json::json;

fn replay(shell: &Shell, args: &str) -> Ran {
    shell.untargeted(args).output().unwrap().into()
}

#[test]
fn a_replay_prints_and_exits_as_the_command_did() {
    for version in ["2025-06-18", "2026-07-28"] {
        let shell = Shell::new(&["--", &lab_server(), version]);
        for args in [
            "info",
            "tools --json",
            "call form --answer name=Ada",
            "call refuse",
            "call die",
            "read lab://blob --json",
        ] {
            let live = shell.run(&format!("{args} --record a.jsonl"));
            let replayed = replay(&shell, &format!("{args} --replay a.jsonl"));
            assert_eq!(
                (live.status, live.stdout),
                (replayed.status, replayed.stdout),
                "{args}"
            );
            assert!(
                live.stderr.ends_with(&replayed.stderr),
                "{}",
                replayed.stderr
            );
        }
        replay(&shell, "read lab://blog --replay a.jsonl").fails(2, &["nearest", "lab://blob"]);
        shell
            .untargeted("tools --record a.jsonl -- no-such-program")
            .output()
            .unwrap();
        replay(&shell, "listen --replay a.jsonl --tools")
            .fails(if version == "2025-06-18" { 0 } else { 2 }, &[]);
        replay(&shell, "read lab://blob --replay a.jsonl").text();
        shell.run("tools --replay a.jsonl").fails(2, &["name none"]);
    }
}

#[test]
fn neither_the_environment_nor_a_secret_argument_is_recorded() {
    let shell = Shell::with_lab();
    let mut command = shell.command("call env password=swordfish --record a.jsonl");
    let live = Ran::from(
        command
            .env("SHOP_TOKEN", "hunter2")
            .env("TENANT", "acme-4711")
            .output()
            .unwrap(),
    );
    assert!(live.text().contains("hunter2"));
    let file = std::fs::read_to_string(shell.path("project/a.jsonl")).unwrap();
    assert!(
        ["hunter2", "acme-4711", "swordfish"]
            .iter()
            .all(|secret| !file.contains(secret)),
        "{file}"
    );
    assert_eq!(
        replay(&shell, "call env password=other --replay a.jsonl").json()["TENANT"],
        "[masked]"
    );
}

#[test]
fn each_server_of_a_group_has_its_own_recording() {
    let shell = Shell::new(&["--all", "--config", "all.json"]);
    let lab = json!({"command": lab_server()});
    shell.write(
        "project/all.json",
        &json!({"mcpServers": {"east": lab, "../west": lab}}).to_string(),
    );
    shell.run("tools --record tapes").text();
    for file in ["east", "..%2Fwest"] {
        assert!(
            replay(&shell, &format!("tools --replay tapes/{file}.jsonl"))
                .text()
                .contains("lookup_book")
        );
    }
}
