use crate::sync::lock;
use ring::digest::{SHA256, digest};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// Keeps one document for each server, such as in the system's keychain. Documents hold secrets.
///
/// The key is the server's URL, as [`store_key`](super::store_key) gives it.
pub trait Store: Send + 'static {
    /// The document under `key`, if there is one.
    fn load(&self, key: &str) -> io::Result<Option<String>>;

    /// Replaces the document under `key`: all of it, or on failure none.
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

fn keep_trying(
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

/// A [`Store`] in a folder, with one file for each server. Several processes may share it.
///
/// On Unix only the user can read the files. On Windows they have the permissions of the folder.
#[derive(Debug, Clone)]
pub struct FileStore {
    dir: PathBuf,
}

impl FileStore {
    /// The store in `dir`, which is made when there is something to keep.
    pub fn new(dir: impl Into<PathBuf>) -> Self {
        Self { dir: dir.into() }
    }

    fn path(&self, key: &str, extension: &str) -> PathBuf {
        let name: String = digest(&SHA256, key.as_bytes()).as_ref()[..16]
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect();
        self.dir.join(format!("{name}.{extension}"))
    }

    fn create(&self, path: &Path) -> io::Result<File> {
        let (mut dir, mut file) = (DirBuilder::new(), OpenOptions::new());
        #[cfg(unix)]
        {
            std::os::unix::fs::DirBuilderExt::mode(&mut dir, 0o700);
            std::os::unix::fs::OpenOptionsExt::mode(&mut file, 0o600);
        }
        dir.recursive(true).create(&self.dir)?;
        file.write(true).create(true).truncate(true).open(path)
    }
}

/// Takes a missing file for `None`, and names the file in any other error.
fn found<T>(path: &Path, outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some).map_err(|error| naming(path, &error)),
    }
}

fn naming(path: &Path, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

impl Store for FileStore {
    fn load(&self, key: &str) -> io::Result<Option<String>> {
        let path = self.path(key, "json");
        found(&path, fs::read_to_string(&path))
    }

    fn save(&self, key: &str, document: &str) -> io::Result<()> {
        let (path, draft) = (
            self.path(key, "json"),
            self.path(key, &format!("{}.new", std::process::id())),
        );
        let saved = self.create(&draft).and_then(|mut file| {
            file.write_all(document.as_bytes())?;
            file.sync_all()?;
            fs::rename(&draft, &path)
        });
        saved.map_err(|error| {
            let _ = fs::remove_file(&draft);
            naming(&path, &error)
        })
    }

    fn remove(&self, key: &str) -> io::Result<bool> {
        let path = self.path(key, "json");
        // A refresh that is under way would bring the file back.
        let start = std::time::Instant::now();
        let _hold = self.lock(key, &|| start.elapsed() > Duration::from_secs(60))?;
        Ok(found(&path, fs::remove_file(&path))?.is_some())
    }

    fn lock(&self, key: &str, cancelled: &dyn Fn() -> bool) -> io::Result<Box<dyn Send>> {
        // With no document there is no token to race for, and no reason to leave a file behind.
        if !self.path(key, "json").exists() {
            return Ok(Box::new(()));
        }
        let path = self.path(key, "lock");
        let attempt = |file: &File| match file.try_lock() {
            Err(TryLockError::Error(error)) => Err(error),
            outcome => Ok(outcome.is_ok()),
        };
        match self
            .create(&path)
            .and_then(|file| keep_trying(cancelled, || attempt(&file)).map(|()| file))
        {
            Ok(file) => Ok(Box::new(file)),
            Err(error)
                if matches!(
                    error.kind(),
                    io::ErrorKind::ReadOnlyFilesystem | io::ErrorKind::PermissionDenied
                ) =>
            {
                Ok(Box::new(()))
            }
            Err(error) => Err(naming(&path, &error)),
        }
    }
}
