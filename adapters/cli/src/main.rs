//! The `sansmcp` command. `docs/cli.md` is its manual.

#![cfg_attr(not(unix), allow(dead_code, reason = "open connections are left out"))]

mod actions;
mod advice;
mod arguments;
mod call;
mod check;
mod connect;
mod convert;
mod failure;
mod forms;
mod group;
mod info;
mod interrupt;
mod members;
mod output;
mod place;
mod relay;
mod render;
mod rules;
mod schema;
mod secrets;
mod serve;
mod servers;
#[cfg_attr(not(unix), path = "sessions/unsupported.rs")]
mod sessions;
mod sign_in;
mod sync;
mod tool_page;
mod tools;
mod usage;

use clap::CommandFactory;
use failure::{Failure, Fault};
use place::Place;
use std::process::ExitCode;
use usage::{Action, Usage};

fn main() -> ExitCode {
    let usage = Usage::read(std::env::args_os().collect());
    // Before this process opens anything of its own.
    #[cfg(unix)]
    if let Action::KeepOpen { .. } = usage.action {
        sessions::close_inherited();
    }
    interrupt::install();
    match run(usage) {
        _ if interrupt::has_happened() => ExitCode::from(interrupt::STATUS),
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => report(failure),
    }
}

fn run(Usage { action, options }: Usage) -> Result<(), Failure> {
    match action {
        _ if options.all && (options.program.is_some() || options.server.is_some()) => Err(
            Failure::Usage("give either `--all` or one server, not both".into()),
        ),
        _ if options.replay.is_some()
            && (options.all || options.program.is_some() || options.server.is_some()) =>
        {
            Err(Failure::Usage(
                "`--replay` takes the place of a server, so name none".into(),
            ))
        }
        _ if options.all && !options.header.is_empty() => Err(Failure::Usage(
            "`--header` would go to every server of `--all`; put it in one's entry".into(),
        )),
        Action::Open { .. } | Action::KeepOpen { .. } | Action::Sessions | Action::Close { .. } => {
            sessions::run(action, options)
        }
        _ if options.session.is_some() => sessions::run(action, options),
        Action::Ask(ask) if options.all => group::run(ask, &options),
        Action::Check(_) | Action::Login { .. } | Action::Logout if options.all => {
            Err(group::refusal())
        }
        Action::Ask(ask) => actions::run(ask, &options, &Place::find(&options)?),
        Action::Serve { search } => serve::run(options, search),
        Action::Check(wanted) => check::run(&wanted, &options, &Place::find(&options)?),
        Action::Servers => servers::list(&options),
        Action::Login { no_browser } => {
            sign_in::login(&options, &Place::find(&options)?, no_browser)
        }
        Action::Logout => sign_in::logout(&options, &Place::find(&options)?),
        Action::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Usage::command(), "sansmcp", &mut script);
            output::print(&String::from_utf8_lossy(&script))
        }
    }
}

/// Says what went wrong, and gives the exit status for it.
fn report(failure: Failure) -> ExitCode {
    let Fault { status, message } = failure.into();
    if !message.is_empty() {
        output::remark(output::ERROR, "error:", &message);
    }
    ExitCode::from(status)
}
