//! Decisions, taken from a fuzzer's bytes or from a seed.
//!
//! The choice 0 is always the plainest.

use crate::prelude::*;

#[derive(Debug, Clone)]
pub(crate) struct Choices {
    bytes: vec::IntoIter<u8>,
    /// What decides once the bytes have run out. Without it, the plainest is chosen.
    rest: Option<fastrand::Rng>,
}

impl Choices {
    pub(crate) fn from_seed(seed: u64) -> Self {
        Self {
            bytes: Vec::new().into_iter(),
            rest: Some(fastrand::Rng::with_seed(seed)),
        }
    }

    pub(crate) fn from_bytes(bytes: &[u8]) -> Self {
        Self {
            bytes: Vec::from(bytes).into_iter(),
            rest: None,
        }
    }

    /// libFuzzer lengthens its inputs slowly, so a short one also seeds the decisions after it. One that ends in 0 does not,
    /// which lets the fuzzer shrink a finding to a run that is plain from there on.
    pub(crate) fn from_fuzzer(bytes: &[u8]) -> Self {
        let mix = |seed: u64, byte: &u8| seed.wrapping_mul(257).wrapping_add(u64::from(*byte));
        let goes_on = bytes.last().is_some_and(|last| *last != 0);
        Self {
            rest: goes_on.then(|| fastrand::Rng::with_seed(bytes.iter().fold(0, mix))),
            ..Self::from_bytes(bytes)
        }
    }

    fn byte(&mut self) -> u8 {
        let given = self.bytes.next();
        given
            .or_else(|| Some(self.rest.as_mut()?.u8(..)))
            .unwrap_or(0)
    }

    /// A number below `count`, or 0 if there is none. A choice among up to 256 takes one byte.
    pub(crate) fn below(&mut self, count: usize) -> usize {
        let mut number = 0_u64;
        let mut rest = count.saturating_sub(1);
        while rest > 0 {
            number = number << 8 | u64::from(self.byte());
            rest >>= 8;
        }
        (number % count.max(1) as u64) as usize
    }

    /// True with this probability, and never for a byte of 0 unless that is 1.
    pub(crate) fn chance(&mut self, probability: f64) -> bool {
        match &mut self.rest {
            _ if probability.is_nan() || probability <= 0.0 => false,
            Some(rng) if self.bytes.len() == 0 => rng.f64() < probability,
            // However small the chance, a fuzzer must be able to take it.
            _ => f64::from(u8::MAX - self.byte()) < probability * 256.0,
        }
    }

    pub(crate) fn pick<'a, T>(&mut self, among: &'a [T]) -> Option<&'a T> {
        among.get(self.below(among.len()))
    }

    /// One of a list that is written out, and so is not empty.
    pub(crate) fn one_of<T: Clone, const N: usize>(&mut self, among: [T; N]) -> T {
        among[self.below(N)].clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_that_have_run_out_choose_the_plainest() {
        let mut choices = Choices::from_bytes(&[7, 1, 4, 255, 254]);
        assert_eq!(
            [choices.below(1), choices.below(5), choices.below(300)],
            [0, 2, 260]
        );
        assert_eq!(
            [0.001, 0.001, 0.99].map(|probability| choices.chance(probability)),
            [true, false, false]
        );
        assert_eq!(choices.one_of(["plain", "odd"]), "plain");
    }

    #[test]
    fn a_fuzzers_input_seeds_what_follows_unless_it_ends_in_zero() {
        let after = |input: &[u8]| {
            let mut choices = Choices::from_fuzzer(input);
            Vec::from_iter((0..20).map(|_| choices.below(256)).skip(input.len()))
        };
        assert_eq!((after(&[]), after(&[7, 0])), (vec![0; 20], vec![0; 18]));
        assert!(after(&[7]) == after(&[7]) && after(&[7]) != after(&[8]));
    }
}
