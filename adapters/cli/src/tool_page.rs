//! `tools NAME`: one tool whole, with a command line to copy.

use crate::advice::{self, quoted};
use crate::output::{FAINT, NAME, line, styled};
use crate::render::{self, Descriptions, indented, members, parameter};
use crate::usage::Options;
use sansmcp::machine::internal::schema::{Schema, Shape, brief, is_short};
use sansmcp::model::{Json, Tool};
use serde_json::{Map, Value, json};
use std::collections::BTreeMap;

const MORE: &str = "and more; see `--json`";
const MAX_NESTING: usize = 12;
const BOUNDS: [&str; 13] = [
    "format",
    "pattern",
    "minLength",
    "maxLength",
    "minimum",
    "exclusiveMinimum",
    "maximum",
    "exclusiveMaximum",
    "multipleOf",
    "minItems",
    "maxItems",
    "uniqueItems",
    "deprecated",
];

/// A schema as an outline, in which each object and list of choices is written out once.
#[derive(Default)]
struct Outline {
    text: String,
    /// Parts that overlap can be combined in more ways than are worth writing out.
    max_bytes: usize,
    descriptions: Descriptions,
    /// Under which key each was.
    objects: BTreeMap<*const Map<String, Value>, String>,
    choices: BTreeMap<*const Value, String>,
}

impl Outline {
    fn of(heading: &str, schema: &Json) -> String {
        let max_bytes = 20 * schema.as_str().len() + 100_000;
        let schema = Schema::new(schema);
        let mut outline = Self {
            max_bytes,
            ..Self::default()
        };
        let whole = schema.whole();
        outline.members("", &whole, 1);
        if outline.text.is_empty() {
            let is_object = whole.admits("object");
            let kind = if is_object {
                "none that are named".into()
            } else {
                whole.describe()
            };
            outline.row(1, &line(&kind));
        }
        format!("\n{}\n{}", styled(NAME, heading), outline.text)
    }

    fn row(&mut self, depth: usize, text: &str) {
        self.text.extend([&*"    ".repeat(depth), text, "\n"]);
    }

    fn members(&mut self, path: &str, shape: &Shape<'_>, depth: usize) {
        let (path, object) = match shape.identity() {
            Some(_) => (path.to_owned(), shape),
            None => (format!("{path}0."), &shape.item(0)),
        };
        let Some(identity) = object.identity() else {
            return;
        };
        if let Some(first) = self.objects.get(&identity) {
            let first = first.strip_suffix('.').unwrap_or("the whole");
            return self.row(depth, &styled(FAINT, &format!("as in {first}")));
        } else if depth > MAX_NESTING {
            return self.row(depth, &styled(FAINT, MORE));
        }
        self.objects.insert(identity, path.clone());
        for (name, is_required) in members(object) {
            if self.text.len() > self.max_bytes {
                return self.row(depth, &styled(FAINT, MORE));
            }
            let key = format!("{path}{name}");
            let member = object.property(name);
            self.member(&key, &member, is_required, depth);
            self.members(&format!("{key:.100}."), &member, depth + 1);
        }
    }

    fn member(&mut self, key: &str, shape: &Shape<'_>, is_required: bool, depth: usize) {
        let bound = |name: &&str| Some(format!("{name} {}", brief(shape.keyword(name)?)));
        let bounds = Vec::from_iter(BOUNDS.iter().filter_map(bound)).join(", ");
        let mut heading = parameter(key, shape, is_required);
        if !bounds.is_empty() {
            heading += &format!("  {}", styled(FAINT, &bounds));
        }
        self.row(depth, &heading);
        self.text += &indented(self.descriptions.of(shape), &"    ".repeat(depth + 1));
        for shape in [shape, &shape.items()] {
            self.long_choices(key, shape, depth + 1);
        }
    }

    /// Those that are too many for the heading.
    fn long_choices(&mut self, key: &str, shape: &Shape<'_>, depth: usize) {
        let Some(unnamed) = shape.choices().nth(Shape::MAX_NAMED) else {
            return;
        };
        let all = match self.choices.get(&std::ptr::from_ref(unnamed)) {
            Some(first) => format!("those of {first:.100}"),
            None => Vec::from_iter(shape.choices().map(Value::to_string)).join(", "),
        };
        self.choices.entry(unnamed).or_insert_with(|| key.into());
        self.row(depth, &line(&format!("one of {all}")));
    }
}

/// A value of the right type, with the required members of an object.
fn sample(shape: &Shape<'_>, steps: &mut usize) -> Value {
    let example = shape.keyword("examples").and_then(|all| all.get(0));
    let given = [example, shape.keyword("default"), shape.choices().next()];
    let is_fit = |value: &&Value| !value.is_null() && is_short(value);
    if let Some(given) = given.into_iter().flatten().find(is_fit) {
        return given.clone();
    }
    *steps = steps.saturating_sub(1);
    let implied = shape.identity().map(|_| "object");
    match shape.types().first().copied().or(implied) {
        Some("integer" | "number") => {
            let bound = |name| shape.keyword(name).and_then(Value::as_f64);
            let least = bound("minimum").map_or(1, |least| (least.ceil() as i64).max(1));
            json!(bound("maximum").map_or(least, |most| least.min(most.floor() as i64)))
        }
        Some("boolean") => json!(false),
        Some("array" | "object") if *steps == 0 => Value::Null,
        Some("array") => {
            let places = 0..shape.tuple_length().max(1);
            places
                .map(|place| sample(&shape.item(place), steps))
                .collect()
        }
        Some("object") => sample_members(shape, steps).into(),
        _ => json!("TEXT"),
    }
}

fn sample_members(object: &Shape<'_>, steps: &mut usize) -> Map<String, Value> {
    let member = |name: &str| (name.into(), sample(&object.property(name), steps));
    object.required().into_iter().map(member).collect()
}

fn command_line(tool: &Tool) -> String {
    let arguments = sample_members(&Schema::new(&tool.input_schema).whole(), &mut 50);
    // Another name would be read as an option, or as something other than a key.
    let is_word = |name: &String| {
        !name.is_empty() && !name.starts_with('-') && !name.contains(['=', ':', '@'])
    };
    if !arguments.keys().chain([&tool.name]).all(is_word) {
        let params = json!({"name": tool.name, "arguments": arguments});
        return format!("request tools/call {}", quoted(&params.to_string()));
    }
    let pairs = arguments.iter().map(|(name, value)| match value {
        Value::String(text) => format!("{name}={text}"),
        other => format!("{name}:={other}"),
    });
    let words = [tool.name.clone()].into_iter().chain(pairs);
    format!(
        "call {}",
        Vec::from_iter(words.map(|word| quoted(&word))).join(" ")
    )
}

pub fn render(tool: &Tool, options: &Options) -> String {
    let note = render::tool_note(tool);
    let description = tool.description.as_deref();
    let output = tool.output_schema.as_ref();
    let command = format!("sansmcp {} {}", command_line(tool), advice::target(options));
    [
        render::entry(styled(NAME, &tool.name), note.as_deref(), description),
        Outline::of("Arguments", &tool.input_schema),
        output
            .map(|schema| Outline::of("Output", schema))
            .unwrap_or_default(),
        format!("\n{}\n    {}\n", styled(NAME, "To call it"), line(&command)),
    ]
    .concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outline(schema: Value) -> String {
        anstream::adapter::strip_str(&Outline::of("In", &schema.into())).to_string()
    }

    #[test]
    fn nested_members_are_shown_by_their_keys_and_a_cycle_once() {
        let schema = json!({"required": ["rows"], "properties": {
            "again": {"$ref": "#"},
            "rows": {"type": "array", "minItems": 1, "items": {"properties": {
                "digit": {"enum": [0, 1, 2, 3, 4, 5, 6, 7, 8, 9], "default": 7, "description": "Lucky."},
            }}},
        }});
        let expected = "
In
    rows: any[]  minItems 1
        rows.0.digit?: integer = 7
            Lucky.
            one of 0, 1, 2, 3, 4, 5, 6, 7, 8, 9
    again?: any
        as in the whole
";
        assert_eq!(outline(schema), expected);
    }

    #[test]
    fn what_many_properties_refer_to_is_written_once() {
        let long = "x".repeat(100_000);
        let shared =
            json!({"description": long, "default": long, "enum": Vec::from_iter(0..10_000)});
        let properties = (0..1000).map(|name| (name.to_string(), json!({"$ref": "#/shared"})));
        let schema = json!({"shared": shared, "properties": Map::from_iter(properties)});
        let tool = Tool::new("t").with_input_schema(schema.clone());
        assert!(render::tool(&tool).len() < 500_000);
        assert!(outline(schema).len() < 500_000);
    }

    #[test]
    fn parts_that_overlap_are_not_written_out_in_every_combination() {
        let names = || (0..1000).map(|name| name.to_string());
        let shared = json!({"type": Vec::from_iter(names()), "properties": Map::from_iter(names().map(|name| (name, json!({}))))});
        let own = names().map(|name| {
            (
                name,
                json!({"properties": {}, "allOf": [{"$ref": "#/shared"}]}),
            )
        });
        assert!(
            outline(json!({"shared": shared, "properties": Map::from_iter(own)})).len() < 2_000_000
        );
    }

    #[test]
    fn a_servers_names_stay_text_in_the_command_line() {
        let line = |name: &str, key: &str| {
            let schema = json!({"required": [key], "properties": {key: {"enum": ["$(a'b)"]}}});
            command_line(&Tool::new(name).with_input_schema(schema))
        };
        assert_eq!(line("a;b", "k"), r"call 'a;b' 'k=$(a'\''b)'");
        for (name, key) in [("--config=x", "k"), ("t", "--output"), ("t", "k@")] {
            assert!(line(name, key).starts_with("request tools/call '{"));
        }
    }
}
