//! How a finding's arguments differ from the plainest, by which it is told from other findings.

use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};

/// What stands at each JSON pointer that differs. `None` for a member that is left out.
pub struct Difference(BTreeMap<String, Option<Value>>);

/// Values of one class are taken to meet the same fault.
fn class(value: Option<&Value>) -> &'static str {
    match value {
        None => "absent",
        Some(Value::Null) => "null",
        Some(Value::Bool(_)) => "boolean",
        Some(Value::Number(number)) => match number.as_f64().unwrap_or(f64::MAX) {
            0.0 => "zero",
            ..0.0 => "negative",
            _ => "positive",
        },
        Some(Value::String(text)) if text.is_empty() => "empty",
        Some(Value::String(text)) if !text.is_ascii() => "non-ASCII",
        Some(Value::String(text)) if text.contains(char::is_control) => "control",
        Some(Value::String(_)) => "text",
        Some(Value::Array(_)) => "list",
        Some(Value::Object(_)) => "object",
    }
}

impl Difference {
    pub fn between(plain: &Value, arguments: &Value) -> Self {
        let mut difference = Self(BTreeMap::new());
        difference.add(String::new(), Some(plain), Some(arguments));
        difference
    }

    fn add(&mut self, pointer: String, plain: Option<&Value>, value: Option<&Value>) {
        let names = |value: Option<&Value>| {
            Vec::from_iter(
                value
                    .and_then(Value::as_object)
                    .into_iter()
                    .flatten()
                    .map(|(name, _)| name.clone()),
            )
        };
        let names = BTreeSet::from_iter([names(plain), names(value)].concat());
        match value {
            _ if plain == value => {}
            Some(value @ Value::Object(_)) if !names.is_empty() => {
                for name in names {
                    let pointer =
                        format!("{pointer}/{}", name.replace('~', "~0").replace('/', "~1"));
                    self.add(
                        pointer,
                        plain.and_then(|plain| plain.get(&name)),
                        value.get(&name),
                    );
                }
            }
            _ => drop(self.0.insert(pointer, value.cloned())),
        }
    }

    pub fn is_in(&self, arguments: &Value) -> bool {
        self.0
            .iter()
            .all(|(pointer, value)| arguments.pointer(pointer) == value.as_ref())
    }

    pub fn is_like(&self, other: &Self) -> bool {
        let outline = |of: &Self| {
            Vec::from_iter(
                of.0.iter()
                    .map(|(pointer, value)| (pointer.clone(), class(value.as_ref()))),
            )
        };
        outline(self) == outline(other)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn it_is_what_was_changed_added_or_left_out() {
        let plain = json!({"title": "a", "a/b": 1});
        let of = |grams: i32| {
            Difference::between(&plain, &json!({"title": "a", "gift": {"grams": grams}}))
        };
        assert!(of(-1).is_in(&json!({"title": "Dune", "gift": {"grams": -1, "note": ""}})));
        assert!(!of(-1).is_in(&json!({"a/b": 1, "gift": {"grams": -1}})));
        assert!(of(-1).is_like(&of(-9)) && !of(-1).is_like(&of(0)));
    }
}
