"""What can go wrong with an expression."""


class CompileError(Exception):
    """The text is not a valid expression. `offset` counts characters from its start."""

    def __init__(self, message: str, offset: int = 0) -> None:
        super().__init__(message)
        self.message = message
        self.offset = offset


class EvalError(Exception):
    """The expression has no value for this input. Messages follow cel-go's, which the scheduler quotes.

    `plain` says the same in words, where upstream's message does not.
    """

    def __init__(self, message: str, missing_key: str | None = None, plain: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.missing_key = missing_key
        self.plain = plain or message


class Abort(Exception):
    """Ends an evaluation, by default for want of steps. It is no EvalError, so that `&&` and `||` cannot absorb it."""

    def __init__(self, message: str = "operation cancelled: actual cost limit exceeded") -> None:
        super().__init__(message)


def no_overload(call: str = "") -> EvalError:
    """The error for operands of the wrong type."""
    return EvalError(f"no such overload: {call}" if call else "no such overload")


def no_key(key: str) -> EvalError:
    """The error for a key that a map lacks."""
    return EvalError(f"no such key: {key}", key)
