//! The one reader of JSON Schema.
//!
//! [`References`] finds the subschemas and says where each `$ref` leads. Everything else here builds on it.

#[cfg(feature = "group")]
pub(crate) mod adapt;
mod compare;
#[cfg(feature = "simulation")]
pub(crate) mod generate;
#[cfg(feature = "group")]
mod keywords;
#[cfg(any(feature = "simulation", feature = "validate"))]
mod pattern;
mod references;
mod shape;
mod unlisted;
#[cfg(feature = "validate")]
pub(crate) mod validate;

pub use compare::{Break, BreakKind, Side, compare};
pub use references::{References, Subschema};
pub use shape::{Schema, Shape, brief, is_short};
pub use unlisted::{Unlisted, is_slip, nearest, unlisted};
#[cfg(feature = "validate")]
pub use validate::Validator;
