//! A frame that is nearly all one string, such as a file or an image, becomes that string without a copy.

use super::depth::end_of_string;
use super::repair::code_unit;
use crate::prelude::*;
use core::ops::Range;
use memchr::memchr;

/// The contents of the string that is all but a sixteenth of `json`, if there is one and it is sound.
pub(crate) fn dominant_string(json: &[u8]) -> Option<Range<usize>> {
    let (rest, mut end) = (json.len() / 16, 0);
    while end < rest {
        let start = end + memchr(b'"', &json[end..])? + 1;
        end = end_of_string(json, start);
        if end - start > json.len() - rest {
            return Some(start..end - 1).filter(|contents| is_sound(&json[contents.clone()]));
        }
    }
    None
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

fn is_sound(mut contents: &[u8]) -> bool {
    // Without a branch for each byte, the compiler looks at many at once.
    let has_control = |bytes: &[u8]| {
        bytes
            .iter()
            .fold(false, |found, byte| found | (*byte < b' '))
    };
    if contents.chunks(4096).any(has_control) || str::from_utf8(contents).is_err() {
        return false;
    }
    while let Some(at) = memchr(b'\\', contents) {
        let Some((_, length)) = escape(&contents[at..]) else {
            return false;
        };
        contents = &contents[at + length..];
    }
    true
}

/// The string whose sound `contents` are in `json`. A character is never longer than its escape, so there is room.
pub(crate) fn into_string(mut json: Vec<u8>, contents: Range<usize>) -> String {
    json.truncate(contents.end);
    let (mut read, mut written) = (contents.start, 0);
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
    json.shrink_to_fit();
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
                let json = format!(r#"{{"a\"":"b","c":{quoted}}}"#).into_bytes();
                let ours = dominant_string(&json).map(|contents| into_string(json, contents));
                assert_eq!(ours, serde_json::from_str(&quoted).ok(), "{one} {other}");
            }
        }
    }
}
