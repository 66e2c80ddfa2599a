//! The specification's own example messages.

use sansmcp::model::*;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use std::fs;
use std::path::Path;

fn through<T: DeserializeOwned + Serialize>(value: &Value) -> Value {
    let decoded: T = serde_json::from_str(&value.to_string())
        .unwrap_or_else(|error| panic!("{error} in {value}"));
    serde_json::from_str(&serde_json::to_string(&decoded).unwrap()).unwrap()
}

/// `value` after being decoded as the type that the client uses for `name`, and encoded again.
fn round_trip(name: &str, value: &Value) -> Value {
    let inside = |key: &str, inner: &str| {
        let mut whole = value.clone();
        whole
            .get_mut(key)
            .into_iter()
            .for_each(|part| *part = round_trip(inner, part));
        whole
    };
    let each = |kind: fn(&Value) -> &'static str| {
        value
            .as_object()
            .unwrap()
            .iter()
            .map(|(key, entry)| (key.clone(), round_trip(kind(entry), entry)))
            .collect()
    };
    match name {
        _ if name.ends_with("ResultResponse") => {
            inside("result", name.trim_end_matches("Response"))
        }
        _ if name.ends_with("Error") && value["error"].is_object() => inside("error", name),
        _ if name.ends_with("Error") => through::<RpcError>(value),
        _ if name.ends_with("Request") || name.ends_with("Notification") => {
            inside("params", &format!("{name}Params"))
        }
        _ if name.ends_with("ResourceContents") => through::<ResourceContents>(value),
        _ if name.ends_with("Content") || name == "EmbeddedResource" || name == "ResourceLink" => {
            through::<Content>(value)
        }
        "InputRequests" => each(|entry| {
            if entry["method"] == "elicitation/create" {
                "ElicitRequest"
            } else {
                "CreateMessageRequest"
            }
        }),
        "InputResponses" => each(|entry| {
            if entry["action"].is_string() {
                "ElicitResult"
            } else {
                "CreateMessageResult"
            }
        }),
        // It comes where one of these was expected.
        "CallToolResult" | "InputRequiredResult" if value["resultType"] == "input_required" => {
            inside("inputRequests", "InputRequests")
        }
        "CallToolResult" => through::<CallToolResult>(value),
        "CompleteRequestParams" => inside("ref", "Reference"),
        "CompleteResult" => through::<CompleteResult>(value),
        "CreateMessageRequestParams" => through::<SamplingRequest>(value),
        "CreateMessageResult" => through::<SamplingResult>(value),
        "DiscoverResult" => through::<DiscoverResult>(value),
        "ElicitRequestParams" | "ElicitRequestFormParams" => through::<FormElicitation>(value),
        "ElicitRequestURLParams" => through::<UrlElicitation>(value),
        "ElicitResult" => through::<ElicitResult>(value),
        "Filter" => through::<Filter>(value),
        "GetPromptResult" => through::<GetPromptResult>(value),
        "ListPromptsResult" => through::<ListPromptsResult>(value),
        "ListResourceTemplatesResult" => through::<ListResourceTemplatesResult>(value),
        "ListResourcesResult" => through::<ListResourcesResult>(value),
        "ListRootsResult" => inside("roots", "Roots"),
        "ListToolsResult" => through::<ListToolsResult>(value),
        "LoggingMessageNotificationParams" => through::<LogMessage>(value),
        "ModelPreferences" => through::<ModelPreferences>(value),
        "ProgressNotificationParams" => through::<Progress>(value),
        "ReadResourceResult" => through::<ReadResourceResult>(value),
        "Reference" => through::<Reference>(value),
        "Resource" => through::<Resource>(value),
        "Root" => through::<Root>(value),
        "Roots" => through::<Vec<Root>>(value),
        "SamplingMessage" => through::<SamplingMessage>(value),
        "ServerCapabilities" => through::<ServerCapabilities>(value),
        "SubscriptionsAcknowledgedNotificationParams" | "SubscriptionsListenRequestParams" => {
            inside("notifications", "Filter")
        }
        "Tool" => through::<Tool>(value),
        // These have no type of their own: the client writes them directly, or keeps them as they come.
        _ if name.ends_with("Params") || name.ends_with("Schema") => through::<JsonObject>(value),
        "ClientCapabilities" | "SubscriptionsListenResult" => through::<JsonObject>(value),
        _ => panic!("no type is known for {name}"),
    }
}

/// JSON has one kind of number: 50 and 50.0 are the same.
fn as_floats(value: &Value) -> Value {
    match value {
        Value::Number(number) => number.as_f64().into(),
        Value::Array(entries) => entries.iter().map(as_floats).collect(),
        Value::Object(members) => members
            .iter()
            .map(|(key, value)| (key.clone(), as_floats(value)))
            .collect(),
        other => other.clone(),
    }
}

#[test]
#[ignore = "needs MCP_SPEC_DIR"]
fn every_official_example_decodes_and_encodes_without_loss() {
    let examples = Path::new(&std::env::var("MCP_SPEC_DIR").expect("MCP_SPEC_DIR is set"))
        .join("2026-07-28/examples");
    let mut count = 0;
    for folder in fs::read_dir(examples).unwrap().flatten() {
        for file in fs::read_dir(folder.path()).unwrap().flatten() {
            let example: Value = serde_json::from_slice(&fs::read(file.path()).unwrap()).unwrap();
            assert_eq!(
                as_floats(&round_trip(folder.file_name().to_str().unwrap(), &example)),
                as_floats(&example),
                "{:?}",
                file.path()
            );
            count += 1;
        }
    }
    assert_eq!(count, 129);
}
