"""A well-behaved MCP server that a case bends in one way, and the checks on a client's run."""

from __future__ import annotations

import json
import os
import socket
import sys
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

Json = dict[str, Any]
MODERN = "2026-07-28"
#: Exit statuses of the client.
RPC_ERROR, CONNECTION, TIMEOUT, UNAUTHORIZED = 3, 4, 5, 6


def tool(name: str, **more: Any) -> Json:
    schema = {"type": "object", "properties": {"text": {"type": "string"}}}
    return {"name": name, "inputSchema": schema, **more}


def error(request_id: Any, code: int, message: str, **more: Any) -> Json:
    return {"jsonrpc": "2.0", "id": request_id, "error": {"code": code, "message": message, **more}}


def asks(message: Json, method: str) -> bool:
    return message.get("method") == method


def encode(message: Any) -> bytes:
    return json.dumps(message, ensure_ascii=False, separators=(",", ":")).encode()


def expect(holds: bool, otherwise: str) -> None:
    if not holds:
        raise AssertionError(otherwise)


@dataclass
class Run:
    """What one run of the client did, and the messages that the server got."""

    status: int
    stdout: str
    stderr: str
    peak_mib: float
    received: list[Json]

    def sent(self, method: str) -> list[Json]:
        return [m for m in self.received if asks(m, method)]

    def result(self) -> Json:
        expect(self.status == 0, f"exit {self.status}: {self.stderr.strip()[-160:]}")
        printed: Json = json.loads(self.stdout)
        return printed

    def tool_names(self) -> list[str]:
        return [entry["name"] for entry in self.result()["tools"]]

    def failed(self, status: int, *naming: str) -> None:
        expect(self.status == status, f"exit {self.status}, not {status}: {self.stderr.strip()[-160:]}")
        for word in naming:
            expect(word.lower() in self.stderr.lower(), f"the message does not name {word!r}")


class Case:
    """What the runner finds in `cases`."""

    #: For a case that keeps a core busy, or has little time to spare. No other case runs meanwhile, and the time
    #: that other programs keep the client off a core does not count against it.
    alone = False


class Scenario(Case):
    """A case that runs the client itself, as often as it needs, in a home folder of its own."""

    def __init__(self, client: str, home: Path) -> None:
        self.client, self.home = client, home

    def check(self) -> None:
        raise NotImplementedError

    def close(self) -> None:
        pass


class Server(Case):
    """The protocol half. By default `call echo text=hi` must print "hi" and be sent once."""

    version = "2025-06-18"
    args = ["call", "echo", "text=hi"]
    #: The seconds that the client may take.
    within = 5.0

    def __init__(self, state: Path) -> None:
        self.state = state

    def record(self, message: Json) -> None:
        with open(self.state / "received.jsonl", "ab") as log:
            log.write(encode(message) + b"\n")

    def tools(self, cursor: str | None) -> Json:
        return {"tools": [tool("echo")]}

    def call(self, params: Json) -> Json:
        return {"content": [{"type": "text", "text": params["arguments"]["text"]}]}

    def result(self, method: str, params: Json) -> Json | None:
        if method == "tools/list":
            return self.tools(params.get("cursor"))
        if method == "tools/call":
            return self.call(params)
        if method == "server/discover" and self.version == MODERN:
            return {"supportedVersions": [MODERN], "capabilities": {"tools": {}}}
        if method == "initialize" and self.version != MODERN:
            info = {"name": "quirk", "version": "1"}
            return {"protocolVersion": self.version, "capabilities": {"tools": {}}, "serverInfo": info}
        return None

    def reply(self, message: Json) -> Json | None:
        if "id" not in message or "method" not in message:
            return None
        method = message["method"]
        if method == "initialize" and self.version == MODERN:
            data = {"supported": [MODERN], "requested": message["params"]["protocolVersion"]}
            return error(message["id"], -32022, "Unsupported protocol version", data=data)
        result = self.result(method, message.get("params") or {})
        if result is None:
            return error(message["id"], -32601, "Method not found")
        if self.version == MODERN:
            hints = {} if method == "tools/call" else {"ttlMs": 0, "cacheScope": "public"}
            result = {"resultType": "complete", **hints, **result}
        return {"jsonrpc": "2.0", "id": message["id"], "result": result}

    def check(self, run: Run) -> None:
        text = run.result()["content"][0]["text"]
        expect(text == "hi", f"printed {text[:60]!r}")
        self.check_called_once(run)

    def check_called_once(self, run: Run) -> None:
        calls = len(run.sent("tools/call"))
        expect(calls == 1, f"the tool was called {calls} times")


class Stdio(Server):
    """A server that the client starts as a subprocess."""

    def start(self) -> None:
        pass

    def write(self, data: bytes) -> None:
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()

    def send(self, message: Json) -> None:
        self.write(encode(message) + b"\n")

    def handle(self, message: Json) -> None:
        if reply := self.reply(message):
            self.send(reply)

    def own(self, pid: int) -> None:
        """Notes a process of this case, which the client must not leave running."""
        with open(self.state / "pids", "a") as pids:
            pids.write(f"{pid}\n")

    def serve(self) -> None:
        self.own(os.getpid())
        self.start()
        for line in sys.stdin.buffer:
            message = json.loads(line)
            self.record(message)
            self.handle(message)


class Exchange(BaseHTTPRequestHandler):
    """One HTTP request, with the ways in which a case may answer it."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    case: Http

    def respond(self, status: int, body: bytes = b"", kind: str | None = None, **headers: str) -> None:
        self.head(status, kind, Content_Length=str(len(body)), **headers)
        self.wfile.write(body)

    def json(self, message: Any, status: int = 200, **headers: str) -> None:
        self.respond(status, encode(message), "application/json", **headers)

    def head(self, status: int, kind: str | None, **headers: str) -> None:
        self.send_response(status)
        if kind:
            self.send_header("Content-Type", kind)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()

    def stream(self, **headers: str) -> None:
        self.head(200, "text/event-stream", Transfer_Encoding="chunked", **headers)

    def chunk(self, data: bytes) -> None:
        """Writes one chunk of a stream; an empty one ends it."""
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def event(self, message: Json) -> None:
        self.chunk(b"event: message\ndata: " + encode(message) + b"\n\n")

    def hang_up(self) -> None:
        self.close_connection = True
        self.connection.shutdown(socket.SHUT_RDWR)

    def do_POST(self) -> None:
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.case.record({**message, "path": self.path, "headers": headers})
        self.case.post(self, message)

    def do_GET(self) -> None:
        self.case.get(self)

    def do_DELETE(self) -> None:
        self.case.delete(self)

    def log_message(self, *_: Any) -> None:
        pass


class Listener(ThreadingHTTPServer):
    def handle_error(self, *details: Any) -> None:
        if not isinstance(sys.exception(), OSError):
            super().handle_error(*details)


class Http(Server):
    """A server on a loopback port."""

    path = "/mcp"

    def post(self, http: Exchange, message: Json) -> None:
        if reply := self.reply(message):
            self.answer(http, message, reply)
        else:
            http.respond(202)

    def answer(self, http: Exchange, message: Json, reply: Json) -> None:
        http.json(reply)

    def get(self, http: Exchange) -> None:
        http.respond(405)

    def delete(self, http: Exchange) -> None:
        http.respond(405)

    def stall(self) -> None:
        time.sleep(self.within + 5)

    def listen(self) -> Listener:
        listener = Listener(("127.0.0.1", 0), type("Bound", (Exchange,), {"case": self}))
        threading.Thread(target=listener.serve_forever, args=(0.02,), daemon=True).start()
        return listener
