//! What the client says of itself. Each revision is told only what its schema has: some servers
//! refuse a member that they do not know.

use super::config::Config;
use super::version::Mode;
use crate::model::ProtocolVersion::{self, V2025_06_18, V2025_11_25};
use crate::model::{Implementation, Json, JsonObject, key};
use serde_json::json;

/// The parameters of `initialize`.
pub(super) fn initialize_params(config: &Config, version: ProtocolVersion) -> JsonObject {
    let mut params = JsonObject::new();
    params.insert("protocolVersion", json!(version.as_str()));
    params.insert("capabilities", capabilities(config, version));
    params.insert(
        "clientInfo",
        client_info(config.client_info.clone(), version),
    );
    params
}

/// What every request of `version` has in its `_meta`.
pub(super) fn standing_meta(config: &Config, version: ProtocolVersion) -> JsonObject {
    let mut meta = JsonObject::new();
    if version.is_modern() {
        meta.insert(key::PROTOCOL_VERSION, json!(version.as_str()));
        meta.insert(key::CLIENT_INFO, Json::of(&config.client_info));
        meta.insert(key::CLIENT_CAPABILITIES, capabilities(config, version));
        if let Some(level) = &config.log_level {
            meta.insert(key::LOG_LEVEL, Json::of(level));
        }
    }
    meta
}

pub(crate) fn capabilities(config: &Config, version: ProtocolVersion) -> Json {
    // Before 2025-11-25 a capability has no parts, and elicitation means forms.
    let has_parts = version >= V2025_11_25;
    let parts = |parts: &[(&str, bool)]| {
        let mut object = JsonObject::new();
        for (name, _) in parts.iter().filter(|(_, is_on)| *is_on && has_parts) {
            object.insert(*name, Json::default());
        }
        Json::of(&object)
    };
    let mut capabilities = JsonObject::new();
    if (config.forms && version >= V2025_06_18) || (config.urls && has_parts) {
        capabilities.insert(
            "elicitation",
            parts(&[("form", config.forms), ("url", config.urls)]),
        );
    }
    if config.sampling {
        capabilities.insert("sampling", parts(&[("tools", config.sampling_tools)]));
    }
    if config.roots {
        capabilities.insert(
            "roots",
            if version.is_modern() {
                json!({})
            } else {
                json!({"listChanged": true})
            },
        );
    }
    let mut extensions = config.extensions.clone();
    if config.tasks && version.is_modern() {
        extensions.insert(key::TASKS, Json::default());
    }
    // The schema of 2025-11-25 lacks the member, but its extensions, such as MCP Apps, are declared by it.
    // Whoever pins an older revision and declares an extension means both.
    let is_pinned = matches!(config.mode, Mode::Pinned(_));
    if !extensions.is_empty() && (version >= V2025_11_25 || is_pinned) {
        capabilities.insert("extensions", Json::of(&extensions));
    }
    Json::of(&capabilities)
}

fn client_info(info: Implementation, version: ProtocolVersion) -> Json {
    if version >= V2025_11_25 {
        return Json::of(&info);
    }
    let title = info.title.filter(|_| version >= V2025_06_18);
    Json::of(&Implementation {
        title,
        ..Implementation::new(info.name, info.version)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::Value;

    #[test]
    fn each_revision_is_told_what_it_has() {
        let mut config = Config {
            forms: true,
            urls: true,
            sampling: true,
            sampling_tools: true,
            ..Config::default()
        };
        config.extensions.insert("a/b", json!({}));
        config.client_info =
            serde_json::from_str(r#"{"name":"n","version":"1","title":"T","description":"D"}"#)
                .unwrap();
        let told = |version| {
            let params: Value = Json::of(&initialize_params(&config, version))
                .parse()
                .unwrap();
            (
                params["capabilities"].clone(),
                params["clientInfo"].as_object().unwrap().len(),
            )
        };
        assert_eq!(
            told(ProtocolVersion::V2025_03_26),
            (json!({"sampling": {}}), 2)
        );
        assert_eq!(
            told(V2025_06_18),
            (json!({"elicitation": {}, "sampling": {}}), 3)
        );
        let all = json!({"elicitation": {"form": {}, "url": {}}, "sampling": {"tools": {}}, "extensions": {"a/b": {}}});
        assert_eq!(told(V2025_11_25), (all, 4));
        config.mode = Mode::Pinned(V2025_06_18);
        assert!(
            capabilities(&config, V2025_06_18)
                .get("extensions")
                .is_some()
        );
    }

    #[test]
    fn a_client_that_takes_only_urls_declares_no_elicitation_where_that_means_forms() {
        let config = Config {
            urls: true,
            ..Config::default()
        };
        assert_eq!(capabilities(&config, V2025_06_18), Json::default());
    }
}
