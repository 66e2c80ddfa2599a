//! Makes of a tool's input schema one that a model's API takes, since each refuses a whole request over one that it dislikes.

use super::keywords::{self, Use};
use super::references::References;
use crate::model::Json;
use crate::prelude::*;
use crate::text::excerpt;
use alloc::collections::BTreeSet;
use serde_json::{Map, Value, json};

type Schema = Map<String, Value>;

const MAX_DEPTH: usize = 32;
/// References may make a schema this much longer, or else four times as long.
const INLINED_BYTES: usize = 64 << 10;
/// The schemas of one request share so much for that.
const INLINED_BYTES_IN_ALL: usize = 2 << 20;
/// Where a call is forced, Gemini refuses a schema whose bounds on lists add up to about 960.
const GEMINI_ITEM_BOUNDS: u64 = 500;

#[derive(Clone, Copy, Default)]
pub(crate) struct Rules {
    /// Gemini documents only some keywords.
    pub(crate) few_keywords: bool,
    /// OpenAI compiles each pattern, and knows only the plain kind.
    pub(crate) plain_patterns: bool,
    /// How many schemas go into the request.
    pub(crate) schemas: usize,
    /// Gives another name to a property of the root whose own the API refuses.
    pub(crate) other_key: Option<fn(&str) -> Option<String>>,
}

struct Adapter<'a> {
    references: References<'a>,
    rules: Rules,
    /// What the references that are being followed lead to.
    open: Vec<&'a Value>,
    bytes_left: usize,
    item_bounds_left: u64,
    lost: BTreeSet<String>,
}

/// Also says what was lost.
pub(crate) fn adapt(schema: &Json, rules: Rules) -> (Value, BTreeSet<String>) {
    let root = &schema.parse::<Value>().unwrap_or_default();
    let share = INLINED_BYTES.min(INLINED_BYTES_IN_ALL / rules.schemas.max(1));
    let bytes_left = share.max(3 * schema.as_str().len());
    let mut adapter = Adapter {
        references: References::of(root),
        rules,
        open: vec![root],
        bytes_left,
        item_bounds_left: GEMINI_ITEM_BOUNDS,
        lost: BTreeSet::new(),
    };
    if !root.is_object() {
        adapter.lose("the schema is not an object, or nests too deeply");
    }
    let adapted = adapter.node(root, 0).unwrap_or_default();
    let mut adapted = Value::Object(adapter.as_root(adapted));
    complete(&mut adapted);
    (adapted, adapter.lost)
}

fn take_object(schema: &mut Schema, keyword: &str) -> Schema {
    match schema.remove(keyword) {
        Some(Value::Object(members)) => members,
        _ => Schema::new(),
    }
}

fn take_list(schema: &mut Schema, keyword: &str) -> Vec<Value> {
    match schema.remove(keyword) {
        Some(Value::Array(entries)) => entries,
        _ => Vec::new(),
    }
}

/// Adds to `schema` what `other` demands beside it. Where both have a word, that of `schema` stands.
fn merge(schema: &mut Schema, other: Schema) {
    for (keyword, value) in other {
        match (&*keyword, schema.get_mut(&keyword), value) {
            (_, None, value) => drop(schema.insert(keyword, value)),
            ("required", Some(Value::Array(names)), Value::Array(more)) => names.extend(more),
            ("properties", Some(Value::Object(properties)), Value::Object(more)) => {
                for (name, more) in more {
                    if let (Value::Object(property), Value::Object(more)) =
                        (properties.entry(name).or_insert(json!({})), more)
                    {
                        merge(property, more);
                    }
                }
            }
            _ => {}
        }
    }
}

fn describe(schema: &mut Schema, remark: &str) {
    let said = schema
        .get("description")
        .and_then(Value::as_str)
        .unwrap_or_default();
    let description = format!("{said} ({remark})").trim_start().into();
    schema.insert("description".into(), Value::String(description));
}

/// An `anyOf` of `required` lists says "one of these". Its names are no properties of the choices, so they cannot stay there.
fn describe_choice_of_required(schema: &mut Schema) {
    let Some(Value::Array(choices)) = schema.get("anyOf") else {
        return;
    };
    let names = |choice: &Value| {
        let required = choice["required"].as_array().into_iter().flatten();
        Vec::from_iter(required.filter_map(|name| name.as_str().map(String::from)))
    };
    let has_stray_name = |choice: &Value| {
        names(choice)
            .iter()
            .any(|name| choice["properties"].get(name).is_none())
    };
    if !choices.iter().any(has_stray_name) {
        return;
    }
    let sets = Vec::from_iter(choices.iter().map(|choice| names(choice).join(" and ")));
    let says_nothing_else = choices.iter().all(|choice| {
        choice
            .as_object()
            .is_some_and(|choice| choice.len() == 1 && choice.contains_key("required"))
    });
    if says_nothing_else {
        schema.remove("anyOf");
    }
    if !sets.iter().any(String::is_empty) {
        describe(schema, &format!("give {}", sets.join(", or ")));
    }
}

/// Gives each array its `items`, and leaves in each `required` only what exists. That is known only after merging.
fn complete(schema: &mut Value) {
    let Value::Object(schema) = schema else {
        return;
    };
    let kind = schema.get("type").cloned().unwrap_or_default();
    if kind == "array"
        || kind
            .as_array()
            .is_some_and(|kinds| kinds.contains(&"array".into()))
    {
        schema.entry("items").or_insert(json!({}));
    }
    describe_choice_of_required(schema);
    let mut required = take_list(schema, "required");
    let mut seen = BTreeSet::new();
    let exists = |name: &str| {
        schema
            .get("properties")
            .is_some_and(|properties| properties.get(name).is_some())
    };
    required.retain(|name| {
        name.as_str()
            .is_some_and(|name| exists(name) && seen.insert(name.to_owned()))
    });
    schema.extend((!required.is_empty()).then(|| ("required".into(), required.into())));
    for (keyword, value) in schema {
        match (&**keyword, value) {
            ("properties", Value::Object(properties)) => properties.values_mut().for_each(complete),
            ("anyOf" | "prefixItems", Value::Array(schemas)) => {
                schemas.iter_mut().for_each(complete)
            }
            ("items" | "additionalProperties", value) => complete(value),
            _ => {}
        }
    }
}

impl<'a> Adapter<'a> {
    fn lose(&mut self, what: impl Into<String>) {
        self.lost.insert(what.into());
    }

    fn use_of(&mut self, keyword: &str, value: &Value) -> Use {
        let usual = keywords::use_of(keyword, value, self.rules.few_keywords);
        let is_refused = match keyword {
            _ if usual != Use::Keep => false,
            "pattern" => {
                self.rules.plain_patterns
                    && value.as_str().is_some_and(keywords::is_advanced_pattern)
            }
            "minItems" | "maxItems" if self.rules.few_keywords => {
                let left = value
                    .as_u64()
                    .and_then(|bound| self.item_bounds_left.checked_sub(bound));
                self.item_bounds_left = left.unwrap_or(self.item_bounds_left);
                left.is_none()
            }
            _ => false,
        };
        if is_refused { Use::Describe } else { usual }
    }

    /// Gives `None` for the schema that nothing fits.
    fn node(&mut self, source: &'a Value, depth: usize) -> Option<Schema> {
        let Some(members) = source.as_object() else {
            return (*source != false).then(Schema::new);
        };
        let mut schema = Schema::new();
        let mut remarks = Vec::new();
        if depth > MAX_DEPTH {
            self.lose("what is nested too deeply");
            return Some(schema);
        }
        let constant = members.get("const").map(|value| ("enum", json!([value])));
        let plain = members.iter().map(|(keyword, value)| (&**keyword, value));
        for (keyword, value) in
            plain.chain(constant.iter().map(|(keyword, value)| (*keyword, value)))
        {
            match self.use_of(keyword, value) {
                Use::Keep => drop(schema.insert(keyword.into(), value.clone())),
                Use::Describe => {
                    self.lose(format!("`{keyword}`, which was moved into the description"));
                    remarks.push(format!("{keyword}: {value}"));
                }
                Use::Lose => self.lose(format!("`{keyword}`")),
                Use::Ignore => {}
            }
        }
        let kind = match &source["type"] {
            Value::String(kind) if source["nullable"] == true => {
                keywords::types(&json!([kind, "null"]))
            }
            kind => keywords::types(kind),
        };
        schema.extend(kind.map(|kind| ("type".into(), kind)));
        self.add_members(&mut schema, source, depth + 1);
        self.add_items(&mut schema, source, depth + 1);
        for keyword in ["anyOf", "oneOf"] {
            let choices = self.nodes(&source[keyword], depth + 1);
            if !choices.is_empty() && schema.insert("anyOf".into(), choices.into()).is_some() {
                self.lose("`anyOf` beside `oneOf`");
            }
        }
        for part in source["allOf"].as_array().into_iter().flatten() {
            merge(&mut schema, self.node(part, depth + 1)?);
        }
        if let Some(reference) = source["$ref"].as_str() {
            merge(&mut schema, self.follow(source, reference, depth + 1)?);
        }
        if !remarks.is_empty() {
            describe(&mut schema, &remarks.join(", "));
        }
        Some(schema)
    }

    fn nodes(&mut self, list: &'a Value, depth: usize) -> Vec<Value> {
        let sources = list.as_array().into_iter().flatten();
        sources
            .filter_map(|source| self.node(source, depth))
            .map(Value::Object)
            .collect()
    }

    fn add_members(&mut self, schema: &mut Schema, source: &'a Value, depth: usize) {
        let mut required = source["required"].as_array().cloned().unwrap_or_default();
        if let Some(sources) = source["properties"].as_object() {
            let mut properties = Schema::new();
            for (name, source) in sources {
                // Draft 3 has it in the property.
                required.extend((source["required"] == true).then(|| name.clone().into()));
                match self.node(source, depth) {
                    Some(property) => drop(properties.insert(name.clone(), property.into())),
                    None => self.lose(format!("`{}`, which nothing fits", excerpt(name))),
                }
            }
            schema.insert("properties".into(), properties.into());
        }
        schema.extend((!required.is_empty()).then(|| ("required".into(), required.into())));
        let others = match &source["additionalProperties"] {
            _ if source.get("patternProperties").is_some() => None,
            Value::Bool(any) => Some((*any).into()),
            others @ Value::Object(_) => self.node(others, depth).map(Value::Object),
            _ => None,
        };
        schema.extend(others.map(|others| ("additionalProperties".into(), others)));
    }

    fn add_items(&mut self, schema: &mut Schema, source: &'a Value, depth: usize) {
        // Up to draft 2019-09 a tuple is a list in `items`.
        let (first, rest) = match source["items"].is_array() {
            true => (&source["items"], &source["additionalItems"]),
            false => (&source["prefixItems"], &source["items"]),
        };
        let first = self.nodes(first, depth);
        match self.node(rest, depth) {
            Some(_) if rest.is_null() => {}
            Some(items) => drop(schema.insert("items".into(), items.into())),
            None => drop(schema.insert("maxItems".into(), first.len().into())),
        }
        schema.extend((!first.is_empty()).then(|| ("prefixItems".into(), first.into())));
    }

    fn follow(&mut self, source: &'a Value, reference: &str, depth: usize) -> Option<Schema> {
        let Some(target) = self.references.target(source) else {
            self.lose(format!(
                "the reference `{}`, which leads nowhere",
                excerpt(reference)
            ));
            return Some(Schema::new());
        };
        let is_recursive = self.open.iter().any(|open| core::ptr::eq(*open, target));
        if !is_recursive && self.bytes_left > 0 {
            self.bytes_left = self.bytes_left.saturating_sub(target.to_string().len());
        }
        if is_recursive || self.bytes_left == 0 {
            let why = if is_recursive {
                "recursive"
            } else {
                "too large"
            };
            self.lose(format!(
                "the inside of `{}`, which is {why}",
                excerpt(reference)
            ));
            let mut schema = Schema::from_iter(
                keywords::types(&target["type"]).map(|kind| ("type".into(), kind)),
            );
            if is_recursive {
                describe(&mut schema, "of the same form as what it is in");
            }
            return Some(schema);
        }
        self.open.push(target);
        let schema = self.node(target, depth);
        self.open.pop();
        schema
    }

    /// Puts the properties of all choices side by side, and requires what each requires.
    fn flatten(&mut self, schema: &mut Schema) {
        // Each name has a list of its forms.
        let mut all = Schema::new();
        let mut always = None::<BTreeSet<String>>;
        let mut sets = Vec::new();
        for choice in take_list(schema, "anyOf") {
            let Value::Object(mut choice) = choice else {
                continue;
            };
            if choice
                .get("type")
                .is_some_and(|kind| kind.is_string() && kind != "object")
            {
                continue;
            }
            self.flatten(&mut choice);
            let required = take_list(&mut choice, "required");
            let required: BTreeSet<String> = required
                .iter()
                .filter_map(|name| Some(name.as_str()?.into()))
                .collect();
            sets.push(Vec::from_iter(required.iter().cloned()).join(" and "));
            always = Some(always.map_or(required.clone(), |always| &always & &required));
            for (name, property) in take_object(&mut choice, "properties") {
                if let Value::Array(forms) = all.entry(name).or_insert(json!([])) {
                    forms.push(property);
                }
            }
        }
        let Some(always) = always else { return };
        let either = |(name, forms): (String, Value)| {
            let mut forms = serde_json::from_value::<Vec<Value>>(forms).unwrap_or_default();
            let mut seen = BTreeSet::new();
            forms.retain(|form| seen.insert(form.to_string()));
            (
                name,
                if forms.len() == 1 {
                    forms.remove(0)
                } else {
                    json!({"anyOf": forms})
                },
            )
        };
        let properties: Schema = all.into_iter().map(either).collect();
        merge(
            schema,
            Schema::from_iter([
                ("properties".into(), properties.into()),
                ("required".into(), json!(always)),
            ]),
        );
        if sets.len() > 1 {
            self.lose("which arguments go together");
        }
        sets.dedup();
        if sets.len() > 1 && !sets.iter().any(String::is_empty) {
            describe(schema, &format!("give {}", sets.join(", or ")));
        }
    }

    /// A plain object.
    fn as_root(&mut self, mut schema: Schema) -> Schema {
        self.flatten(&mut schema);
        let mut properties = take_object(&mut schema, "properties");
        let mut required = take_list(&mut schema, "required");
        if let Some(other_key) = self.rules.other_key {
            let rename = |(name, property): (String, Value)| {
                let Some(other) = other_key(&name) else {
                    return (name, property);
                };
                self.lose(format!(
                    "the name `{}`, for which `{other}` stands",
                    excerpt(name)
                ));
                (other, property)
            };
            properties = properties.into_iter().map(rename).collect();
            for name in &mut required {
                *name = name
                    .as_str()
                    .and_then(other_key)
                    .map_or(name.clone(), Into::into);
            }
        }
        schema.retain(|keyword, _| ["additionalProperties", "description"].contains(&&**keyword));
        schema.extend([
            ("type".into(), "object".into()),
            ("properties".into(), properties.into()),
            ("required".into(), required.into()),
        ]);
        schema
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn adapted(schema: Value) -> (Value, Vec<String>) {
        let (schema, lost) = adapt(&schema.into(), Rules::default());
        (schema, Vec::from_iter(lost))
    }

    #[test]
    fn a_root_of_choices_and_references_becomes_one_object() {
        let (text, number) = (json!({"type": "string"}), json!({"type": "number"}));
        let (schema, lost) = adapted(json!({
            "allOf": [{"$ref": "#/$defs/a%20b"}],
            "$defs": {"a b": {"properties": {"id": text}, "required": ["id", "ghost", "id"]}},
            "oneOf": [
                {"properties": {"x": text, "y": text}, "required": ["x", "y"]},
                {"properties": {"x": number}, "required": ["x"]},
                {"type": "null"},
            ],
        }));
        let properties = json!({"id": text, "x": {"anyOf": [text, number]}, "y": text});
        let expected = json!({"type": "object", "properties": properties, "required": ["id", "x"], "description": "(give x and y, or x)"});
        assert_eq!(
            (schema, lost),
            (expected, vec!["which arguments go together".into()])
        );
        for nothing in [
            json!(true),
            json!(null),
            json!({"type": "string", "enum": ["a"]}),
        ] {
            assert_eq!(
                adapted(nothing).0,
                json!({"type": "object", "properties": {}})
            );
        }
    }

    #[test]
    fn each_odd_property_becomes_a_sound_one() {
        for (odd, sound, losses) in [
            (json!(true), json!({}), 0),
            (json!(false), json!(null), 1),
            (
                json!({"type": ["null", "Array"]}),
                json!({"type": ["array", "null"], "items": {}}),
                0,
            ),
            (
                json!({"items": [true], "additionalItems": false}),
                json!({"prefixItems": [{}], "maxItems": 1}),
                0,
            ),
            (
                json!({"type": "any", "const": {"$ref": "#"}, "x-order": 1}),
                json!({"enum": [{"$ref": "#"}]}),
                0,
            ),
            (
                json!({"minimum": 1, "exclusiveMinimum": true, "not": {}}),
                json!({"minimum": 1}),
                2,
            ),
            (json!({"$ref": "https://else.example/a"}), json!({}), 1),
            (
                json!({"$ref": "#", "description": "More"}),
                json!({"type": "object", "description": "More"}),
                1,
            ),
        ] {
            let (schema, lost) = adapted(json!({"type": "object", "properties": {"a": odd}}));
            assert_eq!(
                (&schema["properties"]["a"], lost.len()),
                (&sound, losses),
                "{odd}"
            );
        }
    }

    #[test]
    fn references_that_double_at_each_level_are_cut_off() {
        let level = |at: usize| {
            let next = json!({"$ref": format!("#/$defs/{}", at + 1)});
            (
                at.to_string(),
                json!({"properties": {"a": next, "b": next}}),
            )
        };
        let (schema, lost) =
            adapted(json!({"$ref": "#/$defs/0", "$defs": Schema::from_iter((0..60).map(level))}));
        assert!(
            schema.to_string().len() < INLINED_BYTES
                && lost.iter().any(|what| what.contains("too large"))
        );
    }

    #[test]
    fn what_an_api_would_refuse_is_described() {
        let list = |bound| json!({"maxItems": bound});
        let schema = json!({"properties": {
            "plain": {"pattern": "^[a-z]+$"}, "class": {"pattern": r"\p{L}"}, "named": {"pattern": "(?<a>b)"},
            "first": list(300), "second": list(300), "third": list(5),
        }});
        let kept = |rules, keyword| {
            let adapted = adapt(&schema.clone().into(), rules).0;
            let properties = adapted["properties"].as_object().unwrap().iter();
            Vec::from_iter(
                properties
                    .filter(|(_, property)| property.get(keyword).is_some())
                    .map(|(name, _)| name.clone()),
            )
        };
        assert_eq!(
            kept(
                Rules {
                    plain_patterns: true,
                    ..Rules::default()
                },
                "pattern"
            ),
            ["plain"]
        );
        assert_eq!(
            kept(
                Rules {
                    few_keywords: true,
                    ..Rules::default()
                },
                "maxItems"
            ),
            ["first", "third"]
        );
    }

    #[test]
    fn a_nested_choice_of_required_members_is_described() {
        let book = json!({"properties": {"isbn": {}, "title": {}}, "anyOf": [{"required": ["isbn"]}, {"required": ["title"]}]});
        let expected = json!({"properties": {"isbn": {}, "title": {}}, "description": "(give isbn, or title)"});
        assert_eq!(
            adapted(json!({"properties": {"book": book}})).0["properties"]["book"],
            expected
        );
    }

    #[test]
    fn properties_keep_their_order_through_choices() {
        let schema: Json =
            r#"{"properties": {"z": {}, "b": {}}, "anyOf": [{"properties": {"y": {}, "a": {}}}]}"#
                .parse()
                .unwrap();
        let adapted = adapt(&schema, Rules::default()).0;
        assert!(
            adapted["properties"]
                .as_object()
                .unwrap()
                .keys()
                .eq(["z", "b", "y", "a"])
        );
    }

    #[test]
    fn what_gemini_lacks_is_described() {
        let schema = json!({"properties": {"a": {"description": "A word", "pattern": "^a", "default": null}}});
        let (schema, lost) = adapt(
            &schema.into(),
            Rules {
                few_keywords: true,
                ..Rules::default()
            },
        );
        assert_eq!(
            (&schema["properties"]["a"], lost.len()),
            (&json!({"description": "A word (pattern: \"^a\")"}), 1)
        );
    }
}
