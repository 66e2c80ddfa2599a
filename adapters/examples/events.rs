//! Subscribes to a server of the experimental Events extension, first by a stream and then by polling.
//! sansmcp has no API for that extension: this uses only what any extension can.
//!
//! `cargo run --example events -- URL EVENT COUNT`

use sansmcp::blocking::Client;
use sansmcp::model::Json;
use sansmcp::{Printable, json};
use serde::Deserialize;
use std::error::Error;
use std::time::Duration;

const EVENTS: &str = "io.modelcontextprotocol/events";

#[derive(Deserialize)]
struct Event {
    data: Json,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Polled {
    events: Vec<Event>,
    cursor: Option<String>,
    next_poll_ms: Option<u64>,
}

fn main() -> Result<(), Box<dyn Error>> {
    let [_, url, name, count] = &Vec::from_iter(std::env::args())[..] else {
        return Err("usage: events URL EVENT COUNT".into());
    };
    let client = Client::builder(url)
        .extension(EVENTS, json!({}))
        .connect()?;
    if client
        .server_capabilities()
        .extensions
        .get(EVENTS)
        .is_none()
    {
        return Err("the server does not have the Events extension".into());
    }
    stream(&client, name, count.parse()?)?;
    poll(&client, name, count.parse()?)
}

fn stream(client: &Client, name: &str, mut count: usize) -> Result<(), Box<dyn Error>> {
    let call = client.stream(
        "events/stream",
        json!({"name": name, "heartbeatMs": 30_000}),
    );
    // Two heartbeats without a word mean that the stream is dead.
    let mut stream = call
        .named_by("name")
        .timeout(Duration::from_secs(60))
        .wait()?;
    while count > 0 {
        let notification = stream.next().ok_or("the server ended the stream")??;
        match notification.method.as_str() {
            "notifications/events/event" => {
                let event: Event = notification.params.parse()?;
                println!("streamed {}", Printable(event.data.as_str()));
                count -= 1;
            }
            "notifications/events/error" | "notifications/events/terminated" => {
                eprintln!("{}", Printable(notification.params.as_str()));
            }
            _ => {}
        }
    }
    Ok(())
}

fn poll(client: &Client, name: &str, mut count: usize) -> Result<(), Box<dyn Error>> {
    let mut cursor = None;
    while count > 0 {
        let call = client.request(
            "events/poll",
            json!({"name": name, "cursor": cursor, "maxEvents": count}),
        );
        let polled: Polled = call.named_by("name").repeatable().wait()?;
        for event in &polled.events {
            println!("polled {}", Printable(event.data.as_str()));
        }
        count = count.saturating_sub(polled.events.len());
        cursor = polled.cursor;
        std::thread::sleep(Duration::from_millis(polled.next_poll_ms.unwrap_or(1000)));
    }
    Ok(())
}
