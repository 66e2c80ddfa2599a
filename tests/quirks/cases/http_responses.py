"""Statuses, redirects and encodings, from servers and the gateways before them."""

import gzip

from harness import CONNECTION, RPC_ERROR, UNAUTHORIZED, Http, asks, encode, error, expect


class NotificationGets200(Http):
    """Answers a notification with `200 null`, and GET with 404; go on."""

    def post(self, http, message):
        if "id" in message:
            super().post(http, message)
        else:
            http.json(None)

    def get(self, http):
        http.respond(404, b"<h1>Not Found</h1>", "text/html")


class RedirectsToSlash(Http):
    """Redirects /mcp to /mcp/ with 307; follow it."""

    status = 307

    def post(self, http, message):
        if http.path == "/mcp":
            http.respond(self.status, Location="/mcp/")
        else:
            super().post(http, message)

    def check_called_once(self, run):
        calls = [m for m in run.sent("tools/call") if m["path"] == "/mcp/"]
        expect(len(calls) == 1, f"the tool was called {len(calls)} times")


class RedirectsElsewhere(Http):
    """Redirects to another origin; refuse, so that no header goes there."""

    args = ["call", "echo", "text=hi", "--header", "X-Api-Key: example"]

    def post(self, http, message):
        if http.path == "/mcp":
            http.respond(307, Location=f"http://127.0.0.1:{self.listen().server_port}/other")
        else:
            super().post(http, message)

    def check(self, run):
        expect(all(m["path"] == "/mcp" for m in run.received), "the request went to the other origin")
        run.failed(CONNECTION, "redirect")


class Unauthorized(Http):
    """Wants a token; say so, and take it for no sign of an older server."""

    def post(self, http, message):
        http.respond(401, WWW_Authenticate='Bearer realm="mcp"')

    def check(self, run):
        run.failed(UNAUTHORIZED)
        expect(not run.sent("initialize"), "fell back after 401")


class GatewayErrorPage(Http):
    """A proxy answers the call with an HTML 502; name the status and do not run the tool again."""

    def answer(self, http, message, reply):
        if asks(message, "tools/call"):
            http.respond(502, b"<html>Bad Gateway</html>", "text/html")
        else:
            http.json(reply)

    def check(self, run):
        run.failed(CONNECTION, "502")
        self.check_called_once(run)


class ErrorRepeatsAHeadersValue(Http):
    """An error's data holds the value of a configured header; masking it must not cost the error."""

    args = ["call", "echo", "text=hi", "--header", "X-Account: 123456"]

    def answer(self, http, message, reply):
        if asks(message, "tools/call"):
            return http.json(error(message["id"], -32602, "account is closed", data={"account": 123456}), 400)
        http.json(reply)

    def check(self, run):
        run.failed(RPC_ERROR, "account is closed")


class CompressesUnlessRuledOut(Http):
    """Compresses unless Accept-Encoding forbids it, as HTTP allows."""

    def answer(self, http, message, reply):
        if "gzip" in http.headers.get("Accept-Encoding", "gzip"):
            return http.respond(200, gzip.compress(encode(reply)), "application/json", Content_Encoding="gzip")
        http.json(reply)


class CompressesAnyway(Http):
    """Compresses the list of tools whatever was asked; decode it."""

    def answer(self, http, message, reply):
        if asks(message, "tools/list"):
            return http.respond(200, gzip.compress(encode(reply)), "application/json", Content_Encoding="gzip")
        http.json(reply)
