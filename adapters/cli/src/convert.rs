//! Gives typed text the type that a schema wants.

use sansmcp::machine::internal::schema::Shape;
use sansmcp::model::Json;

pub fn json(value: impl serde::Serialize) -> Result<Json, String> {
    Json::new(value).map_err(|error| error.to_string())
}

/// `text` as a value of one of the shape's types. Where any text will do, it stays text.
pub fn convert(text: &str, shape: &Shape<'_>) -> Result<Json, String> {
    let refusal = || format!("must be {}, not `{text:.100}`", shape.describe());
    convert_within(text, shape, true).ok_or_else(refusal)
}

fn convert_within(text: &str, shape: &Shape<'_>, may_wrap: bool) -> Option<Json> {
    let mut types = shape.types();
    // Some servers give a flag or a number only a default.
    match shape.keyword("default").filter(|_| types.is_empty()) {
        Some(default) if default.is_boolean() => types.push("boolean"),
        Some(default) if default.is_number() => types.push("number"),
        _ => {}
    }
    let is_typed_by_default = types.len() > shape.types().len();
    let chosen = shape
        .choices()
        .find(|choice| !choice.is_string() && choice.to_string() == *text.trim());
    if let Some(choice) = chosen {
        return Some(choice.clone().into());
    }
    let takes_text = !is_typed_by_default && shape.takes_any_text();
    if types.is_empty() || takes_text || shape.choices().any(|choice| choice == text) {
        return json(text).ok();
    }
    let word = text.trim();
    let literal = |start: char| word.starts_with(start).then(|| word.parse().ok()).flatten();
    let as_type = |kind: &&str| match (*kind, &*word.to_ascii_lowercase()) {
        ("boolean", "true" | "yes" | "y" | "1") => json(true).ok(),
        ("boolean", "false" | "no" | "n" | "0") => json(false).ok(),
        ("null", "null") => json(()).ok(),
        ("integer" | "number", _) => number(word, *kind == "integer"),
        ("object", _) => literal('{'),
        ("array", _) if word.starts_with('[') => literal('['),
        ("array", _) if may_wrap && word != "null" => {
            json([convert_within(text, &shape.item(0), false)?]).ok()
        }
        _ => None,
    };
    // A 1 that may be a number or a flag is the number, and a lone item is a list only at last.
    let (late, early): (Vec<&str>, Vec<&str>) = types
        .iter()
        .partition(|kind| matches!(**kind, "boolean" | "array"));
    let typed = early.iter().chain(late.iter().rev()).find_map(as_type);
    // Text that is not among the choices is the server's to judge.
    typed.or_else(|| (is_typed_by_default || types.contains(&"string")).then(|| json(text).ok())?)
}

/// Whether some schema would make a flag, a number, a list, an object or null of `text`.
pub fn may_be_no_string(text: &str) -> bool {
    let word = text.trim().to_ascii_lowercase();
    let is_json = word.parse::<Json>().is_ok() && !word.starts_with('"');
    is_json || number(&word, false).is_some() || ["yes", "y", "no", "n"].contains(&&*word)
}

/// Keeps every digit, however many there are.
fn number(word: &str, whole: bool) -> Option<Json> {
    let (sign, digits) = word
        .strip_prefix('-')
        .map_or(("", word.trim_start_matches('+')), |digits| ("-", digits));
    if !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit()) {
        let digits = digits.trim_start_matches('0');
        return if digits.is_empty() {
            json(0).ok()
        } else {
            format!("{sign}{digits}").parse().ok()
        };
    }
    let value = word.parse::<f64>().ok().filter(|value| value.is_finite())?;
    match whole {
        true => (value.fract() == 0.0).then(|| format!("{value:.0}").parse().ok())?,
        false => word.parse().ok().or_else(|| json(value).ok()),
    }
}
