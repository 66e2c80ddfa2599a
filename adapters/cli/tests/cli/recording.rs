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
            drop(std::fs::remove_file(shell.path("project/a.jsonl")));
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
        replay(&shell, "read lab://blog --replay a.jsonl").fails(2, &["closest", "lab://blob"]);
        shell
            .untargeted("tools --record a.jsonl -- no-such-program")
            .output()
            .unwrap();
        replay(&shell, "listen --replay a.jsonl --tools")
            .fails(if version == "2025-06-18" { 0 } else { 2 }, &[]);
        replay(&shell, "read lab://blob --replay a.jsonl").text();
        shell.run("tools --replay a.jsonl").fails(2, &["not both"]);
    }
}

#[test]
fn a_secret_variable_is_masked_under_another_name() {
    let shell = Shell::new(&["--config", "mcp.json", "--server", "lab"]);
    let server = json!({"command": lab_server(), "env": {"LOGIN": "${DB_PASSWORD}"}});
    shell.write(
        "project/mcp.json",
        &json!({"mcpServers": {"lab": server}}).to_string(),
    );
    let mut command = shell.command("call env --record a.jsonl");
    let seen = Ran::from(command.env("DB_PASSWORD", "Sunflower42").output().unwrap());
    assert!(seen.text().contains("Sunflower42"));
    let file = std::fs::read_to_string(shell.path("project/a.jsonl")).unwrap();
    assert!(
        file.contains("LOGIN") && !file.contains("Sunflower42"),
        "{file}"
    );
}

#[test]
fn no_secret_is_recorded_and_no_ordinary_value_is_masked() {
    let shell = Shell::with_lab();
    let mut command = shell.command("call env password=swordfish --record a.jsonl");
    let variables = [
        ("SHOP_TOKEN", "hunter2"),
        ("SHOP", "Zq7madeup4mKx9Lw2"),
        ("REGION", "europe-west1"),
    ];
    assert!(
        Ran::from(command.envs(variables).output().unwrap())
            .text()
            .contains("hunter2")
    );
    let file = std::fs::read_to_string(shell.path("project/a.jsonl")).unwrap();
    assert!(
        ["hunter2", "Zq7madeup", "swordfish"]
            .iter()
            .all(|secret| !file.contains(secret)),
        "{file}"
    );
    for password in ["swordfish", "[masked]"] {
        let seen = replay(
            &shell,
            &format!("call env password={password} --replay a.jsonl"),
        )
        .json();
        assert_eq!(
            [&seen["SHOP_TOKEN"], &seen["REGION"]],
            ["[masked]", "europe-west1"]
        );
    }
    replay(&shell, "call env password=other --replay a.jsonl").fails(2, &["does not have"]);
}

#[test]
fn only_a_run_that_went_well_replaces_a_recording() {
    let shell = Shell::with_lab();
    let read = || std::fs::read_to_string(shell.path("project/a.jsonl")).unwrap();
    shell.run("call echo text=a --record a.jsonl").text();
    let earlier = read();
    for (failing, status) in [
        ("call ecko", 2),
        ("call die", 4),
        ("call hang --timeout 1", 5),
    ] {
        shell
            .run(&format!("{failing} --record a.jsonl"))
            .fails(status, &["left as it was"]);
        assert_eq!(read(), earlier);
    }
    shell.run("call refuse --record a.jsonl").fails(3, &[]);
    assert!(!read().contains("closed today"));
    assert_eq!(std::fs::read_dir(shell.path("project")).unwrap().count(), 1);
    #[cfg(unix)]
    assert_eq!(
        std::os::unix::fs::MetadataExt::mode(&shell.path("project/a.jsonl").metadata().unwrap())
            & 0o777,
        0o600
    );
}

#[test]
#[cfg(target_os = "linux")]
fn a_recording_that_cannot_be_written_fails_the_command_after_its_result() {
    let ran = Shell::with_lab().run("call echo text=a --record /dev/full");
    assert_eq!(ran.fails(4, &["cannot write the recording"]).stdout, "a");
}

#[test]
fn each_server_of_a_group_has_its_own_recording() {
    let shell = Shell::new(&["--all", "--config", "all.json"]);
    let lab = json!({"command": lab_server()});
    shell.write(
        "project/all.json",
        &json!({"mcpServers": {"east": lab, "../west": lab}}).to_string(),
    );
    let live = shell.run("tools --record tapes").text();
    for more in ["", " --all", " --all --config all.json"] {
        assert_eq!(
            replay(&shell, &format!("tools --replay tapes{more}")).text(),
            live
        );
    }
    for file in ["east", "..%2Fwest"] {
        assert!(
            replay(&shell, &format!("tools --replay tapes/{file}.jsonl"))
                .text()
                .contains("lookup_book")
        );
    }
    shell.run("call east__echo text=hi --record tapes").text();
    assert_eq!(
        replay(&shell, "call east__echo text=hi --replay tapes").text(),
        "hi"
    );
}
