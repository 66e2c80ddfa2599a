//! Masks secrets in all that goes to stderr.

use crate::sync::lock;
pub use sansmcp::machine::internal::sounds_secret;
use std::sync::Mutex;

const MASK: &str = "***";
/// Shorter values are too likely to be part of something else.
const SHORTEST: usize = 4;

static KNOWN: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// Masks `value` wherever it shows from now on; of `Bearer x`, also the `x` alone.
pub fn remember(value: &str) {
    let mut known = lock(&KNOWN);
    for secret in [
        value.trim(),
        value.split_whitespace().last().unwrap_or_default(),
    ] {
        if secret.len() >= SHORTEST && !known.iter().any(|old| old == secret) {
            let quoted = serde_json::Value::from(secret).to_string();
            known.extend([secret.into(), quoted[1..quoted.len() - 1].into()]);
        }
    }
    known.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
}

pub fn known() -> Vec<String> {
    lock(&KNOWN).clone()
}

/// Masks the values that are known, and those of JSON members that sound secret.
pub fn mask(text: &str) -> String {
    let known = lock(&KNOWN);
    let text = known
        .iter()
        .fold(text.to_owned(), |text, secret| text.replace(secret, MASK));
    let (mut masked, mut rest) = (String::new(), &*text);
    while let Some((before, after)) = rest.split_once("\":") {
        let name = before.rsplit('"').next().unwrap_or_default();
        masked.extend([before, "\":"]);
        rest = after;
        let mut values = serde_json::Deserializer::from_str(after).into_iter::<String>();
        if sounds_secret(name)
            && after.trim_start().starts_with('"')
            && matches!(values.next(), Some(Ok(_)))
        {
            masked.extend(["\"", MASK, "\""]);
            rest = &after[values.byte_offset()..];
        }
    }
    masked + rest
}
