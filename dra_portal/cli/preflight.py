"""`dra-portal preflight`: a gate for CI."""

import argparse
import re
from datetime import timedelta
from typing import Any

import allocator
from dra_portal.cli import offline, sources
from dra_portal.collector import credentials
from dra_portal.collector.errors import CollectError

STATUSES = {"passed": 0, "failed": 1, "invalid": 2, "undecided": 3}
_SECONDS_IN = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_DESCRIPTION = (
    "Checks that manifests would run, as an update of what is running. Exits with 0 if they pass, 1 if they fail, "
    "2 if they are invalid, and 3 if it cannot tell, or the snapshot is too old."
)


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser("dra-portal preflight", description=_DESCRIPTION)
    add = parser.add_argument
    add("manifests", metavar="MANIFEST", nargs="*", help="files or folders; default, or -: standard input")
    add("-n", "--namespace", help="for objects that name none; default: the context's, or `default`")
    add("--require", choices=("ever", "now"), default="ever", help="ever also passes what only has to wait")
    add("--max-age", metavar="1h", type=_duration, help="undecided if the snapshot is older")
    add("--stack", action="store_true", help="the workloads must fit together, not each on its own")
    add("-o", "--output", choices=("text", "json", "markdown", "sarif"), default="text")
    add("--seconds", type=offline.seconds, default=120.0, help="time for all searches, after which it cannot tell")
    sources.add_source_flags(parser)
    offline.add_stage_flags(parser, all_stages=True)
    return offline.run("preflight", _answer, parser.parse_intermixed_args(arguments))


def _duration(text: str) -> timedelta:
    if not re.fullmatch(r"(\d{1,6}[smhd])+", text):
        raise argparse.ArgumentTypeError(f"Give a time such as 90s, 15m, 1h or 2d, not {text!r}.")
    return timedelta(seconds=sum(int(n) * _SECONDS_IN[unit] for n, unit in re.findall(r"(\d+)(\D)", text)))


def _answer(options: argparse.Namespace, style: str) -> offline.Outcome:
    names = options.manifests or ["-"]
    offline.check_standard_input([options.dump, *names, *offline.files_named(options)])
    sources.check_source(options)
    manifests = allocator.ManifestText(offline.source(names))
    if not manifests.text.strip():
        raise offline.UsageError("the input holds no Kubernetes objects; check the command that made it")
    try:
        report = _report(options, manifests)
    except CollectError as error:  # which says nothing about the manifests
        offline.say("preflight", error)
        return None, "", STATUSES["undecided"]
    gate = allocator.preflight(report, manifests, options.require, options.max_age)
    return gate, allocator.render_preflight(gate, style), STATUSES[gate["result"]]


def _namespace(options: argparse.Namespace, manifests: allocator.ManifestText) -> str | None:
    """Unlike -n, the context's namespace does not conflict with an object's own, so it is used only if it cannot."""
    if options.namespace is not None or not sources.is_live(options):
        return options.namespace and str(options.namespace)
    own = credentials.default_namespace(options.kubeconfig, options.context)
    if manifests.namespaces <= {"", own}:
        return own
    if own != "default" and "" in manifests.namespaces:
        raise offline.UsageError(f"some objects name another namespace than the context's, {own}; name one in each")
    return None


def _report(options: argparse.Namespace, manifests: allocator.ManifestText) -> dict[str, Any]:
    text, namespace = manifests.text, _namespace(options, manifests)
    asked: dict[str, Any] = {"namespace": namespace, "replace": True, "separately": not options.stack}
    asked["requester"] = offline.requester(options)
    if options.server is not None:
        run = sources.ask_portal(options, "runs", asked | {"manifests": text})
        # A later collection that found no change counts as the snapshot's time.
        return dict(run["report"] | {"collectedAt": run["snapshotObservedAt"]})
    asked |= {"settings": offline.read_settings(options), "policies": offline.source(options.policies)}
    control = allocator.Control(options.seconds)
    return allocator.simulate(sources.load(options), text.encode(), control=control, **asked).to_dict()
