from typing import Any

from drf_spectacular.extensions import OpenApiAuthenticationExtension
from rest_framework import authentication, exceptions
from rest_framework.permissions import SAFE_METHODS
from rest_framework.request import Request

from dra_portal.accounts import scopes, tokens
from dra_portal.accounts.models import Token, User


class BearerAuthentication(authentication.BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[User, Token] | None:
        scheme, _, secret = authentication.get_authorization_header(request).partition(b" ")
        if not scheme:
            return None
        if scheme.lower() != b"bearer":
            raise exceptions.AuthenticationFailed("Send the token as `Authorization: Bearer TOKEN`.")
        token = tokens.use_token(secret.strip())
        if token is None:
            raise exceptions.AuthenticationFailed("The token is unknown or revoked.")
        if token.expires_at and token.expired:
            raise exceptions.AuthenticationFailed(f"The token expired on {tokens.when(token.expires_at)}.")
        scopes.check(token, request)
        token.user.token = token
        return token.user, token

    def authenticate_header(self, request: Request) -> str:
        return "Bearer"


class BrowserAuthentication(authentication.SessionAuthentication):
    """Lets someone who is signed in follow links into the API. Writing takes a token, so there is no CSRF to check."""

    def authenticate(self, request: Request) -> tuple[Any, Any] | None:
        return super().authenticate(request) if request.method in SAFE_METHODS else None


class BearerScheme(OpenApiAuthenticationExtension):  # type: ignore[no-untyped-call]
    target_class = BearerAuthentication
    name = "token"

    def get_security_definition(self, auto_schema: Any) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer"}


class BrowserScheme(OpenApiAuthenticationExtension):  # type: ignore[no-untyped-call]
    """Keeps the browser's cookie out of the schema: clients use tokens."""

    target_class = BrowserAuthentication
    name: list[str] = []  # noqa: RUF012

    def get_security_requirement(self, auto_schema: Any) -> list[Any]:
        return []

    def get_security_definition(self, auto_schema: Any) -> list[Any]:
        return []
