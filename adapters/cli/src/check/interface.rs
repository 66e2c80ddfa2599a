//! What a server offers, as `check --save` keeps it.

use crate::failure::{Failure, Outcome};
use crate::secrets;
use sansmcp::internal::Replacement;
use sansmcp::model::{Json, Prompt, Resource, ResourceTemplate, ServerCapabilities, Tool};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::io::Write;
use std::path::Path;

const FORMAT: &str = "sansmcp-interface";
const VERSION: u64 = 1;

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Interface {
    pub capabilities: ServerCapabilities,
    pub instructions: Option<String>,
    pub tools: Vec<Tool>,
    pub prompts: Vec<Prompt>,
    pub resource_templates: Vec<ResourceTemplate>,
    /// They come and go, and are not saved.
    #[serde(skip)]
    pub resources: Vec<Resource>,
    /// A list did not answer, so what is missing here may be there.
    #[serde(skip)]
    pub is_partial: bool,
}

impl Interface {
    fn read(text: &str) -> Result<Self, String> {
        let text = text.trim_start_matches('\u{feff}');
        let header: Value =
            serde_json::from_str(text).map_err(|error| format!("it is not JSON: {error}"))?;
        match (header["format"] == FORMAT, header["version"].as_u64()) {
            (true, Some(VERSION)) => serde_json::from_str(text).map_err(|error| error.to_string()),
            (true, Some(2..)) => Err("its version needs a later release of sansmcp".into()),
            _ => Err("it was not written by `check --save`".into()),
        }
    }

    pub fn load(file: &Path) -> Result<Self, Failure> {
        let text = std::fs::read_to_string(file).map_err(|error| error.to_string());
        let loaded = text.and_then(|text| Self::read(&text));
        loaded.map_err(|why| Failure::Usage(format!("cannot read {}: {why}", file.display())))
    }

    /// What is saved and compared: a definition may quote a secret, as the default of an argument.
    pub fn without_secrets(&self) -> Result<Self, Failure> {
        Ok(secrets::mask_json(&Json::new(self)?).parse()?)
    }

    /// In the order of the names and one member on a line, so that a change is a small diff.
    fn write(&mut self) -> serde_json::Result<String> {
        self.tools.sort_by(|one, other| one.name.cmp(&other.name));
        self.prompts.sort_by(|one, other| one.name.cmp(&other.name));
        self.resource_templates
            .sort_by(|one, other| one.uri_template.cmp(&other.uri_template));
        let mut document = serde_json::to_value(&*self)?;
        (document["format"], document["version"]) = (json!(FORMAT), json!(VERSION));
        document.sort_all_objects();
        Ok(format!("{document:#}\n"))
    }

    pub fn save(&mut self, file: &Path) -> Outcome {
        let saved = self.write().map_err(Into::into).and_then(|text| {
            let mut replacement = Replacement::new(file, 0o666)?;
            replacement.write_all(text.as_bytes())?;
            replacement.commit()
        });
        saved.map_err(|error| Failure::Usage(format!("cannot save {}: {error}", file.display())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_opens_whole_also_as_windows_saves_it() {
        let sample = json!({"format": "sansmcp-interface", "version": 1, "capabilities": {"tools": {}}, "instructions": "Ask.",
            "tools": [{"name": "t", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": true}}],
            "prompts": [{"name": "p", "arguments": [{"name": "a", "required": true}]}],
            "resourceTemplates": [{"name": "r", "uriTemplate": "a://{b}"}]});
        let saved = format!("\u{feff}{sample:#}").replace('\n', "\r\n");
        let written = Interface::read(&saved).unwrap().write().unwrap();
        assert_eq!(serde_json::from_str::<Value>(&written).unwrap(), sample);
        assert!(Interface::read(r#"{"tools": []}"#).is_err());
    }
}
