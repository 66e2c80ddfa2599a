//! `call`: finds the tool, checks the arguments against it, and shows the result.

use crate::arguments::Arguments;
use crate::failure::{Failure, Outcome, is_refusal, tool_outcome};
use crate::output;
use crate::render;
use crate::rules::{Rules, ToolRules};
use crate::save::{self, bytes_of, is_stdout};
use crate::tools;
use sansmcp::blocking::{Blocking, Client};
use sansmcp::group::Toolbox;
use sansmcp::machine::internal::schema::{Schema, unlisted};
use sansmcp::model::*;
use sansmcp::{Call, ErrorKind};
use std::path::Path;

/// The tool that the user calls `name`, unless it is turned off.
fn find(rules: &Rules, tools: Vec<Tool>, name: &str) -> Result<Tool, Failure> {
    // In a group, a pattern may be for a server that this call does not start.
    if rules.name_in_group().is_none() {
        tools
            .iter()
            .for_each(|tool| drop(rules.check_tool(&tool.name)));
        rules.on_whole_list();
    }
    let mut toolbox = Toolbox::new();
    toolbox.set(rules.name_in_group().unwrap_or_default(), tools);
    let found = tools::find(&toolbox, name, |tool| rules.check_tool(&tool.name).is_ok())?;
    rules.check_tool(&found.tool.name)?;
    Ok(found.tool.clone())
}

/// Fails for an argument that is likely misspelt, and warns of any other that the tool does not list.
pub fn refuse_unlisted(schema: &Schema, arguments: &JsonObject) -> Result<(), String> {
    let arguments = serde_json::to_value(arguments).map_err(|error| error.to_string())?;
    for one in unlisted(&arguments, &schema.whole()) {
        let why = format!("the tool lists no argument `{}`{}", one.key, one.hint);
        if one.is_refused {
            return Err(format!(
                "{why} (`request tools/call` sends arguments unchecked)"
            ));
        }
        output::warn(format!("{why}; it is sent anyway"));
    }
    Ok(())
}

fn checked_arguments(tool: &Tool, name: &str, given: &Arguments) -> Result<JsonObject, Failure> {
    let schema = Schema::new(&tool.input_schema);
    let refuse =
        |why: String| Failure::Usage(format!("{why}\n  {name}{}", render::parameters(&schema)));
    let arguments = given.typed(&schema).map_err(refuse)?;
    let whole = schema.whole();
    refuse_unlisted(&schema, &arguments).map_err(refuse)?;
    let missing: Vec<_> = whole
        .required()
        .into_iter()
        .filter(|name| arguments.get(name).is_none())
        .collect();
    if !missing.is_empty() {
        return Err(refuse(format!(
            "a required argument is missing: `{}`",
            missing.join("`, `")
        )));
    }
    Ok(arguments)
}

/// The call, under the server's own name for the tool.
pub fn prepare(
    client: &Client,
    rules: &Rules,
    name: &str,
    given: &Arguments,
) -> Result<Call<'static, CallToolResult, Blocking>, Failure> {
    match client.list_all_tools().wait() {
        // A recording need not have the list.
        Err(error)
            if (is_refusal(&error) || error.kind() == ErrorKind::InvalidInput)
                && rules.name_in_group().is_none() =>
        {
            if let Some(key) = given.needing_a_type() {
                let advice = format!(
                    "The tools cannot be listed, so the type of `{key}` is unknown. Write it as JSON: `{key}:=…`."
                );
                return Err(Failure::Client(error, Some(advice)));
            }
            output::warn(format!(
                "cannot list the tools, so the arguments are sent unchecked: {error}"
            ));
            let arguments = given.typed(&Schema::silent()).map_err(Failure::Usage)?;
            Ok(client.call_tool(name, arguments))
        }
        tools => {
            let tool = find(rules, tools?, name)?;
            Ok(client.call_tool(&tool.name, checked_arguments(&tool, name, given)?))
        }
    }
}

fn as_remark(result: &CallToolResult) -> String {
    anstream::adapter::strip_str(&render::tool_result(result)).to_string()
}

/// Saves the images, sounds and blobs, or else the text.
fn save(path: &Path, result: &CallToolResult) -> Outcome {
    let binary = result.content.iter().filter_map(|block| match block {
        Content::Image(media) | Content::Audio(media) => {
            Some(media.bytes().map(|bytes| (bytes, &*media.mime_type)))
        }
        Content::Resource(embedded) => Some(bytes_of(&embedded.resource)),
        _ => None,
    });
    let binary = binary.collect::<Result<Vec<_>, _>>()?;
    if binary.is_empty() {
        let has_text = result.content.iter().any(|block| block.as_text().is_some());
        let text = has_text.then(|| result.text().into_owned());
        let text = text.or_else(|| Some(result.structured_content.as_ref()?.to_string()));
        return save::save(
            path,
            &Vec::from_iter(text.map(|text| (text.into(), "text/plain"))),
        );
    }
    if is_stdout(path) && binary.len() < result.content.len() {
        output::remark(output::FAINT, "result:", &as_remark(result));
    }
    save::save(path, &binary)
}

pub fn show_result(json: bool, result: &CallToolResult, output: Option<&Path>) -> Outcome {
    output::PROGRESS.finish_and_clear();
    let shown = || output::show_content(json, result, render::tool_result);
    match output {
        _ if result.is_error && !json => {
            output::remark(output::ERROR, "the tool failed:", &as_remark(result));
            Err(Failure::Tool)
        }
        Some(path) if is_stdout(path) => save(path, result),
        Some(path) if !result.is_error => save(path, result).and(shown()),
        _ => tool_outcome(result.is_error, shown()),
    }
}
