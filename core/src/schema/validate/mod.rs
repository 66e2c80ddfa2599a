//! Checks structured content against an output schema that the server wrote, and so may be hostile.

mod document;
mod steps;
mod survey;

use super::pattern;
use super::references::References;
use crate::error::{Error, ErrorKind, Result};
use crate::model::{CallToolResult, Json};
use crate::prelude::*;
use crate::text::excerpt;
use document::{Document, Indexed, MAX_QUOTED_TOKENS, Node};
use jsonschema::PatternOptions;
use serde_json::Value;
use steps::DryRun;
use survey::Survey;

const MAX_SCHEMA_BYTES: usize = 1 << 20;
const MAX_PATTERNS: usize = 256;
/// What the compiled patterns of one schema may take. Each has an equal share, and at least 1 MiB.
const PATTERN_BYTES: usize = 64 << 20;
const MAX_BACKTRACKS: usize = 10_000;
/// The steps allowed: this many, and some more for each byte of content.
const BASE_STEPS: usize = 1_000_000;
const STEPS_PER_BYTE: usize = 20;

/// A tool's output schema, compiled when it is first needed.
pub(crate) struct OutputSchema {
    json: Json,
    validator: Option<Result<Validator>>,
}

impl OutputSchema {
    pub(crate) fn new(json: &Json) -> Self {
        Self {
            json: json.clone(),
            validator: None,
        }
    }

    /// A result that is a failure need not match.
    pub(crate) fn check(&mut self, result: &CallToolResult) -> Result<()> {
        if result.is_error {
            return Ok(());
        }
        match (
            self.validator
                .get_or_insert_with(|| Validator::new(&self.json)),
            &result.structured_content,
        ) {
            (Err(error), _) => Err(error.clone()),
            (Ok(validator), Some(content)) => validator.check(content),
            (Ok(_), None) => Err(Error::data(
                "it has an output schema, but the result has no structured content",
            )),
        }
    }
}

/// A compiled schema, whose checks are bounded.
pub struct Validator {
    schema: Value,
    survey: Survey,
    compiled: jsonschema::Validator<Indexed>,
}

impl Validator {
    /// Fails for a schema that is unsound or too costly.
    pub fn new(schema: &Json) -> Result<Self> {
        if schema.as_str().len() > MAX_SCHEMA_BYTES {
            return Err(too_costly("is over 1 MiB"));
        }
        let mut schema: Value = schema.parse()?;
        pattern::respell_all(&mut schema);
        let survey = Survey::of(&schema);
        if survey.patterns > MAX_PATTERNS {
            return Err(too_costly("has more than 256 patterns"));
        }
        if survey.is_ambiguous {
            return Err(Error::data(
                "its output schema has references, and an `$id` or anchor that is repeated or ambiguous",
            ));
        }
        let patterns = PatternOptions::fancy_regex()
            .backtrack_limit(MAX_BACKTRACKS)
            .size_limit((PATTERN_BYTES / survey.patterns.max(1)).max(1 << 20));
        let options = jsonschema::options_for()
            .offline()
            .with_pattern_options(patterns);
        let compiled = options.build(&schema).map_err(|error| {
            Error::data(format!(
                "its output schema cannot be used: {}",
                excerpt(error.to_string())
            ))
        })?;
        Ok(Self {
            schema,
            survey,
            compiled,
        })
    }

    /// Fails if `content` does not match.
    pub fn check(&self, content: &Json) -> Result<()> {
        let text = content.as_str();
        let document =
            Document::new(text).ok_or_else(|| too_costly("cannot be applied to 4 GiB"))?;
        let mut dry_run = DryRun {
            references: self
                .survey
                .has_references
                .then(|| References::of(&self.schema)),
            steps_left: BASE_STEPS.saturating_add(text.len().saturating_mul(STEPS_PER_BYTE)),
        };
        if dry_run.visit(&self.schema, document.root(), 0).is_none() {
            return Err(too_costly("takes too many steps on this result"));
        }
        match self.compiled.is_valid(document.root()) {
            true => Ok(()),
            false => Err(self.mismatch(document.root())),
        }
    }

    /// Says where and why `content` is not valid, as far as that takes little memory.
    fn mismatch(&self, content: Node<'_>) -> Error {
        let is_large = content.tokens() > MAX_QUOTED_TOKENS;
        let error = (!is_large || !self.survey.gathers_errors)
            .then(|| self.compiled.validate(content).err());
        let Some(error) = error.flatten() else {
            return Error::data("structuredContent does not match the output schema");
        };
        let why = if is_large {
            error.masked().to_string()
        } else {
            error.to_string()
        };
        let path = excerpt(error.instance_path().as_str());
        Error::data(format!(
            "structuredContent{path} does not match the output schema: {}",
            excerpt(why)
        ))
    }
}

impl core::fmt::Debug for Validator {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.debug_struct("Validator").finish_non_exhaustive()
    }
}

fn too_costly(why: &str) -> Error {
    Error::new(ErrorKind::Limit, format!("its output schema {why}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn check(schema: Value, content: Value) -> Result<()> {
        Validator::new(&schema.into())?.check(&content.into())
    }

    #[test]
    fn a_reference_below_an_inner_id_is_followed_unless_it_is_ambiguous() {
        let inner = json!({"$id": "inner", "$defs": {"n": {"type": "integer"}}, "items": {"$ref": "#/$defs/n"}});
        let schema = json!({"$ref": "inner", "$defs": {"inner": inner}});
        assert!(check(schema.clone(), json!([1])).is_ok());
        assert!(check(schema, json!(["1"])).is_err());
        let twice =
            json!({"$ref": "#a", "$defs": {"one": {"$anchor": "a"}, "two": {"$anchor": "a"}}});
        assert!(
            check(twice, json!(1))
                .unwrap_err()
                .to_string()
                .contains("ambiguous")
        );
    }

    #[test]
    fn patterns_are_those_of_ecma_262() {
        let long = "a".repeat(50_000);
        let cases = [
            (r"^\p{L}{1,200}$", "é", "1"),
            (r"^[\p{L}\p{N} ._-]{1,255}$", "é 1", "!"),
            (r"^[\w.-]{1,1024}$", "a.b", "é"),
            (r"^.{1,10000}$", "é", ""),
            (r"^[\s\S]{0,65535}x$", "\nx", "y"),
            (r"^[^]*x$", "\nx", "y"),
            (r"^a[]?$", "a", "ab"),
            (r"^[[]\/$", "[/", "a"),
            (r"^\u{1F600}$", "😀", "a"),
            (r"^\uD83D\uDE00$", "😀", "a"),
            (r"^[^\uD800-\uDFFF\u0000]+$", "é", "\0"),
            (r"^[\u0020-\uD7FF]+$", "é", "\n"),
            (r"^[\w-.]+$", "a-.", "!"),
            (r"^[\d-x]+$", "1-x", "y"),
            (r"^{[a-z]+}$", "{a}", "a"),
            (r"^a{,2}$", "a{,2}", "b"),
            (r"^\<a\>\_\ \@$", "<a>_ @", "a"),
            (r"^\cJ\0$", "\n\0", "a"),
            (r"^(?<year>\d{4})-\k<year>$", "2026-2026", "2026-2027"),
            (r"^(?!\.)(?!.*\.\.)[a-z.]+$", &long, "a..b"),
            (r"^(?=.*a)(?!.*b).+$", &long, "ab"),
            (r"(?<=a+)b", "aab", "b"),
            (r"^\p{Script=Greek}\p{Lu}$", "αA", "aA"),
        ];
        for (pattern, good, bad) in cases {
            let schema = json!({"pattern": pattern});
            check(schema.clone(), json!(good)).expect(pattern);
            assert!(check(schema, json!(bad)).is_err(), "{pattern}");
        }
    }

    #[test]
    fn patterns_of_properties_are_too_and_data_is_no_pattern() {
        let named = json!({"patternProperties": {"^[^]$": {"const": {"pattern": "{"}}}});
        assert!(check(named.clone(), json!({"a": {"pattern": "{"}, "ab": 0})).is_ok());
        assert!(check(named, json!({"a": 0})).is_err());
    }

    #[test]
    fn the_error_for_large_content_has_the_path_and_no_copy() {
        let mut items = vec![json!(0); MAX_QUOTED_TOKENS];
        items.push(json!("x"));
        let error = check(json!({"items": {"type": "integer"}}), items.into()).unwrap_err();
        assert!(
            error.to_string().contains("structuredContent/10000 "),
            "{error}"
        );
    }
}
