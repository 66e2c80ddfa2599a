//! Decisions, taken from a fuzzer's bytes or from a seed.
//!
//! The choice 0 is always the plainest, and bytes that have run out give only that. So a short input is a dull run, and a
//! fuzzer that shrinks its input removes what does not matter.

use crate::prelude::*;

#[derive(Debug, Clone)]
pub(crate) enum Choices {
    Bytes(vec::IntoIter<u8>),
    Seeded(fastrand::Rng),
}

impl Choices {
    pub(crate) fn from_seed(seed: u64) -> Self {
        Self::Seeded(fastrand::Rng::with_seed(seed))
    }

    pub(crate) fn from_bytes(bytes: &[u8]) -> Self {
        Self::Bytes(Vec::from(bytes).into_iter())
    }

    fn byte(&mut self) -> u8 {
        match self {
            Self::Bytes(bytes) => bytes.next().unwrap_or(0),
            Self::Seeded(rng) => rng.u8(..),
        }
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
        match self {
            _ if probability.is_nan() || probability <= 0.0 => false,
            Self::Seeded(rng) => rng.f64() < probability,
            // However small the chance, a fuzzer must be able to take it.
            Self::Bytes(_) => f64::from(u8::MAX - self.byte()) < probability * 256.0,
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
}
