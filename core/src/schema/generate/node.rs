//! One way for a value to fit a schema, and the plainest value of that kind.

use super::numbers::Numbers;
use super::strings::Strings;
use crate::prelude::*;
use crate::schema::shape::{Alternative, Shape, list, type_of};
use core::ptr;
use serde_json::{Map, Value};

/// The work allowed for one walk, in values made. A server wrote the schema, and it may multiply without end.
const MAX_STEPS: usize = 400_000;
const MAX_DEPTH: usize = 12;
/// What reading a subschema, and compiling its pattern, counts as.
const NODE_STEPS: usize = 20;
const PATTERN_STEPS: usize = 500;

/// One alternative of a schema, as one JSON type.
pub(super) struct Node<'a> {
    shape: Shape<'a>,
    pub(super) alternative: Alternative<'a>,
    pub(super) kind: &'static str,
}

impl<'a> Node<'a> {
    /// Null comes last, since it is seldom what a tool works on.
    fn all(shape: &Shape<'a>) -> Vec<Self> {
        let mut nodes = Vec::new();
        for alternative in &shape.alternatives {
            let mut kinds = alternative
                .types()
                .unwrap_or_else(|| implied_types(alternative));
            kinds.sort_by_key(|kind| (*kind != "string", *kind));
            kinds.dedup();
            nodes.extend(kinds.into_iter().map(|kind| Self {
                shape: shape.only(alternative),
                alternative: alternative.clone(),
                kind,
            }));
        }
        nodes.sort_by_key(|node| node.kind == "null");
        nodes
    }

    /// The least and the greatest count that two keywords such as `minItems` and `maxItems` allow.
    pub(super) fn counts(&self, least: &str, most: &str) -> (usize, usize) {
        let all = |name| {
            self.alternative
                .keywords(name)
                .filter_map(Value::as_f64)
                .map(|count| count as usize)
        };
        (
            all(least).max().unwrap_or(0),
            all(most).min().unwrap_or(usize::MAX),
        )
    }

    /// All the values that it takes, if it has a list of them or is no container.
    pub(super) fn scalars(&self) -> Option<Vec<Value>> {
        if let Some(choices) = self.alternative.choices() {
            let is_of_kind = |choice: &&Value| {
                type_of(choice) == self.kind || (choice.is_number() && self.kind == "number")
            };
            return Some(choices.iter().filter(is_of_kind).cloned().collect());
        }
        Some(match self.kind {
            "null" => vec![Value::Null],
            "boolean" => vec![false.into(), true.into()],
            "string" => self.strings().edges().into_iter().map(Into::into).collect(),
            "integer" | "number" => self.numbers().edges(),
            _ => return None,
        })
    }

    pub(super) fn strings(&self) -> Strings<'a> {
        Strings::new(&self.alternative, self.counts("minLength", "maxLength"))
    }

    pub(super) fn numbers(&self) -> Numbers {
        Numbers::new(&self.alternative, self.kind == "integer")
    }

    pub(super) fn member(&self, name: &str) -> Shape<'a> {
        Shape::of(&self.shape.references, [self.alternative.property(name)])
    }

    pub(super) fn item(&self, place: usize) -> Shape<'a> {
        Shape::of(&self.shape.references, [self.alternative.item(place)])
    }

    /// The members that it lists or requires, in order of their names.
    pub(super) fn names(&self) -> Vec<&'a str> {
        let mut names = self.alternative.required();
        names.extend(
            self.alternative
                .property_maps()
                .flat_map(|map| map.keys().map(String::as_str)),
        );
        names.into_iter().collect()
    }

    /// Names for members that it does not list, if it is meant to have any.
    pub(super) fn further_names(&self, is_root: bool) -> Vec<String> {
        let keyword = |name| self.alternative.keywords(name).next();
        if let Some(patterns) = keyword("patternProperties").and_then(Value::as_object) {
            return patterns
                .keys()
                .take(4)
                .flat_map(|pattern| Strings::matching(pattern).edges())
                .collect();
        }
        let is_map = match keyword("additionalProperties") {
            Some(Value::Bool(false)) => false,
            Some(Value::Object(schema)) if !schema.is_empty() => true,
            _ => !is_root && self.names().is_empty(),
        };
        match keyword("propertyNames") {
            _ if !is_map || self.shape.is_closed() => Vec::new(),
            Some(schema) => {
                let nodes = Self::all(&Shape::of(&self.shape.references, [vec![schema]]));
                let names = nodes.first().and_then(Self::scalars).unwrap_or_default();
                names
                    .iter()
                    .filter_map(|name| name.as_str().map(Into::into))
                    .collect()
            }
            None => ["a", "b", "", "é", "a b.c"].map(String::from).into(),
        }
    }

    /// The members that must come with `name`.
    fn dependents(&self, name: &str) -> Vec<&'a str> {
        let keywords = self
            .alternative
            .keywords("dependentRequired")
            .chain(self.alternative.keywords("dependencies"));
        keywords
            .flat_map(|by_name| list(&by_name[name]))
            .filter_map(Value::as_str)
            .collect()
    }

    pub(super) fn is_unique(&self) -> bool {
        self.alternative
            .keywords("uniqueItems")
            .any(|unique| *unique == true)
    }

    fn identity(&self) -> *const Value {
        self.alternative
            .0
            .last()
            .map_or(ptr::null(), |part| ptr::from_ref(*part))
    }
}

/// For a schema that names no type.
fn implied_types(alternative: &Alternative<'_>) -> Vec<&'static str> {
    let has = |names: &[&str]| {
        names
            .iter()
            .any(|name| alternative.keywords(name).next().is_some())
    };
    if has(&["properties", "required", "additionalProperties"]) {
        vec!["object"]
    } else if has(&["items", "prefixItems"]) {
        vec!["array"]
    } else if has(&["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"]) {
        vec!["number"]
    } else {
        vec!["string", "number", "boolean", "null"]
    }
}

fn weight(value: &Value) -> usize {
    1 + match value {
        Value::String(text) => text.len() / 64,
        Value::Array(items) => items.iter().map(weight).sum(),
        Value::Object(members) => members
            .iter()
            .map(|(name, value)| name.len() / 64 + weight(value))
            .sum(),
        _ => 0,
    }
}

/// A way through a schema, within a budget. Once that is spent, nothing more is found.
#[derive(Default)]
pub(super) struct Walk {
    steps: usize,
    /// The subschemas that the current value is inside of.
    open: Vec<*const Value>,
}

impl Walk {
    /// Counts `value` as made.
    pub(super) fn afford(&mut self, value: Value) -> Option<Value> {
        self.steps += weight(&value);
        (self.steps <= MAX_STEPS).then_some(value)
    }

    pub(super) fn is_root(&self) -> bool {
        self.open.len() <= 1
    }

    pub(super) fn nodes<'a>(&mut self, shape: &Shape<'a>) -> Vec<Node<'a>> {
        self.steps += NODE_STEPS * shape.alternatives.len().max(1);
        match self.steps <= MAX_STEPS {
            true => Node::all(shape),
            false => Vec::new(),
        }
    }

    /// Does `work` inside `node`. A schema that refers to itself is entered twice at most.
    pub(super) fn within<T>(
        &mut self,
        node: &Node<'_>,
        work: impl FnOnce(&mut Self) -> Option<T>,
    ) -> Option<T> {
        let identity = node.identity();
        let visits = self.open.iter().filter(|open| **open == identity).count();
        self.steps += PATTERN_STEPS * node.alternative.keywords("pattern").count();
        if visits >= 2 || self.open.len() >= MAX_DEPTH || self.steps > MAX_STEPS {
            return None;
        }
        self.open.push(identity);
        let outcome = work(self);
        self.open.pop();
        outcome
    }

    pub(super) fn scalars(&mut self, node: &Node<'_>) -> Option<Vec<Value>> {
        let scalars = node.scalars()?;
        Some(
            scalars
                .into_iter()
                .map_while(|value| self.afford(value))
                .collect(),
        )
    }

    pub(super) fn plain(&mut self, shape: &Shape<'_>) -> Option<Value> {
        let nodes = self.nodes(shape);
        nodes.iter().find_map(|node| {
            self.within(node, |walk| match (walk.scalars(node), node.kind) {
                (Some(scalars), _) => scalars.into_iter().next(),
                (None, "array") => walk.array(node, Vec::new(), 1),
                (None, _) => walk.object(node, Map::new()),
            })
        })
    }

    /// Adds to `members` what else the object must have.
    pub(super) fn object(
        &mut self,
        node: &Node<'_>,
        mut members: Map<String, Value>,
    ) -> Option<Value> {
        let (least, most) = node.counts("minProperties", "maxProperties");
        let mut wanted = Vec::from_iter(node.alternative.required());
        wanted.extend(members.keys().flat_map(|name| node.dependents(name)));
        while let Some(name) = wanted.pop() {
            if !members.contains_key(name) {
                members.insert(name.into(), self.plain(&node.member(name))?);
                wanted.extend(node.dependents(name));
            }
        }
        if members.len() < least {
            let names = node
                .names()
                .into_iter()
                .map(String::from)
                .chain(node.further_names(false));
            for name in names {
                if members.len() < least && !members.contains_key(&name) {
                    members.extend(self.plain(&node.member(&name)).map(|value| (name, value)));
                }
            }
        }
        // The order must not depend on serde_json's features.
        members.sort_keys();
        (least..=most).contains(&members.len()).then_some(())?;
        self.afford(members.into())
    }

    /// Adds plain items to `items`, up to the `wanted` length as far as the schema allows that.
    pub(super) fn array(
        &mut self,
        node: &Node<'_>,
        mut items: Vec<Value>,
        wanted: usize,
    ) -> Option<Value> {
        let (least, most) = node.counts("minItems", "maxItems");
        let places = node.alternative.places().len();
        let mut others = Vec::new();
        while items.len() < wanted.max(places).min(most).max(least) {
            let shape = node.item(items.len());
            let mut item = self.plain(&shape);
            if node.is_unique() && item.as_ref().is_some_and(|item| items.contains(item)) {
                if others.is_empty() {
                    others = self.edges(&shape);
                }
                item = others.iter().find(|other| !items.contains(other)).cloned();
            }
            match item {
                Some(item) => items.push(item),
                None => break,
            }
        }
        (least..=most).contains(&items.len()).then_some(())?;
        self.afford(items.into())
    }
}
