//! `check`: what will break in which host. `docs/check.md` lists the findings.

mod changes;
mod definitions;
mod finding;
mod interface;
mod probe;
mod schemas;

use crate::arguments;
use crate::failure::{Failure, Outcome};
use crate::output::{self, NAME, styled};
use crate::place::{Place, Reach};
use crate::rules::ToolRules;
use crate::sync::lock;
use crate::usage::{CheckOptions, Options};
use crate::{connect, forms, sign_in};
use finding::*;
use interface::Interface;
use probe::Probe;
use sansmcp::blocking::Client;
use sansmcp::machine::internal::schema::{Schema, nearest};
use sansmcp::model::{Implementation, JsonObject, ProtocolVersion};
use sansmcp::{Mode, Status, Warning, WarningKind};
use serde::Serialize;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

const SLOW: Duration = Duration::from_secs(3);
/// How long the official SDKs wait after closing stdin, before they signal.
const EXIT_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    sound: bool,
    server_info: Option<Implementation>,
    protocol_version: &'static str,
    /// Those that were tried and work.
    revisions: Vec<&'static str>,
    tools: usize,
    definition_bytes: usize,
    start_ms: u128,
    findings: Findings,
}

impl Report {
    fn render(&self) -> String {
        let info = self.server_info.as_ref();
        let name = info.map_or("(no name)".into(), |info| {
            format!("{} {}", info.display_name(), info.version)
        });
        let [faults, advice, changes] = [Severity::Fault, Severity::Advice, Severity::Change]
            .map(|severity| self.findings.count(severity));
        let changes = if changes > 0 {
            format!(", changes: {changes}")
        } else {
            String::new()
        };
        format!(
            "{}\nrevisions: {}\ntools: {}, in {} bytes\nstart: {} ms\n{}\nfaults: {faults}, advice: {advice}{changes}\n",
            styled(NAME, name.trim()),
            self.revisions.join(", "),
            self.tools,
            self.definition_bytes,
            self.start_ms,
            self.findings.render(),
        )
    }
}

fn note_warning(findings: &mut Findings, warning: &Warning, is_subprocess: bool) {
    let text = warning.to_string();
    let about_method = text
        .split_once(": ")
        .filter(|(method, _)| !method.contains(' '));
    let (place, message) = about_method.unwrap_or(("the connection", &text));
    match warning.kind() {
        WarningKind::Noise if is_subprocess => findings.add(
            STDOUT_JUNK,
            "stdout",
            text.split_once(": ").map_or(message, |(_, junk)| junk),
        ),
        WarningKind::Noise | WarningKind::Fault => findings.add(MALFORMED_MESSAGE, place, message),
        _ => findings.add(WORKAROUND, place, message),
    }
}

/// `TOOL`, or `TOOL={…}` with its arguments.
fn read_call(text: &str) -> Result<(&str, JsonObject), Failure> {
    let (tool, arguments) = text.split_once('=').unwrap_or((text, "{}"));
    Ok((
        tool,
        arguments::object(arguments, &format!("what follows `--call {tool}=`"))?,
    ))
}

struct Examination<'a> {
    options: Options,
    place: &'a Place,
    report: Report,
    interface: Interface,
    version: ProtocolVersion,
    start: Duration,
}

impl Examination<'_> {
    fn ask(&mut self, client: &Client, calls: &[(&str, JsonObject)]) -> Outcome {
        self.version = client.protocol_version();
        self.report.server_info = client.server_info();
        let mut probe = Probe {
            client,
            findings: &mut self.report.findings,
        };
        self.interface = probe.interface()?;
        probe.other_capabilities(&self.interface)?;
        for (tool, arguments) in calls {
            let names = self.interface.tools.iter().map(|listed| &*listed.name);
            if !self.interface.is_partial && !names.clone().any(|name| name == *tool) {
                return Err(Failure::Usage(format!(
                    "the server has no tool `{tool}`{}",
                    nearest(tool, names)
                )));
            }
            if let Some(listed) = self
                .interface
                .tools
                .iter()
                .find(|listed| listed.name == *tool)
            {
                crate::call::refuse_unlisted(&Schema::new(&listed.input_schema), arguments)
                    .map_err(Failure::Usage)?;
            }
            probe.call(tool, arguments)?;
        }
        if matches!(self.place.reach, Reach::Program(_)) {
            probe.confirm_alive();
        }
        Ok(())
    }

    fn connect_and_ask(&mut self, calls: &[(&str, JsonObject)]) -> Outcome {
        let is_subprocess = matches!(self.place.reach, Reach::Program(_));
        let options = self.options.clone();
        let warned = Arc::new(Mutex::new(Findings::default()));
        let sign_in = sign_in::stored(&options, self.place, forms::has_terminal());
        let own = warned.clone();
        let crashes = warned.clone();
        let builder = connect::builder(&options, self.place, sign_in)?
            .on_status(move |status| {
                if let (Status::Restarting { error, .. }, true) = (status, is_subprocess) {
                    lock(&crashes).add(CRASHED, "the process", error.to_string());
                }
            })
            .limits(|limits| limits.exit_timeout = EXIT_PATIENCE)
            .on_warning(move |warning| note_warning(&mut lock(&own), &warning, is_subprocess));
        let mut since = Instant::now();
        let asked = connect::with_client(connect::attended(builder, &options)?, |client| {
            self.start = since.elapsed();
            self.ask(client, calls).inspect(|()| since = Instant::now())
        });
        asked.map_err(|failure| {
            sign_in::advised(
                &options,
                crate::advice::Way::browser_if(forms::has_terminal()),
                failure,
            )
        })?;
        let findings = &mut self.report.findings;
        findings.join(std::mem::take(&mut lock(&warned)));
        if is_subprocess && since.elapsed() >= EXIT_PATIENCE {
            findings.add(
                LINGERS,
                "the process",
                format!("it was still running {EXIT_PATIENCE:?} after its stdin was closed"),
            );
        }
        Ok(())
    }

    /// Connects once more, in exactly this revision, and says how long that took.
    fn try_revision(&self, version: ProtocolVersion) -> Option<Duration> {
        let timeout = (3 * self.start).max(Duration::from_secs(10));
        let options = Options {
            mode: Mode::Pinned(version),
            record: None,
            timeout: self.options.timeout.or(Some(timeout)),
            ..self.options.clone()
        };
        let builder = connect::builder(
            &options,
            self.place,
            sign_in::stored(&options, self.place, false),
        )
        .ok()?;
        let since = Instant::now();
        let mut start = None;
        let connected = connect::with_client(builder.on_warning(drop), |_| {
            start = Some(since.elapsed());
            Ok(())
        });
        connected.ok().and(start)
    }

    /// One at a time, since a server may hold a lock or a port.
    fn try_revisions(&mut self) {
        let may_try =
            self.options.mode == Mode::Auto && !matches!(self.place.reach, Reach::Replay(_));
        let mut failing = Vec::new();
        for &version in ProtocolVersion::ALL
            .iter()
            .filter(|version| may_try || **version == self.version)
        {
            // A server that was found to be legacy has turned the modern era down already.
            let is_open = may_try && (self.version.is_modern() || !version.is_modern());
            let start = is_open.then(|| self.try_revision(version)).flatten();
            // The first start may have had a download in it, or the wait for a probe that was ignored.
            self.start = self.start.min(start.unwrap_or(Duration::MAX));
            match start.is_some() || version == self.version {
                true => self.report.revisions.push(version.as_str()),
                false => failing.push(version.as_str()),
            }
        }
        if !failing.is_empty() {
            self.report.findings.add(
                REVISION_UNSUPPORTED,
                "the handshake",
                format!("it does not support {}", failing.join(", ")),
            );
        }
        if self.start >= SLOW {
            self.report.findings.add(
                SLOW_START,
                "the handshake",
                format!("connecting takes {:.1?} at best", self.start),
            );
        }
    }
}

pub fn run(wanted: &CheckOptions, options: &Options, place: &Place) -> Outcome {
    let calls = wanted
        .call
        .iter()
        .map(|text| read_call(text))
        .collect::<Result<Vec<_>, _>>()?;
    calls
        .iter()
        .try_for_each(|(tool, _)| place.rules.check_tool(tool))?;
    let saved = wanted.against.as_deref().map(Interface::load).transpose()?;
    let mut examination = Examination {
        options: Options {
            strict: false,
            validate: !calls.is_empty(),
            ..options.clone()
        },
        place,
        report: Report::default(),
        interface: Interface::default(),
        version: ProtocolVersion::V2025_11_25,
        start: Duration::ZERO,
    };
    examination.connect_and_ask(&calls)?;
    examination.try_revisions();
    let Examination {
        mut report,
        interface,
        version,
        start,
        ..
    } = examination;
    definitions::check(&mut report.findings, &interface, version);
    sign_in::remember_stored(options, place);
    let mut masked = interface.without_secrets()?;
    match &saved {
        Some(_) if interface.is_partial => {
            output::warn("a list could not be fetched, so the interface is not compared")
        }
        Some(saved) => changes::compare(&mut report.findings, &saved.without_secrets()?, &masked),
        None => {}
    }
    report.sound = report.findings.count(Severity::Fault) == 0;
    match &wanted.save {
        // Otherwise the next check would pass against what has just failed.
        Some(file) if interface.is_partial || (!report.sound && file.exists()) => {
            output::warn(format!(
                "the check has failed, so {} is left as it was",
                file.display()
            ));
        }
        Some(file) => masked.save(file)?,
        None => {}
    }
    report.protocol_version = version.as_str();
    report.start_ms = start.as_millis();
    report.tools = interface.tools.len();
    report.definition_bytes = interface.tools.iter().map(definitions::size).sum();
    crate::failure::tool_outcome(
        !report.sound,
        output::show(options.json, &report, Report::render),
    )
}
