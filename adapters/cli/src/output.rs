//! Writes to stdout, stderr and files. No text of a server's reaches the first two unescaped.

use crate::failure::{Failure, Outcome};
use crate::secrets;
use anstyle::{AnsiColor, Style};
use indicatif::{ProgressBar, ProgressStyle};
use sansmcp::model::{Progress, ResourceContents};
use sansmcp::{Error, Printable};
use serde::Serialize;
use std::collections::BTreeMap;
use std::fs;
use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::sync::LazyLock;

pub const NAME: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dimmed();
pub const WARNING: Style = AnsiColor::Yellow.on_default().bold();
pub const ERROR: Style = AnsiColor::Red.on_default().bold();

/// It is drawn only on a terminal, and only from the first report on.
pub static PROGRESS: LazyLock<ProgressBar> = LazyLock::new(ProgressBar::hidden);

/// A server's text in a style, on one line.
pub fn styled(style: Style, text: &str) -> String {
    format!("{style}{}{style:#}", line(text))
}

/// A server's text on one line, so that it cannot pose as another entry.
pub fn line(text: &str) -> String {
    Printable(text).to_string().replace('\n', "\\n")
}

/// Prints text that has been made safe. Its styles are dropped unless stdout is a terminal.
pub fn print(text: &str) -> Result<(), Failure> {
    write(anstream::stdout(), text)
}

fn write(mut stream: impl Write, text: &str) -> Result<(), Failure> {
    let end = if text.is_empty() || text.ends_with('\n') {
        ""
    } else {
        "\n"
    };
    let written = stream
        .write_all(text.as_bytes())
        .and_then(|()| stream.write_all(end.as_bytes()));
    written
        .and_then(|()| stream.flush())
        .map_err(Failure::Output)
}

/// Prints JSON on one line. Characters that JSON leaves alone but a terminal obeys are escaped.
pub fn print_json(value: &impl Serialize) -> Result<(), Failure> {
    let json = serde_json::to_string(value).map_err(|error| Failure::Output(error.into()))?;
    let mut safe = String::with_capacity(json.len());
    for character in json.chars() {
        match character {
            '\n' | '\r' => {}
            '\u{7f}'..='\u{9f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {
                safe += &format!("\\u{:04x}", u32::from(character))
            }
            _ => safe.push(character),
        }
    }
    write(io::stdout().lock(), &safe)
}

/// Says something on stderr, with secrets masked.
pub fn remark(style: Style, label: &str, text: &str) {
    let text = format!(
        "{style}{label}{style:#} {}",
        Printable(&secrets::mask(text))
    );
    PROGRESS.suspend(|| drop(write(anstream::stderr(), &text)));
}

pub fn warn(what: impl ToString) {
    remark(WARNING, "warning:", &what.to_string());
}

pub fn show_progress(progress: Progress) {
    const STEPS: f64 = 1000.0;
    if PROGRESS.is_hidden() {
        PROGRESS.set_draw_target(indicatif::ProgressDrawTarget::stderr());
    }
    let total = progress.total.filter(|total| *total > 0.0);
    let template = if total.is_some() {
        "{bar:30} {percent:>3}% {wide_msg}"
    } else {
        "{spinner} {wide_msg}"
    };
    PROGRESS.set_style(
        ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar()),
    );
    PROGRESS.set_length(STEPS as u64);
    PROGRESS.set_position(total.map_or(0.0, |total| STEPS * progress.progress / total) as u64);
    PROGRESS.set_message(line(
        &progress
            .message
            .unwrap_or_else(|| progress.progress.to_string()),
    ));
}

pub fn is_stdout(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// Byte for byte, unless a terminal would obey them.
fn pour(items: &[(Vec<u8>, &str)]) -> Outcome {
    if items.len() > 1 {
        let count = items.len();
        warn(format!("{count} items follow one another on stdout"));
    }
    let mut stdout = io::stdout().lock();
    for (bytes, _) in items {
        match stdout.is_terminal() {
            true => print(&Printable(&String::from_utf8_lossy(bytes)).to_string())?,
            false => stdout.write_all(bytes).map_err(Failure::Output)?,
        }
    }
    stdout.flush().map_err(Failure::Output)
}

/// Saves each of `items`, with its media type. One goes to `path`, and the rest beside it with a
/// number; a folder gets them all. No name comes from the server.
pub fn save(path: &Path, items: &[(Vec<u8>, &str)]) -> Result<(), Failure> {
    if is_stdout(path) {
        return pour(items);
    }
    let in_folder = path.is_dir() || path.to_string_lossy().ends_with(std::path::is_separator);
    for (number, (bytes, kind)) in (1..).zip(items) {
        let subtype = kind.split(['/', '+', ';']).nth(1).filter(|name| {
            name.len() <= 5 && name.bytes().all(|byte| byte.is_ascii_alphanumeric())
        });
        let file = match number {
            _ if in_folder => path.join(format!(
                "{number}.{}",
                subtype.unwrap_or("bin").replace("plain", "txt")
            )),
            1 => path.into(),
            _ => {
                let extension = path
                    .extension()
                    .map(|extension| format!(".{}", extension.to_string_lossy()));
                path.with_file_name(format!(
                    "{}-{number}{}",
                    path.file_stem().unwrap_or_default().to_string_lossy(),
                    extension.unwrap_or_default()
                ))
            }
        };
        let saved = if in_folder {
            fs::create_dir_all(path)
        } else {
            Ok(())
        }
        .and_then(|()| fs::write(&file, bytes));
        saved
            .map_err(|error| Failure::Usage(format!("cannot save {}: {error}", file.display())))?;
        remark(FAINT, "saved", &file.to_string_lossy());
    }
    Ok(())
}

pub fn show<T: Serialize>(json: bool, result: &T, render: impl FnOnce(&T) -> String) -> Outcome {
    if json {
        print_json(result)
    } else {
        print(&render(result))
    }
}

pub fn list<T: Serialize>(
    json: bool,
    key: &str,
    entries: &[T],
    render: impl Fn(&T) -> String,
) -> Outcome {
    show(json, &BTreeMap::from([(key, entries)]), |_| {
        entries.iter().map(render).collect()
    })
}

/// As [`save`] takes it.
pub fn bytes_of(contents: &ResourceContents) -> Result<(Vec<u8>, &str), Error> {
    Ok((
        contents.bytes()?,
        contents.mime_type.as_deref().unwrap_or_default(),
    ))
}
