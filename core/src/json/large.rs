//! A frame that is nearly all one string, such as a file or an image, becomes that string without a copy.

use super::repair::code_unit;
use crate::prelude::*;
use core::ops::Range;
use memchr::{memchr, memchr2};

/// What stands between the quotes of a sound string.
pub(crate) struct Contents {
    pub(crate) range: Range<usize>,
    has_escapes: bool,
}

/// The string that is all but a sixteenth of `json`, if there is one and it is sound.
pub(crate) fn dominant_string(json: &str) -> Option<Contents> {
    let (json, rest, mut at) = (json.as_bytes(), json.len() / 16, 0);
    while at < rest {
        let contents = contents_from(json, at + memchr(b'"', &json[at..])? + 1)?;
        if contents.range.len() > json.len() - rest {
            return Some(contents).filter(|contents| !has_control(&json[contents.range.clone()]));
        }
        at = contents.range.end + 1;
    }
    None
}

/// `None` if the string has no end, or a bad escape.
fn contents_from(json: &[u8], start: usize) -> Option<Contents> {
    let mut at = start;
    let mut has_escapes = false;
    loop {
        at += memchr2(b'"', b'\\', &json[at..])?;
        if json[at] == b'"' {
            let range = start..at;
            return Some(Contents { range, has_escapes });
        }
        at = at + escape(&json[at..])?.1;
        has_escapes = true;
    }
}

/// The character of the escape that `text` begins with, and the length of that.
fn escape(text: &[u8]) -> Option<(char, usize)> {
    let plain = match text.get(1)? {
        byte @ (b'"' | b'\\' | b'/') => char::from(*byte),
        b'b' => '\u{8}',
        b'f' => '\u{c}',
        b'n' => '\n',
        b'r' => '\r',
        b't' => '\t',
        _ => {
            let units = [code_unit(text), text.get(6..).and_then(code_unit)];
            let units = units
                .into_iter()
                .map_while(|unit| u16::try_from(unit?).ok());
            let character = char::decode_utf16(units).next()?.ok()?;
            return Some((character, 6 * character.len_utf16()));
        }
    };
    Some((plain, 2))
}

fn has_control(text: &[u8]) -> bool {
    // Without a branch for each byte, the compiler looks at many at once.
    let least = |bytes: &[u8]| bytes.iter().fold(u8::MAX, |least, byte| least.min(*byte));
    text.chunks(4096).any(|bytes| least(bytes) < b' ')
}

/// The string whose `contents` are in `json`.
pub(crate) fn into_string(mut json: String, contents: Contents) -> String {
    json.truncate(contents.range.end);
    if contents.has_escapes {
        json = unescaped(json.into_bytes(), contents.range.start);
    } else {
        json.drain(..contents.range.start);
    }
    json.shrink_to_fit();
    json
}

/// The text from `read` on. A character is never longer than its escape, so there is room.
fn unescaped(mut json: Vec<u8>, mut read: usize) -> String {
    let mut written = 0;
    loop {
        let plain = memchr(b'\\', &json[read..]).unwrap_or(json.len() - read);
        json.copy_within(read..read + plain, written);
        (read, written) = (read + plain, written + plain);
        let Some((character, length)) = escape(&json[read..]) else {
            break;
        };
        written += character.encode_utf8(&mut json[written..]).len();
        read += length;
    }
    json.truncate(written);
    String::from_utf8(json).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_reads_and_refuses_what_serde_json_does() {
        let pieces = [
            "a",
            "é",
            r"\n",
            r"\\",
            r#"\""#,
            r"\/\b\f\r\t",
            r"\u00e9",
            r"\u20AC",
            r"\ud83d",
            r"\ude00",
            r"\u12",
            r"\x",
            "\t",
            "u0041",
        ];
        for one in pieces {
            for other in pieces {
                let quoted = format!("\"{one}{other}{}{other}{one}\"", "x".repeat(400));
                let json = format!(r#"{{"a\"":"b","c":{quoted}}}"#);
                let ours = dominant_string(&json).map(|contents| into_string(json, contents));
                assert_eq!(ours, serde_json::from_str(&quoted).ok(), "{one} {other}");
            }
        }
    }
}
