//! A synchronous script: `script URL`.

use sansmcp::{blocking::Client, json};

fn main() -> sansmcp::Result<()> {
    let client = Client::connect(std::env::args().nth(1).expect("the server's URL"))?;
    for tool in client.list_all_tools().wait()? {
        println!("{}", tool.display_name());
    }
    println!(
        "{}",
        client
            .call_tool("lookup_book", json!({"title": "Dune"}))
            .wait()?
            .text()
    );
    Ok(())
}
