//! The `sansmcp` command. `docs/cli.md` is its manual.

mod actions;
mod arguments;
mod connect;
mod failure;
mod forms;
mod interrupt;
mod output;
mod render;
mod schema;
mod secrets;
mod sign_in;
mod usage;

use clap::{CommandFactory, Parser};
use connect::Place;
use failure::Failure;
use std::ffi::OsString;
use std::process::ExitCode;
use usage::{Action, Usage};

fn main() -> ExitCode {
    let mut args: Vec<OsString> = std::env::args_os().collect();
    let program = args
        .iter()
        .position(|arg| arg == "--")
        .map(|dashes| args.split_off(dashes).split_off(1));
    let usage = Usage::parse_from(args);
    interrupt::install();
    match run(usage, program) {
        _ if interrupt::has_happened() => ExitCode::from(interrupt::STATUS),
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => failure.report(),
    }
}

fn run(Usage { action, options }: Usage, program: Option<Vec<OsString>>) -> Result<(), Failure> {
    match action {
        Action::Ask(ask) => actions::run(ask, &options, Place::find(&options, program)?),
        Action::Servers => actions::servers(&options),
        Action::Login { no_browser } => {
            sign_in::login(&options, Place::find(&options, program)?, no_browser)
        }
        Action::Logout => sign_in::logout(&options, &Place::find(&options, program)?),
        Action::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Usage::command(), "sansmcp", &mut script);
            output::print(&String::from_utf8_lossy(&script))
        }
    }
}
