//! Whether a changed schema still does what its callers rely on.
//!
//! An argument must take all that it took, and an output must promise all that it promised. Both are the same question:
//! does one schema, the *outer*, take every value of another, the *inner*? Where that cannot be shown, it counts as broken.

use super::references::References;
use super::shape::{Alternative, Schema, Shape, brief, list, matches, type_of};
use crate::model::Json;
use crate::prelude::*;
use alloc::collections::BTreeSet;
use core::ptr;
use serde_json::Value;

const MAX_DEPTH: usize = 32;
const ALL_TYPES: [&str; 6] = ["object", "array", "boolean", "null", "number", "string"];

/// A bound with its exclusive twin, the type that it is for, and 1 if a greater one takes less.
const BOUNDS: [([&str; 2], &str, f64); 8] = [
    (["minimum", "exclusiveMinimum"], "number", 1.0),
    (["maximum", "exclusiveMaximum"], "number", -1.0),
    (["minLength", ""], "string", 1.0),
    (["maxLength", ""], "string", -1.0),
    (["minItems", ""], "array", 1.0),
    (["maxItems", ""], "array", -1.0),
    (["minProperties", ""], "object", 1.0),
    (["maxProperties", ""], "object", -1.0),
];

/// What takes less whenever it comes or changes, with the type that it is for, if it is for one.
const CONSTRAINTS: [(&str, &str); 17] = [
    ("pattern", "string"),
    ("format", "string"),
    ("contentEncoding", "string"),
    ("multipleOf", "number"),
    ("uniqueItems", "array"),
    ("contains", "array"),
    ("minContains", "array"),
    ("maxContains", "array"),
    ("unevaluatedItems", "array"),
    ("propertyNames", "object"),
    ("dependentRequired", "object"),
    ("dependentSchemas", "object"),
    ("dependencies", "object"),
    ("not", ""),
    ("if", ""),
    ("then", ""),
    ("else", ""),
];

/// JavaScript's greatest safe integer, which some generators write as the bound of any integer.
const NO_BOUND: f64 = 9_007_199_254_740_991.0;

/// Which of a tool's schemas is compared.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Side {
    /// The new schema must take all that the old one took.
    Input,
    /// The old schema must take all that the new one takes.
    Output,
}

/// A change that breaks a caller.
#[derive(Debug)]
pub struct Break {
    /// What kind it is.
    pub kind: BreakKind,
    /// The member, with dots. Empty for the whole.
    pub path: String,
    /// What has changed.
    pub message: String,
}

/// The kinds of [`Break`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BreakKind {
    /// The values differ that it may have.
    Values,
    /// A member is gone.
    Removed,
    /// An argument is newly required, or a member of the output no longer is.
    Required,
    /// A call that leaves the argument out does something else.
    Default,
}

/// What breaks the callers of `old` when it becomes `new`.
pub fn compare(old: &Json, new: &Json, side: Side) -> Vec<Break> {
    if old == new {
        return Vec::new();
    }
    let mut comparison = Comparison {
        side,
        steps_left: 1_000_000 + 10 * (old.as_str().len() + new.as_str().len()),
        is_incomplete: false,
        sound: BTreeSet::new(),
    };
    let old = Schema::new(old);
    let new = Schema::new(new);
    let mut breaks = comparison.values(&Place::default(), &old.whole(), &new.whole());
    if comparison.is_incomplete
        && breaks.is_empty()
        && old.whole().references.root() != new.whole().references.root()
    {
        breaks = Place::default().broken(
            BreakKind::Values,
            "it has changed, and is too large to compare",
        );
    }
    breaks
}

#[derive(Default)]
struct Place {
    path: String,
    depth: usize,
}

impl Place {
    fn child(&self, step: &str) -> Self {
        let dot = if self.depth == 0 { "" } else { "." };
        Self {
            path: format!("{}{dot}{step:.100}", self.path),
            depth: self.depth + 1,
        }
    }

    fn broken(&self, kind: BreakKind, message: impl Into<String>) -> Vec<Break> {
        vec![Break {
            kind,
            path: self.path.clone(),
            message: message.into(),
        }]
    }
}

/// The subschemas that say what is inside an object or an array, by their addresses.
type Structure = Vec<*const Value>;

struct Comparison {
    side: Side,
    /// References can make a small schema stand for a huge one.
    steps_left: usize,
    is_incomplete: bool,
    /// The pairs that were found sound, and those that are being compared, which ends a recursive schema.
    sound: BTreeSet<(&'static str, Structure, Structure)>,
}

impl Comparison {
    fn spend(&mut self, steps: usize) -> bool {
        self.is_incomplete |= steps > self.steps_left;
        self.steps_left = self.steps_left.saturating_sub(steps);
        self.steps_left > 0
    }

    /// Turns `[old, new]` into `[inner, outer]`, and back.
    fn swap<T>(&self, [first, second]: [T; 2]) -> [T; 2] {
        match self.side {
            Side::Input => [first, second],
            Side::Output => [second, first],
        }
    }

    fn changed(&self, place: &Place, what: &str, inner_and_outer: [String; 2]) -> Vec<Break> {
        let [old, new] = self.swap(inner_and_outer);
        place.broken(
            BreakKind::Values,
            format!("{what} changed from {old} to {new}"),
        )
    }

    fn values(&mut self, place: &Place, old: &Shape<'_>, new: &Shape<'_>) -> Vec<Break> {
        let [inner, outer] = self.swap([old, new]);
        let takes_anything = outer.alternatives.iter().any(|one| one.0.is_empty());
        if takes_anything || !self.spend(1 + inner.alternatives.len() + outer.alternatives.len()) {
            return Vec::new();
        }
        if inner.is_partial || outer.is_partial || place.depth >= MAX_DEPTH {
            self.is_incomplete = true;
            return Vec::new();
        }
        let mut breaks = Vec::new();
        for (position, alternative) in inner.alternatives.iter().enumerate() {
            let types = match alternative.types() {
                // Arguments are an object, whatever their schema says.
                _ if place.depth == 0 && self.side == Side::Input => vec!["object"],
                Some(types) => types,
                None => ALL_TYPES.into(),
            };
            if !types
                .iter()
                .all(|kind| outer.alternatives.iter().any(|one| one.admits(kind)))
                && alternative.choices().is_none()
            {
                return self.changed(place, "the type", [inner, outer].map(Shape::describe));
            }
            let one = inner.only(alternative);
            let found = match alternative.choices() {
                Some(choices) => self.choices(place, choices, alternative, outer),
                None => types
                    .iter()
                    .map(|kind| self.by_any(place, &one, kind, outer, position))
                    .find(|found| !found.is_empty())
                    .unwrap_or_default(),
            };
            breaks.extend(found);
        }
        breaks
    }

    fn choices(
        &mut self,
        place: &Place,
        choices: &[Value],
        inner: &Alternative<'_>,
        outer: &Shape<'_>,
    ) -> Vec<Break> {
        let listed = BTreeSet::from_iter(outer.choices().map(spelt));
        let free = Vec::from_iter(
            outer
                .alternatives
                .iter()
                .filter(|one| one.choices().is_none()),
        );
        if !self.spend(listed.len() + choices.len() * (1 + free.len())) {
            return Vec::new();
        }
        let is_refused = |choice: &&Value| {
            !listed.contains(&spelt(choice)) && !free.iter().any(|one| takes(one, choice))
        };
        let possible = choices
            .iter()
            .filter(|choice| inner.admits(type_of(choice)));
        let refused = Vec::from_iter(possible.filter(is_refused).take(8).map(brief));
        if refused.is_empty() {
            return Vec::new();
        }
        let verb = match self.side {
            Side::Input => "no longer include",
            Side::Output => "now also include",
        };
        let what = format!("the allowed values {verb} {}", refused.join(", "));
        place.broken(BreakKind::Values, what)
    }

    /// Looks for an alternative of `outer` that takes the values of one type of `inner`. Gives the breaks of the closest.
    fn by_any(
        &mut self,
        place: &Place,
        inner: &Shape<'_>,
        kind: &'static str,
        outer: &Shape<'_>,
        position: usize,
    ) -> Vec<Break> {
        match kind {
            "null" => return self.choices(place, &[Value::Null], &inner.alternatives[0], outer),
            "boolean" => {
                return self.choices(
                    place,
                    &[false.into(), true.into()],
                    &inner.alternatives[0],
                    outer,
                );
            }
            _ => {}
        }
        // Most alternatives keep their position, so the search begins there.
        let (before, after) = outer
            .alternatives
            .split_at(position.min(outer.alternatives.len()));
        let candidates = after
            .iter()
            .chain(before)
            .filter(|one| one.admits(kind) && one.choices().is_none());
        let mut closest: Option<Vec<Break>> = None;
        for candidate in candidates {
            let breaks = self.by_one(place, inner, kind, &outer.only(candidate));
            if breaks.is_empty() {
                return breaks;
            }
            if closest
                .as_ref()
                .is_none_or(|closest| breaks.len() < closest.len())
            {
                closest = Some(breaks);
            }
        }
        closest.unwrap_or_else(|| {
            self.changed(
                place,
                "the allowed values",
                ["any".into(), outer.describe()],
            )
        })
    }

    /// `inner` and `outer` have one alternative each.
    fn by_one(
        &mut self,
        place: &Place,
        inner: &Shape<'_>,
        kind: &'static str,
        outer: &Shape<'_>,
    ) -> Vec<Break> {
        if !self.spend(BOUNDS.len() + CONSTRAINTS.len()) {
            return Vec::new();
        }
        if let Some(names) = self.tighter(inner, kind, outer) {
            let said = |shape: &Shape<'_>| {
                let exclusive = || Some(format!("{}, exclusive", brief(shape.keyword(names[1])?)));
                shape
                    .keyword(names[0])
                    .map(brief)
                    .or_else(exclusive)
                    .unwrap_or("no limit".into())
            };
            return self.changed(place, &format!("`{}`", names[0]), [inner, outer].map(said));
        }
        let pair = (kind, structure(inner), structure(outer));
        if !matches!(kind, "object" | "array") || !self.sound.insert(pair.clone()) {
            return Vec::new();
        }
        let [old, new] = self.swap([inner, outer]);
        let breaks = match kind {
            "object" => self.members(place, old, new),
            _ => self.items(place, old, new),
        };
        if !breaks.is_empty() {
            self.sound.remove(&pair);
        }
        breaks
    }

    /// The keyword by which `outer` takes less than `inner`, with its exclusive twin.
    fn tighter(
        &mut self,
        inner: &Shape<'_>,
        kind: &str,
        outer: &Shape<'_>,
    ) -> Option<[&'static str; 2]> {
        let applies =
            |to: &str| to.is_empty() || to == kind || (to == "number" && kind == "integer");
        let [inside, outside] = [inner, outer].map(|shape| &shape.alternatives[0]);
        for (names, to, sense) in BOUNDS.into_iter().filter(|(_, to, _)| applies(to)) {
            let is_whole = kind != "number";
            // No length is below zero.
            let implied = (to != "number" && sense > 0.0).then_some((0.0, false));
            if bound(outside, names, sense, is_whole)
                > bound(inside, names, sense, is_whole).or(implied)
            {
                return Some(names);
            }
        }
        for (name, _) in CONSTRAINTS.into_iter().filter(|(_, to)| applies(to)) {
            for demanded in outside
                .keywords(name)
                .filter(|value| !is_idle(name, value, kind))
            {
                let mut is_met = |own: &Value| match (name, own.as_f64(), demanded.as_f64()) {
                    ("multipleOf", Some(own), Some(demanded)) => (own / demanded).fract() == 0.0,
                    _ => self.is_same((own, &inner.references), (demanded, &outer.references), 0),
                };
                if !inside.keywords(name).any(&mut is_met) {
                    return Some([name, ""]);
                }
            }
        }
        None
    }

    /// Whether two subschemas are written alike, with their references followed and without their descriptions.
    fn is_same(
        &mut self,
        one: (&Value, &References<'_>),
        other: (&Value, &References<'_>),
        depth: usize,
    ) -> bool {
        if depth >= MAX_DEPTH || !self.spend(1) {
            return true;
        }
        let mut are_same =
            |left: &Value, right: &Value| self.is_same((left, one.1), (right, other.1), depth + 1);
        match (one.0, other.0) {
            (Value::Object(left), Value::Object(right)) => {
                let is_prose = |key: &str, value: &Value| {
                    matches!(key, "description" | "title" | "$comment") && !value.is_object()
                };
                let added = right.keys().filter(|key| !left.contains_key(*key));
                left.keys().chain(added).all(|key| {
                    match (one.1.target(one.0), other.1.target(other.0)) {
                        (Some(left), Some(right)) if key == "$ref" => are_same(left, right),
                        _ => {
                            (is_prose(key, &one.0[key]) && is_prose(key, &other.0[key]))
                                || are_same(&one.0[key], &other.0[key])
                        }
                    }
                })
            }
            (Value::Array(left), Value::Array(right)) => {
                left.len() == right.len()
                    && left
                        .iter()
                        .zip(right)
                        .all(|(left, right)| are_same(left, right))
            }
            (left, right) => spelt(left) == spelt(right),
        }
    }

    fn items(&mut self, place: &Place, old: &Shape<'_>, new: &Shape<'_>) -> Vec<Break> {
        let [inner, _] = self.swap([old, new]);
        let most = inner
            .keyword("maxItems")
            .and_then(Value::as_u64)
            .map_or(usize::MAX, |most| most as usize);
        // One more than the tuples have stands for all the rest.
        let places = old.tuple_length().max(new.tuple_length()) + 1;
        let mut breaks = Vec::new();
        for position in 0..places.min(most) {
            breaks.extend(self.values(
                &place.child(&position.to_string()),
                &old.item(position),
                &new.item(position),
            ));
        }
        breaks
    }

    fn members(&mut self, place: &Place, old: &Shape<'_>, new: &Shape<'_>) -> Vec<Break> {
        let names = old.names();
        let was_required = old.required();
        let is_required = new.required();
        if !self.spend(names.len() + was_required.len() + is_required.len()) {
            return Vec::new();
        }
        let mut breaks = self.other_members(place, old, new);
        // An argument that has become a map still takes each member.
        let takes_any = self.side == Side::Input && place.depth > 0 && is_map(new);
        for name in names {
            let place = place.child(name);
            if !new.has_property(name) && !takes_any {
                breaks.extend(place.broken(BreakKind::Removed, "it is gone"));
                continue;
            }
            let [was, is] = [old, new].map(|object| object.property(name));
            breaks.extend(self.values(&place, &was, &is));
            if self.side == Side::Input {
                breaks.extend(changed_default(&place, &was, &is));
            }
        }
        let [inner, outer] = self.swap([&was_required, &is_required]);
        for name in outer.difference(inner) {
            let message = match self.side {
                Side::Input if old.has_property(name) => "it was optional",
                Side::Input => "it is new",
                Side::Output if old.has_property(name) && !new.has_property(name) => continue,
                Side::Output => "it is no longer always present",
            };
            breaks.extend(place.child(name).broken(BreakKind::Required, message));
        }
        breaks
    }

    /// Compares what is said of the members that are not listed.
    fn other_members(&mut self, place: &Place, old: &Shape<'_>, new: &Shape<'_>) -> Vec<Break> {
        let [inner, outer] = self.swap([old, new]);
        let takes_others = inner.is_open() || (is_map(inner) && place.depth > 0);
        if self.side == Side::Input && takes_others && outer.is_closed() {
            return place.broken(
                BreakKind::Values,
                "it used to accept any member, and now accepts only those that it lists",
            );
        }
        let patterns = |shape: &Shape<'_>| {
            let named = shape
                .keyword("patternProperties")
                .and_then(Value::as_object);
            Vec::from_iter(
                named
                    .into_iter()
                    .flatten()
                    .map(|(pattern, _)| Some(pattern.clone())),
            )
        };
        let mut kinds = BTreeSet::from_iter(patterns(inner));
        if takes_others {
            kinds.extend(patterns(outer));
            // A closed output promises nothing that a further member would break.
            kinds.extend((!outer.is_closed()).then_some(None));
        }
        let mut breaks = Vec::new();
        for pattern in kinds {
            let [was, is] = [old, new].map(|shape| {
                let own = pattern
                    .as_ref()
                    .and_then(|pattern| shape.keyword("patternProperties")?.get(pattern));
                Shape::of(
                    &shape.references,
                    [Vec::from_iter(
                        own.or(shape.keyword("additionalProperties")),
                    )],
                )
            });
            breaks.extend(self.values(&place.child(pattern.as_deref().unwrap_or("*")), &was, &is));
        }
        breaks
    }
}

fn is_map(shape: &Shape<'_>) -> bool {
    shape.identity().is_none() && !shape.is_closed()
}

fn structure(shape: &Shape<'_>) -> Structure {
    const KEYWORDS: [&str; 8] = [
        "properties",
        "patternProperties",
        "additionalProperties",
        "unevaluatedProperties",
        "required",
        "items",
        "prefixItems",
        "maxItems",
    ];
    let parts = shape.alternatives[0].0.iter().copied();
    parts
        .filter(|part| KEYWORDS.iter().any(|keyword| part.get(keyword).is_some()))
        .map(ptr::from_ref)
        .collect()
}

fn changed_default(place: &Place, old: &Shape<'_>, new: &Shape<'_>) -> Vec<Break> {
    match (old.keyword("default"), new.keyword("default")) {
        (Some(old), Some(new)) if spelt(old) != spelt(new) => place.broken(
            BreakKind::Default,
            format!("the default changed from {} to {}", brief(old), brief(new)),
        ),
        _ => Vec::new(),
    }
}

/// One spelling for equal values: 1.0 is 1.
fn spelt(value: &Value) -> String {
    let mut value = value.clone();
    value.sort_all_objects();
    let text = value.to_string();
    text.strip_suffix(".0").unwrap_or(&text).into()
}

/// Whether a constraint refuses no value of this type.
fn is_idle(name: &str, value: &Value, kind: &str) -> bool {
    match name {
        "uniqueItems" => *value == false,
        "multipleOf" => kind == "integer" && value.as_f64() == Some(1.0),
        // zod 4 writes this for every record.
        "propertyNames" => value
            .as_object()
            .is_some_and(|only| only.len() == 1 && value["type"] == "string"),
        _ => *value == true && name != "not",
    }
}

/// Whether an alternative that lists no choices takes this one, by its type, bounds and pattern.
fn takes(alternative: &Alternative<'_>, value: &Value) -> bool {
    let kind = type_of(value);
    let measure = value
        .as_f64()
        .or_else(|| Some(value.as_str()?.chars().count() as f64));
    let is_within = |(names, to, sense): ([&str; 2], &str, f64)| {
        let applies = to == kind || (to == "number" && kind == "integer");
        let limit = bound(alternative, names, sense, false).filter(|_| applies);
        limit
            .zip(measure)
            .is_none_or(|(limit, measure)| (measure * sense, false) >= limit)
    };
    let patterns = alternative.keywords("pattern").filter_map(Value::as_str);
    let mut verdicts = patterns.filter_map(|pattern| matches(pattern, value.as_str()?));
    let is_excluded =
        |not: &Value| list(&not["enum"]).contains(value) || not.get("const") == Some(value);
    alternative.admits(kind)
        && BOUNDS.into_iter().all(is_within)
        && verdicts.all(|is_match| is_match)
        && !alternative.keywords("not").any(is_excluded)
}

/// Greater for one that takes less, with whether it is exclusive. Among whole numbers `> 0` is `>= 1`.
fn bound(
    alternative: &Alternative<'_>,
    names: [&str; 2],
    sense: f64,
    is_whole: bool,
) -> Option<(f64, bool)> {
    let read = |name| {
        let numbers = alternative.keywords(name).filter_map(Value::as_f64);
        numbers
            .map(|number| number * sense)
            .filter(|bound| bound.abs() < NO_BOUND)
            .reduce(f64::max)
    };
    let exclusive = read(names[1]).map(|bound| match is_whole {
        true => (bound.floor() + 1.0, false),
        false => (bound, true),
    });
    let inclusive = read(names[0]).map(|bound| (bound, false));
    if exclusive > inclusive {
        exclusive
    } else {
        inclusive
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
        let side = if is_output { Side::Output } else { Side::Input };
        let breaks = compare(&schema(old), &schema(new), side);
        breaks.into_iter().map(|found| found.message).collect()
    }

    #[test]
    fn an_argument_may_widen_and_an_output_may_narrow() {
        let (string, nothing) = (json!({"type": "string"}), json!({"type": "null"}));
        let wide_and_narrow = [
            (json!({}), string.clone()),
            (string.clone(), json!({"type": "string", "format": "uuid"})),
            (
                json!({"anyOf": [{"type": "string", "pattern": "^a"}, {"type": "string", "pattern": "^b"}]}),
                json!({"anyOf": [{"type": "string", "pattern": "^b"}]}),
            ),
            (
                json!({"anyOf": [string, {"type": "integer"}]}),
                json!({"anyOf": [string, {"type": "integer", "maximum": 9}]}),
            ),
            (
                json!({"type": "array"}),
                json!({"type": "array", "uniqueItems": true}),
            ),
            (
                json!({"type": "integer", "multipleOf": 2}),
                json!({"type": "integer", "multipleOf": 4}),
            ),
            (
                string.clone(),
                json!({"type": "string", "not": {"const": "root"}}),
            ),
            (
                json!({"type": "object"}),
                json!({"type": "object", "dependentRequired": {"a": ["b"]}}),
            ),
            (
                json!({"type": "object"}),
                json!({"type": "object", "if": {"required": ["a"]}, "then": {"required": ["b"]}}),
            ),
            (
                json!({"type": "object"}),
                json!({"type": "object", "maxProperties": 3}),
            ),
            (
                json!({"patternProperties": {"^a": {"type": "number"}}}),
                json!({"patternProperties": {"^a": {"type": "integer"}}}),
            ),
            (
                json!({"allOf": [{"type": "integer"}, {"minimum": 1}]}),
                json!({"allOf": [{"type": "integer"}, {"minimum": 1}, {"minimum": 2}]}),
            ),
            (json!({"type": "string", "nullable": true}), string.clone()),
            (
                json!({"oneOf": [{"type": "object", "properties": {"k": {"const": 1}}}, {"type": "object", "properties": {"k": {"const": 2}, "b": string}}]}),
                json!({"oneOf": [{"type": "object", "properties": {"k": {"const": 2}, "b": string}, "required": ["b"]}, {"type": "object", "properties": {"k": {"const": 1}}}]}),
            ),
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

    #[test]
    fn another_default_breaks_a_caller_and_a_first_one_does_not() {
        let flag = |default: bool| json!({"type": "boolean", "default": default});
        assert_eq!(
            found(&flag(true), &flag(false), false),
            ["the default changed from true to false"]
        );
        assert!(found(&json!({"type": "boolean"}), &flag(false), false).is_empty());
        assert!(found(&flag(true), &flag(false), true).is_empty());
    }

    #[test]
    fn a_choice_must_fit_the_bounds_that_replace_its_list() {
        let listed = json!({"enum": [1, 20]});
        assert!(found(&listed, &json!({"type": "integer", "maximum": 20}), false).is_empty());
        assert_eq!(
            found(&listed, &json!({"type": "integer", "maximum": 19}), false),
            ["the allowed values no longer include 20"]
        );
    }

    #[test]
    fn what_is_too_large_to_compare_is_not_called_sound() {
        let union = |count: i32| json!({"anyOf": Vec::from_iter((0..count).map(|value| json!({"const": value})))});
        assert_eq!(
            found(&union(5000), &union(4999), false),
            ["it has changed, and is too large to compare"]
        );
        assert!(found(&union(300), &union(301), false).is_empty());
    }
}
