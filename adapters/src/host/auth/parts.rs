//! Keeps a document in a keychain whose entries may be too small for it. `docs/authorization.md` states the format.
//!
//! The parts of a new document are written beside those of the old one, and the entry that names them last.
//! So a save that is cut short changes nothing.

use std::io;

const HEAD: &str = "parts 1 ";
/// A keychain is no place for more.
const MAX_PARTS: usize = 512;

/// Named secrets of a limited size.
pub(super) trait Secrets {
    const MAX_BYTES: usize;

    fn get(&self, name: &str) -> io::Result<Option<Vec<u8>>>;
    fn set(&self, name: &str, secret: &[u8]) -> io::Result<()>;
    /// Says whether there was one.
    fn delete(&self, name: &str) -> io::Result<bool>;
}

#[derive(Clone, Copy)]
struct Head {
    /// It grows with each save, so that a reader sees whether the parts changed under it.
    generation: u64,
    count: usize,
}

impl Head {
    fn read(entry: &[u8]) -> Option<Self> {
        let (generation, count) = str::from_utf8(entry)
            .ok()?
            .strip_prefix(HEAD)?
            .split_once(' ')?;
        Some(Self {
            generation: generation.parse().ok()?,
            count: count.parse().ok().filter(|count| *count <= MAX_PARTS)?,
        })
    }
}

/// Saves alternate between two sets of names, so nothing can be left behind that is not found again.
fn part_name(key: &str, generation: u64, index: usize) -> String {
    format!("{key} {}.{index}", generation % 2)
}

pub(super) fn load(secrets: &impl Secrets, key: &str) -> io::Result<Option<String>> {
    let mut entry = secrets.get(key)?;
    while let Some(head) = entry.as_deref().and_then(Head::read) {
        let parts =
            (0..head.count).map(|index| secrets.get(&part_name(key, head.generation, index)));
        let parts: Option<Vec<Vec<u8>>> = parts.collect::<io::Result<_>>()?;
        let latest = secrets.get(key)?;
        if latest == entry {
            entry = Some(
                parts
                    .ok_or_else(|| io::Error::other("a part of it is missing"))?
                    .concat(),
            );
            break;
        }
        entry = latest;
    }
    entry
        .map(|bytes| String::from_utf8(bytes).map_err(|_| io::Error::other("it is not UTF-8")))
        .transpose()
}

pub(super) fn save<S: Secrets>(secrets: &S, key: &str, document: &str) -> io::Result<()> {
    let old = secrets.get(key)?.as_deref().and_then(Head::read);
    if document.len() <= S::MAX_BYTES {
        secrets.set(key, document.as_bytes())?;
    } else {
        let parts = document.as_bytes().chunks(S::MAX_BYTES);
        let count = parts.len();
        if count > MAX_PARTS {
            return Err(io::Error::other("it is too large for the keychain"));
        }
        let generation = old.map_or(0, |old| old.generation.wrapping_add(1));
        for (index, part) in parts.enumerate() {
            secrets.set(&part_name(key, generation, index), part)?;
        }
        secrets.set(key, format!("{HEAD}{generation} {count}").as_bytes())?;
    }
    // The save has succeeded, and `remove` finds whatever this leaves.
    let _ = old.map(|old| delete_parts(secrets, key, old.generation));
    Ok(())
}

pub(super) fn remove(secrets: &impl Secrets, key: &str) -> io::Result<bool> {
    let existed = secrets.delete(key)?;
    delete_parts(secrets, key, 0)?;
    delete_parts(secrets, key, 1)?;
    Ok(existed)
}

/// The last goes first, so that what a failure leaves has no gap.
fn delete_parts(secrets: &impl Secrets, key: &str, generation: u64) -> io::Result<()> {
    let mut count = 0;
    while count < MAX_PARTS && secrets.get(&part_name(key, generation, count))?.is_some() {
        count += 1;
    }
    (0..count)
        .rev()
        .try_for_each(|index| secrets.delete(&part_name(key, generation, index)).map(drop))
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::cell::{Cell, RefCell};
    use std::collections::BTreeMap;

    #[derive(Default)]
    struct Small {
        entries: RefCell<BTreeMap<String, Vec<u8>>>,
        writes_left: Cell<Option<usize>>,
    }

    impl Small {
        fn write(&self) -> io::Result<()> {
            let left = self.writes_left.get();
            self.writes_left
                .set(left.map(|left| left.saturating_sub(1)));
            if left == Some(0) {
                Err(io::Error::other("locked"))
            } else {
                Ok(())
            }
        }
    }

    impl Secrets for Small {
        const MAX_BYTES: usize = 16;

        fn get(&self, name: &str) -> io::Result<Option<Vec<u8>>> {
            Ok(self.entries.borrow().get(name).cloned())
        }

        fn set(&self, name: &str, secret: &[u8]) -> io::Result<()> {
            assert!(secret.len() <= Self::MAX_BYTES);
            self.write()
                .map(|()| drop(self.entries.borrow_mut().insert(name.into(), secret.into())))
        }

        fn delete(&self, name: &str) -> io::Result<bool> {
            self.write()
                .map(|()| self.entries.borrow_mut().remove(name).is_some())
        }
    }

    #[test]
    fn a_save_that_is_cut_short_anywhere_leaves_a_whole_document_and_nothing_after_removal() {
        let documents = ["{}".to_owned(), "é".repeat(30), "a".repeat(33)];
        for old in &documents {
            for new in &documents {
                for writes in 0..12 {
                    let secrets = Small::default();
                    save(&secrets, "key", old).unwrap();
                    secrets.writes_left.set(Some(writes));
                    let expected = save(&secrets, "key", new).map_or(old, |()| new);
                    secrets.writes_left.set(None);
                    assert_eq!(load(&secrets, "key").unwrap().as_ref(), Some(expected));
                    assert!(
                        remove(&secrets, "key").unwrap() && secrets.entries.borrow().is_empty()
                    );
                }
            }
        }
    }

    #[test]
    fn version_1_is_read() {
        let sample = [
            ("key", "parts 1 3 2"),
            ("key 1.0", r#"{"version""#),
            ("key 1.1", ":1}"),
        ];
        let secrets = Small::default();
        secrets
            .entries
            .borrow_mut()
            .extend(sample.map(|(name, secret)| (name.into(), secret.into())));
        assert_eq!(load(&secrets, "key").unwrap().unwrap(), r#"{"version":1}"#);
    }
}
