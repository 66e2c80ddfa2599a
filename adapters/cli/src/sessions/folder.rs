//! The folder that has each open connection's record and socket, and that only its user can enter.
//!
//! A process holds a lock on its record for as long as it lives, so neither a crash nor a process id
//! that is used again misleads. Records are made, read and removed under a lock on the folder.

use super::record::{Record, VERSION, this_boot};
use crate::failure::Failure;
use crate::place::state_folder;
use std::fs::{self, DirBuilder, File, OpenOptions, Permissions, TryLockError};
use std::io::{self, ErrorKind, Read, Seek, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{env, thread};

#[derive(Clone)]
pub struct Folder(PathBuf);

pub enum Found {
    Open(Record, RecordFile),
    /// For this reason. What it left is removed.
    Ended(String),
}

/// A record's file, which can still be read after another command has removed it.
pub struct RecordFile(File);

impl RecordFile {
    fn read(&self) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        (&self.0).rewind()?;
        (&self.0).read_to_end(&mut bytes).map(|_| bytes)
    }
}

fn parse(bytes: &[u8]) -> Option<Record> {
    serde_json::from_slice::<Record>(bytes)
        .ok()
        .filter(|record| record.version == VERSION)
}

/// Why the process is gone that has left this in its record.
fn cause_of_end(bytes: &[u8]) -> String {
    match parse(bytes) {
        Some(record) => record.cause_of_end(this_boot().as_deref()),
        None if bytes.is_empty() => "it was closed".into(),
        None => "its process is gone".into(),
    }
}

/// The first byte on a socket, which says who is there.
#[derive(Clone, Copy)]
#[repr(u8)]
pub enum Greeting {
    Command = b'c',
    Host = b'h',
    Close = b'x',
}

/// A name that this process holds.
pub struct Claim {
    folder: Folder,
    name: String,
    file: File,
}

pub fn trouble(error: io::Error) -> Failure {
    Failure::Usage(format!(
        "cannot use the folder of open connections: {error}"
    ))
}

/// Tries until `attempt` gives something, or `patience` is used up.
fn retry<T>(patience: Duration, attempt: impl Fn() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    loop {
        match attempt() {
            None if start.elapsed() < patience => thread::sleep(Duration::from_millis(2)),
            outcome => return outcome,
        }
    }
}

pub fn check_name(name: &str) -> Result<(), Failure> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    match (1..=64).contains(&name.len())
        && name.chars().all(is_plain)
        && !name.starts_with(['.', '-'])
    {
        true => Ok(()),
        false => Err(Failure::Usage(format!(
            "`{name}` is not a valid name for a connection: use up to 64 letters, digits, `_`, `.` and `-`, and do not begin with `.` or `-`"
        ))),
    }
}

impl Folder {
    pub fn open() -> Result<Self, Failure> {
        let state = state_folder()
            .ok_or_else(|| Failure::Usage("there is no home folder; set SANSMCP_HOME".into()))?;
        let path = std::path::absolute(state.join("sessions")).map_err(trouble)?;
        let made = DirBuilder::new().recursive(true).mode(0o700).create(&path);
        let status = made.and_then(|()| fs::metadata(&path)).map_err(trouble)?;
        if status.uid() != rustix::process::geteuid().as_raw() || status.mode() & 0o077 != 0 {
            let why = format!(
                "{} must belong to you and be private; run `chmod 700` on it",
                path.display()
            );
            return Err(Failure::Usage(why));
        }
        Ok(Self(path))
    }

    fn lock(&self) -> io::Result<File> {
        let folder = File::open(&self.0)?;
        let locked = retry(Duration::from_secs(10), || match folder.try_lock() {
            Err(TryLockError::WouldBlock) => None,
            outcome => Some(outcome),
        });
        locked.ok_or_else(|| io::Error::other("a suspended command has locked it"))??;
        Ok(folder)
    }

    fn record(&self, name: &str) -> PathBuf {
        self.0.join(format!("{name}.json"))
    }

    /// A socket's path may have only about a hundred bytes, so it is named from within the folder.
    fn at_socket<T>(&self, name: &str, act: impl FnOnce(&str) -> io::Result<T>) -> io::Result<T> {
        let before = env::current_dir();
        let opened = File::open(".");
        env::set_current_dir(&self.0)?;
        let outcome = act(&format!("{name}.sock"));
        // A folder that is deleted has no path, and one that cannot be read cannot be opened.
        let back = opened.and_then(|folder| Ok(rustix::process::fchdir(folder)?));
        back.or_else(|_| env::set_current_dir(before?)).and(outcome)
    }

    pub fn names(&self) -> io::Result<Vec<String>> {
        let files = fs::read_dir(&self.0)?.flatten();
        let name =
            |file: fs::DirEntry| Some(file.file_name().to_str()?.strip_suffix(".json")?.to_owned());
        let mut names = Vec::from_iter(files.filter_map(name));
        names.sort();
        Ok(names)
    }

    pub fn is_open(&self, name: &str) -> bool {
        File::open(self.record(name)).is_ok_and(|file| file.try_lock_shared().is_err())
    }

    fn remove(&self, name: &str) {
        drop(fs::remove_file(self.0.join(format!("{name}.sock"))));
        drop(fs::remove_file(self.record(name)));
    }

    /// The folder must be locked.
    fn examine(&self, name: &str) -> Result<Option<Found>, Failure> {
        let file = match File::open(self.record(name)) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            file => RecordFile(file.map_err(trouble)?),
        };
        let bytes = file.read().map_err(trouble)?;
        if self.is_open(name) {
            let foreign =
                || Failure::Usage(format!("`{name}` was opened by another release of sansmcp"));
            return Ok(Some(Found::Open(parse(&bytes).ok_or_else(foreign)?, file)));
        }
        self.remove(name);
        Ok(Some(Found::Ended(cause_of_end(&bytes))))
    }

    pub fn find(&self, name: &str) -> Result<Found, Failure> {
        check_name(name)?;
        let _lock = self.lock().map_err(trouble)?;
        self.examine(name)?.ok_or_else(|| {
            Failure::Usage(format!(
                "no connection `{name}` is open; `sansmcp sessions` lists those that are"
            ))
        })
    }

    /// Gives a process that is ending a moment to be gone, and then says why it is.
    pub fn await_end(&self, name: &str, file: &RecordFile) -> Option<String> {
        retry(Duration::from_secs(2), || file.0.try_lock_shared().ok())?;
        // This removes what it has left, unless another command was first.
        drop(self.find(name));
        file.read().ok().map(|bytes| cause_of_end(&bytes))
    }

    pub fn connect(&self, name: &str, greeting: Greeting) -> io::Result<UnixStream> {
        let mut socket = self.at_socket(name, |path| UnixStream::connect(path))?;
        socket.write_all(&[greeting as u8]).map(|()| socket)
    }

    /// Takes a name that is free. Also gives why the last to have it has ended, if that is news.
    pub fn claim(
        &self,
        name: &str,
        record: &Record,
    ) -> Result<(Claim, UnixListener, Option<String>), Failure> {
        check_name(name)?;
        let _lock = self.lock().map_err(trouble)?;
        let news = match self.examine(name)? {
            Some(Found::Open(..)) => {
                return Err(Failure::Usage(format!(
                    "`{name}` is already open; close it with `sansmcp close {name}`"
                )));
            }
            Some(Found::Ended(why)) => Some(why),
            None => None,
        };
        self.remove(name);
        let make = || {
            let file = OpenOptions::new()
                .write(true)
                .create_new(true)
                .mode(0o600)
                .open(self.record(name))?;
            file.lock()?;
            file.write_all_at(&serde_json::to_vec(record)?, 0)?;
            let listener = self.at_socket(name, |path| {
                let listener = UnixListener::bind(path)?;
                fs::set_permissions(path, Permissions::from_mode(0o600)).map(|()| listener)
            })?;
            let folder = self.clone();
            let name = name.into();
            Ok((Claim { folder, name, file }, listener, news))
        };
        make().inspect_err(|_| self.remove(name)).map_err(trouble)
    }
}

impl Claim {
    /// Leaves `record` for the next command to read, or else nothing.
    pub fn give_up(&self, record: Option<&Record>) -> io::Result<()> {
        let _lock = self.folder.lock()?;
        // To a command that still has the file open, an empty one says that the connection was closed.
        self.file.set_len(0)?;
        let Some(record) = record else {
            self.folder.remove(&self.name);
            return Ok(());
        };
        self.file.write_all_at(&serde_json::to_vec(record)?, 0)
    }
}
