//! A group on published servers: `published FOLDER QUERIES`.
//!
//! FOLDER has each server's programs and its `tools.json` in a folder of its name. QUERIES has on each line a query, a
//! tab, and the tools that would serve. It prints what `tests/peers/python/vendors.py` checks, and the rest on stderr.

use sansmcp::blocking::{Blocking, Client};
use sansmcp::group::{Api, Group, GroupTool, ToolCall, Toolbox};
use sansmcp::model::ListToolsResult;
use sansmcp::simulation::Generator;
use sansmcp::{Command, Status, json};
use std::collections::BTreeSet;
use std::path::Path;
use std::{env, fs};

const LEAST_FOUND: usize = 34;

fn toolbox(folder: &Path) -> Toolbox {
    let mut toolbox = Toolbox::new();
    for server in fs::read_dir(folder).unwrap().flatten() {
        if let Ok(list) = fs::read(server.path().join("tools.json")) {
            let list: ListToolsResult = serde_json::from_slice(&list).unwrap();
            toolbox.set(&server.file_name().to_string_lossy(), list.tools);
        }
    }
    let names: BTreeSet<_> = toolbox.tools().iter().map(|tool| &tool.name).collect();
    eprintln!("{} tools, {} names", toolbox.tools().len(), names.len());
    toolbox
}

fn search(toolbox: &Toolbox, queries: &str) -> usize {
    let place = |(query, right): (&str, &str)| {
        let is_right = |server: &str, tool: &str| {
            right
                .split(' ')
                .any(|one| one == format!("{server}/{tool}"))
        };
        let place = toolbox
            .search(query)
            .iter()
            .position(|found| is_right(&found.server, &found.tool.name));
        if place.is_none_or(|place| place >= 5) {
            eprintln!("missed: {query}");
        }
        place.unwrap_or(usize::MAX)
    };
    let places: Vec<_> = queries
        .lines()
        .filter_map(|line| line.split_once('\t'))
        .map(place)
        .collect();
    let within = |count| places.iter().filter(|place| **place < count).count();
    eprintln!(
        "of {} queries, {} have a right tool first, and {} in the first five",
        places.len(),
        within(1),
        within(5)
    );
    within(5)
}

/// Gives the share of the generator's valid arguments that the `jsonschema` crate accepts, formats included.
fn generate(toolbox: &Toolbox) -> f64 {
    let (mut made, mut accepted, mut breaking, mut refused) = (0, 0, 0, 0);
    for GroupTool { name, tool, .. } in toolbox.tools() {
        let options = jsonschema::options().should_validate_formats(true);
        let validator = options.build(&tool.input_schema.parse().unwrap()).unwrap();
        let cases = Vec::from_iter(Generator::new(&tool.input_schema, 0).take(300));
        assert_eq!(cases.len(), 300, "{name}");
        assert!(
            Generator::new(&tool.input_schema, 0)
                .take(300)
                .eq(cases.clone())
        );
        let mut first_error = None;
        for case in cases {
            let value = case.value.parse().unwrap();
            let error = validator.validate(&value).err();
            if case.is_meant_to_be_valid {
                made += 1;
                accepted += u32::from(error.is_none());
                first_error = first_error.or(error.map(|error| format!("{error:.200}")));
            } else {
                breaking += 1;
                refused += u32::from(error.is_some());
            }
        }
        first_error
            .iter()
            .for_each(|error| eprintln!("{name}: {error:.200}"));
    }
    eprintln!(
        "{accepted} of {made} valid arguments pass, and {refused} of {breaking} invalid ones fail"
    );
    f64::from(accepted) / f64::from(made)
}

fn call(folder: &Path) {
    let work = env::temp_dir().join(format!("sansmcp-published-{}", std::process::id()));
    let git = std::process::Command::new("git")
        .args(["init", "-q"])
        .arg(&work)
        .status();
    assert!(git.unwrap().success());
    let (group, at) = (Group::<Blocking>::new(), |path| {
        Command::new(folder.join(path))
    });
    let files = folder.join("filesystem/node_modules/.bin/mcp-server-filesystem");
    for (name, command) in [
        ("dead", Command::new("false")),
        ("hanging", Command::new("sleep").arg("600")),
        ("git", at("git/bin/mcp-server-git")),
        ("excel", at("excel/bin/excel-mcp-server").arg("stdio")),
        ("filesystem", at("node/bin/node").arg(files).arg(&work)),
    ] {
        group.add(name, Client::builder(command.current_dir(&work)));
    }
    let book = work.join("book.xlsx");
    for (tool, arguments, expected) in [
        (
            "filesystem__write_file",
            json!({"path": work.join("note.txt"), "content": "hi"}),
            "note.txt",
        ),
        ("excel__create_workbook", json!({"path": book}), "book.xlsx"),
        ("git__git_status", json!({"repo_path": work}), "book.xlsx"),
    ] {
        let result = group.dispatch(&ToolCall::new(tool, arguments)).wait();
        assert!(
            !result.is_error && result.text().contains(expected),
            "{}",
            result.text()
        );
        eprintln!("{tool} answered");
    }
    let statuses = Vec::from_iter(group.members().into_iter().map(|member| member.status));
    use Status::*;
    assert!(
        matches!(
            statuses[..],
            [Closed(Some(_)), Ready, Ready, Ready, Connecting]
        ),
        "{statuses:?}"
    );
    group.close().wait().unwrap();
    fs::remove_dir_all(work).unwrap();
}

fn main() {
    let [_, folder, queries] = &env::args().collect::<Vec<_>>()[..] else {
        panic!("name the folder and the queries")
    };
    let toolbox = toolbox(folder.as_ref());
    assert!(search(&toolbox, &fs::read_to_string(queries).unwrap()) >= LEAST_FOUND);
    assert!(generate(&toolbox) >= 0.99);
    call(folder.as_ref());
    let exports = [Api::OpenAiChat, Api::OpenAiResponses, Api::Anthropic, Api::Gemini].map(|api| {
        let definitions = api.definitions(toolbox.tools());
        eprintln!("{api:?}: {} bytes, {} losses", definitions.json.to_string().len(), definitions.lost.len());
        json!({"tools": definitions.json, "results": api.results(&sansmcp_tests::lab::answered(), 100)})
    });
    println!("{}", json!(exports));
}
