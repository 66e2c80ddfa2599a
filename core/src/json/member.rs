//! Finds one member of an object, and keeps none of the others.

use super::decode::Text;
use core::fmt;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

/// The member `key`, if `json` is an object that has it; the last one, if it has it twice.
pub(crate) fn member<'a>(json: &'a str, key: &str) -> Option<&'a RawValue> {
    serde_json::Deserializer::from_str(json)
        .deserialize_map(Find(key))
        .ok()?
}

struct Find<'k>(&'k str);

impl<'de> Visitor<'de> for Find<'_> {
    type Value = Option<&'de RawValue>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut found = None;
        while let Some(key) = map.next_key_seed(Text)? {
            let value = map.next_value()?;
            if key == self.0 {
                found = Some(value);
            }
        }
        Ok(found)
    }
}
