//! Checks structured content against an output schema that the server wrote, and so may be hostile.
//!
//! A few `$ref`s can make validation take exponential time, and the validator cannot be stopped
//! once it runs. So a dry run first counts the most work that it could do, and gives up early.

use crate::error::{Error, ErrorKind, Result};
use crate::model::Json;
use crate::prelude::*;
use crate::text::excerpt;
use alloc::collections::BTreeMap;
use jsonschema::PatternOptions;
use serde_json::Value;

const MAX_SCHEMA_BYTES: usize = 1 << 20;
const MAX_PATTERNS: usize = 256;
const MAX_PATTERN_BYTES: usize = 1 << 20;
const MAX_BACKTRACKS: usize = 10_000;
/// The steps allowed: this many, and some more for each byte of content.
const BASE_STEPS: usize = 1_000_000;
const STEPS_PER_BYTE: usize = 20;
/// Subschemas inside one another, through references too. It also catches a reference to itself.
const MAX_DEPTH: usize = 400;

pub(super) struct Validator {
    schema: Value,
    /// The JSON pointer of each anchor.
    anchors: BTreeMap<String, String>,
    compiled: jsonschema::Validator,
}

impl Validator {
    pub(super) fn new(schema: &Json) -> Result<Self> {
        let text = schema.as_str();
        if text.len() > MAX_SCHEMA_BYTES {
            return Err(too_costly("is over 1 MiB"));
        }
        let schema: Value = schema.parse()?;
        let mut survey = Survey::default();
        survey.walk(&schema, &mut String::new());
        if survey.patterns > MAX_PATTERNS {
            return Err(too_costly("has more than 256 patterns"));
        }
        if survey.has_inner_id && survey.references > 0 {
            return Err(Error::data(
                "its output schema mixes references with an inner `$id`, which is not supported",
            ));
        }
        let patterns = PatternOptions::fancy_regex()
            .backtrack_limit(MAX_BACKTRACKS)
            .size_limit(MAX_PATTERN_BYTES);
        let compiled = jsonschema::options()
            .offline()
            .with_pattern_options(patterns)
            .build(&schema)
            .map_err(|error| {
                Error::data(format!(
                    "its output schema cannot be used: {}",
                    excerpt(error.to_string())
                ))
            })?;
        Ok(Self {
            schema,
            anchors: survey.anchors,
            compiled,
        })
    }

    pub(super) fn check(&self, content: &Json) -> Result<()> {
        let value: Value = content.parse()?;
        let mut steps =
            BASE_STEPS.saturating_add(content.as_str().len().saturating_mul(STEPS_PER_BYTE));
        self.rehearse(&self.schema, &value, &mut steps, 0)
            .ok_or_else(|| too_costly("takes too many steps on this result"))?;
        self.compiled.validate(&value).map_err(|error| {
            let path = excerpt(error.instance_path().as_str());
            Error::data(format!(
                "structuredContent{path} does not match the output schema: {}",
                excerpt(error.to_string())
            ))
        })
    }

    /// Visits every pair of subschema and value that validation could, paying a step for each.
    fn rehearse(
        &self,
        schema: &Value,
        value: &Value,
        steps: &mut usize,
        depth: usize,
    ) -> Option<()> {
        *steps = steps.checked_sub(1).filter(|_| depth < MAX_DEPTH)?;
        if let Some(schemas) = schema.as_array() {
            return schemas
                .iter()
                .try_for_each(|schema| self.rehearse(schema, value, steps, depth + 1));
        }
        let Some(keywords) = schema.as_object() else {
            return Some(());
        };
        // These two make the validator go through their neighbours a second time.
        let passes = if keywords.contains_key("unevaluatedProperties")
            || keywords.contains_key("unevaluatedItems")
        {
            2
        } else {
            1
        };
        for (keyword, argument) in (0..passes).flat_map(|_| keywords) {
            *steps = steps.checked_sub(cost(keyword, argument, value))?;
            let mut visit =
                |schema: &Value, value: &Value| self.rehearse(schema, value, steps, depth + 1);
            let mut named = argument.as_object().into_iter().flatten();
            let mut members = value.as_object().into_iter().flatten();
            let mut items = value.as_array().into_iter().flatten();
            match &**keyword {
                "$ref" | "$dynamicRef" | "$recursiveRef" => argument
                    .as_str()
                    .map_or(Some(()), |to| visit(self.resolve(to)?, value)),
                "allOf" | "anyOf" | "oneOf" | "not" | "if" | "then" | "else" => {
                    visit(argument, value)
                }
                "dependentSchemas" | "dependencies" => {
                    named.try_for_each(|(_, schema)| visit(schema, value))
                }
                "properties" => {
                    members.try_for_each(|(name, member)| visit(&argument[name], member))
                }
                "patternProperties" => named.try_for_each(|(_, schema)| {
                    value
                        .as_object()
                        .into_iter()
                        .flatten()
                        .try_for_each(|(_, member)| visit(schema, member))
                }),
                "additionalProperties" | "unevaluatedProperties" => members
                    .filter(|(name, _)| schema["properties"].get(name).is_none())
                    .try_for_each(|(_, member)| visit(argument, member)),
                "propertyNames" => {
                    members.try_for_each(|(name, _)| visit(argument, &Value::from(&**name)))
                }
                "prefixItems" | "items" if argument.is_array() => items
                    .enumerate()
                    .try_for_each(|(i, item)| visit(&argument[i], item)),
                "items" | "additionalItems" | "unevaluatedItems" | "contains" => {
                    items.try_for_each(|item| visit(argument, item))
                }
                _ => Some(()),
            }?;
        }
        Some(())
    }

    fn resolve(&self, reference: &str) -> Option<&Value> {
        let (base, fragment) = reference.split_once('#').unwrap_or((reference, ""));
        // Any other base that compiled is one of the standard's own meta-schemas.
        if base.contains("json-schema.org/") && self.schema["$id"] != base {
            return Some(&Value::Null);
        }
        let fragment = iri_string::percent_encode::decode::decode_whatwg_bytes(fragment.as_bytes())
            .into_string()
            .ok()?;
        self.schema
            .pointer(self.anchors.get(&fragment).unwrap_or(&fragment))
    }
}

/// The steps that one keyword takes on `value`, apart from its subschemas.
fn cost(keyword: &str, argument: &Value, value: &Value) -> usize {
    let text = value.as_str().map_or(0, str::len);
    match keyword {
        "pattern" => {
            let pattern = argument.as_str().unwrap_or_default();
            let backtracks = ["(?=", "(?!", "(?<", "\\k", "\\1", "\\2"]
                .iter()
                .any(|fancy| pattern.contains(fancy));
            (1 + text / 16).saturating_mul(1 + pattern.len() / 16)
                + if backtracks { 200 } else { 0 }
        }
        "minLength" | "maxLength" | "format" => 1 + text / 64,
        "enum" | "const" | "required" | "dependentRequired" => 1 + size(argument) / 8,
        "uniqueItems" => size(value),
        _ => 1,
    }
}

fn size(value: &Value) -> usize {
    1 + match value {
        Value::Array(items) => items.iter().map(size).sum(),
        Value::Object(members) => members.values().map(size).sum(),
        _ => value.as_str().map_or(0, |text| text.len() / 64),
    }
}

fn too_costly(why: &str) -> Error {
    Error::new(ErrorKind::Limit, format!("its output schema {why}"))
}

#[derive(Default)]
struct Survey {
    anchors: BTreeMap<String, String>,
    patterns: usize,
    references: usize,
    has_inner_id: bool,
}

impl Survey {
    fn walk(&mut self, schema: &Value, pointer: &mut String) {
        let members = schema
            .as_object()
            .into_iter()
            .flatten()
            .map(|(key, value)| (key.clone(), value));
        let items = schema
            .as_array()
            .into_iter()
            .flatten()
            .enumerate()
            .map(|(i, item)| (i.to_string(), item));
        for (key, value) in members.chain(items) {
            match (&*key, value) {
                ("pattern", Value::String(_)) => self.patterns += 1,
                ("patternProperties", Value::Object(patterns)) => self.patterns += patterns.len(),
                ("$ref" | "$dynamicRef" | "$recursiveRef", Value::String(_)) => {
                    self.references += 1
                }
                ("$anchor" | "$dynamicAnchor", Value::String(name)) => {
                    drop(self.anchors.insert(name.clone(), pointer.clone()))
                }
                ("$id", Value::String(id)) => match id.strip_prefix('#') {
                    Some(name) => drop(self.anchors.insert(name.into(), pointer.clone())),
                    None => self.has_inner_id |= !pointer.is_empty(),
                },
                _ => {}
            }
            let outer = pointer.len();
            pointer.push('/');
            pointer.push_str(&key.replace('~', "~0").replace('/', "~1"));
            self.walk(value, pointer);
            pointer.truncate(outer);
        }
    }
}
