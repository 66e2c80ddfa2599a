//! A tour of the client.
//!
//! ```text
//! cargo run --example bookshop                    the Bookshop in this process
//! cargo run --example bookshop -- URL             a Bookshop over HTTP
//! cargo run --example bookshop -- PROGRAM [ARG…]  a Bookshop as a subprocess
//! cargo run --example bookshop -- --serve         be the Bookshop, on stdio
//! ```

mod shop;

use sansmcp::blocking::{Client, serve_stdio};
use sansmcp::model::Reference;
use sansmcp::{Command, json};
use shop::{Book, bookshop};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let client = match &args[..] {
        [] => Client::connect(bookshop())?,
        [flag] if flag == "--serve" => return Ok(serve_stdio(bookshop())?),
        [url] if url.contains("://") => Client::connect(url)?,
        [program, args @ ..] => Client::connect(Command::new(program).args(args))?,
    };
    tour(&client)?;
    Ok(client.close()?)
}

fn tour(client: &Client) -> sansmcp::Result<()> {
    println!(
        "server: {}",
        client.server_info().unwrap_or_default().display_name()
    );
    println!(
        "instructions: {}",
        client.instructions().unwrap_or_default()
    );
    println!("protocol: {}", client.protocol_version());

    println!();
    for tool in client.list_all_tools().wait()? {
        println!(
            "tool {} ({}): {}",
            tool.name,
            tool.display_name(),
            tool.input_schema
        );
    }
    let dune = client
        .call_tool("lookup_book", json!({"title": "Dune"}))
        .wait()?;
    println!("Dune as text: {}", dune.text());
    println!("Dune as a struct: {:?}", dune.structured::<Book>()?);

    // A tool that fails is a result, not an error.
    for (tool, title) in [("lookup_book", "Solaris"), ("does_not_exist", "Dune")] {
        let result = client.call_tool(tool, json!({"title": title})).wait()?;
        println!(
            "{tool} for {title}: is_error = {}: {}",
            result.is_error,
            result.text()
        );
    }

    println!();
    for resource in client.list_all_resources().wait()? {
        println!(
            "resource {}: {:?}",
            resource.uri,
            client.read_resource(&resource.uri).wait()?.text()
        );
    }
    for template in client.list_all_resource_templates().wait()? {
        let uri = template.expand(json!({"genre": "poetry"}))?;
        println!("template {}", template.uri_template);
        println!(
            "read {uri}: {:?}",
            client.read_resource(&uri).wait()?.text()
        );
    }

    println!();
    for message in client
        .get_prompt("recommend", json!({"genre": "poetry"}))
        .wait()?
        .messages
    {
        println!(
            "prompt recommend, {}: {}",
            message.role,
            message.content.as_text().unwrap_or_default()
        );
    }
    let completion = client
        .complete(Reference::prompt("recommend"), "genre", "p")
        .wait()?;
    println!("\"p\" completes to {:?}", completion.values);

    println!();
    let mut page = client.list_tools().wait()?;
    for number in 1..=100 {
        println!(
            "page {number} of tools: {:?}",
            page.tools.iter().map(|tool| &tool.name).collect::<Vec<_>>()
        );
        let Some(cursor) = page.next_cursor else {
            break;
        };
        page = client.list_tools().cursor(cursor).wait()?;
    }
    Ok(())
}
