//! Reads the answer of a token or a registration endpoint.

use super::guard::shown;
use super::host::Response;
use crate::error::{Error, ErrorKind, Result};
use crate::prelude::*;
use crate::secrets::Secrets;
use crate::text::excerpt;
use serde_json::Value;
use url::Url;

pub(super) struct Refusal {
    pub(super) error: Error,
    /// OAuth's `error`; empty if there was none.
    pub(super) code: String,
    pub(super) description: String,
    /// The status says success, and only a JSON object is missing.
    pub(super) is_bare_success: bool,
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self {
            error,
            code: String::new(),
            description: String::new(),
            is_bare_success: false,
        }
    }
}

/// The JSON of a successful response. `secrets` are blotted out of a refusal, which may quote them.
pub(super) fn read(
    endpoint: &Url,
    response: &Response,
    secrets: &[&str],
) -> Result<Value, Refusal> {
    let answer: Value = serde_json::from_slice(response.body()).unwrap_or_default();
    let code = answer["error"].as_str();
    if response.status().is_success() && code.is_none() && answer.is_object() {
        return Ok(answer);
    }
    let said = [code, answer["error_description"].as_str()]
        .into_iter()
        .flatten()
        .collect::<Vec<_>>()
        .join(": ");
    let said = Secrets::from_iter(secrets.iter().map(|secret| (*secret).into())).mask(&said);
    let said = if said.is_empty() {
        "and no OAuth response".into()
    } else {
        excerpt(said)
    };
    let kind = if matches!(response.status().as_u16(), 429 | 500..) {
        ErrorKind::Transport
    } else {
        ErrorKind::Unauthorized
    };
    let error = Error::new(
        kind,
        format!(
            "{} answered HTTP {}, {said}",
            shown(endpoint),
            response.status()
        ),
    );
    Err(Refusal {
        error,
        is_bare_success: response.status().is_success() && code.is_none(),
        code: code.unwrap_or_default().into(),
        description: answer["error_description"]
            .as_str()
            .unwrap_or_default()
            .into(),
    })
}
