//! What a simulated server lists.

use super::content;
use super::scenario::Scenario;
use crate::model::Tool;
use crate::prelude::*;
use serde_json::{Value, json};

pub(super) struct Catalog {
    pub(super) tools: Vec<Tool>,
    pub(super) resources: Vec<Value>,
    pub(super) templates: Vec<Value>,
    pub(super) prompts: Vec<Value>,
}

impl Catalog {
    pub(super) fn new(scenario: &Scenario) -> Self {
        let resource = |number| json!({"uri": format!("shop://books/{number}"), "name": content::text(scenario)});
        let prompt =
            |number| json!({"name": format!("prompt{number}"), "arguments": [{"name": "genre"}]});
        Self {
            tools: tools(scenario),
            resources: (0..scenario.one_of([2, 0, 7])).map(resource).collect(),
            templates: vec![json!({"uriTemplate": "shop://books/{number}", "name": "book"})],
            prompts: (0..scenario.one_of([1, 0, 4])).map(prompt).collect(),
        }
    }
}

/// `order` and `lookup` are always there.
fn tools(scenario: &Scenario) -> Vec<Tool> {
    let title = json!({"type": "string", "x-mcp-header": "Title"});
    let book = json!({
        "type": "object",
        "properties": {"author": {"type": "string"}, "stock": {"type": "integer"}},
        "required": ["author"],
    });
    let mut tools = vec![
        Tool::new("order")
            .with_description("Orders a book.")
            .with_input_schema(json!({"type": "object", "properties": {"title": title}})),
        Tool::new("lookup")
            .with_description("Looks a book up.")
            .with_output_schema(book),
    ];
    tools.extend((0..scenario.one_of([0, 1, 6])).map(|number| further_tool(scenario, number)));
    tools
}

pub(super) fn further_tool(scenario: &Scenario, number: usize) -> Tool {
    let name = scenario.one_of([
        "tool",
        "a.b-c_",
        "TOOL",
        "a_very_long_name_that_goes_on_and_on_and_on_beyond_sixty_four_characters_",
    ]);
    let mut tool = Tool::new(format!("{name}{number}"));
    tool.description = scenario.chance(0.5).then(|| content::text(scenario));
    tool
}
