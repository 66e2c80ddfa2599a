//! What each command does.

use crate::arguments::{self, Arguments};
use crate::failure::{Failure, Outcome, tool_outcome};
use crate::info::Info;
use crate::output::{self, FAINT, line, list, print_json, show};
use crate::place::Place;
use crate::rules::{Rules, ToolRules};
use crate::save::{self, bytes_of};
use crate::usage::{Ask, Options};
use crate::{call, recordings, render, sign_in, tools};
use sansmcp::blocking::{Blocking, Client};
use sansmcp::group::Toolbox;
use sansmcp::machine::internal::schema::{Schema, unlisted};
use sansmcp::model::*;
use sansmcp::{Call, Error, ErrorKind, json};
use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

/// How a command gets to its server.
pub trait Way {
    /// Connects, does `work`, and closes.
    fn connected(&self, work: &dyn Fn(&Client) -> Outcome) -> Outcome;

    fn rules(&self) -> &Rules;

    fn info(&self, client: &Client) -> Result<Info, Error> {
        Ok(client.into())
    }

    fn request(
        &self,
        client: &Client,
        method: &str,
        params: &JsonObject,
    ) -> Call<'static, Json, Blocking> {
        client.request(method, params)
    }
}

struct Direct<'a>(&'a Options, &'a Place);

impl Way for Direct<'_> {
    fn connected(&self, work: &dyn Fn(&Client) -> Outcome) -> Outcome {
        sign_in::with_stored(self.0, self.1, work)
    }

    fn rules(&self) -> &Rules {
        &self.1.rules
    }
}

pub fn run(ask: Ask, options: &Options, place: &Place) -> Outcome {
    run_by(ask, options, &Direct(options, place))
}

/// What the user typed is checked before anything is started.
pub fn run_by(ask: Ask, options: &Options, way: &dyn Way) -> Outcome {
    let json = options.json;
    let meta = &arguments::flat(&options.meta)?;
    let rules = way.rules();
    let connected = |work: &dyn Fn(&Client) -> Outcome| way.connected(work);
    match ask {
        Ask::Info => connected(&|client| show(json, &way.info(client)?, Info::render)),
        Ask::Tools(wanted) => connected(&|client| {
            let mut listed = client.list_all_tools().meta(meta).wait()?;
            rules.retain_allowed(&mut listed);
            tools::show(options, &wanted, &Toolbox::of(listed))
        }),
        Ask::Prompts => connected(&|client| {
            list(
                json,
                "prompts",
                &client.list_all_prompts().meta(meta).wait()?,
                render::prompt,
            )
        }),
        Ask::Resources => connected(&|client| {
            list(
                json,
                "resources",
                &client.list_all_resources().meta(meta).wait()?,
                render::resource,
            )
        }),
        Ask::Templates => connected(&|client| {
            list(
                json,
                "resourceTemplates",
                &client.list_all_resource_templates().meta(meta).wait()?,
                render::template,
            )
        }),
        Ask::Call {
            tool,
            arguments,
            input,
            output,
        } => {
            if rules.name_in_group().is_none() {
                rules.check_tool(&tool)?;
            }
            let arguments = Arguments::read(&arguments, input.as_deref())?;
            save::check(options, output.as_deref())?;
            connected(&|client| {
                let call = call::prepare(client, rules, &tool, &arguments)?;
                let result = call.meta(meta).on_progress(output::show_progress).wait()?;
                call::show_result(json, &result, output.as_deref())
            })
        }
        Ask::Read {
            uri,
            variables,
            output,
        } => {
            let uri = expand(&uri, &arguments::flat(&variables)?)?;
            save::check(options, output.as_deref())?;
            connected(&|client| read(client, json, meta, &uri, output.as_deref()))
        }
        Ask::Prompt { name, arguments } => {
            let arguments = arguments::flat(&arguments)?;
            connected(&|client| {
                check_prompt(client, &name, &arguments)?;
                show(
                    json,
                    &client.get_prompt(&name, &arguments).meta(meta).wait()?,
                    render::messages,
                )
            })
        }
        Ask::Complete {
            reference,
            argument,
            filled,
        } => {
            let (filled, (argument, start)) = (
                arguments::flat(&filled)?,
                argument.split_once('=').unwrap_or((&argument, "")),
            );
            let reference = if reference.contains('{') || reference.contains("://") {
                Reference::template(reference)
            } else {
                Reference::prompt(reference)
            };
            connected(&|client| {
                let call = client
                    .complete(reference.clone(), argument, start)
                    .meta(meta);
                let completion = if filled.is_empty() {
                    call
                } else {
                    call.filled(&filled)
                }
                .wait()?;
                let lines = render::blocks(
                    completion
                        .values
                        .iter()
                        .map(|value| output::text(value).replace('\n', "\\n")),
                );
                show(json, &BTreeMap::from([("completion", completion)]), |_| {
                    lines
                })
            })
        }
        Ask::Listen {
            uris,
            tools,
            prompts,
            resources,
            count,
        } => {
            let all = uris.is_empty() && !(tools || prompts || resources);
            let mut filter = uris.into_iter().fold(Filter::new(), Filter::resource);
            filter.tools_list_changed = all || tools;
            filter.prompts_list_changed = all || prompts;
            filter.resources_list_changed = all || resources;
            connected(&|client| {
                listen(
                    client,
                    options,
                    meta,
                    filter.clone(),
                    count.unwrap_or(usize::MAX),
                )
            })
        }
        Ask::Request { method, params } => {
            let params = match params.as_deref() {
                Some("-") => arguments::read_object(Path::new("-"))?,
                text => arguments::object(text.unwrap_or("{}"), "the text of the parameters")?,
            };
            rules.check_request(&method, &params)?;
            connected(&|client| {
                let mut result = way.request(client, &method, &params).meta(meta).wait()?;
                if method == "tools/list" {
                    result = rules.without_denied(result)?;
                }
                let failed = result
                    .get("isError")
                    .is_some_and(|flag| flag.as_str() == "true");
                tool_outcome(failed, print_json(&result))
            })
        }
    }
}

/// Refuses a misspelt argument, which the server would ignore. A prompt that no list has is the server's to judge.
fn check_prompt(client: &Client, name: &str, arguments: &JsonObject) -> Outcome {
    if arguments.is_empty() {
        return Ok(());
    }
    let prompts = client.list_all_prompts().wait().unwrap_or_default();
    let Some(prompt) = prompts.iter().find(|prompt| prompt.name == name) else {
        return Ok(());
    };
    let listed = prompt
        .arguments
        .iter()
        .map(|argument| (&argument.name, true));
    let schema = Schema::new(&json!({"properties": BTreeMap::from_iter(listed)}).into());
    let found = unlisted(&Json::new(arguments)?.parse()?, &schema.whole());
    match found.iter().find(|one| one.is_refused) {
        Some(one) => Err(Failure::Usage(format!(
            "the prompt lists no argument `{}`{}",
            one.key, one.hint
        ))),
        None => Ok(()),
    }
}

fn expand(uri: &str, variables: &JsonObject) -> Result<String, Failure> {
    let template = ResourceTemplate::new(uri, "");
    // Braces that are no template belong to the URI.
    if variables.is_empty() && template.variables().unwrap_or_default().is_empty() {
        return Ok(uri.into());
    }
    let names = template
        .variables()
        .map_err(|error| Failure::Usage(error.to_string()))?;
    match variables.iter().find(|(key, _)| !names.contains(key)) {
        Some((key, _)) => Err(Failure::Usage(format!("`{uri}` has no variable `{key}`"))),
        None => Ok(template.expand(variables)?),
    }
}

fn read(
    client: &Client,
    json: bool,
    meta: &JsonObject,
    uri: &str,
    output: Option<&Path>,
) -> Outcome {
    let result = client.read_resource(uri).meta(meta).wait()?;
    if let Some(path) = output {
        save::save(
            path,
            &result
                .contents
                .iter()
                .map(bytes_of)
                .collect::<Result<Vec<_>, _>>()?,
        )?;
    }
    output::show_content(json, &result, |result| {
        render::joined(
            result
                .contents
                .iter()
                .filter(|_| output.is_none())
                .map(render::contents),
        )
    })
}

fn listen(
    client: &Client,
    options: &Options,
    meta: &JsonObject,
    filter: Filter,
    count: usize,
) -> Outcome {
    recordings::keep_on_signal();
    let mut listener = client.listen(filter).meta(meta).wait()?;
    if listener.honoured().is_empty() {
        return Err(Error::new(
            ErrorKind::Negotiation,
            "the server does not send notifications for any of these changes",
        )
        .into());
    }
    output::remark(
        FAINT,
        "listening for",
        Json::new(listener.honoured())?.as_str(),
    );
    let next = || match options.replay {
        // A recording gives all its changes at once.
        Some(_) => listener
            .next_timeout(Duration::from_millis(100))
            .filter(|change| {
                !change
                    .as_ref()
                    .is_err_and(|why| why.kind() == ErrorKind::Timeout)
            }),
        None => listener.next(),
    };
    for change in std::iter::from_fn(next).take(count) {
        let (what, uri) = match change? {
            Change::Tools => ("tools", None),
            Change::Prompts => ("prompts", None),
            Change::Resources => ("resources", None),
            Change::Resource(uri) => ("resource", Some(uri)),
            _ => ("unknown", None),
        };
        let text = uri
            .as_ref()
            .map_or_else(|| what.into(), |uri| line(&format!("{what} {uri}")));
        let members: BTreeMap<_, _> = [("change", what)]
            .into_iter()
            .chain(uri.as_deref().map(|uri| ("uri", uri)))
            .collect();
        show(options.json, &members, |_| text)?;
    }
    Ok(())
}
