//! The values that are simpler than a given one.

use serde_json::Value;

/// How many items of a list are looked into.
const MAX_ITEMS: usize = 8;

/// The simplest first. `plain` is what the tool's plainest arguments have in that place.
pub fn simpler(value: &Value, plain: Option<&Value>) -> Vec<Value> {
    if plain == Some(value) {
        return Vec::new();
    }
    let mut all = Vec::from_iter(plain.cloned());
    match value {
        Value::Object(members) => {
            for name in members
                .keys()
                .filter(|name| plain.and_then(|plain| plain.get(name)).is_none())
            {
                let mut without = members.clone();
                without.retain(|other, _| other != name);
                all.push(without.into());
            }
            for (name, member) in members {
                let own = simpler(member, plain.and_then(|plain| plain.get(name)));
                all.extend(own.into_iter().map(|member| with(value, name, member)));
            }
        }
        Value::Array(items) => {
            all.extend(parts(items).map(Value::from));
            for (place, item) in items.iter().enumerate().take(MAX_ITEMS) {
                let own = simpler(item, plain.and_then(|plain| plain.get(place)));
                all.extend(own.into_iter().map(|item| with(value, place, item)));
            }
        }
        Value::String(text) => {
            let characters = Vec::from_iter(text.chars());
            all.extend(parts(&characters).map(|part| String::from_iter(part).into()));
        }
        Value::Number(number) => {
            let large = number.as_i64().filter(|number| number.unsigned_abs() > 1);
            all.extend(
                large
                    .into_iter()
                    .flat_map(|number| [number.signum(), number / 2])
                    .map(Value::from),
            );
        }
        Value::Null | Value::Bool(_) => {}
    }
    let mut seen = std::collections::BTreeSet::new();
    all.retain(|candidate| seen.insert(candidate.to_string()));
    all
}

/// Each half, and all but the last.
fn parts<T>(whole: &[T]) -> impl Iterator<Item = &[T]> {
    let (first, second) = whole.split_at(whole.len() / 2);
    let shorter = &whole[..whole.len().saturating_sub(1)];
    let parts = [first, second, shorter].into_iter();
    parts.filter(|part| !part.is_empty() && part.len() < whole.len())
}

fn with(whole: &Value, place: impl serde_json::value::Index, part: Value) -> Value {
    let mut whole = whole.clone();
    whole[place] = part;
    whole
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn it_ends_at_the_least_that_still_fails() {
        let plain = json!({"title": "a", "copies": 1});
        let mut value = json!({"title": "Dune", "copies": -4000, "tags": ["old", "café au lait", "x"], "gift": true});
        let fails =
            |value: &Value| value.to_string().contains('é') && value["copies"].as_i64() < Some(0);
        while let Some(next) = simpler(&value, Some(&plain)).into_iter().find(fails) {
            value = next;
        }
        assert_eq!(value, json!({"title": "a", "copies": -1, "tags": ["é"]}));
    }
}
