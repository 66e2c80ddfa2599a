//! What is wrong with one schema of a tool.

use super::finding::*;
use jsonschema::error::ValidationErrorKind;
use jsonschema::{draft4, draft6, draft7, draft201909, draft202012};
use sansmcp::model::ProtocolVersion;
use serde_json::Value;
use std::collections::BTreeSet;

/// The keywords that have a schema or a list of them, and those that have schemas by name.
const APPLICATORS: [&str; 16] = [
    "items",
    "prefixItems",
    "additionalItems",
    "unevaluatedItems",
    "contains",
    "additionalProperties",
    "unevaluatedProperties",
    "propertyNames",
    "allOf",
    "anyOf",
    "oneOf",
    "not",
    "if",
    "then",
    "else",
    "contentSchema",
];
const BY_NAME: [&str; 6] = [
    "properties",
    "patternProperties",
    "dependentSchemas",
    "dependencies",
    "$defs",
    "definitions",
];

/// A schema within another. Data, as in `default`, may look like one and is none.
struct Part<'a> {
    schema: &'a Value,
    /// What a `#` in it means.
    base: &'a Value,
    /// The part that it is in, and the steps from there.
    outer: Option<(usize, &'static str, Option<String>)>,
}

struct Parts<'a>(Vec<Part<'a>>);

impl<'a> Parts<'a> {
    fn of(root: &'a Value) -> Self {
        let (mut parts, mut next) = (
            vec![Part {
                schema: root,
                base: root,
                outer: None,
            }],
            0,
        );
        while let Some(&Part { schema, base, .. }) = parts.get(next) {
            let mut add = |keyword, step, schema: &'a Value| {
                let has_id = schema["$id"]
                    .as_str()
                    .is_some_and(|id| !id.starts_with('#'));
                let (base, outer) = (
                    if has_id { schema } else { base },
                    Some((next, keyword, step)),
                );
                parts.extend(schema.is_object().then_some(Part {
                    schema,
                    base,
                    outer,
                }));
            };
            for keyword in APPLICATORS {
                add(keyword, None, &schema[keyword]);
                for (place, inner) in schema[keyword].as_array().into_iter().flatten().enumerate() {
                    add(keyword, Some(place.to_string()), inner);
                }
            }
            for keyword in BY_NAME {
                for (name, inner) in schema[keyword].as_object().into_iter().flatten() {
                    add(keyword, Some(format!("{name:.100}")), inner);
                }
            }
            next += 1;
        }
        Self(parts)
    }

    fn pointer(&self, part: &Part<'_>) -> String {
        part.outer
            .as_ref()
            .map_or_else(String::new, |(outer, keyword, step)| {
                let step = step
                    .as_ref()
                    .map(|step| format!("/{step}"))
                    .unwrap_or_default();
                format!("{}/{keyword}{step}", self.pointer(&self.0[*outer]))
            })
    }

    fn names(&self, keywords: &[&str]) -> BTreeSet<&'a str> {
        let named = |part: &Part<'a>| {
            Vec::from_iter(
                keywords
                    .iter()
                    .filter_map(|keyword| part.schema[keyword].as_str()),
            )
        };
        self.0.iter().flat_map(named).collect()
    }

    /// A reference to another document counts as sound if a part may be that document.
    fn dangling(&self) -> impl Iterator<Item = (&Part<'a>, &'a str)> {
        let last_segment =
            |uri: &'a str| uri.trim_end_matches('#').rsplit('/').next().unwrap_or(uri);
        let anchors = self.names(&["$anchor", "$dynamicAnchor"]);
        let ids = BTreeSet::from_iter(self.names(&["$id", "id"]).into_iter().map(last_segment));
        let references = self
            .0
            .iter()
            .filter_map(|part| Some((part, part.schema["$ref"].as_str()?)));
        references.filter(move |(part, reference)| {
            match reference.split_once('#').unwrap_or((reference, "")) {
                ("", pointer) if pointer.is_empty() || pointer.starts_with('/') => {
                    let pointer = percent_encoding::percent_decode_str(pointer).decode_utf8_lossy();
                    part.base.pointer(&pointer).is_none()
                }
                ("", anchor) => !anchors.contains(anchor) && !ids.contains(reference),
                (document, _) => {
                    !ids.contains(last_segment(document))
                        && !document.contains("//json-schema.org/")
                }
            }
        })
    }
}

/// Where and why it breaks the rules of its dialect. One that is unknown here has no rules.
fn invalidity(schema: &Value, version: ProtocolVersion) -> Option<(String, String)> {
    let first = |dialect: jsonschema::meta::MetaValidator<'_>| {
        // A format, such as that of a pattern, is a matter of the reader's engine.
        let mut errors = dialect.iter_errors(schema);
        let error =
            errors.find(|error| !matches!(error.kind(), ValidationErrorKind::Format { .. }))?;
        Some((error.instance_path().to_string(), error.to_string()))
    };
    match schema["$schema"].as_str() {
        // Only since 2025-11-25 is the default 2020-12.
        None if version < ProtocolVersion::V2025_11_25 => {
            first(draft7::meta::validator()).and(first(draft202012::meta::validator()))
        }
        None => first(draft202012::meta::validator()),
        Some(uri) if uri.contains("/draft/2020-12/") => first(draft202012::meta::validator()),
        Some(uri) if uri.contains("/draft/2019-09/") => first(draft201909::meta::validator()),
        Some(uri) if uri.contains("/draft-07/") => first(draft7::meta::validator()),
        Some(uri) if uri.contains("/draft-06/") => first(draft6::meta::validator()),
        Some(uri) if uri.contains("/draft-04/") => first(draft4::meta::validator()),
        Some(_) => None,
    }
}

/// Checks a tool's input or output schema, which is at `place`.
pub fn check(
    findings: &mut Findings,
    place: &str,
    schema: &Value,
    must_be_object: bool,
    version: ProtocolVersion,
) {
    if !schema.is_object() {
        return findings.add(
            SCHEMA_NOT_OBJECT,
            place,
            format!("it is {}", crate::schema::brief(schema)),
        );
    } else if must_be_object && schema["type"] != "object" {
        let kind = schema
            .get("type")
            .map_or("missing".into(), crate::schema::brief);
        findings.add(SCHEMA_NOT_OBJECT, place, format!("its type is {kind}"));
    }
    if let Some((pointer, why)) = invalidity(schema, version) {
        findings.add(
            SCHEMA_INVALID,
            format!("{place}{pointer}"),
            format!("{why:.300}"),
        );
    }
    let parts = Parts::of(schema);
    for (part, reference) in parts.dangling().take(100) {
        findings.add(
            DANGLING_REF,
            format!("{place}{}", parts.pointer(part)),
            format!("nothing is at `{reference}`"),
        );
    }
}

/// Checks an input schema for what makes a model's API refuse a request.
pub fn check_for_models(findings: &mut Findings, place: &str, schema: &Value) {
    for keyword in ["anyOf", "oneOf", "allOf", "enum", "not"]
        .iter()
        .filter(|keyword| schema.get(keyword).is_some())
    {
        let apis = if keyword.ends_with("Of") {
            "OpenAI and Anthropic refuse"
        } else {
            "OpenAI refuses"
        };
        findings.add(
            MODEL_SCHEMA,
            place,
            format!("{apis} `{keyword}` at the root"),
        );
    }
    let is_plain = |name: &str| {
        (1..=64).contains(&name.len())
            && name
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte))
    };
    let names = schema["properties"].as_object().into_iter().flatten();
    for (name, _) in names.filter(|(name, _)| !is_plain(name)) {
        findings.add(
            MODEL_SCHEMA,
            place,
            format!("Anthropic refuses an argument named `{name}`"),
        );
    }
    let parts = Parts::of(schema);
    let is_bare = |Part { schema, .. }: &&Part<'_>| {
        let mut types = schema["type"]
            .as_array()
            .into_iter()
            .flatten()
            .chain([&schema["type"]]);
        types.any(|kind| kind == "array") && schema.get("items").is_none()
    };
    for part in parts.0.iter().filter(is_bare).take(100) {
        findings.add(
            MODEL_SCHEMA,
            format!("{place}{}", parts.pointer(part)),
            "OpenAI refuses an array without `items`",
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn found(mut schema: Value, version: ProtocolVersion) -> Vec<String> {
        let mut findings = Findings::default();
        schema["type"] = json!("object");
        check(&mut findings, "", &schema, true, version);
        findings.brief()
    }

    #[test]
    fn only_a_reference_that_leads_nowhere_dangles() {
        let schema = json!({"$defs": {"a b/c": {"$anchor": "here"}, "inner": {"$id": "https://x.example/inner",
            "$defs": {"own": {}}, "items": {"$ref": "#/$defs/own"}, "not": {"$ref": "#/$defs/inner"}}},
        "properties": {
            "$ref": {"default": {"$ref": "#/data"}},
            "sound": {"anyOf": [{"$ref": "#"}, {"$ref": "#/$defs/a%20b~1c"}, {"$ref": "#here"}, {"$ref": "inner"}]},
            "far": {"$ref": "https://x.example/other.json"},
            "lost": {"items": {"$ref": "#/definitions/inner"}},
        }});
        let mut found = found(schema, ProtocolVersion::V2026_07_28);
        found.sort();
        assert_eq!(
            found,
            [
                "dangling-ref /$defs/inner/not",
                "dangling-ref /properties/far",
                "dangling-ref /properties/lost/items"
            ]
        );
    }

    #[test]
    fn a_schema_is_judged_in_its_own_dialect() {
        let (old, new) = (ProtocolVersion::V2025_06_18, ProtocolVersion::V2025_11_25);
        let mut tuple = json!({"properties": {"a": {"items": [{}], "pattern": "^[^]\\p{L}$"}}});
        assert!(found(tuple.clone(), old).is_empty());
        assert_eq!(
            found(tuple.clone(), new),
            ["schema-invalid /properties/a/items"]
        );
        tuple["$schema"] = json!("http://json-schema.org/draft-07/schema#");
        assert!(found(tuple, new).is_empty());
        assert_eq!(
            found(json!({"required": true}), old),
            ["schema-invalid /required"]
        );
    }
}
