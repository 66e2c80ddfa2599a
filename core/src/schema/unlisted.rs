//! Finds arguments that a schema does not list. Most servers ignore them, so `dry_run` for `dryRun` runs a tool for real.

use super::shape::Shape;
use crate::prelude::*;
use serde_json::Value;

const MAX_DEPTH: usize = 32;
/// Comparing names is quadratic, so only this many are looked at, and only this much of each.
const MAX_UNLISTED: usize = 100;
const MAX_LISTED: usize = 1000;
const MAX_CHARACTERS: usize = 64;
/// The Jaro-Winkler similarity from which a name is suggested.
const LIKENESS: f64 = 0.75;
const MAX_SHOWN: usize = 8;

/// A member of the arguments that its schema does not list.
#[derive(Debug, PartialEq, Eq)]
pub struct Unlisted {
    /// Its path, with dots.
    pub key: String,
    /// The listed names that are most like it, as [`nearest`] gives them.
    pub hint: String,
    /// The schema forbids it, it may stand for a listed member, or it is a flag that would be ignored.
    pub is_refused: bool,
}

/// A name without its case and its punctuation.
fn plain(name: &str) -> String {
    let letters = name
        .chars()
        .take(MAX_CHARACTERS)
        .filter(|letter| letter.is_alphanumeric());
    letters.flat_map(char::to_lowercase).collect()
}

/// Whether `given` looks like a misspelt, respelt or shortened `listed`.
pub fn is_slip(given: &str, listed: &str) -> bool {
    let given = plain(given);
    let listed = plain(listed);
    let shorter = given.len().min(listed.len());
    let tolerance = match shorter {
        0..3 => return given == listed && shorter > 0,
        3..8 => 1,
        _ => 2,
    };
    listed.contains(&given)
        || given.starts_with(&listed)
        || (shorter >= 5 && given.ends_with(&listed))
        || strsim::osa_distance(&given, &listed) <= tolerance
}

/// The end of a message about an unknown name: the `names` that resemble it, or else the first few of all.
pub fn nearest<'a>(wanted: &str, names: impl Iterator<Item = &'a str>) -> String {
    let plain_wanted = plain(wanted);
    let likeness = |name| {
        let at_least = if is_slip(wanted, name) { LIKENESS } else { 0.0 };
        strsim::jaro_winkler(&plain_wanted, &plain(name)).max(at_least)
    };
    let names = Vec::from_iter(names.map(|name| (likeness(name), name)));
    let quoted = |(_, name): &(f64, &str)| format!("`{name:.200}`");
    let mut alike = Vec::from_iter(names.iter().filter(|(likeness, _)| *likeness >= LIKENESS));
    alike.sort_by(|one, other| other.0.total_cmp(&one.0));
    if let Some((highest, _)) = alike.first() {
        let best = alike
            .iter()
            .take(3)
            .filter(|(likeness, _)| *likeness > highest - 0.1);
        let best = Vec::from_iter(best.copied().map(quoted));
        return format!("; did you mean {}?", best.join(" or "));
    }
    let first = Vec::from_iter(names.iter().take(MAX_SHOWN).map(quoted)).join(", ");
    match names.len() {
        0 => String::new(),
        1..=MAX_SHOWN => format!("; it has {first}"),
        count => format!("; it has {first} and {} more", count - MAX_SHOWN),
    }
}

/// The members of `arguments`, at any depth, that `shape` gives no reason to send.
pub fn unlisted(arguments: &Value, shape: &Shape<'_>) -> Vec<Unlisted> {
    let mut search = Search {
        found: Vec::new(),
        names_left: MAX_UNLISTED,
    };
    search.visit(arguments, shape, "", 0);
    search.found
}

struct Search {
    found: Vec<Unlisted>,
    names_left: usize,
}

impl Search {
    fn visit(&mut self, value: &Value, shape: &Shape<'_>, path: &str, depth: usize) {
        let is_container =
            |value: &Value| depth < MAX_DEPTH && (value.is_object() || value.is_array());
        for (name, member) in value.as_object().into_iter().flatten() {
            if !shape.has_property(name) && (shape.identity().is_some() || shape.is_closed()) {
                self.judge(name, value, shape, path);
            }
            if is_container(member) {
                self.visit(
                    member,
                    &shape.property(name),
                    &format!("{path}{name:.100}."),
                    depth + 1,
                );
            }
        }
        for (place, item) in value.as_array().into_iter().flatten().enumerate() {
            if is_container(item) {
                self.visit(
                    item,
                    &shape.item(place),
                    &format!("{path}{place}."),
                    depth + 1,
                );
            }
        }
    }

    fn judge(&mut self, name: &str, object: &Value, shape: &Shape<'_>, path: &str) {
        if self.names_left == 0 || shape.has_pattern_for(name) || shape.required().contains(&name) {
            return;
        }
        self.names_left -= 1;
        let mut listed = shape.names();
        listed.truncate(MAX_LISTED);
        let mut left_out = listed.iter().filter(|listed| object.get(listed).is_none());
        // A member that has its default may have been filled in for want of this one, which may also belong a level down.
        let stands_for_another = listed.iter().any(|listed| {
            let member = shape.property(listed);
            let has_default = object
                .get(listed)
                .is_some_and(|value| member.keyword("default") == Some(value));
            (has_default && is_slip(name, listed))
                || (member.has_property(name) && !shape.is_open())
        });
        let is_refused = if stands_for_another {
            true
        } else if shape.is_open() {
            // Further members are welcome here, so only a likely slip counts.
            if !left_out.any(|listed| is_slip(name, listed)) {
                return;
            }
            true
        } else {
            // A flag such as `dry_run` is there to change what the tool does, and the server would ignore it.
            let is_flag = object[name].is_boolean()
                || matches!(object[name].as_str(), Some("true" | "false"));
            shape.is_closed()
                || (is_flag && shape.keyword("properties").is_some())
                || left_out.next().is_some()
                || listed.iter().any(|listed| plain(name) == plain(listed))
        };
        // A schema without `properties` says nothing about its members, and one with none says that it takes none.
        if is_refused || !listed.is_empty() || shape.keyword("properties").is_some() {
            let hint = nearest(name, listed.into_iter());
            self.found.push(Unlisted {
                key: format!("{path}{name:.100}"),
                hint,
                is_refused,
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::schema::Schema;
    use serde_json::json;

    fn found(schema: &Value, arguments: Value) -> Vec<(String, bool)> {
        let schema = Schema::new(&schema.clone().into());
        let all = unlisted(&arguments, &schema.whole()).into_iter();
        all.map(|one| (one.key, one.is_refused)).collect()
    }

    #[test]
    fn what_may_stand_for_a_listed_member_is_refused_at_any_depth() {
        let options = json!({"properties": {"path": {}, "dryRun": {}}});
        for name in ["dry_run", "DRY-RUN", "dryRnu", "dry", "simulate"] {
            assert_eq!(found(&options, json!({name: true})), [(name.into(), true)]);
        }
        let nested = json!({"properties": {"steps": {"items": {"$ref": "#/$defs/o"}}}, "$defs": {"o": options}});
        assert_eq!(
            found(&nested, json!({"steps": [{}, {"dry_run": true}]})),
            [("steps.1.dry_run".into(), true)]
        );
        assert_eq!(
            found(
                &options,
                json!({"path": 1, "dryRun": false, "dry_run": true})
            ),
            [("dry_run".into(), true)]
        );
        assert_eq!(
            found(&options, json!({"path": 1, "dryRun": false, "trace": 1})),
            [("trace".into(), false)]
        );
    }

    #[test]
    fn an_unknown_flag_is_refused_even_if_no_member_is_left_out() {
        for flag in [json!(true), json!("true")] {
            let arguments = json!({"dry_run": flag});
            let refused = [("dry_run".into(), true)];
            assert_eq!(
                found(&json!({"properties": {}}), arguments.clone()),
                refused
            );
            assert_eq!(found(&json!({"type": "object"}), arguments), []);
        }
    }

    #[test]
    fn only_a_name_that_resembles_the_unknown_one_is_suggested() {
        let hint = |wanted| nearest(wanted, ["crash", "lookup_book", "hang"].into_iter());
        assert_eq!(hint("crsh"), "; did you mean `crash`?");
        assert_eq!(hint("book"), "; did you mean `lookup_book`?");
        assert_eq!(hint("zebra"), "; it has `crash`, `lookup_book`, `hang`");
        assert!(nearest("zebra", ["x"; 10].into_iter()).ends_with("`x` and 2 more"));
        assert_eq!(nearest("zebra", [].into_iter()), "");
    }

    #[test]
    fn an_open_schema_takes_all_but_a_slip() {
        let open = json!({"properties": {"dryRun": {}}, "additionalProperties": true});
        assert_eq!(found(&open, json!({"colour": 1})), []);
        assert_eq!(
            found(&open, json!({"dry_run": 1})),
            [("dry_run".into(), true)]
        );
        let patterned = json!({"properties": {"a": {}}, "patternProperties": {"^x-": {}}, "additionalProperties": false});
        assert_eq!(
            found(&patterned, json!({"a": 1, "x-b": 1, "b": 1})),
            [("b".into(), true)]
        );
        assert_eq!(found(&json!({"type": "object"}), json!({"any": 1})), []);
        assert_eq!(
            found(&json!({"properties": {}}), json!({"any": 1})),
            [("any".into(), false)]
        );
        assert_eq!(
            found(&json!({"additionalProperties": false}), json!({"any": 1})),
            [("any".into(), true)]
        );
    }
}
