//! A game's or an editor's loop, which polls a hosted client once a frame and never waits for the server.
//!
//! `frame_loop PROGRAM [ARG...]` calls the tool `form`, and answers its question 30 frames later.

use sansmcp::hosted::Client;
use sansmcp::model::ElicitResult;
use sansmcp::{Command, json};
use std::cell::Cell;
use std::future::{pending, poll_fn};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

const FRAME: Duration = Duration::from_millis(16);

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let (program, args) = args.split_first().ok_or("name the server's program")?;

    let frame = Rc::new(Cell::new(0));
    let shown = frame.clone();
    let (client, mut connection) = Client::builder(Command::new(program).args(args))
        // The loop polls anyway, so nothing need wake it.
        .timer(|_| pending::<()>())
        .on_form(move |_, form| {
            let frame = shown.clone();
            let opened = shown.get();
            println!("frame {opened}: a dialog asks \"{}\"", form.message);
            poll_fn(move |_| match frame.get() < opened + 30 {
                true => Poll::Pending,
                false => Poll::Ready(Ok(ElicitResult::accept(json!({"name": "Ada"}))?)),
            })
        })
        .build()?;

    let mut call = client.call_tool("form", ());
    let mut run_frame = || {
        std::thread::sleep(FRAME); // Draw the frame.
        frame.set(frame.get() + 1);
        Pin::new(&mut connection).poll(&mut Context::from_waker(Waker::noop()))
    };
    let result = loop {
        let _ = run_frame();
        if let Some(result) = call.try_wait() {
            break result;
        }
    };

    // The connection ends once the server has.
    drop(client.close());
    while run_frame().is_pending() {}
    println!("frame {}: {}", frame.get(), result?.text());
    Ok(())
}
