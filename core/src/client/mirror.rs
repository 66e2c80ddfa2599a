//! The arguments that a tool wants mirrored into HTTP headers, for gateways to route by.
//!
//! 2026-07-28, Streamable HTTP, "Custom Headers from Tool Parameters".

use crate::json::member;
use crate::model::Json;
use crate::prelude::*;
use crate::text::excerpt;
use alloc::collections::BTreeSet;
use serde_json::Value;

const ANNOTATION: &str = "x-mcp-header";
/// Servers accept only so many headers, and each is one more pass over the arguments.
const MAX_HEADERS: usize = 100;
/// A schema with annotations is taken apart, which takes many times its size.
const MAX_SCHEMA_BYTES: usize = 1 << 20;

/// An argument that goes into the header `Mcp-Param-{name}`.
#[derive(Debug)]
pub(super) struct Mirror {
    name: String,
    path: Vec<String>,
}

impl Mirror {
    /// The name and the value for a call with these `arguments`, if it has one.
    pub(super) fn header(&self, arguments: &str) -> Option<(String, String)> {
        let json = self.path.iter().try_fold(arguments, |json, key| {
            member(json, key).map(|value| value.get())
        })?;
        let text = match json.as_bytes().first()? {
            b'"' => serde_json::from_str(json).ok()?,
            b'{' | b'[' | b'n' => return None,
            _ => json.trim_end_matches(".0").into(),
        };
        Some((self.name.clone(), text))
    }
}

/// The annotations of an input schema, or why they make the tool invalid.
pub(super) fn find(schema: &Json) -> Result<Vec<Mirror>, String> {
    let mut found = Vec::new();
    if !schema.as_str().contains(ANNOTATION) {
        return Ok(found);
    }
    if schema.as_str().len() > MAX_SCHEMA_BYTES {
        return Err("the schema is over 1 MiB".into());
    }
    collect(
        &schema.parse().map_err(|error| error.to_string())?,
        Some(&mut Vec::new()),
        &mut found,
    )?;
    let mut names = BTreeSet::new();
    match found
        .iter()
        .find(|mirror| !names.insert(mirror.name.to_ascii_lowercase()))
    {
        Some(twin) => Err(format!("`{}` is used twice", excerpt(&twin.name))),
        None => Ok(found),
    }
}

/// Walks a schema. `path` leads to it if that is by `properties` alone, the only way allowed.
fn collect<'a>(
    schema: &'a Value,
    mut path: Option<&mut Vec<&'a str>>,
    found: &mut Vec<Mirror>,
) -> Result<(), String> {
    if let Some(schemas) = schema.as_array() {
        return schemas
            .iter()
            .try_for_each(|schema| collect(schema, None, found));
    }
    for (keyword, value) in schema.as_object().into_iter().flatten() {
        let named = value.as_object().into_iter().flatten();
        match (&**keyword, &mut path) {
            (ANNOTATION, Some(path)) if !path.is_empty() && found.len() < MAX_HEADERS => {
                let name = value.as_str().filter(|name| is_token(name));
                let name = name.ok_or_else(|| {
                    format!(
                        "{} is not a valid header name",
                        excerpt(Json::of(value).as_str())
                    )
                })?;
                if !is_primitive(&schema["type"]) {
                    return Err(format!(
                        "`{}` is on a property that is not a string, integer or boolean",
                        excerpt(name)
                    ));
                }
                found.push(Mirror {
                    name: name.into(),
                    path: path.iter().map(|key| (*key).into()).collect(),
                });
            }
            (ANNOTATION, _) if found.len() < MAX_HEADERS => {
                return Err("it is not on a plain property".into());
            }
            (ANNOTATION, _) => return Err(format!("there are more than {MAX_HEADERS}")),
            ("properties", Some(path)) => {
                for (name, property) in named {
                    path.push(name);
                    collect(property, Some(path), found)?;
                    path.pop();
                }
            }
            (
                "properties" | "patternProperties" | "dependentSchemas" | "$defs" | "definitions",
                _,
            ) => {
                named
                    .into_iter()
                    .try_for_each(|(_, schema)| collect(schema, None, found))?;
            }
            // These hold data, in which the word means nothing.
            ("const" | "default" | "enum" | "examples", _) => {}
            _ => collect(value, None, found)?,
        }
    }
    Ok(())
}

fn is_token(name: &str) -> bool {
    (1..=256).contains(&name.len())
        && name
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte))
}

fn is_primitive(kind: &Value) -> bool {
    match kind {
        Value::Array(kinds) => {
            kinds.iter().any(is_primitive)
                && kinds
                    .iter()
                    .all(|kind| kind == "null" || is_primitive(kind))
        }
        _ => matches!(kind.as_str(), Some("string" | "integer" | "boolean")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn annotated(name: &str) -> Value {
        json!({"type": ["integer", "string", "null"], "x-mcp-header": name})
    }

    #[test]
    fn a_nested_argument_is_mirrored_unless_it_is_absent_or_null() {
        let mirrors =
            find(&json!({"properties": {"a": {"properties": {"b": annotated("B")}}}}).into())
                .unwrap();
        let value = |arguments| mirrors[0].header(arguments).map(|(_, value)| value);
        assert_eq!(value(r#"{"a": {"b": "x\ty"}}"#).unwrap(), "x\ty");
        assert_eq!(value(r#"{"a":{"b":40.0}}"#).unwrap(), "40");
        assert_eq!(
            [r#"{"a":{"b":null}}"#, r#"{"a":1}"#, "{}"].map(value),
            [None, None, None]
        );
    }

    #[test]
    fn an_annotation_anywhere_else_or_twice_makes_the_tool_invalid() {
        for schema in [
            json!({"properties": {"a": {"items": annotated("A")}}}),
            json!({"properties": {"a": annotated("A b")}}),
            json!({"properties": {"a": annotated("A"), "b": annotated("a")}}),
        ] {
            assert!(find(&schema.clone().into()).is_err(), "{schema}");
        }
        assert!(
            find(&json!({"default": annotated("A")}).into())
                .unwrap()
                .is_empty()
        );
    }
}
