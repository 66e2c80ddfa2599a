//! Reads the outer object of a frame.

use super::id::RequestId;
use crate::json::decode::{OrNull, Text};
use crate::prelude::*;
use core::fmt;
use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

/// The members of a JSON-RPC message, with their values left raw.
#[derive(Default)]
pub(crate) struct Envelope<'a> {
    /// Whether it says `"jsonrpc": "2.0"`.
    pub(crate) tagged: bool,
    pub(crate) id: Option<&'a RawValue>,
    pub(crate) method: Option<Cow<'a, str>>,
    pub(crate) params: Option<&'a RawValue>,
    pub(crate) error: Option<&'a RawValue>,
    /// Null counts as a result.
    pub(crate) result: Option<&'a RawValue>,
}

impl<'a> Envelope<'a> {
    pub(crate) fn parse(frame: &'a str) -> serde_json::Result<Self> {
        let mut from = serde_json::Deserializer::from_str(frame);
        let envelope = from.deserialize_map(Members)?;
        from.end()?;
        Ok(envelope)
    }

    pub(crate) fn own_id(&self) -> Option<RequestId> {
        RequestId::parse(self.id?.get())
    }

    pub(crate) fn params(&self) -> &'a str {
        self.params.map_or("{}", RawValue::get)
    }
}

struct Members;

impl<'a> Visitor<'a> for Members {
    type Value = Envelope<'a>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON-RPC message")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<Envelope<'a>, A::Error> {
        let mut envelope = Envelope::default();
        while let Some(key) = map.next_key_seed(Text)? {
            match &*key {
                "jsonrpc" => envelope.tagged = map.next_value::<&RawValue>()?.get() == r#""2.0""#,
                "id" => envelope.id = map.next_value()?,
                "method" => envelope.method = map.next_value_seed(OrNull(Text))?,
                "params" => envelope.params = map.next_value()?,
                "error" => envelope.error = map.next_value()?,
                "result" => envelope.result = Some(map.next_value()?),
                _ => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        Ok(envelope)
    }
}
