"""Signing in. docs/access.md lists the variables."""

import os
from datetime import timedelta

from django.core.exceptions import ImproperlyConfigured

from dra_portal import environment


def _one_of(name: str, default: str, other: str) -> str:
    value = os.environ.get(name) or default
    if value not in (default, other):
        raise ImproperlyConfigured(f"{name} must be {default} or {other}, not {value!r}.")
    return value


def _names(name: str) -> list[str]:
    """Separated by commas. LDAP names have commas of their own, so those are separated by semicolons."""
    text = os.environ.get(name, "")
    is_ldap = ";" in text or all("=" in each for each in text.split(","))
    return [each.strip() for each in text.split(";" if is_ldap else ",") if each.strip()]


def _together(*names: str, needed: bool = False) -> None:
    missing = [name for name in names if not os.environ.get(name)]
    if missing and (needed or len(missing) < len(names)):
        raise ImproperlyConfigured(f"Single sign-on also needs {' and '.join(missing)}.")


def _endpoints() -> dict[str, str]:
    """Under their names in a discovery document. Empty when they are to be discovered."""
    keys = {
        "DRA_PORTAL_OIDC_AUTHORIZATION_URL": "authorization_endpoint",
        "DRA_PORTAL_OIDC_TOKEN_URL": "token_endpoint",
        "DRA_PORTAL_OIDC_JWKS_URL": "jwks_uri",
        "DRA_PORTAL_OIDC_USERINFO_URL": "userinfo_endpoint",
    }
    found = {key: url for name, key in keys.items() if (url := environment.url(name, "https", "http"))}
    _together(*list(keys)[:3], needed=bool(found))
    return found


AUTH_USER_MODEL = "accounts.User"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator", "OPTIONS": {"min_length": 12}},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]
LOGIN_URL = LOGOUT_REDIRECT_URL = "sign-in"
LOGIN_REDIRECT_URL = "clusters"

SESSION_BACKEND = "django.contrib.auth.backends.ModelBackend"  # it ends the session of a deactivated user
AUTHENTICATION_BACKENDS = ["axes.backends.AxesStandaloneBackend", SESSION_BACKEND]
ACCESS_APPS = ["axes"]
ACCESS_MIDDLEWARE = ["dra_portal.accounts.authentication.UploadStateMiddleware", "axes.middleware.AxesMiddleware"]

AXES_FAILURE_LIMIT = environment.positive_number("DRA_PORTAL_SIGN_IN_FAILURES", 5)
AXES_COOLOFF_TIME = timedelta(minutes=environment.positive_number("DRA_PORTAL_LOCK_MINUTES", 15))
# A stranger locks a name only for their own address, and cannot prolong the lock.
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_RESET_COOL_OFF_ON_FAILURE_DURING_LOCKOUT = False
AXES_RESET_ON_SUCCESS = True
AXES_USERNAME_FORM_FIELD = "username"
AXES_USERNAME_CALLABLE = "dra_portal.accounts.sign_in.attempt_key"
AXES_CLIENT_IP_CALLABLE = "dra_portal.accounts.sign_in.address"
AXES_LOCKOUT_CALLABLE = "dra_portal.accounts.sign_in.locked_out"
AXES_DISABLE_ACCESS_LOG = True
AXES_ENABLE_ADMIN = AXES_VERBOSE = False

_together("DRA_PORTAL_OIDC_ISSUER", "DRA_PORTAL_OIDC_CLIENT_ID", "DRA_PORTAL_OIDC_CLIENT_SECRET")
OIDC_ISSUER = environment.url("DRA_PORTAL_OIDC_ISSUER", "https", "http")
OIDC_ENDPOINTS = _endpoints()
OIDC_RP_CLIENT_ID = os.environ.get("DRA_PORTAL_OIDC_CLIENT_ID", "")
OIDC_RP_CLIENT_SECRET = os.environ.get("DRA_PORTAL_OIDC_CLIENT_SECRET", "")
OIDC_TOKEN_USE_BASIC_AUTH = _one_of("DRA_PORTAL_OIDC_CLIENT_AUTH", "basic", "post") == "basic"
OIDC_RP_SCOPES = " ".join(
    dict.fromkeys(["openid", *(os.environ.get("DRA_PORTAL_OIDC_SCOPES") or "profile email").split()])
)
OIDC_GROUPS_CLAIM = os.environ.get("DRA_PORTAL_OIDC_GROUPS_CLAIM") or "groups"
OIDC_ADMIN_GROUPS = _names("DRA_PORTAL_OIDC_ADMIN_GROUPS")
OIDC_EDITOR_GROUPS = _names("DRA_PORTAL_OIDC_EDITOR_GROUPS")
OIDC_DOMAINS = [each.lower() for each in _names("DRA_PORTAL_OIDC_DOMAINS")]
OIDC_VERIFY_SSL = os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("SSL_CERT_FILE") or True
OIDC_SESSION_HOURS = environment.positive_number("DRA_PORTAL_OIDC_SESSION_HOURS", 12)
OIDC_AUTHENTICATION_CALLBACK_URL = "sso-callback"
OIDC_RP_SIGN_ALGO = "RS256"  # makes the library ask for a published key; `sso.provider` lists the algorithms
OIDC_USE_PKCE = True
OIDC_TIMEOUT = 10

PASSWORD_SIGN_IN = _one_of("DRA_PORTAL_PASSWORD_SIGN_IN", "on", "off") == "on"
if not (PASSWORD_SIGN_IN or OIDC_ISSUER):
    raise ImproperlyConfigured("With DRA_PORTAL_PASSWORD_SIGN_IN off, nobody can sign in: set DRA_PORTAL_OIDC_ISSUER.")
