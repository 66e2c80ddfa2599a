//! The lists of all servers as one, and the way back from each entry to its server.

use super::{Goal, GroupState};
use crate::error::{Error, Result};
use crate::group::GroupTool;
use crate::group::names::{is_tool_of, name_of, prompt_name};
use crate::model::{Content, Json, JsonObject, Prompt, Resource, ResourceTemplate, Tool, key};
use crate::prelude::*;
use crate::text::excerpt;

impl GroupState {
    /// The entries of one list of each server, with its name.
    fn listed<T: Clone>(
        &self,
        list: impl Fn(&super::Catalog) -> Option<&Vec<T>>,
    ) -> Vec<(String, T)> {
        let mut all = Vec::new();
        for (_, server) in self.members() {
            let entries = list(server.catalog()).into_iter().flatten();
            all.extend(entries.map(|entry| (server.name().into(), entry.clone())));
        }
        all
    }

    pub fn prompts(&self) -> Vec<Prompt> {
        let rename = |(server, prompt): (String, Prompt)| Prompt {
            name: prompt_name(&server, &prompt.name),
            ..prompt
        };
        self.listed(|catalog| catalog.prompts.as_ref())
            .into_iter()
            .map(rename)
            .collect()
    }

    pub fn resources(&mut self) -> Vec<Resource> {
        let listed = self.listed(|catalog| Some(&catalog.resources.as_ref()?.resources));
        let rename = |(server, resource): (String, Resource)| Resource {
            uri: self.addresses.expose(&server, &resource.uri),
            ..resource
        };
        listed.into_iter().map(rename).collect()
    }

    pub fn resource_templates(&mut self) -> Vec<ResourceTemplate> {
        let listed = self.listed(|catalog| Some(&catalog.resources.as_ref()?.templates));
        let rename = |(server, template): (String, ResourceTemplate)| ResourceTemplate {
            uri_template: self
                .addresses
                .expose_template(&server, &template.uri_template),
            ..template
        };
        listed.into_iter().map(rename).collect()
    }

    /// The URI by which the group knows a server's resource.
    pub fn uri_in_group(&mut self, server: &str, uri: &str) -> String {
        self.addresses.expose(server, uri)
    }

    /// Gives a link or an embedded resource of a server's the URI that it has in the group.
    pub fn expose_content(&mut self, server: &str, content: &mut Content) {
        match content {
            Content::ResourceLink(link) => {
                link.uri = self
                    .addresses
                    .expose_link(server, &link.uri, self.members.len())
            }
            Content::Resource(embedded) => {
                embedded.resource.uri = self.addresses.expose(server, &embedded.resource.uri)
            }
            _ => {}
        }
    }

    /// A tool as a host of the whole group is to see it: under its name in the group, and with a view that leads to its server.
    pub fn expose_tool(&mut self, found: &GroupTool) -> Tool {
        let mut tool = found.tool.clone();
        tool.name = found.name.clone();
        tool.extra.insert("server", Json::of(&found.server));
        if let Some(own) = tool.view_uri() {
            let exposed = self.addresses.expose(&found.server, &own);
            if exposed != own {
                tool.set_view(&exposed);
            }
        }
        tool
    }

    /// The server of a URI or a template of the group's, and that server's own form of it. `None` if no server is known to have it.
    pub fn locate(&self, uri: &str) -> Result<Option<(String, String)>> {
        self.addresses
            .locate(uri, self.members.keys().map(|name| &**name))
    }

    /// The server of a prompt, and its own name for it.
    pub fn locate_prompt(&self, name: &str) -> Result<(String, String)> {
        let server = self.members.keys().find(|server| is_tool_of(server, name));
        match server.zip(name.split_once("__")) {
            Some((server, (_, own))) => Ok((server.clone(), own.into())),
            None => Err(Error::input(format!(
                "no server has the prompt `{}`",
                excerpt(name)
            ))),
        }
    }

    /// The name in the group of the tool that a view calls `name`, as its server does. No other server may have that name.
    pub fn tool_of_view(&self, name: &str) -> Option<String> {
        let mut having = self
            .members()
            .filter(|(_, server)| server.knows_tool(name) || !server.has_reached(Goal::Settled));
        let (Some((_, server)), None) = (having.next(), having.next()) else {
            return None;
        };
        let has_view = server
            .catalog()
            .tools
            .iter()
            .flatten()
            .any(|tool| tool.view_uri().is_some());
        let is_meant = has_view && server.knows_tool(name) && self.toolbox.get(name).is_none();
        is_meant.then(|| name_of(server.name(), name))
    }

    /// What each server says of how to use it, under its name.
    pub fn instructions(&self) -> Option<String> {
        let sections = self.members().filter_map(|(_, server)| {
            let text = server
                .catalog()
                .description
                .as_ref()?
                .instructions
                .as_deref()?
                .trim();
            let name = server.name();
            (!text.is_empty()).then(|| {
                format!(
                    "# The server `{name}`\n\nThe names of its tools begin with `{}`.\n\n{text}",
                    prompt_name(name, "")
                )
            })
        });
        Some(Vec::from_iter(sections).join("\n\n")).filter(|text| !text.is_empty())
    }

    /// Each extension that a server declares, with that server and its settings.
    fn declared_extensions(&self) -> impl Iterator<Item = (&str, &str, &Json)> {
        let described = self.members().filter_map(|(_, server)| {
            Some((server.name(), server.catalog().description.as_ref()?))
        });
        let all = described.flat_map(|(server, said)| {
            said.capabilities
                .extensions
                .iter()
                .map(move |(name, settings)| (server, name, settings))
        });
        all.filter(|(_, name, _)| *name != key::TASKS)
    }

    /// The extensions that work through the group: MCP Apps, which has no methods, and each that only one server has.
    pub fn extensions(&self) -> JsonObject {
        let mut declared = Vec::from_iter(self.declared_extensions());
        declared.sort_by_key(|(_, name, _)| *name);
        let mut extensions = JsonObject::new();
        for same in declared.chunk_by(|one, next| one.1 == next.1) {
            if let [(_, name, settings)] | [(_, name @ crate::apps::EXTENSION, settings), ..] = same
            {
                extensions.push((*name).into(), (*settings).clone());
            }
        }
        extensions
    }

    /// The one server that a method of an extension can be meant for.
    pub fn locate_method(&self, method: &str) -> Option<String> {
        let family = method.split('/').next();
        let is_named_so = |extension: &str| {
            extension.rsplit('/').next() == family || extension.split('/').next() == family
        };
        let tiers: [&dyn Fn(&str) -> bool; 3] = [
            &is_named_so,
            &|extension| extension != crate::apps::EXTENSION,
            &|_| true,
        ];
        let candidates = tiers.into_iter().map(|fits| {
            let mut servers = Vec::from_iter(
                self.declared_extensions()
                    .filter(|(_, name, _)| fits(name))
                    .map(|(server, ..)| server),
            );
            servers.dedup();
            servers
        });
        match candidates.into_iter().find(|servers| !servers.is_empty())?[..] {
            [only] => Some(only.into()),
            _ => None,
        }
    }
}
