from urllib.parse import quote, unquote

from django.http import Http404


class _NoSuchName(ValueError, Http404):
    """No such route to the URL resolver, and a 404 from a view that converts the name itself."""


class NameConverter:
    """Any text as one segment of a path. A name that Kubernetes would accept is written as it is."""

    regex = "[^/]+"

    def to_python(self, value: str) -> str:
        name = unquote(value)
        if "\0" in name:
            raise _NoSuchName(value)
        return name

    def to_url(self, value: str) -> str:
        return quote(value, safe="") if value.strip(".") else value.replace(".", "%2E") or "%00"
