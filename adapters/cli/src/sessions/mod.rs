//! Open connections: a process in the background keeps a relay, which commands reach by a socket.

mod folder;
mod keeper;
mod record;
mod visit;

pub use keeper::close_inherited;

use crate::failure::{Failure, Outcome};
use crate::output::{self, FAINT, NAME, WARNING, line, list, styled};
use crate::usage::{Action, Options};
use folder::{Folder, Found, Greeting, trouble};
use record::Record;
use rustix::process::{Pid, Signal, kill_process};
use sansmcp::json;
use serde::Serialize;
use std::io::Read;
use std::time::Duration;

/// A group's servers are ended side by side, each within a few seconds.
const CLOSING: Duration = Duration::from_secs(10);

pub fn run(action: Action, options: Options) -> Outcome {
    let usage = |why: String| Err(Failure::Usage(why));
    let Some(name) = &options.session else {
        return match action {
            Action::Open { name, .. } => {
                keeper::launch(&name)?;
                conclude(
                    &options,
                    &name,
                    true,
                    &format!("Opened {name}. Use it with `--session {name}`"),
                )
            }
            Action::KeepOpen { .. } => keeper::keep(),
            Action::Close { name } => close(&options, &name),
            _ => list_all(&options),
        };
    };
    match (action, options.for_a_connection()) {
        (Action::Ask(_) | Action::Serve { .. }, Some(option)) => {
            usage(format!("`{option}` cannot be used with `--session`; give it to `open` instead"))
        }
        (Action::Check(_) | Action::Fuzz(_), _) => {
            usage("`check` and `fuzz` make their own connections; name the server itself".into())
        }
        (Action::Ask(ask), _) => visit::ask(ask, &options, name),
        (Action::Serve { search: false, .. }, _) if options.for_one_request().is_none() => {
            visit::serve(name)
        }
        _ => usage(
            "`--session` works only with a command that sends a request, or with `serve` without further options".into(),
        ),
    }
}

fn conclude(options: &Options, name: &str, is_open: bool, message: &str) -> Outcome {
    let result = json!({"name": name, "open": is_open});
    output::show(options.json, &result, |_| line(message))
}

fn close(options: &Options, name: &str) -> Outcome {
    let folder = Folder::open()?;
    let (record, file) = match folder.find(name)? {
        Found::Open(record, file) => (record, file),
        Found::Ended(why) => {
            return conclude(
                options,
                name,
                false,
                &format!("{name} had ended already: {why}"),
            );
        }
    };
    // The process closes the socket by ending. Its last words, if any, are a failure.
    let mut last_words = Vec::new();
    let asked = folder
        .connect(name, Greeting::Close)
        .and_then(|mut socket| {
            socket.set_read_timeout(Some(CLOSING))?;
            socket.read_to_end(&mut last_words)
        });
    if asked.is_err() && folder.is_open(name) {
        // Its servers' watchers then end them.
        let pid = Pid::from_raw(record.pid.try_into().unwrap_or(0));
        let killed = pid.map(|pid| kill_process(pid, Signal::KILL));
        killed.transpose().map_err(|error| trouble(error.into()))?;
    }
    folder.await_end(name, &file);
    if let Ok(fault) = serde_json::from_slice(&last_words) {
        return Err(Failure::Relayed(fault));
    }
    conclude(options, name, false, &format!("Closed {name}"))
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Listed {
    name: String,
    pid: u32,
    target: String,
    idle_seconds: f64,
}

fn list_all(options: &Options) -> Outcome {
    let folder = Folder::open()?;
    let mut all = Vec::new();
    for name in folder.names().map_err(trouble)? {
        match folder.find(&name) {
            Ok(Found::Open(
                Record {
                    pid,
                    target,
                    idle_seconds,
                    ..
                },
                _,
            )) => all.push(Listed {
                name,
                pid,
                target,
                idle_seconds,
            }),
            Ok(Found::Ended(why)) => {
                output::remark(WARNING, "note:", &format!("`{name}` has ended: {why}"))
            }
            // Another command has just tidied it away.
            Err(_) if !folder.is_open(&name) => {}
            Err(failure) => output::warn(crate::failure::Fault::from(failure).message),
        }
    }
    list(options.json, "sessions", &all, |one| {
        let note = format!(
            "process {}, closes after {} s without a command",
            one.pid, one.idle_seconds
        );
        format!(
            "{}  {}  {}\n",
            styled(NAME, &one.name),
            line(&one.target),
            styled(FAINT, &note)
        )
    })
}
