//! Valid values that differ from the plainest in any number of places.

use super::node::{Node, Walk};
use crate::choices::Choices;
use crate::prelude::*;
use crate::schema::shape::Shape;
use serde_json::{Map, Value};

impl Walk {
    pub(super) fn random(&mut self, shape: &Shape<'_>, choices: &mut Choices) -> Option<Value> {
        let nodes = self.nodes(shape);
        let node = choices.pick(&nodes)?;
        self.within(node, |walk| walk.random_of(node, choices))
    }

    fn random_of(&mut self, node: &Node<'_>, choices: &mut Choices) -> Option<Value> {
        let is_free = node.alternative.choices().is_none();
        let drawn = match node.kind {
            "array" if is_free => return self.random_array(node, choices),
            "object" if is_free => return self.random_object(node, choices),
            "string" if is_free && choices.chance(0.5) => {
                node.strings().random(choices).map(Into::into)
            }
            "integer" | "number" if is_free && choices.chance(0.5) => {
                node.numbers().random(choices)
            }
            _ => None,
        };
        match drawn {
            Some(value) => self.afford(value),
            None => choices.pick(&self.scalars(node)?).cloned(),
        }
    }

    fn random_array(&mut self, node: &Node<'_>, choices: &mut Choices) -> Option<Value> {
        let (_, most) = node.counts("minItems", "maxItems");
        let mut items = Vec::new();
        for _ in 0..choices
            .one_of([1, 0, 2, 3])
            .max(node.alternative.places().len())
            .min(most)
        {
            match self.random(&node.item(items.len()), choices) {
                Some(item) if !(node.is_unique() && items.contains(&item)) => items.push(item),
                _ => break,
            }
        }
        self.array(node, items, 0)
    }

    fn random_object(&mut self, node: &Node<'_>, choices: &mut Choices) -> Option<Value> {
        let required = node.alternative.required();
        let further = node.further_names(self.is_root());
        let mut members = Map::new();
        for name in node
            .names()
            .into_iter()
            .chain(choices.pick(&further).map(String::as_str))
        {
            if required.contains(name) || choices.chance(0.5) {
                members.extend(
                    self.random(&node.member(name), choices)
                        .map(|value| (name.into(), value)),
                );
            }
        }
        self.object(node, members)
    }
}
