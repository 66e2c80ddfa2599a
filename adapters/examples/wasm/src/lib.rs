//! The core in wasm. `run.mjs` gives it bytes and time, and carries its frames to a subprocess.

use sansmcp_core::{
    ClientState, Config, Error, ErrorKind, Event, Instant, Request, Response, Transmit, json,
};
use std::cell::RefCell;
use std::time::Duration;

#[link(wasm_import_module = "host")]
unsafe extern "C" {
    safe fn send(frame: *const u8, length: usize);
    safe fn finish(text: *const u8, length: usize, failed: bool);
}

thread_local! {
    static INPUT: RefCell<Vec<u8>> = RefCell::default();
    static CLIENT: RefCell<ClientState> = RefCell::new({
        let mut client = ClientState::new(Instant::ZERO, Config::default());
        client.start(Instant::ZERO, Request::call_tool("lookup_book", json!({"title": "Dune"})));
        client
    });
}

/// Where the host is to put the next bytes from the server.
#[unsafe(no_mangle)]
pub extern "C" fn input(length: usize) -> *mut u8 {
    INPUT.with_borrow_mut(|input| {
        input.resize(length, 0);
        input.as_mut_ptr()
    })
}

/// Takes the input and the time. Gives the milliseconds until the next step is due, or -1.
#[unsafe(no_mangle)]
pub extern "C" fn step(milliseconds: u32, server_has_gone: bool) -> i32 {
    let now = Instant::ZERO + Duration::from_millis(milliseconds.into());
    CLIENT.with_borrow_mut(|client| {
        client.handle_bytes(now, &INPUT.take());
        if server_has_gone {
            client.handle_end(
                now,
                Error::new(ErrorKind::Transport, "the server has gone"),
                0,
            );
        }
        client.handle_timeout(now);
        while let Some(Transmit::Frame(frame)) = client.poll_transmit() {
            send(frame.as_ptr(), frame.len());
        }
        while let Some(event) = client.poll_event() {
            let (text, failed) = match event {
                Event::Done {
                    result: Ok(Response::CallTool(result)),
                    ..
                } => (result.text().into_owned(), result.is_error),
                Event::Done {
                    result: Err(error), ..
                } => (error.to_string(), true),
                _ => continue,
            };
            finish(text.as_ptr(), text.len(), failed);
        }
        client
            .poll_timeout()
            .map_or(-1, |due| (due - now).as_millis() as i32 + 1)
    })
}
