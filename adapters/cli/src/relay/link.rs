//! One host's stream: runs its machine, and does what that says.

use super::host::{AskId, Audience, Effect, Host, JobId, Work};
use super::message::{Outcome, internal};
use super::terms::Terms;
use crate::sync::lock;
use sansmcp::machine::wire::{Line, LineDecoder};
use sansmcp::model::{Json, JsonObject, RpcError};
use sansmcp::{Limits, Question};
use smol::Task;
use smol::channel::{self, Sender};
use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufRead, Write};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, mpsc};
use std::time::Duration;

/// Notifications are dropped while so many bytes wait for a host that does not read.
const MAX_BACKLOG: usize = 16 << 20;

/// Who does the hosts' jobs. Neither method may call a link.
pub trait Worker: Send + Sync {
    fn start(self: Arc<Self>, ticket: Ticket, work: Work, terms: Terms) -> Task<()>;
    fn notify(self: Arc<Self>, method: String, params: JsonObject);
}

pub struct Link {
    pub audience: Audience,
    state: Mutex<State>,
    has_written: Condvar,
    worker: Arc<dyn Worker>,
}

struct State {
    host: Host,
    /// Dropping one cancels its call.
    tasks: BTreeMap<JobId, Task<()>>,
    askers: BTreeMap<AskId, Sender<Outcome>>,
    /// Until the link is closed.
    output: Option<mpsc::Sender<Vec<u8>>>,
    backlog: usize,
}

/// A job, and the way back to its host.
#[derive(Clone)]
pub struct Ticket {
    pub link: Arc<Link>,
    pub job: JobId,
}

impl Link {
    /// Starts the thread that writes.
    pub fn new(
        worker: Arc<dyn Worker>,
        audience: Audience,
        mut writer: impl Write + Send + 'static,
    ) -> io::Result<Arc<Self>> {
        let (output, lines) = mpsc::channel::<Vec<u8>>();
        let link = Arc::new(Self {
            audience,
            state: Mutex::new(State {
                host: Host::new(audience, RandomState::new().hash_one(0)),
                tasks: BTreeMap::new(),
                askers: BTreeMap::new(),
                output: Some(output),
                backlog: 0,
            }),
            has_written: Condvar::new(),
            worker,
        });
        let own = link.clone();
        std::thread::Builder::new().spawn(move || {
            for line in lines {
                if writer
                    .write_all(&line)
                    .and_then(|()| writer.flush())
                    .is_err()
                {
                    return own.close();
                }
                own.state().backlog -= line.len();
                own.has_written.notify_all();
            }
        })?;
        Ok(link)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    /// Reads until the host goes.
    pub fn read(self: &Arc<Self>, mut reader: impl BufRead) {
        let limit = Limits::default().message_bytes;
        let mut lines = LineDecoder::new(limit);
        let on_line = |line: Line<'_>| {
            self.with(|host| match line {
                Line::Whole(line) => host.receive(line),
                _ => host.refuse_line(RpcError::new(
                    RpcError::INVALID_REQUEST,
                    format!("a message is over {limit} bytes"),
                )),
            })
        };
        loop {
            match reader.fill_buf() {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Ok([]) | Err(_) => return lines.finish(on_line),
                Ok(piece) => {
                    let length = piece.len();
                    lines.feed(piece, on_line);
                    reader.consume(length);
                }
            }
        }
    }

    /// Waits until every request is answered and every line written, or for `grace`.
    pub fn drain(&self, grace: Duration) {
        let is_busy = |state: &mut State| {
            state.output.is_some() && (state.backlog > 0 || state.host.owes_a_response())
        };
        drop(
            self.has_written
                .wait_timeout_while(self.state(), grace, is_busy),
        );
    }

    /// Cancels the host's jobs, and refuses the questions that wait for it.
    pub fn close(&self) {
        let mut state = self.state();
        state.output = None;
        state.tasks.clear();
        state.askers.clear();
        self.has_written.notify_all();
    }

    pub fn with(self: &Arc<Self>, change: impl FnOnce(&mut Host)) {
        self.step(|state| change(&mut state.host));
    }

    fn step<T>(self: &Arc<Self>, change: impl FnOnce(&mut State) -> T) -> Option<T> {
        let mut state = self.state();
        state.output.as_ref()?;
        let value = change(&mut state);
        while let Some(effect) = state.host.poll_effect() {
            match effect {
                Effect::Tell(_) if state.backlog > MAX_BACKLOG => {}
                Effect::Send(frame) | Effect::Tell(frame) => state.write(&frame),
                Effect::Start(job, work, terms) => {
                    let ticket = Ticket {
                        link: self.clone(),
                        job,
                    };
                    state
                        .tasks
                        .insert(job, self.worker.clone().start(ticket, work, terms));
                }
                Effect::Cancel(job) => drop(state.tasks.remove(&job)),
                Effect::Answer(ask, answer) => drop(
                    state
                        .askers
                        .remove(&ask)
                        .map(|asker| asker.try_send(answer)),
                ),
                Effect::Notify(method, params) => self.worker.clone().notify(method, params),
            }
        }
        Some(value)
    }

    /// Dropping the future withdraws the question.
    pub async fn ask(self: &Arc<Self>, owner: Option<JobId>, question: Question) -> Outcome {
        let (asker, answer) = channel::bounded(1);
        let ask = self.step(|state| {
            let ask = state.host.ask(owner, question);
            state.askers.insert(ask, asker);
            ask
        });
        let _withdrawal = ask.map(|ask| Withdrawal(self, ask));
        answer
            .recv()
            .await
            .unwrap_or_else(|_| Err(internal("the host has gone")))
    }
}

impl State {
    /// A server on HTTP may have laid its JSON out on many lines.
    fn write(&mut self, frame: &Json) {
        let on_one_line = frame
            .as_str()
            .bytes()
            .filter(|byte| !matches!(byte, b'\n' | b'\r'));
        let line = Vec::from_iter(on_one_line.chain([b'\n']));
        self.backlog += line.len();
        drop(self.output.as_ref().map(|output| output.send(line)));
    }
}

struct Withdrawal<'a>(&'a Arc<Link>, AskId);

impl Drop for Withdrawal<'_> {
    fn drop(&mut self) {
        self.0.step(|state| {
            state.askers.remove(&self.1);
            state.host.withdraw(self.1);
        });
    }
}
