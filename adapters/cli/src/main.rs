//! The `sansmcp` command. `docs/cli.md` is its manual.

#![cfg_attr(not(unix), allow(dead_code, reason = "open connections are left out"))]

mod actions;
mod advice;
mod answers;
mod arguments;
mod call;
mod chain;
mod check;
mod connect;
mod convert;
mod failure;
mod forms;
mod fuzz;
mod group;
mod info;
mod interrupt;
mod members;
mod output;
mod place;
mod recordings;
mod relay;
mod render;
mod rules;
mod save;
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

use advice::Way;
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
    #[cfg(unix)]
    raise_descriptor_limit();
    interrupt::install();
    let outcome = run(usage);
    if interrupt::has_happened() {
        interrupt::exit();
    }
    let deferred = failure::take_deferred();
    let is_an_echo =
        |failure: &Failure| deferred.as_ref().is_some_and(|cause| failure.echoes(cause));
    let failure = outcome.err().filter(|failure| !is_an_echo(failure));
    let mut status = failure.map_or(0, |failure| report(failure.into()));
    // The same status means that the same thing has been said.
    if let Some(fault) = deferred.filter(|fault| fault.status != status) {
        status = report(fault);
    }
    // A mistyped name also gets an error from the server, and must not cost an earlier recording.
    if let Err(failure) = recordings::finish(status == 0) {
        status = report(failure.into());
    }
    ExitCode::from(status)
}

/// Each server and each HTTP call takes descriptors, and macOS allows only 256 unless more are asked for.
#[cfg(unix)]
fn raise_descriptor_limit() {
    use rustix::process::{Resource, getrlimit, setrlimit};
    // macOS refuses more. Servers inherit the limit, and some are slow to start under a huge one.
    const WANTED: u64 = 10_240;
    let mut limit = getrlimit(Resource::Nofile);
    let allowed = limit.maximum.map_or(WANTED, |maximum| maximum.min(WANTED));
    if limit.current.is_some_and(|current| current < allowed) {
        limit.current = Some(allowed);
        let _ = setrlimit(Resource::Nofile, limit);
    }
}

fn run(Usage { action, options }: Usage) -> Result<(), Failure> {
    match action {
        _ if options.all && (options.program.is_some() || options.server.is_some()) => Err(
            Failure::Usage("give either `--all` or one server, not both".into()),
        ),
        _ if options.replay.is_some()
            && (options.program.is_some() || options.server.is_some()) =>
        {
            Err(Failure::Usage(
                "give either `--replay` or a server, not both".into(),
            ))
        }
        _ if options.all && !options.header.is_empty() => Err(Failure::Usage(
            "`--header` would go to every server of `--all`; put it in that server's config entry"
                .into(),
        )),
        _ if options.all && !options.env.is_empty() => Err(Failure::Usage(
            "`--env` would go to every server of `--all`; put it in that server's config entry"
                .into(),
        )),
        Action::Open { .. } | Action::KeepOpen { .. } | Action::Sessions | Action::Close { .. } => {
            sessions::run(action, options)
        }
        _ if options.session.is_some() => sessions::run(action, options),
        Action::Ask(ask) if options.all => group::run(ask, &options),
        Action::Check(_) | Action::Fuzz(_) | Action::Login { .. } | Action::Logout
            if options.all =>
        {
            Err(group::refusal())
        }
        Action::Ask(ask) => actions::run(ask, &options, &Place::find(&options)?),
        Action::Serve { search, no_browser } => serve::run(options, search, !no_browser),
        Action::Check(wanted) => check::run(&wanted, &options, &Place::find(&options)?),
        Action::Fuzz(wanted) => fuzz::run(&wanted, &options, &Place::find(&options)?),
        Action::Servers => servers::list(&options),
        Action::Login { no_browser, device } => {
            let way = match (device, no_browser) {
                (true, _) => Way::Device,
                (_, true) => Way::Pasting,
                _ => Way::Browser,
            };
            sign_in::login(&options, &Place::find(&options)?, way)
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
fn report(Fault { status, message }: Fault) -> u8 {
    if !message.is_empty() {
        output::remark(output::ERROR, "error:", &message);
    }
    status
}
