//! Signing in with OAuth. A browser, stores and signing keys are built in, and you can replace each of them.
//!
//! ```no_run
//! use sansmcp::auth::{FileStore, OAuth, SignIn};
//! use sansmcp::blocking::Client;
//!
//! let sign_in = SignIn::new(OAuth::person("My editor")).store(FileStore::new("sign-ins"));
//! let client = Client::builder("https://mcp.example.com/mcp").oauth(sign_in).connect()?;
//! # Ok::<(), sansmcp::Error>(())
//! ```
//!
//! The built-in parts block, and are not available in wasm. To do without them on a hosted client, use
//! [`sign_in`](crate::hosted::Builder::sign_in).

#[cfg(not(target_family = "wasm"))]
mod browser;
#[cfg(not(target_family = "wasm"))]
mod file_store;
#[cfg(all(feature = "keyring", not(target_family = "wasm")))]
mod keyring_store;
#[cfg(not(target_family = "wasm"))]
mod keys;
#[cfg(all(any(feature = "keyring", test), not(target_family = "wasm")))]
mod parts;
#[cfg(not(target_family = "wasm"))]
mod redirect;
#[cfg(not(target_family = "wasm"))]
mod sign_in;
#[cfg(not(target_family = "wasm"))]
mod store;

#[cfg(all(feature = "keyring", not(target_family = "wasm")))]
pub use keyring_store::KeyringStore;
pub use sansmcp_core::auth::{Environment, OAuth, Remedy, Signer, store_key};
#[cfg(not(target_family = "wasm"))]
pub use {
    browser::{Browser, LoopbackBrowser},
    file_store::FileStore,
    keys::{SigningKey, System},
    sign_in::SignIn,
    store::{MemoryStore, Store},
};
