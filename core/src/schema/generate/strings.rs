//! Text that fits a schema's length, `pattern` and `format`, and text that does not.
//!
//! The calls that it goes into are real, so none of it is a path, a wildcard or a command that would mean something to a tool.

use super::formats;
use super::patterns::Pattern;
use crate::choices::Choices;
use crate::prelude::*;
use crate::schema::shape::Alternative;
use serde_json::Value;

const LONG: usize = 10_000;
/// Longer text is not made, whatever a schema asks for.
const MAX_LENGTH: usize = 1 << 20;
const MAX_PATTERNS: usize = 4;
const EDGES: [&str; 12] = [
    "a",
    "",
    "é",
    " ",
    "😀",
    "a\nb",
    "a \"b\" 'c' \\ %s",
    "日本語",
    "0",
    "\0",
    "e\u{301}\u{202e}",
    "null",
];
const ALPHABET: [char; 16] = [
    'a', 'b', 'z', 'A', 'Z', '0', '9', ' ', '_', ',', '"', '\n', 'é', 'ß', '語', '😀',
];

pub(super) struct Strings<'a> {
    least: usize,
    most: usize,
    patterns: Vec<Pattern>,
    format: Option<&'a str>,
}

impl<'a> Strings<'a> {
    pub(super) fn new(schema: &Alternative<'a>, (least, most): (usize, usize)) -> Self {
        let texts = |name| schema.keywords(name).filter_map(Value::as_str);
        Self {
            least,
            most,
            patterns: texts("pattern")
                .take(MAX_PATTERNS)
                .map(Pattern::new)
                .collect(),
            format: texts("format").chain(texts("contentEncoding")).next(),
        }
    }

    pub(super) fn matching(pattern: &str) -> Self {
        Self {
            least: 0,
            most: usize::MAX,
            patterns: vec![Pattern::new(pattern)],
            format: None,
        }
    }

    fn fits(&self, text: &str) -> bool {
        (self.least..=self.most).contains(&text.chars().count())
            && self
                .patterns
                .iter()
                .all(|pattern| pattern.matches(text) == Some(true))
    }

    fn padded(&self, mut text: String) -> String {
        let lacking = self
            .least
            .min(MAX_LENGTH)
            .saturating_sub(text.chars().count());
        text.extend(core::iter::repeat_n('a', lacking));
        text
    }

    fn in_format(&self) -> Option<Vec<String>> {
        let samples = formats::samples(self.format?).iter();
        let fitting = Vec::from_iter(
            samples
                .filter(|text| self.fits(text))
                .map(|text| String::from(*text)),
        );
        (!fitting.is_empty()).then_some(fitting)
    }

    pub(super) fn edges(&self) -> Vec<String> {
        if let Some(samples) = self.in_format() {
            return samples;
        }
        let longest = if self.most <= MAX_LENGTH {
            self.most
        } else {
            LONG
        };
        let mut texts = Vec::new();
        for pattern in &self.patterns {
            let lengths = [
                1,
                0,
                2,
                5,
                self.least.saturating_sub(1),
                self.least,
                longest.saturating_sub(1),
                longest,
            ];
            for (variety, repeats) in lengths.into_iter().enumerate() {
                let mut choices = Choices::from_bytes(&[variety as u8; 256]);
                texts.extend(pattern.sample(repeats.min(LONG), &mut choices));
            }
            texts.extend(
                (0..8).filter_map(|seed| {
                    pattern.sample(seed as usize, &mut Choices::from_seed(seed))
                }),
            );
        }
        let usual = EDGES.map(String::from).into_iter();
        texts.extend(usual.clone().take(4));
        texts.extend(["a".repeat(longest), "é".repeat(longest.min(LONG))]);
        texts.extend(usual.skip(4));
        let mut edges = Vec::new();
        for text in texts.into_iter().map(|text| self.padded(text)) {
            if self.fits(&text) && !edges.contains(&text) {
                edges.push(text);
            }
        }
        edges
    }

    pub(super) fn random(&self, choices: &mut Choices) -> Option<String> {
        if self.in_format().is_some() {
            return None;
        }
        let length = choices.below(24);
        let text = match self.patterns.first() {
            Some(pattern) => pattern.sample(length, choices)?,
            None => (0..length.min(self.most))
                .map(|_| choices.one_of(ALPHABET))
                .collect(),
        };
        Some(self.padded(text)).filter(|text| self.fits(text))
    }

    pub(super) fn breaking(&self) -> Vec<String> {
        let lengths = [self.least.checked_sub(1), self.most.checked_add(1)]
            .into_iter()
            .flatten();
        let mut texts = Vec::from_iter(
            lengths
                .filter(|length| *length <= MAX_LENGTH)
                .map(|length| "a".repeat(length)),
        );
        let is_refused = |text: &String| {
            self.patterns
                .iter()
                .any(|pattern| pattern.matches(text) == Some(false))
        };
        texts.extend(["", "é !"].map(String::from).into_iter().filter(is_refused));
        if self
            .format
            .is_some_and(|format| !formats::samples(format).is_empty())
        {
            texts.push(self.padded("(no such format".into()));
        }
        texts
    }
}
