//! Mends text that real serialisers pass off as JSON.

use crate::prelude::*;

/// `text` as JSON that serde_json reads, with what was wrong; `None` if nothing that is known was.
pub(crate) fn mend(text: &str) -> Option<(String, &'static str)> {
    let bytes = text.as_bytes();
    let mut mended = String::new();
    let mut fault = None;
    let mut at = 0;
    let mut copied = 0;
    let mut in_string = false;
    while let Some(&byte) = bytes.get(at) {
        let rest = &bytes[at..];
        let (length, fix): (usize, Option<(Cow<'_, str>, _)>) = match (byte, in_string) {
            (b'"', _) => {
                in_string = !in_string;
                (1, None)
            }
            (b'\\', true) => match (code_unit(rest), rest.get(6..).and_then(code_unit)) {
                (Some(0xd800..0xdc00), Some(0xdc00..0xe000)) => (12, None),
                // JavaScript cuts strings between the halves of an emoji.
                (Some(0xd800..0xe000), _) => (
                    6,
                    Some(("\u{fffd}".into(), "half a surrogate pair; read as U+FFFD")),
                ),
                _ => (2, None),
            },
            (..0x20, true) => (
                1,
                Some((
                    format!("\\u{byte:04x}").into(),
                    "an unescaped control character; kept",
                )),
            ),
            // Python writes these for floats that JSON lacks.
            (b'N' | b'I' | b'-', false) => {
                match ["NaN", "Infinity", "-Infinity"]
                    .iter()
                    .find(|word| rest.starts_with(word.as_bytes()))
                {
                    Some(word) => (
                        word.len(),
                        Some(("null".into(), "NaN or Infinity; read as null")),
                    ),
                    None => (1, None),
                }
            }
            _ => (1, None),
        };
        if let Some((replacement, what)) = fix {
            mended.push_str(&text[copied..at]);
            mended.push_str(&replacement);
            copied = at + length;
            fault = Some(what);
        }
        at += length;
    }
    let fault = fault?;
    mended.push_str(&text[copied..]);
    Some((mended, fault))
}

/// Whether `json`, which is valid otherwise, has half a surrogate pair.
#[inline]
pub(crate) fn has_half_pair(json: &str) -> bool {
    let is_surrogate = |at: usize| matches!(code_unit(&json[at..]), Some(0xd800..0xe000));
    memchr::memchr_iter(b'\\', json.as_bytes()).any(is_surrogate) && mend(json).is_some()
}

/// The value of a `\uXXXX` escape at the start of `text`.
pub(crate) fn code_unit(text: impl AsRef<[u8]>) -> Option<u32> {
    let digits = text.as_ref().strip_prefix(b"\\u")?.get(..4)?;
    digits.iter().try_fold(0, |value, &digit| {
        Some(value * 16 + char::from(digit).to_digit(16)?)
    })
}
