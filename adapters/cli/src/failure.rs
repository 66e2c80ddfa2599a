//! The ways in which a run ends other than well, and their exit statuses.

use crate::output;
use sansmcp::{Error, ErrorKind};
use std::process::ExitCode;

pub enum Failure {
    /// The tool reported an error, which has been printed.
    Tool,
    Usage(String),
    /// With advice on what to do about it.
    Client(Error, Option<String>),
    Output(std::io::Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Client(error, None)
    }
}

pub fn needs_sign_in(error: &Error) -> bool {
    error.kind() == ErrorKind::Unauthorized || error.http_status() == Some(401)
}

impl Failure {
    pub fn report(self) -> ExitCode {
        let (status, message) = match self {
            Self::Tool => return ExitCode::from(1),
            // Whoever reads has seen enough, as `head` does.
            Self::Output(error) if error.kind() == std::io::ErrorKind::BrokenPipe => {
                return ExitCode::SUCCESS;
            }
            Self::Output(error) => (4, format!("cannot write the output: {error}")),
            Self::Usage(message) => (2, message),
            Self::Client(error, advice) => {
                let status = match error.kind() {
                    _ if needs_sign_in(&error) => 6,
                    ErrorKind::InvalidInput | ErrorKind::Unanswered => 2,
                    ErrorKind::Rpc => 3,
                    ErrorKind::Timeout => 5,
                    _ => 4,
                };
                let data = error
                    .rpc()
                    .and_then(|rpc| rpc.data.as_ref())
                    .map(|data| format!("data: {:.2000}", data.as_str()));
                (
                    status,
                    [Some(error.to_string()), data, advice]
                        .into_iter()
                        .flatten()
                        .collect::<Vec<_>>()
                        .join("\n"),
                )
            }
        };
        output::remark(output::ERROR, "error:", &message);
        ExitCode::from(status)
    }
}
