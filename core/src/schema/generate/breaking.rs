//! Values that break a schema in one place.

use super::edges::in_turns;
use super::node::{Node, Walk};
use crate::prelude::*;
use crate::schema::shape::{Shape, type_of};
use serde_json::{Map, Value, json};

impl Walk {
    /// At the root of an object's schema, they are all objects, since a tool can be given nothing else.
    pub(super) fn breaking(&mut self, shape: &Shape<'_>) -> Vec<Value> {
        let nodes = self.nodes(shape);
        let mut values = self.breaking_within(shape, &nodes);
        if nodes.iter().any(|node| node.kind == "object") {
            values.retain(Value::is_object);
        }
        values
    }

    fn breaking_member(&mut self, shape: &Shape<'_>) -> Vec<Value> {
        let nodes = self.nodes(shape);
        self.breaking_within(shape, &nodes)
    }

    fn breaking_within(&mut self, shape: &Shape<'_>, nodes: &[Node<'_>]) -> Vec<Value> {
        let of_each_type = [
            json!(null),
            json!("a"),
            json!(1),
            json!([]),
            json!({}),
            json!(true),
            json!(0.5),
        ];
        let mut lists = vec![Vec::from_iter(
            of_each_type
                .into_iter()
                .filter(|value| !shape.admits(type_of(value))),
        )];
        let is_number = |node: &Node<'_>| matches!(node.kind, "integer" | "number");
        for node in nodes {
            // What breaks one alternative may fit another of its type.
            let rivals = nodes
                .iter()
                .filter(|other| other.kind == node.kind || (is_number(other) && is_number(node)));
            if rivals.count() == 1 {
                lists.extend(self.within(node, |walk| walk.breaking_node(node)));
            }
        }
        in_turns(lists)
    }

    fn breaking_node(&mut self, node: &Node<'_>) -> Option<Vec<Value>> {
        if let Some(choices) = node.alternative.choices() {
            let others = [json!("no such choice"), json!(""), json!(-7)];
            return Some(
                others
                    .into_iter()
                    .filter(|other| type_of(other) == node.kind && !choices.contains(other))
                    .collect(),
            );
        }
        let values = match node.kind {
            "string" => node
                .strings()
                .breaking()
                .into_iter()
                .map(Into::into)
                .collect(),
            "integer" | "number" => node.numbers().breaking(),
            "array" => self.breaking_array(node)?,
            "object" => self.breaking_object(node)?,
            _ => Vec::new(),
        };
        Some(
            values
                .into_iter()
                .map_while(|value| self.afford(value))
                .collect(),
        )
    }

    fn breaking_object(&mut self, node: &Node<'_>) -> Option<Vec<Value>> {
        let plain = self.object(node, Map::new())?;
        let with = |name: &str, value| {
            let mut object = plain.clone();
            object[name] = value;
            object
        };
        let mut lists = Vec::new();
        for name in node.names() {
            let mut list = Vec::new();
            if node.alternative.required().contains(name) {
                let mut without = plain.as_object()?.clone();
                without.retain(|key, _| key != name);
                list.extend(self.afford(without.into()));
            }
            let values = self.breaking_member(&node.member(name)).into_iter();
            list.extend(values.map_while(|value| self.afford(with(name, value))));
            lists.push(list);
        }
        if node.member("unlisted").alternatives.is_empty() {
            lists.push(vec![with("unlisted", json!("a"))]);
        }
        Some(in_turns(lists))
    }

    fn breaking_array(&mut self, node: &Node<'_>) -> Option<Vec<Value>> {
        const MAX_LENGTH: usize = 1000;
        let Value::Array(plain) = self.array(node, Vec::new(), 1)? else {
            return None;
        };
        let first = plain.first()?;
        let (least, most) = node.counts("minItems", "maxItems");
        let mut values = Vec::from_iter(least.checked_sub(1).map(|length| plain[..length].into()));
        if most < MAX_LENGTH {
            values.push(
                (0..=most)
                    .map_while(|_| self.afford(first.clone()))
                    .collect(),
            );
        }
        if node.is_unique() {
            values.push(json!([first, first]));
        }
        for item in self.breaking_member(&node.item(0)) {
            let mut items = plain.clone();
            items[0] = item;
            values.push(self.afford(items.into())?);
        }
        Some(values)
    }
}
