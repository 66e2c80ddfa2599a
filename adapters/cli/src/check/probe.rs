//! Asks a server for all that it declares.

use super::finding::*;
use super::interface::Interface;
use crate::failure::{is_unknown_method, needs_answer, needs_sign_in};
use sansmcp::blocking::{Blocking, Client};
use sansmcp::model::{Filter, JsonObject, LogLevel, Reference};
use sansmcp::{Call, Error, ErrorKind, Limits, Result};
use serde::Serialize;
use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

pub struct Probe<'a> {
    pub client: &'a Client,
    pub findings: &'a mut Findings,
}

impl Probe<'_> {
    /// A missing sign-in, or a gap in a recording, is no fault of the server's and ends the check.
    fn unanswered(&mut self, method: &str, error: Error) -> Result<()> {
        if needs_sign_in(&error) || error.kind() == ErrorKind::InvalidInput {
            return Err(error);
        }
        self.findings
            .add(CAPABILITY_UNANSWERED, method, error.to_string());
        Ok(())
    }

    /// Follows the pages itself, since the client would pass over what repeats.
    fn list<P, T: Serialize>(
        &mut self,
        method: &str,
        ask: fn(&Client) -> Call<'static, P, Blocking>,
        open: fn(P) -> (Vec<T>, Option<String>),
    ) -> Result<Vec<T>> {
        let limits = Limits::default();
        let hasher = RandomState::new();
        let mut all = Vec::new();
        let mut cursors = BTreeSet::new();
        let mut pages = BTreeSet::new();
        let mut call = ask(self.client);
        let mut bytes = 0;
        for number in 1..=limits.pages {
            let (entries, cursor) = open(call.wait()?);
            let text = serde_json::to_string(&entries).unwrap_or_default();
            bytes += text.len() + cursor.as_ref().map_or(0, String::len);
            if !entries.is_empty() && !pages.insert(hasher.hash_one(text)) {
                self.findings.add(
                    REPEATED_PAGE,
                    method,
                    format!("page {number} has the entries of an earlier one"),
                );
                return Ok(all);
            }
            all.extend(entries);
            match cursor {
                None => return Ok(all),
                Some(cursor) if !cursors.insert(cursor.clone()) => {
                    self.findings.add(
                        REPEATED_PAGE,
                        method,
                        format!("page {number} has the cursor `{cursor:.100}` again"),
                    );
                    return Ok(all);
                }
                Some(_) if bytes > limits.listing_bytes => break,
                Some(cursor) => call = ask(self.client).cursor(cursor),
            }
        }
        Err(Error::new(ErrorKind::Limit, "its pages do not end"))
    }

    fn declared<P, T: Serialize>(
        &mut self,
        method: &str,
        ask: fn(&Client) -> Call<'static, P, Blocking>,
        open: fn(P) -> (Vec<T>, Option<String>),
        is_partial: &mut bool,
    ) -> Result<Vec<T>> {
        match self.list(method, ask, open) {
            // No capability of its own says whether there are templates.
            Err(error) if method.contains("templates") && is_unknown_method(&error) => {}
            Err(error) => {
                *is_partial = true;
                self.unanswered(method, error)?;
            }
            listed => return listed,
        }
        Ok(Vec::new())
    }

    pub fn interface(&mut self) -> Result<Interface> {
        let capabilities = self.client.server_capabilities();
        let instructions = self.client.instructions();
        let mut found = Interface {
            capabilities,
            instructions,
            ..Interface::default()
        };
        let is_partial = &mut found.is_partial;
        if found.capabilities.tools.is_some() {
            found.tools = self.declared(
                "tools/list",
                Client::list_tools,
                |page| (page.tools, page.next_cursor),
                is_partial,
            )?;
        }
        if found.capabilities.prompts.is_some() {
            found.prompts = self.declared(
                "prompts/list",
                Client::list_prompts,
                |page| (page.prompts, page.next_cursor),
                is_partial,
            )?;
        }
        if found.capabilities.resources.is_some() {
            found.resources = self.declared(
                "resources/list",
                Client::list_resources,
                |page| (page.resources, page.next_cursor),
                is_partial,
            )?;
            let ask = Client::list_resource_templates;
            found.resource_templates = self.declared(
                "resources/templates/list",
                ask,
                |page| (page.resource_templates, page.next_cursor),
                is_partial,
            )?;
        }
        Ok(found)
    }

    /// The capabilities that are no lists. A refusal of what was asked shows that the method is there.
    pub fn other_capabilities(&mut self, interface: &Interface) -> Result<()> {
        let client = self.client;
        let declared = &interface.capabilities;
        let is_modern = client.protocol_version().is_modern();
        let mut outcomes = Vec::new();
        if declared.logging.is_some() && !is_modern {
            outcomes.push((
                "logging/setLevel",
                client.set_log_level(LogLevel::Info).wait(),
            ));
        }
        if declared.completions.is_some() {
            let of_prompts = interface.prompts.iter().find_map(|prompt| {
                Some((
                    Reference::prompt(&prompt.name),
                    &*prompt.arguments.first()?.name,
                ))
            });
            let of_templates = || {
                let mut templates = interface.resource_templates.iter();
                templates.find_map(|template| {
                    Some((
                        Reference::template(&template.uri_template),
                        *template.variables().ok()?.first()?,
                    ))
                })
            };
            if let Some((reference, argument)) = of_prompts.or_else(of_templates) {
                outcomes.push((
                    "completion/complete",
                    client.complete(reference, argument, "").wait().map(drop),
                ));
            }
        }
        let subscribes = declared
            .resources
            .as_ref()
            .is_some_and(|resources| resources.subscribe);
        let watched = interface
            .resources
            .first()
            .filter(|_| subscribes)
            .map(|resource| &resource.uri);
        if let Some(uri) = watched.filter(|_| !is_modern) {
            outcomes.push(("resources/subscribe", client.subscribe_resource(uri).wait()));
        }
        let lists = [&declared.tools, &declared.prompts]
            .map(|list| list.as_ref().is_some_and(|list| list.list_changed));
        if is_modern
            && (lists.contains(&true)
                || declared
                    .resources
                    .as_ref()
                    .is_some_and(|all| all.list_changed))
        {
            let listener = client
                .listen(Filter::new().tools().prompts().resources())
                .wait();
            match listener.map(|listener| listener.honoured().is_empty()) {
                Ok(true) => self.findings.add(
                    CAPABILITY_UNANSWERED,
                    "subscriptions/listen",
                    "it declares `listChanged`, but accepts no subscription to that list",
                ),
                outcome => outcomes.push(("subscriptions/listen", outcome.map(drop))),
            }
        }
        for (method, outcome) in outcomes {
            let failure = outcome
                .err()
                .filter(|error| error.kind() != ErrorKind::Rpc || is_unknown_method(error));
            failure
                .into_iter()
                .try_for_each(|error| self.unanswered(method, error))?;
        }
        Ok(())
    }

    /// Asks once more, which shows up a server that has died after its last answer. The change of status is the finding.
    pub fn confirm_alive(&self) {
        drop(self.client.ping().timeout(Duration::from_secs(2)).wait());
    }

    pub fn call(&mut self, tool: &str, arguments: &JsonObject) -> Result<()> {
        let place = format!("tool {tool}");
        match self.client.call_tool(tool, arguments).wait() {
            Ok(result) if result.is_error => {
                self.findings
                    .add(TOOL_FAILED, place, result.text_for_model())
            }
            Ok(_) => {}
            Err(error) if needs_sign_in(&error) || needs_answer(&error) => {
                return Err(error);
            }
            Err(error) if error.kind() == ErrorKind::InvalidData => {
                self.findings.add(OUTPUT_MISMATCH, place, error.to_string())
            }
            Err(error) => self.findings.add(CALL_FAILED, place, error.to_string()),
        }
        Ok(())
    }
}
