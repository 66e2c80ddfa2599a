//! JSON text in the form that the validator reads, at eight bytes for each value.
//!
//! A `serde_json::Value` takes up to 90 times the size of its text, and the validator's own
//! `JsonText` up to 21 times.

use crate::json::{end_of_string, repair};
use crate::prelude::*;
use core::hash::{Hash, Hasher};
use jsonschema::JsonType;
use jsonschema::json::{self, Node as _, NodeIdentity};
use serde_json::{Number, Value};
use std::hash::DefaultHasher;

/// The validator copies a value only to quote it in an error. One with more tokens is not copied.
pub(super) const MAX_QUOTED_TOKENS: usize = 10_000;

/// Valid JSON text, with a token for each key and value, in order.
pub(super) struct Document<'a> {
    text: &'a str,
    tokens: Vec<Token>,
}

#[derive(Clone, Copy)]
struct Token {
    /// Where its text begins.
    start: u32,
    /// Where its text ends; for an array or an object, the index of the first token after it.
    end: u32,
}

impl<'a> Document<'a> {
    /// `None` if the text has 4 GiB or more.
    pub(super) fn new(text: &'a str) -> Option<Self> {
        u32::try_from(text.len()).ok()?;
        let bytes = text.as_bytes();
        let mut tokens = Vec::<Token>::new();
        let mut open = Vec::new();
        let mut at = 0;
        while let Some(byte) = bytes.get(at) {
            let start = at as u32;
            at += 1;
            match byte {
                b'{' | b'[' => open.push(tokens.len()),
                b'}' | b']' => {
                    tokens[open.pop()?].end = tokens.len() as u32;
                    continue;
                }
                b'"' => at = end_of_string(bytes, at),
                b',' | b':' | ..=b' ' => continue,
                _ => {
                    let rest = bytes[at..].iter();
                    at += rest
                        .take_while(|byte| !matches!(byte, b',' | b']' | b'}' | ..=b' '))
                        .count();
                }
            }
            tokens.push(Token {
                start,
                end: at as u32,
            });
        }
        Some(Self { text, tokens })
    }

    pub(super) fn root(&self) -> Node<'_> {
        Node {
            document: self,
            index: 0,
        }
    }
}

/// One value of a [`Document`].
#[derive(Clone, Copy)]
pub(super) struct Node<'a> {
    document: &'a Document<'a>,
    index: usize,
}

impl<'a> Node<'a> {
    fn token(self) -> Token {
        self.document.tokens[self.index]
    }

    fn first_byte(self) -> u8 {
        self.document.text.as_bytes()[self.token().start as usize]
    }

    fn is_container(self) -> bool {
        matches!(self.first_byte(), b'{' | b'[')
    }

    /// The text of a string, number, boolean or null; empty for anything else.
    pub(super) fn scalar(self) -> &'a str {
        let Token { start, end } = self.token();
        match self.is_container() {
            true => "",
            false => &self.document.text[start as usize..end as usize],
        }
    }

    /// How many keys and values it is made of, itself included.
    pub(super) fn tokens(self) -> usize {
        match self.is_container() {
            true => self.token().end as usize - self.index,
            false => 1,
        }
    }

    /// The length of its text, and of what separates it from the next token.
    pub(super) fn bytes(self) -> usize {
        let next = self.document.tokens.get(self.index + self.tokens());
        next.map_or(self.document.text.len(), |next| next.start as usize)
            - self.token().start as usize
    }

    /// What it holds directly: an array's items, or an object's keys and values in turn.
    pub(super) fn children(self) -> Children<'a> {
        Children {
            next: Self {
                index: self.index + 1,
                ..self
            },
            end: self.index + self.tokens(),
        }
    }

    /// Equal for values that JSON Schema calls equal, and in practice for no others.
    fn fingerprint(self) -> [u64; 2] {
        let mut hasher = DefaultHasher::new();
        self.json_type().as_str().hash(&mut hasher);
        match self.json_type() {
            JsonType::Array => self
                .children()
                .for_each(|item| item.fingerprint().hash(&mut hasher)),
            JsonType::Object => {
                let members = Members(self.children());
                let mut members: Vec<_> = members
                    .map(|(key, value)| (key, value.fingerprint()))
                    .collect();
                members.sort_unstable();
                members.hash(&mut hasher);
            }
            JsonType::String => self.as_string().hash(&mut hasher),
            _ => match (self.scalar().parse::<i128>(), self.scalar().parse::<f64>()) {
                (Ok(integer), _) => integer.hash(&mut hasher),
                (_, Ok(float)) if float as i128 as f64 == float => {
                    (float as i128).hash(&mut hasher)
                }
                (_, Ok(float)) => float.to_bits().hash(&mut hasher),
                _ => self.scalar().hash(&mut hasher),
            },
        }
        let first = hasher.finish();
        hasher.write_u8(0);
        [first, hasher.finish()]
    }
}

#[derive(Clone)]
pub(super) struct Children<'a> {
    next: Node<'a>,
    end: usize,
}

impl<'a> Iterator for Children<'a> {
    type Item = Node<'a>;

    fn next(&mut self) -> Option<Node<'a>> {
        let node = Some(self.next).filter(|node| node.index < self.end)?;
        self.next.index += node.tokens();
        Some(node)
    }
}

pub(super) struct Members<'a>(Children<'a>);

impl<'a> Iterator for Members<'a> {
    type Item = (Cow<'a, str>, Node<'a>);

    fn next(&mut self) -> Option<Self::Item> {
        self.0.next()?.as_string().zip(self.0.next())
    }
}

/// Names this representation to the validator.
pub(super) struct Indexed;

impl json::Json for Indexed {
    type Node<'a> = Node<'a>;
    type PreparedKey = String;
    type StringBuffer = ();
    const ACYCLIC: bool = true;

    fn prepare_key(key: &str) -> String {
        key.into()
    }

    fn with_string_node<T>((): &mut (), string: &str, visit: impl FnOnce(Node<'_>) -> T) -> T {
        let text = &Value::from(string).to_string();
        let tokens = vec![Token {
            start: 0,
            end: text.len() as u32,
        }];
        visit(Document { text, tokens }.root())
    }
}

impl<'a> json::Node<'a, Indexed> for Node<'a> {
    type Object = Children<'a>;
    type Array = Children<'a>;
    type Number = Number;

    fn json_type(&self) -> JsonType {
        match self.first_byte() {
            b'{' => JsonType::Object,
            b'[' => JsonType::Array,
            b'"' => JsonType::String,
            b't' | b'f' => JsonType::Boolean,
            b'n' => JsonType::Null,
            _ => JsonType::Number,
        }
    }

    fn as_object(&self) -> Option<Children<'a>> {
        (self.first_byte() == b'{').then(|| self.children())
    }

    fn as_array(&self) -> Option<Children<'a>> {
        (self.first_byte() == b'[').then(|| self.children())
    }

    fn as_string(&self) -> Option<Cow<'a, str>> {
        let text = self.scalar();
        let inside = text.strip_prefix('"')?.strip_suffix('"')?;
        if !inside.contains('\\') {
            return Some(inside.into());
        }
        let mended = repair::mend(text);
        let text = mended.as_ref().map_or(text, |(mended, _)| mended);
        serde_json::from_str(text).ok().map(Cow::Owned)
    }

    fn as_number(&self) -> Option<Number> {
        let text = (self.json_type() == JsonType::Number).then(|| self.scalar())?;
        let nearest = || Number::from_f64(text.parse::<f64>().ok()?.clamp(f64::MIN, f64::MAX));
        text.parse().ok().or_else(nearest)
    }

    fn as_boolean(&self) -> Option<bool> {
        self.scalar().parse().ok()
    }

    fn is_null(&self) -> bool {
        self.first_byte() == b'n'
    }

    fn equals_value(&self, expected: &Value) -> bool {
        match (self.json_type(), expected) {
            (JsonType::Array, Value::Array(expected)) => {
                let mut items = self.children();
                let mut matches =
                    |expected| items.next().is_some_and(|item| item.equals_value(expected));
                expected.iter().all(&mut matches) && items.next().is_none()
            }
            (JsonType::Object, Value::Object(expected)) => {
                let matches = |(key, value): (Cow<'_, str>, Self)| {
                    expected
                        .get(&*key)
                        .is_some_and(|expected| value.equals_value(expected))
                };
                Members(self.children()).all(matches)
                    && self.children().count() == 2 * expected.len()
            }
            (JsonType::Array | JsonType::Object, _) => false,
            (JsonType::String, _) => self.as_string().as_deref() == expected.as_str(),
            _ => json::cmp::equal(&self.to_value(), expected),
        }
    }

    fn to_value(&self) -> Cow<'a, Value> {
        let own = |node: Self| node.to_value().into_owned();
        Cow::Owned(match self.json_type() {
            _ if self.tokens() > MAX_QUOTED_TOKENS => Value::Null,
            JsonType::Array => self.children().map(own).collect(),
            JsonType::Object => Members(self.children())
                .map(|(key, value)| (key, own(value)))
                .collect(),
            JsonType::String => self.as_string().into(),
            JsonType::Boolean => self.as_boolean().into(),
            _ => self.as_number().into(),
        })
    }

    fn identity(&self) -> Option<NodeIdentity> {
        let token: *const Token = &self.document.tokens[self.index];
        Some(NodeIdentity::new(token.addr()))
    }
}

impl<'a> json::Object<'a, Indexed> for Children<'a> {
    type Node = Node<'a>;
    type MemberName = Cow<'a, str>;
    type MembersIter = Members<'a>;

    fn len(&self) -> usize {
        self.clone().count() / 2
    }

    fn get(&self, key: &String) -> Option<Node<'a>> {
        let mut children = self.clone();
        let mut found = None;
        while let Some((name, value)) = children.next().zip(children.next()) {
            // An escape has at most six bytes for each byte that it stands for.
            let may_match = (key.len()..=6 * key.len()).contains(&(name.scalar().len() - 2));
            if may_match && name.as_string().is_some_and(|name| name == *key) {
                found = Some(value);
            }
        }
        found
    }

    fn members(&self) -> Members<'a> {
        Members(self.clone())
    }
}

impl<'a> json::Array<'a, Indexed> for Children<'a> {
    type Node = Node<'a>;
    type ElementsIter = Self;

    fn len(&self) -> usize {
        self.clone().count()
    }

    fn elements(&self) -> Self {
        self.clone()
    }

    fn is_unique(&self) -> bool {
        let mut seen = alloc::collections::BTreeSet::new();
        self.clone().all(|item| seen.insert(item.fingerprint()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    const VALUES: [&str; 14] = [
        "null",
        "true",
        "1",
        "1.0",
        "-2.5e3",
        r#""a\"\u00e9""#,
        r#""]""#,
        "[]",
        "[1, 1.0]",
        "[1,\n\"1\",[1],{\"1\":1},true]",
        r#"[{"a":1,"b":[2]},{"b":[2.0],"a":1}]"#,
        "{}",
        r#"{ "\u0061" : 1 , "b" : [2] }"#,
        r#"{"a":{"a":{"a":null}},"long name":0}"#,
    ];

    #[test]
    fn the_validator_judges_it_as_it_judges_a_value() {
        let constants = VALUES.map(|text| json!({"const": text.parse::<Value>().unwrap()}));
        let others = [
            json!({"uniqueItems": true}),
            json!({"type": "integer"}),
            json!({"enum": [1, "]", []]}),
            json!({"maxLength": 1, "maxItems": 2, "maxProperties": 1, "minimum": 0}),
            json!({"required": ["a", "b"]}),
            json!({"propertyNames": {"maxLength": 1}}),
            json!({"type": "object", "additionalProperties": {"$ref": "#"}}),
        ];
        for schema in constants.iter().chain(&others) {
            let ours = jsonschema::options_for::<Indexed>().build(schema).unwrap();
            for text in VALUES {
                let (document, value) = (Document::new(text).unwrap(), text.parse().unwrap());
                let expected = jsonschema::is_valid(schema, &value);
                assert_eq!(
                    ours.is_valid(document.root()),
                    expected,
                    "{schema} on {text}"
                );
                assert_eq!(*document.root().to_value(), value);
            }
        }
    }
}
