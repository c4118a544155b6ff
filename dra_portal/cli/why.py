"""`dra-portal why`, which is also `kubectl why`."""

import argparse
import gc
import re
import sys
from typing import Any

import allocator
from dra_portal.cli import offline, sources
from dra_portal.collector import credentials

_DESCRIPTION = (
    "Says why workloads have not started, and what to do. "
    "Exits with 0 if nothing is stuck, 2 if the input is invalid or cannot be read, and 1 otherwise."
)


def as_kubectl_plugin() -> int:
    return main(sys.argv[1:], "kubectl why")


def main(arguments: list[str], program: str = "dra-portal why") -> int:
    parser = argparse.ArgumentParser(program, description=_DESCRIPTION)
    add = parser.add_argument
    add("target", metavar="[TYPE/]NAME", nargs="*", help="a pod, a claim, or an owner of any kind; default: all")
    add("-n", "--namespace", help="default: the context's; for a dump or a portal, any")
    add("-A", "--all-namespaces", action="store_true")
    add("-l", "--selector", metavar="LABELS", help="only the pods and owners with these labels")
    add("-o", "--output", choices=("text", "wide", "json", "yaml", "markdown"), default="text", help="wide has it all")
    add("--seconds", type=offline.seconds, default=30.0, help="time for a search, after which the verdict is unknown")
    sources.add_source_flags(parser)
    offline.add_stage_flags(parser, all_stages=True, requester=False)
    gc.set_threshold(100_000)  # nearly all that a run makes lives until its end
    return offline.run("why", _answer, parser.parse_intermixed_args(arguments))


def _answer(options: argparse.Namespace, style: str) -> offline.Outcome:
    offline.check_standard_input([options.dump, *offline.files_named(options)])
    sources.check_source(options)
    target = "/".join(options.target)
    if target.count("/") > 1:
        raise offline.UsageError("name one workload, as TYPE/NAME or NAME, and give its namespace with -n")
    namespace = None if options.all_namespaces else options.namespace
    if namespace is None and sources.is_live(options) and not options.all_namespaces:
        namespace = credentials.default_namespace(options.kubeconfig, options.context)
    if namespace is not None and not re.fullmatch(r"[a-z0-9-]{1,63}", namespace):
        raise offline.UsageError(f"{namespace!r} is not the name of a namespace")
    report = _report(options, target, namespace)
    text = allocator.render(report, style) if options.output == "wide" else allocator.render_why(report, style)
    if not report["workloads"] and (namespace or options.selector):
        scope = [f"in namespace {namespace}"] if namespace else []
        scope += [f"with the labels {options.selector}"] if options.selector else []
        print(f"Only workloads {' and '.join(scope)} were looked at.", file=sys.stderr)
    return report, text, offline.status_of(report)


def _report(options: argparse.Namespace, target: str, namespace: str | None) -> dict[str, Any]:
    if options.server is not None:
        query = {"cluster": options.cluster, "name": target, "namespace": namespace, "selector": options.selector}
        return sources.portal(options).get("snapshots/latest/why/", {key: each for key, each in query.items() if each})
    settings = offline.read_settings(options)
    return allocator.why(
        sources.load(options, namespace),
        target,
        namespace=namespace,
        selector=options.selector,
        policies=offline.source(options.policies),
        settings=settings,
        control=allocator.Control(options.seconds),
    ).to_dict()
