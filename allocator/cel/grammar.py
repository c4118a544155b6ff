"""celpy's grammar, adjusted to the syntax that Kubernetes accepts."""

from importlib.util import find_spec
from pathlib import Path

# The stock string patterns backtrack exponentially; these are unambiguous. Numbers lose their sign, so that a lexer
# without context can read `a -1`, and that lexer in turn refuses `a inb`.
_CHANGES = r"""
%extend member: member_maybe | member_maybe_index
member_maybe: member "." "?" IDENT
member_maybe_index: member "[" "?" expr "]"

%override list_lit: "[" (element ("," element)*)? ","? "]"
%override map_lit: "{" (pair ("," pair)*)? ","? "}"
element: "?"? expr
pair: "?"? expr ":" expr

%override INT_LIT.1: /0x[0-9a-fA-F]+|[0-9]+/
%override UINT_LIT.2: /(?:0x[0-9a-fA-F]+|[0-9]+)[uU]/
%override FLOAT_LIT.3: /[0-9]*\.[0-9]+(?:[eE][+-]?[0-9]+)?|[0-9]+[eE][+-]?[0-9]+/
%override BOOL_LIT.1: /(?:true|false)(?![_a-zA-Z0-9])/
%override NULL_LIT.1: /null(?![_a-zA-Z0-9])/
%override STRING_LIT.1: /[rR]"[^"\n\r]*"|[rR]'[^'\n\r]*'|"(?:[^"\\\n\r]|\\.)*"|'(?:[^'\\\n\r]|\\.)*'/
%override MLSTRING_LIT.2: /[rR]"{3}[\s\S]*?"{3}|[rR]'{3}[\s\S]*?'{3}/
    | /"{3}(?:[^\\]|\\.)*?"{3}|'{3}(?:[^\\]|\\.)*?'{3}/
%override BYTES_LIT.3: /[bB]/ (MLSTRING_LIT | STRING_LIT)
"""


def grammar() -> str:
    """The grammar's text. celpy is located but not imported, which would be slow."""
    spec = find_spec("celpy")
    if not spec or not spec.origin:
        raise ModuleNotFoundError("selectors need the package cel-python", name="celpy")
    return Path(spec.origin).with_name("cel.lark").read_text(encoding="utf-8") + _CHANGES
