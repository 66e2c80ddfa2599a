//! The hosted client in a browser, against the Python SDK's Bookshop at another origin. `run.py` runs it.
#![cfg(target_family = "wasm")]

use sansmcp::auth::Environment;
use sansmcp::hosted::{Client, Timer};
use sansmcp::model::{Change, ElicitResult, Filter};
use sansmcp::web::{Fetch, System};
use sansmcp::{ErrorKind, Mode, Result, json};
use std::rc::Rc;
use std::time::Duration;
use wasm_bindgen::prelude::*;

#[wasm_bindgen]
extern "C" {
    /// Tells `run.py` a line.
    fn report(line: &str);
}

fn connect(url: &str, mode: Mode) -> Result<Client> {
    let name = Rc::<str>::from("Ada");
    let (client, connection) = Client::builder(url)
        .mode(mode)
        .timer(System)
        .http(Fetch::new())
        .on_form(move |_, _| {
            let name = name.clone();
            async move {
                System.sleep(Duration::from_millis(20)).await;
                Ok(ElicitResult::accept(json!({"name": &*name}))?)
            }
        })
        .build()?;
    wasm_bindgen_futures::spawn_local(connection);
    Ok(client)
}

async fn await_hanging(client: &Client, count: u8) -> Result<()> {
    while client.call_tool("hanging", ()).await?.text() != count.to_string() {
        System.sleep(Duration::from_millis(10)).await;
    }
    Ok(())
}

async fn bookshop(url: &str, mode: Mode) -> Result<()> {
    let client = connect(url, mode)?;
    client.connected().await?;
    let version = client.protocol_version();
    assert_eq!(version.is_modern(), mode == Mode::Auto);
    let passed = |what| report(&format!("{version}: {what}"));

    assert_eq!(client.list_all_tools().await?[0].name, "search_books");
    passed("list");

    let dune = client.call_tool("lookup_book", json!({"title": "Dune"}));
    assert!(dune.await?.text().contains("Frank Herbert"));
    passed("call");

    let mut steps = Vec::new();
    let counting = client.call_tool("count", ());
    counting
        .run_with_progress(|report| steps.push(report.progress))
        .await?;
    assert_eq!(steps, [1.0, 2.0, 3.0]);
    passed("progress");

    assert_eq!(client.call_tool("form", ()).await?.text(), "1 for Ada");
    passed("form");

    let hanging = client.call_tool("hang", ()).start();
    await_hanging(&client, 1).await?;
    drop(hanging);
    await_hanging(&client, 0).await?;
    passed("cancellation");

    let hurried = client
        .call_tool("hang", ())
        .timeout(Duration::from_millis(100));
    assert_eq!(hurried.await.unwrap_err().kind(), ErrorKind::Timeout);
    await_hanging(&client, 0).await?;
    passed("timeout");

    let mut listener = client.listen(Filter::new().tools()).await?;
    client.call_tool("restock", ()).await?;
    assert_eq!(listener.next().await.transpose()?, Some(Change::Tools));
    passed("listening");
    client.close().await
}

async fn fails_with(url: &str, word: &str) -> Result<()> {
    let error = connect(url, Mode::Auto)?.connected().await.unwrap_err();
    assert!(error.to_string().contains(word), "{error}");
    report(&format!("an error names: {word}"));
    Ok(())
}

/// `closed` is a URL of another origin that allows nobody, and `moved` one that redirects.
#[wasm_bindgen]
pub async fn check(shop: &str, closed: &str, moved: &str) -> Result<(), JsError> {
    std::panic::set_hook(Box::new(|panic| report(&format!("FAILED: {panic}"))));
    bookshop(shop, Mode::Auto).await?;
    bookshop(shop, Mode::Legacy).await?;
    fails_with(closed, "CORS").await?;
    fails_with(moved, "redirects").await?;

    let mut random = [0; 32];
    System.fill_random(&mut random)?;
    assert!(random != [0; 32] && System.unix_time() > 1_700_000_000);
    report("a sign-in has the time and random bytes");
    Ok(())
}
