//! Fills in variables, each host's in its own way.

use super::host::{Expansion, Host, Syntax, Unset};
use super::members::Pairs;
use super::{env_file, shell, text};
use std::env;
use std::path::{MAIN_SEPARATOR_STR, Path, PathBuf};

const MAX_DEPTH: usize = 8;

/// Where an entry is from, which says what its variables mean.
#[derive(Clone)]
pub(super) struct Origin {
    pub(super) host: &'static Host,
    pub(super) file: PathBuf,
    pub(super) workspace: PathBuf,
    /// The defaults of VS Code's inputs, each under `input:ID`.
    pub(super) inputs: Pairs,
    /// Variables of the host's own, which count over the environment.
    pub(super) fixed: Pairs,
    /// Variables that the host sets for the server.
    pub(super) exported: Pairs,
    /// A file that the host adds to its own environment.
    pub(super) env_file: Option<PathBuf>,
    /// The folder of the plugin that the file is part of.
    pub(super) plugin: Option<PathBuf>,
    /// The file is no project's.
    pub(super) is_users: bool,
}

pub(super) struct Variables<'a> {
    pub(super) origin: &'a Origin,
    /// The entry's `env`, as it is written. What that sets never comes from the shell.
    pub(super) own: &'a Pairs,
    pub(super) shell: &'a mut dyn FnMut(&str) -> Option<String>,
}

/// What a text is to be.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Field<'a> {
    /// The program or an argument.
    Word,
    Header,
    /// The value of this variable.
    Variable(&'a str),
    /// The value of a variable that another text names.
    Named,
    Other,
}

enum Reference<'a> {
    Variable {
        name: &'a str,
        default: Option<&'a str>,
    },
    File(&'a str),
    /// Continue's `${{ secrets.NAME }}`.
    Secret(&'a str),
    /// `$(command)`.
    Output(&'a str),
    /// `${NAME:+text}`.
    IfSet(&'a str, &'a str),
    /// `${NAME:?message}`.
    Required(&'a str),
}

/// `~` at the start of a path is the home folder.
pub(super) fn from_home(path: &str) -> PathBuf {
    match (Path::new(path).strip_prefix("~"), env::home_dir()) {
        (Ok(_), Some(home)) => {
            let mut whole = home.into_os_string();
            whole.push(&path[1..]);
            whole.into()
        }
        _ => path.into(),
    }
}

impl Variables<'_> {
    /// What a variable holds is not expanded in turn.
    pub(super) fn expand(&mut self, text: &str, field: Field<'_>) -> Result<String, String> {
        let mut expanded = String::new();
        let mut rest = text;

        while let Some(start) = rest.find(['$', '{']) {
            expanded += &rest[..start];
            rest = &rest[start..];
            let (length, value) = match self.reference(rest)? {
                Some((length, reference)) => (length, self.value(reference, field)?),
                None => (1, None),
            };
            expanded += value.as_deref().unwrap_or(&rest[..length]);
            rest = &rest[length..];
        }
        Ok(expanded + rest)
    }

    fn rules(&self) -> Expansion {
        self.origin.host.expansion
    }

    /// The reference that `text` begins with, and its length.
    fn reference<'t>(&self, text: &'t str) -> Result<Option<(usize, Reference<'t>)>, String> {
        let Expansion { syntax, unset, .. } = self.rules();
        if let Some(after) = text.strip_prefix("$(").filter(|_| syntax == Syntax::Shell) {
            let end = closing(after, b'(', b')').ok_or("a `$(` has no `)`, or nests too deeply")?;
            return Ok(Some((end + 3, Reference::Output(&after[..end]))));
        }
        let opening = if syntax == Syntax::Prefixed {
            "{"
        } else {
            "${"
        };
        if let Some(after) = text.strip_prefix(opening) {
            return match closing(after, b'{', b'}') {
                Some(end) => Ok(self
                    .braced(&after[..end])
                    .map(|reference| (opening.len() + end + 1, reference))),
                None if unset == Unset::Fails => {
                    Err("a `${` has no `}`, or nests too deeply".into())
                }
                None => Ok(None),
            };
        }
        let after = text
            .strip_prefix('$')
            .filter(|_| matches!(syntax, Syntax::Dollar | Syntax::Shell));
        let name = after.and_then(|after| {
            after
                .split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
                .next()
        });
        Ok(name.filter(|name| !name.is_empty()).map(|name| {
            (
                name.len() + 1,
                Reference::Variable {
                    name,
                    default: None,
                },
            )
        }))
    }

    /// What stands between braces, if it is a reference.
    fn braced<'t>(&self, inside: &'t str) -> Option<Reference<'t>> {
        let rules = self.rules();
        if let Some(path) = inside.strip_prefix("file:").filter(|_| rules.reads_files) {
            return Some(Reference::File(path));
        }
        if let Some(name) = inside
            .trim_matches(['{', '}', ' '])
            .strip_prefix("secrets.")
            .filter(|_| rules.secret_files.is_some())
        {
            return Some(Reference::Secret(name));
        }
        let (name, operation) = inside.split_once(':').unwrap_or_default();
        match (rules.syntax, operation.split_at_checked(1)) {
            (Syntax::Prefixed, _) if name != "env" => None,
            (Syntax::Shell, Some(("+", text))) => Some(Reference::IfSet(name, text)),
            (Syntax::Shell, Some(("?", _))) => Some(Reference::Required(name)),
            _ => {
                let (name, default) = inside
                    .split_once(":-")
                    .map_or((inside, None), |(name, default)| (name, Some(default)));
                Some(Reference::Variable {
                    name: name.trim(),
                    default,
                })
            }
        }
    }

    /// Gives `None` for what stays as it is written.
    fn value(
        &mut self,
        reference: Reference<'_>,
        field: Field<'_>,
    ) -> Result<Option<String>, String> {
        match reference {
            Reference::Variable { name, default } => self.variable(name, default, field),
            Reference::IfSet(name, text) => {
                match (self.shell)(name).is_some_and(|value| !value.is_empty()) {
                    true => self.expand(text, field).map(Some),
                    false => Ok(Some(String::new())),
                }
            }
            Reference::Required(name) => {
                let value = (self.shell)(name).filter(|value| !value.is_empty());
                value
                    .map(Some)
                    .ok_or_else(|| format!("the variable `{name}` is not set"))
            }
            Reference::Output(line) => {
                let printed = shell::run(shell::command(line).current_dir(&self.origin.workspace));
                Ok(Some(
                    printed
                        .map_err(|why| format!("a `$(…)` in it: {why}"))?
                        .trim_end_matches(['\r', '\n'])
                        .into(),
                ))
            }
            Reference::File(path) => {
                let file = self.origin.file.with_file_name("").join(from_home(path));
                let contents =
                    text::read(&file).and_then(|text| text.ok_or("there is no such file".into()));
                let contents = contents.map_err(|why| format!("{}: {why}", file.display()))?;
                Ok(Some(contents.trim().into()))
            }
            Reference::Secret(name) => {
                let files = self
                    .rules()
                    .secret_files
                    .map(|files| files(&self.origin.workspace));
                for file in files.unwrap_or_default() {
                    if let Some(value) =
                        env_file::read(&file)?.and_then(|mut pairs| pairs.remove(name))
                    {
                        return Ok(Some(value));
                    }
                }
                let unset = || {
                    format!(
                        "the secret `{name}` is not set in the environment or in any `.env` file"
                    )
                };
                (self.shell)(name).ok_or_else(unset).map(Some)
            }
        }
    }

    fn variable(
        &mut self,
        written: &str,
        default: Option<&str>,
        field: Field<'_>,
    ) -> Result<Option<String>, String> {
        let rules = self.rules();
        let name = written.strip_prefix("env:").unwrap_or(written);
        let own = self
            .own
            .get(name)
            .filter(|_| field != Field::Named && field != Field::Variable(name));
        let value = match own {
            _ if rules.only_own => {
                return Ok(own
                    .filter(|_| matches!(field, Field::Header | Field::Other))
                    .cloned());
            }
            // The program, such as a bridge, fills it in itself, and so no secret is among its arguments.
            Some(own)
                if field == Field::Word && rules.leaves_own_to_program && !own.contains("${") =>
            {
                return Ok(None);
            }
            Some(own) => Some(self.expand(own, Field::Named)?),
            None => self
                .of_editor(name)
                .or_else(|| self.origin.fixed.get(name).cloned())
                .or_else(|| (self.shell)(name))
                .or_else(|| self.origin.inputs.get(name).cloned()),
        };
        match (
            value.filter(|value| !value.is_empty() || default.is_none()),
            default,
            rules.unset,
        ) {
            (Some(value), ..) => Ok(Some(value)),
            (None, Some(default), _) => self.expand(default, field).map(Some),
            (.., Unset::Fails) if name.starts_with("input:") => Err(format!(
                "`${{{name}}}` has no default, and only its editor can ask for it; give the input a `default`, or write `${{env:NAME}}` in its place"
            )),
            (.., Unset::Fails) => Err(format!("the variable `{name}` is not set")),
            _ if name.starts_with("user_config.") => Err(format!(
                "`${{{name}}}` is in none of your settings, and the system's keychain is not read"
            )),
            (.., Unset::Empty) => Ok(Some(String::new())),
            (.., Unset::EmptyIfPrefixed) if written != name => Ok(Some(String::new())),
            (.., Unset::EmptyInValues) if !matches!(field, Field::Word | Field::Other) => {
                Ok(Some(String::new()))
            }
            _ => Ok(None),
        }
    }

    fn of_editor(&self, name: &str) -> Option<String> {
        let workspace = &self.origin.workspace;
        let path = match name {
            "workspaceFolder" | "workspaceRoot" => workspace.clone(),
            "workspaceFolderBasename" => workspace.file_name()?.into(),
            "userHome" => env::home_dir()?,
            "pathSeparator" | "/" => MAIN_SEPARATOR_STR.into(),
            _ => return None,
        };
        Some(path.to_string_lossy().into())
    }
}

/// Where the bracket closes that was opened just before `text`.
fn closing(text: &str, open: u8, close: u8) -> Option<usize> {
    let mut depth = 0;
    for (at, byte) in text.bytes().enumerate() {
        match depth {
            0 if byte == close => return Some(at),
            MAX_DEPTH if byte == open => return None,
            _ if byte == close => depth -= 1,
            _ if byte == open => depth += 1,
            _ => {}
        }
    }
    None
}
