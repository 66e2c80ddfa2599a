//! Checks the frames that a client sends against the official schema of their revision.

use crate::Log;
use sansmcp::model::ProtocolVersion;
use sansmcp::{Builder, Direction, Flavor};
use sansmcp_tests::spec;
use serde_json::Value;
use std::collections::BTreeMap;

#[derive(Default)]
pub struct Sent(Log<(Direction, Value)>);

fn validator(version: ProtocolVersion, name: &str) -> jsonschema::Validator {
    jsonschema::validator_for(&spec::definition(version, name)).unwrap()
}

impl Sent {
    pub fn watch<F: Flavor>(&self, builder: Builder<F>) -> Builder<F> {
        let sink = self.0.sink();
        builder.on_frame(move |direction, frame| {
            sink((direction, serde_json::from_slice(frame).unwrap_or_default()))
        })
    }

    /// Gives how many frames were checked.
    pub fn check(&self, agreed: ProtocolVersion) -> usize {
        let (mut validators, mut asked, mut count) = (BTreeMap::new(), BTreeMap::new(), 0);
        for (direction, frame) in self.0.take() {
            let (method, id) = (frame["method"].as_str(), frame["id"].to_string());
            if direction == Direction::Received {
                asked.extend(method.map(|method| (id, method.to_owned())));
                continue;
            }
            // The openings come before any revision is agreed, and are in the one that they propose.
            let version = match method {
                Some("server/discover") => ProtocolVersion::V2026_07_28,
                Some("initialize") => frame["params"]["protocolVersion"]
                    .as_str()
                    .unwrap()
                    .parse()
                    .unwrap(),
                _ => agreed,
            };
            let part = match (
                method,
                asked
                    .get(&id)
                    .map(String::as_str)
                    .filter(|_| frame["result"].is_object()),
            ) {
                (Some(_), _) if frame["id"].is_null() => Some(("ClientNotification", &frame)),
                (Some(_), _) => Some(("ClientRequest", &frame)),
                (None, Some("sampling/createMessage")) => {
                    Some(("CreateMessageResult", &frame["result"]))
                }
                (None, Some("roots/list")) => Some(("ListRootsResult", &frame["result"])),
                (None, Some("elicitation/create")) if version >= ProtocolVersion::V2025_06_18 => {
                    Some(("ElicitResult", &frame["result"]))
                }
                _ => None,
            };
            for (name, value) in [("JSONRPCMessage", &frame)].into_iter().chain(part) {
                let validator = validators
                    .entry((version, name))
                    .or_insert_with(|| validator(version, name));
                assert!(
                    validator.is_valid(value),
                    "no valid {name} of {version}: {frame}"
                );
            }
            count += 1;
        }
        count
    }
}
