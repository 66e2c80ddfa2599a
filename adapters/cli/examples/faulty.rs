//! A server for the tests of `fuzz`, with a fault behind each kind of edge. With the argument `sound` it has none.

use serde_json::{Value, json};
use std::io::{self, Write};

fn tools() -> Value {
    let parcel = json!({"type": "object", "properties": {"grams": {"type": "number"}}});
    let tool = |name: &str, member: Value| {
        let input = json!({
            "type": "object",
            "properties": {"title": {"type": "string"}, "x": member, "gift": {"type": "boolean"}},
            "required": if name == "absent" { json!(["title"]) } else { json!(["title", "x"]) },
            "$defs": {"parcel": parcel},
        });
        let output = json!({"type": "object", "properties": {"count": {"type": "integer"}}});
        json!({"name": name, "inputSchema": input, "outputSchema": output})
    };
    json!([
        tool("empty", json!({"type": "string"})),
        tool("unicode", json!({"type": "string"})),
        tool("bound", json!({"type": "integer", "maximum": 4711})),
        tool("zero", json!({"type": "integer"})),
        tool("negative", json!({"type": "number"})),
        tool(
            "choice",
            json!({"enum": ["soft", "hard", "leather", "spiral"]})
        ),
        tool("absent", json!({"type": "string"})),
        tool(
            "nested",
            json!({"type": "array", "items": {"$ref": "#/$defs/parcel"}})
        ),
        tool(
            "pattern",
            json!({"type": "string", "pattern": r"^(none|[A-Z]{3}-\d{4})$"})
        ),
        tool("format", json!({"type": "string", "format": "uuid"})),
        tool("invalid", json!({"type": "integer"})),
        tool("stall", json!({"type": "boolean"})),
    ])
}

fn call(tool: &str, arguments: &Value, is_sound: bool) -> Option<(&'static str, Value)> {
    let x = &arguments["x"];
    let text = x.as_str();
    let result = |count| {
        Some((
            "result",
            json!({"content": [], "structuredContent": {"count": count}}),
        ))
    };
    let error = |code| Some(("error", json!({"code": code, "message": "it failed"})));
    let has_negative_grams =
        |parcel: &Value| parcel["grams"].as_f64().is_some_and(|grams| grams < 0.0);
    match tool {
        _ if !arguments["title"].is_string() => error(-32602),
        _ if is_sound && x == "" => Some(("result", json!({"content": [], "isError": true}))),
        _ if is_sound => result(json!(1)),
        "empty" if text == Some("") => std::process::exit(3),
        "unicode" if text.is_some_and(|text| !text.is_ascii()) => {
            println!("cannot encode it");
            result(json!(1))
        }
        "bound" if *x == 4711 => error(-32603),
        "zero" if *x == 0 => result(json!(null)),
        "negative" if x.as_f64().is_some_and(|x| x < 0.0) => error(-32603),
        "choice" if text == Some("leather") => Some(("result", json!({"content": []}))),
        "absent" if arguments.get("x").is_none() => error(-32603),
        "nested"
            if x.as_array()
                .is_some_and(|parcels| parcels.iter().any(has_negative_grams)) =>
        {
            error(-32603)
        }
        "pattern" if text.is_some_and(|text| text.len() == 8 && text.find('-') == Some(3)) => {
            error(-32603)
        }
        "format" if text.is_some_and(|text| text.len() == 36 && text.matches('-').count() == 4) => {
            error(-32603)
        }
        "invalid" if text.is_some() => error(-32603),
        "stall" if *x == true => None,
        _ => result(json!(1)),
    }
}

fn main() -> io::Result<()> {
    let is_sound = std::env::args().any(|argument| argument == "sound");
    let mut log = std::fs::File::options()
        .append(true)
        .create(true)
        .open("calls.log")?;
    for line in io::stdin().lines() {
        let request: Value = serde_json::from_str(&line?)?;
        let params = &request["params"];
        let answer = match request["method"].as_str() {
            _ if request["id"].is_null() => None,
            Some("initialize") => {
                let info = json!({"name": "Faulty", "version": "1"});
                Some((
                    "result",
                    json!({"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": info}),
                ))
            }
            Some("tools/list") => Some(("result", json!({"tools": tools()}))),
            Some("tools/call") => {
                log.write_all(format!("{} {}\n", params["name"], params["arguments"]).as_bytes())?;
                call(
                    params["name"].as_str().unwrap_or_default(),
                    &params["arguments"],
                    is_sound,
                )
            }
            _ => Some((
                "error",
                json!({"code": -32601, "message": "no such method"}),
            )),
        };
        if let Some((member, value)) = answer {
            println!(
                "{}",
                json!({"jsonrpc": "2.0", "id": request["id"], member: value})
            );
        }
    }
    Ok(())
}
