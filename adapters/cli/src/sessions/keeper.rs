//! The process in the background, and how `open` starts it.
//!
//! It gets `open`'s arguments on stdin, since they may hold secrets. Until it is connected it has
//! `open`'s stderr, and ends if `open` does; then it says so on stdout and lets go of both.

use super::folder::{Claim, Folder, Greeting, check_name};
use super::record::{Ending, Record, VERSION, this_boot};
use crate::failure::{Failure, Fault, Outcome};
use crate::interrupt::{self, Stage};
use crate::relay::{Audience, Relay, Source};
use crate::sync::lock;
use crate::usage::{Action, Options, Usage};
use crate::{advice, forms, group, output, recordings, serve};
use sansmcp::{Error, ErrorKind};
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::os::fd::RawFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::{self, Command};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{env, thread};

#[derive(Serialize, Deserialize)]
struct Orders {
    args: Vec<OsString>,
    has_terminal: bool,
}

fn cannot_keep(error: io::Error) -> Failure {
    let why = format!("cannot keep the connection in the background: {error}");
    Error::new(ErrorKind::Transport, why).into()
}

/// Starts the process, and waits until it is connected.
pub fn launch(name: &str) -> Outcome {
    check_name(name)?;
    let orders = Orders {
        args: env::args_os().collect(),
        has_terminal: forms::has_terminal(),
    };
    let start = || {
        let (input, mut to_keeper) = io::pipe()?;
        let (mut from_keeper, output) = io::pipe()?;
        let mut keeper = Command::new(env::current_exe()?)
            .args(["keep-open", name])
            .stdin(input)
            .stdout(output)
            .spawn()?;
        writeln!(to_keeper, "{}", serde_json::to_string(&orders)?)?;
        match from_keeper.read(&mut [0])? {
            0 => keeper.wait().map(Some),
            _ => Ok(None),
        }
    };
    match start()
        .map_err(cannot_keep)?
        .map(|status| (status, status.code()))
    {
        None => Ok(()),
        Some((_, Some(status @ 1..=255))) => Err(Failure::Reported(status as u8)),
        Some((status, _)) => Err(cannot_keep(io::Error::other(status.to_string()))),
    }
}

struct Keeper {
    relay: Arc<Relay>,
    claim: Claim,
    /// Whoever ends the process keeps the lock.
    record: Mutex<Record>,
    is_ready: AtomicBool,
    visits: Mutex<Visits>,
    visit_ended: Condvar,
}

struct Visits {
    under_way: usize,
    last_ended: Instant,
}

/// What `sessions` shows. A program's arguments may be secret.
fn target(options: &Options) -> String {
    let mut options = options.clone();
    options
        .program
        .iter_mut()
        .for_each(|words| words.truncate(1));
    advice::target(&options)
}

/// A pipe or a lock that `open` has inherited must not stay open for as long as the connection does.
pub fn close_inherited() {
    let open = std::fs::read_dir("/dev/fd").into_iter().flatten().flatten();
    let numbers =
        Vec::from_iter(open.filter_map(|entry| entry.file_name().to_str()?.parse::<RawFd>().ok()));
    for number in numbers.into_iter().filter(|number| *number > 2) {
        _ = nix::unistd::close(number);
    }
}

pub fn keep() -> Outcome {
    rustix::process::setsid().map_err(|error| cannot_keep(error.into()))?;
    let mut orders = String::new();
    io::stdin().read_line(&mut orders).map_err(cannot_keep)?;
    let orders: Orders =
        serde_json::from_str(&orders).map_err(|error| cannot_keep(error.into()))?;
    let Usage {
        action: Action::Open { name, idle },
        options,
    } = Usage::read(orders.args)
    else {
        return Err(Failure::Usage("only `sansmcp open` may run this".into()));
    };
    let mut source = Source::find(options.clone())?;
    source.has_user = orders.has_terminal;
    source.is_shared = true;
    let record = Record {
        version: VERSION,
        pid: process::id(),
        target: target(&options),
        is_group: options.all,
        idle_seconds: idle.as_secs_f64(),
        boot: this_boot(),
        ending: None,
    };
    let (claim, listener, news) = Folder::open()?.claim(&name, &record)?;
    news.inspect(|why| {
        output::warn(format!(
            "the last `{name}` has ended, and its state is gone: {why}"
        ))
    });
    let keeper = Arc::new(Keeper {
        relay: Relay::new(source),
        claim,
        record: Mutex::new(record),
        is_ready: AtomicBool::new(false),
        visits: Mutex::new(Visits {
            under_way: 0,
            last_ended: Instant::now(),
        }),
        visit_ended: Condvar::new(),
    });
    if let Err(failure) = keeper.connect(&options, listener) {
        drop(keeper.wind_up(None));
        return Err(failure);
    }
    recordings::keep_on_signal();
    keeper.await_idleness(idle);
    keeper.end(Some(Ending::Idle))
}

impl Keeper {
    fn spawn(self: &Arc<Self>, work: impl FnOnce(&Arc<Self>) + Send + 'static) -> io::Result<()> {
        let keeper = self.clone();
        thread::Builder::new()
            .spawn(move || work(&keeper))
            .map(drop)
    }

    fn connect(self: &Arc<Self>, options: &Options, listener: UnixListener) -> Outcome {
        let running = self.clone();
        interrupt::enter(Stage::Running(Arc::new(move || {
            running.end(Some(Ending::Signal))
        })));
        let watching = self.spawn(|keeper| {
            drop(io::copy(&mut io::stdin(), &mut io::sink()));
            if !keeper.is_ready.load(SeqCst) {
                keeper.end(None)
            }
        });
        watching.map_err(cannot_keep)?;
        if let Some(survey) = self.relay.open()? {
            group::conclude(&survey, options.strict)?;
        }
        recordings::check()?;
        self.spawn(move |keeper| keeper.accept(&listener))
            .and_then(|()| self.detach())
            .map_err(cannot_keep)
    }

    fn detach(&self) -> io::Result<()> {
        let nowhere = File::options().read(true).write(true).open("/dev/null")?;
        self.is_ready.store(true, SeqCst);
        rustix::stdio::dup2_stderr(&nowhere)?;
        writeln!(io::stdout())?;
        Ok(rustix::stdio::dup2_stdout(&nowhere)?)
    }

    fn accept(self: &Arc<Self>, listener: &UnixListener) {
        for socket in listener.incoming() {
            // It is out of descriptors or threads, which commands that end give back.
            if socket
                .and_then(|socket| self.spawn(|keeper| drop(keeper.receive(socket))))
                .is_err()
            {
                thread::sleep(Duration::from_millis(50));
            }
        }
    }

    fn visits(&self) -> MutexGuard<'_, Visits> {
        lock(&self.visits)
    }

    fn receive(&self, socket: UnixStream) -> io::Result<()> {
        let socket = Socket(Arc::new(socket));
        let mut greeting = [0];
        let mut reader = BufReader::new(&*socket.0);
        reader.read_exact(&mut greeting)?;
        let (audience, grace) = match greeting[0] {
            byte if byte == Greeting::Close as u8 => {
                let (_ending, recorded) = self.wind_up(None);
                if let Err(failure) = recorded {
                    drop(serde_json::to_writer(&*socket.0, &Fault::from(failure)));
                }
                process::exit(0)
            }
            byte if byte == Greeting::Host as u8 => (Audience::Host, serve::GRACE),
            _ => (Audience::Command, Duration::ZERO),
        };
        self.visits().under_way += 1;
        let attended = self.relay.attend(audience, reader, socket.clone(), grace);
        let mut visits = self.visits();
        visits.under_way -= 1;
        visits.last_ended = Instant::now();
        self.visit_ended.notify_all();
        attended
    }

    fn await_idleness(&self, idle: Duration) {
        let mut visits = self.visits();
        visits.last_ended = Instant::now();
        loop {
            let left = match visits.under_way {
                0 => idle.saturating_sub(visits.last_ended.elapsed()),
                _ => idle,
            };
            if left.is_zero() {
                return;
            }
            let woken = self.visit_ended.wait_timeout(visits, left);
            visits = woken.unwrap_or_else(PoisonError::into_inner).0;
        }
    }

    /// Ends the servers, and says how their recordings went. An `ending` is left for the next command to tell of.
    fn wind_up(&self, ending: Option<Ending>) -> (MutexGuard<'_, Record>, Outcome) {
        let mut record = lock(&self.record);
        record.ending = ending.filter(|_| self.is_ready.load(SeqCst));
        self.relay.close();
        let recorded = recordings::finish(self.is_ready.load(SeqCst));
        drop(self.claim.give_up(record.ending.map(|_| &*record)));
        (record, recorded)
    }

    fn end(&self, ending: Option<Ending>) -> ! {
        let _ending = self.wind_up(ending);
        process::exit(0)
    }
}

/// The writing end, which takes no second descriptor.
#[derive(Clone)]
struct Socket(Arc<UnixStream>);

impl Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        (&*self.0).write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
