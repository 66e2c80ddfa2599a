//! `check --against`: what has changed since an interface was saved.

use super::finding::*;
use super::interface::Interface;
use sansmcp::machine::internal::schema::{self, Break, BreakKind, Side};
use sansmcp::model::{Prompt, ResourceTemplate, Tool};
use serde::Serialize;
use serde_json::Value;
use std::collections::BTreeMap;

fn value(of: &impl Serialize) -> Value {
    serde_json::to_value(of).unwrap_or_default()
}

/// Both texts, from shortly before they differ.
fn contrast(old: &Value, new: &Value) -> String {
    let [old, new] = [old, new].map(Value::to_string);
    let same = old
        .chars()
        .zip(new.chars())
        .take_while(|(old, new)| old == new)
        .count();
    let (skipped, dots) = if same > 200 {
        (same - 60, "…")
    } else {
        (0, "")
    };
    let [old, new] = [old, new].map(|text| String::from_iter(text.chars().skip(skipped).take(900)));
    format!("{dots}{old} is now {dots}{new}")
}

fn note(
    findings: &mut Findings,
    kind: &'static Kind,
    place: &str,
    old: &impl Serialize,
    new: &impl Serialize,
) {
    let old = value(old);
    let new = value(new);
    if old != new {
        findings.add(kind, place, contrast(&old, &new));
    }
}

/// Says which entries went and came, and gives those that stayed, each with its place.
fn pair<'a, T>(
    findings: &mut Findings,
    what: &str,
    [old, new]: [&'a [T]; 2],
    name: impl Fn(&'a T) -> &'a str,
) -> Vec<(String, &'a T, &'a T)> {
    let [old, mut new] =
        [old, new].map(|all| BTreeMap::from_iter(all.iter().map(|entry| (name(entry), entry))));
    let mut pairs = Vec::new();
    for (name, old) in old {
        match new.remove(name) {
            Some(new) => pairs.push((format!("{what} {name}"), old, new)),
            None => findings.add(REMOVED, format!("{what} {name}"), "it is gone"),
        }
    }
    new.keys()
        .for_each(|name| findings.add(ADDED, format!("{what} {name}"), "it is new"));
    pairs
}

fn add_break(findings: &mut Findings, tool: &str, side: Side, found: Break) {
    let (kind, what) = match (side, found.kind) {
        (Side::Output, _) => (OUTPUT_BROKEN, "output"),
        (_, BreakKind::Values) => (ARGUMENT_NARROWED, "argument"),
        (_, BreakKind::Removed) => (ARGUMENT_REMOVED, "argument"),
        (_, BreakKind::Required) => (ARGUMENT_REQUIRED, "argument"),
        (_, BreakKind::Default) => (DEFAULT_CHANGED, "argument"),
    };
    let place = format!("{tool}, {what} {}", found.path);
    findings.add(kind, place.trim_end(), found.message);
}

/// What a host may rely on, when it decides whether to ask first, retry, or offer the tool at all.
fn promises(tool: &Tool) -> Vec<&'static str> {
    let hints = tool.annotations.clone().unwrap_or_default();
    let is_read_only = hints.read_only_hint == Some(true);
    let all = [
        (is_read_only, "read-only"),
        (
            is_read_only || hints.destructive_hint == Some(false),
            "non-destructive",
        ),
        (
            is_read_only || hints.idempotent_hint == Some(true),
            "idempotent",
        ),
        (
            hints.open_world_hint == Some(false),
            "confined to its server",
        ),
        (tool.is_visible_to_model(), "visible to a model"),
        (
            value(&tool.extra)["execution"]["taskSupport"] != "required",
            "callable without a task",
        ),
    ];
    all.into_iter()
        .filter_map(|(holds, promise)| holds.then_some(promise))
        .collect()
}

/// Each capability, with what is declared within it, as in `resources.subscribe`.
fn capabilities(interface: &Interface) -> Vec<String> {
    let mut names = Vec::new();
    let declared = value(&interface.capabilities);
    for (name, details) in declared
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(name, _)| *name != "experimental")
    {
        names.push(name.clone());
        let details = details.as_object().into_iter().flatten();
        names.extend(
            details
                .filter(|(_, setting)| **setting != false)
                .map(|(detail, _)| format!("{name}.{detail}")),
        );
    }
    names
}

fn compare_tools(findings: &mut Findings, place: &str, old: &Tool, new: &Tool) {
    note(
        findings,
        DESCRIPTION_CHANGED,
        place,
        &old.description,
        &new.description,
    );
    note(
        findings,
        DESCRIPTION_CHANGED,
        &format!("{place}, title"),
        &old.title,
        &new.title,
    );
    let promised = promises(new);
    let withdrawn = Vec::from_iter(
        promises(old)
            .into_iter()
            .filter(|promise| !promised.contains(promise)),
    );
    if withdrawn.is_empty() {
        note(
            findings,
            ANNOTATIONS_CHANGED,
            place,
            &old.annotations,
            &new.annotations,
        );
    } else {
        let message = format!("it is no longer {}", withdrawn.join(", nor "));
        findings.add(PROMISE_WITHDRAWN, place, message);
    }
    let sides = [
        (
            "inputSchema",
            Side::Input,
            Some(&old.input_schema),
            Some(&new.input_schema),
        ),
        (
            "outputSchema",
            Side::Output,
            old.output_schema.as_ref(),
            new.output_schema.as_ref(),
        ),
    ];
    for (member, side, old, new) in sides {
        let mut own = Findings::default();
        match (old, new) {
            (Some(old), Some(new)) => {
                for found in schema::compare(old, new, side) {
                    add_break(&mut own, place, side, found);
                }
            }
            (Some(_), None) => own.add(OUTPUT_BROKEN, place, "it has no output schema any more"),
            (None, _) => {}
        }
        let is_broken = own.count(Severity::Fault) > 0;
        differences(
            &mut own,
            &mut format!("{place}, {member}"),
            &value(&old),
            &value(&new),
            is_broken,
        );
        findings.join(own);
    }
}

/// Each place at which two schemas differ. Beside a fault, only their descriptions are news.
fn differences(
    findings: &mut Findings,
    place: &mut String,
    old: &Value,
    new: &Value,
    is_broken: bool,
) {
    let (Value::Object(old_members), Value::Object(new_members)) = (old, new) else {
        let is_text = |value: &Value| value.is_string() || value.is_null();
        match place.ends_with("/description") && is_text(old) && is_text(new) {
            true => note(findings, DESCRIPTION_CHANGED, place, old, new),
            false if is_broken => {}
            false => note(findings, SCHEMA_CHANGED, place, old, new),
        }
        return;
    };
    let added = new_members
        .keys()
        .filter(|key| !old_members.contains_key(*key));
    for key in old_members.keys().chain(added) {
        let length = place.len();
        *place += &format!("/{key:.100}");
        differences(findings, place, &old[key], &new[key], is_broken);
        place.truncate(length);
    }
}

fn compare_prompts(findings: &mut Findings, place: &str, old: &Prompt, new: &Prompt) {
    note(
        findings,
        DESCRIPTION_CHANGED,
        place,
        &old.description,
        &new.description,
    );
    let mut before = BTreeMap::from_iter(
        old.arguments
            .iter()
            .map(|argument| (&argument.name, argument)),
    );
    for argument in &new.arguments {
        let place = format!("{place}, argument {}", argument.name);
        let old = before.remove(&argument.name);
        match (old, argument.required) {
            (None, true) => findings.add(ARGUMENT_REQUIRED, place, "it is new and required"),
            (None, false) => findings.add(ADDED, place, "it is new"),
            (Some(old), true) if !old.required => {
                findings.add(ARGUMENT_REQUIRED, place, "it was optional")
            }
            (Some(old), _) => note(
                findings,
                DESCRIPTION_CHANGED,
                &place,
                &old.description,
                &argument.description,
            ),
        }
    }
    for name in before.keys() {
        findings.add(
            ARGUMENT_REMOVED,
            format!("{place}, argument {name}"),
            "it is gone",
        );
    }
}

pub fn compare(findings: &mut Findings, old: &Interface, new: &Interface) {
    note(
        findings,
        DESCRIPTION_CHANGED,
        "instructions",
        &old.instructions,
        &new.instructions,
    );
    let [mut was, mut is] = [old, new].map(capabilities);
    // The details of a capability that came or went as a whole are no news.
    let in_both = Vec::from_iter(was.iter().filter(|name| is.contains(name)).cloned());
    for names in [&mut was, &mut is] {
        names.retain(|name| {
            name.split_once('.')
                .is_none_or(|(whole, _)| in_both.iter().any(|both| both == whole))
        });
    }
    pair(findings, "capability", [&was, &is], String::as_str);
    for (place, old, new) in pair(findings, "tool", [&old.tools, &new.tools], |tool| {
        &tool.name
    }) {
        compare_tools(findings, &place, old, new);
    }
    for (place, old, new) in pair(findings, "prompt", [&old.prompts, &new.prompts], |prompt| {
        &prompt.name
    }) {
        compare_prompts(findings, &place, old, new);
    }
    let templates: [&[ResourceTemplate]; 2] = [&old.resource_templates, &new.resource_templates];
    for (place, old, new) in pair(findings, "template", templates, |template| {
        &template.uri_template
    }) {
        note(
            findings,
            DESCRIPTION_CHANGED,
            &place,
            &old.description,
            &new.description,
        );
    }
}
