use crate::error::{Error, Result};
use crate::prelude::*;
use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};

/// Declares a result: a record with the members that every result has. After `cacheable` it has
/// the cache hints too.
macro_rules! result {
    (cacheable $(#[$doc:meta])* pub struct $name:ident { $($members:tt)* }) => {
        result! {
            $(#[$doc])*
            pub struct $name {
                $($members)*
                /// For how many milliseconds the result stays fresh. Absent means 0.
                Optional "ttlMs" ttl_ms: Option<u64>,
                /// Who may share a cached copy. Absent means private.
                Optional "cacheScope" cache_scope: Option<$crate::model::CacheScope>,
            }
        }
    };
    ($(#[$doc:meta])* pub struct $name:ident { $($members:tt)* }) => {
        record! {
            $(#[$doc])*
            pub struct $name {
                $($members)*
                /// The kind of result, from 2026-07-28 on. Absent means complete.
                Optional "resultType" result_type: Option<$crate::model::ResultType>,
                /// Metadata for the protocol and its extensions.
                Optional "_meta" meta: Option<$crate::model::Json>,
            }
        }
    };
}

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
}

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
