//! What a fault does to a message.

use super::scenario::Scenario;
use crate::prelude::*;
use serde_json::{Value, json};

/// What a tool may fail with after it has run, with its HTTP status: all that also stands for a request that was refused.
const OWN_ERRORS: [(u16, i64, &str); 7] = [
    (200, -32603, "Internal error"),
    (400, -32000, "browser session not found"),
    (404, -32001, "Session not found"),
    (400, -32000, "Bad Request: No valid session ID provided"),
    (401, -32001, "Unauthorized"),
    (400, -32020, "Header mismatch"),
    (400, -32022, "Unsupported protocol version"),
];

/// Makes `message` untrue, and gives the HTTP status to send it with.
///
/// No lie gives it the id of another request, since no client could tell.
pub(super) fn lie(scenario: &Scenario, message: &mut Value) -> u16 {
    let is_response = message.get("method").is_none();
    match scenario.below(6) {
        0 | 1 if is_response => {
            let (status, code, words) = scenario.one_of(OWN_ERRORS);
            *message = json!({"jsonrpc": "2.0", "id": message["id"], "error": {"code": code, "message": words}});
            return status;
        }
        2 if is_response => message["id"] = scenario.one_of([json!("another"), json!(1_000_000)]),
        3 if message["result"].is_object() => message["result"]["nextCursor"] = "from 0".into(),
        _ => {
            let part = ["result", "error", "params"]
                .into_iter()
                .find(|part| message.get(part).is_some());
            spoil(scenario, &mut message[part.unwrap_or("jsonrpc")]);
        }
    }
    200
}

/// Replaces or removes one thing somewhere in `value`.
fn spoil(scenario: &Scenario, value: &mut Value) {
    match value {
        Value::Object(members) if !members.is_empty() && !scenario.chance(0.1) => {
            // By name, so that the choice does not depend on serde_json's features.
            let mut names = Vec::from_iter(members.keys().cloned());
            names.sort();
            let name = &names[scenario.below(names.len())];
            match scenario.chance(0.25) {
                true => drop(members.remove(name)),
                false => spoil(scenario, &mut members[name]),
            }
        }
        Value::Array(items) if !items.is_empty() && !scenario.chance(0.2) => {
            let place = scenario.below(items.len());
            match scenario.chance(0.2) {
                true => items.push(items[place].clone()),
                false => spoil(scenario, &mut items[place]),
            }
        }
        _ => {
            *value = scenario.one_of([
                json!(null),
                json!(""),
                json!(-1),
                json!([]),
                json!({}),
                json!("true"),
                json!(1e300),
                json!([[null]]),
            ])
        }
    }
}

/// Makes `frame` something other than one JSON value.
pub(super) fn break_frame(scenario: &Scenario, frame: &mut Vec<u8>) {
    let place = 1 + scenario.below(frame.len().saturating_sub(1));
    match scenario.below(4) {
        0 => frame.truncate(place),
        1 => drop(frame.splice(..0, *b"INFO starting up ")),
        2 => frame.insert(place, 0xff),
        _ => *frame = b"Traceback (most recent call last):".into(),
    }
}
