//! Where the hosts keep their files.

use super::host::Host::{self, *};
use Role::*;
use std::path::{Path, PathBuf};
use std::{env, fs};

/// Where Gemini CLI keeps which servers the user has turned off.
pub(super) const GEMINI_ENABLEMENT: &str = "mcp-server-enablement.json";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    /// It defines servers, and a name in it is not contested by one in a `Secondary` file.
    Primary,
    Secondary,
    /// It only turns servers and tools off.
    Restrictions,
}

#[derive(Debug, Clone)]
pub(super) struct Place {
    pub(super) host: Host,
    pub(super) file: PathBuf,
    pub(super) role: Role,
    /// The folder of the project that it belongs to. Whoever cloned that may never have read it.
    pub(super) project: Option<PathBuf>,
}

/// Of one host's, the one that counts most is first. A folder stands for the files in it.
const IN_A_PROJECT: [(Host, &str, Role); 14] = [
    (ClaudeCode, ".mcp.json", Primary),
    (ClaudeCode, ".claude/settings.json", Restrictions),
    (ClaudeCode, ".claude/settings.local.json", Restrictions),
    (Cursor, ".cursor/mcp.json", Primary),
    (Cursor, ".cursor/cli.json", Restrictions),
    (VsCode, ".vscode/mcp.json", Primary),
    (Zed, ".zed/settings.json", Secondary),
    (Codex, ".codex/config.toml", Secondary),
    (Gemini, ".gemini/settings.json", Secondary),
    (Opencode, ".opencode/opencode.jsonc", Secondary),
    (Opencode, ".opencode/opencode.json", Secondary),
    (Opencode, "opencode.jsonc", Secondary),
    (Opencode, "opencode.json", Secondary),
    (Continue, ".continue/mcpServers", Secondary),
];

pub(super) fn absolute(path: &Path) -> PathBuf {
    std::path::absolute(path).unwrap_or_else(|_| path.into())
}

/// What the variable names, or else `usual` in the home folder.
fn folder(variable: &str, usual: &str) -> Option<PathBuf> {
    let named = env::var_os(variable).filter(|dir| !dir.is_empty());
    named
        .map(PathBuf::from)
        .or_else(|| Some(env::home_dir()?.join(usual)))
}

pub(super) fn of_continue() -> Option<PathBuf> {
    folder("CONTINUE_GLOBAL_DIR", ".continue")
}

fn files_at(path: PathBuf) -> Vec<PathBuf> {
    if !path.ends_with("mcpServers") {
        return vec![path];
    }
    let is_settings = |file: &PathBuf| {
        file.extension()
            .is_some_and(|last| ["json", "yaml", "yml"].iter().any(|known| last == *known))
    };
    let entries = fs::read_dir(path).into_iter().flatten().flatten();
    let mut files: Vec<_> = entries
        .map(|entry| entry.path())
        .filter(is_settings)
        .collect();
    files.sort();
    files
}

pub(super) fn of_user() -> Vec<Place> {
    let (home, xdg) = (env::home_dir(), folder("XDG_CONFIG_HOME", ".config"));
    let below = |folder: &Option<PathBuf>, path: &str| Some(folder.as_ref()?.join(path));
    let (apps, zed, goose, devin) = match env::consts::OS {
        "windows" => {
            let apps = folder("APPDATA", "AppData/Roaming");
            (
                apps.clone(),
                below(&apps, "Zed"),
                below(&apps, "Block/goose/config"),
                apps,
            )
        }
        "macos" => (
            below(&home, "Library/Application Support"),
            below(&xdg, "zed"),
            below(&xdg, "goose"),
            xdg.clone(),
        ),
        _ => (
            xdg.clone(),
            below(&xdg, "zed"),
            below(&xdg, "goose"),
            xdg.clone(),
        ),
    };
    let (claude, gemini) = (
        folder("CLAUDE_CONFIG_DIR", ".claude"),
        below(&folder("GEMINI_CLI_HOME", ""), ".gemini"),
    );
    let (opencode, continue_) = (below(&xdg, "opencode"), of_continue());
    let files = [
        (
            ClaudeDesktop,
            below(&apps, "Claude/claude_desktop_config.json"),
            Primary,
        ),
        (
            ClaudeCode,
            below(&folder("CLAUDE_CONFIG_DIR", ""), ".claude.json"),
            Primary,
        ),
        (ClaudeCode, below(&claude, "settings.json"), Restrictions),
        (
            ClaudeCode,
            below(&claude, "settings.local.json"),
            Restrictions,
        ),
        (Cursor, below(&home, ".cursor/mcp.json"), Primary),
        (
            Cursor,
            below(&home, ".cursor/cli-config.json"),
            Restrictions,
        ),
        (VsCode, below(&apps, "Code/User/mcp.json"), Primary),
        (VsCode, below(&apps, "Code/User/settings.json"), Primary),
        (Zed, below(&zed, "settings.json"), Primary),
        (
            Codex,
            below(&folder("CODEX_HOME", ".codex"), "config.toml"),
            Primary,
        ),
        (Gemini, below(&gemini, "settings.json"), Secondary),
        (Gemini, below(&gemini, GEMINI_ENABLEMENT), Restrictions),
        (Gemini, below(&gemini, "trustedFolders.json"), Restrictions),
        (Windsurf, below(&devin, "devin/mcp_config.json"), Secondary),
        (
            Windsurf,
            below(&home, ".codeium/windsurf/mcp_config.json"),
            Secondary,
        ),
        (
            Windsurf,
            below(&home, ".codeium/mcp_config.json"),
            Secondary,
        ),
        (
            Opencode,
            env::var_os("OPENCODE_CONFIG").map(PathBuf::from),
            Secondary,
        ),
        (Opencode, below(&opencode, "opencode.jsonc"), Secondary),
        (Opencode, below(&opencode, "opencode.json"), Secondary),
        (Opencode, below(&opencode, "config.json"), Secondary),
        (Goose, below(&goose, "config.yaml"), Secondary),
        (Goose, below(&goose, "permission.yaml"), Restrictions),
        (Continue, below(&continue_, "config.yaml"), Secondary),
        (Continue, below(&continue_, "mcpServers"), Secondary),
    ];
    let places = |(host, path, role): (Host, Option<PathBuf>, Role)| {
        let files = path.map(files_at).unwrap_or_default().into_iter();
        files.map(move |file| Place {
            host,
            file,
            role,
            project: None,
        })
    };
    files.into_iter().flat_map(places).collect()
}

/// `start`, and the folders above it that belong to its project: up to the root of its repository,
/// and short of the home folder or one that anybody can write to.
pub(super) fn project_folders(start: &Path) -> Vec<PathBuf> {
    let home = env::home_dir().and_then(|home| home.canonicalize().ok());
    let is_outside = |folder: &Path| {
        #[cfg(unix)]
        if folder
            .metadata()
            .is_ok_and(|folder| std::os::unix::fs::MetadataExt::mode(&folder) & 0o002 != 0)
        {
            return true;
        }
        folder.parent().is_none() || folder.canonicalize().ok() == home
    };
    let is_top = |folder: &Path| folder.join(".git").exists() || folder.canonicalize().ok() == home;
    let above = |folder: &PathBuf| {
        // The parent of `..` is not above it.
        let folder = if folder.ends_with("..") {
            folder.canonicalize().ok()?
        } else {
            folder.clone()
        };
        folder
            .parent()
            .filter(|parent| !is_top(&folder) && !is_outside(parent))
            .map(Into::into)
    };
    std::iter::successors(Some(start.into()), above).collect()
}

/// The files of `folders`, of which only the first has primary ones.
pub(super) fn of_project(folders: &[PathBuf]) -> Vec<Place> {
    let mut places = Vec::new();
    for (height, folder) in folders.iter().enumerate() {
        for (host, path, role) in IN_A_PROJECT {
            let role = if role == Primary && height > 0 {
                Secondary
            } else {
                role
            };
            let place = |file| Place {
                host,
                file,
                role,
                project: Some(folder.clone()),
            };
            places.extend(files_at(folder.join(path)).into_iter().map(place));
        }
    }
    places
}

/// What a file that was named is, as far as its path tells.
pub(super) fn recognise(file: &Path) -> Place {
    let real = file.canonicalize().ok();
    let is_it = |place: &Place| real.is_some() && place.file.canonicalize().ok() == real;
    let in_a_project = |(host, path, _): (Host, &str, Role)| {
        let found = file
            .ancestors()
            .take(2)
            .find(|found| found.ends_with(path))?;
        Some((
            host,
            found
                .ancestors()
                .nth(path.split('/').count())
                .map(Path::to_owned),
        ))
    };
    let by_name = || match file.file_name().and_then(|name| name.to_str()) {
        Some("claude_desktop_config.json") => ClaudeDesktop,
        Some(".claude.json") => ClaudeCode,
        Some("mcp_config.json") => Windsurf,
        _ => Unknown,
    };
    let (host, project) = match (
        of_user().into_iter().find(is_it),
        IN_A_PROJECT.into_iter().find_map(in_a_project),
    ) {
        // Cursor takes the home folder for the project of the user's own file.
        (Some(own), _) if own.host != Cursor => (own.host, None),
        (_, Some(found)) => found,
        _ => (by_name(), None),
    };
    Place {
        host,
        file: file.into(),
        role: Primary,
        project,
    }
}
