//! Writes frames. No frame has a line break in it.

use crate::error::{Error, Result};
use crate::model::RpcError;
use crate::prelude::*;
use crate::text::reason;
use serde::Serialize;

static NEEDS_NO_ESCAPE: [bool; 256] = {
    let mut table = [true; 256];
    let mut byte = 0;
    while byte < b' ' as usize {
        (table[byte], byte) = (false, byte + 1);
    }
    (table[b'"' as usize], table[b'\\' as usize]) = (false, false);
    table
};

/// A frame being written, from text that is already JSON.
pub(crate) struct Frame(Vec<u8>);

impl Frame {
    /// Opens a request, up to the opening brace of its parameters. `room` is a guess at their size.
    #[inline]
    pub(crate) fn request(id: u64, method: &str, room: usize) -> Self {
        Self::request_in(Vec::new(), id, method, room)
    }

    /// The same in `buffer`, which is empty and may have capacity.
    #[inline]
    pub(crate) fn request_in(mut buffer: Vec<u8>, id: u64, method: &str, room: usize) -> Self {
        buffer.reserve_exact(96 + method.len() + room);
        let mut frame = Self(buffer);
        frame
            .raw(br#"{"jsonrpc":"2.0","id":"#)
            .number(id)
            .raw(br#","method":"#)
            .string(method)
            .raw(br#","params":{"#);
        frame
    }

    #[inline]
    pub(crate) fn raw(&mut self, json: &[u8]) -> &mut Self {
        self.0.extend(json);
        self
    }

    #[inline]
    fn byte(&mut self, byte: u8) -> &mut Self {
        self.0.push(byte);
        self
    }

    /// Writes a comma, unless the object has just been opened.
    #[inline]
    pub(crate) fn comma(&mut self) -> &mut Self {
        if self.0.last() != Some(&b'{') {
            self.0.push(b',');
        }
        self
    }

    /// Starts the member `name`, which needs no escapes.
    #[inline(always)]
    pub(crate) fn key(&mut self, name: &str) -> &mut Self {
        self.comma()
            .byte(b'"')
            .raw(name.as_bytes())
            .byte(b'"')
            .byte(b':')
    }

    /// Adds the members of the serialised object `object` to the open one.
    #[inline]
    pub(crate) fn members(&mut self, object: &[u8]) -> &mut Self {
        match object {
            [b'{', members @ .., b'}'] if !members.trim_ascii_start().is_empty() => {
                self.comma().raw(members)
            }
            _ => self,
        }
    }

    #[inline]
    pub(crate) fn number(&mut self, number: u64) -> &mut Self {
        self.raw(itoa::Buffer::new().format(number).as_bytes())
    }

    #[inline]
    pub(crate) fn string(&mut self, text: &str) -> &mut Self {
        if text.bytes().all(|byte| NEEDS_NO_ESCAPE[usize::from(byte)]) {
            self.byte(b'"').raw(text.as_bytes()).byte(b'"')
        } else {
            self.raw(&json(&text))
        }
    }

    /// Closes the parameters and the request.
    #[inline]
    pub(crate) fn finish(mut self) -> Vec<u8> {
        self.byte(b'}').byte(b'}');
        self.0
    }
}

/// Serialises a value of this crate's, which cannot fail.
pub(crate) fn json(value: &impl Serialize) -> Vec<u8> {
    one_line(serde_json::to_vec(value).unwrap_or_default())
}

/// Serialises the caller's `value`, which must be an object; null and `()` are the empty one.
#[inline]
pub(crate) fn object(value: &impl Serialize, what: &str) -> Result<Vec<u8>> {
    match serde_json::to_vec(value) {
        Ok(json) if json.starts_with(b"{") => Ok(one_line(json)),
        Ok(json) if json == b"null" => Ok(b"{}".into()),
        Ok(_) => Err(Error::input(format!("{what} must be a JSON object"))),
        Err(error) => Err(Error::input(format!(
            "cannot serialise {what}: {}",
            reason(&error)
        ))),
    }
}

/// Raw JSON brings its own line breaks along. In valid JSON they are only ever white space.
#[inline]
fn one_line(mut json: Vec<u8>) -> Vec<u8> {
    if memchr::memchr2(b'\n', b'\r', &json).is_some() {
        json.retain(|byte| !matches!(byte, b'\n' | b'\r'));
    }
    json
}

/// Serialises the parameters of a notification, or says what is wrong with them.
pub fn notification_params(params: &impl Serialize) -> Result<Vec<u8>> {
    object(params, "the parameters")
}

/// `params` is a serialised object.
pub(crate) fn notification(method: &str, params: &[u8]) -> Vec<u8> {
    let mut frame = Frame(br#"{"jsonrpc":"2.0","method":"#.into());
    frame.string(method).raw(br#","params":{"#).members(params);
    frame.finish()
}

/// `id` is JSON, as the request had it.
pub(crate) fn response(id: &str, outcome: Result<&[u8], &RpcError>) -> Vec<u8> {
    let mut frame = Frame(br#"{"jsonrpc":"2.0","id":"#.into());
    frame.raw(id.as_bytes());
    match outcome {
        Ok(result) => frame.key("result").raw(result),
        Err(error) => frame.key("error").raw(&json(error)),
    };
    frame.raw(b"}");
    frame.0
}
