use super::*;
use serde_json::json;

fn cases(schema: &Value, count: usize, is_valid: bool) -> Vec<Value> {
    let all = Generator::new(&schema.clone().into(), 1).take(count);
    let wanted = all.filter(|case| case.is_meant_to_be_valid == is_valid);
    wanted.map(|case| case.value.parse().unwrap()).collect()
}

fn order() -> Value {
    json!({
        "type": "object",
        "required": ["title"],
        "additionalProperties": false,
        "properties": {
            "title": {"type": "string", "maxLength": 8},
            "copies": {"type": "integer", "exclusiveMinimum": -4, "maximum": 99},
            "price": {"type": "number", "multipleOf": 0.1, "minimum": 0.25},
            "cover": {"enum": ["soft", "hard", 3]},
            "isbn": {"type": "string", "pattern": r"^97[89]-\d{3}$"},
            "code": {"type": "string", "pattern": r"^(?!a)\p{L}+$"},
            "due": {"anyOf": [{"type": "string", "format": "date"}, {"type": "null"}]},
            "tags": {"type": "array", "items": {"type": "string", "minLength": 2}, "uniqueItems": true, "minItems": 2},
            "place": {"type": "array", "prefixItems": [{"type": "boolean"}, {"const": 7}], "items": false},
            "notes": {"type": "object", "additionalProperties": {"type": "integer"}, "minProperties": 1},
            "gift": {"$ref": "#/$defs/parcel"},
        },
        "dependentRequired": {"price": ["copies"]},
        "$defs": {"parcel": {"type": "object", "required": ["grams"], "properties": {
            "grams": {"type": "number"}, "inside": {"$ref": "#/$defs/parcel"},
        }}},
    })
}

#[test]
fn the_edges_come_first_each_in_a_plain_value() {
    let edges = cases(
        &order(),
        Generator::new(&order().into(), 1).edge_cases(),
        true,
    );
    assert_eq!(edges[0], json!({"title": "a"}));
    for (name, value) in [
        ("title", json!("")),
        ("title", json!("é")),
        ("title", json!("aaaaaaaa")),
        ("copies", json!(0)),
        ("copies", json!(-3)),
        ("copies", json!(99)),
        ("cover", json!("hard")),
        ("cover", json!(3)),
        ("isbn", json!("979-111")),
        ("due", json!("2024-02-29")),
        ("due", json!(null)),
        ("place", json!([true, 7])),
        ("gift", json!({"grams": 1, "inside": {"grams": -1}})),
    ] {
        let mut expected = edges[0].clone();
        expected[name] = value;
        assert!(edges.contains(&expected), "{expected}");
    }
}

#[cfg(feature = "validate")]
#[test]
fn each_case_is_what_it_is_meant_to_be() {
    let validator = jsonschema::options()
        .should_validate_formats(true)
        .build(&order())
        .unwrap();
    for is_valid in [true, false] {
        let cases = cases(&order(), 600, is_valid);
        assert!(cases.len() >= 120);
        for case in cases {
            assert!(
                case.is_object() && validator.is_valid(&case) == is_valid,
                "{case}"
            );
        }
    }
}

#[test]
fn only_the_seed_decides_the_values() {
    let values = |seed| Vec::from_iter(Generator::new(&order().into(), seed).take(400));
    assert!(values(1) == values(1) && values(1) != values(2));
}

#[test]
fn a_schema_that_multiplies_or_has_no_value_takes_bounded_work() {
    let many = |items| json!({"type": "array", "minItems": 1000, "items": items});
    let endless =
        json!({"type": "object", "required": ["a", "b"], "additionalProperties": {"$ref": "#"}});
    for schema in [
        many(many(many(json!({"type": "null"})))),
        endless,
        json!({"type": "string", "minLength": 1e15}),
        json!({"type": "string", "pattern": "^((a{999}){999}){999}$"}),
        json!({"type": "integer", "minimum": 2, "maximum": 1}),
        json!(false),
    ] {
        assert!(cases(&schema, 3, true).is_empty(), "{schema}");
    }
}
