//! Whether a changed schema still does what its callers rely on.
//!
//! An argument must take all that it took, and an output must promise all that it promised. What is not
//! compared here, such as `if` and `not`, gives no fault.

use super::finding::*;
use crate::schema::{Schema, Shape, brief};
use sansmcp::model::Json;
use serde_json::Value;
use std::collections::BTreeSet;

const MAX_DEPTH: usize = 32;

/// A bound, the type that it is for, and 1 if a greater one takes less.
const BOUNDS: [(&str, &str, f64); 8] = [
    ("minimum", "number", 1.0),
    ("exclusiveMinimum", "number", 1.0),
    ("maximum", "number", -1.0),
    ("exclusiveMaximum", "number", -1.0),
    ("minLength", "string", 1.0),
    ("maxLength", "string", -1.0),
    ("minItems", "array", 1.0),
    ("maxItems", "array", -1.0),
];

/// JavaScript's greatest safe integer, which some generators write as the bound of any integer.
const NO_BOUND: f64 = 9_007_199_254_740_991.0;

fn takes(shape: &Shape<'_>, kind: &str) -> bool {
    shape.admits(kind) || (kind == "integer" && shape.admits("number"))
}

/// In what `wide` takes values that `narrow` does not, and how each of them has it.
fn excess(wide: &Shape<'_>, narrow: &Shape<'_>) -> Option<(&'static str, [String; 2])> {
    let types = wide.types();
    if types.iter().any(|kind| !takes(narrow, kind))
        || (types.is_empty() && !narrow.types().is_empty())
    {
        return Some(("the type", [wide, narrow].map(Shape::describe)));
    }
    if narrow.is_enumerated() {
        let taken = BTreeSet::from_iter(narrow.choices().map(Value::to_string));
        let others = wide
            .choices()
            .filter(|choice| !choice.is_null() && !taken.contains(&choice.to_string()));
        let others = Vec::from_iter(others.take(8).map(brief)).join(", ");
        return match wide.is_enumerated() {
            true => (!others.is_empty())
                .then(|| ("the choice", [format!("with {others}"), "without".into()])),
            false => Some((
                "the choice",
                ["free".into(), format!("among {}", narrow.describe())],
            )),
        };
    }
    // Which bound is of which alternative is not known.
    if wide.is_enumerated() || narrow.is_union() {
        return None;
    }
    let is_tighter = |(name, kind, sense): &&(&str, &str, f64)| {
        let bound = |shape: &Shape<'_>| {
            Some(shape.keyword(name)?.as_f64()? * sense).filter(|bound| bound.abs() < NO_BOUND)
        };
        let unbounded = (*kind != "number" && *sense > 0.0).then_some(0.0);
        let applies = wide.admits(kind) || (*kind == "number" && wide.admits("integer"));
        applies && bound(narrow) > bound(wide).or(unbounded)
    };
    let has_other_pattern = wide.admits("string")
        && narrow
            .keyword("pattern")
            .is_some_and(|own| wide.keyword("pattern") != Some(own));
    let name = BOUNDS
        .iter()
        .find(is_tighter)
        .map(|(name, ..)| *name)
        .or(has_other_pattern.then_some("pattern"))?;
    Some((
        name,
        [wide, narrow].map(|shape| shape.keyword(name).map_or("none".into(), brief)),
    ))
}

struct Comparison<'a> {
    findings: &'a mut Findings,
    tool: &'a str,
    is_output: bool,
    /// References can make a small schema stand for a huge one.
    steps_left: usize,
    compared: BTreeSet<(usize, usize)>,
}

impl Comparison<'_> {
    fn add(&mut self, kind: &'static Kind, path: &str, message: &str) {
        let (kind, side) = if self.is_output {
            (OUTPUT_BROKEN, "output")
        } else {
            (kind, "argument")
        };
        self.findings.add(
            kind,
            format!("{}, {side} {path}", self.tool).trim_end(),
            message,
        );
    }

    fn values(&mut self, path: &str, old: &Shape<'_>, new: &Shape<'_>, depth: usize) {
        let cost = 1 + old.choices().count() + new.choices().count();
        let Some(left) = self
            .steps_left
            .checked_sub(cost)
            .filter(|_| depth < MAX_DEPTH)
        else {
            return;
        };
        self.steps_left = left;
        let excess = match self.is_output {
            true => excess(new, old).map(|(what, [new, old])| (what, [old, new])),
            false => excess(old, new),
        };
        if let Some((what, [old, new])) = excess {
            return self.add(
                ARGUMENT_NARROWED,
                path,
                &format!("{what} was {old}, and is {new}"),
            );
        }
        self.members(path, old, new, depth);
        if [old, new]
            .iter()
            .all(|shape| shape.types().contains(&"array"))
        {
            for place in 0..=old.tuple_length().max(new.tuple_length()).min(MAX_DEPTH) {
                self.values(
                    &format!("{path}.{place}"),
                    &old.item(place),
                    &new.item(place),
                    depth + 1,
                );
            }
        }
    }

    fn members(&mut self, path: &str, old: &Shape<'_>, new: &Shape<'_>, depth: usize) {
        let identity =
            |shape: &Shape<'_>| shape.identity().map_or(0, |properties| properties.addr());
        let is_new = identity(old) == 0 || self.compared.insert((identity(old), identity(new)));
        if !is_new || !old.admits("object") || !new.admits("object") {
            return;
        }
        let key = |name: &str| {
            if path.is_empty() {
                name.to_owned()
            } else {
                format!("{path}.{name:.100}")
            }
        };
        let (names, was_required, is_required) = (old.names(), old.required(), new.required());
        self.steps_left = self
            .steps_left
            .saturating_sub(names.len() + was_required.len() + is_required.len());
        for name in names {
            match new.has_property(name) {
                true => self.values(
                    &key(name),
                    &old.property(name),
                    &new.property(name),
                    depth + 1,
                ),
                false => self.add(ARGUMENT_REMOVED, &key(name), "it is gone"),
            }
        }
        if self.is_output {
            for name in was_required
                .difference(&is_required)
                .filter(|name| new.has_property(name))
            {
                self.add(OUTPUT_BROKEN, &key(name), "it is no longer always there");
            }
            return;
        }
        for name in is_required.difference(&was_required) {
            self.add(
                ARGUMENT_REQUIRED,
                &key(name),
                if old.has_property(name) {
                    "it was optional"
                } else {
                    "it is new"
                },
            );
        }
        // An object that names no member is a map, and callers give it their own.
        if old.identity().is_none() && depth > 0 && !old.is_closed() {
            if new.is_closed() {
                self.add(
                    ARGUMENT_NARROWED,
                    path,
                    "it took any member, and now only those that it names",
                );
            } else if new
                .keyword("additionalProperties")
                .is_some_and(Value::is_object)
            {
                self.values(&key("*"), &old.property("*"), &new.property("*"), depth + 1);
            }
        }
    }
}

/// Compares the input schemas, or the output schemas, of the tool at the place `tool`.
pub fn compare(findings: &mut Findings, tool: &str, old: &Json, new: &Json, is_output: bool) {
    let steps_left = 100_000 + old.as_str().len() + new.as_str().len();
    let mut comparison = Comparison {
        findings,
        tool,
        is_output,
        steps_left,
        compared: BTreeSet::new(),
    };
    let (old, new) = (Schema::new(old), Schema::new(new));
    match is_output {
        true => comparison.values("", &old.whole(), &new.whole(), 0),
        false => comparison.members("", &old.whole(), &new.whole(), 0),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn found(old: &Value, new: &Value, is_output: bool) -> Vec<String> {
        let schema = |a| {
            json!({"type": "object", "$defs": {"self": {"properties": {"next": {"$ref": "#/$defs/self"}}}}, "properties": {"a": a}}).into()
        };
        let mut findings = Findings::default();
        compare(&mut findings, "t", &schema(old), &schema(new), is_output);
        findings.brief()
    }

    #[test]
    fn an_argument_may_widen_and_an_output_may_narrow() {
        let (string, nothing) = (json!({"type": "string"}), json!({"type": "null"}));
        let wide_and_narrow = [
            (json!({}), string.clone()),
            (json!({"type": "number"}), json!({"type": "integer"})),
            (json!({"anyOf": [string, nothing]}), string.clone()),
            (string.clone(), json!({"enum": ["a"]})),
            (
                json!({"enum": ["a", "b"]}),
                json!({"oneOf": [{"const": "a"}]}),
            ),
            (
                json!({"anyOf": [{"enum": ["a"]}, string]}),
                json!({"type": "string", "enum": ["a"]}),
            ),
            (json!({"type": "integer"}), json!({"enum": [1, 2]})),
            (
                json!({"type": "integer", "maximum": 9}),
                json!({"type": "integer", "maximum": 5}),
            ),
            (string.clone(), json!({"type": "string", "minLength": 1})),
            (string.clone(), json!({"type": "string", "pattern": "^a"})),
            (
                json!({"type": "array"}),
                json!({"type": "array", "items": string}),
            ),
            (
                json!({"properties": {"b": string}}),
                json!({"properties": {"b": string}, "required": ["b"]}),
            ),
        ];
        for (wide, narrow) in &wide_and_narrow {
            let counts = [
                (wide, narrow, false),
                (narrow, wide, false),
                (wide, narrow, true),
                (narrow, wide, true),
            ];
            assert_eq!(
                counts.map(|(old, new, is_output)| found(old, new, is_output).len()),
                [1, 0, 0, 1],
                "{wide} {narrow}"
            );
        }
    }

    #[test]
    fn another_spelling_is_no_fault() {
        let same = [
            (
                json!({"type": ["string", "null"]}),
                json!({"anyOf": [{"type": "string"}, {"type": "null"}]}),
            ),
            (
                json!({"type": "integer"}),
                json!({"type": "integer", "maximum": 9_007_199_254_740_991_u64}),
            ),
            (
                json!({"type": "string"}),
                json!({"type": "string", "minLength": 0}),
            ),
            (
                json!({"$ref": "#/$defs/self"}),
                json!({"properties": {"next": {"$ref": "#/$defs/self"}}}),
            ),
            (
                json!({"enum": [1, 2]}),
                json!({"type": "integer", "enum": [2, 1]}),
            ),
        ];
        for (one, other) in &same {
            assert_eq!(
                [found(one, other, false), found(other, one, false)].concat(),
                [""; 0],
                "{one}"
            );
        }
    }
}
