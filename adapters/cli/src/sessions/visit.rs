//! A command's visit to an open connection.

use super::folder::{Folder, Found, Greeting, RecordFile};
use super::record::Record;
use crate::actions::{self, Way};
use crate::failure::{self, Failure, Fault, Outcome};
use crate::info::Info;
use crate::members::{Survey, Topic};
use crate::relay::REOPEN;
use crate::relay::command::{
    EXTENSION, FAILURE, INFO, REQUEST, SECRETS, SURVEY, Secret, WARNING, Wishes,
};
use crate::rules::Rules;
use crate::usage::{Ask, Options};
use crate::{connect, group, output, secrets};
use sansmcp::blocking::{Blocking, Client};
use sansmcp::model::{Json, JsonObject, Notification, ProtocolVersion};
use sansmcp::{Call, Error, ErrorKind, Mode, json};
use std::cell::RefCell;
use std::io;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, mpsc};
use std::time::Duration;

/// The background process keeps the time. This is for one that has stopped doing so.
const SLACK: Duration = Duration::from_secs(5);

struct Session<'a> {
    folder: Folder,
    name: &'a str,
    record: Record,
    file: RecordFile,
}

fn ended(name: &str, why: &str) -> String {
    format!(
        "the connection `{name}` has ended, and its state is gone: {why}. Open a new one with `sansmcp open {name} …`"
    )
}

fn lost(message: String) -> Failure {
    Failure::Relayed(Fault { status: 4, message })
}

impl<'a> Session<'a> {
    fn find(name: &'a str) -> Result<Self, Failure> {
        let folder = Folder::open()?;
        match folder.find(name)? {
            Found::Open(record, file) => Ok(Self {
                file,
                folder,
                name,
                record,
            }),
            Found::Ended(why) => Err(lost(ended(name, &why))),
        }
    }

    /// Says why the socket has failed, if that is because the process is gone.
    fn explain(&self, error: &dyn std::fmt::Display, may_have_run: bool) -> Failure {
        let doubt = if may_have_run {
            " (the call may have run)"
        } else {
            ""
        };
        lost(match self.folder.await_end(self.name, &self.file) {
            Some(why) => ended(self.name, &format!("{why}{doubt}")),
            None => format!("cannot use the connection `{}`: {error}", self.name),
        })
    }

    fn connect(&self, greeting: Greeting) -> Result<UnixStream, Failure> {
        let socket = self.folder.connect(self.name, greeting);
        socket.map_err(|error| self.explain(&error, false))
    }
}

struct Visit<'a> {
    session: Session<'a>,
    options: &'a Options,
    version: ProtocolVersion,
    /// The background process applies the real ones.
    rules: Rules,
}

fn take_note(Notification { method, params, .. }: Notification) {
    match &*method {
        WARNING => params
            .get("message")
            .iter()
            .flat_map(Json::parse::<String>)
            .for_each(output::warn),
        SECRETS => {
            let all = params
                .get("all")
                .and_then(|all| all.parse::<Vec<Secret>>().ok());
            secrets::never_quote(all.into_iter().flatten().map(|one| one.secret));
        }
        FAILURE => params
            .parse()
            .into_iter()
            .map(Failure::Relayed)
            .for_each(failure::defer),
        _ => {}
    }
}

impl Way for Visit<'_> {
    fn connected(&self, work: &dyn Fn(&Client) -> Outcome) -> Outcome {
        let timeout = self.options.timeout;
        let wishes = Wishes {
            timeout,
            has_answers: self.options.has_answers(),
        };
        let mut builder = Client::builder(self.session.connect(Greeting::Command)?)
            .mode(Mode::Pinned(self.version))
            .extension(EXTENSION, Json::new(wishes)?)
            .on_notification(take_note)
            .limits(|limits| {
                limits.connect_timeout = timeout.unwrap_or(limits.connect_timeout);
                limits.call_timeout = timeout
                    .unwrap_or(limits.total_timeout)
                    .saturating_add(SLACK);
                limits.total_timeout = limits.total_timeout.max(limits.call_timeout);
                // A list comes as one message.
                limits.message_bytes = limits.listing_bytes;
            });
        if self.options.validate {
            builder = builder.validate_output();
        }
        if self.options.verbose {
            builder = builder.on_frame(connect::show_frame);
        }
        let outcome = connect::with_client(connect::attended(builder, self.options)?, work);
        outcome.map_err(|failure| {
            let Failure::Client(error, _) = &failure else {
                return failure;
            };
            let carried = error.rpc().filter(|rpc| rpc.code == Fault::CODE);
            match carried.and_then(|rpc| rpc.data.as_ref()?.parse().ok()) {
                Some(fault) => Failure::Relayed(fault),
                None if matches!(error.kind(), ErrorKind::Transport | ErrorKind::Closed)
                    && !crate::interrupt::has_happened() =>
                {
                    self.session.explain(error, error.may_have_run())
                }
                None => failure,
            }
        })
    }

    fn rules(&self) -> &Rules {
        &self.rules
    }

    fn info(&self, client: &Client) -> Result<Info, Error> {
        client.request(INFO, ()).wait()
    }

    fn request(
        &self,
        client: &Client,
        method: &str,
        params: &JsonObject,
    ) -> Call<'static, Json, Blocking> {
        #[derive(serde::Serialize)]
        struct Wrapped<'a> {
            method: &'a str,
            params: &'a JsonObject,
        }
        client.request(REQUEST, Wrapped { method, params })
    }
}

impl Visit<'_> {
    fn survey(&self, topic: Topic) -> Result<Survey, Failure> {
        let survey = RefCell::default();
        self.connected(&|client| {
            survey.replace(client.request(SURVEY, json!({"topic": topic})).wait()?);
            Ok(())
        })?;
        Ok(survey.into_inner())
    }

    /// Fails as a direct call would, if the server of `tool` is unknown or down.
    fn check_server_of(&self, tool: &str) -> Outcome {
        let survey = self.survey(Topic::Servers)?;
        let (server, _) = group::server_of(tool, &survey.servers)?;
        let failed = survey
            .failures
            .iter()
            .find(|failed| failed.server == *server);
        failed.map_or(Ok(()), |failed| {
            Err(Failure::Relayed(Fault {
                status: failed.status,
                message: match (&failed.advice, failed.status) {
                    (None, 4) => format!("{}\n{REOPEN}", failed.error),
                    _ => failed.explanation(),
                },
            }))
        })
    }
}

pub fn ask(ask: Ask, options: &Options, name: &str) -> Outcome {
    // A legacy client can be asked at any time. A modern one learns when its listener is in place.
    let version = match ask {
        Ask::Listen { .. } => ProtocolVersion::V2026_07_28,
        _ => ProtocolVersion::V2025_11_25,
    };
    let session = Session::find(name)?;
    let rules = Rules::default();
    let visit = Visit {
        session,
        options,
        version,
        rules,
    };
    match &ask {
        _ if !visit.session.record.is_group => {}
        Ask::Call { tool, .. } => visit.check_server_of(tool)?,
        _ => return group::show(&ask, options, |topic| visit.survey(topic)),
    }
    actions::run_by(ask, options, &visit)
}

/// Lets a host on stdin and stdout use the connection.
pub fn serve(name: &str) -> Outcome {
    let session = Session::find(name)?;
    let socket = Arc::new(session.connect(Greeting::Host)?);
    let (writing, (has_left, left)) = (socket.clone(), mpsc::channel());
    let forward = move || {
        drop(io::copy(&mut io::stdin(), &mut &*writing));
        has_left
            .send(())
            .map(|()| writing.shutdown(Shutdown::Write))
    };
    let forwarding = std::thread::Builder::new().spawn(forward);
    let copied = forwarding.and_then(|_| io::copy(&mut &*socket, &mut io::stdout()));
    match (copied, left.try_recv()) {
        (_, Ok(())) => Ok(()),
        (Err(error), _) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        _ => Err(session.explain(&"it has hung up", false)),
    }
}
