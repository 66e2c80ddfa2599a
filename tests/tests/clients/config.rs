//! Reading hosts' config files. Finding them is tested through the command, which has its own home folder.

use sansmcp::config::{Launch, Servers};
use sansmcp::{Command, Result};
use sansmcp_tests::assert_fails;
use std::path::Path;

fn load(name: &str, text: impl AsRef<[u8]>) -> Result<Servers> {
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join(name), text).unwrap();
    Servers::load(dir.path().join(name))
}

fn resolve(servers: &Servers, name: &str) -> Result<Launch> {
    servers
        .get(name)?
        .resolve_with(|variable| (variable == "KEY").then(|| "hunter2".into()))
}

fn sample(name: &str) -> String {
    std::fs::read_to_string(
        Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("configs")
            .join(name),
    )
    .unwrap()
}

#[test]
fn every_hosts_file_gives_the_same_servers_however_it_was_saved() {
    let shop = Command::new("bookshop")
        .args(["--port", "8000"])
        .env("SHOP_KEY", "hunter2")
        .current_dir(std::env::current_dir().unwrap());
    for name in [
        "claude_desktop_config.json",
        "claude_code.json",
        "cursor.json",
        "vscode.json",
        "zed.json",
        "codex.toml",
    ] {
        for text in [
            sample(name),
            format!("\u{feff}{}", sample(name).replace('\n', "\r\n")),
        ] {
            let servers = load(name, text).unwrap();
            assert_eq!(
                resolve(&servers, "shop").unwrap(),
                Launch::Command(shop.clone()),
                "{name}"
            );
            if name != "claude_desktop_config.json" {
                let Launch::Url { url, headers, .. } = resolve(&servers, "hosted").unwrap() else {
                    panic!("{name}")
                };
                assert_eq!(
                    (&*url, headers),
                    (
                        "https://shop.example/mcp",
                        vec![("authorization".into(), "Bearer hunter2".into())]
                    )
                );
            }
        }
    }
}

#[test]
fn a_server_that_cannot_be_used_fails_alone_and_says_why() {
    assert_fails!(
        resolve(&load("a.json", sample("vscode.json")).unwrap(), "asking"),
        InvalidInput,
        "input:key"
    );
    assert_fails!(
        resolve(
            &load("a.json", sample("zed.json")).unwrap(),
            "from-extension"
        ),
        InvalidInput,
        "neither"
    );
    assert_fails!(
        resolve(&load("a.toml", sample("codex.toml")).unwrap(), "resting"),
        InvalidInput,
        "turned off"
    );
    assert_fails!(
        resolve(&load("a.toml", sample("codex.toml")).unwrap(), "shp"),
        InvalidInput,
        "hosted, resting, shop"
    );
    let cases = [
        (
            r#"{"command": "a", "args": ["${UNSET}"]}"#,
            "`UNSET` is not set",
        ),
        (
            r#"{"command": "a", "args": "b c"}"#,
            "`args` must be a list",
        ),
        (r#"{"command": "a", "url": "b"}"#, "both"),
        (r#"{"type": "ws", "url": "ws://a"}"#, "`ws`"),
        (r#"{"url": "${KEY"}"#, "no `}`"),
        ("7", "neither"),
    ];
    for (server, cause) in cases {
        let servers = load(
            "a.json",
            format!(r#"{{"servers": {{"bad": {server}, "good": {{"command": "a"}}}}}}"#),
        )
        .unwrap();
        assert_fails!(
            resolve(&servers, "bad"),
            InvalidInput,
            "a.json",
            "`bad`",
            cause
        );
        resolve(&servers, "good").unwrap();
    }
}

#[test]
fn a_broken_file_is_named_with_its_line_and_none_of_its_secrets() {
    let cases: [(&str, &[u8], &str); 5] = [
        (
            "a.json",
            b"{\n\"servers\": {\n\"a\": \"hunter2\" \"b\": {}}}",
            "a.json:3",
        ),
        ("a.toml", b"[mcp_servers.a]\nurl = \"hunter2", "a.toml:2"),
        ("a.json", b"\xff\xfe{\0}\0", "UTF-8"),
        ("a.json", b"{\"mcpServers\": []}", "must be an object"),
        ("a.json", &[b'['; 100_000], "a.json:1"),
    ];
    for (name, text, cause) in cases {
        assert!(
            !assert_fails!(load(name, text), InvalidInput, cause)
                .to_string()
                .contains("hunter2")
        );
    }
    assert!(load("a.json", "").unwrap().entries().is_empty());
}
