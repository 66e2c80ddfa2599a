//! Finds the server that the options name, and connects to it.

use crate::arguments::Arguments;
use crate::failure::{Failure, needs_sign_in};
use crate::interrupt::{self, Stage};
use crate::output::{self, FAINT, WARNING};
use crate::usage::Options;
use crate::{forms, secrets};
use sansmcp::auth::{SignIn, store_key};
use sansmcp::blocking::{Blocking, Client};
use sansmcp::config::{Launch, Servers};
use sansmcp::model::{Implementation, LogMessage};
use sansmcp::{Builder, Command, Direction};
use std::ffi::OsString;
use std::path::Path;

/// How much of a frame `--verbose` shows.
const SHOWN_CHARACTERS: usize = 4000;

pub enum Place {
    Program(Command),
    Url {
        url: String,
        headers: Vec<(String, String)>,
    },
}

pub fn servers(options: &Options) -> Result<Servers, Failure> {
    Ok(options
        .config
        .as_ref()
        .map_or_else(|| Ok(Servers::discover(".")), Servers::load)?)
}

impl Place {
    pub fn find(options: &Options, program: Option<Vec<OsString>>) -> Result<Self, Failure> {
        let usage = |message: &str| Err(Failure::Usage(message.into()));
        let mut place = match (&options.server, program.as_deref()) {
            (Some(_), Some(_)) => {
                return usage("give either `--server` or a program after `--`, not both");
            }
            (None, None | Some([])) => {
                return usage(
                    "name a server: `--server URL`, `--server NAME` or `-- PROGRAM [ARG...]`",
                );
            }
            (None, Some([program, args @ ..])) => {
                Self::Program(Command::new(program).args(args).inherit_env())
            }
            (Some(url), None) if url.contains("://") => Self::Url {
                url: url.clone(),
                headers: Vec::new(),
            },
            (Some(name), None) => Self::named(options, name)?,
        };
        for header in &options.header {
            let Some((name, value)) = header.split_once(':') else {
                return usage("a header is written 'Name: value'");
            };
            let Self::Url { headers, .. } = &mut place else {
                return usage("`--header` needs a server with a URL");
            };
            headers.retain(|(known, _)| !known.eq_ignore_ascii_case(name.trim()));
            headers.push((name.trim().into(), value.trim().into()));
        }
        if let Self::Url { headers, .. } = &place {
            headers
                .iter()
                .for_each(|(_, value)| secrets::remember(value));
        }
        let own = if let Self::Program(command) = &place {
            command.get_envs().collect()
        } else {
            Vec::new()
        };
        let inherited: Vec<_> = std::env::vars_os().collect();
        for (name, value) in inherited
            .iter()
            .map(|(name, value)| (&**name, &**value))
            .chain(own)
        {
            if secrets::sounds_secret(&name.to_string_lossy()) {
                secrets::remember(&value.to_string_lossy());
            }
        }
        Ok(place)
    }

    fn named(options: &Options, name: &str) -> Result<Self, Failure> {
        let servers = servers(options)?;
        let hint = name
            .contains([':', '/'])
            .then(|| "A URL begins with http:// or https://.".into());
        let entry = servers
            .get(name)
            .map_err(|error| Failure::Client(error, hint))?;
        servers
            .problems()
            .iter()
            .for_each(|problem| output::remark(WARNING, "warning:", &problem.to_string()));
        match entry.resolve()? {
            Launch::Command(command) => Ok(Self::Program(command)),
            Launch::Url { url, headers, .. } => Ok(Self::Url { url, headers }),
            _ => Err(Failure::Usage(format!(
                "the command cannot reach a server of the kind of `{name}`"
            ))),
        }
    }

    /// The URL, unless the user sees to authorization by a header.
    pub fn url_to_sign_in(&self) -> Option<&str> {
        match self {
            Self::Url { url, headers }
                if !headers
                    .iter()
                    .any(|(name, _)| name.eq_ignore_ascii_case("authorization")) =>
            {
                Some(url)
            }
            _ => None,
        }
    }
}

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

fn show_frame(direction: Direction, frame: &[u8]) {
    let frame = secrets::mask(&String::from_utf8_lossy(frame));
    let cut = frame
        .char_indices()
        .nth(SHOWN_CHARACTERS)
        .map(|(at, _)| format!("{}… ({} bytes)", &frame[..at], frame.len()));
    output::remark(
        FAINT,
        if direction == Direction::Sent {
            "-->"
        } else {
            "<--"
        },
        &cut.unwrap_or(frame),
    );
}

fn builder(
    options: &Options,
    place: Place,
    sign_in: Option<SignIn>,
) -> Result<Builder<Blocking>, Failure> {
    let mut builder = match place {
        Place::Program(command) => Client::builder(command),
        Place::Url { url, headers } => headers
            .iter()
            .fold(Client::builder(url), |builder, (name, value)| {
                builder.header(name, value)
            }),
    };
    builder = builder
        .client_info(Implementation::new("sansmcp", env!("CARGO_PKG_VERSION")))
        .mode(options.mode)
        .on_warning(|warning| output::remark(WARNING, "warning:", &warning.to_string()));
    if let Some(sign_in) = sign_in {
        builder = builder.oauth(sign_in);
    }
    if let Some(timeout) = options.timeout {
        builder = builder
            .timeout(timeout)
            .limits(|limits| limits.total_timeout = limits.total_timeout.max(timeout));
    }
    if options.strict {
        builder = builder.strict();
    }
    if options.no_progress {
        builder = builder.without_progress();
    }
    if options.verbose {
        builder = builder
            .on_frame(show_frame)
            .on_stderr(|line| output::remark(FAINT, "server:", line));
    }
    if let Some(level) = &options.log_level {
        builder = builder.log_level(level.as_str().into()).on_log(show_log);
    }
    if let Some(file) = &options.cacert {
        builder = builder.root_certificates(read(file)?);
    }
    if let Some(file) = &options.cert {
        builder =
            builder.client_certificate(read(file)?, read(options.key.as_ref().unwrap_or(file))?);
    }
    let prepared = Arguments::read(&options.answer, options.answers.as_deref())?;
    // A server that is told of no handler can do without asking.
    if forms::has_terminal() || !prepared.is_empty() {
        builder = builder.on_form(move |_, form| forms::answer_form(&prepared, &form));
    }
    if forms::has_terminal() {
        builder = builder.on_url(|_, visit| Ok(forms::answer_url(&visit)));
    }
    Ok(builder)
}

/// Connects, does `work`, and closes. `sign_in` is used if the server has a URL and no header authorizes.
pub fn with_client(
    options: &Options,
    place: Place,
    sign_in: SignIn,
    work: impl FnOnce(&Client) -> Result<(), Failure>,
) -> Result<(), Failure> {
    let signs_in = place.url_to_sign_in().is_some();
    let mut builder = builder(options, place, signs_in.then_some(sign_in))?;
    interrupt::enter(Stage::Connecting(builder.cancel_handle()));
    let outcome = builder.connect().map_err(Failure::from).and_then(|client| {
        interrupt::enter(Stage::Connected(client.clone()));
        let outcome = work(&client);
        output::PROGRESS.finish_and_clear();
        if let (Err(error), Ok(())) = (client.close(), &outcome) {
            output::remark(WARNING, "warning:", &error.to_string());
        }
        outcome
    });
    outcome.map_err(|failure| match failure {
        Failure::Client(error, None) if signs_in && needs_sign_in(&error) => {
            Failure::Client(error, Some(sign_in_advice(options)))
        }
        Failure::Client(error, None) if error.kind() == sansmcp::ErrorKind::Unanswered => {
            Failure::Client(
                error,
                Some("A form is answered on a terminal, or by `--answer KEY=TEXT`.".into()),
            )
        }
        other => other,
    })
}

/// The command that signs in to this server, quoted for a shell.
pub fn sign_in_advice(options: &Options) -> String {
    let quoted = |word: &str| match word
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "+-./:@_".contains(c))
    {
        true => word.into(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    };
    let server = options.server.as_deref().unwrap_or_default();
    // The user and the query of a URL may be secret, and are no part of a sign-in's key.
    let server = if server.contains(['?', '@']) {
        store_key(server).unwrap_or_else(|_| server.into())
    } else {
        server.into()
    };
    let config = options
        .config
        .as_ref()
        .map(|file| format!(" --config {}", quoted(&file.to_string_lossy())));
    format!(
        "To sign in, run on a terminal: sansmcp login --server {}{}",
        quoted(&server),
        config.unwrap_or_default()
    )
}
