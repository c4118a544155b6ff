"""Talking to the identity provider. Nothing is asked of it until someone signs in."""

import functools
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote

import jwt
import requests
from django.conf import settings
from django.core.exceptions import SuspiciousOperation
from mozilla_django_oidc.auth import OIDCAuthenticationBackend

from dra_portal.accounts.models import User
from dra_portal.teams.sso import identities
from dra_portal.teams.sso.identities import SignInError

_DISCOVERED = {
    "OIDC_OP_AUTHORIZATION_ENDPOINT": "authorization_endpoint",
    "OIDC_OP_TOKEN_ENDPOINT": "token_endpoint",
    "OIDC_OP_JWKS_ENDPOINT": "jwks_uri",
    "OIDC_OP_USER_ENDPOINT": "userinfo_endpoint",
}
_ALGORITHMS = [f"{family}{bits}" for family in ("RS", "PS", "ES") for bits in (256, 384, 512)]
_CLOCK_SKEW_SECONDS = 60
_DISCOVERY_SECONDS = 300


def setting(name: str, *default: Any) -> Any:
    """The library's settings, with the endpoints discovered unless they are configured."""
    if name not in _DISCOVERED:
        return getattr(settings, name, *default)
    endpoints = settings.OIDC_ENDPOINTS or _discover(settings.OIDC_ISSUER, time.monotonic() // _DISCOVERY_SECONDS)
    return endpoints.get(_DISCOVERED[name])


def _ask(method: str, url: str, **options: Any) -> Any:
    response = requests.request(method, url, timeout=settings.OIDC_TIMEOUT, verify=settings.OIDC_VERIFY_SSL, **options)
    response.raise_for_status()
    return response.json()


@functools.lru_cache(maxsize=1)
def _discover(issuer: str, period: float) -> dict[str, Any]:
    document = dict(_ask("GET", f"{issuer.rstrip('/')}/.well-known/openid-configuration"))
    if document["issuer"] != issuer:
        raise SignInError(
            f"The provider calls itself {document['issuer']}, but the portal is set up for {issuer}.", 502
        )
    if missing := [key for key in ("authorization_endpoint", "token_endpoint", "jwks_uri") if not document.get(key)]:
        raise SignInError(f"The provider's discovery document has no {missing[0]}.", 502)
    return document


@contextmanager
def failures_explained() -> Iterator[None]:
    try:
        yield
    except requests.HTTPError as error:
        raise SignInError(f"The identity provider answered {_refusal(error.response)}.", 502) from error
    except requests.exceptions.SSLError as error:
        message = "The portal does not trust the identity provider's certificate. Its admin can set SSL_CERT_FILE."
        raise SignInError(message, 502) from error
    except (requests.ConnectionError, requests.Timeout) as error:
        raise SignInError("The portal cannot reach the identity provider. Try again in a while.", 502) from error
    except (jwt.PyJWTError, SuspiciousOperation) as error:
        raise SignInError(f"The provider's ID token is not valid: {str(error).rstrip('.')}.") from error
    except (requests.RequestException, ValueError, LookupError, TypeError, AttributeError) as error:
        # The library takes the shape of each answer on trust.
        raise SignInError("The identity provider's answer is not what OpenID Connect specifies.", 502) from error


def _refusal(response: Any) -> str:
    try:
        return f"{response.status_code} ({response.json()['error'][:100]})"
    except (ValueError, LookupError, TypeError):
        return str(response.status_code)


class Backend(OIDCAuthenticationBackend):
    """The library's code flow, with the checks of issuer, audience and subject that it leaves out."""

    get_settings = staticmethod(setting)
    _required_claims: tuple[str, ...] = ("exp", "iat", "sub")

    def get_token(self, payload: dict[str, str]) -> Any:
        """The library's own names the client in both the header and the body, which Okta refuses."""
        if not settings.OIDC_TOKEN_USE_BASIC_AUTH:
            return _ask("POST", self.OIDC_OP_TOKEN_ENDPOINT, data=payload)
        # OAuth escapes both before HTTP encodes them.
        client = tuple(quote(payload.pop(name), safe="") for name in ("client_id", "client_secret"))
        return _ask("POST", self.OIDC_OP_TOKEN_ENDPOINT, data=payload, auth=client)

    def retrieve_matching_jwk(self, token: str) -> jwt.PyJWK:
        """The library's own fails on a token that names no key, which is allowed where there is only one."""
        published = _ask("GET", self.OIDC_OP_JWKS_ENDPOINT)
        header = jwt.get_unverified_header(token)
        if header.get("alg") not in _ALGORITHMS:
            raise jwt.InvalidAlgorithmError("it is not signed with an RSA or elliptic-curve key")
        for key in published["keys"]:
            fits = key.get("use", "sig") == "sig" and key.get("alg", header["alg"]) == header["alg"]
            if fits and header.get("kid") in (None, key.get("kid")):
                return jwt.PyJWK(key, header["alg"])
        raise jwt.InvalidKeyError("the provider publishes no key for it")

    def get_payload_data(self, token: str, key: jwt.PyJWK) -> dict[str, Any]:
        claims = jwt.decode(
            token,
            key,
            _ALGORITHMS,
            options={"require": list(self._required_claims)},
            audience=self.OIDC_RP_CLIENT_ID,
            issuer=settings.OIDC_ISSUER,
            leeway=_CLOCK_SKEW_SECONDS,
        )
        if claims.get("azp", self.OIDC_RP_CLIENT_ID) != self.OIDC_RP_CLIENT_ID:
            raise jwt.InvalidAudienceError("it was issued to another client")
        return claims

    def get_or_create_user(self, access_token: str, id_token: str, payload: dict[str, Any]) -> User:
        has_groups = identities.groups_claim(payload) is not None
        has_name = payload.get("preferred_username") or payload.get("email")
        lacks_address = settings.OIDC_DOMAINS and "email_verified" not in payload
        if (lacks_address or not (has_groups and has_name)) and self.OIDC_OP_USER_ENDPOINT:
            self._required_claims = ("sub",)  # user info that is signed need not expire
            more = self.get_userinfo(access_token, id_token, payload)
            if more["sub"] != payload["sub"]:
                raise SignInError("The provider's user info is about someone other than its ID token is.")
            payload = more | payload if has_groups else payload | more
        return identities.sign_in(settings.OIDC_ISSUER, payload)
