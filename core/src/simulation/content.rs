//! What a simulated server says: legal, and often odd.

use super::scenario::Scenario;
use crate::client::Question;
use crate::model::{FormElicitation, SamplingRequest, Tool, UrlElicitation};
use crate::prelude::*;
use crate::schema::{Schema, generate};
use serde_json::{Value, json};

pub(super) fn text(scenario: &Scenario) -> String {
    let (piece, times) = scenario.one_of([
        ("Dune", 1),
        ("", 1),
        ("é", 1),
        ("two\nlines\r\n", 1),
        (r#"{"result": 1}"#, 1),
        ("-1", 1),
        (" \t", 1),
        ("\u{1b}[2J\0\u{202e}", 1),
        ("a long line, ", 200),
        ("a日本語😀", 100),
    ]);
    piece.repeat(times)
}

pub(super) fn resource_contents(scenario: &Scenario, uri: &Value) -> Value {
    match scenario.below(3) {
        0 => json!({"uri": uri, "mimeType": "text/plain", "text": text(scenario)}),
        1 => json!({"uri": uri, "text": text(scenario)}),
        _ => json!({"uri": uri, "blob": scenario.one_of(["AP8=", ""])}),
    }
}

pub(super) fn block(scenario: &Scenario) -> Value {
    match scenario.below(8) {
        0..=2 => json!({"type": "text", "text": text(scenario)}),
        3 => {
            json!({"type": "image", "mimeType": "image/png", "data": scenario.one_of(["iVBORw0KGgo=", ""])})
        }
        4 => json!({"type": "audio", "mimeType": "audio/wav", "data": "UklGRg=="}),
        5 => json!({"type": "resource_link", "uri": "shop://books/1", "name": text(scenario)}),
        6 => {
            json!({"type": "resource", "resource": resource_contents(scenario, &json!("shop://books/1"))})
        }
        _ => {
            json!({"type": "text", "text": text(scenario), "annotations": {"audience": ["user"], "priority": 0}})
        }
    }
}

/// A list of one, or less often of none or several.
pub(super) fn some(scenario: &Scenario, make: impl Fn() -> Value) -> Value {
    (0..scenario.one_of([1, 1, 0, 2, 3]))
        .map(|_| make())
        .collect()
}

pub(super) fn tool_result(scenario: &Scenario, tool: &Tool) -> Value {
    let mut result = json!({"content": some(scenario, || block(scenario))});
    let fitting =
        |schema| scenario.decide(|choices| generate::random(&Schema::new(schema), choices));
    let is_error = scenario.chance(0.1);
    match tool
        .output_schema
        .as_ref()
        .filter(|_| !is_error)
        .map(fitting)
    {
        Some(Some(structured)) => result["structuredContent"] = structured,
        // A failure is the one result that need not fit.
        Some(None) => result["isError"] = true.into(),
        None if is_error => result["isError"] = true.into(),
        None if scenario.chance(0.1) => {
            result["structuredContent"] = json!({"result": text(scenario)})
        }
        None => {}
    }
    result
}

/// One question of each kind, the plainest first.
pub(super) fn questions(scenario: &Scenario) -> [Question; 4] {
    let fields = scenario.one_of([
        json!({"name": {"type": "string"}}),
        json!({}),
        json!({"copies": {"type": "integer", "minimum": 1, "default": 1}, "gift": {"type": "boolean"}}),
        json!({"cover": {"type": "string", "enum": ["soft", "hard"]}}),
    ]);
    let message = text(scenario);
    [
        Question::Form(FormElicitation::new(
            &message,
            json!({"type": "object", "properties": fields}),
        )),
        Question::Url(UrlElicitation::new(&message, "https://shop.invalid/pay")),
        Question::Sampling(Box::new(SamplingRequest::new(&message, 20))),
        Question::Roots,
    ]
}
