//! The ways in which a run ends other than well.

use crate::secrets;
use crate::sync::lock;
use sansmcp::machine::internal::NO_HANDLER;
use sansmcp::model::RpcError;
use sansmcp::{Error, ErrorKind};
use std::sync::Mutex;

pub use sansmcp::internal::relay::command::Fault;

const WAIT_LONGER: &str = "To wait longer, give `--timeout SECONDS`.";

pub type Outcome = Result<(), Failure>;

#[derive(Debug)]
pub enum Failure {
    /// The tool reported an error or `check` a fault, which has been printed.
    Tool,
    Usage(String),
    /// With advice on what to do about it.
    Client(Error, Option<String>),
    /// It has been printed, and has this exit status.
    Reported(u8),
    /// It happened in an open connection's process.
    Relayed(Fault),
    Output(std::io::Error),
}

impl Failure {
    /// Whether a server has only passed back our own refusal, which `cause` reports better.
    pub fn echoes(&self, cause: &Fault) -> bool {
        let Self::Client(error, _) = self else {
            return false;
        };
        let said = error.rpc().map(|rpc| &*rpc.message);
        said.is_some_and(|said| !said.is_empty() && cause.message.ends_with(said))
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Client(error, None)
    }
}

impl From<Failure> for Fault {
    fn from(failure: Failure) -> Self {
        let (status, message) = match failure {
            Failure::Relayed(fault) => return fault,
            Failure::Tool => (1, String::new()),
            Failure::Reported(status) => (status, String::new()),
            // Whoever reads has seen enough, as `head` does.
            Failure::Output(error) if error.kind() == std::io::ErrorKind::BrokenPipe => {
                (0, String::new())
            }
            Failure::Output(error) => (4, format!("cannot write the output: {error}")),
            Failure::Usage(message) => (2, message),
            Failure::Client(error, advice) => {
                let data = error.rpc().and_then(|rpc| rpc.data.as_ref());
                let data = data.map(|data| format!("data: {:.2000}", data.as_str()));
                let is_timeout = error.kind() == ErrorKind::Timeout;
                let advice = advice.or_else(|| is_timeout.then(|| WAIT_LONGER.into()));
                let lines = [Some(error.to_string()), data, advice]
                    .into_iter()
                    .flatten();
                (exit_status(&error), Vec::from_iter(lines).join("\n"))
            }
        };
        let message = secrets::mask(&message);
        Self { status, message }
    }
}

static DEFERRED: Mutex<Option<Fault>> = Mutex::new(None);

/// Has the command fail at its end, once its result is shown. The first failure counts.
pub fn defer(failure: Failure) {
    lock(&DEFERRED).get_or_insert(failure.into());
}

pub fn take_deferred() -> Option<Fault> {
    lock(&DEFERRED).take()
}

/// Whether the server itself answered with an error.
pub fn is_refusal(error: &Error) -> bool {
    error.kind() == ErrorKind::Rpc && error.rpc().is_none_or(|rpc| rpc.code != Fault::CODE)
}

pub fn is_unknown_method(error: &Error) -> bool {
    error
        .rpc()
        .is_some_and(|rpc| rpc.code == RpcError::METHOD_NOT_FOUND)
}

/// Whether the server has asked a question in vain, or says that it would have to ask for a form or a visit.
pub fn needs_answer(error: &Error) -> bool {
    let lacking = error
        .rpc()
        .filter(|rpc| rpc.code == RpcError::MISSING_CLIENT_CAPABILITY);
    let lacks_forms = lacking.and_then(|rpc| {
        rpc.data
            .as_ref()?
            .get("requiredCapabilities")?
            .get("elicitation")
    });
    let refusal = format!("{NO_HANDLER} elicitation");
    let quotes_refusal = error
        .rpc()
        .is_some_and(|rpc| rpc.message.contains(&refusal));
    error.kind() == ErrorKind::Unanswered || lacks_forms.is_some() || quotes_refusal
}

pub fn needs_sign_in(error: &Error) -> bool {
    error.kind() == ErrorKind::Unauthorized || error.http_status() == Some(401)
}

/// A failed tool never exits 0, not even when nobody reads the output.
pub fn tool_outcome(failed: bool, printed: Outcome) -> Outcome {
    if failed { Err(Failure::Tool) } else { printed }
}

pub fn exit_status(error: &Error) -> u8 {
    match error.kind() {
        _ if needs_sign_in(error) => 6,
        _ if needs_answer(error) => 2,
        ErrorKind::InvalidInput => 2,
        ErrorKind::Rpc => 3,
        ErrorKind::Timeout => 5,
        _ => 4,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn answered(message: &str) -> Error {
        RpcError::new(RpcError::INTERNAL_ERROR, message).into()
    }

    #[test]
    fn our_own_refusal_is_recognised_in_a_servers_error() {
        let quoted = answered(&format!("{NO_HANDLER} elicitation (the form)"));
        assert_eq!(exit_status(&quoted), 2);
        assert_eq!(exit_status(&answered("the disk is full")), 3);

        let cause = Fault::of_usage("a form was refused: no answer");
        assert!(Failure::from(answered("no answer")).echoes(&cause));
        assert!(!Failure::from(answered("the disk is full")).echoes(&cause));
    }
}
