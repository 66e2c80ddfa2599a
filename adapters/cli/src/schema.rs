//! What the command needs to know of a JSON Schema: the types that a value may have.

use sansmcp::model::{Json, JsonObject};
use serde_json::Value;

/// References may form a cycle, and unions may fan out.
const MAX_STEPS: usize = 64;
const MAX_DEPTH: usize = 3;

pub struct Schema {
    root: Value,
    /// The names of the root's properties, in the server's order.
    order: Vec<String>,
}

/// A part of a schema, as the alternatives that it comes to.
pub struct Shape<'a> {
    schema: &'a Schema,
    options: Vec<&'a Value>,
}

impl Schema {
    pub fn new(json: &Json) -> Self {
        let properties: JsonObject = json
            .get("properties")
            .and_then(|properties| properties.parse().ok())
            .unwrap_or_default();
        Self {
            root: json.parse().unwrap_or_default(),
            order: properties.iter().map(|(name, _)| name.into()).collect(),
        }
    }

    fn shape<'a>(&'a self, start: impl IntoIterator<Item = &'a Value>) -> Shape<'a> {
        let mut options: Vec<&Value> = start.into_iter().collect();
        for step in 0..MAX_STEPS {
            let Some(&option) = options.get(step) else {
                break;
            };
            options.extend(
                option["$ref"]
                    .as_str()
                    .and_then(|target| self.root.pointer(target.strip_prefix('#')?)),
            );
            options.extend(
                ["anyOf", "oneOf", "allOf"]
                    .iter()
                    .filter_map(|key| option[key].as_array())
                    .flatten()
                    .take(MAX_STEPS),
            );
        }
        Shape {
            schema: self,
            options,
        }
    }

    pub fn names(&self) -> Vec<&str> {
        let whole = self.shape([&self.root]);
        let elsewhere = whole
            .options
            .iter()
            .skip(1)
            .filter_map(|option| option["properties"].as_object())
            .flatten();
        let mut seen = std::collections::BTreeSet::new();
        self.order
            .iter()
            .chain(elsewhere.map(|(name, _)| name))
            .map(String::as_str)
            .filter(|name| seen.insert(*name))
            .collect()
    }

    pub fn required(&self) -> std::collections::BTreeSet<&str> {
        let referred = self.root["$ref"]
            .as_str()
            .and_then(|target| self.root.pointer(target.strip_prefix('#')?));
        let parts = [&self.root]
            .into_iter()
            .chain(referred)
            .chain(self.root["allOf"].as_array().into_iter().flatten());
        parts
            .filter_map(|part| part["required"].as_array())
            .flatten()
            .filter_map(Value::as_str)
            .collect()
    }

    pub fn is_closed(&self) -> bool {
        self.root["additionalProperties"] == false && self.root["patternProperties"].is_null()
    }

    pub fn property(&self, name: &str) -> Shape<'_> {
        let whole = self.shape([&self.root]);
        let found: Vec<_> = whole
            .options
            .iter()
            .filter_map(|option| option["properties"].get(name))
            .collect();
        if found.is_empty() {
            self.shape(self.root.get("additionalProperties"))
        } else {
            self.shape(found)
        }
    }
}

impl<'a> Shape<'a> {
    /// The values to choose from, if the schema lists them.
    pub fn choices(&self) -> Vec<&'a Value> {
        let listed = |option: &&'a Value| {
            option["enum"]
                .as_array()
                .into_iter()
                .flatten()
                .chain(option.get("const"))
        };
        self.options.iter().flat_map(listed).collect()
    }

    /// The JSON types; none if any will do.
    pub fn types(&self) -> Vec<&'a str> {
        let declared = |option: &&'a Value| {
            option["type"]
                .as_array()
                .into_iter()
                .flatten()
                .chain([&option["type"]])
                .filter_map(Value::as_str)
        };
        let of_choice = |choice: &Value| match choice {
            Value::Bool(_) => "boolean",
            Value::Number(_) => "number",
            Value::Null => "null",
            _ => "string",
        };
        let mut types: Vec<&str> = self.options.iter().flat_map(declared).collect();
        if types.iter().all(|kind| *kind == "null") {
            types.extend(self.choices().into_iter().map(of_choice));
        }
        types.sort_unstable_by_key(|kind| (*kind == "null", *kind));
        types.dedup();
        types
    }

    pub fn items(&self) -> Self {
        self.schema.shape(
            self.options
                .iter()
                .filter_map(|option| option.get("items"))
                .take(MAX_STEPS),
        )
    }

    pub fn keyword(&self, name: &str) -> Option<&'a Value> {
        self.options.iter().find_map(|option| option.get(name))
    }

    /// As in `string[] | null`.
    pub fn describe(&self) -> String {
        self.describe_within(MAX_DEPTH)
    }

    fn describe_within(&self, depth: usize) -> String {
        let (choices, types) = (self.choices(), self.types());
        let name = |kind: &&str| match *kind {
            "array" if depth > 0 => match self.items().describe_within(depth - 1) {
                items if items.contains('|') => format!("({items})[]"),
                items => format!("{items}[]"),
            },
            other => other.to_owned(),
        };
        match (choices.len(), types.len()) {
            (1..=8, _) => choices
                .iter()
                .map(ToString::to_string)
                .collect::<Vec<_>>()
                .join(" | "),
            (_, 0) => "any".into(),
            _ => types.iter().map(name).collect::<Vec<_>>().join(" | "),
        }
    }
}
