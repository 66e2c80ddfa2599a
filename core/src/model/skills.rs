use super::{Json, ReadResourceResult};
use crate::error::{Error, Result};
use crate::prelude::*;
use crate::text::excerpt;
use alloc::collections::BTreeSet;
use serde_json::Value;
use sha2::{Digest, Sha256};

const MAIN_FILE: &str = "/SKILL.md";
/// The extension's own limits on one skill.
const MAX_FILES: usize = 512;
const MAX_BYTES: u64 = 16 << 20;

record! {
    /// A folder of instructions for an agent, by the Skills extension.
    pub struct Skill {
        /// The URI of its `SKILL.md`.
        Required "uri" uri: String,
        /// The front matter of that file, as an object.
        Required "frontmatter" frontmatter: Json,
        /// The list of its files, or `"dynamic"`; see [`files`](Self::files).
        Required "resources" resources: Json,
    }

    /// One file of a skill.
    pub struct SkillFile {
        /// Its URI.
        Required "uri" uri: String,
        /// `sha256:` and the hash of its bytes.
        Required "digest" digest: String,
        /// Its size in bytes.
        Required "size" size: u64,
    }
}

result! {
    cacheable
    /// One page of skills.
    pub struct ListSkillsResult {
        /// The skills.
        Expected "skills" skills: Vec<Skill>,
        /// The cursor of the next page, if there is one.
        Optional "nextCursor" next_cursor: Option<String>,
    }
}

result! {
    cacheable
    /// The entry of one skill.
    pub struct GetSkillResult {
        /// The entry.
        Required "skill" skill: Skill,
    }
}

impl Skill {
    /// The name in its front matter. Names need not be unique.
    pub fn name(&self) -> Option<String> {
        self.frontmatter.get("name")?.parse().ok()
    }

    /// The description in its front matter.
    pub fn description(&self) -> Option<String> {
        self.frontmatter.get("description")?.parse().ok()
    }

    /// Its files, or `None` if the server makes them on demand and so publishes no digests.
    ///
    /// Fails if the entry breaks the extension's rules, or its limits of 512 files and 16 MiB.
    pub fn files(&self) -> Result<Option<Vec<SkillFile>>> {
        let root = self.root()?;
        if self.description().is_none() || self.name().as_deref() != root.rsplit('/').next() {
            return Err(
                self.invalid("its front matter needs a description, and the name of its folder")
            );
        }
        if self.resources.as_str() == r#""dynamic""# {
            return Ok(None);
        }
        let files: Vec<SkillFile> = self
            .resources
            .parse()
            .map_err(|_| self.invalid("its list of files is malformed"))?;
        if files.len() > MAX_FILES
            || files
                .iter()
                .fold(0, |sum, file| file.size.saturating_add(sum))
                > MAX_BYTES
        {
            return Err(self
                .invalid("it has more than 512 files or 16 MiB")
                .with_kind(crate::error::ErrorKind::Limit));
        }
        let uris: BTreeSet<&str> = files.iter().map(|file| &*file.uri).collect();
        if uris.len() < files.len() || !uris.contains(&*self.uri) {
            return Err(self.invalid("it must list SKILL.md and each other file once"));
        }
        if let Some(stray) = uris.iter().find(|uri| !is_inside(uri, root)) {
            return Err(self.invalid(&format!("`{}` is outside its folder", excerpt(stray))));
        }
        Ok(Some(files))
    }

    /// The URI of the file at `path`, which is relative to the skill's folder or a whole URI.
    pub(crate) fn locate(&self, path: &str) -> Result<String> {
        let root = self.root()?;
        let uri = if path.contains("://") {
            path.into()
        } else {
            format!("{root}/{}", path.trim_start_matches("./"))
        };
        match self.files()? {
            Some(files) if files.iter().any(|file| file.uri == uri) => Ok(uri),
            None if is_inside(&uri, root) => Ok(uri),
            _ => Err(self.invalid(&format!("`{}` is not one of its files", excerpt(path)))),
        }
    }

    /// The bytes of the file `uri` out of `read`, if they are what this entry promised.
    pub(crate) fn verify(&self, uri: &str, read: &ReadResourceResult) -> Result<Vec<u8>> {
        let contents = read
            .contents
            .iter()
            .find(|contents| contents.uri == uri)
            .or(read.contents.first());
        let bytes = contents
            .ok_or_else(|| self.invalid("the server sent no contents"))?
            .bytes()?;
        let differs = |what: &str, found: &str, listed: &str| {
            Err(self.invalid(&format!(
                "the {what} of `{}` is {found}, not {}",
                excerpt(uri),
                excerpt(listed)
            )))
        };
        let size = bytes.len() as u64;
        if let Some(file) = self
            .files()?
            .into_iter()
            .flatten()
            .find(|file| file.uri == uri)
        {
            if size != file.size {
                return differs("size", &size.to_string(), &file.size.to_string());
            }
            let digest = Sha256::digest(&bytes)
                .iter()
                .fold("sha256:".to_owned(), |hex, byte| format!("{hex}{byte:02x}"));
            if !digest.eq_ignore_ascii_case(&file.digest) {
                return differs("digest", &digest, &file.digest);
            }
        } else if size > MAX_BYTES {
            return differs("size", &size.to_string(), "at most 16 MiB");
        }
        if uri == self.uri {
            let found = front_matter(&bytes).map_err(|why| self.invalid(&why))?;
            if !same(&found, &self.frontmatter.parse()?) {
                return differs(
                    "front matter",
                    &excerpt(found.to_string()),
                    self.frontmatter.as_str(),
                );
            }
        }
        Ok(bytes)
    }

    fn root(&self) -> Result<&str> {
        self.uri
            .strip_suffix(MAIN_FILE)
            .ok_or_else(|| self.invalid("its URI does not end in /SKILL.md"))
    }

    fn invalid(&self, why: &str) -> Error {
        Error::data(format!(
            "the skill `{}` is refused: {why}",
            excerpt(&self.uri)
        ))
    }
}

fn is_inside(uri: &str, root: &str) -> bool {
    let Some(path) = uri
        .strip_prefix(root)
        .and_then(|rest| rest.strip_prefix('/'))
    else {
        return false;
    };
    let path = path
        .to_ascii_lowercase()
        .replace("%2e", ".")
        .replace("%2f", "/")
        .replace("%5c", "/");
    path.split(['/', '\\'])
        .all(|segment| !matches!(segment, "" | "." | ".."))
}

fn front_matter(file: &[u8]) -> Result<Value, String> {
    let text = str::from_utf8(file).map_err(|_| "SKILL.md is not UTF-8")?;
    let mut lines = text.trim_start_matches('\u{feff}').split_inclusive('\n');
    let is_fence = |line: &&str| line.trim_end() == "---";
    lines
        .next()
        .filter(is_fence)
        .filter(|_| lines.clone().any(|line| is_fence(&line)))
        .ok_or("SKILL.md has no front matter")?;
    let yaml: String = lines.take_while(|line| !is_fence(line)).collect();
    // YAML 1.2, in which `no` is a word.
    let options = serde_saphyr::options! { strict_booleans: true };
    serde_saphyr::from_str_with_options(&yaml, options).map_err(|error| {
        format!(
            "its front matter is not YAML: {}",
            excerpt(error.to_string())
        )
    })
}

/// Equality in which `1.0` is `1`, since JSON writers disagree on that.
fn same(left: &Value, right: &Value) -> bool {
    match (left, right) {
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => {
            a.as_f64() == b.as_f64()
        }
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(a, b))
        }
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len()
                && a.iter()
                    .all(|(key, a)| b.get(key).is_some_and(|b| same(a, b)))
        }
        _ => left == right,
    }
}
