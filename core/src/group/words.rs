//! Makes terms of text, so that `listPullRequests` is found by "listing a pull request".

use crate::prelude::*;
use alloc::collections::BTreeMap;
use rust_stemmers::{Algorithm, Stemmer};

/// English words that are grammar and no more.
const STOP_WORDS: [&str; 40] = [
    "a", "an", "and", "any", "are", "as", "at", "be", "by", "can", "do", "does", "for", "from",
    "how", "i", "if", "in", "into", "is", "it", "its", "of", "on", "or", "please", "that", "the",
    "their", "them", "these", "this", "to", "was", "what", "when", "which", "will", "with", "you",
];

/// Scripts without spaces, in which each character counts as a word.
fn stands_alone(character: char) -> bool {
    matches!(character, '\u{0e00}'..='\u{0eff}' | '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}')
}

/// The parts of a word in camel case. `PRs` is one, and `HTTPServer` two.
fn parts(word: &str) -> Vec<&str> {
    let letters: Vec<(usize, char)> = word.char_indices().collect();
    let is_lower = |at: usize| {
        letters
            .get(at)
            .is_some_and(|(_, letter)| letter.is_lowercase())
    };
    let mut parts = Vec::new();
    let mut start = 0;
    for (at, &(offset, letter)) in letters.iter().enumerate().skip(1) {
        let begins =
            letter.is_uppercase() && (is_lower(at - 1) || (is_lower(at + 1) && is_lower(at + 2)));
        if begins || stands_alone(letter) || stands_alone(letters[at - 1].1) {
            parts.push(&word[core::mem::replace(&mut start, offset)..offset]);
        }
    }
    parts.push(&word[start..]);
    parts
}

fn as_written(text: &str) -> impl Iterator<Item = &str> {
    let pieces = text.split(|character: char| !character.is_alphanumeric());
    pieces.filter(|word| !word.is_empty())
}

/// In lower case and in order. A word in camel case comes as its parts, and then whole.
pub(super) fn words(text: &str) -> Vec<String> {
    let mut words = Vec::new();
    for word in as_written(text) {
        let parts = parts(word);
        let whole = (parts.len() > 1 && word.is_ascii()).then_some(word);
        words.extend(parts.into_iter().chain(whole).map(str::to_lowercase));
    }
    words.retain(|word| !STOP_WORDS.contains(&&**word));
    words
}

pub(super) fn stem(word: &str) -> String {
    Stemmer::create(Algorithm::English).stem(word).into()
}

/// Numbers the terms of many texts. A short word is split and stemmed only the first time that it is met.
#[derive(Default)]
pub(super) struct Vocabulary {
    terms: BTreeMap<String, usize>,
    /// The terms of each short word as it is written, under its [`packed`] form.
    known: BTreeMap<u128, Vec<usize>>,
}

/// A word of up to 16 bytes as a number, which is compared much faster than text.
fn packed(word: &str) -> Option<u128> {
    let mut bytes = [0; 16];
    bytes
        .get_mut(..word.len())?
        .copy_from_slice(word.as_bytes());
    Some(u128::from_le_bytes(bytes))
}

impl Vocabulary {
    /// The number of the term for one of the [`words`].
    pub(super) fn term(&mut self, word: &str) -> usize {
        let next = self.terms.len();
        *self.terms.entry(stem(word)).or_insert(next)
    }

    pub(super) fn terms_of(&mut self, text: &str) -> Vec<usize> {
        let mut terms = Vec::new();
        for word in as_written(text) {
            let key = packed(word);
            if let Some(known) = key.and_then(|key| self.known.get(&key)) {
                terms.extend(known);
                continue;
            }
            let new = Vec::from_iter(words(word).iter().map(|part| self.term(part)));
            terms.extend(&new);
            self.known.extend(key.map(|key| (key, new)));
        }
        terms
    }

    /// Each term with its number.
    pub(super) fn into_terms(self) -> BTreeMap<String, usize> {
        self.terms
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_come_apart_in_every_style() {
        assert_eq!(
            words("getHTTPServer of-the PRs 本を"),
            ["get", "http", "server", "gethttpserver", "prs", "本", "を"]
        );
        assert_eq!(stem("deploying"), stem("deploys"));
    }
}
