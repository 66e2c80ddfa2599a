use crate::shell::{Ran, Shell, lab_server};
use sansmcp_tests::front::{Style, front};
use sansmcp_tests::lab::{PIXELS, lab};
use sansmcp_tests::web::Web;
use serde_json::json;
use std::io::{BufRead, BufReader};

#[test]
fn each_command_prints_for_people_and_for_scripts() {
    let web = Web::new(front(lab(), Style::Events));
    for shell in [
        Shell::with_lab(),
        Shell::new(&["--server", &web.url(), "--mode", "legacy"]),
    ] {
        let cases = [
            (
                "info",
                "Bookshop 1.0.0\nprotocol: 202",
                "/serverInfo/name",
                json!("Bookshop"),
            ),
            (
                "tools",
                "search_books(query: string, limit?: integer = 10)  Search the catalog\n    Search the",
                "/tools/15/name",
                json!("visit"),
            ),
            (
                "call search_books query=dune",
                "Dune",
                "/content/0/text",
                json!("Dune"),
            ),
            (
                "resources",
                "catalog://genres  genres\n",
                "/resources/0/uri",
                json!("catalog://genres"),
            ),
            (
                "templates",
                "catalog://genres/{genre}",
                "/resourceTemplates/0/name",
                json!("books_in_genre"),
            ),
            (
                "read catalog://genres/{genre} genre=poetry",
                "Leaves of Grass",
                "/contents/0/uri",
                json!("catalog://genres/poetry"),
            ),
            (
                "prompts",
                "recommend(genre)\n",
                "/prompts/0/arguments/0/required",
                json!(true),
            ),
            (
                "prompt recommend genre=poetry",
                "user: Recommend one poetry",
                "/messages/0/role",
                json!("user"),
            ),
            (
                "complete recommend genre=p",
                "poetry\n",
                "/completion/values",
                json!(["poetry"]),
            ),
            (
                r#"request prompts/list {}"#,
                "{\"prompts\"",
                "/prompts/0/name",
                json!("recommend"),
            ),
        ];
        for (args, start, pointer, value) in cases {
            let text = shell.run(args).text();
            assert!(text.starts_with(start), "{args}: {text}");
            assert_eq!(
                shell.run(&format!("{args} --json")).json().pointer(pointer),
                Some(&value),
                "{args}"
            );
        }
    }
    assert!(Shell::new(&[]).run("--help").text().contains("Examples:"));
    assert!(
        Shell::new(&[])
            .run("completions zsh")
            .text()
            .contains("#compdef sansmcp")
    );
}

#[test]
fn each_exit_status_has_its_cause() {
    let shell = Shell::with_lab();
    assert_eq!(
        shell
            .run("call lookup_book title=Solaris")
            .fails(1, &["No book titled"])
            .stdout,
        ""
    );
    assert!(
        shell
            .run("call lookup_book title=Solaris --json")
            .fails(1, &[])
            .stdout
            .contains(r#""isError":true"#)
    );
    shell
        .run(r#"request tools/call {"name":"nothing"}"#)
        .fails(1, &[]);
    shell
        .run("call lookup_book")
        .fails(2, &["`title`", "lookup_book(title: string)"]);
    shell
        .run("call lookup_bok")
        .fails(2, &["did you mean `lookup_book`"]);
    shell
        .run("call mirror limit=many")
        .fails(2, &["`limit` must be integer | null"]);
    shell
        .run("call mirror where:={")
        .fails(2, &["`where` is not JSON"]);
    let dashed = shell.run("call echo --text a").fails(2, &["key=text"]);
    assert!(!dashed.stderr.contains("-- --text"));
    shell.run("call echo {}").fails(2, &["--input"]);
    shell.run("tools --timeout 0").fails(2, &["seconds"]);
    Shell::new(&[]).run("tools").fails(2, &["--server"]);
    for without_dashes in ["tools npx -y a", "call a python a.py"] {
        Shell::new(&[])
            .run(without_dashes)
            .fails(2, &["`--` before its program"]);
    }
    Shell::new(&["--server", "http://"])
        .run("tools")
        .fails(2, &["URL"]);
    shell.run("call refuse").fails(3, &["-32050", "Monday"]);
    let crash = shell.run("call die").fails(4, &["may have run"]).stderr;
    assert_eq!(crash.matches("out of ink").count(), 1, "{crash}");
    Shell::new(&["--", "no-such-program"])
        .run("tools")
        .fails(4, &["no-such-program"]);
    shell
        .run("call hang --timeout 2")
        .fails(5, &["timed out", "--timeout"]);
    let web = Web::new(|_, responder| responder.send(401, "", ""));
    Shell::new(&["--server", &web.url()])
        .run("tools")
        .fails(6, &[&format!("sansmcp login --server {}", web.url())]);
}

#[test]
fn arguments_take_their_types_from_the_schema() {
    let shell = Shell::with_lab();
    shell.write(
        "project/base.json",
        "\u{feff}{\r\n\"text\": \"old\", \"where\": {\"a\": 1}}",
    );
    let sent = shell.run("call mirror -i base.json text=a=b zip=01234 limit=18446744073709551617 ratio=.5 exact=yes ids=1 ids=02 more:=[null]");
    let expected = r#"{"where":{"a": 1},"exact":true,"ids":[1,2],"limit":18446744073709551617,"more":[null],"ratio":0.5,"text":"a=b","zip":"01234"}"#;
    assert_eq!(sent.text().trim(), expected);
    assert_eq!(
        shell.run("call mirror ids=7 limit=null").json(),
        json!({"ids": [7], "limit": null})
    );
    let mut piped = shell.command("call mirror --input -");
    assert_eq!(
        Ran::from(
            piped
                .stdin(std::fs::File::open(shell.path("project/base.json")).unwrap())
                .output()
                .unwrap()
        )
        .json()["text"],
        "old"
    );
}

#[test]
fn binary_content_is_named_and_saved() {
    let shell = Shell::with_lab();
    assert!(
        shell
            .run("call media --output out.png")
            .text()
            .contains("[image: image/png, 8 B]")
    );
    shell.run("read lab://blob --output blobs/").text();
    for file in ["out.png", "out-3.png", "blobs/1.bin"] {
        assert_eq!(
            std::fs::read(shell.path(&format!("project/{file}"))).unwrap(),
            PIXELS
        );
    }
    shell
        .run("call media --output no/such/folder.png")
        .fails(2, &["no/such"]);
}

#[test]
fn a_servers_text_is_exact_in_a_pipe_and_inert_in_messages_and_json() {
    let (shell, hostile) = (Shell::with_lab(), "\u{1b}]0;x\u{7}\u{9b}2J\u{202e}");
    for exact in [hostile, "id,title\r\n1,Dune\r\n", "no-end"] {
        assert_eq!(shell.run(&format!("call echo text={exact}")).text(), exact);
    }
    for args in [
        "call echo --json --verbose text=",
        "call lookup_book title=",
        "read ",
    ] {
        let ran = shell.run(&format!("{args}{hostile}"));
        assert!(
            !(ran.stdout + &ran.stderr).contains(['\u{1b}', '\u{7}', '\u{9b}', '\u{202e}']),
            "{args}"
        );
    }
    assert_eq!(
        shell
            .run(&format!("call echo --json text={hostile}"))
            .json()["content"][0]["text"],
        hostile
    );
}

#[test]
#[cfg(unix)]
fn a_program_inherits_the_environment_and_verbose_masks_its_secrets() {
    let shell = Shell::new(&[
        "--",
        "sh",
        "-c",
        r#"echo "using $SHOP_TOKEN" >&2; exec "$0""#,
        &lab_server(),
    ]);
    let ran = Ran::from(
        shell
            .command(r#"call env --verbose deep:={"password":"swordfish"}"#)
            .env("SHOP_TOKEN", "hunter2")
            .output()
            .unwrap(),
    );
    assert!(
        ran.stdout.contains("hunter2")
            && ran.stderr.contains("server: using ***")
            && ran.stderr.contains("--> {"),
        "{}",
        ran.stderr
    );
    assert!(!ran.stderr.contains("hunter2") && !ran.stderr.contains("swordfish"));
}

#[test]
fn a_closed_pipe_is_quiet_but_a_failed_tool_still_fails() {
    for (args, status) in [("tools", 0), ("call lookup_book title=Solaris --json", 1)] {
        let closed = std::io::pipe().unwrap().1;
        assert_eq!(
            Ran::from(
                Shell::with_lab()
                    .command(args)
                    .stdout(closed)
                    .output()
                    .unwrap()
            )
            .fails(status, &[])
            .stderr,
            ""
        );
    }
}

#[test]
#[cfg(unix)]
fn ctrl_c_cancels_and_leaves_no_process() {
    use rustix::process::{Pid, Signal, kill_process};
    for (script, cue) in [
        (r#"exec "$0""#, r#""message":"hanging""#),
        ("wait", "child"),
    ] {
        let shell = Shell::new(&[
            "--",
            "sh",
            "-c",
            &format!("sleep 60 & echo child $! >&2; {script}"),
            &lab_server(),
        ]);
        let mut running = shell.command("call hang --verbose").spawn().unwrap();
        let (mut lines, mut said) = (
            BufReader::new(running.stderr.take().unwrap()).lines(),
            String::new(),
        );
        while !said.contains(cue) || !said.contains("child") {
            said += &(lines.next().unwrap().unwrap() + "\n");
        }
        let child = said
            .split("child ")
            .nth(1)
            .unwrap()
            .lines()
            .next()
            .unwrap()
            .parse()
            .unwrap();
        kill_process(Pid::from_child(&running), Signal::INT).unwrap();
        let rest: String = lines.map(Result::unwrap).collect();
        assert_eq!(running.wait().unwrap().code(), Some(130));
        assert_eq!(rest.contains("notifications/cancelled"), script != "wait");
        assert!(!sansmcp_tests::is_running(child));
    }
}

#[test]
#[cfg(windows)]
fn a_batch_file_is_found_without_its_extension_as_npx_is() {
    let shell = Shell::new(&["--", r".\shim", "2025-06-18"]);
    shell.write("project/shim.cmd", &format!("@\"{}\" %*\r\n", lab_server()));
    assert!(shell.run("info").text().contains("2025-06-18"));
}

#[test]
fn listen_prints_each_change() {
    let web = Web::new(front(lab(), Style::Events));
    let shell = Shell::new(&["--server", &web.url()]);
    let mut listening = shell
        .command("listen --tools catalog://genres --count 2 --json")
        .spawn()
        .unwrap();
    assert!(
        BufReader::new(listening.stderr.as_mut().unwrap())
            .lines()
            .next()
            .unwrap()
            .unwrap()
            .starts_with("listening")
    );
    shell.run("call restock").text();
    let changes = Ran::from(listening.wait_with_output().unwrap()).text();
    assert_eq!(
        changes,
        "{\"change\":\"tools\"}\n{\"change\":\"resource\",\"uri\":\"catalog://genres\"}\n"
    );
}

#[test]
fn a_script_gives_prepared_answers_and_is_never_prompted() {
    let shell = Shell::with_lab();
    assert_eq!(
        shell
            .run("call form --answer name=007 --answer copies=2")
            .json()["content"],
        json!({"name": "007", "copies": 2})
    );
    shell
        .run("call form --answer copies=2")
        .fails(2, &["--answer name="]);
    shell.run("call form").fails(2, &["--answer"]);
}

#[test]
fn loopback_never_goes_through_the_environments_proxy() {
    let (web, proxy) = (
        Web::new(front(lab(), Style::Json)),
        Web::new(|request, responder| responder.send(418, "", &request.target)),
    );
    let run = |url: &str| {
        Ran::from(
            Shell::new(&["--server", url])
                .command("info")
                .env("HTTP_PROXY", proxy.origin())
                .output()
                .unwrap(),
        )
    };
    run(&web.url()).text();
    assert_eq!(proxy.accepted(), 0);
    // The name is the proxy's to resolve, so nothing but the proxy is contacted.
    run("http://shop.invalid/mcp").fails(4, &["418", ": http://shop.invalid/mcp"]);
}

#[test]
fn https_is_checked_against_the_systems_trust_store() {
    let ca = sansmcp_tests::web::Ca::default();
    let web = Web::with_tls(ca.server("127.0.0.1", false), front(lab(), Style::Json));
    let shell = Shell::new(&["--server", &web.url()]);
    shell.write("project/ca.pem", &ca.pem());
    shell
        .run("info")
        .fails(4, &["not signed by a trusted root"]);
    shell.run("info --cacert ca.pem").text();
    #[cfg(target_os = "linux")]
    Ran::from(
        shell
            .command("info")
            .env("SSL_CERT_FILE", "ca.pem")
            .output()
            .unwrap(),
    )
    .text();
}

#[test]
#[ignore = "installs a real server"]
fn server_everything_answers_each_command() {
    let peer = sansmcp_tests::peers::everything();
    let http = peer.listen("streamableHttp");
    let program: Vec<&str> = ["--"]
        .into_iter()
        .chain(peer.argv.iter().map(String::as_str))
        .collect();
    for shell in [Shell::new(&program), Shell::new(&["--server", &http.url()])] {
        let cases = [
            ("info", "2025-11-25"),
            ("tools", "get-sum(a: number, b: number)"),
            ("call get-sum a=2 b=3", "is 5"),
            ("call get-tiny-image", "[image: image/png"),
            ("call trigger-elicitation-request --answer name=Ada", "Ada"),
            ("resources", "demo://resource/static"),
            ("templates", "{resourceId}"),
            (
                "read demo://resource/dynamic/text/{resourceId} resourceId=1",
                "Resource 1",
            ),
            ("prompts", "args-prompt(city, state?)"),
            ("prompt args-prompt city=Oslo", "Oslo"),
            (
                "complete completable-prompt name=A department=Engineering",
                "Alice",
            ),
            ("request ping", "{}"),
            ("listen --count 0", ""),
        ];
        for (args, word) in cases {
            let text = shell.run(args).text();
            assert!(text.contains(word), "{args}: {text}");
        }
        shell.run(r#"call get-sum a:="x" b=1"#).fails(1, &[]);
        shell.run("call get-sum a=1").fails(2, &["`b`"]);
        shell.run("prompt nothing").fails(3, &["-32602"]);
        shell.run("info --mode 2026-07-28").fails(4, &[]);
        shell
            .run("call trigger-long-running-operation duration=60 steps=1 --timeout 5")
            .fails(5, &[]);
    }
}
