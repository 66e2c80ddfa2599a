//! What can fail in making and reading a [`Json`]. An [`Error`] may hold one, so the type itself
//! lies below both.

use crate::error::{Error, Result};
use crate::json::{Json, member, repair};
use crate::prelude::*;
use crate::text::reason;
use core::str::FromStr;
use serde::Serialize;
use serde::de::DeserializeOwned;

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
                    "the JSON does not have the expected shape: {}",
                    reason(&error)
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
