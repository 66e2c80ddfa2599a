use super::Json;
use crate::error::{Error, Result, excerpt};
use crate::prelude::*;
use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use core::fmt;

open_enum! {
    /// Who speaks, or who something is meant for.
    pub enum Role {
        /// The person.
        User = "user",
        /// The model.
        Assistant = "assistant",
    }

    /// Whether a result is final.
    pub enum ResultType {
        /// It is the answer.
        Complete = "complete",
        /// The server needs answers first.
        InputRequired = "input_required",
        /// The work goes on as a task.
        Task = "task",
    }

    /// Who may share a cached result.
    pub enum CacheScope {
        /// Only callers with the same credentials.
        Private = "private",
        /// Everyone.
        Public = "public",
    }

    /// The background that an icon is drawn for.
    pub enum IconTheme {
        /// A light one.
        Light = "light",
        /// A dark one.
        Dark = "dark",
    }
}

record! {
    /// A picture for a server, tool, resource or prompt.
    pub struct Icon {
        /// A URL or a `data:` URI. It comes from the server: check it before fetching it.
        Required "src" src: String,
        /// The picture's media type.
        Optional "mimeType" mime_type: Option<String>,
        /// Sizes such as `48x48`, or `any`.
        Optional "sizes" sizes: Vec<String>,
        /// The background that it is drawn for.
        Optional "theme" theme: Option<IconTheme>,
    }

    /// Hints on how to use a piece of content.
    pub struct Annotations {
        /// Who it is meant for.
        Optional "audience" audience: Vec<Role>,
        /// How much it matters, from 0 to 1.
        Optional "priority" priority: Option<f64>,
        /// When it last changed, in ISO 8601.
        Optional "lastModified" last_modified: Option<String>,
    }

    /// A JSON-RPC error.
    pub struct RpcError {
        /// The kind of error; see the constants.
        Required "code" code: i64,
        /// What went wrong.
        Expected "message" message: String,
        /// Details, in a shape that depends on the code.
        Nullable "data" data: Option<Json>,
    }
}

impl RpcError {
    /// The message was not JSON.
    pub const PARSE_ERROR: i64 = -32700;
    /// The message was not a valid request.
    pub const INVALID_REQUEST: i64 = -32600;
    /// The receiver has no such method.
    pub const METHOD_NOT_FOUND: i64 = -32601;
    /// The parameters are wrong, or name something that does not exist.
    pub const INVALID_PARAMS: i64 = -32602;
    /// The receiver failed.
    pub const INTERNAL_ERROR: i64 = -32603;
    /// There is no such resource, up to 2025-11-25.
    pub const RESOURCE_NOT_FOUND: i64 = -32002;
    /// The HTTP headers do not match the request.
    pub const HEADER_MISMATCH: i64 = -32020;
    /// The request needs a capability that the client did not declare.
    pub const MISSING_CLIENT_CAPABILITY: i64 = -32021;
    /// The server does not speak the revision that the request named.
    pub const UNSUPPORTED_PROTOCOL_VERSION: i64 = -32022;

    /// An error without data.
    pub fn new(code: i64, message: impl Into<String>) -> Self {
        Self {
            code,
            message: message.into(),
            ..Self::default()
        }
    }
}

impl fmt::Display for RpcError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "error {}: {}", self.code, excerpt(&self.message))
    }
}

impl core::error::Error for RpcError {}

/// The first of `titles` that says something, or else `name`.
pub(crate) fn display_name<'a>(titles: &[Option<&'a String>], name: &'a str) -> &'a str {
    titles
        .iter()
        .flatten()
        .find(|title| !title.trim().is_empty())
        .map_or(name, |title| title)
}

pub(crate) const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

/// Decodes Base64, also as MIME encoders wrap it and as URL-safe ones spell it.
pub(crate) fn decode_base64(text: &str) -> Result<Vec<u8>> {
    let standard = |byte| match byte {
        b'-' => b'+',
        b'_' => b'/',
        _ => byte,
    };
    BASE64
        .decode(text)
        .or_else(|_| {
            BASE64.decode(
                text.bytes()
                    .filter(|b| !b.is_ascii_whitespace())
                    .map(standard)
                    .collect::<Vec<_>>(),
            )
        })
        .map_err(|error| Error::data(format!("the data is not Base64: {error}")))
}
