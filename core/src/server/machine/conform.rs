//! Says in a client's revision what was said in any.
//!
//! A member that the client's revision does not have yet is left out, since some clients refuse it. One
//! that no revision has stays. Content that the client could not read becomes text.

use super::message::{invalid, map, member, members, object, raw};
use crate::client::Question;
use crate::model::ProtocolVersion::{self, V2025_03_26, V2025_06_18, V2025_11_25};
use crate::model::key::{SERVER_INFO, TASKS};
use crate::model::{FieldType, FormElicitation, Json, JsonObject, RpcError, method};
use crate::prelude::*;
use serde_json::{Value, json};

/// Members, with the revision that brought each.
type Since = [(&'static str, ProtocolVersion)];

const NAMED: &Since = &[("title", V2025_06_18), ("icons", V2025_11_25)];
const TOOL: &Since = &[("annotations", V2025_03_26), ("outputSchema", V2025_06_18)];
const IMPLEMENTATION: &Since = &[("description", V2025_11_25), ("websiteUrl", V2025_11_25)];
const CAPABILITIES: &Since = &[("completions", V2025_03_26), ("extensions", V2025_11_25)];
const PROGRESS: &Since = &[("message", V2025_03_26)];

/// Changes the member `key` if it is an object, or each object in it if it is a list.
pub(super) fn edit(object: &mut JsonObject, key: &str, change: impl Fn(&mut JsonObject)) {
    let changed = |value: &Json| match value.as_str().starts_with('{').then(|| value.parse()) {
        Some(Ok(mut members)) => {
            change(&mut members);
            raw(members)
        }
        _ => value.clone(),
    };
    if let Some(value) = object.get_mut(key) {
        *value = match value
            .as_str()
            .starts_with('[')
            .then(|| value.parse::<Vec<Json>>())
        {
            Some(Ok(items)) => raw(Vec::from_iter(items.iter().map(changed))),
            _ => changed(value),
        };
    }
}

fn fill(object: &mut JsonObject, key: &str, default: impl Into<Json>) {
    if object.get(key).is_none() {
        object.insert(key, default);
    }
}

fn text_block(text: &str) -> JsonObject {
    object([("type", raw("text")), ("text", raw(text))])
}

/// The revision to conform to.
#[derive(Clone, Copy)]
pub struct Revision {
    pub version: ProtocolVersion,
    pub strips_later_members: bool,
}

impl Revision {
    fn strip(self, object: &mut JsonObject, members: &Since) {
        for (key, _) in members
            .iter()
            .filter(|(_, since)| self.strips_later_members && self.version < *since)
        {
            object.remove(key);
        }
    }

    pub fn description(self, description: &mut JsonObject) {
        edit(description, "serverInfo", |info| {
            self.strip(info, NAMED);
            self.strip(info, IMPLEMENTATION);
        });
        edit(description, "capabilities", |capabilities| {
            self.strip(capabilities, CAPABILITIES);
            capabilities.remove("tasks");
            edit(capabilities, "extensions", |all| drop(all.remove(TASKS)));
        });
    }

    pub fn result(self, method: &str, result: &mut JsonObject) {
        let named = |entry: &mut JsonObject| self.strip(entry, NAMED);
        match method {
            method::LIST_TOOLS => edit(result, "tools", |tool| self.tool(tool)),
            method::LIST_RESOURCES => edit(result, "resources", named),
            method::LIST_TEMPLATES => edit(result, "resourceTemplates", named),
            method::LIST_PROMPTS => edit(result, "prompts", |prompt| {
                named(prompt);
                edit(prompt, "arguments", named);
            }),
            method::CALL_TOOL => self.tool_result(result),
            method::GET_PROMPT => edit(result, "messages", |message| {
                edit(message, "content", |block| self.content(block))
            }),
            _ => {}
        }
        if !self.version.is_modern() {
            for key in ["resultType", "ttlMs", "cacheScope"] {
                result.remove(key);
            }
            edit(result, "_meta", |meta| drop(meta.remove(SERVER_INFO)));
            if result.get("_meta") == Some(&Json::default()) {
                result.remove("_meta");
            }
            return;
        }
        fill(result, "resultType", json!("complete"));
        if method.ends_with("/list") || matches!(method, method::READ_RESOURCE | method::DISCOVER) {
            fill(result, "ttlMs", json!(0));
            fill(result, "cacheScope", json!("private"));
        }
    }

    fn tool(self, tool: &mut JsonObject) {
        self.strip(tool, NAMED);
        self.strip(tool, TOOL);
        tool.remove("execution");
        let input = member::<JsonObject>(tool, "inputSchema").unwrap_or_default();
        tool.insert("inputSchema", raw(input));
        edit(tool, "inputSchema", |schema| self.object_schema(schema));
        if self.version.is_modern() {
            return;
        }
        let kind = tool
            .get("outputSchema")
            .and_then(|schema| schema.get("type"));
        match kind == Some(raw("object")) {
            true => edit(tool, "outputSchema", |schema| self.object_schema(schema)),
            false => drop(tool.remove("outputSchema")),
        }
    }

    /// Clients refuse a whole list over one schema that does not say this much.
    fn object_schema(self, schema: &mut JsonObject) {
        if schema.get("type") != Some(&raw("object")) {
            schema.insert("type", json!("object"));
        }
        for key in ["properties", "required"] {
            if schema.get(key).is_some_and(|value| value.is_null()) {
                schema.remove(key);
            }
        }
        let properties =
            member::<JsonObject>(schema, "properties").filter(|_| !self.version.is_modern());
        if let Some(properties) = properties {
            let spelt_out = properties
                .iter()
                .map(|(name, property)| match property.as_str() {
                    "true" => (name, Json::default()),
                    "false" => (name, json!({"not": {}}).into()),
                    _ => (name, property.clone()),
                });
            schema.insert("properties", map(spelt_out));
        }
    }

    fn tool_result(self, result: &mut JsonObject) {
        edit(result, "content", |block| self.content(block));
        let is_unknown = |data: &Json| match data.as_str().starts_with('{') {
            true => self.strips_later_members && self.version < V2025_06_18,
            false => !self.version.is_modern(),
        };
        if !result.get("structuredContent").is_some_and(is_unknown) {
            return;
        }
        let data = result.remove("structuredContent").unwrap_or_default();
        let mut blocks = member::<Vec<Json>>(result, "content").unwrap_or_default();
        let whole = data.parse::<Value>().ok();
        let repeats_it = |block: &Json| {
            let text = block
                .get("text")
                .and_then(|text| text.parse::<String>().ok());
            text.is_some_and(|text| {
                text == data.as_str()
                    || (whole.is_some() && serde_json::from_str(&text).ok() == whole)
            })
        };
        if !blocks.iter().any(repeats_it) {
            blocks.push(raw(text_block(data.as_str())));
            result.insert("content", raw(blocks));
        }
    }

    fn content(self, block: &mut JsonObject) {
        let said = |key| member::<String>(block, key).unwrap_or_default();
        let text = match &*said("type") {
            "audio" if self.version < V2025_03_26 => format!("[audio: {}]", said("mimeType")),
            "resource_link" if self.version < V2025_06_18 => {
                format!("[{}: {}]", said("name"), said("uri"))
            }
            "resource_link" => return self.strip(block, NAMED),
            "text" => return fill(block, "text", json!("")),
            "image" | "audio" | "resource" => return,
            _ => raw(&*block).to_string(),
        };
        *block = text_block(&text);
    }

    pub fn progress(self, params: &mut JsonObject) {
        self.strip(params, PROGRESS);
    }

    pub fn error(self, error: &mut RpcError) {
        error.code = match error.code {
            // The modern revision forbids this code. The pages must still reach the person.
            RpcError::URL_ELICITATION_REQUIRED if self.version.is_modern() => {
                let pages = error
                    .data
                    .as_ref()
                    .and_then(|data| data.get("elicitations")?.parse::<Vec<JsonObject>>().ok());
                for url in pages
                    .iter()
                    .flatten()
                    .filter_map(|page| member::<String>(page, "url"))
                {
                    error.message += &format!("\nVisit {url} and try again.");
                }
                RpcError::INTERNAL_ERROR
            }
            RpcError::RESOURCE_NOT_FOUND if self.version.is_modern() => RpcError::INVALID_PARAMS,
            // They are about our own request, and the client would mend the wrong one.
            RpcError::HEADER_MISMATCH | RpcError::UNSUPPORTED_PROTOCOL_VERSION => {
                RpcError::INTERNAL_ERROR
            }
            code => code,
        };
    }

    /// The method and parameters that ask `question`. `name` is unique to it.
    pub fn question(
        self,
        question: &Question,
        name: &str,
    ) -> Result<(String, JsonObject), RpcError> {
        let (method, mut params) = match question {
            Question::Form(form) => (method::ELICIT, self.form(members(form))?),
            Question::Url(visit) => {
                let mut params = members(visit);
                params.insert("mode", json!("url"));
                match self.version.is_modern() {
                    true => drop(params.remove("elicitationId")),
                    false => fill(&mut params, "elicitationId", raw(name)),
                }
                (method::ELICIT, params)
            }
            Question::Sampling(request) => (method::SAMPLE, self.sampling(members(request))),
            Question::Roots => (method::LIST_ROOTS, JsonObject::new()),
            Question::Extension { method, params } => (&**method, members(params)),
        };
        params.remove("task");
        Ok((method.into(), params))
    }

    /// Before 2025-11-25 a choice has its titles in `enumNames`, and no field takes several.
    fn form(self, mut params: JsonObject) -> Result<JsonObject, RpcError> {
        if self.version >= V2025_11_25 {
            params.insert("mode", json!("form"));
            return Ok(params);
        }
        params.remove("mode");
        let fields = raw(&params)
            .parse::<FormElicitation>()
            .unwrap_or_default()
            .fields();
        let (several, single): (Vec<_>, Vec<_>) = fields
            .iter()
            .partition(|field| field.kind == FieldType::Array);
        if let Some(field) = several.iter().find(|field| field.required) {
            return Err(invalid(format!(
                "a client of {} cannot ask for the list `{:.100}`",
                self.version, field.name
            )));
        }
        let spelt_out = single.iter().map(|field| {
            let mut schema = members(&field.schema);
            if schema.remove("oneOf").is_some() {
                let (values, titles): (Vec<_>, Vec<_>) = field.choices.iter().cloned().unzip();
                schema.insert("enum", raw(values));
                schema.insert("enumNames", raw(titles));
            }
            (&*field.name, raw(schema))
        });
        let properties = map(spelt_out);
        edit(&mut params, "requestedSchema", |schema| {
            schema.insert("properties", properties.clone())
        });
        Ok(params)
    }

    /// Before 2025-11-25 a message has one block.
    fn sampling(self, mut params: JsonObject) -> JsonObject {
        if self.version >= V2025_11_25 {
            return params;
        }
        let mut single = Vec::new();
        for mut message in member::<Vec<JsonObject>>(&params, "messages").unwrap_or_default() {
            edit(&mut message, "content", |block| self.content(block));
            let Some(blocks) = member::<Vec<Json>>(&message, "content") else {
                single.push(message);
                continue;
            };
            let role = message.remove("role").unwrap_or_default();
            single.extend(
                blocks
                    .into_iter()
                    .map(|block| object([("role", role.clone()), ("content", block)])),
            );
        }
        params.insert("messages", raw(single));
        params
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::ProtocolVersion::{V2024_11_05, V2026_07_28};

    fn strict(version: ProtocolVersion) -> Revision {
        Revision {
            version,
            strips_later_members: true,
        }
    }

    fn result(version: ProtocolVersion, method: &str, result: &Value) -> Value {
        let mut result = members(result);
        strict(version).result(method, &mut result);
        raw(result).parse().unwrap()
    }

    #[test]
    fn a_later_member_goes_and_an_unknown_one_stays() {
        let tool = json!({"name": "t", "title": "T", "icons": [], "x-own": 1, "execution": {},
            "inputSchema": {"properties": {"a": true}, "required": null}, "outputSchema": {"type": "array"}});
        let list = json!({"tools": [tool], "ttlMs": 5, "x-own": 2, "_meta": {SERVER_INFO: {}}});
        let old = json!({"name": "t", "x-own": 1, "inputSchema": {"type": "object", "properties": {"a": {}}}});
        assert_eq!(
            result(V2024_11_05, "tools/list", &list),
            json!({"tools": [old], "x-own": 2})
        );
        let new = result(V2026_07_28, "tools/list", &list);
        assert_eq!(new["tools"][0]["outputSchema"], tool["outputSchema"]);
        assert_eq!(
            (&new["ttlMs"], &new["cacheScope"]),
            (&json!(5), &json!("private"))
        );
    }

    #[test]
    fn what_a_client_could_not_read_becomes_text() {
        let text = |text: &str| json!({"type": "text", "text": text});
        let blocks = json!({"content": [{"type": "resource_link", "name": "n", "uri": "a://b"}, {"type": "smell"}]});
        let expected = json!({"content": [text("[n: a://b]"), text(r#"{"type":"smell"}"#)]});
        assert_eq!(result(V2025_03_26, "tools/call", &blocks), expected);
        let list = json!({"content": [], "structuredContent": [1]});
        assert_eq!(
            result(V2025_11_25, "tools/call", &list),
            json!({"content": [text("[1]")]})
        );
        for (said, expected) in [("Found 1.", 2), ("{ \"a\": 1 }", 1)] {
            let found = json!({"content": [text(said)], "structuredContent": {"a": 1}});
            let blocks = &result(V2025_03_26, "tools/call", &found)["content"];
            assert_eq!(blocks.as_array().unwrap().len(), expected);
        }
    }

    #[test]
    fn a_form_is_spelt_as_its_client_knows_forms() {
        let ask = |required: &str| {
            let fields = json!({"one": {"oneOf": [{"const": "a", "title": "A"}]}, "many": {"type": "array"}});
            let form =
                FormElicitation::new("", json!({"properties": fields, "required": [required]}));
            strict(V2025_06_18).question(&Question::Form(form), "")
        };
        let params: Value = raw(ask("one").unwrap().1).parse().unwrap();
        assert_eq!(
            params["requestedSchema"]["properties"],
            json!({"one": {"enum": ["a"], "enumNames": ["A"]}})
        );
        assert!(ask("many").is_err());
    }
}
