use crate::sync::lock;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// Stores one document for each server, for example in the system's keychain. The documents contain secrets.
///
/// The key is the server's URL and any account's name, as [`OAuth::store_key`](super::OAuth::store_key) gives it.
pub trait Store: Send + 'static {
    /// The document under `key`, if there is one.
    fn load(&self, key: &str) -> io::Result<Option<String>>;

    /// Replaces the document under `key`: all of it, or on failure none.
    ///
    /// Before a refresh the document is saved as it is, and if that fails the refresh token is not spent.
    fn save(&self, key: &str, document: &str) -> io::Result<()>;

    /// Forgets the document under `key`, and says whether there was one.
    fn remove(&self, key: &str) -> io::Result<bool>;

    /// Waits until no other client holds `key`, and holds it until the guard is dropped. A refresh
    /// token may be good only once, so a store that is shared needs this. It should give up soon after
    /// `cancelled` turns true. The default does nothing.
    fn lock(&self, _key: &str, _cancelled: &dyn Fn() -> bool) -> io::Result<Box<dyn Send>> {
        Ok(Box::new(()))
    }
}

pub(super) fn keep_trying(
    cancelled: &dyn Fn() -> bool,
    mut attempt: impl FnMut() -> io::Result<bool>,
) -> io::Result<()> {
    while !attempt()? {
        if cancelled() {
            return Err(io::Error::new(
                io::ErrorKind::TimedOut,
                "another client holds the lock",
            ));
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    Ok(())
}

/// A [`Store`] that lasts as long as the process. Clones share it.
#[derive(Clone, Default)]
pub struct MemoryStore(Arc<Mutex<Shelf>>);

#[derive(Default)]
struct Shelf {
    documents: BTreeMap<String, String>,
    held: BTreeSet<String>,
}

struct Hold(MemoryStore, String);

impl Drop for Hold {
    fn drop(&mut self) {
        lock(&self.0.0).held.remove(&self.1);
    }
}

impl MemoryStore {
    /// An empty store.
    pub fn new() -> Self {
        Self::default()
    }
}

impl Store for MemoryStore {
    fn load(&self, key: &str) -> io::Result<Option<String>> {
        Ok(lock(&self.0).documents.get(key).cloned())
    }

    fn save(&self, key: &str, document: &str) -> io::Result<()> {
        lock(&self.0).documents.insert(key.into(), document.into());
        Ok(())
    }

    fn remove(&self, key: &str) -> io::Result<bool> {
        Ok(lock(&self.0).documents.remove(key).is_some())
    }

    fn lock(&self, key: &str, cancelled: &dyn Fn() -> bool) -> io::Result<Box<dyn Send>> {
        keep_trying(cancelled, || Ok(lock(&self.0).held.insert(key.into())))?;
        Ok(Box::new(Hold(self.clone(), key.into())))
    }
}

impl fmt::Debug for MemoryStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set()
            .entries(lock(&self.0).documents.keys())
            .finish()
    }
}
