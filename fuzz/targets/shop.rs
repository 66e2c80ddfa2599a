//! The host that the target `example` fuzzes. `fuzz/plant.py` plants faults in it.

use sansmcp::hosted::Client;
use sansmcp::model::Content;
use sansmcp::{Result, json};

/// Orders a book unless it is sold out, and gives a line for the customer.
pub async fn order(client: &Client, title: &str) -> Result<String> {
    let tools = client.list_all_tools().await?;
    let names = Vec::from_iter(tools.iter().map(|tool| &*tool.name));
    let Some(lookup) = names.iter().find(|name| **name == "lookup") else {
        return Ok("This server has no books.".into());
    };
    let arguments = json!({"title": title});
    let book = client.call_tool(lookup, &arguments).await?;
    let stock = book.structured_content.and_then(|book| book.get("stock"));
    if stock.is_some_and(|stock| stock.as_str() == "0") {
        return Ok("It is sold out.".into());
    }

    let receipt = match client.call_tool("order", &arguments).await {
        Err(error) if !error.may_have_run() => client.call_tool("order", &arguments).await?,
        outcome => outcome?,
    };
    let block = receipt.content.first();
    let text = block.and_then(Content::as_text).unwrap_or("It is ordered.");
    Ok(text.chars().take(40).collect())
}
