//! What a schema holds that bears on the cost of using it.

use crate::prelude::*;
use alloc::collections::BTreeMap;
use serde_json::Value;

#[derive(Default)]
pub(super) struct Survey {
    /// The JSON pointer of each anchor.
    pub(super) anchors: BTreeMap<String, String>,
    pub(super) patterns: usize,
    pub(super) references: usize,
    pub(super) has_inner_id: bool,
    /// It has a keyword whose error holds an error for each value below it.
    pub(super) gathers_errors: bool,
}

impl Survey {
    pub(super) fn of(schema: &Value) -> Self {
        let mut survey = Self::default();
        survey.walk(schema, &mut String::new());
        survey
    }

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
                ("anyOf" | "oneOf" | "unevaluatedItems", _) => self.gathers_errors = true,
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
