//! `--output`: saves contents byte for byte, and replaces no file but the one that the user named.

use crate::failure::{Failure, Outcome};
use crate::output::{self, FAINT};
use crate::usage::Options;
use sansmcp::Error;
use sansmcp::internal::Replacement;
use sansmcp::model::ResourceContents;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::{fs, path};

const MODE: u32 = 0o666;

/// Bytes, with their media type.
pub type Item<'a> = (Vec<u8>, &'a str);

pub fn bytes_of(contents: &ResourceContents) -> Result<Item<'_>, Error> {
    Ok((
        contents.bytes()?,
        contents.mime_type.as_deref().unwrap_or_default(),
    ))
}

pub fn is_stdout(path: &Path) -> bool {
    path.as_os_str() == "-"
}

fn is_folder(path: &Path) -> bool {
    path.is_dir() || path.to_string_lossy().ends_with(path::is_separator)
}

fn unsaved(path: &Path, error: io::Error) -> Failure {
    Failure::Usage(format!("cannot save {}: {error}", path.display()))
}

/// A tool must not run only for its result to have nowhere to go.
pub fn check(options: &Options, output: Option<&Path>) -> Outcome {
    let Some(path) = output else {
        return Ok(());
    };
    if is_stdout(path) {
        return if options.json {
            Err(Failure::Usage(
                "`--json` and `--output -` cannot both write to stdout".into(),
            ))
        } else {
            Ok(())
        };
    }
    let real = |path: &Path| path.canonicalize().or_else(|_| path::absolute(path)).ok();
    let mut recordings = options.record.iter().chain(&options.replay);
    if recordings.any(|recording| real(recording) == real(path)) {
        return Err(Failure::Usage(format!(
            "{} is the recording; save to another file",
            path.display()
        )));
    }
    if let Some(folder) = path
        .parent()
        .filter(|folder| !folder.as_os_str().is_empty() && !folder.is_dir())
    {
        return Err(Failure::Usage(format!(
            "there is no folder {} to save in",
            folder.display()
        )));
    }
    // To open a pipe and close it again would end its reader's input.
    if path.is_file() || !(path.exists() || is_folder(path)) {
        Replacement::new(path, MODE).map_err(|error| unsaved(path, error))?;
    }
    Ok(())
}

fn to_stdout(items: &[Item<'_>]) -> Outcome {
    if items.len() > 1 {
        output::warn(format!(
            "{} items follow one another on stdout",
            items.len()
        ));
    }
    items
        .iter()
        .try_for_each(|(bytes, _)| match io::stdout().is_terminal() {
            true => output::print(&output::text(&String::from_utf8_lossy(bytes))),
            false => output::print_content(bytes),
        })
}

/// No name comes from the server.
fn numbered(path: &Path, number: usize, media_type: &str) -> PathBuf {
    if is_folder(path) {
        let is_plain = |name: &&str| {
            (1..=5).contains(&name.len()) && name.bytes().all(|byte| byte.is_ascii_alphanumeric())
        };
        let subtype = media_type.split(['/', '+', ';']).nth(1).filter(is_plain);
        return path.join(format!(
            "{number}.{}",
            subtype.unwrap_or("bin").replace("plain", "txt")
        ));
    }
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let extension = path
        .extension()
        .map(|extension| format!(".{}", extension.to_string_lossy()));
    path.with_file_name(format!("{stem}-{number}{}", extension.unwrap_or_default()))
}

fn drafted(file: &Path, bytes: &[u8]) -> io::Result<Replacement> {
    let mut replacement = Replacement::new(file, MODE)?;
    replacement.write_all(bytes)?;
    Ok(replacement)
}

/// Saves `item` under the first free number after `last`, and gives that number.
fn save_numbered(
    path: &Path,
    last: usize,
    (bytes, media_type): &Item<'_>,
) -> Result<usize, Failure> {
    let mut number = last;
    loop {
        number += 1;
        let file = numbered(path, number, media_type);
        let is_free = file.symlink_metadata().is_err();
        if is_free
            && drafted(&file, bytes)
                .and_then(|mut draft| draft.commit_if_new())
                .map_err(|error| unsaved(&file, error))?
        {
            output::remark(FAINT, "saved", &file.to_string_lossy());
            return Ok(number);
        }
    }
}

/// The first item goes to `path`, and the rest beside it with a number. A folder gets them all.
pub fn save(path: &Path, items: &[Item<'_>]) -> Outcome {
    let [(first, _), rest @ ..] = items else {
        return Err(Failure::Usage(format!(
            "the result has nothing to save to {}",
            path.display()
        )));
    };
    if is_stdout(path) {
        return to_stdout(items);
    }
    let fail = |error| unsaved(path, error);
    if is_folder(path) {
        fs::create_dir_all(path).map_err(fail)?;
        return items
            .iter()
            .try_fold(0, |last, item| save_numbered(path, last, item))
            .map(drop);
    }
    if first.is_empty()
        && path
            .metadata()
            .is_ok_and(|file| file.is_file() && file.len() > 0)
    {
        let why = format!(
            "the result is empty, so {} is left as it was",
            path.display()
        );
        return Err(Failure::Usage(why));
    }
    drafted(path, first)
        .and_then(|mut draft| draft.commit())
        .map_err(fail)?;
    output::remark(FAINT, "saved", &path.to_string_lossy());
    rest.iter()
        .try_fold(1, |last, item| save_numbered(path, last, item))
        .map(drop)
}
