//! HTTP/1.1 on one connection, by ureq-proto: the protocol half of ureq, which does no I/O.

use super::pool::KeepAlive;
use super::proxy::HEAD_BYTES;
use super::stream::Stream;
use crate::runtime::{BodySink, ResponseSink, Source};
use sansmcp_core::http::types::header::{CONTENT_LENGTH, HOST, HeaderName, HeaderValue};
use sansmcp_core::http::{Bytes, types};
use std::io;
use std::net::TcpStream;
use ureq_proto::BodyMode;
use ureq_proto::client::state::{RecvBody, RecvResponse};
use ureq_proto::client::{Call, RecvBodyResult, RecvResponseResult, SendRequestResult};

/// Small, since thousands of exchanges may be open. It grows for a long head or a busy body.
const FIRST_BUFFER: usize = 4 << 10;
const CRLF: &[u8] = b"\r\n";

pub(super) struct Http1<S> {
    stream: Stream<S>,
    /// ureq-proto would format it anew for each request.
    host: HeaderValue,
    /// What has been read, up to `filled`.
    input: Vec<u8>,
    filled: usize,
    /// A piece of a body, without its transfer coding.
    decoded: Vec<u8>,
}

impl<S: Source<TcpStream>> Http1<S> {
    pub(super) fn new(stream: Stream<S>, host: HeaderValue) -> Self {
        Self {
            stream,
            host,
            input: vec![0; FIRST_BUFFER],
            filled: 0,
            decoded: vec![0; FIRST_BUFFER],
        }
    }

    pub(super) fn is_idle(&self) -> bool {
        self.stream.is_idle()
    }

    /// Gives the terms on which the connection may be used again, if it may.
    pub(super) async fn exchange(
        &mut self,
        request: types::Request<Bytes>,
        sink: &mut ResponseSink,
    ) -> io::Result<Option<KeepAlive>> {
        let mut call = self.send(request).await?;
        let head = loop {
            let (used, head) = match self.filled {
                0 => (0, None),
                filled => call
                    .try_response(&self.input[..filled], false)
                    .map_err(io::Error::other)?,
            };
            self.consume(used);
            if let Some(head) = head {
                break head.into_parts().0;
            }
            if used == 0 && !self.fill().await? {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        };
        let keep_alive = KeepAlive::of(&head.headers);
        let body = sink.head(head.status, head.headers);
        let stays_open = match call.proceed() {
            Some(RecvResponseResult::RecvBody(call)) => self.read_body(call, body).await?,
            Some(RecvResponseResult::Cleanup(call)) => !call.must_close_connection(),
            _ => false,
        };
        Ok((stays_open && self.filled == 0).then_some(keep_alive))
    }

    async fn send(&mut self, request: types::Request<Bytes>) -> io::Result<Call<RecvResponse>> {
        let (mut head, body) = request.into_parts();
        let mut bytes = vec![0; head_bytes(&head)];
        // ureq-proto looks through its headers many times, so it gets only those that it acts on.
        let headers = std::mem::take(&mut head.headers);
        if !headers.contains_key(HOST) {
            head.headers.insert(HOST, self.host.clone());
        }
        for (name, value) in headers.iter().filter(|(name, _)| is_framing(name)) {
            head.headers.append(name, value.clone());
        }
        if !body.is_empty() {
            head.headers.insert(CONTENT_LENGTH, body.len().into());
        }
        let mut call = Call::new(types::Request::from_parts(head, ()))
            .map_err(io::Error::other)?
            .proceed();
        let mut written = 0;
        while !call.can_proceed() {
            written += call
                .write(&mut bytes[written..])
                .map_err(io::Error::other)?;
        }
        bytes.truncate(written - CRLF.len());
        for (name, value) in headers.iter().filter(|(name, _)| !is_framing(name)) {
            for part in [name.as_str().as_bytes(), b": ", value.as_bytes(), CRLF] {
                bytes.extend_from_slice(part);
            }
        }
        bytes.extend_from_slice(CRLF);
        drop(headers);
        self.stream.address(&mut bytes);
        let (early, late) = body.split_at(body.len().min(HEAD_BYTES));
        bytes.extend_from_slice(early);
        // A server may refuse a request before it has read it all. What it says then is what counts,
        // so a failure to write is left for the read to find.
        if self.stream.write_all(&bytes).await.is_ok() {
            let _ = self.stream.write_all(late).await;
        }
        match call.proceed().map_err(io::Error::other)? {
            Some(SendRequestResult::SendBody(mut call)) => {
                call.consume_direct_write(body.len())
                    .map_err(io::Error::other)?;
                call.proceed()
            }
            Some(SendRequestResult::RecvResponse(call)) => Some(call),
            _ => None,
        }
        .ok_or_else(|| io::Error::other("the request cannot be written"))
    }

    /// Says whether the connection stays open.
    async fn read_body(
        &mut self,
        mut call: Call<RecvBody>,
        mut body: BodySink<'_>,
    ) -> io::Result<bool> {
        let ends_with_connection = matches!(call.body_mode(), BodyMode::CloseDelimited);
        while ends_with_connection || !call.can_proceed() {
            let (used, made) = call
                .read(&self.input[..self.filled], &mut self.decoded)
                .map_err(io::Error::other)?;
            self.consume(used);
            if made > 0 {
                body.write(&self.decoded[..made]).await;
            }
            if used == 0 && !self.fill().await? {
                return match ends_with_connection || call.is_ended_chunked() {
                    true => Ok(false),
                    false => Err(io::ErrorKind::UnexpectedEof.into()),
                };
            }
        }
        Ok(
            matches!(call.proceed(), Some(RecvBodyResult::Cleanup(call)) if !call.must_close_connection()),
        )
    }

    fn consume(&mut self, count: usize) {
        self.input.copy_within(count..self.filled, 0);
        self.filled -= count;
    }

    /// Reads more; false at the end of the stream.
    async fn fill(&mut self) -> io::Result<bool> {
        if self.filled == self.input.len() {
            return Err(io::Error::other("the head of the response is too large"));
        }
        let count = match self.stream.read(&mut self.input[self.filled..]).await {
            // Many servers end TLS without saying so.
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => 0,
            outcome => outcome?,
        };
        self.filled += count;
        if self.filled == self.input.len() && self.filled < HEAD_BYTES {
            self.input.resize(4 * self.filled, 0);
            self.decoded.resize(4 * self.filled, 0);
        }
        Ok(count > 0)
    }
}

/// Room enough for the head of a request, with what ureq-proto adds to it.
fn head_bytes(head: &types::request::Parts) -> usize {
    let lines = head
        .headers
        .iter()
        .map(|(name, value)| name.as_str().len() + value.len() + 4);
    let target = head
        .uri
        .path_and_query()
        .map_or(0, |path| path.as_str().len());
    lines.sum::<usize>() + target + 512
}

fn is_framing(name: &HeaderName) -> bool {
    matches!(
        name.as_str(),
        "host" | "connection" | "expect" | "transfer-encoding" | "content-length"
    )
}
