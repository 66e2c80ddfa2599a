use super::file_store::FileStore;
use super::parts::{self, Secrets};
use super::store::Store;
use keyring::{Entry, Error};
use std::io;
use std::path::PathBuf;
use std::time::{Duration, Instant};

/// A [`Store`] in the system's keychain: Keychain Services on macOS, the Credential Manager on Windows, and
/// the Secret Service elsewhere. Several processes may share it.
///
/// ```no_run
/// use sansmcp::auth::{KeyringStore, OAuth, SignIn};
///
/// let sign_in = SignIn::new(OAuth::person("My editor")).store(KeyringStore::new("my-editor", "locks"));
/// ```
#[derive(Debug, Clone)]
pub struct KeyringStore {
    service: String,
    locks: FileStore,
}

impl KeyringStore {
    /// Keeps sign-ins under the name `service`.
    ///
    /// A keychain has no locks, so processes that refresh a token take turns by locking empty files in `lock_dir`.
    pub fn new(service: impl Into<String>, lock_dir: impl Into<PathBuf>) -> Self {
        Self {
            service: service.into(),
            locks: FileStore::new(lock_dir),
        }
    }

    /// Gives `None` if the keychain has no such entry.
    fn with_entry<T>(
        &self,
        name: &str,
        act: impl FnOnce(Entry) -> Result<T, Error>,
    ) -> io::Result<Option<T>> {
        let failure = |error: &Error| io::Error::other(format!("the system's keychain: {error}"));
        Entry::store_status().as_ref().map_err(failure)?;
        match Entry::new(&self.service, name).and_then(act) {
            Err(Error::NoEntry) => Ok(None),
            outcome => outcome.map(Some).map_err(|error| failure(&error)),
        }
    }
}

impl Secrets for KeyringStore {
    /// That of Windows is 2,560. The others may ask the user about each entry, so they get one.
    const MAX_BYTES: usize = if cfg!(windows) { 2560 } else { 1 << 20 };

    fn get(&self, name: &str) -> io::Result<Option<Vec<u8>>> {
        self.with_entry(name, |entry| entry.get_secret())
    }

    fn set(&self, name: &str, secret: &[u8]) -> io::Result<()> {
        self.with_entry(name, |entry| entry.set_secret(secret))?
            .ok_or(io::ErrorKind::NotFound.into())
    }

    fn delete(&self, name: &str) -> io::Result<bool> {
        Ok(self
            .with_entry(name, |entry| entry.delete_credential())?
            .is_some())
    }
}

impl Store for KeyringStore {
    fn load(&self, key: &str) -> io::Result<Option<String>> {
        parts::load(self, key)
    }

    fn save(&self, key: &str, document: &str) -> io::Result<()> {
        parts::save(self, key, document)
    }

    fn remove(&self, key: &str) -> io::Result<bool> {
        // A refresh that is under way would bring the entry back.
        let start = Instant::now();
        let _hold = self.lock(key, &|| start.elapsed() > Duration::from_secs(60))?;
        parts::remove(self, key)
    }

    fn lock(&self, key: &str, cancelled: &dyn Fn() -> bool) -> io::Result<Box<dyn Send>> {
        Ok(Box::new(self.locks.lock_file(key, cancelled)?))
    }
}
