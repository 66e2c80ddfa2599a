//! Matches a URI against a template: the inverse of expansion, for the operators in common use.

use crate::model::{Json, JsonObject, escape_non_ascii};
use crate::prelude::*;
use iri_string::percent_encode::decode::decode_whatwg_bytes;

/// The variables with which `template` expands to `uri`.
pub(super) fn match_uri(template: &str, uri: &str) -> Option<JsonObject> {
    let escaped = (escape_non_ascii(template), escape_non_ascii(uri));
    let mut template = escaped.0.as_str();
    let mut uri = escaped.1.as_str();
    let mut variables = JsonObject::new();
    while let Some((literal, rest)) = template.split_once('{') {
        let (expression, rest) = rest.split_once('}')?;
        uri = uri.strip_prefix(literal)?;
        template = rest;
        let name = expression.trim_start_matches(['+', '/', '?']);
        let operator = &expression[..expression.len() - name.len()];
        if operator == "?" {
            let query = core::mem::take(&mut uri);
            let pairs = query
                .strip_prefix('?')
                .or(query.is_empty().then_some(""))?
                .split('&');
            for (key, value) in pairs.filter_map(|pair| pair.split_once('=')) {
                if name.split(',').any(|known| known == key) {
                    variables.insert(decoded(key)?, Json::of(&decoded(value)?));
                }
            }
            continue;
        }
        if operator == "/" {
            uri = uri.strip_prefix('/')?;
        }
        let stops: &[char] = if operator == "+" {
            &['?']
        } else {
            &['/', '?', '#']
        };
        let longest = uri.find(stops).unwrap_or(uri.len());
        let next_literal = rest.split('{').next().filter(|literal| !literal.is_empty());
        let ends = next_literal.and_then(|literal| {
            uri.match_indices(literal)
                .map(|(at, _)| at)
                .take_while(|at| *at <= longest)
                .last()
        });
        let (value, after) = uri.split_at(ends.unwrap_or(longest));
        variables.insert(
            decoded(name)?,
            Json::of(&decoded(value).filter(|value| !value.is_empty())?),
        );
        uri = after;
    }
    (template == uri).then_some(variables)
}

fn decoded(text: &str) -> Option<String> {
    decode_whatwg_bytes(text.as_bytes()).into_string().ok()
}
