//! Generous decoding that says what it forgave.
//!
//! A value is first read *quickly*: straight into its type, forgiving only nulls and missing
//! members. If that fails it is read again *carefully*: each member and list entry on its own, so
//! that a bad one can be mended or left out without costing its neighbours.
//!
//! Either way, two bytes of JSON can become a hundred of memory. So the entries of lists, and the
//! members that no type knows, are counted against a limit. What stays raw is one entry.

pub(crate) use super::notes::{MAX_ENTRIES, Notes, Unreadable};

use super::notes::{Place, Way};
use crate::prelude::*;
use core::fmt;
use core::marker::PhantomData;
use serde::de::{self, Deserialize, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

/// `Deserialize` with [`Notes`].
pub(crate) trait Decode: Sized {
    fn decode<'de, D: Deserializer<'de>>(from: D, notes: &mut Notes) -> Result<Self, D::Error>;

    /// The one sensible reading of JSON that `decode` refused, if there is one.
    fn coerce(_raw: &str, _notes: &mut Notes) -> Option<Self> {
        None
    }

    /// The value that is `text`, for a type that is written as a string.
    fn from_text(_text: &str) -> Option<Self> {
        None
    }

    /// What null stands for where the schema gives it a meaning.
    fn null() -> Option<Self> {
        None
    }
}

pub(crate) fn from_str<T: Decode>(text: &str, notes: &mut Notes) -> serde_json::Result<T> {
    let mut from = serde_json::Deserializer::from_str(text);
    let value = T::decode(&mut from, notes)?;
    from.end()?;
    Ok(value)
}

/// Reads `text` carefully. Gives the value with what was forgiven.
pub(crate) fn generously<T: Decode>(
    text: &str,
    max_entries: usize,
) -> Result<(T, Vec<String>), Unreadable> {
    generously_by(max_entries, |notes| from_str(text, notes))
}

/// The same for whatever `read` decodes.
pub(crate) fn generously_by<T>(
    max_entries: usize,
    read: impl FnOnce(&mut Notes) -> serde_json::Result<T>,
) -> Result<(T, Vec<String>), Unreadable> {
    let mut notes = Notes::careful(max_entries);
    match read(&mut notes) {
        Ok(value) => Ok((value, notes.found)),
        Err(error) => Err(notes.explain(error)),
    }
}

pub(crate) struct Seed<'n, T>(&'n mut Notes, PhantomData<T>);

impl<'n, T> Seed<'n, T> {
    pub(crate) fn new(notes: &'n mut Notes) -> Self {
        Self(notes, PhantomData)
    }
}

impl<'de, T: Decode> DeserializeSeed<'de> for Seed<'_, T> {
    type Value = T;

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<T, D::Error> {
        T::decode(from, self.0)
    }
}

fn read_in<T: Decode>(way: Way, raw: &str, notes: &mut Notes) -> serde_json::Result<Option<T>> {
    match way {
        Way::Decode => from_str(raw, notes).map(Some),
        Way::Coerce => Ok(T::coerce(raw, notes)),
    }
}

struct Field<'a, T>(&'a mut T);

impl<T: Decode> Place for Field<'_, T> {
    fn take(&mut self, raw: &str, notes: &mut Notes, way: Way) -> serde_json::Result<bool> {
        Ok(read_in(way, raw, notes)?
            .map(|value| *self.0 = value)
            .is_some())
    }
}

struct EndOf<'a, T>(&'a mut Vec<T>);

impl<T: Decode> Place for EndOf<'_, T> {
    fn take(&mut self, raw: &str, notes: &mut Notes, way: Way) -> serde_json::Result<bool> {
        Ok(read_in(way, raw, notes)?
            .map(|entry| self.0.push(entry))
            .is_some())
    }
}

/// Reads a value, or `None` for null.
pub(crate) struct OrNull<S>(pub(crate) S);

impl<'de, S: DeserializeSeed<'de>> DeserializeSeed<'de> for OrNull<S> {
    type Value = Option<S::Value>;

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<Self::Value, D::Error> {
        from.deserialize_option(self)
    }
}

impl<'de, S: DeserializeSeed<'de>> Visitor<'de> for OrNull<S> {
    type Value = Option<S::Value>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value or null")
    }

    fn visit_none<E>(self) -> Result<Self::Value, E> {
        Ok(None)
    }

    fn visit_some<D: Deserializer<'de>>(self, from: D) -> Result<Self::Value, D::Error> {
        self.0.deserialize(from).map(Some)
    }
}

/// Reads a string without copying it, unless it has escapes.
pub(crate) struct Text;

impl<'de> DeserializeSeed<'de> for Text {
    type Value = Cow<'de, str>;

    #[inline]
    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<Self::Value, D::Error> {
        from.deserialize_str(self)
    }
}

impl<'de> Visitor<'de> for Text {
    type Value = Cow<'de, str>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    #[inline]
    fn visit_borrowed_str<E>(self, text: &'de str) -> Result<Self::Value, E> {
        Ok(Cow::Borrowed(text))
    }

    fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
        Ok(Cow::Owned(text.into()))
    }
}

/// What the schema says of a member, and so what its absence or a bad value means.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Need {
    /// The object is useless without it.
    Required,
    /// The schema requires it, but its default is a sensible reading.
    Expected,
    Optional,
    /// Optional, and null is a value of its own.
    Nullable,
}

/// A member as the schema has it.
pub(crate) struct Member {
    /// The type that has it.
    pub(crate) owner: &'static str,
    pub(crate) name: &'static str,
    pub(crate) need: Need,
}

impl Member {
    /// Reads its value into `field`, and says whether it counts as present.
    #[inline(never)]
    pub(crate) fn read<'de, T: Decode, A: MapAccess<'de>>(
        &self,
        field: &mut T,
        map: &mut A,
        notes: &mut Notes,
    ) -> Result<bool, A::Error> {
        if notes.careful {
            if let Some(is_read) = self.salvage(map, notes, &mut Field(field))? {
                return Ok(is_read);
            }
        } else if let Some(value) = map.next_value_seed(OrNull(Seed::new(notes)))? {
            *field = value;
            return Ok(true);
        }
        let null = self.keeps_null(notes).then(T::null).flatten();
        Ok(null.map(|null| *field = null).is_some())
    }

    /// Gives `None` for null.
    #[inline(never)]
    fn salvage<'de, A: MapAccess<'de>>(
        &self,
        map: &mut A,
        notes: &mut Notes,
        place: &mut dyn Place,
    ) -> Result<Option<bool>, A::Error> {
        let Some(raw) = map.next_value::<Option<&RawValue>>()? else {
            return Ok(None);
        };
        let name = self.name;
        let droppable = matches!(self.need, Need::Optional | Need::Nullable);
        notes
            .salvage(format_args!(".{name}"), raw.get(), droppable, place)
            .map(Some)
            .map_err(|why| de::Error::custom(format_args!("`{name}`: {why}")))
    }

    /// Deals with its being null, and says whether that is a value.
    #[cold]
    fn keeps_null(&self, notes: &mut Notes) -> bool {
        let Self { owner, name, need } = self;
        if *need == Need::Optional {
            notes.note(format_args!("`{name}` of {owner} is null; read as absent"));
        }
        *need == Need::Nullable
    }

    /// Deals with its absence, where the schema requires it.
    #[cold]
    pub(crate) fn miss<E: de::Error>(&self, notes: &mut Notes) -> Result<(), E> {
        let Self { owner, name, need } = self;
        if *need == Need::Required {
            return Err(E::custom(format_args!("{owner} has no `{name}`")));
        }
        notes.note(format_args!("{owner} has no `{name}`; read as empty"));
        Ok(())
    }
}

impl<T: Decode> Decode for Option<T> {
    #[inline]
    fn decode<'de, D: Deserializer<'de>>(from: D, notes: &mut Notes) -> Result<Self, D::Error> {
        T::decode(from, notes).map(Some)
    }

    fn coerce(raw: &str, notes: &mut Notes) -> Option<Self> {
        // Where a number stands for optional text, such as a cursor, its digits are meant.
        T::coerce(raw, notes)
            .or_else(|| T::from_text(raw).filter(|_| raw.parse::<f64>().is_ok()))
            .map(Some)
    }

    fn null() -> Option<Self> {
        Some(T::null())
    }
}

/// For what is large and seldom there, so that the usual value is cheap to move.
impl<T: Decode> Decode for Box<T> {
    fn decode<'de, D: Deserializer<'de>>(from: D, notes: &mut Notes) -> Result<Self, D::Error> {
        T::decode(from, notes).map(Box::new)
    }

    fn coerce(raw: &str, notes: &mut Notes) -> Option<Self> {
        T::coerce(raw, notes).map(Box::new)
    }
}

impl<T: Decode> Decode for Vec<T> {
    #[inline]
    fn decode<'de, D: Deserializer<'de>>(from: D, notes: &mut Notes) -> Result<Self, D::Error> {
        from.deserialize_seq(Entries(notes, PhantomData))
    }

    fn coerce(raw: &str, notes: &mut Notes) -> Option<Self> {
        if raw == "{}" {
            return Some(Vec::new());
        }
        let only = from_str(raw, notes)
            .ok()
            .or_else(|| T::coerce(raw, notes))?;
        Some(vec![only])
    }
}

pub(crate) struct Entries<'n, T>(pub(crate) &'n mut Notes, pub(crate) PhantomData<T>);

impl<'de, T: Decode> Visitor<'de> for Entries<'_, T> {
    type Value = Vec<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Vec<T>, A::Error> {
        let notes = self.0;
        let mut entries = Vec::new();
        if notes.careful {
            salvage_entries(list, notes, &mut EndOf(&mut entries))?;
            return Ok(entries);
        }
        while let Some(entry) = list.next_element_seed(Seed::new(notes))? {
            entries.push(entry);
            notes.count_entry()?;
        }
        Ok(entries)
    }
}

#[inline(never)]
fn salvage_entries<'de, A: SeqAccess<'de>>(
    mut list: A,
    notes: &mut Notes,
    place: &mut dyn Place,
) -> Result<(), A::Error> {
    // Skimming is much quicker than salvaging, so a list that is too long is refused first.
    let mut raws = Vec::new();
    while let Some(raw) = list.next_element::<&RawValue>()? {
        notes.count_entry()?;
        raws.push(raw.get());
    }
    for (index, raw) in raws.into_iter().enumerate() {
        let salvaged = notes.salvage(format_args!("[{index}]"), raw, true, place);
        salvaged.map_err(de::Error::custom)?;
    }
    Ok(())
}

impl Decode for String {
    #[inline]
    fn decode<'de, D: Deserializer<'de>>(from: D, _: &mut Notes) -> Result<Self, D::Error> {
        Self::deserialize(from)
    }

    fn from_text(text: &str) -> Option<Self> {
        Some(text.into())
    }
}

macro_rules! leaf {
    ($($type:ty: $coerce:expr;)*) => {$(
        impl Decode for $type {
            #[inline]
            fn decode<'de, D: Deserializer<'de>>(from: D, _: &mut Notes) -> Result<Self, D::Error> {
                Self::deserialize(from)
            }

            fn coerce(raw: &str, _: &mut Notes) -> Option<Self> {
                let coerce: fn(&str) -> Option<Self> = $coerce;
                coerce(raw.trim_matches('"'))
            }
        }
    )*};
}

leaf! {
    bool: |text| match text {
        "true" | "True" | "1" => Some(true),
        "false" | "False" | "0" => Some(false),
        _ => None,
    };
    f64: finite;
    u64: |text| finite(text).map(|number| number as u64);
    i64: |text| finite(text).map(|number| number as i64);
}

fn finite(text: &str) -> Option<f64> {
    text.parse().ok().filter(|number: &f64| number.is_finite())
}

/// Implements `Deserialize` by the quick way of `Decode`.
macro_rules! deserialize_by_decode {
    ($type:ty) => {
        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                $crate::json::decode::Decode::decode(from, &mut Default::default())
            }
        }
    };
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::CallToolResult;

    /// Whether the quick way, and then the careful way, takes `text` under a limit of four entries.
    fn fits(text: &str) -> (bool, bool) {
        let quick = from_str::<CallToolResult>(text, &mut Notes::quick(128, 4)).is_ok();
        match generously::<CallToolResult>(text, 4) {
            Ok(_) => (quick, true),
            Err(why) => {
                assert_eq!(why, Unreadable::TooDense(4));
                (quick, false)
            }
        }
    }

    #[test]
    fn entries_and_unknown_members_count_together_and_once() {
        let at_the_limit = [
            r#"{"content":[],"a":0,"b":0,"c":0,"d":0@}"#,
            r#"{"content":[{"type":"text","text":"","a":0,"b":0,"c":0@}]}"#,
            r#"{"content":[{"a":0,"b":0,"text":"","type":"text"}],"c":0@}"#,
            r#"{"a":0,"b":0,"c":0@,"content":[{"_meta":{},"text":"","type":"text"}]}"#,
            r#"{"content":[{"annotations":{"audience":["user","user"]},"text":"","type":"text"}],"c":0@}"#,
        ];
        for text in at_the_limit {
            assert_eq!(fits(&text.replace('@', "")), (true, true), "{text}");
            assert_eq!(
                fits(&text.replace('@', r#","z":0"#)),
                (false, false),
                "{text}"
            );
        }
    }

    #[test]
    fn entries_that_are_skipped_count_too() {
        assert_eq!(fits(r#"{"content":[0,0,0,0]}"#), (false, true));
        assert_eq!(fits(r#"{"content":[0,0,0,0,0]}"#), (false, false));
    }

    #[test]
    fn what_stays_raw_does_not_count() {
        let text = r#"{"content":[],"structuredContent":[0,0,0,0,0],"_meta":{"a":[0,0,0,0,0]}}"#;
        assert_eq!(fits(text), (true, true));
    }
}
