//! A canned 2026-07-28 server that parses as little as it can.

use memchr::memmem;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

/// What the server gives.
#[derive(Clone, Copy)]
pub struct Stock {
    pub text_bytes: usize,
    pub tools: usize,
    pub pages: usize,
}

pub struct Canned {
    call: String,
    tools: String,
    pages: usize,
}

const DISCOVERY: &str = r#""supportedVersions":["2026-07-28"],"capabilities":{"tools":{}},"ttlMs":0,"cacheScope":"public","_meta":{"io.modelcontextprotocol/serverInfo":{"name":"canned","version":"1"}}"#;

/// About 970 bytes.
fn tool(number: usize) -> String {
    let property = |n| {
        format!(
            r#""field_{n}":{{"type":"string","description":"The value of field {n}, as the catalog has it.","maxLength":200}}"#
        )
    };
    let properties = (0..6).map(property).collect::<Vec<_>>().join(",");
    let about = "Looks a thing up in the catalog. ".repeat(5);
    format!(
        r#"{{"name":"tool_{number}","title":"Tool {number}","description":"{about}","inputSchema":{{"type":"object","properties":{{{properties}}},"required":["field_0"]}},"annotations":{{"readOnlyHint":true}}}}"#
    )
}

fn digits_after<'a>(request: &'a [u8], key: &[u8]) -> Option<&'a str> {
    let rest = &request[memmem::find(request, key)? + key.len()..];
    str::from_utf8(&rest[..rest.iter().position(|byte| !byte.is_ascii_digit())?]).ok()
}

/// As JSON. The TypeScript client's probe has a string.
fn id_of(request: &[u8]) -> Option<&str> {
    let rest = &request[memmem::find(request, br#""id":"#)? + 5..];
    str::from_utf8(&rest[..rest.iter().position(|byte| b",}".contains(byte))?]).ok()
}

impl Canned {
    pub fn new(stock: Stock) -> Self {
        let line = "The quick brown fox jumps over the lazy dog, and again. ";
        let text = &line.repeat(stock.text_bytes / line.len() + 1)[..stock.text_bytes];
        let tools = (0..stock.tools).map(tool).collect::<Vec<_>>().join(",");
        Self {
            call: format!(r#""content":[{{"type":"text","text":"{text}"}}],"isError":false"#),
            tools,
            pages: stock.pages,
        }
    }

    pub fn answer(&self, request: &[u8], out: &mut impl Write) -> io::Result<bool> {
        let Some(id) = id_of(request) else {
            return Ok(false);
        };
        [
            r#"{"jsonrpc":"2.0","id":"#,
            id,
            r#","result":{"resultType":"complete","#,
        ]
        .iter()
        .try_for_each(|part| out.write_all(part.as_bytes()))?;
        if memmem::find(request, b"tools/call").is_some() {
            out.write_all(self.call.as_bytes())?;
        } else if memmem::find(request, b"tools/list").is_some() {
            let page =
                digits_after(request, br#""cursor":""#).map_or(1, |page| page.parse().unwrap());
            let tools = if page == 1 {
                &self.tools
            } else {
                &self.tools.replace("tool_", &format!("tool_{page}_"))
            };
            write!(out, r#""tools":[{tools}],"ttlMs":0,"cacheScope":"public""#)?;
            if page < self.pages {
                write!(out, r#","nextCursor":"{}""#, page + 1)?;
            }
        } else {
            out.write_all(DISCOVERY.as_bytes())?;
        }
        out.write_all(b"}}").map(|()| true)
    }
}

/// Requests that arrive together are answered together.
pub fn on_stdio(stock: Stock) -> io::Result<()> {
    let pipe = |end: std::os::fd::BorrowedFd<'_>| end.try_clone_to_owned().map(std::fs::File::from);
    let mut input =
        BufReader::with_capacity(1 << 16, pipe(std::os::fd::AsFd::as_fd(&io::stdin()))?);
    let mut output =
        io::BufWriter::with_capacity(1 << 16, pipe(std::os::fd::AsFd::as_fd(&io::stdout()))?);
    let canned = Canned::new(stock);
    let mut line = Vec::new();
    while input.read_until(b'\n', &mut line)? > 0 {
        if canned.answer(&line, &mut output)? {
            output.write_all(b"\n")?;
        }
        if memchr::memchr(b'\n', input.buffer()).is_none() {
            output.flush()?;
        }
        line.clear();
    }
    Ok(())
}

/// Serves in the background: JSON at `/json`, and events at any other path.
pub fn on_http<S: Read + Write + Send + 'static>(
    stock: Stock,
    wrap: impl Fn(TcpStream) -> S + Send + 'static,
) -> io::Result<std::net::SocketAddr> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let canned = Arc::new(Canned::new(stock));
    let address = listener.local_addr();
    std::thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            socket.set_nodelay(true).unwrap();
            let canned = canned.clone();
            let stream = wrap(socket);
            std::thread::spawn(move || serve(&canned, stream));
        }
    });
    address
}

fn serve(canned: &Canned, stream: impl Read + Write) -> io::Result<()> {
    let mut input = BufReader::new(stream);
    loop {
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            if input.read_until(b'\n', &mut head)? == 0 {
                return Ok(());
            }
        }
        let mut request = vec![
            0;
            digits_after(&head.to_ascii_lowercase(), b"content-length: ")
                .map_or(0, |length| length.parse().unwrap())
        ];
        input.read_exact(&mut request)?;
        let mut body = Vec::new();
        let response = match (
            canned.answer(&request, &mut body)?,
            String::from_utf8_lossy(&body),
        ) {
            (false, _) => "HTTP/1.1 202 Accepted\r\nContent-Length: 0\r\n\r\n".into(),
            (_, body) if head.starts_with(b"POST /json") => {
                format!(
                    "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: {}\r\n\r\n{body}",
                    body.len()
                )
            }
            (_, body) => {
                let event = format!("event: message\ndata: {body}\n\n");
                format!(
                    "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n{:x}\r\n{event}\r\n0\r\n\r\n",
                    event.len()
                )
            }
        };
        input.get_mut().write_all(response.as_bytes())?;
    }
}
