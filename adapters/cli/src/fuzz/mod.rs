//! `fuzz`: calls tools with arguments that are made from their input schemas. `docs/fuzzing.md` is its manual.

mod difference;
mod report;
mod shrink;
mod subject;

use crate::failure::{Failure, Outcome, tool_outcome};
use crate::output;
use crate::place::Place;
use crate::rules::ToolRules;
use crate::usage::{FuzzOptions, Options};
use difference::Difference;
use report::{Finding, Report, Tried};
use sansmcp::group::Policy;
use sansmcp::machine::internal::schema::{Validator, nearest};
use sansmcp::model::{Progress, Tool};
use sansmcp::simulation::Generator;
use serde_json::Value;
use subject::{Kind, Subject, Symptom};

/// By default a tool gets its edges and some random cases, within these bounds.
const RANDOM_CASES: usize = 50;
const FEWEST_CASES: usize = 200;
const MOST_CASES: usize = 1000;
/// A tool is left alone after so many findings, or after so many hangs, each of which takes the whole timeout.
const MAX_FINDINGS: usize = 20;
const MAX_HANGS: usize = 12;
const MAX_SHRINKING_CALLS: usize = 100;
const MAX_SHRINKING_HANGS: usize = 3;

pub fn run(wanted: &FuzzOptions, options: &Options, place: &Place) -> Outcome {
    let mut subject = Subject::new(options, place)?;
    let tools = choose(&subject.tools()?, &wanted.tools, place)?;
    let mut report = Report::new(wanted.seed);
    let mut stop = None;
    for tool in &tools {
        let mut campaign = Campaign::new(&mut subject, tool);
        stop = campaign.run(wanted).err();
        report.add(campaign.tried, campaign.findings);
        if stop.is_some() {
            break;
        }
    }
    output::PROGRESS.finish_and_clear();
    drop(subject);
    match stop {
        Some(failure) if report.is_sound() => return Err(failure),
        // The findings are the likely reason.
        Some(failure) => report.stop(failure),
        None => {}
    }
    let shown = output::show(options.json, &report, Report::render);
    tool_outcome(!report.is_sound(), shown)
}

/// The tools that are named. A pattern passes over those that are turned off, and a name does not.
fn choose(listed: &[Tool], names: &[String], place: &Place) -> Result<Vec<Tool>, Failure> {
    let allowed = listed
        .iter()
        .filter(|tool| place.rules.check_tool(&tool.name).is_ok());
    let allowed = Vec::from_iter(allowed);
    // The tool that a misspelt `--deny` was meant for would be called hundreds of times.
    if let Some(unmatched) = place.rules.take_unmatched().pop() {
        return Err(Failure::Usage(unmatched));
    }
    let mut chosen = Vec::<Tool>::new();
    for name in names {
        let is_pattern = name.contains(['*', '?']) && listed.iter().all(|tool| tool.name != *name);
        if !is_pattern {
            place.rules.check_tool(name)?;
        }
        let pattern = Policy::new().allow(name);
        let fits = |tool: &&Tool| match is_pattern {
            true => pattern.allows("", &tool.name),
            false => tool.name == *name,
        };
        let has_any = allowed.iter().any(fits);
        if !has_any && is_pattern {
            return Err(Failure::Usage(format!("no tool matches `{name}`")));
        } else if !has_any {
            let nearest = nearest(name, listed.iter().map(|tool| &*tool.name));
            return Err(Failure::Usage(format!(
                "the server has no tool `{name}`{nearest}"
            )));
        }
        for tool in allowed.iter().copied().filter(fits) {
            if chosen.iter().all(|earlier| earlier.name != tool.name) {
                chosen.push(tool.clone());
            }
        }
    }
    Ok(chosen)
}

/// The calls of one tool.
struct Campaign<'s, 'a> {
    subject: &'s mut Subject<'a>,
    tool: &'s Tool,
    input: Option<Validator>,
    output: Option<Validator>,
    /// The generator's first value, towards which findings are shrunk.
    plain: Value,
    hangs: usize,
    known: Vec<(Kind, Difference)>,
    tried: Tried,
    findings: Vec<Finding>,
}

impl<'s, 'a> Campaign<'s, 'a> {
    fn new(subject: &'s mut Subject<'a>, tool: &'s Tool) -> Self {
        let warn = |error: &_| {
            output::warn(format!(
                "the output of `{}` is not checked: {error}",
                tool.name
            ))
        };
        Self {
            input: Validator::new(&tool.input_schema).ok(),
            output: tool
                .output_schema
                .as_ref()
                .and_then(|schema| Validator::new(schema).inspect_err(warn).ok()),
            plain: Value::Null,
            hangs: 0,
            known: Vec::new(),
            tried: Tried::new(&tool.name),
            findings: Vec::new(),
            subject,
            tool,
        }
    }

    fn run(&mut self, wanted: &FuzzOptions) -> Outcome {
        let generator = Generator::new(&self.tool.input_schema, wanted.seed);
        let usual = (generator.edge_cases() + RANDOM_CASES).clamp(FEWEST_CASES, MOST_CASES);
        let count = wanted.cases.map_or(usual, |cases| cases as usize);
        let mut seen = std::collections::BTreeSet::new();
        for (number, case) in generator.take(count).enumerate() {
            // Arguments are an object, whatever the schema allows.
            let arguments = case.value.parse().ok().filter(Value::is_object);
            let Some(arguments) = arguments.filter(|_| seen.insert(case.value.to_string())) else {
                continue;
            };
            if self.plain.is_null() {
                self.plain = arguments.clone();
            }
            self.show_progress(number, count);
            self.try_case(arguments)?;
            if self.findings.len() >= MAX_FINDINGS || self.hangs >= MAX_HANGS {
                output::warn(format!(
                    "`{}` fails so often that its other cases are left out",
                    self.tool.name
                ));
                break;
            }
        }
        if self.tried.calls == 0 {
            output::warn(format!(
                "`{}` is not called, since no arguments were found that fit its schema",
                self.tool.name
            ));
        }
        Ok(())
    }

    fn show_progress(&self, number: usize, count: usize) {
        let mut progress = Progress::default();
        progress.progress = number as f64;
        progress.total = Some(count as f64);
        progress.message = Some(format!(
            "{}, findings: {}",
            self.tool.name,
            self.findings.len()
        ));
        output::show_progress(progress);
    }

    fn call(&mut self, arguments: &Value) -> Result<Option<Symptom>, Failure> {
        let symptom = self
            .subject
            .call(&self.tool.name, arguments, self.output.as_ref())?;
        self.tried.calls += 1;
        if self.subject.has_tool_failed && self.is_valid(arguments) {
            self.tried
                .count_tool_error(self.tool, arguments, self.subject);
        }
        self.tried.refusals += usize::from(self.subject.was_refused && self.is_valid(arguments));
        self.hangs += usize::from(symptom.as_ref().is_some_and(|symptom| symptom.is_slow));
        Ok(symptom)
    }

    /// The kinds of the findings so far whose cause is in `arguments`.
    fn known_in(&self, arguments: &Value) -> Vec<Kind> {
        let present = self
            .known
            .iter()
            .filter(|(_, cause)| cause.is_in(arguments));
        present.map(|(kind, _)| *kind).collect()
    }

    fn try_case(&mut self, mut arguments: Value) -> Outcome {
        let expected = self.known_in(&arguments);
        // These would only end the same way again, and slowly.
        if expected.iter().any(|kind| kind.needs_a_restart()) {
            return Ok(());
        }
        let symptom = self.call(&arguments)?;
        let Some(mut symptom) = symptom.filter(|symptom| !expected.contains(&symptom.kind)) else {
            return Ok(());
        };
        let shrunk = self.shrink(&mut arguments, &mut symptom);
        let repeats = matches!(shrunk, Ok(true));
        let cause = Difference::between(&self.plain, &arguments);
        let is_alike =
            |(kind, known): &(Kind, Difference)| *kind == symptom.kind && known.is_like(&cause);
        if !self.known.iter().any(is_alike) {
            let is_valid = self.is_valid(&arguments);
            let mut finding = Finding::new(self.tool, &symptom, arguments, self.subject);
            finding.valid = is_valid;
            finding.repeats = repeats;
            self.findings.push(finding);
        }
        if repeats {
            self.known.push((symptom.kind, cause));
        }
        shrunk.map(drop)
    }

    fn is_valid(&self, arguments: &Value) -> bool {
        let check = |input: &Validator| input.check(&arguments.clone().into()).is_ok();
        self.input.as_ref().is_none_or(check)
    }

    /// Makes `arguments` simpler for as long as they fail in the same way. Valid ones stay valid. Says whether the failure repeats.
    fn shrink(&mut self, arguments: &mut Value, symptom: &mut Symptom) -> Result<bool, Failure> {
        let most_calls = self.tried.calls + MAX_SHRINKING_CALLS;
        let most_hangs = self.hangs + MAX_SHRINKING_HANGS;
        let was_valid = self.is_valid(arguments);
        let mut has_shrunk = false;
        let mut candidates = shrink::simpler(arguments, Some(&self.plain)).into_iter();
        while let Some(candidate) = candidates
            .next()
            .filter(|_| self.tried.calls < most_calls && self.hangs < most_hangs)
        {
            if was_valid && !self.is_valid(&candidate) {
                continue;
            }
            if let Some(same) = self
                .call(&candidate)?
                .filter(|other| other.kind == symptom.kind)
            {
                candidates = shrink::simpler(&candidate, Some(&self.plain)).into_iter();
                *arguments = candidate;
                *symptom = same;
                has_shrunk = true;
            }
        }
        let is_crash = symptom.kind == Kind::Crash;
        if has_shrunk && !is_crash {
            return Ok(true);
        }
        // A crash is shown with the end of stderr, which only on a fresh server is all about this call.
        if is_crash {
            self.subject.close();
        }
        let again = self
            .call(arguments)?
            .filter(|again| again.kind == symptom.kind);
        let repeats = again.is_some();
        if let Some(again) = again {
            *symptom = again;
        }
        Ok(repeats)
    }
}
