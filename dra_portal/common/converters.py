from urllib.parse import quote, unquote


class NameConverter:
    """Any text as one segment of a path. A name that Kubernetes would accept is written as it is."""

    regex = "[^/]+"

    def to_python(self, value: str) -> str:
        name = unquote(value)
        if "\0" in name:
            raise ValueError(value)  # no such route
        return name

    def to_url(self, value: str) -> str:
        return quote(value, safe="") if value.strip(".") else value.replace(".", "%2E") or "%00"
