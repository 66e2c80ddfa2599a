//! Checks the headers that the host gives: for the client, from its source, or for one call.

use crate::error::{Error, Result};
use crate::prelude::*;
use crate::text::excerpt;
use crate::web::secret;
use http::header::{self, HeaderMap, HeaderName, HeaderValue};

/// The value is marked as sensitive, and no error has it.
pub(super) fn checked(name: &str, value: &str) -> Result<(HeaderName, HeaderValue)> {
    // A name that is wrong may be a whole header with its secret.
    let shown = excerpt(name.split([':', ' ', '=']).next().unwrap_or_default());
    let name = HeaderName::try_from(name).map_err(|_| {
        Error::input(format!(
            "the header name that begins with `{shown}` is invalid"
        ))
    })?;
    let reserved = [
        header::CONTENT_LENGTH,
        header::TRANSFER_ENCODING,
        header::EXPECT,
        header::ACCEPT_ENCODING,
    ];
    if reserved.contains(&name) {
        return Err(Error::input(format!("the header `{shown}` cannot be set")));
    }
    let value = secret(value.trim())
        .ok_or_else(|| Error::input(format!("the header `{shown}` has a control character")))?;
    Ok((name, value))
}

/// Of two with one name, the last counts.
pub(super) fn collect(pairs: &[(String, String)]) -> Result<HeaderMap> {
    /// Far below the size at which a `HeaderMap` panics.
    const MAX_HEADERS: usize = 1000;
    if pairs.len() > MAX_HEADERS {
        return Err(Error::input("there are over 1,000 headers"));
    }
    let mut headers = HeaderMap::new();
    for (name, value) in pairs {
        let (name, value) = checked(name, value)?;
        headers.insert(name, value);
    }
    Ok(headers)
}

/// Reads the answer to a `Chore::Headers`.
pub(super) fn from_json(json: &str) -> Result<HeaderMap> {
    let members: alloc::collections::BTreeMap<String, String> = serde_json::from_str(json)
        .map_err(|_| Error::input("they are not a JSON object of strings"))?;
    collect(&Vec::from_iter(members))
}
