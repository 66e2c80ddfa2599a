//! What is stored of an open connection, as `NAME.json`.

use serde::{Deserialize, Serialize};

pub const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    pub version: u32,
    pub pid: u32,
    /// For people, and without secrets.
    pub target: String,
    pub is_group: bool,
    pub idle_seconds: f64,
    /// Where the system tells its boots apart.
    pub boot: Option<String>,
    /// Written by a process that ends although nobody closed it.
    pub ending: Option<Ending>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Ending {
    Idle,
    Signal,
}

pub fn this_boot() -> Option<String> {
    let id = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    Some(id.trim().into())
}

impl Record {
    /// Why its process is gone, as seen in the boot `now`.
    pub fn cause_of_end(&self, now: Option<&str>) -> String {
        match (self.ending, self.boot.as_deref()) {
            (Some(Ending::Idle), _) => format!("it was idle for {} s", self.idle_seconds),
            (_, then) if then != now => "the machine was restarted".into(),
            (Some(Ending::Signal), _) => "its process was told to stop".into(),
            (None, Some(_)) => format!("its process {} crashed or was killed", self.pid),
            (None, None) => {
                "its process crashed or was killed, or the machine was restarted".into()
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_opens_and_says_how_it_ended() {
        let sample = r#"{"version":1,"pid":77,"target":"--all","isGroup":true,"idleSeconds":3600.0,"boot":"a","ending":null}"#;
        let mut record: Record = serde_json::from_str(sample).unwrap();
        assert_eq!(serde_json::to_string(&record).unwrap(), sample);
        assert_eq!(
            record.cause_of_end(Some("a")),
            "its process 77 crashed or was killed"
        );
        record.ending = Some(Ending::Signal);
        assert_eq!(record.cause_of_end(Some("b")), "the machine was restarted");
        record.ending = Some(Ending::Idle);
        assert_eq!(record.cause_of_end(Some("b")), "it was idle for 3600 s");
    }
}
