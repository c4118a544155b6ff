"""Where a command gets its cluster: the kubeconfig's, a dump, or a portal's latest snapshot."""

import argparse
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import allocator
from dra_portal.cli import offline
from dra_portal.collector import credentials, kinds
from dra_portal.collector.dump import collect
from dra_portal.collector.errors import CollectError, NothingRead
from dra_portal.collector.portal import TOKEN_VARIABLE, Portal, read_token
from dra_portal.collector.server import Server

LONGEST_WAIT = 1800
_ASK_A_PORTAL = "Ask for the right to list them, or ask a portal, with --server URL --cluster NAME."


def add_source_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the cluster (default: the kubeconfig's, which is only read)").add_argument
    add("--kubeconfig", metavar="FILE", help="default: KUBECONFIG, then ~/.kube/config, then the pod's own account")
    add("--context", metavar="NAME", help="default: the current one")
    add("--dump", metavar="FILE", help="a dump: a file, a folder, an archive, or - for standard input")
    add_portal_flags(add, required=False)


def add_portal_flags(add: Callable[..., object], required: bool) -> None:
    add("--server", metavar="URL", required=required, help=f"a portal; the token is taken from {TOKEN_VARIABLE}")
    add("--cluster", metavar="NAME", required=required, help="the cluster's name in the portal")
    add("--token-file", metavar="FILE", help="take the portal's token from this file instead")
    add("--ca-file", metavar="FILE", help="the certificates to trust for the portal, in place of the system's")


def check_source(options: argparse.Namespace) -> None:
    if sum(each is not None for each in (options.dump, options.server, options.kubeconfig or options.context)) > 1:
        raise offline.UsageError("give only one of --dump, --server, and --kubeconfig or --context")
    if (options.server is None) != (options.cluster is None):
        raise offline.UsageError("--server and --cluster go together")
    if options.server is None and (options.token_file or options.ca_file):
        raise offline.UsageError("--token-file and --ca-file need --server")
    if options.server and (offline.read_settings(options) or getattr(options, "policies", None)):
        raise offline.UsageError("a portal answers under its own settings and policies, so --server takes none")


def load(options: argparse.Namespace, namespace: str | None = None) -> allocator.Cluster:
    """The dump, or the live cluster for a question about this namespace. Raises CollectError or InputError."""
    if options.dump is not None:
        return allocator.load_cluster(offline.source([options.dump]))
    wanted = kinds.needed_for_an_answer(namespace, bool(getattr(options, "policies", None)))
    with credentials.connect(options.kubeconfig, options.context) as transport, _progress() as step:
        try:
            dump = collect(Server(transport), step=step, wanted=wanted)
        except NothingRead as error:
            raise CollectError(f"{error} {_ASK_A_PORTAL}") from None
    if dump.forbidden:
        resources = {each.name: each.resource for each in wanted}
        missing = ", ".join(resources.get(each, each) for each in dump.forbidden)
        print(f"You may not read these in all namespaces: {missing}. {_ASK_A_PORTAL}", file=sys.stderr)
    return dump.loaded()


def is_live(options: argparse.Namespace) -> bool:
    return options.dump is None and options.server is None


@contextmanager
def _progress() -> Iterator[Callable[[str], None]]:
    """One line on a terminal, which is gone at the end."""

    def show(text: str) -> None:
        if offline.is_terminal(sys.stderr):
            print(f"\r{text:<60}\r", end="", file=sys.stderr, flush=True)

    try:
        yield show
    finally:
        show("")


def portal(options: argparse.Namespace) -> Portal:
    client = Portal(
        options.server, read_token(options.token_file, "--server"), options.ca_file, credentials.SECONDS, "--server"
    )
    if client.in_clear:
        print("The portal's address is http://, so the token travels unencrypted.", file=sys.stderr)
    return client


def ask_portal(options: argparse.Namespace, collection: str, fields: dict[str, Any]) -> dict[str, Any]:
    """A job that has succeeded on the cluster's latest snapshot. Raises CollectError."""
    given = {name: value for name, value in fields.items() if value}
    return succeeded(portal(options).run_job(collection, given | {"cluster": options.cluster}, LONGEST_WAIT))


def succeeded(job: dict[str, Any]) -> dict[str, Any]:
    if job["state"] != "succeeded":
        raise CollectError(" ".join([f"The job has {job['state']}.", *(each["message"] for each in job["errors"][:3])]))
    return job
