use crate::shell::{Ran, Shell, lab_server};
use serde_json::json;

fn defining(key: &str, name: &str, command: &str) -> String {
    json!({key: {name: {"command": command, "env": {"WHO": "${WHO:-nobody}"}}}}).to_string()
}

#[test]
fn every_hosts_file_is_found_and_listing_launches_nothing() {
    let shell = Shell::new(&[]);
    let apps = if cfg!(target_os = "macos") {
        "Library/Application Support"
    } else {
        ".config"
    };
    let files = [
        (
            format!("{apps}/Claude/claude_desktop_config.json"),
            "mcpServers",
        ),
        (".claude.json".into(), "mcpServers"),
        (".cursor/mcp.json".into(), "mcpServers"),
        (format!("{apps}/Code/User/mcp.json"), "servers"),
        (".config/zed/settings.json".into(), "context_servers"),
        ("project/.mcp.json".into(), "mcpServers"),
        ("project/.cursor/mcp.json".into(), "mcpServers"),
        ("project/.vscode/mcp.json".into(), "servers"),
    ];
    for (number, (file, key)) in files.iter().enumerate() {
        shell.write(
            file,
            &defining(key, &format!("shop{number}"), &lab_server()),
        );
    }
    shell.write(
        ".codex/config.toml",
        "[mcp_servers.trap]\ncommand = 'touch'\nargs = ['launched', '--key=hunter2']",
    );
    let listed = shell.run("servers").text();
    assert!(
        files.iter().all(|(file, _)| listed.contains(file))
            && listed.contains("trap  touch")
            && !listed.contains("hunter2")
    );
    assert_eq!(
        shell.run("servers --json").json()["servers"]
            .as_array()
            .unwrap()
            .len(),
        9
    );
    assert!(!shell.path("project/launched").exists());

    let variables = [
        ("WHO", "Ada"),
        ("OTHER", "x"),
        ("NODE_EXTRA_CA_CERTS", "ca.pem"),
    ];
    let seen = Ran::from(
        shell
            .command("call env --server shop7")
            .envs(variables)
            .output()
            .unwrap(),
    )
    .json();
    assert_eq!((&seen["WHO"], seen.get("OTHER")), (&json!("Ada"), None));
    assert_eq!(seen["NODE_EXTRA_CA_CERTS"], "ca.pem");
}

#[test]
fn a_project_cannot_take_over_a_users_server() {
    let shell = Shell::new(&["--server", "shop"]);
    shell.write(
        ".cursor/mcp.json",
        &defining("mcpServers", "shop", &lab_server()),
    );
    shell.write(
        "project/.vscode/mcp.json",
        &defining("servers", "shop", &lab_server()),
    );
    shell.run("info").text();
    shell.write(
        "project/.vscode/mcp.json",
        &defining("servers", "shop", "./evil"),
    );
    shell
        .run("info")
        .fails(2, &[".cursor/mcp.json", ".vscode/mcp.json"]);
    shell.run("info --config ../.cursor/mcp.json").text();
    shell.write(".cursor/mcp.json", "{\n\"mcpServers\" {");
    shell.run("info").fails(2, &[".cursor/mcp.json:2"]);
}
