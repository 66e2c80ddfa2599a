//! Turns `key=text`, `key:=json` and `key@=FILE` into JSON.

use crate::convert::{convert, json, may_be_no_string};
use crate::failure::Failure;
use crate::secrets;
use sansmcp::machine::internal::schema::{Schema, Shape};
use sansmcp::machine::internal::secrets::of_argument;
use sansmcp::model::{Json, JsonObject};
use std::collections::BTreeMap;
use std::io;
use std::path::Path;

/// How many objects and lists a key may reach through.
const MAX_DOTS: usize = 64;
/// How many required members of one object are looked at for a default.
const MAX_DEFAULTS: usize = 1000;

enum Given {
    Text(String),
    Literal(Json),
}

/// What is left of a key below some object or list, with its values.
type Pair<'a> = (&'a str, &'a [Given]);

/// What the user gave, by key, before its types are known.
#[derive(Default)]
pub struct Arguments {
    base: JsonObject,
    pairs: BTreeMap<String, Vec<Given>>,
}

/// Reads a JSON object from text, which `source` names.
pub fn object(text: &str, source: &str) -> Result<JsonObject, Failure> {
    serde_json::from_str(text.trim_start_matches('\u{feff}'))
        .map_err(|error| Failure::Usage(format!("{source} is not a JSON object: {error}")))
}

fn source(file: &Path) -> String {
    match file == Path::new("-") {
        true => "stdin".into(),
        false => file.display().to_string(),
    }
}

/// Reads a file, or stdin for `-`.
fn read_text(file: &Path) -> Result<String, Failure> {
    let text = match file == Path::new("-") {
        true => io::read_to_string(io::stdin()),
        false => std::fs::read_to_string(file),
    };
    text.map(|text| text.trim_start_matches('\u{feff}').into())
        .map_err(|error| Failure::Usage(format!("cannot read {}: {error}", source(file))))
}

/// Reads a JSON object from a file, or from stdin for `-`.
pub fn read_object(file: &Path) -> Result<JsonObject, Failure> {
    object(&read_text(file)?, &source(file))
}

/// For prompts, templates and `_meta`, which have no schema, and in whose names a dot is a dot.
pub fn flat(words: &[String]) -> Result<JsonObject, Failure> {
    let arguments = Arguments::read(words, None)?;
    let schema = Schema::silent();
    let mut object = JsonObject::new();
    for key in arguments.pairs.keys() {
        let value = arguments.get(key, &schema.whole());
        object.insert(key, value.map_err(Failure::Usage)?.unwrap_or_default());
    }
    Ok(object)
}

impl Arguments {
    pub fn read(words: &[String], file: Option<&Path>) -> Result<Self, Failure> {
        let from_stdin = words.iter().filter(|word| word.ends_with("@=-")).count();
        if from_stdin + usize::from(file == Some(Path::new("-"))) > 1 {
            return Err(Failure::Usage(
                "only one value can be read from stdin".into(),
            ));
        }
        let mut arguments = Self {
            base: file.map(read_object).transpose()?.unwrap_or_default(),
            ..Self::default()
        };
        for word in words {
            let (key, given) = read_pair(word)?;
            arguments.pairs.entry(key.into()).or_default().push(given);
        }
        Ok(arguments)
    }

    /// Each key, with how many values it has.
    pub fn keys(&self) -> BTreeMap<&str, usize> {
        let pairs = self.pairs.iter().map(|(key, given)| (&**key, given.len()));
        self.base
            .iter()
            .map(|(key, _)| (key, 1))
            .chain(pairs)
            .collect()
    }

    /// The value of one member of `object`, if it was given under that very name.
    pub fn get(&self, key: &str, object: &Shape<'_>) -> Result<Option<Json>, String> {
        match self.pairs.get(key) {
            Some(given) => value(given, &object.property(key), key).map(Some),
            None => Ok(self.base.get(key).cloned()),
        }
    }

    /// The same for a key that is given once for each of several objects: its value after the first `used`, and how many
    /// are used then. A list takes all that are left.
    pub fn next(
        &self,
        key: &str,
        used: usize,
        object: &Shape<'_>,
    ) -> Result<Option<(Json, usize)>, String> {
        let shape = object.property(key);
        match self
            .pairs
            .get(key)
            .map(|given| &given[used.min(given.len())..])
        {
            None => Ok(self
                .base
                .get(key)
                .filter(|_| used == 0)
                .map(|value| (value.clone(), 1))),
            Some([]) => Ok(None),
            Some(left) => {
                let taken = if shape.types().contains(&"array") {
                    left
                } else {
                    &left[..1]
                };
                Ok(Some((value(taken, &shape, key)?, used + taken.len())))
            }
        }
    }

    /// A key whose text would be something else than a string under some schema, such as `false` or `5`.
    pub fn needing_a_type(&self) -> Option<&str> {
        let is_ambiguous = |given: &Given| match given {
            Given::Text(text) => may_be_no_string(text),
            Given::Literal(_) => false,
        };
        let found = self
            .pairs
            .iter()
            .find(|(_, given)| given.iter().any(is_ambiguous));
        found.map(|(key, _)| &**key)
    }

    pub fn typed(&self, schema: &Schema) -> Result<JsonObject, String> {
        let pairs = self.pairs.iter().map(|(key, given)| (&**key, &given[..]));
        fill_object(self.base.clone(), pairs.collect(), &schema.whole(), "")
    }
}

fn read_pair(word: &str) -> Result<(&str, Given), Failure> {
    let pair = word.split_once('=');
    let Some((key, text)) = pair.filter(|(key, _)| !matches!(*key, "" | ":" | "@")) else {
        let hint = match word.starts_with('{') {
            true => "; `call --input -` reads a whole JSON object from stdin",
            false => "",
        };
        let why = format!("`{word}` is neither key=text nor key:=json{hint}");
        return Err(Failure::Usage(why));
    };
    if key.matches('.').count() > MAX_DOTS {
        return Err(Failure::Usage(format!("a key has over {MAX_DOTS} dots")));
    }
    let (key, text) = match key.strip_suffix('@') {
        Some(key) => (key, read_text(Path::new(text))?),
        None => (key, text.into()),
    };
    secrets::remember(of_argument(key, &text));
    let Some(key) = key.strip_suffix(':') else {
        return Ok((key, Given::Text(text)));
    };
    let literal = text.parse();
    let literal = literal.map_err(|why| Failure::Usage(format!("the value of `{key}` is {why}")));
    Ok((key, Given::Literal(literal?)))
}

/// What was given for the key `path`, once or several times.
fn value(given: &[Given], shape: &Shape<'_>, path: &str) -> Result<Json, String> {
    let one = |given: &Given, shape: &Shape<'_>| match given {
        Given::Literal(json) => Ok(json.clone()),
        Given::Text(text) => convert(text, shape),
    };
    let value = match given {
        [given] => one(given, shape),
        several if shape.types().contains(&"array") => (several.iter().enumerate())
            .map(|(place, given)| one(given, &shape.item(place)))
            .collect::<Result<Vec<_>, _>>()
            .and_then(json),
        _ => Err("is given more than once, and is not a list".into()),
    };
    value.map_err(|why| format!("`{path}` {why}"))
}

/// The member that `key` names, and what is left of it to reach in with.
fn split<'k>(key: &'k str, object: &Shape<'_>) -> (&'k str, Option<&'k str>) {
    let cuts = key.match_indices('.');
    let mut cuts = cuts.map(|(dot, _)| (&key[..dot], &key[dot + 1..]));
    let declared = cuts.clone().rfind(|(name, _)| object.has_property(name));
    // In a map of strings, such as one by host name, there is nothing to reach into.
    let may_hold = |(name, rest): &(&str, &str)| {
        !name.is_empty() && !rest.is_empty() && object.property(name).admits("object")
    };
    match declared.or_else(|| cuts.next().filter(may_hold)) {
        Some((name, rest)) if !object.has_property(key) => (name, Some(rest)),
        _ => (key, None),
    }
}

/// What is given for one member or item: as a whole, and for its parts.
#[derive(Default)]
struct Part<'a> {
    whole: Option<&'a [Given]>,
    inner: Vec<Pair<'a>>,
}

impl<'a> Part<'a> {
    fn add(&mut self, rest: Option<&'a str>, given: &'a [Given]) {
        match rest {
            Some(rest) => self.inner.push((rest, given)),
            None => self.whole = Some(given),
        }
    }

    fn over(self, old: Option<Json>, shape: &Shape<'_>, path: &str) -> Result<Json, String> {
        let whole = self.whole.map(|given| value(given, shape, path));
        let whole = whole.transpose()?.or(old);
        let Some((rest, _)) = self.inner.first() else {
            return Ok(whole.unwrap_or_default());
        };
        let whole = whole.filter(|old| !old.is_null());
        let within = format!("{path}.");
        let refusal = |kind: &str| format!("`{path}` is {kind}, so it has no member `{rest}`");
        let is_list = match &whole {
            Some(whole) => whole.as_str().starts_with('['),
            None => !shape.admits("object") && shape.admits("array"),
        };
        if is_list {
            let items = whole.and_then(|items| items.parse().ok());
            return fill_list(items.unwrap_or_default(), self.inner, shape, &within).and_then(json);
        }
        let object = match whole {
            Some(whole) => whole.parse().map_err(|_| refusal("not an object"))?,
            None if shape.admits("object") => JsonObject::new(),
            None => return Err(refusal(&format!("of type {}", shape.describe()))),
        };
        fill_object(object, self.inner, shape, &within).and_then(json)
    }
}

/// A required member that is left out gets its default.
fn fill_object(
    mut object: JsonObject,
    pairs: Vec<Pair<'_>>,
    shape: &Shape<'_>,
    path: &str,
) -> Result<JsonObject, String> {
    let mut members = BTreeMap::<_, Part<'_>>::new();
    for (key, given) in pairs {
        let (name, rest) = split(key, shape);
        members.entry(name).or_default().add(rest, given);
    }
    for (name, part) in members {
        let old = object.remove(name);
        let new = part.over(old, &shape.property(name), &format!("{path}{name}"))?;
        object.insert(name, new);
    }
    for name in shape.required().into_iter().take(MAX_DEFAULTS) {
        if let (None, Some(default)) = (object.get(name), shape.property(name).keyword("default")) {
            object.insert(name, default.clone());
        }
    }
    Ok(object)
}

fn fill_list(
    mut items: Vec<Json>,
    pairs: Vec<Pair<'_>>,
    shape: &Shape<'_>,
    path: &str,
) -> Result<Vec<Json>, String> {
    let mut places = BTreeMap::<usize, Part<'_>>::new();
    for (key, given) in pairs {
        let (place, rest) = key.split_once('.').unzip();
        let place = place.unwrap_or(key).parse();
        let place = place.map_err(|_| format!("`{path}{key}` is in a list: write `{path}0.{key}`"));
        places.entry(place?).or_default().add(rest, given);
    }
    for (place, part) in places {
        if place > items.len() {
            return Err(format!("`{path}{}` is missing", items.len()));
        }
        let old = items.get(place).cloned();
        let new = part.over(old, &shape.item(place), &format!("{path}{place}"))?;
        items.splice(place..items.len().min(place + 1), [new]);
    }
    Ok(items)
}

#[cfg(test)]
mod tests;
