//! The answers that a script has prepared for a server's forms. Each is good for one form.

use crate::arguments::Arguments;
use crate::failure::Failure;
use crate::usage::Options;
use sansmcp::machine::internal::schema::{Shape, nearest};
use sansmcp::model::{FormElicitation, FormField, JsonObject};
use std::collections::BTreeMap;

/// How many of a form's fields a message names.
const MAX_NAMED: usize = 20;

pub struct Answers {
    given: Arguments,
    /// How many values of each key have gone to a form.
    used: BTreeMap<String, usize>,
    /// How many more forms `--accept` allows.
    accepts_left: u8,
}

/// What is prepared for one form.
pub struct Prepared {
    pub values: JsonObject,
    /// The fields that have no answer.
    pub open: Vec<FormField>,
    /// Why the form cannot be accepted with these alone.
    pub doubt: Option<String>,
}

impl Answers {
    pub fn read(options: &Options) -> Result<Self, Failure> {
        Ok(Self::new(
            Arguments::read(&options.answer, options.answers.as_deref())?,
            options.accept,
        ))
    }

    fn new(given: Arguments, accepts_left: u8) -> Self {
        Self {
            given,
            used: BTreeMap::new(),
            accepts_left,
        }
    }

    /// A key with a value that no form has taken.
    fn unused(&self) -> Option<&str> {
        let mut keys = self.given.keys().into_iter();
        let found = keys.find(|(key, count)| self.used.get(*key).copied().unwrap_or(0) < *count);
        found.map(|(key, _)| key)
    }

    /// Takes the answers for `form`, whose schema is `shape`. Fails if one does not have its field's type.
    pub fn take(&mut self, form: &FormElicitation, shape: &Shape<'_>) -> Result<Prepared, String> {
        let mut values = JsonObject::new();
        let mut open = Vec::new();
        for field in form.fields() {
            let used = self.used.entry(field.name.clone()).or_default();
            match self.given.next(&field.name, *used, shape)? {
                Some((value, now_used)) => {
                    *used = now_used;
                    values.insert(&field.name, value);
                }
                None => open.push(field),
            }
        }
        let doubt = self.doubt(&values, &open);
        if doubt.is_none() {
            self.accepts_left -= u8::from(values.is_empty());
        }
        Ok(Prepared {
            values,
            open,
            doubt,
        })
    }

    fn doubt(&self, values: &JsonObject, open: &[FormField]) -> Option<String> {
        let is_needed = |field: &&FormField| field.required && field.default.is_none();
        let missing = open.iter().find(is_needed);
        // The stray answer may be for a later form, but it may as well be meant for a field that would get its default.
        if let (Some(stray), Some(first)) = (self.unused(), open.first()) {
            let hint = nearest(stray, open.iter().map(|field| &*field.name));
            return Some(format!(
                "the form has no field for the answer `{stray}`{hint}\nIf that answer is for a later form, answer each field of this one, such as `--answer {}=...`",
                missing.unwrap_or(first).name
            ));
        }
        if missing.is_some() {
            let needed = open.iter().filter(is_needed).take(MAX_NAMED);
            let options = needed.map(|field| format!("--answer {:.100}=...", field.name));
            let options = Vec::from_iter(options).join(" ");
            return Some(format!("there is no terminal to ask on; give `{options}`"));
        }
        (values.is_empty() && self.accepts_left == 0).then(|| {
            let names = open.iter().take(MAX_NAMED);
            let names = Vec::from_iter(names.map(|field| format!("`{:.100}`", field.name)));
            match names.is_empty() {
                true => "this form has no fields; give `--accept` to accept it".into(),
                false => format!(
                    "no answer was given for this form; answer {}, or give `--accept`",
                    names.join(" or ")
                ),
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use sansmcp::machine::internal::schema::Schema;
    use serde_json::{Value, json};

    /// What each form is accepted with, or `None`.
    fn answered(words: &str, accepts: u8, forms: &[(&str, Value)]) -> Vec<Option<Value>> {
        let words = Vec::from_iter(words.split_whitespace().map(String::from));
        let mut answers = Answers::new(Arguments::read(&words, None).ok().unwrap(), accepts);
        let answer = |(message, fields): &(&str, Value)| {
            let form = FormElicitation::new(*message, json!({"properties": fields}));
            let prepared = answers
                .take(&form, &Schema::new(&form.requested_schema).whole())
                .unwrap();
            prepared.doubt.is_none().then(|| json!(prepared.values))
        };
        forms.iter().map(answer).collect()
    }

    #[test]
    fn a_stray_answer_accepts_no_form_with_a_field_left_open() {
        let reset = [(
            "Reset?",
            json!({"reason": {}, "keepBackup": {"type": "boolean", "default": false}}),
        )];
        assert_eq!(answered("reason=a keep_backup=true", 0, &reset), [None]);
        assert_eq!(answered("other=1", 0, &reset), [None]);
        assert_eq!(
            answered("reason=a", 0, &reset),
            [Some(json!({"reason": "a"}))]
        );
        let whole = json!({"reason": "a", "keepBackup": true});
        assert_eq!(
            answered("reason=a keepBackup=true later=1", 0, &reset),
            [Some(whole)]
        );
    }

    #[test]
    fn an_answer_is_good_for_one_form() {
        let sure = json!({"sure": {"type": "boolean"}});
        let forms = [
            ("Save?", sure.clone()),
            ("Save?", sure.clone()),
            ("Erase?", sure),
            ("And the archive?", json!({})),
        ];
        let yes = Some(json!({"sure": true}));
        assert_eq!(
            answered("sure=true", 0, &forms),
            [yes.clone(), None, None, None]
        );
        let all = [yes, Some(json!({"sure": false})), Some(json!({}))];
        assert_eq!(answered("sure=true sure=false", 1, &forms[1..]), all);
    }
}
