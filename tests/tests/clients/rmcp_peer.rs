//! A server of the official Rust SDK, joined to the client by a channel.

use crate::contract::{answers, text};
use crate::recording::Tape;
use rmcp::model as theirs;
use rmcp::service::{RequestContext, RoleServer};
use rmcp::task_manager::{TaskExit, TaskManager, TaskOptions};
use rmcp::{ErrorData, ServerHandler, ServiceExt};
use sansmcp::model::{ProtocolVersion, TaskStatus, ToolOutcome};
use sansmcp::{Builder, Client, Mode, channel, json};
use sansmcp_tests::flavors::{Flavor, Go};
use sansmcp_tests::{assert_fails, eventually, on_every_flavor};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

#[derive(Clone)]
struct Shop(TaskManager);

fn theirs<T: serde::de::DeserializeOwned>(value: Value) -> T {
    serde_json::from_str(&value.to_string()).unwrap()
}

fn saying(text: &str) -> theirs::CallToolResult {
    theirs::CallToolResult::success(vec![theirs::ContentBlock::text(text)])
}

impl ServerHandler for Shop {
    fn get_info(&self) -> theirs::ServerConfig {
        theirs::ServerConfig::new(
            theirs::ServerCapabilities::builder()
                .enable_tools()
                .enable_tasks()
                .build(),
        )
    }

    async fn list_tools(
        &self,
        _: Option<theirs::PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<theirs::ListToolsResult, ErrorData> {
        Ok(theirs::ListToolsResult::with_all_items(vec![theirs(
            json!({"name": "echo", "inputSchema": {"type": "object"}}),
        )]))
    }

    async fn call_tool(
        &self,
        call: theirs::CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<theirs::CallToolResponse, ErrorData> {
        if call.name == "echo" {
            return Ok(saying(call.arguments.unwrap()["text"].as_str().unwrap()).into());
        }
        let task = self.0.spawn(TaskOptions::new().with_poll_interval_ms(10), move |task| {
            Box::pin(async move {
                if call.name == "endless" {
                    task.cancelled().await;
                    return Err(TaskExit::Cancelled);
                }
                let form = json!({"mode": "form", "message": "Who?", "requestedSchema": {"type": "object", "properties": {"name": {"type": "string"}}}});
                let answer = task.request_input("who", theirs(json!({"method": "elicitation/create", "params": form}))).await?;
                Ok(saying(answer["content"]["name"].as_str().unwrap()))
            })
        });
        Ok(theirs::CallToolResponse::Task(
            theirs::CreateTaskResult::new(task),
        ))
    }

    async fn get_task(
        &self,
        params: theirs::GetTaskParams,
        _: RequestContext<RoleServer>,
    ) -> Result<theirs::GetTaskResult, ErrorData> {
        Ok(theirs::GetTaskResult::new(
            self.0.get_task(&params.task_id)?,
        ))
    }

    async fn update_task(
        &self,
        params: theirs::UpdateTaskParams,
        _: RequestContext<RoleServer>,
    ) -> Result<(), ErrorData> {
        self.0.update_task(&params.task_id, params.input_responses)
    }

    async fn cancel_task(
        &self,
        params: theirs::CancelTaskParams,
        _: RequestContext<RoleServer>,
    ) -> Result<(), ErrorData> {
        self.0.cancel_task(&params.task_id)
    }
}

fn builder<F: Flavor>(runtime: &tokio::runtime::Runtime, shop: &Shop) -> Builder<F> {
    let ((channel, peer), (near, far), shop) =
        (channel::pair(), tokio::io::duplex(1 << 16), shop.clone());
    let ((replies, mut requests), sender) = (tokio::io::split(near), peer.clone());
    runtime.spawn(async move { shop.serve(far).await.unwrap().waiting().await });
    runtime.spawn(async move {
        while let Some(frame) = peer.recv_async().await {
            requests
                .write_all(&[&frame[..], b"\n"].concat())
                .await
                .unwrap();
        }
    });
    runtime.spawn(async move {
        let mut lines = BufReader::new(replies).lines();
        while let Ok(Some(frame)) = lines.next_line().await {
            sender.send(frame);
        }
    });
    Client::builder(channel)
}

async fn both_eras_list_and_call<F: Flavor>() {
    let (runtime, shop) = (
        tokio::runtime::Runtime::new().unwrap(),
        Shop(TaskManager::new()),
    );
    for (mode, version) in [
        (Mode::Auto, ProtocolVersion::V2026_07_28),
        (Mode::Legacy, ProtocolVersion::V2025_11_25),
    ] {
        let client = answers::<F>()
            .connect(builder(&runtime, &shop).mode(mode))
            .await
            .unwrap();
        assert_eq!(
            (
                client.protocol_version(),
                &*client.list_all_tools().go().await.unwrap()[0].name
            ),
            (version, "echo")
        );
        assert_eq!(text(&client, "echo", json!({"text": "hi"})).await, "hi");
        assert_fails!(client.read_resource("a://b").go().await, Rpc);
    }
}

async fn tasks_are_followed_resumed_and_cancelled<F: Flavor>() {
    let (runtime, shop) = (
        tokio::runtime::Runtime::new().unwrap(),
        Shop(TaskManager::new()),
    );
    let tape = Tape::default();
    let recorded = builder(&runtime, &shop).record(tape.recorder());
    let client = answers::<F>().connect(recorded).await.unwrap();
    assert_eq!(text(&client, "order", json!({})).await, "Ada");
    assert!(tape.text().contains("tasks/update"));
    let replayed = answers::<F>()
        .connect(Client::builder(tape.replay()))
        .await
        .unwrap();
    assert_eq!(text(&replayed, "order", json!({})).await, "Ada");

    let ToolOutcome::Task(task) = client.start_tool("order", ()).go().await.unwrap() else {
        panic!("no task")
    };
    F::close(&client).await.unwrap();
    let client = answers::<F>()
        .connect(builder(&runtime, &shop))
        .await
        .unwrap();
    assert_eq!(
        client.resume_task(&task.task_id).go().await.unwrap().text(),
        "Ada"
    );
    assert_eq!(
        client.get_task(&task.task_id).go().await.unwrap().status,
        TaskStatus::Completed
    );

    let polls = crate::Log::new();
    let sink = polls.sink();
    let watched = builder::<F>(&runtime, &shop)
        .on_frame(move |_, frame| sink(String::from_utf8_lossy(frame).contains("tasks/get")));
    let client = answers().connect(watched).await.unwrap();
    let call = client.call_tool("endless", ()).start();
    eventually("the task is followed", || polls.take().contains(&true));
    assert_eq!(shop.0.running_task_count(), 1);
    drop(call);
    eventually("the task is cancelled", || shop.0.running_task_count() == 0);
}

on_every_flavor!(
    both_eras_list_and_call,
    tasks_are_followed_resumed_and_cancelled
);
