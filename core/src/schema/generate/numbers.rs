//! Numbers within a schema's bounds, and just outside them.

use crate::choices::Choices;
use crate::prelude::*;
use crate::schema::shape::Alternative;
use serde_json::Value;

/// The greatest integer that JavaScript holds exactly.
const MAX_SAFE: f64 = 9_007_199_254_740_991.0;
/// After the bounds: fractions, and the ends of the usual integer types.
const UNUSUAL: [f64; 12] = [
    0.5,
    -0.5,
    2.0,
    256.0,
    65_536.0,
    2_147_483_647.0,
    2_147_483_648.0,
    -2_147_483_649.0,
    MAX_SAFE,
    -MAX_SAFE,
    1e-9,
    1e300,
];

pub(super) struct Numbers {
    is_integer: bool,
    /// Each with whether it is exclusive.
    lower: Vec<(f64, bool)>,
    upper: Vec<(f64, bool)>,
    step: Option<f64>,
}

fn to_value(number: f64) -> Value {
    match number.fract() == 0.0 && number.abs() <= MAX_SAFE {
        true => (number as i64).into(),
        false => number.into(),
    }
}

impl Numbers {
    pub(super) fn new(schema: &Alternative<'_>, is_integer: bool) -> Self {
        let numbers = |name| schema.keywords(name).filter_map(Value::as_f64);
        let bounds = |inclusive, exclusive| {
            // In draft 4 the second is a flag on the first.
            let is_flagged = schema.keywords(exclusive).any(|flag| *flag == true);
            let flagged = numbers(inclusive).map(move |bound| (bound, is_flagged));
            flagged
                .chain(numbers(exclusive).map(|bound| (bound, true)))
                .collect()
        };
        Self {
            is_integer,
            lower: bounds("minimum", "exclusiveMinimum"),
            upper: bounds("maximum", "exclusiveMaximum"),
            step: numbers("multipleOf").find(|step| *step > 0.0),
        }
    }

    fn is_within(&self, number: f64) -> bool {
        let holds = |sign: f64| {
            move |&(bound, is_exclusive): &(f64, bool)| {
                (number - bound) * sign > 0.0 || (number == bound && !is_exclusive)
            }
        };
        self.lower.iter().all(holds(1.0)) && self.upper.iter().all(holds(-1.0))
    }

    /// The allowed number that is nearest to `wanted`, if one is near.
    fn near(&self, wanted: f64) -> Option<f64> {
        let candidates = match self.step.or(self.is_integer.then_some(1.0)) {
            Some(step) => {
                let count = (wanted / step).round();
                // Rounding undoes the error of the product, as in 3 * 0.1.
                [0.0, 1.0, -1.0]
                    .map(|offset| ((count + offset) * step * 1e9).round() / 1e9)
                    .map(|rounded| {
                        if step.fract() == 0.0 {
                            (rounded / step).round() * step
                        } else {
                            rounded
                        }
                    })
            }
            None => [wanted, wanted + 1e-6, wanted - 1e-6],
        };
        let is_exact = |number: f64| match (self.step, self.is_integer) {
            (None, false) => number.is_finite(),
            (Some(step), _) if step.fract() != 0.0 => {
                number.abs() < 1e6 && (!self.is_integer || number.fract() == 0.0)
            }
            _ => number.abs() <= MAX_SAFE,
        };
        candidates
            .into_iter()
            .find(|number| is_exact(*number) && self.is_within(*number))
    }

    fn bounds(&self) -> impl Iterator<Item = f64> {
        self.lower
            .iter()
            .chain(&self.upper)
            .map(|(bound, _)| *bound)
    }

    pub(super) fn edges(&self) -> Vec<Value> {
        let beside = self.bounds().flat_map(|bound| [bound + 1.0, bound - 1.0]);
        let wanted = [1.0, 0.0, -1.0]
            .into_iter()
            .chain(self.bounds())
            .chain(UNUSUAL)
            .chain(beside);
        // Next to a bound, 1 would become the bound's neighbour, and no plain number.
        let is_wanted =
            |number: &f64| self.is_within(*number) || self.bounds().any(|bound| bound == *number);
        let mut edges = Vec::new();
        for value in wanted
            .filter(is_wanted)
            .filter_map(|number| self.near(number))
            .map(to_value)
        {
            if !edges.contains(&value) {
                edges.push(value);
            }
        }
        edges
    }

    pub(super) fn random(&self, choices: &mut Choices) -> Option<Value> {
        let span = choices.one_of([10.0, 1000.0, 1e6]);
        let upper = self.upper.iter().map(|(bound, _)| *bound).reduce(f64::min);
        let lower = self.lower.iter().map(|(bound, _)| *bound).reduce(f64::max);
        let from = lower
            .unwrap_or(f64::MIN)
            .max(upper.unwrap_or(span).min(span) - 2.0 * span);
        let to = upper.unwrap_or(f64::MAX).min(from + 2.0 * span);
        self.near(from + (to - from) * choices.below(257) as f64 / 256.0)
            .map(to_value)
    }

    pub(super) fn breaking(&self) -> Vec<Value> {
        let outside = self
            .bounds()
            .flat_map(|bound| [bound, bound - 1.0, bound + 1.0]);
        let outside = outside.filter(|number| !self.is_within(*number));
        outside
            .chain(self.step.map(|step| step * 1.5))
            .map(to_value)
            .collect()
    }
}
