//! Makes text that matches a schema's `pattern`.

use crate::choices::Choices;
use crate::prelude::*;
use crate::schema::pattern::respell;
use regex_lite::{Regex, RegexBuilder};
use regex_syntax::hir::{Class, Hir, HirKind};

const MAX_PATTERN_BYTES: usize = 2000;
/// The parts that one sample may have. Repetitions multiply.
const MAX_PARTS: usize = 30_000;
/// What is taken from a class that has it, before the class's own ends.
const PREFERRED: [char; 10] = ['a', '1', 'Z', '0', '9', '-', '_', ' ', 'é', '😀'];
const LOOKAROUNDS: [&str; 4] = ["(?=", "(?!", "(?<=", "(?<!"];

pub(super) struct Pattern {
    /// Without its lookarounds.
    syntax: Option<Hir>,
    /// `None` if it has Unicode classes, or is too large.
    regex: Option<Regex>,
    /// The lookaheads at its start, each with whether it must match. Others are not checked.
    lookaheads: Vec<(Regex, bool)>,
    /// Its samples, which are all that is known to match where there is no `regex`.
    samples: core::cell::RefCell<Vec<String>>,
}

fn compile(pattern: &str) -> Option<Regex> {
    RegexBuilder::new(pattern).size_limit(1 << 17).build().ok()
}

/// The length of the group that `text` begins with.
fn group_length(text: &str) -> Option<usize> {
    let mut depth = 0_usize;
    let mut in_class = false;
    let mut is_escaped = false;
    for (at, character) in text.char_indices() {
        match character {
            _ if is_escaped => {}
            '[' => in_class = true,
            ']' => in_class = false,
            '(' if !in_class => depth += 1,
            ')' if !in_class && depth == 1 => return Some(at + 1),
            ')' if !in_class => depth = depth.checked_sub(1)?,
            _ => {}
        }
        is_escaped = character == '\\' && !is_escaped;
    }
    None
}

/// In ECMA-262 these classes are ASCII, and in the parser's dialect they are not.
fn with_ascii_classes(pattern: &str) -> String {
    let classes = [
        (r"\d", "[0-9]"),
        (r"\D", "[^0-9]"),
        (r"\w", "[0-9A-Za-z_]"),
        (r"\W", "[^0-9A-Za-z_]"),
    ];
    let spell = |part: &str| {
        classes
            .iter()
            .fold(String::from(part), |part, (short, long)| {
                part.replace(short, long)
            })
    };
    Vec::from_iter(pattern.split(r"\\").map(spell)).join(r"\\")
}

impl Pattern {
    pub(super) fn new(pattern: &str) -> Self {
        let mut rest = match pattern.len() <= MAX_PATTERN_BYTES {
            true => respell(pattern),
            false => "(".into(),
        };
        let mut lookaheads = Vec::new();
        while let Some(start) = LOOKAROUNDS.iter().filter_map(|mark| rest.find(mark)).min()
            && let Some(length) = group_length(&rest[start..])
        {
            let group = String::from_iter(rest.drain(start..start + length));
            if &rest[..start] == "^" && !group.starts_with("(?<") {
                let ahead = compile(&format!("^(?:{}", &group[3..]));
                lookaheads.extend(ahead.map(|ahead| (ahead, group.starts_with("(?="))));
            }
        }
        Self {
            syntax: regex_syntax::parse(&with_ascii_classes(&rest)).ok(),
            regex: compile(&rest),
            lookaheads,
            samples: Default::default(),
        }
    }

    /// `None` if that cannot be told.
    pub(super) fn matches(&self, text: &str) -> Option<bool> {
        if self
            .lookaheads
            .iter()
            .any(|(ahead, must_match)| ahead.is_match(text) != *must_match)
        {
            return Some(false);
        }
        match (&self.regex, &self.syntax) {
            (Some(regex), _) => Some(regex.is_match(text)),
            (None, Some(_)) => self
                .samples
                .borrow()
                .iter()
                .any(|sample| sample == text)
                .then_some(true),
            // Nothing is known of it, and a value is better than none.
            (None, None) => Some(true),
        }
    }

    /// Each repetition is as near to `repeats` as it may be.
    pub(super) fn sample(&self, repeats: usize, choices: &mut Choices) -> Option<String> {
        let mut sample = Sample {
            text: String::new(),
            parts: 0,
            repeats,
            choices,
        };
        sample.write(self.syntax.as_ref()?)?;
        self.samples.borrow_mut().push(sample.text.clone());
        Some(sample.text)
    }
}

struct Sample<'c> {
    text: String,
    parts: usize,
    repeats: usize,
    choices: &'c mut Choices,
}

impl Sample<'_> {
    fn write(&mut self, syntax: &Hir) -> Option<()> {
        self.parts += 1;
        (self.parts <= MAX_PARTS).then_some(())?;
        match syntax.kind() {
            HirKind::Empty | HirKind::Look(_) => {}
            HirKind::Literal(literal) => {
                self.parts += literal.0.len();
                self.text += str::from_utf8(&literal.0).ok()?;
            }
            HirKind::Class(class) => {
                let character = *self.choices.pick(&members(class))?;
                self.text.push(character);
            }
            HirKind::Repetition(repetition) => {
                let most = repetition.max.map_or(usize::MAX, |most| most as usize);
                let count = self.repeats.min(most).max(repetition.min as usize);
                (0..count).try_for_each(|_| self.write(&repetition.sub))?;
            }
            HirKind::Capture(group) => self.write(&group.sub)?,
            HirKind::Concat(parts) => parts.iter().try_for_each(|part| self.write(part))?,
            HirKind::Alternation(branches) => {
                let branch = self.choices.pick(branches)?;
                self.write(branch)?;
            }
        }
        Some(())
    }
}

/// Some characters of a class.
fn members(class: &Class) -> Vec<char> {
    let Class::Unicode(class) = class else {
        return Vec::new();
    };
    let ranges = class.ranges();
    let has = |character: &char| {
        let place = ranges.partition_point(|range| range.end() < *character);
        ranges
            .get(place)
            .is_some_and(|range| range.start() <= *character)
    };
    let ends = ranges
        .iter()
        .take(4)
        .flat_map(|range| [range.start(), range.end()]);
    let mut members = Vec::from_iter(PREFERRED.into_iter().filter(has));
    let is_wanted = members.is_empty();
    members.extend(ends.filter(|end| is_wanted || end.is_alphanumeric()));
    members
}
