//! What users hold, written once for every runtime: the client, its calls and listeners, and its builder.

mod builder;
mod call;
mod cancel;
#[cfg(feature = "http")]
mod endpoint;
mod flavor;
mod handle;
mod intercepted;
mod listener;
mod progress;
mod settings;
#[cfg(feature = "tracing")]
mod spans;
mod target;
mod verbs;

pub use builder::Builder;
pub use call::Call;
#[cfg(not(target_family = "wasm"))]
pub(crate) use call::Step;
#[cfg(feature = "group")]
pub(crate) use call::{ProgressCallback, late_option};
pub use cancel::CancelHandle;
pub use flavor::Flavor;
pub(crate) use flavor::Sealed;
pub use listener::Listener;
pub(crate) use settings::Settings;
pub(crate) use target::Kind;
pub use target::Target;
pub use verbs::Client;
