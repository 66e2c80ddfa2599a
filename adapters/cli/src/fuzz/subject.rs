//! The server that is being fuzzed: one call at a time, what went wrong with it, and a new start after that.

use crate::advice::Way;
use crate::failure::{Failure, needs_sign_in};
use crate::interrupt::{self, Stage};
use crate::place::{Place, Reach};
use crate::sync::lock;
use crate::usage::Options;
use crate::{arguments, connect, forms, sign_in};
use sansmcp::blocking::Client;
use sansmcp::machine::internal::schema::Validator;
use sansmcp::model::{CallToolResult, JsonObject, RpcError, Tool};
use sansmcp::{Error, ErrorKind, WarningKind};
use serde::Serialize;
use serde_json::Value;
use std::sync::{Arc, Mutex};
use std::time::Duration;

const TIMEOUT: Duration = Duration::from_secs(10);
/// Progress renews the timeout, up to so many times in all.
const TIMEOUTS_IN_ALL: u32 = 6;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Crash,
    Hang,
    BrokenFrame,
    InternalError,
    OutputMismatch,
}

impl Kind {
    pub fn needs_a_restart(self) -> bool {
        matches!(self, Self::Crash | Self::Hang | Self::BrokenFrame)
    }
}

pub struct Symptom {
    pub kind: Kind,
    pub message: String,
    /// It took the whole timeout.
    pub is_slow: bool,
}

impl Symptom {
    fn new(kind: Kind, message: impl ToString) -> Self {
        Self {
            kind,
            message: message.to_string(),
            is_slow: kind == Kind::Hang,
        }
    }

    /// `None` for an error that a sound server may give, such as a refusal of the arguments.
    fn of_error(error: Error) -> Result<Option<Self>, Failure> {
        let code = error.rpc().map(|rpc| rpc.code);
        let kind = match (error.kind(), error.http_status()) {
            _ if needs_sign_in(&error) || interrupt::has_happened() => return Err(error.into()),
            (_, Some(429)) => return Err(error.into()),
            _ if code == Some(RpcError::INTERNAL_ERROR) => Kind::InternalError,
            (_, Some(500..)) => Kind::InternalError,
            (ErrorKind::Timeout, _) => Kind::Hang,
            (ErrorKind::Protocol, _) => Kind::BrokenFrame,
            (ErrorKind::Transport | ErrorKind::Closed, None) => Kind::Crash,
            _ => return Ok(None),
        };
        Ok(Some(Self::new(kind, error)))
    }

    fn of_result(result: &CallToolResult, output: Option<&Validator>) -> Option<Self> {
        let output = output.filter(|_| !result.is_error)?;
        let why = match &result.structured_content {
            Some(content) => output
                .check(content)
                .err()
                .filter(|error| error.kind() != ErrorKind::Limit)?
                .to_string(),
            None => {
                "the tool has an output schema, but its result has no structured content".into()
            }
        };
        Some(Self::new(Kind::OutputMismatch, why))
    }
}

pub struct Subject<'a> {
    pub options: Options,
    pub timeout: Duration,
    /// The last call had a result with `isError`.
    pub has_tool_failed: bool,
    /// The last call ended in an error that is no finding, such as the need for a form.
    pub was_refused: bool,
    place: &'a Place,
    meta: JsonObject,
    client: Option<Client>,
    /// What the server listed when it was last started.
    tools: Vec<Tool>,
    /// The first fault in a frame since the current call began.
    fault: Arc<Mutex<Option<String>>>,
}

impl<'a> Subject<'a> {
    pub fn new(options: &Options, place: &'a Place) -> Result<Self, Failure> {
        if matches!(place.reach, Reach::Replay(_))
            || options.record.is_some()
            || options.has_answers()
        {
            return Err(Failure::Usage(
                "`fuzz` takes no `--replay`, no `--record` and no answers to forms".into(),
            ));
        }
        Ok(Self {
            options: Options {
                strict: false,
                validate: false,
                ..options.clone()
            },
            timeout: options.timeout.unwrap_or(TIMEOUT),
            meta: arguments::flat(&options.meta)?,
            has_tool_failed: false,
            was_refused: false,
            place,
            client: None,
            tools: Vec::new(),
            fault: Arc::default(),
        })
    }

    /// It offers no forms, since nobody could mean an answer to them.
    fn connect(&self) -> Result<Client, Failure> {
        let sign_in = sign_in::stored(&self.options, self.place, forms::has_terminal());
        let fault = self.fault.clone();
        let builder = connect::builder(&self.options, self.place, sign_in)?.without_restart();
        let mut builder = connect::with_roots(builder, &self.options).on_warning(move |warning| {
            if matches!(warning.kind(), WarningKind::Fault | WarningKind::Noise) {
                lock(&fault).get_or_insert(warning.to_string());
            }
        });
        interrupt::enter(Stage::Connecting(builder.cancel_handle()));
        let client = builder.connect()?;
        interrupt::enter(Stage::Connected(client.clone()));
        Ok(client)
    }

    fn client(&mut self) -> Result<Client, Failure> {
        if let Some(client) = &self.client {
            return Ok(client.clone());
        }
        let advise = |failure| {
            sign_in::advised(
                &self.options,
                Way::browser_if(forms::has_terminal()),
                failure,
            )
        };
        let client = self.connect().map_err(advise)?;
        // What a server says wrongly as it starts or lists is for `check` to find, and no call's fault.
        self.tools = client.list_all_tools().wait()?;
        Ok(self.client.insert(client).clone())
    }

    pub fn tools(&mut self) -> Result<Vec<Tool>, Failure> {
        self.client()?;
        Ok(self.tools.clone())
    }

    pub fn call(
        &mut self,
        tool: &str,
        arguments: &Value,
        output: Option<&Validator>,
    ) -> Result<Option<Symptom>, Failure> {
        let client = self.client()?;
        lock(&self.fault).take();
        let call = client
            .call_tool(tool, arguments)
            .meta(&self.meta)
            .timeout(self.timeout);
        let outcome = call
            .total_timeout(self.timeout.saturating_mul(TIMEOUTS_IN_ALL))
            .wait();
        self.has_tool_failed = outcome.as_ref().is_ok_and(|result| result.is_error);
        let has_error = outcome.is_err();
        let mut symptom = match outcome {
            Ok(result) => Symptom::of_result(&result, output),
            Err(error) => Symptom::of_error(error)?,
        };
        self.was_refused = has_error && symptom.is_none();
        let needs_a_restart = |symptom: &Option<Symptom>| {
            symptom
                .as_ref()
                .is_some_and(|symptom| symptom.kind.needs_a_restart())
        };
        // A server may answer, and then die or stop.
        if !needs_a_restart(&symptom)
            && let Err(error) = client.ping().timeout(self.timeout).wait()
        {
            let later = Symptom::of_error(error)?;
            symptom = later
                .filter(|later| matches!(later.kind, Kind::Crash | Kind::Hang))
                .or(symptom);
        }
        if let Some(fault) = lock(&self.fault).take().filter(|_| {
            symptom
                .as_ref()
                .is_none_or(|symptom| symptom.kind != Kind::Crash)
        }) {
            let is_slow = symptom.is_some_and(|symptom| symptom.is_slow);
            symptom = Some(Symptom {
                is_slow,
                ..Symptom::new(Kind::BrokenFrame, fault)
            });
        }
        if needs_a_restart(&symptom) {
            self.close();
        }
        Ok(symptom)
    }

    /// The next call starts the server again.
    pub fn close(&mut self) {
        // What has gone wrong is known already.
        drop(self.client.take().map(|client| client.close()));
    }
}

impl Drop for Subject<'_> {
    fn drop(&mut self) {
        self.close();
    }
}
