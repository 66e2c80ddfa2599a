//! The valid values at the edges of a schema. Each differs from the plainest value in one place.

use super::node::{Node, Walk};
use crate::prelude::*;
use crate::schema::shape::Shape;
use alloc::collections::BTreeSet;
use serde_json::{Map, Value};

const MAX_EDGES: usize = 2000;
const MANY_ITEMS: usize = 100;

/// Takes one from each list in turn, so that any number of the first covers them all alike. Repeats are left out.
pub(super) fn in_turns(lists: Vec<Vec<Value>>) -> Vec<Value> {
    let ranked = lists
        .into_iter()
        .flat_map(|list| list.into_iter().enumerate());
    let mut ranked = Vec::from_iter(ranked);
    ranked.sort_by_key(|(rank, _)| *rank);
    let mut seen = BTreeSet::new();
    let values = ranked.into_iter().map(|(_, value)| value);
    values
        .filter(|value| seen.insert(value.to_string()))
        .take(MAX_EDGES)
        .collect()
}

impl Walk {
    /// The first is the plainest value.
    pub(super) fn edges(&mut self, shape: &Shape<'_>) -> Vec<Value> {
        let nodes = self.nodes(shape);
        let of_node = |node: &Node<'_>| {
            self.within(node, |walk| match (walk.scalars(node), node.kind) {
                (Some(scalars), _) => Some(scalars),
                (None, "array") => Some(walk.edges_of_array(node)),
                (None, _) => walk.edges_of_object(node),
            })
        };
        in_turns(nodes.iter().filter_map(of_node).collect())
    }

    fn edges_of_object(&mut self, node: &Node<'_>) -> Option<Vec<Value>> {
        let Value::Object(plain) = self.object(node, Map::new())? else {
            return None;
        };
        let mut full = plain.clone();
        for name in node.names() {
            if !full.contains_key(name) {
                full.extend(
                    self.plain(&node.member(name))
                        .map(|value| (name.into(), value)),
                );
            }
        }
        let mut wholes = vec![plain.clone().into()];
        wholes.extend(self.object(node, full.clone()));
        let mut lists = vec![wholes];
        let further = node.further_names(self.is_root());
        for name in node
            .names()
            .into_iter()
            .chain(further.first().map(String::as_str))
        {
            let values = self.edges(&node.member(name));
            let mut list = self.each_as_member(node, &plain, name, values);
            if !plain.contains_key(name) && full.contains_key(name) {
                let mut others = full.clone();
                others.remove(name);
                list.splice(
                    list.len().min(1)..list.len().min(1),
                    self.object(node, others),
                );
            }
            lists.push(list);
        }
        for name in further.iter().skip(1) {
            let value = Vec::from_iter(self.plain(&node.member(name)));
            lists.push(self.each_as_member(node, &plain, name, value));
        }
        Some(in_turns(lists))
    }

    fn each_as_member(
        &mut self,
        node: &Node<'_>,
        plain: &Map<String, Value>,
        name: &str,
        values: Vec<Value>,
    ) -> Vec<Value> {
        let with = |value| {
            let mut members = plain.clone();
            members.insert(name.into(), value);
            self.object(node, members)
        };
        values.into_iter().map_while(with).collect()
    }

    fn edges_of_array(&mut self, node: &Node<'_>) -> Vec<Value> {
        let (least, most) = node.counts("minItems", "maxItems");
        let mut lengths = Vec::from_iter(self.array(node, Vec::new(), 1));
        lengths.extend((least == 0).then(|| Value::Array(Vec::new())));
        for length in [2, most.min(MANY_ITEMS)] {
            lengths.extend(self.array(node, Vec::new(), length));
        }
        let plain = lengths
            .first()
            .and_then(Value::as_array)
            .cloned()
            .unwrap_or_default();
        let mut lists = vec![lengths];
        for place in 0..node.alternative.places().len().max(1).min(plain.len()) {
            let with = |value: Value| {
                let mut items = plain.clone();
                let is_repeat = node.is_unique() && items.contains(&value);
                items[place] = value;
                (!is_repeat).then_some(items.into())
            };
            let values = self.edges(&node.item(place)).into_iter().filter_map(with);
            lists.push(values.map_while(|value| self.afford(value)).collect());
        }
        in_turns(lists)
    }
}
