//! Open connections.

use crate::group::many;
use crate::pty::Terminal;
use crate::shell::{Ran, Shell, lab_server};
use crate::signals::signal;
use sansmcp::model::ProtocolVersion;
use sansmcp_tests::front::{Style, front};
use sansmcp_tests::lab::lab;
use sansmcp_tests::web::Web;
use sansmcp_tests::{eventually, is_running};
use serde_json::json;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

const FOLDER: &str = ".local/state/sansmcp/sessions";

/// The connection `a`, until this is dropped.
struct Open {
    shell: Shell,
    pid: u32,
}

impl Open {
    fn new(shell: Shell, options: &str) -> Self {
        shell.run(format!("open a {options}").trim()).text();
        let mut open = Self { shell, pid: 0 };
        open.pid = open.plain("sessions --json").json()["sessions"][0]["pid"]
            .as_u64()
            .unwrap() as u32;
        open
    }

    fn lab(version: &str) -> Self {
        Self::new(Shell::new(&["--", &lab_server(), version]), "")
    }

    fn plain(&self, args: &str) -> Ran {
        self.shell.untargeted(args).output().unwrap().into()
    }

    fn command(&self, args: &str) -> Command {
        self.shell.untargeted(&format!("{args} --session a"))
    }

    fn run(&self, args: &str) -> Ran {
        self.command(args).output().unwrap().into()
    }

    fn number(&self, tool: &str) -> u32 {
        self.run(&format!("call {tool}"))
            .text()
            .trim()
            .parse()
            .unwrap()
    }

    fn files(&self) -> usize {
        fs::read_dir(self.shell.path(FOLDER)).unwrap().count()
    }

    #[track_caller]
    fn is_like_a_direct_command(&self, commands: &[&str]) {
        for args in commands {
            let [open, direct] = [self.run(args), self.shell.run(args)]
                .map(|ran| (ran.status, ran.stdout, ran.stderr));
            assert_eq!(open, direct, "{args}");
        }
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        self.plain("close a");
    }
}

#[test]
fn output_and_exit_status_are_those_of_a_direct_command() {
    for version in ["2025-06-18", "2026-07-28"] {
        Open::lab(version).is_like_a_direct_command(&[
            "info --json",
            "tools",
            "resources --json",
            "templates",
            "prompts",
            "prompt recommend genre=poetry --json",
            "complete recommend genre=p",
            "read lab://blob --json",
            "read no://such",
            "request tools/list",
            "request no/such",
            "listen --count 0",
            "call media --json",
            "call lookup_book title=Dune --json --validate",
            "call lookup_book title=Solaris",
            "call lookup_bok",
            "call refuse",
            "call log --log-level info",
            "call form --answer name=Ada",
            "call form --answer copies=2",
            "call hang --timeout 2",
        ]);
    }
}

#[test]
fn a_form_that_gets_no_answer_is_described() {
    for version in ["2025-06-18", "2026-07-28"] {
        let open = Open::lab(version);
        let said = open.run("call form").stderr;
        assert!(
            said.contains("`name`") && said.contains("`copies`"),
            "{said}"
        );
    }
}

#[test]
fn a_group_is_as_it_is_with_all() {
    let open = Open::new(many(), "");
    open.is_like_a_direct_command(&[
        "tools --json",
        "tools --search book",
        "prompts",
        "resources",
        "call east__echo text=1",
        "call north__echo",
        "templates",
    ]);
    assert_eq!(
        open.run("info --json").json()["servers"][0]["status"],
        "failed"
    );
    open.run("call dead__echo").fails(4, &["false"]);
    open.run("call east__panic").fails(2, &["panic"]);
    assert_eq!(open.number("east__pid"), open.number("east__pid"));
}

#[test]
fn the_server_stays_until_the_connection_is_closed() {
    let open = Open::lab("2026-07-28");
    let server = open.number("pid");
    assert_eq!(open.number("pid"), server);
    open.shell.run("open a").fails(2, &["already open"]);
    open.run("tools --mode legacy")
        .fails(2, &["`--mode` cannot be used with `--session`"]);
    open.run("tools --assume-pkce")
        .fails(2, &["`--assume-pkce` cannot be used with `--session`"]);
    assert_eq!(
        open.plain("close a --json").json(),
        json!({"name": "a", "open": false})
    );
    assert!(!is_running(server) && open.files() == 0);
    open.run("tools").fails(2, &["no connection `a`"]);
}

#[test]
fn a_connection_that_cannot_be_made_fails_as_a_command_does_and_leaves_nothing() {
    let shell = Shell::new(&["--", "no-such-program"]);
    shell.run("open a").fails(4, &["no-such-program"]);
    shell.run("open ../a").fails(2, &["not a valid name"]);
    assert_eq!(fs::read_dir(shell.path(FOLDER)).unwrap().count(), 0);
}

#[test]
fn fifty_commands_at_once_each_get_their_own() {
    for version in ["2025-11-25", "2026-07-28"] {
        let open = Open::lab(version);
        let start = |number: usize| match number % 2 {
            0 => open
                .command(&format!(
                    "call sleep ms:={} text=<{number}>",
                    250 - 5 * number
                ))
                .spawn(),
            _ => open
                .command(&format!("call form --answer name=<{number}>"))
                .spawn(),
        };
        let running = Vec::from_iter((0..50).map(|number| start(number).unwrap()));
        for (number, command) in running.into_iter().enumerate() {
            let text = Ran::from(command.wait_with_output().unwrap()).text();
            assert!(text.contains(&format!("<{number}>")), "{number}: {text}");
        }
    }
}

#[test]
fn ctrl_c_cancels_only_its_own_call() {
    let open = Open::lab("2025-11-25");
    let [mut first, mut second] = [(); 2].map(|()| open.command("call hang").spawn().unwrap());
    eventually("both hang", || open.number("hanging") == 2);
    signal("INT", first.id());
    assert_eq!(first.wait().unwrap().code(), Some(130));
    eventually("one hangs", || open.number("hanging") == 1);
    assert!(second.try_wait().unwrap().is_none());
    second.kill().and_then(|()| second.wait()).unwrap();
    eventually("none hangs", || open.number("hanging") == 0);
}

#[test]
fn a_terminal_gets_its_progress_and_its_form_but_none_that_may_be_anothers() {
    let open = Open::lab("2025-11-25");
    assert!(
        Terminal::run(open.command("call count"))
            .finish()
            .contains("% counting")
    );
    let mut terminal = Terminal::run(open.command("call form"));
    terminal.answer("Answer? [Y/n] ", "n");
    assert!(terminal.finish().contains("decline"));

    let mut other = open.command("call hang").spawn().unwrap();
    eventually("it hangs", || open.number("hanging") == 1);
    open.run("call form").fails(1, &["several commands"]);
    open.run("call form --answer name=Ada --timeout 2")
        .fails(5, &["waiting 2s for other commands"]);
    other.kill().and_then(|()| other.wait()).unwrap();
}

#[test]
fn after_a_kill_the_next_command_says_so_and_tidies_up() {
    let open = Open::lab("2026-07-28");
    let (server, hanging) = (
        open.number("pid"),
        open.command("call hang").spawn().unwrap(),
    );
    eventually("it hangs", || open.number("hanging") == 1);
    signal("KILL", open.pid);
    Ran::from(hanging.wait_with_output().unwrap())
        .fails(4, &["killed", "state is gone", "may have run"]);
    eventually("the server is gone", || !is_running(server));
    assert_eq!(open.files(), 0);

    for (name, why) in [("KILL", "was killed"), ("TERM", "told to stop")] {
        let open = Open::lab("2026-07-28");
        signal(name, open.pid);
        eventually("it is gone", || !is_running(open.pid));
        open.run("tools").fails(4, &[why, "sansmcp open a"]);
        assert_eq!(open.files(), 0);
        open.shell.run("open a").text();
        open.run("tools").text();
    }
}

#[test]
fn no_step_runs_once_the_server_has_lost_its_state() {
    let open = Open::lab("2026-07-28");
    open.run("call die").fails(4, &["may have run"]);
    for _ in 0..2 {
        open.run("call echo")
            .fails(4, &["state is gone", "sansmcp close"]);
    }
    open.plain("close a").text();
    open.shell.run("open a").text();
    assert_eq!(open.run("call echo").stderr, "");
}

#[test]
fn a_form_that_a_call_given_up_may_have_asked_gets_no_prepared_answer() {
    let open = Open::lab("2025-06-18");
    open.run("call form --answer name=Ada").text();
    open.run("call hang --timeout 1").fails(5, &[]);
    let refused = open
        .run("call form --answer name=Ada")
        .fails(2, &["given up earlier"]);
    assert!(!refused.stdout.contains("Ada"));
    open.run("call echo --answer name=Ada").text();
}

#[test]
fn each_command_that_waits_is_told_of_a_crash() {
    let open = Open::lab("2026-07-28");
    let waiting = [(); 6].map(|()| open.command("call hang").spawn().unwrap());
    eventually("all of them wait", || open.number("hanging") == 6);
    signal("KILL", open.pid);
    for command in waiting {
        Ran::from(command.wait_with_output().unwrap()).fails(4, &["crashed or was killed"]);
    }
}

#[test]
fn a_recording_that_breaks_fails_the_commands_and_the_close() {
    let shell = Shell::with_lab();
    assert!(
        Command::new("mkfifo")
            .arg(shell.path("project/pipe"))
            .status()
            .unwrap()
            .success()
    );
    let mut reader = Command::new("cat")
        .arg(shell.path("project/pipe"))
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    let open = Open::new(shell, "--record pipe");
    open.run("call echo").text();
    reader.kill().and_then(|()| reader.wait()).unwrap();
    assert_eq!(
        open.run("call echo text=a")
            .fails(4, &["cannot write the recording"])
            .stdout,
        "a"
    );
    open.plain("close a")
        .fails(4, &["cannot write the recording"]);
}

#[test]
fn only_a_connection_without_a_command_is_idle() {
    let open = Open::new(Shell::with_lab(), "--idle 3");
    open.run("call sleep ms:=3500").text();
    let server = open.number("pid");
    eventually("it has ended", || !is_running(open.pid));
    assert!(!is_running(server));
    assert_eq!(
        open.plain("sessions").fails(0, &["idle for 3 s"]).stdout,
        ""
    );
}

#[test]
fn no_secret_is_left_where_others_could_look() {
    let web = Web::new(front(lab(), Style::Events));
    let url = format!("{}?key=hunter2", web.url());
    let open = Open::new(Shell::new(&["--server", &url, "-H", "X-Key: hunter2"]), "");
    let quoted = open
        .run("call lookup_book title=hunter2 --verbose")
        .fails(1, &["***"]);
    assert!(!quoted.stderr.contains("hunter2"), "{}", quoted.stderr);
    let mut ps = Command::new("ps");
    let arguments = ps
        .args(["-o", "args=", "-p", &open.pid.to_string()])
        .stderr(Stdio::inherit())
        .output();
    assert!(
        Ran::from(arguments.unwrap())
            .text()
            .ends_with(" keep-open a\n")
    );
    let folder = open.shell.path(FOLDER);
    assert!(
        !fs::read_to_string(folder.join("a.json"))
            .unwrap()
            .contains("hunter2")
    );
    for (file, mode) in [("", 0o700), ("a.json", 0o600), ("a.sock", 0o600)] {
        assert_eq!(
            fs::metadata(folder.join(file))
                .unwrap()
                .permissions()
                .mode()
                & 0o777,
            mode
        );
    }
    fs::set_permissions(&folder, Permissions::from_mode(0o755)).unwrap();
    open.run("tools").fails(2, &["chmod 700"]);
    fs::set_permissions(&folder, Permissions::from_mode(0o700)).unwrap();
}

#[test]
fn a_host_shares_the_connection() {
    let open = Open::lab("2026-07-28");
    let host = sansmcp::blocking::Client::builder(open.command("serve")).strict();
    let client = host
        .mode(sansmcp::Mode::Pinned(ProtocolVersion::V2025_03_26))
        .connect()
        .unwrap();
    assert_eq!(
        client.call_tool("pid", ()).wait().unwrap().text(),
        open.number("pid").to_string()
    );
    client.close().unwrap();
}

#[test]
fn a_pipe_that_open_inherits_is_not_kept() {
    let open = Open::lab("2026-07-28");
    let mut pipeline = Command::new("sh");
    pipeline.args([
        "-c",
        r#""$0" open b -- "$1" 3>&1 | cat; "$0" close b"#,
        env!("CARGO_BIN_EXE_sansmcp"),
        &lab_server(),
    ]);
    let ran = Ran::from(
        pipeline
            .env("SANSMCP_HOME", open.shell.path("state"))
            .output()
            .unwrap(),
    );
    assert!(ran.text().ends_with("Closed b\n"));
}
