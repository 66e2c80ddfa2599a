//! What a value may be, as far as its schema says: its types, members, items and choices.

use super::references::References;
use crate::model::{Json, JsonObject};
use crate::prelude::*;
use alloc::collections::BTreeSet;
use alloc::rc::Rc;
use core::ptr;
use serde_json::{Map, Value};

/// References may form a cycle and unions may multiply, so one shape takes at most this many steps.
const MAX_STEPS: usize = 2048;
const MAX_NESTING: usize = 32;
/// How many levels of arrays a description names.
const MAX_DEPTH: usize = 3;
const MAX_PATTERNS: usize = 32;
const MAX_PATTERN_BYTES: usize = 1000;

const TYPES: [&str; 7] = [
    "array", "boolean", "integer", "number", "object", "string", "null",
];

/// A parsed schema.
#[derive(Debug)]
pub struct Schema {
    root: Value,
    /// The names of the root's properties, in the server's order.
    order: Vec<String>,
}

/// A subschema with its references followed and its unions multiplied out. A value must fit one of its alternatives.
#[derive(Debug, Clone)]
pub struct Shape<'a> {
    pub(super) references: Rc<References<'a>>,
    pub(super) alternatives: Vec<Alternative<'a>>,
    /// Some alternatives or constraints are left out, since there were too many.
    pub(super) is_partial: bool,
    order: &'a [String],
}

/// Subschemas that must all hold. Each counts for its own keywords only.
#[derive(Debug, Clone, Default)]
pub(super) struct Alternative<'a>(pub(super) Vec<&'a Value>);

impl Schema {
    /// One that is not a JSON object says nothing.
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

    /// One that says nothing.
    pub fn silent() -> Self {
        Self::new(&Json::default())
    }

    /// The shape of the root. This indexes the schema, so keep the result.
    pub fn whole(&self) -> Shape<'_> {
        let references = Rc::new(References::of(&self.root));
        Shape {
            order: &self.order,
            ..Shape::of(&references, [vec![&self.root]])
        }
    }
}

pub(super) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(super) fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) if value.as_f64().is_some_and(|number| number.fract() == 0.0) => "integer",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

/// Whether `text` matches `pattern`. `None` if the pattern is costly, or needs more than a linear-time engine has.
pub(super) fn matches(pattern: &str, text: &str) -> Option<bool> {
    if pattern.len() > MAX_PATTERN_BYTES || text.len() > MAX_PATTERN_BYTES {
        return None;
    }
    let regex = regex_lite::RegexBuilder::new(pattern)
        .size_limit(1 << 16)
        .build();
    Some(regex.ok()?.is_match(text))
}

/// Follows references and multiplies unions out, within a budget.
struct Expansion<'r, 'a> {
    references: &'r References<'a>,
    /// The subschemas that are being expanded, to stop at a cycle.
    open: Vec<&'a Value>,
    steps_left: usize,
    is_partial: bool,
}

impl<'a> Expansion<'_, 'a> {
    fn spend(&mut self, steps: usize) -> bool {
        let can_afford = steps <= self.steps_left && self.open.len() < MAX_NESTING;
        self.steps_left = self.steps_left.saturating_sub(steps);
        self.is_partial |= !can_afford;
        can_afford
    }

    fn one(&mut self, schema: &'a Value) -> Vec<Alternative<'a>> {
        // zod 3 writes `{"not": {}}` for a value that may be left out.
        if *schema == false || schema["not"].as_object().is_some_and(Map::is_empty) {
            return Vec::new();
        }
        if !schema.is_object() || self.open.iter().any(|open| ptr::eq(*open, schema)) {
            return vec![Alternative::default()];
        }
        self.open.push(schema);
        let parts = self
            .references
            .target(schema)
            .into_iter()
            .chain(list(&schema["allOf"]));
        let mut alternatives = self.all(vec![Alternative(vec![schema])], parts);
        for keyword in ["anyOf", "oneOf"] {
            if let members @ [_, ..] = list(&schema[keyword]) {
                let members = self.any(members.iter().map(|member| [member]));
                alternatives = self.both(alternatives, members);
            }
        }
        self.open.pop();
        alternatives
    }

    fn all(
        &mut self,
        mut alternatives: Vec<Alternative<'a>>,
        parts: impl IntoIterator<Item = &'a Value>,
    ) -> Vec<Alternative<'a>> {
        for part in parts {
            if !self.spend(1) {
                break;
            }
            let more = self.one(part);
            alternatives = self.both(alternatives, more);
        }
        alternatives
    }

    fn any(
        &mut self,
        members: impl IntoIterator<Item = impl IntoIterator<Item = &'a Value>>,
    ) -> Vec<Alternative<'a>> {
        let mut alternatives = Vec::new();
        for parts in members {
            if !self.spend(1) {
                break;
            }
            alternatives.extend(self.all(vec![Alternative::default()], parts));
        }
        alternatives
    }

    fn both(
        &mut self,
        left: Vec<Alternative<'a>>,
        right: Vec<Alternative<'a>>,
    ) -> Vec<Alternative<'a>> {
        // With one on the left, this adds no alternative that was not paid for.
        if left.len() > 1 && !self.spend(left.len().saturating_mul(right.len())) {
            return left;
        }
        let mut joined = Vec::new();
        for one in &left {
            joined.extend(
                right
                    .iter()
                    .map(|other| Alternative([&*one.0, &*other.0].concat())),
            );
        }
        joined
    }
}

impl<'a> Alternative<'a> {
    pub(super) fn keywords<'s>(&'s self, name: &'s str) -> impl Iterator<Item = &'a Value> + 's {
        self.0.iter().filter_map(move |part| part.get(name))
    }

    /// The only values that it takes, if it lists them.
    pub(super) fn choices(&self) -> Option<&'a [Value]> {
        let constant = self.keywords("const").next().map(core::slice::from_ref);
        constant.or_else(|| {
            self.keywords("enum")
                .map(list)
                .min_by_key(|choices| choices.len())
        })
    }

    /// Its JSON types, or `None` if it says nothing of them.
    pub(super) fn types(&self) -> Option<Vec<&'static str>> {
        let declared = |part: &&Value| {
            let names = list(&part["type"])
                .iter()
                .take(TYPES.len())
                .chain([&part["type"]]);
            let names = names.filter_map(Value::as_str);
            let mut types = Vec::from_iter(
                TYPES
                    .into_iter()
                    .filter(|known| names.clone().any(|name| name == *known)),
            );
            if !types.is_empty() && part["nullable"] == true {
                types.push("null");
            }
            (!types.is_empty()).then_some(types)
        };
        let common = |one: Vec<&'static str>, other: Vec<&'static str>| {
            Vec::from_iter(
                TYPES
                    .into_iter()
                    .filter(|kind| includes(&one, kind) && includes(&other, kind)),
            )
        };
        let of_choices = || {
            Some(
                self.choices()?
                    .iter()
                    .take(MAX_STEPS)
                    .map(type_of)
                    .collect(),
            )
        };
        self.0
            .iter()
            .filter_map(declared)
            .reduce(common)
            .or_else(of_choices)
    }

    pub(super) fn admits(&self, kind: &str) -> bool {
        self.types().is_none_or(|types| includes(&types, kind))
    }

    pub(super) fn property_maps(&self) -> impl Iterator<Item = &'a Map<String, Value>> {
        self.keywords("properties").filter_map(Value::as_object)
    }

    pub(super) fn required(&self) -> BTreeSet<&'a str> {
        self.keywords("required")
            .flat_map(list)
            .filter_map(Value::as_str)
            .collect()
    }

    /// The schemas of the `patternProperties` that `name` matches, or may match.
    fn by_pattern(part: &'a Value, name: &str) -> Vec<&'a Value> {
        let patterns = part["patternProperties"].as_object().into_iter().flatten();
        let matching = patterns
            .take(MAX_PATTERNS)
            .filter(|(pattern, _)| matches(pattern, name) != Some(false));
        matching.map(|(_, schema)| schema).collect()
    }

    /// The subschemas that a member of this name must fit.
    pub(super) fn property(&self, name: &str) -> Vec<&'a Value> {
        let listed = Vec::from_iter(self.property_maps().filter_map(|map| map.get(name)));
        if !listed.is_empty() {
            return listed;
        }
        let unlisted = |part: &&'a Value| {
            let mut schemas = Self::by_pattern(part, name);
            if schemas.is_empty() {
                schemas.extend(part.get("additionalProperties"));
            }
            schemas
        };
        self.0.iter().flat_map(unlisted).collect()
    }

    /// The schemas of a tuple's places, in the spelling of either draft.
    pub(super) fn places(&self) -> &'a [Value] {
        let spellings = self.keywords("prefixItems").chain(self.keywords("items"));
        spellings
            .filter_map(Value::as_array)
            .next()
            .map_or(&[], Vec::as_slice)
    }

    pub(super) fn item(&self, place: usize) -> Vec<&'a Value> {
        let rest = |part: &&'a Value| match part.get("items")? {
            Value::Array(_) => part.get("additionalItems"),
            items => Some(items),
        };
        match self.places().get(place) {
            Some(own) => vec![own],
            None => self.0.iter().filter_map(rest).collect(),
        }
    }
}

/// Every integer is a number.
fn includes(types: &[&str], kind: &str) -> bool {
    types.contains(&kind) || (kind == "integer" && types.contains(&"number"))
}

/// Of an object.
impl<'a> Shape<'a> {
    fn objects(&self) -> impl Iterator<Item = &Alternative<'a>> + Clone {
        self.alternatives.iter().filter(|one| one.admits("object"))
    }

    fn property_maps(&self) -> impl Iterator<Item = &'a Map<String, Value>> {
        self.alternatives
            .iter()
            .flat_map(Alternative::property_maps)
    }

    /// The same for each shape that leads to the same properties.
    pub fn identity(&self) -> Option<*const Map<String, Value>> {
        self.property_maps().next().map(ptr::from_ref)
    }

    /// The members that any alternative lists.
    pub fn names(&self) -> Vec<&'a str> {
        // A union's own properties are in each of its alternatives.
        let mut seen_maps = BTreeSet::new();
        let maps = self
            .property_maps()
            .filter(|map| seen_maps.insert(ptr::from_ref(*map)));
        let mut seen = BTreeSet::new();
        let names = self.order.iter().chain(maps.flat_map(Map::keys));
        names
            .map(String::as_str)
            .filter(|name| seen.insert(*name))
            .collect()
    }

    /// Of a union, only what each alternative requires, since any of them may be meant.
    pub fn required(&self) -> BTreeSet<&'a str> {
        let each = self.objects().map(Alternative::required);
        each.reduce(|one, other| &one & &other).unwrap_or_default()
    }

    /// Whether it refuses a member that it neither lists nor has a pattern for.
    pub fn is_closed(&self) -> bool {
        let is_closed = |one: &Alternative<'a>| {
            let mut others = one
                .keywords("additionalProperties")
                .chain(one.keywords("unevaluatedProperties"));
            others.any(|schema| *schema == false)
        };
        self.objects().next().is_some() && self.objects().all(is_closed)
    }

    /// Whether it says that it takes members which it does not list.
    pub fn is_open(&self) -> bool {
        let mut others = self
            .objects()
            .flat_map(|one| one.keywords("additionalProperties"));
        others.any(|schema| *schema != false)
    }

    /// Whether it lists this member.
    pub fn has_property(&self, name: &str) -> bool {
        self.property_maps().any(|map| map.contains_key(name))
    }

    pub(super) fn has_pattern_for(&self, name: &str) -> bool {
        self.parts()
            .any(|part| !Alternative::by_pattern(part, name).is_empty())
    }

    /// The shape of a member, from the alternatives that list it, or else from those that allow it.
    pub fn property(&self, name: &str) -> Self {
        let is_listed = self.has_property(name);
        let lists = |one: &&Alternative<'a>| one.property_maps().any(|map| map.contains_key(name));
        let objects = self.alternatives.iter().filter(|one| {
            if is_listed {
                lists(one)
            } else {
                one.admits("object")
            }
        });
        Self::of(&self.references, objects.map(|one| one.property(name)))
    }
}

/// Of an array.
impl<'a> Shape<'a> {
    /// How many items have a schema of their own.
    pub fn tuple_length(&self) -> usize {
        let lengths = self.alternatives.iter().map(|one| one.places().len());
        lengths.max().unwrap_or(0)
    }

    /// The shape of the items that have no place of their own.
    pub fn items(&self) -> Self {
        self.item(usize::MAX)
    }

    /// The shape of the item at `place`.
    pub fn item(&self, place: usize) -> Self {
        let arrays = self.alternatives.iter().filter(|one| one.admits("array"));
        Self::of(&self.references, arrays.map(|one| one.item(place)))
    }
}

impl<'a> Shape<'a> {
    /// How many choices or places a short description names.
    pub const MAX_NAMED: usize = 8;

    /// Takes a value that fits all the subschemas of any one of `members`.
    pub(super) fn of(
        references: &Rc<References<'a>>,
        members: impl IntoIterator<Item = Vec<&'a Value>>,
    ) -> Self {
        let mut expansion = Expansion {
            references,
            open: Vec::new(),
            steps_left: MAX_STEPS,
            is_partial: false,
        };
        let mut seen = BTreeSet::new();
        let is_new = |parts: &Vec<&Value>| {
            seen.insert(Vec::from_iter(
                parts.iter().map(|part| ptr::from_ref(*part)),
            ))
        };
        Self {
            alternatives: expansion.any(members.into_iter().filter(is_new)),
            is_partial: expansion.is_partial,
            references: references.clone(),
            order: &[],
        }
    }

    /// One of its alternatives alone.
    pub(super) fn only(&self, alternative: &Alternative<'a>) -> Self {
        Self {
            references: self.references.clone(),
            alternatives: vec![alternative.clone()],
            is_partial: false,
            order: &[],
        }
    }

    fn parts(&self) -> impl Iterator<Item = &'a Value> {
        self.alternatives
            .iter()
            .flat_map(|one| one.0.iter().copied())
    }

    /// The values to choose from, of the alternatives that list them.
    pub fn choices(&self) -> impl Iterator<Item = &'a Value> {
        self.alternatives
            .iter()
            .filter_map(Alternative::choices)
            .flatten()
    }

    /// Whether it takes a string that is not among its choices.
    pub fn takes_any_text(&self) -> bool {
        self.alternatives
            .iter()
            .any(|one| one.admits("string") && one.choices().is_none())
    }

    /// The JSON types; none if any will do.
    pub fn types(&self) -> Vec<&'static str> {
        let each: Option<Vec<_>> = self.alternatives.iter().map(Alternative::types).collect();
        let all = each.unwrap_or_default().concat();
        TYPES
            .into_iter()
            .filter(|kind| all.contains(kind))
            .collect()
    }

    /// Whether a value of this JSON type will do.
    pub fn admits(&self, kind: &str) -> bool {
        let types = self.types();
        types.is_empty() || includes(&types, kind)
    }

    /// The first value that it has for a keyword. That beside a reference goes before that behind it.
    pub fn keyword(&self, name: &str) -> Option<&'a Value> {
        self.parts().find_map(|part| part.get(name))
    }

    /// As in `string[] | null`.
    pub fn describe(&self) -> String {
        self.describe_within(MAX_DEPTH)
    }

    fn describe_within(&self, depth: usize) -> String {
        let choices = Vec::from_iter(self.choices().take(Self::MAX_NAMED + 1));
        let name = |kind: &str| match kind {
            "array" if depth > 0 => self.describe_array(depth - 1),
            other => other.to_owned(),
        };
        let mut types = self.types();
        if types.is_empty() {
            return "any".into();
        }
        let mut words = Vec::new();
        if (1..=Self::MAX_NAMED).contains(&choices.len()) {
            words.extend(choices.into_iter().map(brief));
            let free = self
                .alternatives
                .iter()
                .filter(|one| one.choices().is_none());
            types.retain(|kind| *kind != "null" && free.clone().any(|one| one.admits(kind)));
        }
        words.extend(types.into_iter().map(name));
        words.join(" | ")
    }

    fn describe_array(&self, depth: usize) -> String {
        let places = 0..self.tuple_length();
        if (1..=Self::MAX_NAMED).contains(&places.len()) {
            let places = places.map(|place| self.item(place).describe_within(depth.min(1)));
            return format!("[{}]", Vec::from_iter(places).join(", "));
        }
        match self.items().describe_within(depth) {
            items if items.contains('|') => format!("({items})[]"),
            items => format!("{items}[]"),
        }
    }
}

/// A value as JSON, cut short. One that many properties refer to is not read through for each.
pub fn brief(value: &Value) -> String {
    match value {
        _ if is_short(value) => value.to_string(),
        Value::String(text) => format!("{}…", Value::from(format!("{text:.100}"))),
        _ => "…".into(),
    }
}

/// Whether a value is short enough to show whole.
pub fn is_short(value: &Value) -> bool {
    fn room_after(room: usize, value: &Value) -> Option<usize> {
        let room = room.checked_sub(value.as_str().map_or(2, |text| text.len() + 2))?;
        let mut members = value.as_object().into_iter().flatten();
        let room = list(value).iter().try_fold(room, room_after)?;
        members.try_fold(room, |room, (key, value)| {
            room_after(room.checked_sub(key.len())?, value)
        })
    }
    room_after(300, value).is_some()
}
