use crate::shell::{Ran, Shell};
use sansmcp_tests::authority::{browse, protected_lab};
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::time::Duration;

pub fn log_in(shell: &Shell) {
    log_in_by(shell.command("login --no-browser"), false);
}

/// The redirect's address is pasted, or else visited.
fn log_in_by(mut command: Command, pastes: bool) {
    let mut login = command.stdin(Stdio::piped()).spawn().unwrap();
    let line = BufReader::new(login.stderr.as_mut().unwrap())
        .lines()
        .next()
        .unwrap()
        .unwrap();
    let page = line.strip_prefix("Sign in at ").expect(&line);
    let back = browse(page, |url| pastes && url.contains("?code=")).unwrap();
    if pastes {
        writeln!(login.stdin.as_mut().unwrap(), "{back}").unwrap();
    }
    assert!(
        Ran::from(login.wait_with_output().unwrap())
            .text()
            .starts_with("Signed in")
    );
}

#[test]
fn a_sign_in_is_used_and_refreshed_once_by_many_processes_until_logout() {
    let (web, authority) = protected_lab();
    let shell = Shell::new(&["--server", &web.url()]);
    shell.run("tools").fails(6, &["sansmcp login --server"]);
    shell.run("login").fails(6, &["--no-browser"]);
    log_in(&shell);
    assert_eq!(shell.run("call echo text=hi").text(), "hi");

    authority.lock().unwrap().access = None;
    let racers = [(); 6].map(|()| shell.command("call echo text=hi").spawn().unwrap());
    racers
        .into_iter()
        .for_each(|racer| assert_eq!(Ran::from(racer.wait_with_output().unwrap()).text(), "hi"));
    assert_eq!(
        authority.lock().unwrap().grant_types(),
        ["authorization_code", "refresh_token"]
    );

    assert!(shell.run("logout").text().starts_with("Signed out"));
    shell.run("tools").fails(6, &[]);
}

#[test]
fn an_account_signs_in_by_a_code_and_logout_revokes_only_its_tokens() {
    let (web, authority) = protected_lab();
    let shell = Shell::new(&["--server", &web.url()]);
    log_in(&shell);
    shell
        .run("tools --account work")
        .fails(6, &["sansmcp login", "--account work"]);
    let ran = shell.run("login --device --account work");
    assert!(ran.stderr.contains("WDJB-MJHT") && ran.text().contains("#work"));
    assert_eq!(shell.run("call echo text=hi --account work").text(), "hi");
    assert!(
        shell
            .run("logout --account work")
            .text()
            .starts_with("Signed out")
    );
    assert_eq!(authority.lock().unwrap().revoked, ["refresh-2", "access-2"]);

    drop(web);
    let ran = shell.run("logout");
    assert!(ran.stderr.contains("not revoked") && ran.text().starts_with("Signed out"));
    assert!(
        shell
            .run("logout")
            .text()
            .starts_with("There was no sign-in")
    );
}

#[test]
fn a_login_line_is_printed_only_if_running_it_mends_the_failure() {
    let (web, authority) = protected_lab();
    let (mut shell, tenants) = (
        Shell::new(&["--server", &web.url()]),
        "https://login.example/{tenant}",
    );
    for metadata in authority
        .lock()
        .unwrap()
        .documents
        .values_mut()
        .filter(|it| it["issuer"].is_string())
    {
        metadata["issuer"] = tenants.into();
        metadata["code_challenge_methods_supported"].take();
        metadata["registration_endpoint"].take();
    }
    let line_of = |ran: Ran| {
        Some(
            ran.fails(6, &[])
                .stderr
                .split_once("sansmcp login")?
                .1
                .trim()
                .replace('\'', ""),
        )
    };
    assert_eq!(line_of(shell.run("tools").fails(6, &["--client-id"])), None);
    assert_eq!(
        line_of(
            shell
                .run("tools --client-id app -H X-Key:hunter2")
                .fails(6, &["same `--header`"])
        ),
        None
    );
    let line = line_of(shell.run("tools --client-id app --redirect-uri https://app.example/back"))
        .unwrap();
    let target = std::mem::take(&mut shell.target);
    log_in_by(shell.command(&format!("login {line}")), true);
    shell.target = target;

    authority.lock().unwrap().access = None;
    shell.run("tools").text();
    let mut authority = authority.lock().unwrap();
    (authority.access, authority.refresh) = (None, None);
    drop(authority);
    assert_eq!(
        line_of(shell.run("tools")).unwrap(),
        format!("--server {} --no-browser", web.url())
    );
    log_in_by(shell.command("login --no-browser"), true);
    shell.run("tools").text();
}

#[test]
fn login_signs_in_where_anyone_may_connect_and_says_so_where_nobody_can() {
    let (web, authority) = protected_lab();
    let shell = Shell::new(&["--server", &web.url()]);
    authority.lock().unwrap().is_open = true;
    log_in(&shell);
    authority.lock().unwrap().documents.clear();
    assert!(
        shell
            .run("login --no-browser")
            .text()
            .starts_with("No sign-in")
    );
    authority.lock().unwrap().is_open = false;
    shell.run("tools").text();
}

#[test]
#[cfg(target_os = "linux")]
fn on_a_terminal_the_browser_is_opened_when_it_is_needed() {
    use crate::pty::Terminal;
    use std::os::unix::fs::PermissionsExt;
    let (web, _) = protected_lab();
    let shell = Shell::new(&["--server", &web.url()]);
    shell.write("browser", "#!/bin/sh\necho \"$1\" > page");
    std::fs::set_permissions(shell.path("browser"), PermissionsExt::from_mode(0o700)).unwrap();
    let mut command = shell.command("call echo text=hi");
    command.env("BROWSER", shell.path("browser"));
    let terminal = Terminal::run(command);
    let page = || std::fs::read_to_string(shell.path("project/page")).unwrap_or_default();
    sansmcp_tests::eventually("the browser is opened", || page().ends_with('\n'));
    browse(&page(), |_| false).unwrap();
    assert!(terminal.finish().ends_with("hi\r\n"));
}

#[test]
#[ignore = "installs a real server"]
fn login_a_call_an_expiry_and_a_refresh_against_the_python_sdk() {
    let peer = sansmcp_tests::peers::python("2.4.1", "bookshop.py").listen("oauth");
    let shell = Shell::new(&["--server", &peer.url()]);
    let stored = || {
        let files = std::fs::read_dir(shell.path(".local/state/sansmcp/sign-ins"))
            .unwrap()
            .flatten();
        files
            .map(|file| std::fs::read_to_string(file.path()).unwrap())
            .collect::<String>()
    };
    log_in(&shell);
    assert_eq!(shell.run("call search_books query=dune").text(), "Dune");
    let first = stored();
    std::thread::sleep(Duration::from_secs(4));
    assert_eq!(shell.run("call search_books query=dune").text(), "Dune");
    assert_ne!(stored(), first);
}
