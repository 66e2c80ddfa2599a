//! Connects to a server, with what the options say.

use crate::answers::Answers;
use crate::failure::{Failure, needs_answer};
use crate::interrupt::{self, Stage};
use crate::output::{self, FAINT};
use crate::place::{Place, Reach};
use crate::usage::Options;
use crate::{forms, recordings, secrets};
use sansmcp::auth::SignIn;
use sansmcp::blocking::{Blocking, Client};
use sansmcp::machine::internal::NO_HANDLER;
use sansmcp::model::LogMessage;
use sansmcp::{Builder, Direction, Error, Flavor, Target};
use std::fmt::Display;
use std::path::Path;
use std::sync::Mutex;

/// How much of a frame `--verbose` shows.
const SHOWN_CHARACTERS: usize = 4000;

fn read(file: &Path) -> Result<Vec<u8>, Failure> {
    std::fs::read(file)
        .map_err(|error| Failure::Usage(format!("cannot read {}: {error}", file.display())))
}

fn show_log(log: LogMessage) {
    let text = log.data.parse().unwrap_or_else(|_| log.data.to_string());
    output::remark(
        FAINT,
        &format!("{}:", output::line(log.level.as_str())),
        &text,
    );
}

pub fn show_frame(direction: Direction, frame: &[u8]) {
    // More than is shown is masked, so that the cut halves no secret.
    let start = &frame[..frame.len().min(8 * SHOWN_CHARACTERS)];
    let masked = secrets::mask(&String::from_utf8_lossy(start));
    let cut = masked
        .char_indices()
        .nth(SHOWN_CHARACTERS)
        .map(|(at, _)| format!("{}… ({} bytes)", &masked[..at], frame.len()));
    output::remark(
        FAINT,
        if direction == Direction::Sent {
            "-->"
        } else {
            "<--"
        },
        &cut.unwrap_or(masked),
    );
}

/// The way to the server, without handlers and without observers for its warnings and logs.
pub fn builder<F: Flavor>(
    options: &Options,
    place: &Place,
    sign_in: Option<SignIn>,
) -> Result<Builder<F>, Failure> {
    let mut builder = match &place.reach {
        Reach::Program(command) => sansmcp::Client::builder(command.clone()),
        Reach::Replay(replay) => sansmcp::Client::builder(replay.clone()),
        Reach::Url {
            url,
            headers,
            launch,
        } => {
            let target = launch
                .clone()
                .map_or_else(|| Target::from(url), Target::from);
            let add =
                |builder: Builder<F>, (name, value): &(String, String)| builder.header(name, value);
            headers.iter().fold(sansmcp::Client::builder(target), add)
        }
    };
    builder = builder
        .client_info(options.chain.identity())
        .mode(options.mode);
    if let Some(sign_in) = sign_in {
        builder = builder.oauth(sign_in);
    }
    builder = builder.limits(|limits| {
        let entry = place.rules.entry.as_ref();
        let connect = options.timeout.or_else(|| entry?.connect_timeout());
        let call = options.timeout.or_else(|| entry?.call_timeout());
        limits.connect_timeout = connect.unwrap_or(limits.connect_timeout);
        limits.call_timeout = call.unwrap_or(limits.call_timeout);
        limits.total_timeout = limits.total_timeout.max(limits.call_timeout);
    });
    if options.strict {
        builder = builder.strict();
    }
    if let Some(path) = &options.record {
        builder = builder.record(recordings::recorder(path, place.rules.name_in_group())?);
    }
    if options.validate {
        builder = builder.validate_output();
    }
    if options.no_progress {
        builder = builder.without_progress();
    }
    if options.verbose {
        let label = format!(
            "{}:",
            output::line(place.rules.name_in_group().unwrap_or("server"))
        );
        builder = builder
            .on_frame(show_frame)
            .on_stderr(move |line| output::remark(FAINT, &label, line));
    }
    if let Some(path) = &options.unix_socket {
        builder = through_socket(builder, place, path)?;
    }
    if let Some(file) = &options.cacert {
        builder = builder.root_certificates(read(file)?);
    }
    if let Some(file) = &options.cert {
        builder =
            builder.client_certificate(read(file)?, read(options.key.as_ref().unwrap_or(file))?);
    }
    Ok(builder)
}

#[cfg_attr(not(unix), allow(unused_variables))]
fn through_socket<F: Flavor>(
    builder: Builder<F>,
    place: &Place,
    path: &Path,
) -> Result<Builder<F>, Failure> {
    #[cfg(unix)]
    if matches!(place.reach, Reach::Url { .. }) && place.rules.name_in_group().is_none() {
        return Ok(builder.unix_socket(path));
    }
    Err(Failure::Usage(
        "`--unix-socket` needs one server with a URL, and a system with Unix sockets".into(),
    ))
}

/// Says which server of a group a text is about.
pub fn about(server: &str, text: impl Display) -> String {
    match server {
        "" => text.to_string(),
        _ => format!("{server}: {text}"),
    }
}

pub fn with_roots(builder: Builder<Blocking>, options: &Options) -> Builder<Blocking> {
    let roots = options.root.clone();
    match roots.is_empty() {
        true => builder,
        false => builder.on_roots(move |_| Ok(roots.clone())),
    }
}

/// Has the user see the logs, and answer the questions.
pub fn attended(
    mut builder: Builder<Blocking>,
    options: &Options,
) -> Result<Builder<Blocking>, Failure> {
    if let Some(level) = &options.log_level {
        builder = builder.log_level(level.as_str().into()).on_log(show_log);
    }
    builder = with_roots(builder, options);
    let answers = Mutex::new(Answers::read(options)?);
    // A server that is told of no handler can do without asking.
    if forms::has_terminal() || options.has_answers() {
        builder = builder.on_form(move |_, form| forms::answer_form(&answers, &form));
    }
    if forms::has_terminal() {
        builder = builder.on_url(|_, visit| Ok(forms::answer_url(&visit)));
    }
    Ok(builder)
}

/// For a command that reaches its server itself.
pub fn direct(
    options: &Options,
    place: &Place,
    sign_in: Option<SignIn>,
) -> Result<Builder<Blocking>, Failure> {
    let server = place.rules.name_in_group().unwrap_or_default().to_owned();
    let warn = move |warning| output::warn(about(&server, warning));
    attended(builder(options, place, sign_in)?.on_warning(warn), options)
}

/// Connects, does `work`, and closes.
pub fn with_client(
    mut builder: Builder<Blocking>,
    work: impl FnOnce(&Client) -> Result<(), Failure>,
) -> Result<(), Failure> {
    interrupt::enter(Stage::Connecting(builder.cancel_handle()));
    let outcome = builder.connect().map_err(Failure::from).and_then(|client| {
        interrupt::enter(Stage::Connected(client.clone()));
        let outcome = work(&client);
        output::PROGRESS.finish_and_clear();
        // A recording that has failed is reported at the end of the run.
        if let (Err(error), Ok(()), Ok(())) = (client.close(), &outcome, recordings::check()) {
            output::warn(error);
        }
        outcome
    });
    outcome.map_err(advise_on_forms)
}

pub fn advise_on_forms(failure: Failure) -> Failure {
    const ADVICE: &str =
        "To answer a form, run this on a terminal, or give `--answer FIELD=TEXT` for each field.";
    // A handler's own refusal already says what to give.
    let had_no_handler =
        |error: &Error| error.rpc().is_some() || error.to_string().contains(NO_HANDLER);
    match failure {
        Failure::Client(error, None) if needs_answer(&error) && had_no_handler(&error) => {
            Failure::Client(error, Some(ADVICE.into()))
        }
        other => other,
    }
}
