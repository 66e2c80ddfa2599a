//! Matches a URI against a template: the inverse of expansion, for the operators in common use.

use crate::model::{Json, JsonObject};
use crate::prelude::*;
use iri_string::percent_encode::decode::decode_whatwg_bytes;

/// The variables with which `template` expands to `uri`.
pub(super) fn match_uri(mut template: &str, mut uri: &str) -> Option<JsonObject> {
    let mut variables = JsonObject::new();
    while let Some((literal, rest)) = template.split_once('{') {
        let (expression, rest) = rest.split_once('}')?;
        uri = uri.strip_prefix(literal)?;
        template = rest;
        let name = expression.trim_start_matches(['+', '/', '?']);
        let operator = &expression[..expression.len() - name.len()];
        if operator == "?" {
            let query = core::mem::take(&mut uri);
            let pairs = query.strip_prefix('?').or(query.is_empty().then_some(""))?.split('&');
            for (key, value) in pairs.filter_map(|pair| pair.split_once('=')) {
                if name.split(',').any(|known| known == key) {
                    variables.insert(key, decoded(value)?);
                }
            }
            continue;
        }
        if operator == "/" {
            uri = uri.strip_prefix('/')?;
        }
        let stops: &[char] = if operator == "+" { &['?'] } else { &['/', '?', '#'] };
        let longest = uri.find(stops).unwrap_or(uri.len());
        let next_literal = rest.split('{').next().filter(|literal| !literal.is_empty());
        let ends = next_literal
            .and_then(|literal| uri.match_indices(literal).map(|(at, _)| at).take_while(|at| *at <= longest).last());
        let (value, after) = uri.split_at(ends.unwrap_or(longest));
        variables.insert(name, decoded(Some(value).filter(|value| !value.is_empty())?)?);
        uri = after;
    }
    (template == uri).then_some(variables)
}

fn decoded(value: &str) -> Option<Json> {
    decode_whatwg_bytes(value.as_bytes()).into_string().ok().map(|text: String| Json::of(&text))
}
