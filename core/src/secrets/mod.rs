//! Masks secrets, in recordings, saved interfaces and errors alike.
//!
//! `sources` says which values are secret, `encodings` how a server may spell one, and [`Secrets`] finds them in text.

mod encodings;
mod names;
mod set;
mod sources;

#[cfg(feature = "recording")]
pub(crate) use names::{is_secret_argument, looks_random};
pub use set::{Secrets, replace};
pub(crate) use sources::unquotable;
pub use sources::{of_argument, of_arguments, of_header, of_result, of_url, of_variable, parts_of};
