//! `servers`: what the config files define.

use crate::failure::Outcome;
use crate::output::{self, FAINT, NAME, WARNING, line, show, styled};
use crate::place;
use crate::usage::Options;
use sansmcp::json;

pub fn list(options: &Options) -> Outcome {
    let servers = place::servers(options)?;
    servers.problems().iter().for_each(output::warn);
    let mut text = String::new();
    let mut rows = Vec::new();
    for entry in servers.entries() {
        let name = entry.name();
        let file = entry.file().to_string_lossy();
        let summary = entry.summary();
        let problem = summary
            .as_ref()
            .err()
            .cloned()
            .or(servers.get(name).err())
            .map(|error| error.to_string());
        let summary = summary.ok();
        let state = if entry.is_disabled() {
            " (turned off)"
        } else if !entry.is_approved() {
            " (not approved)"
        } else {
            ""
        };
        text += &format!(
            "{}  {}{state}  {}{}\n",
            styled(NAME, name),
            line(summary.as_deref().unwrap_or("?")),
            styled(FAINT, &file),
            entry
                .host()
                .map(|host| styled(FAINT, &format!("  ({host})")))
                .unwrap_or_default()
        );
        text.extend(
            problem
                .as_ref()
                .map(|problem| format!("    {}\n", styled(WARNING, problem))),
        );
        rows.push(
            json!({"name": name, "host": entry.host(), "file": file, "target": summary, "disabled": entry.is_disabled(), "approved": entry.is_approved(), "problem": problem}),
        );
    }
    if rows.is_empty() {
        output::remark(FAINT, "note:", "no config file defines a server");
    }
    show(options.json, &json!({"servers": rows}), |_| text)
}
