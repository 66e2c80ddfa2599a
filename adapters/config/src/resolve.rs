//! Makes a [`Launch`] of a definition, as its host would.

use super::definition::{Definition, Program, Reach, Remote};
use super::helper::HeadersHelper;
use super::host::Environment;
use super::launch::{Launch, origin};
use super::members::{Pairs, scalar};
use super::variables::{Field, Origin, Variables, from_home};
use super::{command_line, document, env_file, text};
use sansmcp_core::internal::Command;
use std::env;
use std::path::Path;

pub(super) type Lookup<'a> = &'a mut dyn FnMut(&str) -> Option<String>;

impl Definition {
    pub(super) fn summary(&self) -> String {
        match &self.reach {
            Reach::Program(Program {
                command,
                may_be_a_line: true,
                ..
            }) if !Path::new(command).is_file() => command_line::split(command)
                .into_iter()
                .next()
                .unwrap_or_default(),
            Reach::Program(program) => program.command.clone(),
            Reach::Remote(remote) => origin(&remote.url),
        }
    }

    pub(super) fn resolve(
        &self,
        name: &str,
        origin: &Origin,
        shell: Lookup<'_>,
    ) -> Result<Launch, String> {
        // The host loads this file into its own environment, below what is set there.
        let mut loaded = origin
            .env_file
            .as_deref()
            .map(env_file::read)
            .transpose()?
            .flatten()
            .unwrap_or_default();
        loaded.retain(|name, _| shell(name).is_none());
        let shell = &mut |name: &str| shell(name).or_else(|| loaded.get(name).cloned());
        let own = &self.own_variables(origin, shell)?;
        let variables = Variables { origin, own, shell };
        match &self.reach {
            Reach::Remote(remote) => remote.resolve(name, variables),
            Reach::Program(program) => program
                .resolve(self, &loaded, variables)
                .map(Launch::Command),
        }
    }

    /// With those that Goose has in the environment or in its file of secrets.
    pub(super) fn own_variables(
        &self,
        origin: &Origin,
        shell: Lookup<'_>,
    ) -> Result<Pairs, String> {
        let mut own = self.env.clone();
        for name in self
            .needed
            .iter()
            .filter(|name| !self.env.contains_key(*name))
        {
            let file = origin.file.with_file_name("secrets.yaml");
            let stored = || {
                let secrets = document::parse(&file, &text::read(&file).ok()??).ok()?;
                scalar(&secrets[name], name).ok()
            };
            let value = shell(&name.to_uppercase())
                .or_else(|| shell(name))
                .or_else(stored);
            let unset = || {
                format!("the variable `{name}` is not set, and the system's keyring is not read")
            };
            own.insert(name.clone(), value.ok_or_else(unset)?);
        }
        Ok(own)
    }
}

impl Remote {
    fn resolve(&self, name: &str, mut variables: Variables<'_>) -> Result<Launch, String> {
        let url = variables.expand(&self.url, Field::Other)?;
        let mut headers = Pairs::new();
        for (name, value) in &self.headers {
            let value = variables.expand(value, Field::Header)?;
            // Where an unset variable is empty, its header is meant to be left out.
            headers.extend((!value.is_empty()).then(|| (name.clone(), value)));
        }
        for (name, variable) in &self.header_variables {
            let value = (variables.shell)(variable).filter(|value| !value.trim().is_empty());
            headers.extend(value.map(|value| (name.clone(), value)));
        }
        if let Some(variable) = &self.token_variable {
            let token = (variables.shell)(variable)
                .ok_or_else(|| format!("the variable `{variable}` is not set"))?;
            headers.insert("authorization".into(), format!("Bearer {token}"));
        }
        let helper = self
            .helper
            .as_ref()
            .map(|line| HeadersHelper::new(line, name, &url, variables.origin));
        if let Some(helper) = &helper {
            headers.extend(
                helper
                    .run()
                    .map_err(|why| format!("its `headersHelper`: {why}"))?,
            );
        }
        Ok(Launch::Url {
            url,
            headers: headers.into_iter().collect(),
            helper,
        })
    }
}

impl Program {
    fn resolve(
        &self,
        definition: &Definition,
        loaded: &Pairs,
        mut variables: Variables<'_>,
    ) -> Result<Command, String> {
        let Variables { origin, own, .. } = variables;
        let mut path = |path: &Option<String>| {
            let path = path
                .as_ref()
                .map(|path| variables.expand(path, Field::Other))
                .transpose();
            path.map(|path| path.map(|path| origin.workspace.join(from_home(&path))))
        };
        let dir = path(&self.cwd)?.unwrap_or(origin.workspace.clone());
        let env_file = path(&self.env_file)?;
        let (program, args) = self.words(&dir, &mut variables)?;
        // Another host leaves `~` to the program, for which it may be on another machine.
        let expands_tilde = origin.host.expansion.tilde_in_arguments;
        let args = args.iter().map(|arg| {
            if expands_tilde {
                from_home(arg)
            } else {
                arg.into()
            }
        });

        let mut command = Command::new(from_home(&program)).args(args);
        command = command.withhold(&definition.withheld);
        if let Environment::AllBut(is_withheld) = origin.host.environment {
            let withheld = env::vars_os().filter(|(name, value)| {
                is_withheld(&name.to_string_lossy(), &value.to_string_lossy())
            });
            command = command.withhold(withheld.map(|(name, _)| name));
            command = command.inherit_env().envs(
                loaded
                    .iter()
                    .filter(|(name, value)| !is_withheld(name, value)),
            );
        }
        command = command.envs(&origin.exported).envs(
            definition
                .passed_on
                .iter()
                .filter_map(|name| Some((name, (variables.shell)(name)?))),
        );
        if let Some(file) = env_file {
            let missing = || format!("{}: there is no such file", file.display());
            let pairs = env_file::read(&file).and_then(|pairs| pairs.ok_or_else(missing));
            command = command.envs(pairs.map_err(|why| format!("the `envFile` {why}"))?);
        }
        for (name, value) in own {
            command = command.env(name, variables.expand(value, Field::Variable(name))?);
        }
        Ok(command.current_dir(dir))
    }

    /// The program, and its arguments.
    fn words(
        &self,
        dir: &Path,
        variables: &mut Variables<'_>,
    ) -> Result<(String, Vec<String>), String> {
        let mut expand = |words: &[String]| {
            let words = words.iter().map(|word| variables.expand(word, Field::Word));
            words.collect::<Result<Vec<_>, _>>()
        };
        let whole = expand(std::slice::from_ref(&self.command))?.concat();
        let args = expand(&self.args)?;
        let is_file = |path: &str| dir.join(from_home(path)).is_file();
        if !self.may_be_a_line || is_file(&whole) {
            return Ok((whole, args));
        }
        let line = expand(&command_line::split(&self.command))?;
        Ok(match command_line::program_words(&line, is_file) {
            Some(count) => (line[..count].join(" "), [&line[count..], &args].concat()),
            None => (whole, args),
        })
    }
}
