//! Turns `key=text` and `key:=json` into JSON.

use crate::failure::Failure;
use crate::schema::{Schema, Shape};
use crate::secrets;
use sansmcp::model::{Json, JsonObject};
use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;

pub enum Given {
    Text(String),
    Literal(Json),
}

/// What the user gave, by key, before its types are known.
#[derive(Default)]
pub struct Arguments {
    base: JsonObject,
    pairs: BTreeMap<String, Vec<Given>>,
}

/// Reads a JSON object from text, which `source` names.
pub fn object(text: &str, source: &str) -> Result<JsonObject, Failure> {
    serde_json::from_str(text.trim_start_matches('\u{feff}'))
        .map_err(|error| Failure::Usage(format!("{source} is no JSON object: {error}")))
}

/// Reads a JSON object from a file, or from stdin for `-`.
pub fn read_object(file: &Path) -> Result<JsonObject, Failure> {
    let mut text = String::new();
    let (source, read) = match file == Path::new("-") {
        true => ("stdin".into(), std::io::stdin().read_to_string(&mut text)),
        false => (
            file.display().to_string(),
            std::fs::File::open(file).and_then(|mut file| file.read_to_string(&mut text)),
        ),
    };
    read.map_err(|error| Failure::Usage(format!("cannot read {source}: {error}")))?;
    object(&text, &source)
}

/// For prompts and templates, whose arguments are always text.
pub fn strings(words: &[String]) -> Result<JsonObject, Failure> {
    Arguments::read(words, None)?
        .typed(&Schema::new(&Json::default()))
        .map_err(Failure::Usage)
}

impl Arguments {
    pub fn read(words: &[String], file: Option<&Path>) -> Result<Self, Failure> {
        let mut arguments = Self {
            base: file.map(read_object).transpose()?.unwrap_or_default(),
            ..Self::default()
        };
        for word in words {
            let pair = word
                .split_once('=')
                .filter(|(key, _)| !matches!(*key, "" | ":"));
            let (key, text) = pair.ok_or_else(|| {
                Failure::Usage(format!("`{word}` is neither key=text nor key:=json"))
            })?;
            if secrets::sounds_secret(key) {
                secrets::remember(text);
            }
            let (key, given) = match key.strip_suffix(':') {
                Some(key) => (
                    key,
                    Given::Literal(text.parse().map_err(|error| {
                        Failure::Usage(format!("the value of `{key}` is {error}"))
                    })?),
                ),
                None => (key, Given::Text(text.into())),
            };
            arguments.pairs.entry(key.into()).or_default().push(given);
        }
        Ok(arguments)
    }

    pub fn is_empty(&self) -> bool {
        self.base.is_empty() && self.pairs.is_empty()
    }

    /// The value of one key, if it was given.
    pub fn get(&self, key: &str, schema: &Schema) -> Result<Option<Json>, String> {
        let Some(given) = self.pairs.get(key) else {
            return Ok(self.base.get(key).cloned());
        };
        let shape = schema.property(key);
        let value = match &given[..] {
            [Given::Literal(json)] => Ok(json.clone()),
            [Given::Text(text)] => convert(text, &shape),
            several if shape.types().contains(&"array") => {
                let item = |given: &Given| match given {
                    Given::Literal(json) => Ok(json.clone()),
                    Given::Text(text) => convert(text, &shape.items()),
                };
                several
                    .iter()
                    .map(item)
                    .collect::<Result<Vec<_>, _>>()
                    .and_then(json)
            }
            _ => Err("is given more than once, and is no list".into()),
        };
        value.map(Some).map_err(|why| format!("`{key}` {why}"))
    }

    pub fn typed(&self, schema: &Schema) -> Result<JsonObject, String> {
        let mut object = self.base.clone();
        for key in self.pairs.keys() {
            self.get(key, schema)?
                .into_iter()
                .for_each(|value| object.insert(key, value));
        }
        Ok(object)
    }
}

fn json(value: impl serde::Serialize) -> Result<Json, String> {
    Json::new(value).map_err(|error| error.to_string())
}

/// `text` as a value of one of the shape's types. Where text will do, it stays text.
pub fn convert(text: &str, shape: &Shape<'_>) -> Result<Json, String> {
    convert_within(text, shape, true)
        .ok_or_else(|| format!("must be {}, and `{text}` is not", shape.describe()))
}

fn convert_within(text: &str, shape: &Shape<'_>, may_wrap: bool) -> Option<Json> {
    let types = shape.types();
    let chosen = shape
        .choices()
        .into_iter()
        .find(|choice| !choice.is_string() && choice.to_string() == *text.trim());
    if let Some(choice) = chosen {
        return Some(choice.clone().into());
    }
    if types.is_empty() || types.contains(&"string") {
        return json(text).ok();
    }
    let word = text.trim();
    let literal = |start: char| word.starts_with(start).then(|| word.parse().ok()).flatten();
    let as_type = |kind: &&str| match (*kind, &*word.to_ascii_lowercase()) {
        ("boolean", "true" | "yes" | "y" | "1") => json(true).ok(),
        ("boolean", "false" | "no" | "n" | "0") => json(false).ok(),
        ("null", "null") => json(()).ok(),
        ("integer" | "number", _) => number(word, *kind == "integer"),
        ("object", _) => literal('{'),
        ("array", _) if word.starts_with('[') => literal('['),
        ("array", _) if may_wrap && word != "null" => {
            json([convert_within(text, &shape.items(), false)?]).ok()
        }
        _ => None,
    };
    // A 1 that may be a number or a flag is the number, and a lone item is a list only at last.
    let (late, early): (Vec<&str>, Vec<&str>) = types
        .iter()
        .partition(|kind| matches!(**kind, "boolean" | "array"));
    early.iter().chain(late.iter().rev()).find_map(as_type)
}

/// Keeps every digit, however many there are.
fn number(word: &str, whole: bool) -> Option<Json> {
    let (sign, digits) = word
        .strip_prefix('-')
        .map_or(("", word.trim_start_matches('+')), |digits| ("-", digits));
    if !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit()) {
        let digits = digits.trim_start_matches('0');
        return if digits.is_empty() {
            json(0).ok()
        } else {
            format!("{sign}{digits}").parse().ok()
        };
    }
    let value = word.parse::<f64>().ok().filter(|value| value.is_finite())?;
    match whole {
        true => (value.fract() == 0.0).then(|| format!("{value:.0}").parse().ok())?,
        false => word.parse().ok().or_else(|| json(value).ok()),
    }
}

/// The names that `wanted` is most likely a slip for.
pub fn nearest<'a>(wanted: &str, names: impl Iterator<Item = &'a str>) -> String {
    let likeness = |name: &str| strsim::jaro_winkler(&wanted.to_lowercase(), &name.to_lowercase());
    let mut names: Vec<_> = names.map(|name| (likeness(name), name)).collect();
    names.sort_by(|a, b| b.0.total_cmp(&a.0));
    let best = names.first().map_or(0.0, |(likeness, _)| *likeness);
    let names: Vec<_> = names
        .iter()
        .take(3)
        .filter(|(likeness, _)| *likeness > best - 0.2)
        .map(|(_, name)| *name)
        .collect();
    if names.is_empty() {
        String::new()
    } else {
        format!("; the nearest: {}", names.join(", "))
    }
}
