"""Storage for the Python SDK's own authorization server. Everyone is let in, and a token lives 3 s."""

import secrets
import time
from typing import Any

from mcp.server.auth.provider import (
    AccessToken,
    AuthorizationCode,
    AuthorizationParams,
    OAuthAuthorizationServerProvider,
    RefreshToken,
    construct_redirect_uri,
)
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions
from mcp.shared.auth import OAuthClientInformationFull as Client
from mcp.shared.auth import OAuthToken

LIFETIME = 3


class Provider(OAuthAuthorizationServerProvider[AuthorizationCode, RefreshToken, AccessToken]):
    def __init__(self) -> None:
        self.known: dict[str, Any] = {}

    async def get_client(self, client_id: str) -> Client | None:
        return self.known.get(client_id)

    async def register_client(self, client_info: Client) -> None:
        self.known[client_info.client_id] = client_info

    async def authorize(self, client: Client, params: AuthorizationParams) -> str:
        code = secrets.token_hex()
        terms = params.model_dump(exclude={"state", "scopes"})
        expiry = time.time() + 60
        self.known[code] = AuthorizationCode(code=code, scopes=params.scopes or [], expires_at=expiry, client_id=client.client_id, **terms)
        return construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(self, client: Client, authorization_code: str) -> AuthorizationCode | None:
        return self.known.pop(authorization_code, None)

    async def load_refresh_token(self, client: Client, refresh_token: str) -> RefreshToken | None:
        return self.known.pop(refresh_token, None)

    async def load_access_token(self, token: str) -> AccessToken | None:
        return self.known.get(token)

    async def exchange_authorization_code(self, client: Client, authorization_code: AuthorizationCode) -> OAuthToken:
        return self.issue(authorization_code)

    async def exchange_refresh_token(self, client: Client, refresh_token: RefreshToken, scopes: list[str]) -> OAuthToken:
        return self.issue(refresh_token)

    def issue(self, grant: AuthorizationCode | RefreshToken) -> OAuthToken:
        access, refresh = secrets.token_hex(), secrets.token_hex()
        terms = grant.model_dump(include={"client_id", "scopes", "resource"})
        self.known[access] = AccessToken(token=access, expires_at=int(time.time()) + LIFETIME, **terms)
        self.known[refresh] = RefreshToken(token=refresh, **terms)
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=LIFETIME)


def settings(origin: str) -> dict[str, Any]:
    registration = ClientRegistrationOptions(enabled=True, valid_scopes=["books"], default_scopes=["books"])
    auth = AuthSettings(
        issuer_url=origin,
        resource_server_url=f"{origin}/mcp",
        client_registration_options=registration,
        required_scopes=["books"],
        validate_token_resource=True,
    )
    return {"auth_server_provider": Provider(), "auth": auth}
