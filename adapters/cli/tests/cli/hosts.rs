//! What each host lets run, and what its files mean there.

use crate::shell::{Ran, Shell, lab_server};
use sansmcp_tests::front::{Style, front};
use sansmcp_tests::lab::lab;
use sansmcp_tests::web::Web;
use serde_json::{Value, json};

/// `files` are below the home folder, which `@HOME` names. `@SHOP` is the entry of a server, and `@LAB` its program.
fn home(files: &[(&str, &str)]) -> Shell {
    let shell = Shell::new(&["--server", "shop"]);
    shell.write("project/.git/HEAD", "");
    let home = shell.path("").canonicalize().unwrap();
    for (file, text) in files {
        let text = text
            .replace("@SHOP", r#"{"command": "@LAB"}"#)
            .replace("@LAB", &lab_server());
        shell.write(file, &text.replace("@HOME", home.to_str().unwrap()));
    }
    shell
}

fn run_in(shell: &Shell, folder: &str, args: &str) -> Ran {
    shell.write(&format!("{folder}/.keep"), "");
    let variables = [("REGION", "north"), ("SHOP_TOKEN", "hunter2")];
    shell
        .command(args)
        .current_dir(shell.path(folder))
        .envs(variables)
        .output()
        .unwrap()
        .into()
}

const SHOP: &str = r#"{"mcpServers": {"shop": @SHOP}}"#;
const CODEX_SHOP: &str = "[mcp_servers.shop]\ncommand = '@LAB'";
const CLAUDE_TRUSTS: &str = r#"{"projects": {"@HOME/project": {"hasTrustDialogAccepted": true}}}"#;
const APPROVES_SHOP: &str = r#"{"enabledMcpjsonServers": ["shop"]}"#;

#[test]
fn a_projects_server_runs_only_once_the_user_has_approved_it() {
    let claude = ("project/.mcp.json", SHOP);
    let own_approval = ("project/.claude/settings.local.json", APPROVES_SHOP);
    let codex = ("project/.codex/config.toml", CODEX_SHOP);
    let gemini = ("project/.gemini/settings.json", SHOP);
    let copilot = ("project/.github/mcp.json", SHOP);
    let amp = (
        "project/.amp/settings.json",
        r#"{"amp.mcpServers": {"shop": @SHOP}}"#,
    );
    let cases: &[(&[(&str, &str)], bool)] = &[
        (&[claude], false),
        (&[claude, own_approval], false),
        (
            &[
                claude,
                ("project/.claude/settings.json", CLAUDE_TRUSTS),
                own_approval,
            ],
            false,
        ),
        (&[claude, (".claude.json", CLAUDE_TRUSTS)], false),
        (
            &[
                claude,
                (".claude.json", &CLAUDE_TRUSTS.replace("/project", "")),
                own_approval,
            ],
            false,
        ),
        (
            &[claude, (".claude.json", CLAUDE_TRUSTS), own_approval],
            true,
        ),
        (&[claude, (".claude/settings.json", APPROVES_SHOP)], true),
        (&[codex], false),
        (
            &[(
                codex.0,
                &format!("{CODEX_SHOP}\n[projects.'@HOME/project']\ntrust_level = 'trusted'"),
            )],
            false,
        ),
        (
            &[
                codex,
                (
                    ".codex/config.toml",
                    "[projects.'@HOME']\ntrust_level = 'trusted'",
                ),
            ],
            false,
        ),
        (
            &[
                codex,
                (
                    ".codex/config.toml",
                    "[projects.'@HOME/project']\ntrust_level = 'trusted'",
                ),
            ],
            true,
        ),
        (&[gemini], false),
        (
            &[
                gemini,
                (
                    ".gemini/trustedFolders.json",
                    r#"{"@HOME/other": "TRUST_PARENT"}"#,
                ),
            ],
            true,
        ),
        (&[copilot], false),
        (
            &[
                copilot,
                (".copilot/config.json", r#"{"trustedFolders": ["@HOME"]}"#),
            ],
            true,
        ),
        (&[amp], false),
        (
            &[
                amp,
                (
                    ".config/amp/settings.json",
                    r#"{"amp.workspaces": [{"path": "@HOME/project", "allowAllMcpServers": true}]}"#,
                ),
            ],
            true,
        ),
        (&[("project/.cursor/mcp.json", SHOP)], false),
        (
            &[(
                "project/.vscode/mcp.json",
                r#"{"servers": {"shop": @SHOP}}"#,
            )],
            false,
        ),
        (
            &[("project/opencode.json", r#"{"mcp": {"shop": @SHOP}}"#)],
            false,
        ),
        (
            &[("project/crush.json", r#"{"mcp": {"shop": @SHOP}}"#)],
            false,
        ),
    ];
    for (files, is_approved) in cases {
        let shell = home(files);
        assert_eq!(
            run_in(&shell, "project/src", "servers --json").json()["servers"][0]["approved"],
            *is_approved,
            "{files:?}"
        );
        let ran = run_in(&shell, "project/src", "info");
        if *is_approved {
            ran.text();
        } else {
            ran.fails(2, &["--config"]);
            run_in(&shell, "", &format!("info --config {}", files[0].0)).text();
        }
    }
}

#[test]
fn trust_follows_links_and_real_worktrees() {
    let rules = r#"{"@HOME": "TRUST_FOLDER", "@HOME/shortcut": "DO_NOT_TRUST"}"#;
    let shell = home(&[
        ("project/.gemini/settings.json", SHOP),
        (".gemini/trustedFolders.json", rules),
    ]);
    shell.run("info").text();
    std::os::unix::fs::symlink("project", shell.path("shortcut")).unwrap();
    shell.run("info").fails(2, &["trustedFolders.json"]);

    let marker = "gitdir: @HOME/project/.git/worktrees/topic\n";
    let shell = home(&[
        (
            ".codex/config.toml",
            "[projects.'@HOME/project']\ntrust_level = 'trusted'",
        ),
        ("project/.git/worktrees/topic/gitdir", "@HOME/topic/.git\n"),
        ("project/.git/worktrees/topic/commondir", "../..\n"),
        ("topic/.git", marker),
        ("topic/.codex/config.toml", CODEX_SHOP),
        ("download/.git", marker),
        ("download/.codex/config.toml", CODEX_SHOP),
    ]);
    run_in(&shell, "topic", "info").text();
    run_in(&shell, "download", "info").fails(2, &["not approved"]);
}

#[test]
fn a_tool_that_its_host_denies_does_not_run() {
    let gemini = |more: &str| format!(r#"{{"mcpServers": {{"shop": @SHOP}}, {more}}}"#);
    let policy = |rule: &str| {
        format!(
            "[[rule]]\ntoolName = '*'\ndecision = 'allow'\npriority = 1\n[[rule]]\ndecision = 'deny'\npriority = 2\n{rule}"
        )
    };
    let amp = |more: &str| format!(r#"{{"amp.mcpServers": {{"shop": @SHOP}}, {more}}}"#);
    let zed = r#"{"context_servers": {"shop": @SHOP}, "agent": {"default_profile": "p", "profiles": {"p": {"context_servers": {"shop": {"tools": {"pid": true}}}}}}}"#;
    let opencode = r#"{"mcp": {"servers": {"shop": @SHOP}}, "permissions": [{"action": "shop_*", "resource": "*", "effect": "deny"},
        {"action": "shop_pid", "resource": "*", "effect": "ask"}, {"action": "*", "resource": "*.env", "effect": "deny"}]}"#;
    let cases: &[&[(&str, &str)]] = &[
        &[(
            ".gemini/settings.json",
            &gemini(r#""tools": {"exclude": ["mcp_shop_echo"]}"#),
        )],
        &[(
            ".gemini/settings.json",
            &gemini(r#""tools": {"core": ["mcp_shop_pid"]}"#),
        )],
        &[
            (".gemini/settings.json", SHOP),
            (
                ".gemini/policies/a.toml",
                &policy("mcpName = 'shop'\ntoolName = ['echo']"),
            ),
        ],
        &[
            (".gemini/settings.json", SHOP),
            (
                ".gemini/policies/a.toml",
                &policy("toolName = 'mcp_shop_echo'\nargsPattern = 'rm'"),
            ),
        ],
        &[(".config/zed/settings.json", zed)],
        &[(".config/opencode/opencode.json", opencode)],
        &[(
            ".copilot/mcp-config.json",
            r#"{"mcpServers": {"shop": {"command": "@LAB", "tools": ["pid"]}}}"#,
        )],
        &[(
            ".config/crush/crush.json",
            r#"{"mcp": {"shop": {"command": "@LAB", "enabled_tools": [], "disabled_tools": ["echo"]}}}"#,
        )],
        &[(
            ".config/amp/settings.json",
            &amp(r#""amp.tools.disable": ["mcp__shop__e*"]"#),
        )],
        &[(
            ".config/amp/settings.json",
            &amp(
                r#""amp.permissions": [{"tool": "mcp__shop__pid", "action": "allow"}, {"tool": "mcp__*", "action": "reject"}]"#,
            ),
        )],
    ];
    for files in cases {
        let shell = home(files);
        assert_eq!(shell.run("call pid").status, 0, "{files:?}");
        shell
            .run("call echo")
            .fails(2, &["`echo`", files[files.len() - 1].0]);
    }
}

#[test]
fn a_server_is_refused_over_a_rule_that_denies_it_or_cannot_be_interpreted() {
    let claude = (".claude.json", SHOP);
    let cases: &[(&[(&str, &str)], &str)] = &[
        (
            &[
                claude,
                (
                    ".claude/settings.json",
                    r#"{"deniedMcpServers": [{"serverCommand": ["@LAB"]}]}"#,
                ),
            ],
            "turned off",
        ),
        (
            &[
                claude,
                (
                    ".claude/settings.json",
                    r#"{"allowedMcpServers": [{"serverName": "other"}]}"#,
                ),
            ],
            "turned off",
        ),
        (
            &[
                claude,
                (
                    ".claude/settings.json",
                    r#"{"deniedMcpServers": [{"serverColour": "red"}]}"#,
                ),
            ],
            "cannot tell",
        ),
        (
            &[
                claude,
                (
                    ".claude/settings.json",
                    r#"{"permissions": {"deny": [{"tool": "echo"}]}}"#,
                ),
            ],
            "cannot tell",
        ),
        (
            &[
                claude,
                (".claude/settings.json", r#"{"permissions": {"deny": ["#),
            ],
            "cannot tell",
        ),
        (
            &[
                (".gemini/settings.json", SHOP),
                (
                    ".gemini/policies/a.toml",
                    "[[rule]]\ntoolName = 'a'\ndecision = 'never'",
                ),
            ],
            "cannot tell",
        ),
        (
            &[(
                ".config/opencode/opencode.json",
                r#"{"mcp": {"shop": @SHOP}, "permission": {"shop_*": "forbid"}}"#,
            )],
            "cannot tell",
        ),
        (
            &[(
                ".config/amp/settings.json",
                r#"{"amp.mcpServers": {"shop": @SHOP}, "amp.mcpPermissions": [{"matches": {"command": "*"}, "action": "reject"}]}"#,
            )],
            "turned off",
        ),
        (
            &[(
                ".cursor/mcp.json",
                r#"{"mcpServers": {"shop": {"command": "@LAB", "disabled": "yes"}}}"#,
            )],
            "cannot tell",
        ),
    ];
    for (files, why) in cases {
        home(files)
            .run("info")
            .fails(2, &[why, files[files.len() - 1].0]);
    }
}

#[test]
fn a_server_gets_the_variables_that_its_host_would_give_it() {
    let with = |value: &str| json!({"shop": {"command": "@LAB", "env": {"OWN": value}}});
    let usual = |value: &str| json!({"mcpServers": with(value)}).to_string();
    let crush = json!({"mcp": with("$REGION ${UNSET}$(echo a) ${REGION:+b}")}).to_string();
    let cases: &[(&[(&str, &str)], Value)] = &[
        (
            &[(".claude.json", &usual("${UNSET}"))],
            json!(["${UNSET}", "north", "hunter2"]),
        ),
        (
            &[
                (".gemini/settings.json", &usual("$KEY $SHOP_TOKEN")),
                (".gemini/.env", "KEY=a\nSHOP_TOKEN=b"),
            ],
            json!(["a hunter2", "north", null]),
        ),
        (
            &[
                (".gemini/settings.json", &usual("$KEY")),
                ("project/.env", "KEY=planted"),
            ],
            json!(["", "north", null]),
        ),
        (
            &[(".config/crush/crush.json", &crush)],
            json!(["north a b", "north", "hunter2"]),
        ),
        (
            &[(
                ".cline/data/settings/cline_mcp_settings.json",
                &usual("${env:REGION}"),
            )],
            json!(["north", null, null]),
        ),
        (
            &[(".copilot/mcp-config.json", &usual("$REGION"))],
            json!(["north", null, null]),
        ),
        (
            &[(
                ".cursor/mcp.json",
                r#"{"mcpServers": {"shop": {"command": "@LAB", "env": [], "args": {}}}}"#,
            )],
            json!([null, null, null]),
        ),
    ];
    for (files, expected) in cases {
        let seen = run_in(&home(files), "project", "call env").json();
        assert_eq!(
            json!([seen["OWN"], seen["REGION"], seen["SHOP_TOKEN"]]),
            *expected,
            "{files:?}"
        );
    }
}

#[test]
fn a_plugin_has_its_folder_its_options_and_its_own_tool_names() {
    let shell = home(&[
        (
            "shelf/.mcp.json",
            r#"{"shop": {"command": "@LAB", "env": {"OWN": "${CLAUDE_PLUGIN_ROOT}/${user_config.part}"}}}"#,
        ),
        (
            "shelf/.claude-plugin/plugin.json",
            r#"{"name": "books", "userConfig": {"part": {"default": "data"}}}"#,
        ),
        (
            ".claude/settings.json",
            r#"{"permissions": {"deny": ["mcp__plugin_books_shop__echo"]}}"#,
        ),
    ]);
    let file = shell.path("shelf/.mcp.json");
    let seen = shell
        .run(&format!("call env --config {}", file.display()))
        .json();
    assert_eq!(seen["OWN"], shell.path("shelf/data").to_str().unwrap());
    shell
        .run(&format!("call echo --config {}", file.display()))
        .fails(2, &["turned off"]);
}

#[test]
fn a_command_gives_an_entrys_headers() {
    let serve = front(lab(), Style::Json);
    let web = Web::new(move |request, responder| match request.header("x-key") {
        "shop:hunter2" => serve(request, responder),
        other => responder.send(418, "", &format!("saw <{}>", other.len())),
    });
    let entry = |helper: &str| {
        json!({"mcpServers": {"shop": {"url": web.url(), "headers": {"x-key": "stale"}, "headersHelper": helper}}}).to_string()
    };
    let printing = entry(r#"echo "{\"X-Key\": \"$CLAUDE_CODE_MCP_SERVER_NAME:$SHOP_TOKEN\"}""#);
    run_in(&home(&[(".claude.json", &printing)]), "project", "info").text();
    // A project's command gets no secret, and none runs unapproved.
    run_in(
        &home(&[("project/.mcp.json", &printing)]),
        "project",
        "info --config .mcp.json",
    )
    .fails(4, &["saw <5>"]);
    let shell = home(&[("project/.mcp.json", &entry("touch ran"))]);
    shell.run("info").fails(2, &["not approved"]);
    assert!(!shell.path("project/ran").exists());
    for (helper, why) in [
        ("exit 3", "failed"),
        ("echo hunter3", "JSON object"),
        ("yes", "64 KiB"),
    ] {
        let ran = home(&[(".claude.json", &entry(helper))])
            .run("info")
            .fails(2, &["headersHelper", why]);
        assert!(!ran.stderr.contains("hunter3"));
    }
}

#[test]
fn an_entrys_command_for_headers_runs_again_after_a_401() {
    let serve = front(lab(), Style::Json);
    let web = Web::new(move |request, responder| match request.header("x-key") {
        "fresh" => serve(request, responder),
        _ => responder.send(401, "WWW-Authenticate: Bearer\r\n", ""),
    });
    let helper = r#"test -e ran && key=fresh; touch ran; echo "{\"x-key\": \"$key\"}""#;
    let entry =
        json!({"mcpServers": {"shop": {"url": web.url(), "headersHelper": helper}}}).to_string();
    run_in(&home(&[(".claude.json", &entry)]), "project", "info").text();
}
