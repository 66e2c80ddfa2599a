//! Ranks tools for a query by BM25F: a term counts by its rarity, and by where a tool has it.

use super::tool::GroupTool;
use super::words::{Vocabulary, stem, words};
use crate::prelude::*;
use alloc::collections::{BTreeMap, BTreeSet};
use core::ops::Bound;
use serde_json::Value;

/// The weight of each field, and how much its length counts against it: the name and the title,
/// the server, the first sentence, the rest of the description, and the arguments.
const FIELDS: [(f32, f32); 5] = [(3.0, 0.5), (2.0, 0.0), (1.5, 0.5), (0.6, 0.75), (0.4, 0.75)];
/// How soon more of one term stops counting.
const SATURATION: f32 = 1.6;
/// What a term counts that only begins like one of the query, as `repository` does for `repo`.
const PARTIAL: f32 = 0.4;
const SHORTEST_PARTIAL: usize = 4;
/// More of a field or a query says nothing new.
const MAX_CHARACTERS: usize = 4000;

/// For each term, the tools that have it, with its score there.
#[derive(Clone, Default)]
pub(super) struct Index(BTreeMap<String, Vec<(usize, f32)>>);

fn start_of(text: &str) -> &str {
    text.char_indices()
        .nth(MAX_CHARACTERS)
        .map_or(text, |(end, _)| &text[..end])
}

/// The names, descriptions and choices of the arguments.
fn arguments_of(schema: &Value, text: &mut String) {
    for (name, property) in schema["properties"].as_object().into_iter().flatten() {
        let choices = property["enum"].as_array().into_iter().flatten();
        let said = choices
            .chain([&property["description"]])
            .filter_map(Value::as_str);
        text.extend(
            [&**name]
                .into_iter()
                .chain(said)
                .flat_map(|part| [part, " "]),
        );
        arguments_of(property.get("items").unwrap_or(property), text);
    }
}

/// The numbers of the terms in each field.
fn fields(
    GroupTool { server, tool, .. }: &GroupTool,
    vocabulary: &mut Vocabulary,
) -> [Vec<usize>; 5] {
    let description = tool.description.as_deref().unwrap_or_default().trim_start();
    let end = [". ", "\n"]
        .into_iter()
        .filter_map(|end| description.find(end))
        .min();
    let (first, rest) = description.split_at(end.unwrap_or(description.len()));
    let mut arguments = String::new();
    arguments_of(
        &tool.input_schema.parse().unwrap_or_default(),
        &mut arguments,
    );
    let mut fields = [&*tool.name, server, first, rest, &arguments]
        .map(|text| vocabulary.terms_of(start_of(text)));
    // People shorten a name's words to their initials: a PR, an MR.
    let name = words(start_of(&tool.name));
    let initials = name
        .windows(2)
        .map(|pair| String::from_iter(pair.iter().flat_map(|word| word.chars().next())));
    fields[2].extend(initials.map(|initials| vocabulary.term(&initials)));
    let name = BTreeSet::from_iter(name);
    let title = words(start_of(tool.display_name())).into_iter();
    fields[0].extend(
        title
            .filter(|word| !name.contains(word))
            .map(|word| vocabulary.term(&word)),
    );
    fields
}

impl Index {
    pub(super) fn of(tools: &[GroupTool]) -> Self {
        let mut vocabulary = Vocabulary::default();
        let all = Vec::from_iter(tools.iter().map(|tool| fields(tool, &mut vocabulary)));
        let count = tools.len() as f32;
        let average = |field: usize| {
            all.iter().map(|fields| fields[field].len()).sum::<usize>() as f32 / count
        };
        let averages = [0, 1, 2, 3, 4].map(average);
        let terms = vocabulary.into_terms();
        let mut postings = vec![Vec::new(); terms.len()];
        for (tool, fields) in all.iter().enumerate() {
            for ((words, (weight, by_length)), average) in fields.iter().zip(FIELDS).zip(averages) {
                let each = weight / (1.0 - by_length + by_length * words.len() as f32 / average);
                for term in words {
                    let tools = &mut postings[*term];
                    match tools.last_mut() {
                        Some((last, frequency)) if *last == tool => *frequency += each,
                        _ => tools.push((tool, each)),
                    }
                }
            }
        }
        for tools in &mut postings {
            let rarity = ((count + 1.0) / (tools.len() as f32 + 0.5)).ln();
            tools
                .iter_mut()
                .for_each(|(_, score)| *score = rarity * *score / (*score + SATURATION));
        }
        let entries = terms
            .into_iter()
            .map(|(term, number)| (term, core::mem::take(&mut postings[number])));
        Self(entries.collect())
    }

    /// The terms that stand for a term of a query, each with how much it counts.
    fn like<'a>(&'a self, term: &'a str) -> impl Iterator<Item = (&'a Vec<(usize, f32)>, f32)> {
        let longer = self
            .0
            .range::<str, _>((Bound::Excluded(term), Bound::Unbounded));
        let longer = longer.take_while(move |(other, _)| {
            term.len() >= SHORTEST_PARTIAL && other.starts_with(term)
        });
        let shorter =
            (SHORTEST_PARTIAL..term.len().min(32)).filter_map(|end| self.0.get(term.get(..end)?));
        let partial = longer
            .map(|(_, tools)| tools)
            .chain(shorter)
            .map(|tools| (tools, PARTIAL));
        self.0
            .get(term)
            .map(|tools| (tools, 1.0))
            .into_iter()
            .chain(partial)
    }

    /// The places among `count` tools of those that have any term of the query, the best first.
    pub(super) fn rank(&self, query: &str, count: usize) -> Vec<usize> {
        let terms: BTreeSet<String> = words(start_of(query))
            .iter()
            .map(|word| stem(word))
            .collect();
        let mut totals = vec![0.0_f32; count];
        for term in &terms {
            let mut best = vec![0.0_f32; count];
            for (tools, share) in self.like(term) {
                tools
                    .iter()
                    .for_each(|&(tool, score)| best[tool] = best[tool].max(share * score));
            }
            totals
                .iter_mut()
                .zip(best)
                .for_each(|(total, score)| *total += score);
        }
        let mut found: Vec<usize> = (0..count).filter(|tool| totals[*tool] > 0.0).collect();
        found.sort_by(|one, other| totals[*other].total_cmp(&totals[*one]));
        found
    }
}
