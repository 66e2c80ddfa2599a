//! A file of settings, parsed: JSON with comments, TOML or YAML.

use super::host::Host;
use super::members::is_absent;
use super::place::Role;
use super::text;
use crate::error::invalid;
use jsonc_parser::{CollectOptions, ParseOptions};
use sansmcp_core::{Error, Result};
use serde_json::Value;
use std::path::{Path, PathBuf};

const NO_BREAK_SPACE: char = '\u{a0}';

#[derive(Debug, Clone)]
pub(super) struct Place {
    pub(super) host: &'static Host,
    pub(super) file: PathBuf,
    pub(super) role: Role,
    /// The folder of the project that it belongs to. Whoever cloned that may never have read it.
    pub(super) project: Option<PathBuf>,
}

pub(super) struct Document {
    pub(super) place: Place,
    pub(super) root: Value,
    text: String,
}

/// The line, and no more of it than is wrong: the rest may be a secret.
type Fault = (usize, String);

fn line_at(text: &str, number: usize) -> &str {
    text.lines()
        .nth(number.saturating_sub(1))
        .unwrap_or_default()
}

fn json_options() -> ParseOptions {
    ParseOptions {
        allow_loose_object_property_names: false,
        allow_missing_commas: false,
        allow_single_quoted_strings: false,
        ..ParseOptions::default()
    }
}

fn json(text: &str) -> Result<Value, Fault> {
    jsonc_parser::parse_to_serde_value(text, &json_options())
        .map_err(|error| (error.line_display(), error.kind().to_string()))
}

fn toml(text: &str) -> Result<Value, Fault> {
    toml::from_str(text).map_err(|error| {
        let before = &text.as_bytes()[..error.span().map_or(0, |span| span.start.min(text.len()))];
        (
            before.split(|byte| *byte == b'\n').count(),
            error.message().into(),
        )
    })
}

fn yaml(text: &str) -> Result<Value, Fault> {
    // YAML 1.2, in which `no` is a word. The parser's own errors quote the file.
    // Many entries may well share one anchor. The limits on all that aliases expand to still hold.
    let budget = serde_saphyr::budget! { enforce_alias_anchor_ratio: false };
    let options = serde_saphyr::options! { strict_booleans: true, leading_zero_numbers_as_strings: true, budget: budget };
    let root = serde_saphyr::from_str_with_options(text, options).map_err(|error| {
        let line = error
            .location()
            .map_or(1, |location| location.line() as usize);
        let why = match line_at(text, line)
            .trim_start_matches(' ')
            .starts_with('\t')
        {
            true => "YAML is indented with spaces, not tabs",
            false => "it is not valid YAML, or repeats a key",
        };
        (line, why.into())
    })?;
    let Some(key) = falsely_indented_key(&root) else {
        return Ok(root);
    };
    let index = text.lines().position(|line| line.contains(key));
    Err((
        index.unwrap_or(0) + 1,
        "YAML is indented with plain spaces".into(),
    ))
}

/// To YAML a no-break space is a letter, so a setting such as `enabled: false` would be lost in silence.
fn falsely_indented_key(value: &Value) -> Option<&str> {
    match value {
        Value::Array(items) => items.iter().find_map(falsely_indented_key),
        Value::Object(members) => {
            members
                .iter()
                .find_map(|(key, value)| match key.starts_with(NO_BREAK_SPACE) {
                    true => Some(key.as_str()),
                    false => falsely_indented_key(value),
                })
        }
        _ => None,
    }
}

/// What copying from a page or a chat has left in a line, and a parser's own words do not name.
fn pasted(text: &str, number: usize) -> Option<String> {
    let what = match line_at(text, number) {
        line if line.trim_start().starts_with("```") => "a Markdown code fence",
        line if line.contains(['“', '”']) => "typographic quotes",
        line if line.contains(NO_BREAK_SPACE) => "a no-break space",
        _ => return None,
    };
    Some(format!(" (line {number} has {what})"))
}

pub(super) fn parse(file: &Path, text: &str) -> Result<Value> {
    let extension = file.extension().unwrap_or_default().to_ascii_lowercase();
    let parsed = match extension.to_str() {
        Some("toml") => toml(text),
        Some("yaml" | "yml") => yaml(text),
        _ => json(text),
    };
    parsed.map_err(|(line, why)| {
        // A parser may stumble only on the line after the cause.
        let hint = pasted(text, line).or_else(|| pasted(text, line.saturating_sub(1)));
        let hint = hint.unwrap_or_default();
        invalid(format!("{}:{line}: {why}{hint}", file.display()))
    })
}

impl Document {
    /// Gives `None` if there is no such file.
    pub(super) fn read(place: Place) -> Result<Option<Self>> {
        let fault = |why: String| invalid(format!("{}: {why}", place.file.display()));
        let Some(text) = text::read(&place.file).map_err(fault)? else {
            return Ok(None);
        };
        let root = parse(&place.file, &text)?;
        if !root.is_object() && !root.is_null() {
            return Err(fault("it does not hold an object".into()));
        }
        Ok(Some(Self { place, root, text }))
    }

    pub(super) fn fault(&self, why: &str) -> Error {
        invalid(format!("{}: {why}", self.place.file.display()))
    }

    /// The members of the object `key` of a JSON file, in the order in which they are written.
    pub(super) fn members_in_order(&self, key: &str) -> Vec<(String, &Value)> {
        let tree =
            jsonc_parser::parse_to_ast(&self.text, &CollectOptions::default(), &json_options());
        let root = tree.ok().and_then(|tree| tree.value);
        let object = root
            .as_ref()
            .and_then(|root| root.as_object()?.get_object(key));
        let names = object
            .iter()
            .flat_map(|object| &object.properties)
            .map(|member| member.name.as_str());
        names
            .map(|name| (name.into(), &self.root[key][name]))
            .collect()
    }

    /// The value at a path of keys. Fails if something on the way there is no object.
    pub(super) fn at(&self, keys: &[&str]) -> Result<&Value, String> {
        let mut value = &self.root;
        for (depth, key) in keys.iter().enumerate() {
            if !value.is_object() && !is_absent(value) {
                return Err(self.unclear(&keys[..depth].join("."), "an object"));
            }
            value = &value[key];
        }
        Ok(value)
    }

    /// The entries of the list at a path of keys.
    pub(super) fn list(&self, keys: &[&str]) -> Result<&[Value], String> {
        match self.at(keys)? {
            Value::Array(entries) => Ok(entries),
            other if is_absent(other) => Ok(&[]),
            _ => Err(self.unclear(&keys.join("."), "a list")),
        }
    }

    /// The same for a list of strings. One text counts as a list of it.
    pub(super) fn texts(&self, keys: &[&str]) -> Result<Vec<&str>, String> {
        if let Some(only) = self.at(keys)?.as_str() {
            return Ok(vec![only.trim()]);
        }
        let texts = self
            .list(keys)?
            .iter()
            .map(|entry| entry.as_str().map(str::trim));
        texts
            .collect::<Option<_>>()
            .ok_or_else(|| self.unclear(&keys.join("."), "a list of strings"))
    }

    /// Why a rule in the file cannot be interpreted.
    pub(super) fn unclear(&self, what: &str, expected: &str) -> String {
        format!("{}: `{what}` must be {expected}", self.place.file.display())
    }

    pub(super) fn is_users(&self) -> bool {
        self.place.project.is_none()
    }
}
