//! Makes values from a schema: those at its edges, those that break it, and random ones.

mod breaking;
mod edges;
mod formats;
mod node;
mod numbers;
mod patterns;
mod random;
mod strings;
#[cfg(test)]
mod tests;

use super::shape::Schema;
use crate::choices::Choices;
use crate::model::Json;
use crate::prelude::*;
use alloc::collections::VecDeque;
use node::Walk;
use serde_json::Value;

/// One case in this many is meant to break the schema.
const INVALID_EVERY: usize = 5;

/// An endless iterator of values for a JSON Schema. The same schema and seed give the same values.
///
/// The first is the plainest value. Then come the edges, each in an otherwise plain value: empty, long and non-ASCII text,
/// bounds, zero and negative numbers, each choice, optional members left out, and text that fits a `pattern` or a `format`.
/// Random values follow. Every fifth is meant to break the schema, if anything can.
///
/// It follows references and unions, but does not look at `not`, `if` or `contains`. It ends at once for a schema that it finds no value for.
///
/// ```
/// use sansmcp_core::{json, simulation::Generator};
///
/// let schema = json!({"type": "integer", "minimum": -5, "maximum": 5});
/// let valid = Generator::new(&schema.into(), 0).filter(|case| case.is_meant_to_be_valid);
/// let values = Vec::from_iter(valid.take(5).map(|case| case.value.to_string()));
/// assert_eq!(values, ["1", "0", "-1", "-5", "5"]);
/// ```
#[derive(Debug)]
pub struct Generator {
    schema: Schema,
    choices: Choices,
    edges: VecDeque<Value>,
    breaking: Vec<Value>,
    made: usize,
}

/// A value from a [`Generator`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Case {
    /// The value.
    pub value: Json,
    /// False if it is meant to break the schema.
    pub is_meant_to_be_valid: bool,
}

impl Generator {
    /// A generator for `schema`.
    pub fn new(schema: &Json, seed: u64) -> Self {
        let schema = Schema::new(schema);
        let whole = schema.whole();
        let edges = Walk::default().edges(&whole).into();
        let breaking = Walk::default().breaking(&whole);
        drop(whole);
        Self {
            schema,
            choices: Choices::from_seed(seed),
            edges,
            breaking,
            made: 0,
        }
    }

    /// How many further cases it takes to get through the edges.
    #[doc(hidden)]
    pub fn edge_cases(&self) -> usize {
        (self.edges.len() * INVALID_EVERY).div_ceil(INVALID_EVERY - 1)
    }
}

impl Iterator for Generator {
    type Item = Case;

    fn next(&mut self) -> Option<Case> {
        self.made += 1;
        let is_valid = !self.made.is_multiple_of(INVALID_EVERY) || self.breaking.is_empty();
        let value = match is_valid {
            true => self
                .edges
                .pop_front()
                .or_else(|| random(&self.schema, &mut self.choices))?,
            false => self.breaking[(self.made / INVALID_EVERY - 1) % self.breaking.len()].clone(),
        };
        Some(Case {
            value: value.into(),
            is_meant_to_be_valid: is_valid,
        })
    }
}

/// A value that fits `schema`, if one is found.
pub(crate) fn random(schema: &Schema, choices: &mut Choices) -> Option<Value> {
    let whole = schema.whole();
    Walk::default()
        .random(&whole, choices)
        .or_else(|| Walk::default().plain(&whole))
}
