//! Respells what ECMA-262 allows in a pattern and the validator's engine refuses or misreads.
//!
//! JSON Schema's patterns are those of ECMA-262 (core, section 6.4). An engine for that dialect
//! itself backtracks without a bound, and so cannot be given a server's patterns.

use crate::json::repair::code_unit;
use crate::prelude::*;
#[cfg(feature = "validate")]
use {core::mem, serde_json::Value};

/// Respells every pattern in `schema`.
#[cfg(feature = "validate")]
pub(super) fn respell_all(schema: &mut Value) {
    let Value::Object(keywords) = schema else {
        return schema
            .as_array_mut()
            .into_iter()
            .flatten()
            .for_each(respell_all);
    };
    for (keyword, argument) in keywords {
        match (&**keyword, argument) {
            ("pattern", Value::String(pattern)) => *pattern = respell(pattern),
            ("patternProperties", Value::Object(named)) => {
                named.values_mut().for_each(respell_all);
                let respelt = |(pattern, schema): (String, Value)| (respell(&pattern), schema);
                *named = mem::take(named).into_iter().map(respelt).collect();
            }
            ("properties" | "dependentSchemas" | "$defs" | "definitions", Value::Object(named)) => {
                named.values_mut().for_each(respell_all);
            }
            // These hold data, in which the word means nothing.
            ("const" | "default" | "enum" | "examples", _) => {}
            (_, argument) => respell_all(argument),
        }
    }
}

pub(super) fn respell(pattern: &str) -> String {
    let mut spelt = String::new();
    let mut rest = pattern;
    let mut in_class = false;
    let mut after_class_escape = false;
    while !rest.is_empty() {
        let atom = &rest[..atom_length(rest, in_class)];
        rest = &rest[atom.len()..];
        match (atom, in_class) {
            ("[^]", false) => spelt.push_str(r"[\s\S]"),
            ("[]", false) => spelt.push_str(r"[^\s\S]"),
            // To the engine these are word boundaries.
            (r"\<" | r"\>", _) => spelt.push_str(&atom[1..]),
            // Annex B.1.2: a brace that begins no count, and a dash that makes no range.
            ("{" | "}", false) => spelt.extend([r"\", atom]),
            ("-", true) if after_class_escape || is_class_escape(rest) => spelt.push_str(r"\-"),
            _ => match (code_unit(atom), atom.get(6..).and_then(code_unit)) {
                (Some(high), Some(low)) => {
                    let character = 0x10000 + ((high - 0xd800) << 10) + (low - 0xdc00);
                    spelt.push_str(&format!(r"\u{{{character:x}}}"));
                }
                // No text has half a pair. As the end of a range it is the nearest character.
                (Some(0xd800..0xe000), None) if spelt.ends_with('-') => spelt.push_str(r"\uE000"),
                (Some(0xd800..0xe000), None) => spelt.push_str(r"\uD7FF"),
                _ => spelt.push_str(atom),
            },
        }
        in_class = atom == "[" || (in_class && atom != "]");
        after_class_escape = is_class_escape(atom);
    }
    spelt
}

/// The length of the escape, empty class, count or character that `rest` begins with.
fn atom_length(rest: &str, in_class: bool) -> usize {
    let mut characters = rest.chars().map(char::len_utf8);
    let first = characters.next().unwrap_or(0);
    // The length up to the closing brace, if only what `allowed` takes stands before it.
    let braced = |from: usize, allowed: fn(&u8) -> bool| {
        let end = from + rest.bytes().skip(from).take_while(allowed).count();
        rest[end..].starts_with('}').then_some(end + 1)
    };
    match rest.as_bytes() {
        [b'\\', b'p' | b'P' | b'u', b'{', ..] => braced(3, |byte| {
            byte.is_ascii_alphanumeric() || b"_=".contains(byte)
        })
        .unwrap_or(2),
        [b'\\', ..] => match (code_unit(rest), rest.get(6..).and_then(code_unit)) {
            (Some(0xd800..0xdc00), Some(0xdc00..0xe000)) => 12,
            (Some(_), _) => 6,
            _ => 1 + characters.next().unwrap_or(0),
        },
        _ if in_class => first,
        [b'[', b'^', b']', ..] => 3,
        [b'[', b']', ..] => 2,
        [b'{', b'0'..=b'9', ..] => {
            braced(1, |byte| matches!(byte, b'0'..=b'9' | b',')).unwrap_or(1)
        }
        _ => first,
    }
}

fn is_class_escape(text: &str) -> bool {
    matches!(text.as_bytes(), [b'\\', letter, ..] if b"dDsSwWpP".contains(letter))
}
