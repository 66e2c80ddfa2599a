//! The macros that declare the protocol's objects and string enums.
//!
//! serde's derives will not do: they keep unknown members only through `flatten`, which buffers,
//! and they cannot skip one bad entry or report what they forgave.

use super::decode::{Decode, Notes};
use core::fmt;
use core::marker::PhantomData;
use serde::de::{MapAccess, Visitor};
use serde::ser::SerializeMap;

/// Which members the sender wrote, so that an explicit `false` or `[]` is written again.
#[derive(Clone, Copy, Default)]
pub(crate) struct Seen(pub(crate) u32);

impl PartialEq for Seen {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

/// A JSON object with known members.
pub(crate) trait Record: Decode + Default {
    /// Reads the rest of an open object into `self`.
    fn read_members<'de, A: MapAccess<'de>>(
        &mut self,
        map: A,
        notes: &mut Notes,
    ) -> Result<(), A::Error>;
    fn write_members<M: SerializeMap>(&self, map: &mut M) -> Result<(), M::Error>;
}

pub(crate) struct Members<'n, T>(pub(crate) &'n mut Notes, pub(crate) PhantomData<T>);

impl<'de, T: Record> Visitor<'de> for Members<'_, T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    #[inline]
    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<T, A::Error> {
        let mut record = T::default();
        record.read_members(map, self.0)?;
        Ok(record)
    }
}

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Declares a protocol object. Each member is `Need "wireName" field: Type`.
macro_rules! record {
    ($(
        $(#[$doc:meta])*
        pub struct $name:ident {
            $($(#[$field_doc:meta])* $need:ident $wire:literal $field:ident: $type:ty,)*
        }
    )*) => {$(
        $(#[$doc])*
        #[derive(Clone, Default, PartialEq)]
        pub struct $name {
            $($(#[$field_doc])* pub $field: $type,)*
            /// Members that this crate does not know, as they were sent.
            pub extra: $crate::json::JsonObject,
            pub(crate) seen: $crate::json::record::Seen,
        }

        const _: () = {
            use $crate::json::decode::{self, Decode, Member, Need, Notes, Text};
            use $crate::json::record::{Members, Record, is_default};
            use serde::ser::SerializeMap;

            #[allow(non_camel_case_types)]
            enum Bit { $($field,)* }

            const MEMBERS: &[Member] = &[$(Member { owner: stringify!($name), name: $wire, need: Need::$need },)*];

            impl Record for $name {
                fn read_members<'de, A>(&mut self, mut map: A, notes: &mut Notes) -> Result<(), A::Error>
                where
                    A: serde::de::MapAccess<'de>,
                {
                    while let Some(key) = map.next_key_seed(Text)? {
                        match &*key {
                            $($wire => {
                                let is_present = MEMBERS[Bit::$field as usize].read(&mut self.$field, &mut map, notes)?;
                                self.seen.0 |= u32::from(is_present) << Bit::$field as u32;
                            })*
                            _ => self.extra.read_member(key, &mut map, notes)?,
                        }
                    }
                    $(if matches!(Need::$need, Need::Required | Need::Expected) && self.seen.0 & (1 << Bit::$field as u32) == 0 {
                        MEMBERS[Bit::$field as usize].miss(notes)?;
                    })*
                    Ok(())
                }

                fn write_members<M: SerializeMap>(&self, map: &mut M) -> Result<(), M::Error> {
                    $(if matches!(Need::$need, Need::Required | Need::Expected)
                        || !is_default(&self.$field)
                        || (self.seen.0 & (1 << Bit::$field as u32) != 0 && <$type as Decode>::null().is_none())
                    {
                        map.serialize_entry($wire, &self.$field)?;
                    })*
                    self.extra.iter().try_for_each(|(key, value)| map.serialize_entry(key, value))
                }
            }

            impl Decode for $name {
                fn decode<'de, D: serde::Deserializer<'de>>(from: D, notes: &mut Notes) -> Result<Self, D::Error> {
                    from.deserialize_map(Members(notes, core::marker::PhantomData))
                }

                fn coerce(raw: &str, notes: &mut Notes) -> Option<Self> {
                    // PHP writes an empty object as `[]`, and some servers declare a capability as `true`.
                    matches!(raw, "[]" | "true").then(|| decode::from_str("{}", notes).ok())?
                }
            }

            impl serde::Serialize for $name {
                fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                    let mut map = to.serialize_map(None)?;
                    self.write_members(&mut map)?;
                    map.end()
                }
            }

            impl core::fmt::Debug for $name {
                fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                    let mut fields = f.debug_struct(stringify!($name));
                    $(if !is_default(&self.$field) {
                        fields.field(stringify!($field), &self.$field);
                    })*
                    if !self.extra.is_empty() {
                        fields.field("extra", &self.extra);
                    }
                    fields.finish_non_exhaustive()
                }
            }

            deserialize_by_decode!($name);
        };
    )*};
}

/// Declares a string enum that keeps values it does not know. The first variant is the default.
macro_rules! open_enum {
    ($(
        $(#[$doc:meta])*
        pub enum $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $wire:literal,)* }
    )*) => {$(
        $(#[$doc])*
        #[derive(Debug, Clone, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$variant_doc])* $variant,)*
            /// A value that this crate does not know. Compare it through [`as_str`](Self::as_str):
            /// a later release may give it a variant.
            #[non_exhaustive]
            Other(alloc::boxed::Box<str>),
        }

        impl $name {
            /// The value as it is written in a message.
            pub fn as_str(&self) -> &str {
                match self {
                    $(Self::$variant => $wire,)*
                    Self::Other(text) => text,
                }
            }
        }

        impl Default for $name {
            fn default() -> Self {
                Self::from([$($wire),*][0])
            }
        }

        impl From<&str> for $name {
            #[inline]
            fn from(text: &str) -> Self {
                match text {
                    $($wire => Self::$variant,)*
                    _ => Self::Other(text.into()),
                }
            }
        }

        impl core::fmt::Display for $name {
            fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                to.serialize_str(self.as_str())
            }
        }

        impl $crate::json::decode::Decode for $name {
            #[inline]
            fn decode<'de, D>(from: D, _: &mut $crate::json::decode::Notes) -> Result<Self, D::Error>
            where
                D: serde::Deserializer<'de>,
            {
                from.deserialize_str($crate::json::decode::Text).map(|text| Self::from(&*text))
            }

            fn from_text(text: &str) -> Option<Self> {
                Some(text.into())
            }
        }

        deserialize_by_decode!($name);
    )*};
}
