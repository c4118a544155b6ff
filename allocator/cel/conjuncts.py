"""The conditions that an expression joins with &&, and the text around them."""

from dataclasses import dataclass

from allocator.cel.syntax import Node, Span


@dataclass(frozen=True)
class Conjunct:
    """`bindings` enclose it, outermost first. `cut` is the text to remove to be rid of it, unless it is alone."""

    node: Node
    bindings: tuple[Node, ...] = ()
    cut: Span | None = None

    def standalone(self, text: str) -> str:
        """An expression for this conjunct alone."""
        openings = (f"cel.bind({bind.variables[0].name}, {text[slice(*bind.args[0].span)]}, " for bind in self.bindings)
        return "".join(openings) + text[slice(*self.node.span)] + ")" * len(self.bindings)


def conjuncts(tree: Node) -> list[Conjunct]:
    """In the order of the text, through parentheses and the bodies of cel.bind."""
    found, waiting = [], [Conjunct(tree)]
    while waiting:
        current = waiting.pop()
        node = current.node
        if node.kind == "bind":
            waiting.append(Conjunct(node.args[1], (*current.bindings, node), current.cut))
        elif node.kind == "logic" and node.name == "&&":
            for index, arg in reversed(list(enumerate(node.args))):
                cut = (node.args[index - 1].outer[1], arg.outer[1]) if index else (arg.outer[0], node.args[1].outer[0])
                waiting.append(Conjunct(arg, current.bindings, cut))
        else:
            found.append(current)
    return found if len(found) > 1 else [Conjunct(tree)]
