//! `tools`: all of them, one, or the best for a query, for people or for a model's API.

use crate::failure::{Failure, Outcome};
use crate::output::{self, FAINT, list, print_json};
use crate::usage::{Options, ToolsOptions};
use crate::{render, tool_page};
use sansmcp::group::{GroupTool, Toolbox};
use sansmcp::json;
use sansmcp::machine::internal::schema::nearest;
use sansmcp::model::Tool;

const FOUND_BY_DEFAULT: usize = 10;

/// A single server's tools keep their own names, which a model's API may not take.
pub fn listed_name(tool: &GroupTool) -> &str {
    if tool.server.is_empty() {
        &tool.tool.name
    } else {
        &tool.name
    }
}

/// With those that are only for a server's own views, which a person or a host may use.
pub fn all(toolbox: &Toolbox) -> impl Iterator<Item = &GroupTool> + Clone {
    toolbox.tools().iter().chain(toolbox.app_tools())
}

pub fn as_listed(found: &GroupTool) -> Tool {
    let mut tool = found.tool.clone();
    tool.name = listed_name(found).into();
    if !found.server.is_empty() {
        tool.extra.insert("server", json!(found.server));
    }
    tool
}

/// The tool that the user calls `name`: as it is listed, or as a model would know it.
pub fn find<'a>(
    toolbox: &'a Toolbox,
    name: &str,
    may_suggest: impl Fn(&Tool) -> bool,
) -> Result<&'a GroupTool, Failure> {
    let tools = all(toolbox);
    let found = tools.clone().find(|tool| listed_name(tool) == name);
    found.or(toolbox.get(name)).ok_or_else(|| {
        let others = tools.filter(|other| may_suggest(&other.tool));
        let nearest = nearest(name, others.map(listed_name));
        Failure::Usage(format!("the server has no tool `{name}`{nearest}"))
    })
}

pub fn show(options: &Options, wanted: &ToolsOptions, toolbox: &Toolbox) -> Outcome {
    let json = options.json;
    let mut tools = Vec::from_iter(all(toolbox));
    if let Some(name) = &wanted.name {
        tools = vec![find(toolbox, name, |_| true)?];
        if wanted.format.is_none() {
            let page = |tool: &Tool| tool_page::render(tool, options);
            return output::show(json, &as_listed(tools[0]), page);
        }
    }
    if let Some(query) = &wanted.search {
        tools = toolbox.search(query);
        tools.truncate(wanted.limit.unwrap_or(FOUND_BY_DEFAULT));
        if tools.is_empty() {
            output::remark(FAINT, "note:", "no tool matches these words");
        }
    }
    let Some(api) = wanted.format else {
        let tools = Vec::from_iter(tools.into_iter().map(as_listed));
        return list(json, "tools", &tools, render::tool);
    };
    let definitions = api.definitions(tools);
    for losses in definitions.lost.chunk_by(|one, next| one.tool == next.tool) {
        let what = Vec::from_iter(losses.iter().map(|loss| &*loss.what)).join("; ");
        output::remark(FAINT, "lost:", &format!("{}: {what}", losses[0].tool));
    }
    print_json(&definitions.json)
}
