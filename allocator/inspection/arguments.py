"""Checks of what a caller passes."""

from collections.abc import Collection

from allocator.cluster.cluster import Cluster
from allocator.kube import InputError, Problem
from allocator.values.prose import did_you_mean


def refusal(path: str, message: str) -> InputError:
    return InputError(Problem("", path, None, message))


def one_of(value: object, choices: Collection[str], path: str, noun: str) -> str:
    if not isinstance(value, str) or value not in choices:
        raise refusal(path, f"there is no {noun} `{value}`{did_you_mean(str(value), choices)}")
    return value


def node_number(cluster: Cluster, name: object) -> int:
    return cluster.table.numbers[one_of(name, cluster.table.numbers, "node", "node")]


def whole_number(value: object, path: str, most: int | None = None) -> int:
    if type(value) is not int or value < 0 or (most is not None and value > most):
        raise refusal(path, f"must be a whole number from 0{'' if most is None else f' to {most:,}'}")
    return value
