"""Why the API server would refuse a selector as too complex, and the same selector in a form that it accepts."""

from collections.abc import Callable
from dataclasses import dataclass

from allocator.cel.errors import CompileError
from allocator.cel.estimate import estimate
from allocator.cel.runtime import STEP_BUDGET
from allocator.cel.syntax import Node
from allocator.cel.types import BOOL, MAP, QUANTITY, SEMVER

# Gives the checked tree of a selector with its constants folded, or raises CompileError.
Compiler = Callable[[str], Node]
_MOST_EDITS = 8
_LONGEST_REWRITTEN = 2000


@dataclass(frozen=True)
class Overrun:
    """Why a selector costs too much. `cause` ends a sentence. `rewrite` is a cheaper selector that means the same."""

    cause: str
    rewrite: str | None


def overrun(text: str, compiler: Compiler) -> Overrun | None:
    """None if the server's estimate is within its limit."""
    tree = compiler(text)
    cost = estimate(tree)
    if cost.most <= STEP_BUDGET:
        return None
    if cost.culprit is None:
        return Overrun(f"its worst case is {cost.most:,.0f} steps, and the limit is {STEP_BUDGET:,}", None)
    return Overrun(
        f"it cannot bound the size of {_described(text, tree, cost.culprit)}", _rewritten(text, tree, compiler)
    )


def _described(text: str, tree: Node, culprit: Node) -> str:
    def quoted(node: Node) -> str:
        return f"`{' '.join(text[slice(*node.span)].split())}`"

    for loop in tree.walk():
        if any(variable.slot == culprit.slot for variable in loop.variables):
            return f"{quoted(culprit)}, an item of {quoted(loop.args[0])}"
    if culprit.is_call("isSorted", "min", "max", "indexOf", "lastIndexOf", "join"):
        return f"the items in {quoted(culprit)}"
    return quoted(culprit)


def _rewritten(text: str, tree: Node, compiler: Compiler) -> str | None:
    if len(text) > _LONGEST_REWRITTEN:
        return None
    try:
        for _ in range(_MOST_EDITS):
            culprit = estimate(tree).culprit
            edited = culprit and _edit(text, _ancestry(tree, culprit), compiler)
            if not edited:
                break
            text, tree = edited, compiler(edited)
    except CompileError:
        return None
    return text if estimate(tree).most <= STEP_BUDGET else None


def _ancestry(tree: Node, node: Node) -> list[Node]:
    """The node and those around it, innermost first."""
    parents = {arg: parent for parent in tree.walk() for arg in parent.args}
    chain = [node]
    while chain[-1] in parents:
        chain.append(parents[chain[-1]])
    return chain


def _edit(text: str, chain: list[Node], compiler: Compiler) -> str | None:
    """The text without the need to know the size of the first node of `chain`."""

    def source(node: Node) -> str:
        return text[slice(*node.outer)]

    def swapped(node: Node, new: str, within: tuple[int, int] = (0, len(text))) -> str:
        return text[within[0] : node.span[0]] + new + text[node.span[1] : within[1]]

    culprit = chain[0]
    if chain[1:] and chain[1].is_call("!=") and {arg.type for arg in chain[1].args} in ({QUANTITY}, {SEMVER}):
        return swapped(chain[1], "{}.compareTo({}) != 0".format(*map(source, chain[1].args)))
    if not culprit.is_call("orValue", "value"):
        return None
    option = culprit.args[0]
    if not (option.kind == "maybe" or option.is_call("[?]")) or option.args[0].type.name != MAP.name:
        return None
    owner = source(option.args[0])
    if option.kind == "maybe":
        read, test = f"{owner}.{option.name}", f"has({owner}.{option.name})"
    else:
        read, test = f"{owner}[{source(option.args[1])}]", f"{source(option.args[1])} in {owner}"
    if culprit.name == "value":
        return swapped(culprit, read)
    default = source(culprit.args[1])
    depth, condition = next(((depth, node) for depth, node in enumerate(chain) if node.type is BOOL), (0, culprit))
    is_plain = depth and all(node.kind == "call" for node in chain[: depth + 1])
    if is_plain and _is_false(swapped(culprit, f"({default})", condition.span), compiler):
        guarded = f"{test} && {swapped(culprit, read, condition.span)}"
        is_loose = condition is chain[-1] or condition.outer != condition.span or chain[depth + 1].kind != "call"
        return swapped(condition, guarded if is_loose else f"({guarded})")
    return swapped(culprit, f"({test} ? {read} : {default})")


def _is_false(text: str, compiler: Compiler) -> bool:
    try:
        return compiler(text).value is False
    except CompileError:
        return False
