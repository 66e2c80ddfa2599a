//! What can fail in making and reading a [`Json`]. An [`Error`] may hold one, so the type itself
//! lies below both.

use crate::error::{Error, Result};
use crate::json::{Json, member, repair};
use crate::prelude::*;
use crate::text::{excerpt, reason};
use core::str::FromStr;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Names the last key before the place of `error`, since a line and a column mean little in a server's JSON.
fn whereabouts(json: &str, error: &serde_json::Error) -> String {
    let lines_before = json
        .split_inclusive('\n')
        .take(error.line().saturating_sub(1));
    let offset = lines_before.map(str::len).sum::<usize>() + error.column();
    let key = || json.get(..offset)?.rsplit_once("\":")?.0.rsplit('"').next();
    // For a missing, unknown or repeated field, serde's own message has the name.
    match key().filter(|_| !reason(error).contains(" field `")) {
        Some(key) => format!(", near the key `{}`", excerpt(key)),
        None => String::new(),
    }
}

impl Json {
    /// Serialises `value`.
    pub fn new(value: impl Serialize) -> Result<Self> {
        serde_json::value::to_raw_value(&value)
            .map(Self::from_raw)
            .map_err(|error| Error::input(reason(&error)))
    }

    /// Decodes the value as a `T`, such as a struct of the caller's or a `serde_json::Value`.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_str(self.as_str())
            .or_else(|error| {
                repair::mend(self.as_str())
                    .map_or(Err(error), |(text, _)| serde_json::from_str(&text))
            })
            .map_err(|error| {
                Error::data(format!(
                    "the JSON does not have the expected shape: {}{}",
                    reason(&error),
                    whereabouts(self.as_str(), &error)
                ))
            })
    }

    /// The member `key`, if this is an object that has it.
    pub fn get(&self, key: &str) -> Option<Self> {
        let find = |json: &str| member(json, key).map(Self::from);
        find(self.as_str()).or_else(|| find(&repair::mend(self.as_str())?.0))
    }
}

impl FromStr for Json {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        serde_json::from_str(text).map_err(|error| Error::input(format!("not JSON: {error}")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use alloc::collections::BTreeMap;

    #[test]
    fn a_mismatch_names_the_key() {
        for text in [
            r#"{"a":[1],"year":[2,"x"],"z":[]}"#,
            "{\n \"a\": [],\n \"year\": {}\n}",
        ] {
            let json: Json = text.parse().unwrap();
            let error = json.parse::<BTreeMap<String, Vec<u32>>>().unwrap_err();
            assert!(
                error.to_string().ends_with("near the key `year`"),
                "{error}"
            );
        }
        let error = Json::of(&"é").parse::<u32>().unwrap_err();
        assert!(error.to_string().ends_with("expected u32"), "{error}");
    }
}
