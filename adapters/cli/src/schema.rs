//! What the command needs to know of a JSON Schema: the types that a value may have.

use sansmcp::model::{Json, JsonObject};
use serde_json::{Map, Value};
use std::collections::BTreeSet;
use std::ptr;

/// References may form a cycle, and unions may fan out.
const MAX_STEPS: usize = 256;
const MAX_DEPTH: usize = 3;

pub struct Schema {
    root: Value,
    /// The names of the root's properties, in the server's order.
    order: Vec<String>,
}

/// A part of a schema, as the alternatives that it comes to.
pub struct Shape<'a> {
    schema: &'a Schema,
    options: Vec<&'a Value>,
}

impl Schema {
    pub fn new(json: &Json) -> Self {
        let properties: JsonObject = json
            .get("properties")
            .and_then(|properties| properties.parse().ok())
            .unwrap_or_default();
        Self {
            root: json.parse().unwrap_or_default(),
            order: properties.iter().map(|(name, _)| name.into()).collect(),
        }
    }

    /// One that says nothing.
    pub fn silent() -> Self {
        Self::new(&Json::default())
    }

    pub fn whole(&self) -> Shape<'_> {
        self.shape([&self.root])
    }

    fn referred(&self, part: &Value) -> Option<&Value> {
        self.root.pointer(part["$ref"].as_str()?.strip_prefix('#')?)
    }

    fn shape<'a>(&'a self, start: impl IntoIterator<Item = &'a Value>) -> Shape<'a> {
        let mut options: Vec<&Value> = start.into_iter().take(MAX_STEPS).collect();
        let mut step = 0;
        while let Some(&option) = options.get(step) {
            let listed = ["anyOf", "oneOf", "allOf"].map(|key| list(&option[key]));
            let further = self.referred(option).into_iter();
            let room = MAX_STEPS - options.len();
            options.extend(further.chain(listed.into_iter().flatten()).take(room));
            step += 1;
        }
        Shape {
            schema: self,
            options,
        }
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// zod 3 writes so that a value may be left out.
fn is_nothing(schema: &Value) -> bool {
    schema["not"].as_object().is_some_and(Map::is_empty)
}

/// Of an object.
impl<'a> Shape<'a> {
    fn property_maps(&self) -> impl Iterator<Item = &'a Map<String, Value>> {
        let options = self.options.iter();
        options.filter_map(|option| option["properties"].as_object())
    }

    /// The same for each shape that leads to the same properties.
    pub fn identity(&self) -> Option<*const Map<String, Value>> {
        self.property_maps().next().map(ptr::from_ref)
    }

    pub fn names(&self) -> Vec<&'a str> {
        let Schema { root, order } = self.schema;
        let is_whole = self.options.first().is_some_and(|one| ptr::eq(*one, root));
        let mut seen = BTreeSet::new();
        let ordered = order.iter().filter(|_| is_whole);
        ordered
            .chain(self.property_maps().flat_map(Map::keys))
            .map(String::as_str)
            .filter(|name| seen.insert(*name))
            .collect()
    }

    /// Of a union, only what each alternative requires, since any of them may be meant.
    pub fn required(&self) -> BTreeSet<&'a str> {
        let (first, mut steps) = (self.options.first(), MAX_STEPS);
        first.map_or_else(BTreeSet::new, |part| self.required_by(part, &mut steps))
    }

    fn required_by(&self, part: &'a Value, steps: &mut usize) -> BTreeSet<&'a str> {
        let Some(left) = steps.checked_sub(1) else {
            return BTreeSet::new();
        };
        *steps = left;
        let own = list(&part["required"]).iter();
        let mut names: BTreeSet<_> = own.filter_map(Value::as_str).collect();
        let referred = self.schema.referred(part).into_iter();
        for part in referred.chain(list(&part["allOf"])) {
            names.extend(self.required_by(part, steps));
        }
        let alternatives = list(&part["anyOf"]).iter().chain(list(&part["oneOf"]));
        let common = alternatives
            .filter(|one| {
                one["type"].as_str().is_none_or(|kind| kind == "object") && !is_nothing(one)
            })
            .map(|one| self.required_by(one, steps))
            .reduce(|one, other| &one & &other);
        names.extend(common.unwrap_or_default());
        names
    }

    pub fn is_closed(&self) -> bool {
        self.options.first().is_some_and(|part| {
            part["additionalProperties"] == false && part["patternProperties"].is_null()
        })
    }

    pub fn has_property(&self, name: &str) -> bool {
        self.property_maps().any(|map| map.contains_key(name))
    }

    pub fn property(&self, name: &str) -> Self {
        match self.has_property(name) {
            true => (self.schema).shape(self.property_maps().filter_map(|map| map.get(name))),
            false => self.schema.shape(self.keyword("additionalProperties")),
        }
    }
}

/// Of an array.
impl<'a> Shape<'a> {
    /// The schemas of a tuple's places, in the spelling of either draft.
    fn places(&self) -> &'a [Value] {
        let places = |option: &&'a Value| {
            let spelt = ["prefixItems", "items"].map(|key| option[key].as_array());
            spelt.into_iter().flatten().next()
        };
        self.options
            .iter()
            .find_map(places)
            .map_or(&[], Vec::as_slice)
    }

    pub fn tuple_length(&self) -> usize {
        self.places().len()
    }

    /// Of the items that have no place of their own.
    pub fn items(&self) -> Self {
        let items = |option: &&'a Value| match option.get("items")? {
            Value::Array(_) => option.get("additionalItems"),
            items => Some(items),
        };
        self.schema.shape(self.options.iter().filter_map(items))
    }

    pub fn item(&self, place: usize) -> Self {
        let own = self.places().get(place);
        own.map_or_else(|| self.items(), |own| self.schema.shape([own]))
    }
}

impl<'a> Shape<'a> {
    /// How many choices or places a short description names.
    pub const MAX_NAMED: usize = 8;

    /// The values to choose from, if the schema lists them.
    pub fn choices(&self) -> impl Iterator<Item = &'a Value> {
        let listed = |option: &&'a Value| list(&option["enum"]).iter().chain(option.get("const"));
        self.options.iter().flat_map(listed)
    }

    /// The alternatives that lead to no further ones, without that for null.
    fn leaves(&self) -> impl Iterator<Item = &'a Value> {
        let is_leaf = |option: &&'a Value| {
            option["type"] != "null"
                && !is_nothing(option)
                && ["$ref", "anyOf", "oneOf", "allOf"]
                    .iter()
                    .all(|key| option.get(key).is_none())
        };
        self.options.iter().copied().filter(is_leaf)
    }

    pub fn is_union(&self) -> bool {
        self.leaves().count() > 1
    }

    /// Whether its choices are all that it takes.
    pub fn is_enumerated(&self) -> bool {
        let lists = |option: &Value| option.get("enum").or(option.get("const")).is_some();
        self.options.first().is_some_and(|own| lists(own))
            || (self.choices().next().is_some() && self.leaves().all(lists))
    }

    /// The JSON types; none if any will do.
    pub fn types(&self) -> Vec<&'a str> {
        const KNOWN: [&str; 7] = [
            "array", "boolean", "integer", "null", "number", "object", "string",
        ];
        let declared = |option: &&'a Value| {
            let listed = list(&option["type"]).iter().take(KNOWN.len());
            let names = listed.chain([&option["type"]]).filter_map(Value::as_str);
            names.filter(|name| KNOWN.contains(name))
        };
        let of_choice = |choice: &Value| match choice {
            Value::Bool(_) => "boolean",
            Value::Number(number) if !number.is_f64() => "integer",
            Value::Number(_) => "number",
            Value::Null => "null",
            _ => "string",
        };
        // Pydantic writes `Optional[Any]` so.
        let is_anything = |one: &Value| one.as_object().is_some_and(Map::is_empty);
        if self
            .options
            .iter()
            .any(|option| list(&option["anyOf"]).iter().any(is_anything))
        {
            return Vec::new();
        }
        let mut types: Vec<&str> = self.options.iter().flat_map(declared).collect();
        if types.iter().all(|kind| *kind == "null") {
            types.extend(self.choices().take(MAX_STEPS).map(of_choice));
        }
        types.sort_unstable_by_key(|kind| (*kind == "null", *kind));
        types.dedup();
        types
    }

    /// Whether a value of this JSON type will do.
    pub fn admits(&self, kind: &str) -> bool {
        let types = self.types();
        types.is_empty() || types.contains(&kind)
    }

    pub fn keyword(&self, name: &str) -> Option<&'a Value> {
        self.options.iter().find_map(|option| option.get(name))
    }

    /// As in `string[] | null`.
    pub fn describe(&self) -> String {
        self.describe_within(MAX_DEPTH)
    }

    fn describe_within(&self, depth: usize) -> String {
        let choices = Vec::from_iter(self.choices().take(Self::MAX_NAMED + 1));
        let name = |kind: &&str| match *kind {
            "array" if depth > 0 => self.describe_array(depth - 1),
            other => other.to_owned(),
        };
        match (choices.len(), self.types()) {
            (1..=Self::MAX_NAMED, _) => Vec::from_iter(choices.into_iter().map(brief)).join(" | "),
            (_, types) if types.is_empty() => "any".into(),
            (_, types) => Vec::from_iter(types.iter().map(name)).join(" | "),
        }
    }

    fn describe_array(&self, depth: usize) -> String {
        let places = 0..self.tuple_length();
        if (1..=Self::MAX_NAMED).contains(&places.len()) {
            let places = places.map(|place| self.item(place).describe_within(depth.min(1)));
            return format!("[{}]", Vec::from_iter(places).join(", "));
        }
        match self.items().describe_within(depth) {
            items if items.contains('|') => format!("({items})[]"),
            items => format!("{items}[]"),
        }
    }
}

/// A value as JSON, cut short. One that many properties refer to is not read through for each.
pub fn brief(value: &Value) -> String {
    match value {
        _ if is_short(value) => value.to_string(),
        Value::String(text) => format!("{}…", Value::from(format!("{text:.100}"))),
        _ => "…".into(),
    }
}

pub fn is_short(value: &Value) -> bool {
    fn room_after(room: usize, value: &Value) -> Option<usize> {
        let room = room.checked_sub(value.as_str().map_or(2, |text| text.len() + 2))?;
        let mut members = value.as_object().into_iter().flatten();
        let room = list(value).iter().try_fold(room, room_after)?;
        members.try_fold(room, |room, (key, value)| {
            room_after(room.checked_sub(key.len())?, value)
        })
    }
    room_after(300, value).is_some()
}
