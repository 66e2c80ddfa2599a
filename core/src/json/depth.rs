//! Measures the nesting of JSON text without parsing it.

use memchr::{memchr_iter, memchr2};

/// Whether arrays and objects nest deeper than `limit`.
///
/// serde_json checks the depth only of what it decodes, and schemas and structured content stay raw.
#[inline]
pub(crate) fn nests_deeper(json: &[u8], limit: usize) -> bool {
    json.len() > 2 * limit
        && memchr_iter(b'{', json).count() + memchr_iter(b'[', json).count() > limit
        && measures_deeper(json, limit)
}

fn measures_deeper(json: &[u8], limit: usize) -> bool {
    let mut at = 0;
    let mut depth = 0_usize;
    while let Some(byte) = json.get(at) {
        at += 1;
        match byte {
            b'"' => at = end_of_string(json, at),
            b'{' | b'[' if depth == limit => return true,
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    false
}

/// The position after the closing quote of the string whose contents begin at `at`.
#[inline]
pub(crate) fn end_of_string(json: &[u8], mut at: usize) -> usize {
    while let Some(found) = json.get(at..).and_then(|rest| memchr2(b'"', b'\\', rest)) {
        at += found + 1;
        if json[at - 1] == b'"' {
            return at;
        }
        at += 1;
    }
    json.len()
}
