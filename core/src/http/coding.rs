//! Undoes a body's `Content-Encoding` (RFC 9110, 8.4), piece by piece.
//!
//! The header alone does not say whether there is anything to undo: a browser's `fetch` decodes a
//! body and leaves the header on it. So a body that begins as text is taken as it is.

use crate::error::{Error, Result};
use crate::prelude::*;
use crate::text::excerpt;
use core::mem;
use flate2::write::{DeflateDecoder, MultiGzDecoder, ZlibDecoder};
use http::HeaderMap;
use http::header::CONTENT_ENCODING;
use std::io::{self, Write};

/// So many bytes tell text from what is compressed.
const SAMPLE_BYTES: usize = 16;
/// Deflate expands by 1,032 at most, so one step gives about 1 MiB at most.
const STEP_BYTES: usize = 1024;

pub(super) struct Coding {
    name: String,
    state: State,
}

enum State {
    Sampling(Vec<u8>),
    Plain,
    Gzip(MultiGzDecoder<Vec<u8>>),
    Zlib(ZlibDecoder<Vec<u8>>),
    Deflate(DeflateDecoder<Vec<u8>>),
}

/// The codings that a response declares, unless it declares none.
pub(super) fn declared(headers: &HeaderMap) -> Option<String> {
    if !headers.contains_key(CONTENT_ENCODING) {
        return None;
    }
    let values = headers
        .get_all(CONTENT_ENCODING)
        .iter()
        .filter_map(|value| value.to_str().ok());
    let names = values.flat_map(|value| value.split(',')).map(str::trim);
    let names: Vec<_> = names
        .filter(|name| !name.is_empty() && !name.eq_ignore_ascii_case("identity"))
        .collect();
    (!names.is_empty()).then(|| excerpt(names.join(", ").to_ascii_lowercase()))
}

impl Coding {
    pub(super) fn of(headers: &HeaderMap) -> Option<Box<Self>> {
        let state = State::Sampling(Vec::new());
        declared(headers).map(|name| Box::new(Self { name, state }))
    }

    /// Takes some of `input`, and adds what that gives to `output`, also if it then fails.
    pub(super) fn decode(&mut self, input: &mut &[u8], output: &mut Vec<u8>) -> Result<()> {
        let room = match &self.state {
            State::Sampling(sample) => SAMPLE_BYTES - sample.len(),
            _ => STEP_BYTES,
        };
        let piece = input.split_off(..room.min(input.len())).unwrap_or_default();
        let State::Sampling(sample) = &mut self.state else {
            return self.write(piece, output);
        };
        sample.extend_from_slice(piece);
        match sample.len() {
            SAMPLE_BYTES => self.decide(output),
            _ => Ok(()),
        }
    }

    /// Takes the end of the body.
    pub(super) fn finish(&mut self, output: &mut Vec<u8>) -> Result<()> {
        self.decide(output)?;
        match &mut self.state {
            // This checks its sum and its length.
            State::Gzip(decoder) => decoder.try_finish().map_err(|error| self.corrupt(&error)),
            _ => Ok(()),
        }
    }

    fn decide(&mut self, output: &mut Vec<u8>) -> Result<()> {
        let State::Sampling(sample) = &mut self.state else {
            return Ok(());
        };
        let sample = mem::take(sample);
        self.state = match (&*self.name, &sample[..]) {
            _ if is_text(&sample) => State::Plain,
            ("gzip" | "x-gzip", _) => State::Gzip(MultiGzDecoder::new(Vec::new())),
            ("deflate", &[method, flags, ..])
                if method & 0xf == 8 && u16::from_be_bytes([method, flags]) % 31 == 0 =>
            {
                State::Zlib(ZlibDecoder::new(Vec::new()))
            }
            // RFC 9110, 8.4.1.2: some servers leave zlib's wrapper out.
            ("deflate", _) => State::Deflate(DeflateDecoder::new(Vec::new())),
            (name, _) => {
                let why = format!(
                    "the body has the Content-Encoding `{name}`; only gzip and deflate are decoded"
                );
                return Err(Error::protocol(why));
            }
        };
        self.write(&sample, output)
    }

    fn write(&mut self, piece: &[u8], output: &mut Vec<u8>) -> Result<()> {
        // The flush is what lets an event through before the next piece has come.
        let push = |decoder: &mut dyn Write| decoder.write_all(piece).and(decoder.flush());
        let (written, decoded) = match &mut self.state {
            State::Gzip(decoder) => (push(decoder), decoder.get_mut()),
            State::Zlib(decoder) => (push(decoder), decoder.get_mut()),
            State::Deflate(decoder) => (push(decoder), decoder.get_mut()),
            State::Plain | State::Sampling(_) => (Ok(()), &mut piece.to_vec()),
        };
        output.append(decoded);
        written.map_err(|error| self.corrupt(&error))
    }

    fn corrupt(&self, error: &io::Error) -> Error {
        Error::protocol(format!("the body is not valid {}: {error}", self.name))
    }
}

fn is_text(sample: &[u8]) -> bool {
    // The sample may end inside a character.
    let is_utf8 = str::from_utf8(sample).map_or_else(|error| error.error_len().is_none(), |_| true);
    is_utf8
        && sample
            .iter()
            .all(|byte| !byte.is_ascii_control() || byte.is_ascii_whitespace())
}

#[cfg(test)]
mod tests {
    use super::*;
    use flate2::Compression;
    use flate2::write::{DeflateEncoder, GzEncoder, ZlibEncoder};

    const TEXT: &[u8] = br#"{"jsonrpc":"2.0","id":1,"result":{}}"#;

    fn coding(name: &str) -> Box<Coding> {
        Coding::of(&HeaderMap::from_iter([(
            CONTENT_ENCODING,
            name.parse().unwrap(),
        )]))
        .unwrap()
    }

    fn decode(name: &str, body: &[u8], split: usize) -> Result<Vec<u8>> {
        let (mut coding, mut output) = (coding(name), Vec::new());
        for mut piece in body.chunks(split) {
            while !piece.is_empty() {
                coding.decode(&mut piece, &mut output)?;
            }
        }
        coding.finish(&mut output).map(|()| output)
    }

    fn gzip(text: &[u8]) -> Vec<u8> {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::best());
        encoder
            .write_all(text)
            .and_then(|()| encoder.finish())
            .unwrap()
    }

    #[test]
    fn gzip_and_both_kinds_of_deflate_are_decoded_however_they_are_split() {
        let mut zlib = ZlibEncoder::new(Vec::new(), Compression::best());
        let mut bare = DeflateEncoder::new(Vec::new(), Compression::best());
        let bodies = [
            ("GZip", gzip(TEXT)),
            (
                "identity, x-gzip",
                [gzip(&TEXT[..9]), gzip(&TEXT[9..])].concat(),
            ),
            (
                "deflate",
                zlib.write_all(TEXT).and_then(|()| zlib.finish()).unwrap(),
            ),
            (
                "deflate",
                bare.write_all(TEXT).and_then(|()| bare.finish()).unwrap(),
            ),
        ];
        for (name, body) in bodies {
            for split in [1, 7, usize::MAX] {
                assert_eq!(
                    decode(name, &body, split).unwrap(),
                    TEXT,
                    "{name} by {split}"
                );
            }
        }
    }

    #[test]
    fn what_the_host_has_decoded_already_is_left_alone() {
        for name in ["gzip", "deflate", "br"] {
            for text in [TEXT, b"", b"no", "data: \"añadió más\"\n\n".as_bytes()] {
                assert_eq!(decode(name, text, 3).unwrap(), text);
            }
        }
    }

    #[test]
    fn an_unknown_coding_is_named_and_a_wrong_sum_is_noticed() {
        let error = decode("zstd", b"\x28\xb5\x2f\xfd\x00", 9).unwrap_err();
        assert!(error.to_string().contains("`zstd`"), "{error}");
        let mut body = gzip(TEXT);
        *body.iter_mut().nth_back(5).unwrap() ^= 1;
        assert!(
            decode("gzip", &body, 9)
                .unwrap_err()
                .to_string()
                .contains("not valid gzip")
        );
    }

    #[test]
    fn one_step_gives_only_so_much() {
        let (body, mut coding) = (gzip(&vec![0; 4 << 20]), coding("gzip"));
        let (mut input, mut total) = (&body[..], 0);
        while !input.is_empty() {
            let mut output = Vec::new();
            coding.decode(&mut input, &mut output).unwrap();
            assert!(output.len() < 1100 * STEP_BYTES);
            total += output.len();
        }
        assert_eq!(total, 4 << 20);
    }
}
