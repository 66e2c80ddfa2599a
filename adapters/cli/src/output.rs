//! Writes to stdout and stderr. No text of a server's reaches a terminal or stderr unescaped.

use crate::failure::{Failure, Outcome};
use crate::secrets;
use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};
use indicatif::{ProgressBar, ProgressStyle};
use sansmcp::Printable;
use sansmcp::model::Progress;
use serde::Serialize;
use std::collections::BTreeMap;
use std::io::{self, IsTerminal, Write};
use std::sync::LazyLock;

pub const NAME: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dimmed();
pub const WARNING: Style = AnsiColor::Yellow.on_default().bold();
pub const ERROR: Style = AnsiColor::Red.on_default().bold();

/// It is drawn only on a terminal, and only from the first report on.
pub static PROGRESS: LazyLock<ProgressBar> = LazyLock::new(ProgressBar::hidden);

static IS_TERMINAL: LazyLock<bool> = LazyLock::new(|| io::stdout().is_terminal());
static HAS_COLOUR: LazyLock<bool> =
    LazyLock::new(|| AutoStream::choice(&io::stdout()) != ColorChoice::Never);

/// A server's text in a style, on one line.
pub fn styled(style: Style, text: &str) -> String {
    let style = if *HAS_COLOUR { style } else { Style::new() };
    format!("{style}{}{style:#}", line(text))
}

/// A server's text for stdout: byte for byte, unless a terminal would obey it.
pub fn text(text: &str) -> String {
    if *IS_TERMINAL {
        Printable(text).to_string()
    } else {
        text.into()
    }
}

/// A server's text on one line, so that it cannot pose as another entry.
pub fn line(text: &str) -> String {
    Printable(text).to_string().replace('\n', "\\n")
}

/// Prints lines that have been made safe.
pub fn print(text: &str) -> Result<(), Failure> {
    match *IS_TERMINAL {
        true => write(anstream::stdout(), text),
        false => write(io::stdout().lock(), text),
    }
}

/// Prints a server's content. Only a terminal gets a line feed that the server did not send.
pub fn print_content(content: &[u8]) -> Outcome {
    if *IS_TERMINAL {
        return print(&String::from_utf8_lossy(content));
    }
    let mut stdout = io::stdout().lock();
    stdout
        .write_all(content)
        .and_then(|()| stdout.flush())
        .map_err(Failure::Output)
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

pub fn print_json(value: &impl Serialize) -> Result<(), Failure> {
    let json = serde_json::to_string(value).map_err(|error| Failure::Output(error.into()))?;
    write(io::stdout().lock(), &safe_json(&json))
}

/// JSON on one line. Characters that JSON leaves alone but a terminal obeys are escaped.
pub fn safe_json(json: &str) -> String {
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
    safe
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

pub fn show<T: Serialize>(json: bool, result: &T, render: impl FnOnce(&T) -> String) -> Outcome {
    if json {
        print_json(result)
    } else {
        print(&render(result))
    }
}

/// The same for a result whose text is the server's own.
pub fn show_content<T: Serialize>(
    json: bool,
    result: &T,
    render: impl FnOnce(&T) -> String,
) -> Outcome {
    if json {
        print_json(result)
    } else {
        print_content(render(result).as_bytes())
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
