"""Correct servers, which show that the harness itself is sound."""

from harness import MODERN, Http, Stdio, expect


class StdioLegacy(Stdio):
    """A correct handshake-era server."""


class StdioModern(Stdio):
    """A correct 2026-07-28 server."""

    version = MODERN


class HttpLegacy(Http):
    """A correct handshake-era server."""


class HttpModern(Http):
    """A correct 2026-07-28 server; the routing headers are sent."""

    version = MODERN

    def check(self, run):
        super().check(run)
        headers = run.sent("tools/call")[0]["headers"]
        sent = [headers.get(name) for name in ("mcp-protocol-version", "mcp-method", "mcp-name")]
        expect(sent == [MODERN, "tools/call", "echo"], f"routing headers were {sent}")
