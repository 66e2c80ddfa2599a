//! A host's own HTTP client and executor, reqwest on tokio, serving the HTTP machine: `reqwest_host URL`.

use sansmcp::machine::http::{Bytes, End, Endpoint, ExchangeId, HttpState, Transmit, types};
use sansmcp::machine::{Config, Event, Instant, Request, Response};
use sansmcp::{Error, ErrorKind, json};
use std::collections::HashMap;
use tokio::sync::mpsc;

enum Part {
    Head(types::Response<()>),
    Body(Bytes),
    End(End),
}

async fn exchange(
    http: reqwest::Client,
    id: ExchangeId,
    request: types::Request<Bytes>,
    parts: mpsc::Sender<(ExchangeId, Part)>,
) {
    let fetch = async {
        let mut response = http.execute(request.try_into()?).await?;
        let mut head = types::Response::new(());
        (*head.status_mut(), *head.headers_mut()) = (response.status(), response.headers().clone());
        let _ = parts.send((id, Part::Head(head))).await;
        while let Some(bytes) = response.chunk().await? {
            let _ = parts.send((id, Part::Body(bytes))).await;
        }
        Ok::<(), reqwest::Error>(())
    };
    let failure =
        |error: reqwest::Error| Error::new(ErrorKind::Transport, error.without_url().to_string());
    let end = match fetch.await {
        Ok(()) => End::Complete,
        Err(error) if error.is_connect() => End::Unsent(failure(error)),
        Err(error) => End::Broken(failure(error)),
    };
    let _ = parts.send((id, Part::End(end))).await;
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let endpoint = Endpoint::new(&std::env::args().nth(1).ok_or("name the server's URL")?)?;
    let http = reqwest::Client::builder()
        .redirect(reqwest::redirect::Policy::none())
        .build()?;
    let origin = tokio::time::Instant::now();
    let now = || Instant::ZERO + origin.elapsed();
    let ((sender, mut parts), mut tasks) = (mpsc::channel(16), HashMap::new());

    let mut client = HttpState::new(now(), Config::default(), endpoint);
    client.start(
        now(),
        Request::call_tool("lookup_book", json!({"title": "Dune"})),
    );
    loop {
        while let Some(event) = client.poll_event() {
            match event {
                Event::Done { result, .. } => {
                    if let Response::CallTool(result) = result? {
                        println!("{}", result.text());
                    }
                    client.close(now());
                }
                Event::Closed(failure) => return Ok(failure.map_or(Ok(()), Err)?),
                _ => {}
            }
        }
        while let Some(transmit) = client.poll_transmit() {
            match transmit {
                Transmit::Request {
                    exchange: id,
                    request,
                    ..
                } => {
                    tasks.insert(
                        id,
                        tokio::spawn(exchange(http.clone(), id, request, sender.clone())),
                    );
                }
                Transmit::Abort(id) => tasks
                    .remove(&id)
                    .iter()
                    .for_each(tokio::task::JoinHandle::abort),
                _ => {}
            }
        }
        let arrival = match client.poll_timeout() {
            Some(due) => tokio::time::timeout(due - now(), parts.recv())
                .await
                .ok()
                .flatten(),
            None => parts.recv().await,
        };
        match arrival {
            Some((id, Part::Head(head))) => client.handle_head(now(), id, head),
            Some((id, Part::Body(bytes))) => client.handle_body(now(), id, &bytes),
            Some((id, Part::End(end))) => {
                tasks.remove(&id);
                client.handle_end(now(), id, end);
            }
            None => {}
        }
        client.handle_timeout(now());
    }
}
