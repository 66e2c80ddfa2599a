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

/// A bound with its exclusive twin, the type that it is for, and 1 if a greater one takes less.
const BOUNDS: [([&str; 2], &str, f64); 6] = [
    (["minimum", "exclusiveMinimum"], "number", 1.0),
    (["maximum", "exclusiveMaximum"], "number", -1.0),
    (["minLength", ""], "string", 1.0),
    (["maxLength", ""], "string", -1.0),
    (["minItems", ""], "array", 1.0),
    (["maxItems", ""], "array", -1.0),
];

/// What takes less whenever it comes or changes, with the type that it is for.
const CONSTRAINTS: [(&str, &str); 2] = [("pattern", "string"), ("multipleOf", "number")];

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
        let Some(choices) = choices(wide) else {
            return Some((
                "the choice",
                ["free".into(), format!("among {}", narrow.describe())],
            ));
        };
        let taken = self::choices(narrow)?;
        let others = Vec::from_iter(
            choices
                .difference(&taken)
                .take(8)
                .map(|choice| format!("{choice:.100}")),
        )
        .join(", ");
        return (!others.is_empty())
            .then(|| ("the choice", [format!("with {others}"), "without".into()]));
    }
    // Which bound is of which alternative is not known.
    if wide.is_enumerated() || narrow.is_union() {
        return None;
    }
    let applies = |kind: &str| wide.admits(kind) || (kind == "number" && wide.admits("integer"));
    let is_tighter = |(names, kind, sense): &&([&str; 2], &str, f64)| {
        let unbounded = (*kind != "number" && *sense > 0.0).then_some((0.0, false));
        let is_whole = !wide.admits("number");
        applies(kind)
            && bound(narrow, names, *sense, is_whole)
                > bound(wide, names, *sense, is_whole).or(unbounded)
    };
    let is_added = |(name, kind): &&(&str, &str)| {
        applies(kind)
            && narrow
                .keyword(name)
                .is_some_and(|own| wide.keyword(name) != Some(own))
    };
    let names = BOUNDS.iter().find(is_tighter).map(|(names, ..)| *names);
    let names = names.or_else(|| {
        CONSTRAINTS
            .iter()
            .find(is_added)
            .map(|(name, _)| [*name, ""])
    })?;
    let said = |shape: &Shape<'_>| {
        let exclusive = || Some(format!("{}, exclusive", brief(shape.keyword(names[1])?)));
        shape
            .keyword(names[0])
            .map(brief)
            .or_else(exclusive)
            .unwrap_or("none".into())
    };
    Some((names[0], [wide, narrow].map(said)))
}

/// All that it takes other than null, if they are few.
fn choices(shape: &Shape<'_>) -> Option<BTreeSet<String>> {
    let spelt = |choice: &Value| choice.to_string().trim_end_matches(".0").to_owned();
    match &shape.types()[..] {
        _ if shape.is_enumerated() => Some(
            shape
                .choices()
                .filter(|choice| !choice.is_null())
                .map(spelt)
                .collect(),
        ),
        ["boolean"] | ["boolean", "null"] => Some(["false", "true"].map(String::from).into()),
        _ => None,
    }
}

/// Greater for one that takes less, with whether it is exclusive. Among whole numbers `> 0` is `>= 1`.
fn bound(shape: &Shape<'_>, names: &[&str; 2], sense: f64, is_whole: bool) -> Option<(f64, bool)> {
    let read =
        |name| Some(shape.keyword(name)?.as_f64()? * sense).filter(|bound| bound.abs() < NO_BOUND);
    let exclusive = read(names[1]).map(|bound| {
        if is_whole {
            (bound.floor() + 1.0, false)
        } else {
            (bound, true)
        }
    });
    let inclusive = read(names[0]).map(|bound| (bound, false));
    if exclusive > inclusive {
        exclusive
    } else {
        inclusive
    }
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
            let most = [old, new].map(|shape| {
                shape
                    .keyword("maxItems")
                    .and_then(Value::as_u64)
                    .map_or(MAX_DEPTH, |most| most as usize)
            });
            let places = old.tuple_length().max(new.tuple_length()) + 1;
            for place in 0..places.min(most[0]).min(most[1]).min(MAX_DEPTH) {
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
        // A map takes any member, and an output that has lost a variant only promises more.
        let is_map = |shape: &Shape<'_>| shape.identity().is_none() && !shape.is_closed();
        let may_lack = if self.is_output {
            old.is_union()
        } else {
            depth > 0 && is_map(new)
        };
        if is_map(old)
            && new.is_closed()
            && !self.is_output
            && (depth > 0 || old.keyword("additionalProperties").is_some())
        {
            self.add(
                ARGUMENT_NARROWED,
                path,
                "it took any member, and now only those that it names",
            );
        } else if [old, new].iter().any(|shape| {
            shape
                .keyword("additionalProperties")
                .is_some_and(Value::is_object)
        }) && is_map(old)
            && is_map(new)
        {
            self.values(&key("*"), &old.property("*"), &new.property("*"), depth + 1);
        }
        for name in names {
            match new.has_property(name) {
                true => self.values(
                    &key(name),
                    &old.property(name),
                    &new.property(name),
                    depth + 1,
                ),
                false if may_lack && !(self.is_output && was_required.contains(name)) => {}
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
            (json!({"anyOf": [{}, nothing]}), string.clone()),
            (
                json!({"type": "number", "minimum": 0}),
                json!({"type": "number", "exclusiveMinimum": 0}),
            ),
            (
                json!({"type": "integer", "maximum": 1000}),
                json!({"type": "integer", "exclusiveMaximum": 100}),
            ),
            (
                json!({"enum": [true, false, "auto"]}),
                json!({"type": "boolean"}),
            ),
            (
                json!({"anyOf": [{"not": {}}, {"enum": ["a", "b"]}]}),
                json!({"anyOf": [{"not": {}}, {"enum": ["a"]}]}),
            ),
            (
                json!({"additionalProperties": {"type": "number"}}),
                json!({"additionalProperties": {"type": "integer"}}),
            ),
            (
                json!({"anyOf": [{"type": "object", "properties": {"b": {}}}, string]}),
                json!({"anyOf": [{"type": "object", "properties": {"b": {}}, "required": ["b"]}, string]}),
            ),
            (
                json!({"type": "array", "items": string}),
                json!({"type": "array", "prefixItems": [string], "maxItems": 1}),
            ),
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
                json!({"type": "integer", "exclusiveMinimum": 0}),
                json!({"type": "integer", "minimum": 1}),
            ),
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
