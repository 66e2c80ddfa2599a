use super::store::{Store, keep_trying};
use ring::digest::{SHA256, digest};
use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

/// A [`Store`] in a folder, with one file for each server. Several processes may share it.
///
/// On Unix only the user can read the files. On Windows they have the permissions of the folder.
#[derive(Debug, Clone)]
pub struct FileStore {
    dir: PathBuf,
}

impl FileStore {
    /// Creates a store in `dir`. The folder is created when the first sign-in is saved.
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
        let mut dir = DirBuilder::new();
        let mut file = OpenOptions::new();
        #[cfg(unix)]
        {
            std::os::unix::fs::DirBuilderExt::mode(&mut dir, 0o700);
            std::os::unix::fs::OpenOptionsExt::mode(&mut file, 0o600);
        }
        dir.recursive(true).create(&self.dir)?;
        file.write(true).create(true).truncate(true).open(path)
    }

    /// Waits until no other client or process holds `key`, and holds it until the file is closed.
    pub(super) fn lock_file(&self, key: &str, cancelled: &dyn Fn() -> bool) -> io::Result<File> {
        let path = self.path(key, "lock");
        let attempt = |file: &File| match file.try_lock() {
            Err(TryLockError::Error(error)) => Err(error),
            outcome => Ok(outcome.is_ok()),
        };
        let locking = self
            .create(&path)
            .and_then(|file| keep_trying(cancelled, || attempt(&file)).map(|()| file));
        locking.map_err(|error| naming(&path, &error))
    }

    /// What saves of `key` have left that were cut short, the newest last.
    fn drafts(&self, key: &str) -> io::Result<Vec<PathBuf>> {
        let stem = self.path(key, "");
        let is_draft = |path: &PathBuf| {
            let starts_so = path
                .as_os_str()
                .as_encoded_bytes()
                .starts_with(stem.as_os_str().as_encoded_bytes());
            starts_so && path.extension().is_some_and(|last| last == "new") && path.is_file()
        };
        let entries = found(&self.dir, fs::read_dir(&self.dir))?
            .into_iter()
            .flatten()
            .flatten();
        let mut drafts: Vec<_> = entries.map(|entry| entry.path()).filter(is_draft).collect();
        drafts.sort_by_key(|draft| modified(draft));
        Ok(drafts)
    }

    /// Finishes a save that was cut short after its last byte: its refresh token is the only good one. Needs the lock.
    fn recover(&self, key: &str) -> io::Result<()> {
        let path = self.path(key, "json");
        for draft in self.drafts(key)? {
            let is_whole = fs::read(&draft)
                .is_ok_and(|bytes| serde_json::from_slice::<serde::de::IgnoredAny>(&bytes).is_ok());
            match is_whole && path.exists() && modified(&draft) >= modified(&path) {
                true => found(&path, fs::rename(&draft, &path))?,
                false => found(&draft, fs::remove_file(&draft))?,
            };
        }
        Ok(())
    }
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().and_then(|file| file.modified()).ok()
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
        let path = self.path(key, "json");
        let draft = self.path(key, &format!("{}.new", std::process::id()));
        let saved = self.create(&draft).and_then(|mut file| {
            file.write_all(document.as_bytes())?;
            file.sync_all()?;
            // Windows refuses while another process is reading the old file.
            let start = Instant::now();
            let is_brief = |error: &io::Error| {
                cfg!(windows)
                    && error.kind() == io::ErrorKind::PermissionDenied
                    && start.elapsed() < Duration::from_secs(2)
            };
            keep_trying(&|| false, || match fs::rename(&draft, &path) {
                Err(error) if is_brief(&error) => Ok(false),
                outcome => outcome.map(|()| true),
            })
        });
        saved.map_err(|error| {
            let _ = fs::remove_file(&draft);
            naming(&path, &error)
        })?;
        // So that the new name outlasts a loss of power. Not every system can open a folder.
        let _ = File::open(&self.dir).and_then(|dir| dir.sync_all());
        Ok(())
    }

    fn remove(&self, key: &str) -> io::Result<bool> {
        let path = self.path(key, "json");
        // A refresh that is under way would bring the file back.
        let start = Instant::now();
        let _hold = self.lock(key, &|| start.elapsed() > Duration::from_secs(60))?;
        for draft in self.drafts(key)? {
            found(&draft, fs::remove_file(&draft))?;
        }
        Ok(found(&path, fs::remove_file(&path))?.is_some())
    }

    fn lock(&self, key: &str, cancelled: &dyn Fn() -> bool) -> io::Result<Box<dyn Send>> {
        // With no document there is no token to race for, and no reason to leave a file behind.
        if !self.path(key, "json").exists() {
            return Ok(Box::new(()));
        }
        let file = self.lock_file(key, cancelled)?;
        self.recover(key)?;
        Ok(Box::new(file))
    }
}
