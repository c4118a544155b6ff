"""`dra-portal policy diff` and `apply`: policies that are kept in git."""

import argparse
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from dra_portal.cli import offline, sources

_DESCRIPTION = (
    "diff shows what apply would change, what has drifted, and the impact on running pods; it exits with 1 if anything "
    "would change. apply saves the policies, all or none. Both exit with 2 if they are refused."
)
_SUFFIXES = (".yaml", ".yml", ".json")
_MOST_GROUPS = 5


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser("dra-portal policy", description=_DESCRIPTION)
    add = parser.add_argument
    add("action", choices=("diff", "apply"))
    add("path", metavar="PATH", help="a file or a folder of SchedulingPolicies, or - for standard input")
    add("--team", metavar="NAME", help="the owner of new policies that name none; it also bounds --prune")
    add("--prune", action="store_true", help="delete the saved policies that PATH lacks, if you may change them")
    add("--overwrite", action="store_true", help="with apply, undo edits that were made in the portal")
    add("--source", metavar="TEXT", help="where the portal says that they came from; default: PATH and its commit")
    add("-o", "--output", choices=("text", "json"), default="text")
    sources.add_portal_flags(add, required=True)
    options = parser.parse_args(arguments)
    return offline.run(f"policy {options.action}", _diff if options.action == "diff" else _apply, options)


def _apply(options: argparse.Namespace, style: str) -> offline.Outcome:
    fields = _fields(options) | {
        "appliedFrom": options.source or _source(options.path),
        "overwrite": str(options.overwrite),
    }
    answer = sources.portal(options).post_files("policies/import/", fields, _files(options.path))
    return answer, "\n".join(_changes(answer, "")), offline.FINE


def _diff(options: argparse.Namespace, style: str) -> offline.Outcome:
    portal = sources.portal(options)
    answer = portal.post_files("policies/diff/", _fields(options), _files(options.path))
    if answer["impact"]:
        started = {"id": answer["impact"], "state": "queued"}
        answer["impact"] = sources.succeeded(portal.ended("policies/impact", started, sources.LONGEST_WAIT))["result"]
    differs = bool(answer["diffs"])
    lines = [*(each.rstrip("\n") for each in answer["diffs"].values()), *_changes(answer, "would be ")]
    lines += (f"Drift: {each['message']}" for each in answer["drift"])
    lines += _impact(answer["impact"]) if differs else []
    text = "".join(char if char.isprintable() or char == "\n" else " " for char in "\n".join(lines))
    return answer, text, offline.NOT_FINE if differs else offline.FINE


def _changes(answer: dict[str, Any], verb: str) -> Iterator[str]:
    for change in ("created", "changed", "deleted"):
        yield from (f"{name} {verb}{change}" for name in answer[change])
    yield f"{len(answer['unchanged'])} unchanged"


def _impact(result: dict[str, Any] | None) -> Iterator[str]:
    if result is None:
        yield "Impact: not known, since the cluster has no snapshot."
        return
    yield f"Impact: {result['summary']}"
    for effect, groups in result["groups"].items():
        for each in groups[:_MOST_GROUPS]:
            yield f"  {effect}: {each['kind']} {each['namespace']}/{each['name']} ({each['count']}). {each['message']}"
    yield from (f"  {each['policy']} cannot be previewed. {each['message']}" for each in result["notPreviewable"])


def _fields(options: argparse.Namespace) -> dict[str, str]:
    return {"cluster": options.cluster, "prune": str(options.prune)} | ({"team": options.team} if options.team else {})


def _files(name: str) -> dict[str, bytes]:
    if name == "-" or not Path(name).is_dir():
        return {"stdin" if name == "-" else name: offline.read_file(name)}
    found = (each.relative_to(name) for each in sorted(Path(name).rglob("*")) if each.is_file())
    wanted = [each for each in found if each.suffix in _SUFFIXES and not any(p.startswith(".") for p in each.parts)]
    return {str(each): offline.read_file(str(name / each)) for each in wanted}


def _source(name: str) -> str:
    """The path within its repository, and the commit. The remote's address is left out, since it may hold a token."""
    path = Path(name).resolve()
    command = [
        "git",
        "-C",
        str(path if path.is_dir() else path.parent),
        "rev-parse",
        "--show-toplevel",
        "--short",
        "HEAD",
    ]
    with suppress(OSError, subprocess.CalledProcessError, ValueError):
        top, commit = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
        return f"{path.relative_to(Path(top).parent) if name != '-' else Path(top).name} at {commit}"[-200:]
    return "standard input" if name == "-" else path.name[-200:]
