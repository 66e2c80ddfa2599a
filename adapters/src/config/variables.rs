//! Fills in `${NAME}`, `${NAME:-default}` and the editors' own variables.

use std::env;
use std::path::{MAIN_SEPARATOR_STR, Path};

pub(super) type Lookup<'a> = &'a mut dyn FnMut(&str) -> Option<String>;

const MAX_DEPTH: usize = 8;

/// What a variable holds is not expanded in turn.
pub(super) fn expand(text: &str, workspace: &Path, lookup: Lookup<'_>) -> Result<String, String> {
    let (mut expanded, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once("${") {
        let end = closing_brace(after).ok_or("a `${` has no `}`, or nests too deeply")?;
        let (name, default) = after[..end]
            .split_once(":-")
            .map_or((&after[..end], None), |(name, default)| {
                (name, Some(default))
            });
        let value = match name.trim() {
            "workspaceFolder" | "workspaceRoot" => Some(workspace.to_string_lossy().into()),
            "workspaceFolderBasename" => workspace
                .file_name()
                .map(|name| name.to_string_lossy().into()),
            "userHome" => env::home_dir().map(|home| home.to_string_lossy().into()),
            "pathSeparator" | "/" => Some(MAIN_SEPARATOR_STR.into()),
            name => lookup(name),
        };
        expanded += before;
        expanded += &match (
            value.filter(|value| !value.is_empty() || default.is_none()),
            default,
        ) {
            (Some(value), _) => value,
            (None, Some(default)) => expand(default, workspace, lookup)?,
            (None, None) if name.starts_with("input:") => {
                return Err(format!(
                    "`${{{name}}}` is something that only its editor can ask for"
                ));
            }
            (None, None) => return Err(format!("the variable `{name}` is not set")),
        };
        rest = &after[end + 1..];
    }
    Ok(expanded + rest)
}

fn closing_brace(text: &str) -> Option<usize> {
    let mut depth = 0;
    for (at, byte) in text.bytes().enumerate() {
        match byte {
            b'}' if depth == 0 => return Some(at),
            b'}' => depth -= 1,
            b'{' if depth == MAX_DEPTH => return None,
            b'{' => depth += 1,
            _ => {}
        }
    }
    None
}
