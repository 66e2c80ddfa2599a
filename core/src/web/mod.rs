//! What the HTTP machine and the sign-in both build on.

mod chore;
pub(crate) mod url;

pub use chore::Chore;
pub(crate) use chore::{Outcome, Step};

use http::HeaderValue;

pub(crate) const AGENT: &str = concat!("sansmcp/", env!("CARGO_PKG_VERSION"));

/// A header value that `Debug` does not show.
pub(crate) fn secret(text: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::from_bytes(text.as_bytes()).ok()?;
    value.set_sensitive(true);
    Some(value)
}
