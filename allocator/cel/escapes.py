"""String literals, read and written."""

import re

from allocator.cel.errors import CompileError

_CONTROLS = dict(zip("abfnrtv", "\a\b\f\n\r\t\v", strict=True))
_ESCAPED = {control: "\\" + letter for letter, control in _CONTROLS.items()} | {"\\": "\\\\"}
_PIECE = re.compile(
    r"""([^\\]+)|\\(?:([abfnrtv\\?"'`])|([0-3][0-7]{2})|[xX]([0-9a-fA-F]{2})|(u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8})|.?)"""
)


def unquote(token: str, offset: int) -> str | bytes:
    """The value of a string or bytes literal that starts at `offset`."""
    quoted = token.lstrip("bBrR")
    prefix = token[: -len(quoted)].lower()
    quotes = 3 if quoted[:3] in ('"""', "'''") else 1
    body = re.sub(r"\r\n?", "\n", quoted[quotes:-quotes])
    binary = "b" in prefix
    if "r" in prefix:
        data = body.encode()
    else:
        data = b"".join(_decode(piece, binary, offset + len(prefix) + quotes) for piece in _PIECE.finditer(body))
    return data if binary else data.decode()


def _decode(piece: re.Match[str], binary: bool, offset: int) -> bytes:
    plain, letter, octal, byte, point = piece.groups()
    if plain or letter:
        return (plain or _CONTROLS.get(letter, letter)).encode()
    if octal or byte:
        code = int(octal, 8) if octal else int(byte, 16)
        return bytes([code]) if binary else chr(code).encode()
    if point and not binary and (code := int(point[1:], 16)) < 0x110000 and not 0xD800 <= code < 0xE000:
        return chr(code).encode()
    raise CompileError(
        f'{piece[0]} is not a valid escape; double the backslash, or write a raw string such as r"\\d+"',
        offset + piece.start(),
    )


def quote(text: str, mark: str = '"', strict: bool = True) -> str:
    """A string literal. `strict` also escapes whatever cannot be printed."""

    def escape(char: str) -> str:
        if char == mark:
            return "\\" + char
        if char in _ESCAPED or char.isprintable() or not strict:
            return _ESCAPED.get(char, char)
        code = ord(char)
        return f"\\x{code:02x}" if code < 0x80 else f"\\u{code:04x}" if code < 0x10000 else f"\\U{code:08x}"

    return mark + "".join(map(escape, text)) + mark
