"""Where the portal keeps its state, and the variables that configure it."""

import ipaddress
import os
import secrets
from pathlib import Path

from django.core.exceptions import ImproperlyConfigured
from filelock import FileLock

PACKAGE = Path(__file__).resolve().parent
IN_CHECKOUT = not (PACKAGE / "templates").is_dir()
ASSETS = PACKAGE.parent if IN_CHECKOUT else PACKAGE  # the wheel carries templates/ and static/ inside the package


def prepare_home() -> Path:
    default = PACKAGE.parent / ".home" if IN_CHECKOUT else "~/.dra-portal"
    home = Path(os.environ.get("DRA_PORTAL_HOME") or default).expanduser().resolve()
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        (home / "broker").mkdir(mode=0o700, exist_ok=True)
    except OSError as error:
        raise ImproperlyConfigured(f"DRA_PORTAL_HOME: cannot use {home}: {error.strerror}.") from None
    return home


def private_file(path: Path) -> Path:
    if not path.exists():
        path.touch(mode=0o600)
    return path


def secret_key(home: Path) -> str:
    if key := os.environ.get("DRA_PORTAL_SECRET_KEY"):
        return key
    with FileLock(home / "secret-key.lock"):
        path = private_file(home / "secret-key")
        if not path.stat().st_size:
            path.write_text(secrets.token_urlsafe(48))
        return path.read_text().strip()


def positive_number(name: str, default: int) -> int:
    text = os.environ.get(name) or str(default)
    if not text.isdecimal() or int(text) < 1:
        raise ImproperlyConfigured(f"{name} must be a whole number above zero, not {text!r}.")
    return int(text)


def choice(name: str, *allowed: str) -> str:
    text = os.environ.get(name, "")
    if text and text not in allowed:
        raise ImproperlyConfigured(f"{name} must be {' or '.join(allowed)}, not {text!r}.")
    return text


def address_or_any(name: str) -> str:
    text = os.environ.get(name, "")
    try:
        return text if text in ("", "*") else str(ipaddress.ip_address(text))
    except ValueError:
        raise ImproperlyConfigured(f"{name} must be one IP address, or * for any, not {text!r}.") from None


def url(name: str, *schemes: str) -> str:
    """The address in a variable, or "". The error leaves the value out, since it may hold a password."""
    text = os.environ.get(name, "")
    prefixes = tuple(f"{scheme}://" for scheme in schemes)
    if text and not text.startswith(prefixes):
        raise ImproperlyConfigured(f"{name} must start with {' or '.join(prefixes)}.")
    return text
