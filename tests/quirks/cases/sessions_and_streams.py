"""HTTP sessions that get lost, and event streams that end too early or too late."""

import itertools
import threading
import time

from harness import CONNECTION, MODERN, RPC_ERROR, Http, asks, error, expect


class SessionExpires(Http):
    """Forgets the session before the call and answers 404; handshake again and send the call."""

    session = 0

    def refuse(self, http):
        http.json(error(None, -32001, "Session not found"), 404)

    def answer(self, http, message, reply):
        if asks(message, "initialize"):
            self.session += 1
            http.json(reply, Mcp_Session_Id=f"s{self.session}")
        elif asks(message, "tools/call") and http.headers.get("Mcp-Session-Id") != "s2":
            self.refuse(http)
        else:
            http.json(reply)

    def check(self, run):
        expect(run.result()["content"][0]["text"] == "hi", "wrong text")


class SessionExpiresWith400(SessionExpires):
    """The same with 400, as many servers say it."""

    def refuse(self, http):
        http.json(error(None, -32000, "Bad Request: No valid session ID provided"), 400)


class ToolsOwnSessionIsGone(Http):
    """The tool ran, and its error happens to speak of a session; do not run it again."""

    status, code, text = 400, -32000, "browser session not found"

    def answer(self, http, message, reply):
        if asks(message, "tools/call"):
            return http.json(error(message["id"], self.code, self.text), self.status)
        http.json(reply, Mcp_Session_Id="s")

    def check(self, run):
        self.check_called_once(run)
        run.failed(RPC_ERROR, self.text)


class StickyCookie(Http):
    """A balancer takes its nodes in turn unless its cookie comes back; send it back."""

    def __init__(self, state):
        super().__init__(state)
        self.turn = itertools.cycle("abcdefghijklmnop")

    def cookies(self, node):
        return {"Set_Cookie": f"node={node}; Path=/; HttpOnly"}

    def post(self, http, message):
        node = http.headers.get("Cookie", "").partition("node=")[2][:1] or next(self.turn)
        if asks(message, "initialize"):
            return http.json(self.reply(message), Mcp_Session_Id=node, **self.cookies(node))
        if (session := http.headers.get("Mcp-Session-Id")) != node:
            return http.json(error(None, -32001, "Session not found"), 404 if session else 400)
        super().post(http, message)


class AnswerOutlivesItsSession(Http):
    """In a rolling restart the session is lost twice while the old replica finishes a call; take its answer."""

    losses, within = 2, 15.0

    def __init__(self, state):
        super().__init__(state)
        self.sessions, self.opened, self.running, self.lost = itertools.count(1), set(), threading.Event(), threading.Event()

    def answer(self, http, message, reply):
        if asks(message, "initialize"):
            return http.json(reply, Mcp_Session_Id=str(next(self.sessions)))
        if asks(message, "tools/call"):
            self.running.set()
            self.lost.wait(3)
            time.sleep(0.05)
        http.json(reply)

    def get(self, http):
        session = int(http.headers["Mcp-Session-Id"])
        if session > self.losses:
            return http.respond(405)
        if session in self.opened:
            http.respond(404)
            return self.lost.set() if session == self.losses else None
        self.opened.add(session)
        http.stream()
        http.chunk(b"retry: 10\n\n")
        self.running.wait(3)
        http.chunk(b"")


class StreamEndsUnanswered(Http):
    """Ends the call's stream with no response; fail at once and do not run the tool again."""

    version = MODERN

    def answer(self, http, message, reply):
        if asks(message, "tools/call"):
            http.stream()
            http.chunk(b"")
        else:
            http.json(reply)

    def check(self, run):
        run.failed(CONNECTION)
        self.check_called_once(run)


class StreamStaysOpen(Http):
    """Keeps each stream open after its response; do not wait for the end."""

    def answer(self, http, message, reply):
        http.stream()
        http.event(reply)
        self.stall()


class StreamResumes(Http):
    """Cuts the call's stream after an event id; fetch the response with Last-Event-ID."""

    version = "2025-11-25"

    def answer(self, http, message, reply):
        if not asks(message, "tools/call"):
            return http.json(reply, Mcp_Session_Id="s")
        self.held = reply
        http.stream()
        http.chunk(b"id: e1\nretry: 100\ndata:\n\n")
        http.hang_up()

    def get(self, http):
        if http.headers.get("Last-Event-ID") != "e1":
            return http.respond(405)
        http.stream()
        http.event(self.held)
        http.chunk(b"")
