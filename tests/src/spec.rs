//! The protocol's official schemas, which are in the folder `MCP_SPEC_DIR`.

use sansmcp::model::ProtocolVersion;
use serde_json::{Value, json};
use std::path::Path;

/// The schema of the type `name` in one revision.
pub fn definition(version: ProtocolVersion, name: &str) -> Value {
    let file = Path::new(&std::env::var("MCP_SPEC_DIR").expect("MCP_SPEC_DIR is set"))
        .join(version.as_str())
        .join("schema.json");
    let schema: Value = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
    // A form's value may be any number, by the TypeScript source and the prose; the generated schema says integer.
    let schema = schema.to_string().replace(
        r#"["string","integer","boolean"]"#,
        r#"["string","number","boolean"]"#,
    );
    let mut schema: Value = serde_json::from_str(&schema).unwrap();
    schema["$ref"] = json!(format!(
        "#/{}/{name}",
        if schema["$defs"].is_object() {
            "$defs"
        } else {
            "definitions"
        }
    ));
    schema
}
