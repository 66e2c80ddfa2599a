//! Two tools by which a model finds and calls all the others, and so starts with none of their definitions.

use super::tool::{CALL, GroupTool, SEARCH};
use crate::model::{CallToolResult, Content, Tool, ToolAnnotations};
use crate::prelude::*;
use crate::schema::adapt::adapt;
use serde_json::json;

pub(super) const USUAL_LIMIT: usize = 5;
pub(super) const MAX_LIMIT: usize = 20;

/// `search_tools` and `call_tool`, for a model that is not to be given every definition.
/// [`Toolbox::route`](super::Toolbox::route) serves both.
pub fn discovery_tools() -> Vec<GroupTool> {
    let search = Tool::new(SEARCH)
        .with_description("Finds tools for a task, and gives their names, descriptions and arguments. Search before you say that something cannot be done, and try other words if nothing fits.")
        .with_annotations(ToolAnnotations::default().with_read_only(true))
        .with_input_schema(json!({"type": "object", "required": ["query"], "properties": {
            "query": {"type": "string", "description": "What is to be done, in a few plain words."},
            "limit": {"type": "integer", "minimum": 1, "maximum": MAX_LIMIT, "description": "The most tools to return. The default is 5."},
        }}));
    let call = Tool::new(CALL)
        .with_description("Calls a tool that search_tools has found.")
        .with_input_schema(json!({"type": "object", "required": ["name"], "properties": {
            "name": {"type": "string", "description": "The tool's exact name."},
            "arguments": {"type": "object", "additionalProperties": true, "description": "As the tool's inputSchema describes them."},
        }}));
    let of_no_server = |tool: Tool| GroupTool {
        name: tool.name.clone(),
        server: String::new(),
        tool,
    };
    vec![of_no_server(search), of_no_server(call)]
}

pub(super) fn findings(found: &[&GroupTool]) -> CallToolResult {
    let describe = |found: &&GroupTool| {
        let schema = adapt(&found.tool.input_schema, Default::default()).0;
        json!({"name": found.name, "description": found.tool.description, "inputSchema": schema})
            .to_string()
    };
    CallToolResult::new([Content::text(match found {
        [] => "No tool fits. Try other words.".into(),
        _ => Vec::from_iter(found.iter().map(describe)).join("\n"),
    })])
}
