//! Starts several servers at once on smol. One that fails harms none of the others.
//!
//! `many_servers SERVER...`, where each is a URL or a command line.

use sansmcp::smol::Client;
use sansmcp::{Command, Target};

async fn count_tools(server: String) -> sansmcp::Result<usize> {
    let target: Target = match server.split(' ').collect::<Vec<_>>()[..] {
        [program, ref args @ ..] if !program.contains("://") => {
            Command::new(program).args(args).into()
        }
        _ => server.into(),
    };
    let client = Client::connect(target).await?;
    let tools = client.list_all_tools().await;
    client.close().await?;
    Ok(tools?.len())
}

fn main() {
    let tasks: Vec<_> = std::env::args()
        .skip(1)
        .map(|server| (server.clone(), smol::spawn(count_tools(server))))
        .collect();
    smol::block_on(async {
        for (server, task) in tasks {
            match task.await {
                Ok(tools) => println!("{server}: {tools} tools"),
                Err(error) => println!("{server}: failed: {error}"),
            }
        }
    });
}
