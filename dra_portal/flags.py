"""The command line's flags for policies, Kueue and Karpenter, and the files that they name."""

import argparse
import sys
from pathlib import Path
from typing import Any

import yaml

import allocator

# Each setting's flag, the word for its value, and its help. The engine is the judge of the values.
_KUEUE = {"kueueProfile": ("--kueue-profile", "VERSION", "answer as this version of Kueue would; default: 0.19")}
_OTHERS = {
    "noMatchAction": ("--no-match-action", "allow|deny", "for a pod that no policy decides"),
    "onUnknown": ("--on-unknown", "deny|skip", "for a policy that cannot be decided"),
    "minValuesPolicy": ("--min-values-policy", "Strict|BestEffort", "whether Karpenter may lower minValues"),
    "preferencePolicy": ("--preference-policy", "Respect|Ignore", "what Karpenter makes of a pod's preferences"),
    "maxInstanceTypes": ("--max-instance-types", "N", "the most instance types on a NodeClaim; default: 600"),
    "dra": ("--dra", "refuse|simulate", "whether Karpenter launches nodes for pods with claims"),
}
_FILES = ("settings", "kueue_config", "catalogue")


class UsageError(Exception):
    pass


def add_stage_flags(parser: argparse.ArgumentParser, all_stages: bool) -> None:
    add = parser.add_argument_group("policies, Kueue and Karpenter (the first value is the default)").add_argument
    add("--settings", metavar="FILE", help="a YAML or JSON map of settings, which the other flags win over")
    add("--kueue-config", metavar="FILE", help="Kueue's Configuration, or its ConfigMap; default: the dump's")
    for name, (flag, value, text) in (_KUEUE | _OTHERS if all_stages else _KUEUE).items():
        add(flag, dest=name, metavar=value, help=text, type=int if value == "N" else str)
    if all_stages:
        add("--catalogue", metavar="FILE", help="the instance types; default: learned from the dump's nodes")
        add("--policies", metavar="FILE", action="append", default=[], help="SchedulingPolicies; can be repeated")
        add("--requester", metavar="USER", help="who creates the workload, for policies")
        add("--group", action="append", default=[], help="a group of the requester; can be repeated")


def files_named(options: argparse.Namespace) -> list[str | None]:
    return [*(getattr(options, name, None) for name in _FILES), *getattr(options, "policies", ())]


def settings(options: argparse.Namespace) -> dict[str, Any]:
    """Raises InputError for bad ones, so that the message can name the file."""
    chosen = read_yaml(options.settings) if options.settings else {}
    if not isinstance(chosen, dict):
        raise UsageError(f"{options.settings} must hold a map of settings, such as {{minValuesPolicy: BestEffort}}")
    chosen |= {name: value for name in _KUEUE | _OTHERS if (value := getattr(options, name, None)) is not None}
    if options.kueue_config:
        chosen["kueueConfiguration"] = _read(options.kueue_config).decode("utf-8-sig", "replace")
    if getattr(options, "catalogue", None):
        catalogue = allocator.read_catalogue([allocator.NamedBytes(options.catalogue, _read(options.catalogue))])
        for warning in catalogue["warnings"]:
            print(f"warning: {options.catalogue}: {warning['path']}: {warning['message']}", file=sys.stderr)
        chosen["catalogue"] = catalogue["types"]
    allocator.check_settings(chosen)
    return chosen


def requester(options: argparse.Namespace) -> dict[str, Any] | None:
    return {"username": options.requester, "groups": options.group} if options.requester else None


def source(names: list[str]) -> list[Any]:
    return [allocator.NamedBytes("stdin", sys.stdin.buffer.read()) if name == "-" else Path(name) for name in names]


def read_yaml(name: str) -> Any:
    try:
        return yaml.safe_load(_read(name))
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise UsageError(f"{name} is not YAML or JSON: {error}") from None


def _read(name: str) -> bytes:
    try:
        return sys.stdin.buffer.read() if name == "-" else Path(name).read_bytes()
    except OSError as error:
        raise UsageError(f"cannot read {name}: {error.strerror}") from None
