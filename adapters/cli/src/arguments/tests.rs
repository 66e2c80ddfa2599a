use super::*;
use serde_json::{Value, json};

fn typed(properties: &Value, words: &str) -> Result<Value, String> {
    let words = Vec::from_iter(words.split_whitespace().map(String::from));
    let schema = Schema::new(&properties.clone().into());
    let arguments = Arguments::read(&words, None).ok().unwrap();
    Ok(serde_json::to_value(arguments.typed(&schema)?).unwrap())
}

#[test]
fn a_dot_reaches_in_unless_it_is_part_of_a_name() {
    let schema = json!({"$defs": {"page": {"type": "object", "properties": {"size": {"type": "integer"}}}},
    "properties": {
        "page": {"anyOf": [{"$ref": "#/$defs/page"}, {"type": "null"}]},
        "page.token": {"type": "string"},
        "x.y": {"properties": {"z": {"type": "boolean"}}},
        "ports": {"type": "object", "additionalProperties": {"type": "integer"}},
        "rows": {"type": "array", "items": {"$ref": "#/$defs/page"}},
        "name": {"type": "string"},
    }});
    let cases = [
        (
            "page.size=5 page.token=7",
            json!({"page": {"size": 5}, "page.token": "7"}),
        ),
        ("x.y.z=yes", json!({"x.y": {"z": true}})),
        (
            "ports.example.com=80",
            json!({"ports": {"example.com": 80}}),
        ),
        (
            r#"page:={"a":1,"size":1} page.size=2"#,
            json!({"page": {"a": 1, "size": 2}}),
        ),
        (
            "rows.0.size=1 rows.1.size=2",
            json!({"rows": [{"size": 1}, {"size": 2}]}),
        ),
        ("a.b.c=1 a.d:=1", json!({"a": {"b": {"c": "1"}, "d": 1}})),
        (
            ".env=1 end.=2 name=@x",
            json!({".env": "1", "end.": "2", "name": "@x"}),
        ),
    ];
    for (words, expected) in cases {
        assert_eq!(typed(&schema, words), Ok(expected), "{words}");
    }
    let refusals = [
        ("page.size=big", "`page.size` must be integer, not `big`"),
        (
            "name.first=Ada",
            "`name` is of type string, so it has no member `first`",
        ),
        ("a=1 a.b=2", "`a` is not an object, so it has no member `b`"),
        ("rows.1.size=1", "`rows.0` is missing"),
        (
            "rows.size=1",
            "`rows.size` is in a list: write `rows.0.size`",
        ),
    ];
    for (words, why) in refusals {
        assert_eq!(typed(&schema, words), Err(why.into()));
    }
}

#[test]
fn each_place_of_a_tuple_has_its_own_type() {
    let places = json!([{"type": "string"}, {"type": "number"}]);
    let flags = json!({"type": "boolean"});
    for tuple in [
        json!({"type": "array", "prefixItems": places, "items": flags}),
        json!({"type": "array", "items": places, "additionalItems": flags}),
    ] {
        let schema = json!({"properties": {"at": tuple}});
        let expected = json!({"at": ["1", 2, true]});
        assert_eq!(typed(&schema, "at=1 at=2 at=1"), Ok(expected));
        assert_eq!(typed(&schema, "at.1=2 at.0=1"), Ok(json!({"at": ["1", 2]})));
        let schema = Schema::new(&schema.into());
        assert_eq!(schema.whole().property("at").describe(), "[string, number]");
    }
}

#[test]
fn a_type_is_found_behind_any_reference_pattern_or_union() {
    let integer = json!({"type": "integer"});
    let schema = json!({"$defs": {"Page size": integer, "a": {"$anchor": "count", "type": "integer"}}, "properties": {
        "size": {"$ref": "#/$defs/Page%20size"},
        "count": {"$ref": "#count"},
        "workers": {"anyOf": [{"type": "string", "const": "auto"}, integer]},
        "labels": {"type": "object", "patternProperties": {"^n_": integer, "^[^n]": {"type": "string"}}},
    }});
    let words = "size=5 count=6 workers=7 labels.app.io/name=8 labels.n_a=9";
    let labels = json!({"app.io/name": "8", "n_a": 9});
    assert_eq!(
        typed(&schema, words),
        Ok(json!({"size": 5, "count": 6, "workers": 7, "labels": labels}))
    );
    assert_eq!(
        typed(&schema, "workers=auto"),
        Ok(json!({"workers": "auto"}))
    );
}

#[test]
fn only_a_required_member_gets_its_default() {
    let object =
        json!({"required": ["a"], "properties": {"a": {"default": 1}, "b": {"default": 2}}});
    assert_eq!(typed(&object, ""), Ok(json!({"a": 1})));
    assert_eq!(typed(&object, "a:=3"), Ok(json!({"a": 3})));
    let outer = json!({"properties": {"o": object}});
    assert_eq!(typed(&outer, ""), Ok(json!({})));
    assert_eq!(typed(&outer, "o.b:=5"), Ok(json!({"o": {"a": 1, "b": 5}})));
}

#[test]
fn without_a_schema_a_name_is_whole() {
    let meta = flat(&["example.com/trace=1".into()]).ok().unwrap();
    assert_eq!(meta.get("example.com/trace").unwrap().as_str(), r#""1""#);
}
