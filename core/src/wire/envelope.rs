//! Reads the outer object of a frame, and its result in the same pass.

use super::scan;
use crate::model::decode::{OrNull, Text};
use crate::prelude::*;
use core::fmt;
use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

/// The members of a JSON-RPC message, other than a result that was decoded on the way.
#[derive(Default)]
pub(crate) struct Envelope<'a> {
    /// Whether it says `"jsonrpc": "2.0"`.
    pub(crate) tagged: bool,
    pub(crate) id: Option<&'a RawValue>,
    pub(crate) method: Option<Cow<'a, str>>,
    pub(crate) params: Option<&'a RawValue>,
    pub(crate) error: Option<&'a RawValue>,
    /// The result, if it was left raw. Null counts as a result.
    pub(crate) result: Option<&'a RawValue>,
}

/// Decodes a result into its final type, given the id of its request.
pub(crate) trait ResultReader {
    /// Reads the next value of `map` and returns true, or leaves it and returns false.
    fn read<'de, A: MapAccess<'de>>(&mut self, id: u64, map: &mut A) -> Result<bool, A::Error>;
}

impl ResultReader for () {
    fn read<'de, A: MapAccess<'de>>(&mut self, _: u64, _: &mut A) -> Result<bool, A::Error> {
        Ok(false)
    }
}

impl<'a> Envelope<'a> {
    #[inline]
    pub(crate) fn parse(frame: &'a str, results: &mut impl ResultReader) -> serde_json::Result<Self> {
        let mut from = serde_json::Deserializer::from_str(frame);
        let envelope = from.deserialize_map(Members { frame, results })?;
        from.end()?;
        Ok(envelope)
    }

    #[inline]
    pub(crate) fn own_id(&self) -> Option<u64> {
        scan::own_id(self.id?.get())
    }

    pub(crate) fn params(&self) -> &'a str {
        self.params.map_or("{}", RawValue::get)
    }
}

struct Members<'a, 'r, R> {
    frame: &'a str,
    results: &'r mut R,
}

impl<'a, R: ResultReader> Visitor<'a> for Members<'a, '_, R> {
    type Value = Envelope<'a>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON-RPC message")
    }

    #[inline]
    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<Envelope<'a>, A::Error> {
        let mut envelope = Envelope::default();
        while let Some(key) = map.next_key_seed(Text)? {
            match &*key {
                "jsonrpc" => envelope.tagged = map.next_value::<&RawValue>()?.get() == r#""2.0""#,
                "id" => envelope.id = map.next_value()?,
                "method" => envelope.method = map.next_value_seed(OrNull(Text))?,
                "params" => envelope.params = map.next_value()?,
                "error" => envelope.error = map.next_value()?,
                "result" => {
                    let id = envelope.own_id().or_else(|| scan::trailing_id(self.frame));
                    if !id.map_or(Ok(false), |id| self.results.read(id, &mut map))? {
                        envelope.result = Some(map.next_value()?);
                    }
                }
                _ => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        Ok(envelope)
    }
}
