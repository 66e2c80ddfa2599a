"""Identity providers and gateways, as their users report them."""

import json
import shlex
import socket

from harness import UNAUTHORIZED, expect
from provider import Preregistered, Provider


class Plain(Provider):
    """A correct server whose first token has expired."""

    expires = True


class PlainPreregistered(Preregistered):
    """The same with a client that is registered beforehand."""

    expires = True


class OnlyCallsNeedAToken(Provider):
    """Anyone may connect and list, as at Google; `login` signs in from the published metadata."""

    def refuses(self, http, method, grant):
        return method == "tools/call" and super().refuses(http, method, grant)


class IssuerListedWithSlash(Preregistered):
    """The resource lists the issuer's bare origin with a final slash and its metadata has none, as at Google; go on."""

    def resource_metadata(self):
        return {**super().resource_metadata(), "authorization_servers": [self.issuer + "/"]}


class _Entra(Preregistered):
    issuer_path = "/organizations/v2.0"

    def issuer_metadata_path(self):
        return self.issuer_path + "/.well-known/openid-configuration"


class _NeedsOption(Provider):
    """Refused by default, with the name of the option; with the option it works, refresh included."""

    def way_out(self):
        raise NotImplementedError

    def check(self):
        self.sign_in().failed(UNAUTHORIZED, self.way_out()[0])
        login = self.sign_in(*self.way_out())
        expect(login.status == 0, f"login: exit {login.status}: {login.stderr}")
        self.access.clear()
        self.check_member()


class PkceNotDeclared(_NeedsOption, _Entra):
    """Does PKCE and does not say so, as Entra ID and Cognito."""

    def issuer_metadata(self):
        return {**super().issuer_metadata(), "code_challenge_methods_supported": None}

    def way_out(self):
        return ["--assume-pkce"]


class IssuerIsATemplate(_NeedsOption, _Entra):
    """Its metadata has a placeholder for the tenant, as Entra ID's multi-tenant endpoints."""

    def issuer_metadata(self):
        return {**super().issuer_metadata(), "issuer": self.login + "/{tenantid}/v2.0"}

    def way_out(self):
        return ["--accept-issuer", self.login + "/{tenantid}/v2.0"]


class ResourceParameterRefused(_NeedsOption, _Entra):
    """Refuses the `resource` parameter everywhere."""

    refused = {"error": "invalid_request", "error_description": "The 'resource' request parameter is not supported."}

    def authorize(self, http, query):
        self.back(http, query, **self.refused) if "resource" in query else super().authorize(http, query)

    def token(self, http, form):
        http.json(self.refused, 400) if "resource" in form else super().token(http, form)

    def way_out(self):
        return ["--no-resource"]


class NoRegistrationNoClientId(_NeedsOption, Preregistered):
    """Registers nobody, as Slack and GitHub."""

    login_options = []

    def way_out(self):
        return ["--client-id", "app"]


class RefreshNeedsAccessType(Preregistered):
    """Gives a refresh token only for access_type=offline, as Google."""

    login_options, expires = ["--client-id", "app", "--auth-param", "access_type=offline"], True

    def gives_refresh_token(self, grant):
        return grant.get("access_type") == "offline"


class OnlyLocalhostRedirect(Preregistered):
    """Knows one redirect URI, by the name localhost, as Salesforce and Slack."""

    def __init__(self, *args):
        super().__init__(*args)
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.uri = f"http://localhost:{free.getsockname()[1]}/oauth/done"
        self.login_options = ["--client-id", "app", "--redirect-uri", self.uri]

    def authorize(self, http, query):
        if query["redirect_uri"] != self.uri:
            return http.respond(400, f"{query['redirect_uri']} is not registered".encode())
        super().authorize(http, query)


class BrowserOnAnotherMachine(Provider):
    """Over SSH the redirect never arrives; with --no-browser, take its address from stdin."""

    def browse(self, url, client):
        print(self.visit(url)[1], file=client.stdin, flush=True)


class RefreshNeedsScope(Preregistered):
    """Refuses a refresh without `scope`, as Entra ID can; try the other way."""

    expires = True

    def token(self, http, form):
        if form["grant_type"] == "refresh_token" and "scope" not in form:
            return http.json({"error": "invalid_request", "error_description": "the app asks for itself"}, 400)
        super().token(http, form)


class RefreshWithoutScopeIsUseless(Preregistered):
    """Takes a refresh without `scope`, and gives a token that the server refuses; try the other way before a person."""

    expires = True

    def token(self, http, form):
        if form["grant_type"] == "refresh_token" and "scope" not in form:
            return http.json({"access_token": "for-another-scope", "token_type": "Bearer", "expires_in": 3600})
        super().token(http, form)


class RefreshRefusesScope(Preregistered):
    """Refuses a refresh with `scope`, as Salesforce."""

    expires = True

    def token(self, http, form):
        if form["grant_type"] == "refresh_token" and "scope" in form:
            return http.json({"error": "invalid_request", "error_description": "no scope is taken here"}, 400)
        super().token(http, form)


class ListsBasicTakesOnlyPost(Provider):
    """Lists two ways to send the secret and reads only one; try the other after invalid_client."""

    expires = True

    def issuer_metadata(self):
        methods = ["client_secret_post", "client_secret_basic"]
        return {**super().issuer_metadata(), "token_endpoint_auth_methods_supported": methods}

    def register(self, http, asked):
        http.json({**asked, "client_id": "app", "client_secret": "sesame"}, 201)

    def token(self, http, form):
        if form.get("client_secret") != "sesame":
            return http.json({"error": "invalid_client"}, 401)
        super().token(http, form)


class EndpointsRedirect(Provider):
    """The registration and token endpoints answer 307 within their origin; post there."""

    status = 307

    def issuer_metadata(self):
        moved = {"registration_endpoint": self.login + "/old/register", "token_endpoint": self.login + "/old/token"}
        return {**super().issuer_metadata(), **moved}

    def at_issuer(self, http):
        if http.route.startswith("/old/"):
            return http.respond(self.status, Location=http.route.removeprefix("/old"))
        super().at_issuer(http)


class GatewayHeaderOnEveryRequest(Provider):
    """Resource and issuer share an origin, behind a gateway that wants the configured header; send it there."""

    options = ["--header", "X-Gate-Key: example"]

    def __init__(self, *args):
        super().__init__(*args)
        self.issuer = self.login = self.site

    def at_resource(self, http):
        if http.route != "/authorize" and http.headers.get("X-Gate-Key") != "example":
            return http.respond(403, b"<h1>Forbidden</h1>", "text/html")
        is_resource = http.route in ("/mcp", self.metadata_path)
        (super().at_resource if is_resource else self.at_issuer)(http)


class ToolNeedsWiderScope(Provider):
    """A call wants another scope; the `sansmcp login` line that the failure prints must get it."""

    def refuses(self, http, method, grant):
        if grant and method == "tools/call" and "write" not in grant.get("scope", "").split():
            http.respond(403, WWW_Authenticate='Bearer error="insufficient_scope", scope="write"')
            return True
        return super().refuses(http, method, grant)

    def check(self):
        self.sign_in()
        (refused := self.call()).failed(UNAUTHORIZED, "sansmcp login")
        advice = refused.stderr.partition("sansmcp login")[2].splitlines()[0]
        self.run("login", "--no-browser", *shlex.split(advice))
        self.check_member()


class ClientIdInConfigFile(Preregistered):
    """The host's config file has the client's id; use it."""

    login_options = []

    def config(self):
        server = {"type": "http", "url": self.url, "oauth": {"clientId": "app"}}
        return "mcp.json", json.dumps({"mcpServers": {"books": server}})

    def target(self):
        name, text = self.config()
        (self.home / name).write_text(text)
        return ["--server", "books", "--config", name]
