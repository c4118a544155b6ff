"""The commands that work on files alone. Nothing here imports Django."""

import argparse
import io
import json
import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TextIO

import yaml

import allocator
from dra_portal.collector.errors import CollectError
from dra_portal.common.gates import parse_gates

# Each setting's flag, the word for its value, and its help. The engine is the judge of the values.
_KUEUE = {"kueueProfile": ("--kueue-profile", "VERSION", "answer as this version of Kueue would; default: 0.19")}
_OTHERS = {
    "noMatchAction": ("--no-match-action", "allow|deny", "for a pod that no policy decides"),
    "onUnknown": ("--on-unknown", "deny|skip", "for a policy that cannot be decided"),
    "scoringStrategy": ("--scoring-strategy", "LeastAllocated|MostAllocated", "how the scheduler chooses a node"),
    "minValuesPolicy": ("--min-values-policy", "Strict|BestEffort", "whether Karpenter may lower minValues"),
    "preferencePolicy": ("--preference-policy", "Respect|Ignore", "what Karpenter makes of a pod's preferences"),
    "maxInstanceTypes": ("--max-instance-types", "N", "the most instance types on a NodeClaim; default: 600"),
    "dra": ("--dra", "refuse|simulate", "whether Karpenter launches nodes for pods with claims"),
}
_FILES = ("settings", "kueue_config", "catalogue")
FINE, NOT_FINE, BAD_INPUT = 0, 1, 2
Outcome = tuple[Any, str, int]  # the JSON, the same as text or Markdown, and the exit status
Answer = Callable[[argparse.Namespace, str], Outcome]


class UsageError(Exception):
    pass


def add_stage_flags(parser: argparse.ArgumentParser, all_stages: bool, requester: bool = True) -> None:
    add = parser.add_argument_group(
        "policies, Kueue, scheduler and Karpenter (the first value is the default)"
    ).add_argument
    add("--settings", metavar="FILE", help="a YAML or JSON map of settings, which the other flags override")
    add("--kueue-config", metavar="FILE", help="Kueue's Configuration, or its ConfigMap; default: the dump's")
    for name, (flag, value, text) in (_KUEUE | _OTHERS if all_stages else _KUEUE).items():
        add(flag, dest=name, metavar=value, help=text, type=int if value == "N" else str)
    if all_stages:
        add("--catalogue", metavar="FILE", help="the instance types; default: learned from the dump's nodes")
        add("--policies", metavar="FILE", action="append", default=[], help="SchedulingPolicies; can be repeated")
    if all_stages and requester:
        add("--requester", metavar="USER", help="who creates the workload, for policies")
        add("--group", action="append", default=[], help="a group of the requester; can be repeated")


def files_named(options: argparse.Namespace) -> list[str | None]:
    return [*(getattr(options, name, None) for name in _FILES), *getattr(options, "policies", ())]


def read_settings(options: argparse.Namespace) -> dict[str, Any]:
    """Raises InputError for bad ones, so that the message can name the file."""
    chosen = read_yaml(options.settings) if options.settings else {}
    if not isinstance(chosen, dict):
        raise UsageError(f"{options.settings} must hold a map of settings, such as {{minValuesPolicy: BestEffort}}")
    chosen |= {name: value for name in _KUEUE | _OTHERS if (value := getattr(options, name, None)) is not None}
    if options.kueue_config:
        chosen["kueueConfiguration"] = allocator.decode_text(read_file(options.kueue_config))
    if getattr(options, "catalogue", None):
        catalogue = allocator.read_catalogue([allocator.NamedBytes(options.catalogue, read_file(options.catalogue))])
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
        return yaml.safe_load(read_file(name))
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise UsageError(f"{name} is not YAML or JSON: {error}") from None


def read_file(name: str) -> bytes:
    try:
        return sys.stdin.buffer.read() if name == "-" else Path(name).read_bytes()
    except OSError as error:
        raise UsageError(f"cannot read {name}: {error.strerror}") from None


def explain(cluster: allocator.Cluster, options: argparse.Namespace, style: str) -> Outcome:
    control = allocator.Control(seconds=options.seconds)
    policies, settings = source(options.policies), read_settings(options)
    if options.workload or options.changes:
        answer = allocator.simulate(
            cluster,
            source(options.workload),
            namespace=options.namespace,
            replace=options.replace,
            node=options.node,
            changes=_changes(options.changes),
            headroom=options.headroom,
            policies=policies,
            settings=settings,
            requester=requester(options),
            control=control,
        )
    else:
        answer = allocator.diagnose(cluster, pod=options.pod, policies=policies, settings=settings, control=control)
    report = answer.to_dict()
    return report, allocator.render(report, style, details=not options.brief), status_of(report)


def status_of(report: dict[str, Any]) -> int:
    return {"schedulable": FINE, "invalid": BAD_INPUT}.get(report["verdict"], NOT_FINE)


def health(cluster: allocator.Cluster, options: argparse.Namespace, style: str) -> Outcome:
    findings = allocator.findings(cluster, read_settings(options))
    status = NOT_FINE if any(finding["severity"] == "error" for finding in findings) else FINE
    age = allocator.snapshot_age(cluster.collected_at)
    if options.output == "json":  # which is a plain list
        print(age, file=sys.stderr)
    return findings, f"{allocator.render_findings(findings, style)}\n{age}", status


def inventory(cluster: allocator.Cluster, options: argparse.Namespace, style: str) -> Outcome:
    counts = allocator.inventory(cluster)
    return counts, allocator.render_inventory(counts, style), NOT_FINE if counts["uncertainty"] else FINE


COMMANDS = {"explain": explain, "health": health, "inventory": inventory}
_DESCRIPTIONS = {
    "explain": "Says why each workload of a dump is stuck or, given workloads, whether and where they would fit. "
    "Exits with 0 if everything is schedulable, 2 if the input is invalid or unreadable, and 1 otherwise.",
    "health": "Lists what is wrong with a dump's pools, claims and classes. Exits with 1 if any finding is an error.",
    "inventory": "Counts a dump's devices by node, class, product and namespace. "
    "Exits with 1 if the dump lacks something that the free counts depend on.",
}


def main(arguments: list[str]) -> int:
    command, *rest = arguments
    return run(command, partial(_on_dump, command), _parser(command).parse_intermixed_args(rest))


def _on_dump(command: str, options: argparse.Namespace, style: str) -> Outcome:
    _check_combination(command, options)
    cluster = allocator.load_cluster(source([options.cluster]), options.kubernetes, options.feature_gates)
    return COMMANDS[command](cluster, options, style)


def run(command: str, answer: Answer, options: argparse.Namespace) -> int:
    """Prints the answer or what is wrong with the input, and gives the exit status."""
    try:
        data, text, status = answer(options, _style(options.output))
    except (UsageError, CollectError) as error:
        say(command, error)
        return BAD_INPUT
    except allocator.InputError as error:
        say(command, error)
        if options.output == "json":
            _print(json.dumps({"verdict": "invalid", "errors": error.errors, "caveats": [], "workloads": []}, indent=2))
        return BAD_INPUT
    except KeyboardInterrupt:
        return 130
    if data is None:
        return status
    if options.output == "yaml":
        text = yaml.safe_dump(data, sort_keys=False)
    _print(json.dumps(data, indent=2) if options.output == "json" else text.rstrip("\n"))
    return status


def say(command: str, error: Exception) -> None:
    print(f"dra-portal {command}: {error}", file=sys.stderr)


def is_terminal(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"


def _style(output: str) -> str:
    if output in ("markdown", "sarif"):
        return output
    return "ansi" if is_terminal(sys.stdout) and not os.environ.get("NO_COLOR") else "text"


def _parser(command: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(f"dra-portal {command}", description=_DESCRIPTIONS[command])
    add = parser.add_argument
    add("cluster", metavar="CLUSTER", help="a dump: a file, a folder, an archive, or - for standard input")
    add("-o", "--output", choices=("text", "json", "markdown"), default="text")
    add("--kubernetes", metavar="VERSION", help="answer as this version would; default: the dump's")
    add("--feature-gates", metavar="A=true,B=false", type=gates, help="gates to set outright")
    if command == "explain":
        add("workload", metavar="WORKLOAD", nargs="*", default=[], help="manifests to place, or - for standard input")
        add("--pod", metavar="NAMESPACE/NAME", help="explain this pod of the dump alone, even one that is running")
        add("-n", "--namespace", help="for the manifests' objects that name none; default: default")
        add("--replace", action="store_true", help="judge the manifests as an update of what is running")
        add("--node", help="consider this node alone")
        add("--changes", metavar="FILE", help="a YAML or JSON list of changes to make to the cluster first")
        add("--headroom", action="store_true", help="also say how many more would fit, and what stops the next")
        add("--brief", action="store_true", help="leave out the details")
        add("--seconds", type=seconds, default=30.0, help="time for a search, after which the verdict is unknown")
    if command != "inventory":
        add_stage_flags(parser, all_stages=command == "explain")
    return parser


def gates(text: str) -> dict[str, bool]:
    try:
        return parse_gates(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def seconds(text: str) -> float:
    if not text.replace(".", "", 1).isdecimal() or not float(text):
        raise argparse.ArgumentTypeError(f"Give a number above zero, not {text!r}.")
    return float(text)


def check_standard_input(files: list[str | None]) -> None:
    if files.count("-") > 1:
        raise UsageError("standard input can be read only once")


def _check_combination(command: str, options: argparse.Namespace) -> None:
    """An option that was silently passed over would make the answer one to another question."""
    own = [getattr(options, "changes", None), *getattr(options, "workload", ())]
    check_standard_input([options.cluster, *own, *files_named(options)])
    if command != "explain":
        return
    if (options.requester and not options.workload) or (options.group and not options.requester):
        raise UsageError("--requester needs a WORKLOAD, and --group a --requester")
    if options.pod and (options.workload or options.changes):
        raise UsageError("--pod explains a pod of the dump as it is, so it takes no WORKLOAD and no --changes")
    if (options.node or options.headroom) and not options.workload:
        raise UsageError("--node and --headroom need a WORKLOAD")
    if (options.namespace is not None or options.replace) and not options.workload:
        raise UsageError("--namespace and --replace need a WORKLOAD")


def _changes(name: str | None) -> Any:
    if name is None:
        return None
    changes = read_yaml(name)
    if not changes or not isinstance(changes, list):
        raise UsageError(f"{name} must hold a list of changes, such as [{{op: drainNode, node: gpu-1}}]")
    return changes


def _print(text: str) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        print(text, flush=True)
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
