"""Stray output, and unusual ways to delimit messages."""

from harness import MODERN, Http, Stdio, encode, expect


class LogLinesOnStdout(Stdio):
    """Logs to stdout for each input; skip those lines and never answer them."""

    def handle(self, message):
        self.write(b"INFO handling a request\n\n")
        super().handle(message)

    def check(self, run):
        super().check(run)
        expect(all("method" in m for m in run.received), "the client answered a log line")


class BomAndCrLf(Stdio):
    """Starts with a byte-order mark and ends lines with CRLF."""

    version = MODERN

    def start(self):
        self.write(b"\xef\xbb\xbf")

    def send(self, message):
        self.write(encode(message) + b"\r\n")


class UnknownNotificationFirst(Stdio):
    """Sends a notification of its own invention before anything else; ignore it."""

    def start(self):
        self.send({"jsonrpc": "2.0", "method": "server.ready", "params": {}})


class _Streams(Http):
    def answer(self, http, message, reply):
        http.stream()
        for piece in self.pieces(encode(reply)):
            http.chunk(piece)
        http.chunk(b"")


class SsePrimingCommentsCrLf(_Streams):
    """An empty priming event, comments, CRLF, and no space after the colon."""

    def pieces(self, data):
        return [b"id: 0\r\ndata:\r\n\r\n", b": keep-alive\r\n\r\n", b"data:" + data + b"\r\n\r\n"]


class SseByteByByte(_Streams):
    """One byte a chunk, cutting through characters, with the JSON over several data lines."""

    args = ["call", "echo", "text=añ世"]

    def pieces(self, data):
        event = b"data: " + data.replace(b',"', b',\ndata: "') + b"\n\n"
        return [bytes([byte]) for byte in event]

    def check(self, run):
        expect(run.result()["content"][0]["text"] == "añ世", "the text changed")
