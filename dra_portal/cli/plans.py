"""`dra-portal plan`: the four plans."""

import argparse
from functools import partial
from typing import Any

import allocator
from dra_portal.cli import offline, sources
from dra_portal.cli.offline import FINE, NOT_FINE, Outcome

_DESCRIPTIONS = {
    "defragmentation": "the moves that free the most nodes of a class, or that let a workload start",
    "capacity": "how many more nodes the waiting pods, or a workload, need",
    "drains": "which nodes are safe to drain now, and the fewest waves for a set of them",
    "upgrade": "what would stop fitting under another Kubernetes version or a new driver",
}
_SHORTFALLS = ("uncertainty", "regressions", "undecided", "leftOut", "notHelped")
_FIELDS = {"device_class": "deviceClass", "feature_gates": "featureGates"} | {
    name: name for name in ("pod", "keep", "namespace", "like", "spares", "nodes", "kubernetes")
}


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        "dra-portal plan",
        description="Plans for a whole cluster. Exits with 1 if the plan falls short of what was asked, finds a "
        "regression, or is uncertain, and with 2 if the input is invalid.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        epilog="\n".join(f"{kind:17}{text}" for kind, text in _DESCRIPTIONS.items()),
    )
    parser.add_argument("kind", choices=_DESCRIPTIONS)
    kind = parser.parse_args(arguments[:1]).kind
    options = _parser(kind).parse_intermixed_args(arguments[1:])
    return offline.run(f"plan {kind}", partial(_answer, kind), options)


def _parser(kind: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(f"dra-portal plan {kind}", description=f"Plans {_DESCRIPTIONS[kind]}.")
    parser.set_defaults(filename=[], namespace=None, policies=[])
    add = parser.add_argument
    add("-o", "--output", choices=("text", "json", "markdown"), default="text")
    add("--seconds", type=offline.seconds, default=120.0, help="time after which the best plan so far is given")
    if kind != "drains":
        what = "a new driver's slices and classes" if kind == "upgrade" else "a workload's manifests"
        add("-f", "--filename", metavar="FILE", action="append", help=f"{what}, or - for standard input")
    if kind in ("defragmentation", "capacity"):
        add("-n", "--namespace", help="for the manifests' objects that name none; default: default")
    if kind == "defragmentation":
        add("device_class", metavar="CLASS", nargs="?", help="the DeviceClass whose nodes to free")
        add("--pod", metavar="NAMESPACE/NAME", help="a pending pod to make room for")
        add("--keep", metavar="NAMESPACE[/NAME]", action="append", default=[], help="do not move; can be repeated")
    elif kind == "capacity":
        add("--like", required=True, metavar="NODE|TYPE", help="a node, or an instance type of the catalogue")
        add("--spares", type=int, default=0, metavar="N", help="nodes to add on top")
    elif kind == "drains":
        add("nodes", metavar="NODE", nargs="*", default=[], help="the nodes to put in waves; default: judge each alone")
    else:
        add("--kubernetes", metavar="VERSION", help="the version to upgrade to")
        add("--feature-gates", metavar="A=true,B=false", type=offline.gates, help="the gates that change with it")
    sources.add_source_flags(parser)
    offline.add_stage_flags(parser, all_stages=kind != "upgrade", requester=False)
    return parser


def _answer(kind: str, options: argparse.Namespace, style: str) -> Outcome:
    offline.check_standard_input([options.dump, *options.filename, *offline.files_named(options)])
    sources.check_source(options)
    plan = _from_portal(kind, options) if options.server is not None else _worked_out(kind, options)
    falls_short = plan.get("fits") is False or plan.get("nodes", 0) is None or any(map(plan.get, _SHORTFALLS))
    return plan, allocator.render_plan(plan, style), NOT_FINE if falls_short or not plan["complete"] else FINE


def _worked_out(kind: str, options: argparse.Namespace) -> dict[str, Any]:
    common: dict[str, Any] = {"settings": offline.read_settings(options), "control": allocator.Control(options.seconds)}
    cluster, manifests = sources.load(options), offline.source(options.filename) or None
    if kind == "upgrade":
        return allocator.plan_upgrade(
            cluster, options.kubernetes, manifests, feature_gates=options.feature_gates, **common
        )
    common["policies"] = offline.source(options.policies)
    if kind == "drains":
        return allocator.plan_drains(cluster, options.nodes or None, **common)
    common["namespace"] = options.namespace
    if kind == "capacity":
        return allocator.plan_capacity(cluster, manifests, like=options.like, spares=options.spares, **common)
    subject = {"workload": manifests, "pod": options.pod, "keep": options.keep}
    return allocator.plan_defragmentation(cluster, options.device_class, **subject, **common)


def _from_portal(kind: str, options: argparse.Namespace) -> dict[str, Any]:
    fields = {field: getattr(options, name, None) for name, field in _FIELDS.items()}
    manifests = "\n---\n".join(allocator.decode_text(offline.read_file(name)) for name in options.filename)
    result: dict[str, Any] = sources.ask_portal(options, "plans", fields | {"kind": kind, "manifests": manifests})[
        "result"
    ]
    return result
