"""Servers that make it hard to find their era, revision or transport."""

import json
import os
import queue
import sys
import time

from harness import CONNECTION, MODERN, Http, Stdio, asks, error, expect


class ProbeGetsOddCode(Stdio):
    """Refuses the probe with -32602; fall back."""

    def reply(self, message):
        if asks(message, "server/discover"):
            return error(message["id"], -32602, "Invalid request parameters")
        return super().reply(message)


class ProbeKillsServer(Stdio):
    """Exits on the probe, as rmcp 0.8 does; start it again and skip the probe."""

    def handle(self, message):
        if asks(message, "server/discover"):
            sys.exit(1)
        super().handle(message)


class ProbeWedgesServer(Stdio):
    """Says nothing and exits on the next line, as Python mcp up to 1.9.3 does; connect within 3 s."""

    within = 3.0
    alone = True

    def handle(self, message):
        if asks(message, "server/discover"):
            sys.stdin.buffer.readline()
            sys.exit(1)
        super().handle(message)


class ProbeIgnored(Stdio):
    """Never answers the probe but stays up; fall back within 7 s."""

    within = 7.0

    def handle(self, message):
        if not asks(message, "server/discover"):
            super().handle(message)


class SlowModernStart(Stdio):
    """Starts after the client gave up on the probe, and refuses `initialize`; end up modern."""

    version, within = MODERN, 16.0

    def start(self):
        time.sleep(11)


class SlowDualEraStart(Stdio):
    """Starts late, answers both, and keeps the era of `initialize`; follow that answer."""

    version, within = MODERN, 16.0

    def start(self):
        time.sleep(11)

    def reply(self, message):
        if asks(message, "initialize"):
            self.version = "2025-11-25"
        meta = (message.get("params") or {}).get("_meta") or {}
        if self.version != MODERN and "io.modelcontextprotocol/protocolVersion" in meta:
            return error(message["id"], -32600, "This connection is in the handshake era")
        return super().reply(message)


class BridgeStartsSlowly(Stdio):
    """Finds two probes waiting when it has started, which breaks it for good, as supergateway 4; start it afresh."""

    within = 15.0

    def serve(self):
        self.own(os.getpid())
        time.sleep(2)
        broken = False
        while lines := os.read(0, 1 << 16).splitlines():
            messages = [json.loads(line) for line in lines]
            broken |= sum(asks(message, "server/discover") for message in messages) > 1
            for message in messages:
                self.record(message)
                if not broken:
                    self.handle(message)
                elif "id" in message:
                    self.send(error(message["id"], -32000, "transport already started"))


class DiscoverListsOnlyLegacy(Stdio):
    """Answers the probe with handshake-era versions only; do the handshake."""

    def result(self, method, params):
        if method == "server/discover":
            listed = {"supportedVersions": [self.version], "capabilities": {"tools": {}}}
            return {"resultType": "complete", "ttlMs": 0, "cacheScope": "public", **listed}
        return super().result(method, params)

    def check(self, run):
        super().check(run)
        expect(bool(run.sent("initialize")), "no handshake")


class NoCommonVersion(Stdio):
    """Speaks only a future revision; fail and name it."""

    def reply(self, message):
        data = {"supported": ["2031-01-01"], "requested": MODERN}
        return error(message.get("id"), -32022, "Unsupported protocol version", data=data)

    def check(self, run):
        run.failed(CONNECTION, "2031-01-01")


class PingDuringHandshake(Stdio):
    """Pings, and waits for the answer, before it answers `initialize`; answer it."""

    def handle(self, message):
        if asks(message, "initialize"):
            self.held = message
            self.send({"jsonrpc": "2.0", "id": "p", "method": "ping"})
        elif message.get("id") == "p" and "result" in message:
            super().handle(self.held)
        else:
            super().handle(message)


class OlderFormCapability(Stdio):
    """A 2025-06-18 server that refuses members of `elicitation` which its revision lacks."""

    args = ["call", "echo", "text=hi", "--mode", "2025-06-18", "--answer", "a=b"]

    def reply(self, message):
        if asks(message, "initialize") and message["params"]["capabilities"].get("elicitation"):
            return error(message["id"], -32603, f"unrecognized field in {json.dumps(message['params']['capabilities'])}")
        return super().reply(message)


class Probe400WithSession(Http):
    """Refuses the probe with a foreign id and a session header; fall back without that session."""

    def post(self, http, message):
        if asks(message, "server/discover"):
            http.json(error("server-error", -32600, "Missing session ID"), 400, Mcp_Session_Id="dead")
        elif http.headers.get("Mcp-Session-Id") == "dead":
            http.respond(404)
        else:
            super().post(http, message)


class Probe500(Http):
    """Answers any unknown method with 500; try the handshake once."""

    def post(self, http, message):
        if asks(message, "server/discover"):
            http.respond(500, b"Internal Server Error", "text/plain")
        else:
            super().post(http, message)


class ProbeGetsEmptyStream(Http):
    """Answers the probe with an event stream that ends empty; try the handshake."""

    def post(self, http, message):
        if asks(message, "server/discover"):
            http.stream()
            http.chunk(b"")
        else:
            super().post(http, message)


class ProbeNeedsACapability(Http):
    """Refuses the probe with an error that only a modern server has; report it, and do not fall back."""

    version = MODERN

    def post(self, http, message):
        if asks(message, "initialize"):
            return http.json(self.reply(message), 400)
        data = {"requiredCapabilities": {"sampling": {}}}
        http.json(error(message["id"], -32021, "this server needs sampling", data=data), 400)

    def check(self, run):
        expect(run.status != 0 and "needs sampling" in run.stderr, f"exit {run.status}: {run.stderr[-160:]}")
        expect(not run.sent("initialize"), "it fell back")


class RefusesANewerVersion(Http):
    """Answers `initialize` with 400 instead of a counter-offer; offer the older revisions."""

    def post(self, http, message):
        offers = http.headers.get("Mcp-Protocol-Version"), (message.get("params") or {}).get("protocolVersion")
        if any(offer and offer > self.version for offer in offers):
            return http.respond(400, b"Unsupported protocol version", "text/plain")
        super().post(http, message)


class ColdStart(Http):
    """Speaks both eras and takes 7 s to wake; over HTTP, silence says nothing about the era."""

    version, args, within, awake = MODERN, ["info"], 15.0, None

    def post(self, http, message):
        self.awake = self.awake or time.monotonic() + 7
        time.sleep(max(0, self.awake - time.monotonic()))
        if asks(message, "initialize"):
            info = {"protocolVersion": "2025-11-25", "capabilities": {}, "serverInfo": {"name": "quirk", "version": "1"}}
            return http.json({"jsonrpc": "2.0", "id": message["id"], "result": info})
        super().post(http, message)

    def check(self, run):
        expect(run.result()["protocolVersion"] == MODERN, "it was taken for a legacy server")


class OnlyOldSse(Http):
    """Speaks only the 2024-11-05 HTTP+SSE transport; find that out from the URL alone."""

    version, path = "2024-11-05", "/sse"

    def endpoint(self):
        return "/messages/?session_id=1"

    def get(self, http):
        self.outbox = outbox = queue.Queue()
        http.stream()
        http.chunk(f"event: endpoint\ndata: {self.endpoint()}\n\n".encode())
        while True:
            http.event(outbox.get())

    def post(self, http, message):
        if not http.path.startswith("/messages/"):
            return http.respond(405)
        http.respond(202, b"Accepted")
        if reply := self.reply(message):
            self.outbox.put(reply)
