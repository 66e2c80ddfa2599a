"""A correct resource and authorization server that a case bends in one way, and a person who signs in to them."""

from __future__ import annotations

import base64
import hashlib
import json
import os
import re
import secrets
import subprocess
import threading
from collections.abc import Callable
from http.client import HTTPConnection
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from harness import UNAUTHORIZED, Exchange, Json, Listener, Run, Scenario, expect

Form = dict[str, str]
PATIENCE = 15


class Request(Exchange):
    serve_with: Callable[[Request], None]

    def do_GET(self) -> None:
        self.body = self.rfile.read(int(self.headers.get("Content-Length") or 0)).decode()
        self.route, _, query = self.path.partition("?")
        self.query = dict(parse_qsl(query))
        self.serve_with(self)

    do_POST = do_DELETE = do_GET


class Provider(Scenario):
    """By default `login` must succeed, and a later `call` with none of its options must run as a member."""

    path, issuer_path, metadata_path = "/mcp", "", "/.well-known/oauth-protected-resource/mcp"
    #: Options for `login` alone, and for every command.
    login_options: list[str] = []
    options: list[str] = []
    env: Form = {}
    #: The first access token is dead by the time of the call.
    expires = False
    #: If set, `login` must exit 6 with these words.
    refusal: list[str] | None = None

    def __init__(self, client: str, home: Path) -> None:
        super().__init__(client, home)
        self.listeners: list[Listener] = []
        self.codes: dict[str, Form] = {}
        self.access: dict[str, Form] = {}
        self.refresh: dict[str, Form] = {}
        self.registered: Json = {}
        self.error_page: str | None = None
        self.site, self.login = self.listen(self.at_resource), self.listen(self.at_issuer)
        self.url, self.issuer = self.site + self.path, self.login + self.issuer_path

    def listen(self, serve: Callable[[Request], None]) -> str:
        listener = Listener(("127.0.0.1", 0), type("Bound", (Request,), {"serve_with": staticmethod(serve)}))
        threading.Thread(target=listener.serve_forever, args=(0.02,), daemon=True).start()
        self.listeners.append(listener)
        return f"http://127.0.0.1:{listener.server_port}"

    def close(self) -> None:
        for listener in self.listeners:
            listener.shutdown()
            listener.server_close()

    # The resource

    def resource_metadata(self) -> Json:
        return {"resource": self.site + "/mcp", "authorization_servers": [self.issuer], "scopes_supported": ["books"]}

    def challenge(self, http: Request) -> None:
        http.respond(401, WWW_Authenticate=f'Bearer resource_metadata="{self.site}{self.metadata_path}"')

    def refuses(self, http: Request, method: str | None, grant: Form | None) -> bool:
        if grant is None:
            self.challenge(http)
        return grant is None

    def at_resource(self, http: Request) -> None:
        if http.route == self.metadata_path:
            return http.json(self.resource_metadata())
        if http.route.rstrip("/") != "/mcp":
            return http.respond(404)
        message = json.loads(http.body or "{}")
        method = message.get("method")
        grant = self.access.get(http.headers.get("Authorization", "").removeprefix("Bearer "))
        if self.refuses(http, method, grant):
            return
        if "id" not in message:
            return http.respond(202 if method else 405)
        info = {"name": "quirk", "version": "1"}
        result = {
            "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": info},
            "tools/list": {"tools": [{"name": "whoami", "inputSchema": {"type": "object"}}]},
            "tools/call": {"content": [{"type": "text", "text": "guest" if grant is None else "member"}]},
        }.get(method)
        outcome = {"result": result} if result else {"error": {"code": -32601, "message": "Method not found"}}
        http.json({"jsonrpc": "2.0", "id": message["id"], **outcome})

    # The authorization server

    def issuer_metadata_path(self) -> str:
        return "/.well-known/oauth-authorization-server" + self.issuer_path

    def issuer_metadata(self) -> Json:
        return {
            "issuer": self.issuer,
            "authorization_endpoint": self.login + "/authorize",
            "token_endpoint": self.login + "/token",
            "registration_endpoint": self.login + "/register",
            "response_types_supported": ["code"],
            "grant_types_supported": ["authorization_code", "refresh_token"],
            "code_challenge_methods_supported": ["S256"],
            "token_endpoint_auth_methods_supported": ["none", "client_secret_basic", "client_secret_post"],
        }

    def at_issuer(self, http: Request) -> None:
        if http.route == self.issuer_metadata_path():
            http.json({name: value for name, value in self.issuer_metadata().items() if value is not None})
        elif http.route == "/register":
            self.registered = json.loads(http.body)
            self.register(http, self.registered)
        elif http.route == "/authorize":
            self.authorize(http, http.query)
        elif http.route == "/token":
            self.token(http, dict(parse_qsl(http.body)))
        else:
            http.respond(404)

    def register(self, http: Request, asked: Json) -> None:
        http.json({**asked, "client_id": "app"}, 201)

    def back(self, http: Request, query: Form, **params: str) -> None:
        http.respond(302, Location=query["redirect_uri"] + "?" + urlencode({"state": query["state"], **params}))

    def authorize(self, http: Request, query: Form) -> None:
        self.codes[code := secrets.token_hex(8)] = query
        self.back(http, query, code=code)

    def gives_refresh_token(self, grant: Form) -> bool:
        return True

    def token(self, http: Request, form: Form) -> None:
        if form["grant_type"] == "refresh_token":
            grant = self.refresh.pop(form["refresh_token"], None)
        elif grant := self.codes.pop(form["code"], None):
            digest = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest()).rstrip(b"=")
            if digest.decode() != grant["code_challenge"] or form["redirect_uri"] != grant["redirect_uri"]:
                grant = None
        if not grant:
            return http.json({"error": "invalid_grant"}, 400)
        tokens: dict[str, Any] = {"access_token": secrets.token_hex(8), "token_type": "Bearer", "expires_in": 3600}
        self.access[tokens["access_token"]] = grant
        if self.gives_refresh_token(grant):
            tokens["refresh_token"] = secrets.token_hex(8)
            self.refresh[tokens["refresh_token"]] = grant
        http.json(tokens)

    # The person

    def target(self) -> list[str]:
        return ["--server", self.url]

    def visit(self, url: str) -> tuple[str, str | None]:
        """A page's text, and where it redirects to."""
        parts = urlsplit(url)
        expect(parts.hostname in ("127.0.0.1", "localhost"), f"the browser was sent to {url}")
        connection = HTTPConnection("127.0.0.1", parts.port, timeout=5)
        connection.request("GET", f"{parts.path}?{parts.query}")
        with connection.getresponse() as response:
            return response.read().decode(), response.getheader("Location")

    def browse(self, url: str, client: subprocess.Popen[str]) -> None:
        page, back = self.visit(url)
        if back:
            self.visit(back)
        else:
            self.error_page = page
            client.kill()

    def run(self, *args: str) -> Run:
        env = {"PATH": os.environ["PATH"], "HOME": str(self.home), "SANSMCP_HOME": str(self.home / "state"), **self.env}
        pipes: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with subprocess.Popen([self.client, *args], env=env, cwd=self.home, text=True, **pipes) as client:
            assert client.stdout and client.stderr
            (timer := threading.Timer(PATIENCE, client.kill)).start()
            said = ""
            for line in client.stderr:
                if address := re.search(r"Sign in at (\S+)", line):
                    self.browse(address[1], client)
                else:
                    said += line
            timer.cancel()
            printed = client.stdout.read().strip()
        expect(not self.error_page, f"the provider showed: {self.error_page}")
        expect(client.returncode >= 0, f"{args[0]} was still waiting after {PATIENCE} s")
        return Run(client.returncode, printed, said, peak_mib=0, received=[])

    def sign_in(self, *more: str) -> Run:
        return self.run("login", "--no-browser", *self.login_options, *more, *self.options, *self.target())

    def call(self) -> Run:
        return self.run("call", "whoami", *self.options, *self.target())

    def check(self) -> None:
        login = self.sign_in()
        if self.refusal is not None:
            return login.failed(UNAUTHORIZED, *self.refusal)
        expect(login.status == 0, f"login: exit {login.status}: {login.stderr}")
        if self.expires:
            self.access.clear()
        self.check_member()

    def check_member(self) -> None:
        call = self.call()
        expect(call.stdout == "member", f"call: exit {call.status}: {call.stdout} {call.stderr}")


class Preregistered(Provider):
    """The issuer registers nobody."""

    login_options = ["--client-id", "app"]

    def issuer_metadata(self) -> Json:
        return {**super().issuer_metadata(), "registration_endpoint": None}
