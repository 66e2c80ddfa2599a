//! `check --against`: what has changed since an interface was saved.

use super::finding::*;
use super::interface::Interface;
use super::narrowing;
use sansmcp::model::{JsonObject, Prompt, ResourceTemplate, Tool};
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
    let (old, new) = (value(old), value(new));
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
    note(
        findings,
        ANNOTATIONS_CHANGED,
        place,
        &old.annotations,
        &new.annotations,
    );
    let sides = [
        (
            "inputSchema",
            Some(&old.input_schema),
            Some(&new.input_schema),
        ),
        (
            "outputSchema",
            old.output_schema.as_ref(),
            new.output_schema.as_ref(),
        ),
    ];
    for (side, old, new) in sides {
        let mut own = Findings::default();
        match (old, new) {
            (Some(old), Some(new)) => {
                narrowing::compare(&mut own, place, old, new, side == "outputSchema")
            }
            (Some(_), None) => own.add(OUTPUT_BROKEN, place, "it has no output schema any more"),
            (None, _) => {}
        }
        let is_broken = own.count(Severity::Fault) > 0;
        differences(
            &mut own,
            &mut format!("{place}, {side}"),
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
        let (place, old) = (
            format!("{place}, argument {}", argument.name),
            before.remove(&argument.name),
        );
        match (old, argument.required) {
            (None, true) => findings.add(ARGUMENT_REQUIRED, place, "it is new"),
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
    let [was, is] = [old, new].map(|interface| {
        let declared: JsonObject =
            serde_json::from_value(value(&interface.capabilities)).unwrap_or_default();
        Vec::from_iter(
            declared
                .iter()
                .filter(|(name, _)| *name != "experimental")
                .map(|(name, _)| name.to_owned()),
        )
    });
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
