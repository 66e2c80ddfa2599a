//! One server behind the relay, which gets each request under the host's own names.

use super::command::REQUEST;
use super::exchange::{Exchange, RESUBSCRIBE_AFTER, Server, pass_changes};
use super::link::{Audience, Ticket};
use super::rules::ToolRules;
use super::switchboard::Switchboard;
use crate::client::{Client, Flavor};
use crate::sync::lock;
use sansmcp_core::group::{Route, ToolCall, Toolbox};
use sansmcp_core::internal::method;
use sansmcp_core::internal::server::message::{no_method, object, raw};
use sansmcp_core::model::{CallToolResult, Change, Filter, Json, JsonObject};
use sansmcp_core::{Config, Result, Status};
use std::sync::{Arc, Mutex};

pub struct Single<F: Flavor> {
    pub(super) server: Arc<Server<F>>,
    rules: Box<dyn ToolRules>,
    /// The last list, whose search index is kept while the tools stay the same.
    toolbox: Mutex<Arc<Toolbox>>,
}

impl<F: Flavor> Single<F> {
    /// `client` has connected.
    pub fn new(client: Client<F>, rules: impl ToolRules) -> Self {
        Self {
            server: Server::new(client),
            rules: Box::new(rules),
            toolbox: Mutex::default(),
        }
    }

    pub fn client(&self) -> &Client<F> {
        &self.server.client
    }

    pub(super) fn description(&self) -> JsonObject {
        let client = self.client();
        let info = client
            .server_info()
            .unwrap_or_else(|| Config::default().client_info);
        let said = [
            ("capabilities", raw(client.server_capabilities())),
            ("serverInfo", raw(info)),
        ];
        object(
            said.into_iter().chain(
                client
                    .instructions()
                    .map(|text| ("instructions", raw(text))),
            ),
        )
    }

    /// A listener that is lost with its server is renewed once a request has brought that back.
    pub(super) async fn listen(
        &self,
        board: &Switchboard,
        filter: Filter,
        ticket: &Ticket,
    ) -> Result<()> {
        let mut listener = self.client().listen(filter.clone()).await?;
        loop {
            let honoured = listener.honoured().clone();
            ticket
                .link
                .with(|machine| machine.listening(ticket.job, honoured));
            let Err(loss) = pass_changes(listener, ticket, |change| change).await else {
                return Ok(());
            };
            listener = loop {
                if let Status::Closed(_) = self.client().status() {
                    return Err(loss);
                }
                board.platform.sleep(RESUBSCRIBE_AFTER).await;
                if let Status::Ready = self.client().status()
                    && let Ok(renewed) = self.client().listen(filter.clone()).await
                {
                    break renewed;
                }
            };
            ticket
                .link
                .with(|machine| machine.change(ticket.job, &Change::Unknown));
        }
    }

    /// Does what a model asks of the discovery tools.
    pub(super) async fn discover(
        &self,
        exchange: &Exchange<'_>,
        call: &ToolCall,
    ) -> Result<CallToolResult> {
        let (tool, arguments) = match self.toolbox().await?.route(call) {
            Route::Call {
                tool, arguments, ..
            } => (tool.clone(), raw(arguments)),
            Route::Reply(result) => return Ok(result),
            _ => return Err(no_method(&call.name).into()),
        };
        Ok(tool.result_for_model(self.call_tool(exchange, &tool.tool.name, arguments).await?))
    }

    async fn toolbox(&self) -> Result<Arc<Toolbox>> {
        let mut tools = self.client().list_all_tools().await?;
        self.rules.retain_allowed(&mut tools);
        let mut toolbox = lock(&self.toolbox);
        Arc::make_mut(&mut toolbox).set("", tools);
        Ok(toolbox.clone())
    }

    pub(super) async fn call_tool(
        &self,
        exchange: &Exchange<'_>,
        name: &str,
        arguments: Json,
    ) -> Result<CallToolResult> {
        self.rules.check_tool(name)?;
        exchange
            .verb(&self.server, self.client().call_tool(name, arguments))
            .await
    }

    pub(super) async fn request(&self, exchange: &Exchange<'_>) -> Result<Json> {
        let server = &*self.server;
        let client = self.client();
        let request = exchange.request;
        match &*request.method {
            method::LIST_TOOLS => {
                let listed = exchange.list(
                    server,
                    "tools",
                    client.list_tools(),
                    client.list_all_tools(),
                );
                let listed = self.rules.without_denied(raw(listed.await?))?;
                if request.params.get("cursor").is_none() {
                    self.rules.on_whole_list();
                }
                Ok(listed)
            }
            method::LIST_PROMPTS => exchange
                .list(
                    server,
                    "prompts",
                    client.list_prompts(),
                    client.list_all_prompts(),
                )
                .await
                .map(raw),
            method::LIST_RESOURCES => exchange
                .list(
                    server,
                    "resources",
                    client.list_resources(),
                    client.list_all_resources(),
                )
                .await
                .map(raw),
            method::LIST_TEMPLATES => {
                let all = client.list_all_resource_templates();
                exchange
                    .list(
                        server,
                        "resourceTemplates",
                        client.list_resource_templates(),
                        all,
                    )
                    .await
                    .map(raw)
            }
            method::GET_PROMPT => {
                let call =
                    client.get_prompt(&exchange.param::<String>("name")?, request.arguments());
                exchange.verb(server, call).await.map(raw)
            }
            method::READ_RESOURCE => {
                let call = client.read_resource(&exchange.param::<String>("uri")?);
                exchange.verb(server, call).await.map(raw)
            }
            REQUEST if exchange.ticket.link.audience == Audience::Command => {
                let method: String = exchange.param("method")?;
                self.as_given(exchange, &method, &exchange.param("params")?)
                    .await
            }
            method => self.as_given(exchange, method, &request.params).await,
        }
    }

    async fn as_given(
        &self,
        exchange: &Exchange<'_>,
        method: &str,
        params: &JsonObject,
    ) -> Result<Json> {
        self.rules.check_request(method, params)?;
        let result = exchange
            .call(&self.server, self.client().request(method, params))
            .await?;
        match method {
            method::LIST_TOOLS => self.rules.without_denied(result),
            _ => Ok(result),
        }
    }
}
