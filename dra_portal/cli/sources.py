"""Where a command gets its cluster: the kubeconfig's, a dump, or a portal's latest snapshot."""

import argparse
import sys
from typing import Any

import allocator
from dra_portal.cli import offline
from dra_portal.collector import credentials
from dra_portal.collector.dump import collect
from dra_portal.collector.errors import CollectError
from dra_portal.collector.portal import TOKEN_VARIABLE, Portal, read_token
from dra_portal.collector.server import Server

_LONGEST_WAIT = 1800


def add_source_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the cluster (default: the kubeconfig's, which is only read)").add_argument
    add("--kubeconfig", metavar="FILE", help="default: KUBECONFIG, then ~/.kube/config, then the pod's own account")
    add("--context", metavar="NAME", help="default: the current one")
    add("--dump", metavar="FILE", help="a dump: a file, a folder, an archive, or - for standard input")
    add("--server", metavar="URL", help=f"a portal; the token is taken from {TOKEN_VARIABLE}")
    add("--cluster", metavar="NAME", help="the cluster's name in the portal")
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


def load(options: argparse.Namespace) -> allocator.Cluster:
    """The dump, or the live cluster. Raises CollectError or InputError."""
    if options.dump is not None:
        return allocator.load_cluster(offline.source([options.dump]))
    with credentials.connect(options.kubeconfig, options.context, False, credentials.SECONDS) as transport:
        return allocator.load_cluster(b"".join(collect(Server(transport)).json_chunks()))


def ask_portal(options: argparse.Namespace, collection: str, fields: dict[str, Any]) -> dict[str, Any]:
    """A job that has succeeded on the cluster's latest snapshot. Raises CollectError."""
    token = read_token(options.token_file, "--server")
    portal = Portal(options.server, token, options.ca_file, credentials.SECONDS, "--server")
    if portal.in_clear:
        print("The portal's address is http://, so the token travels unencrypted.", file=sys.stderr)
    given = {name: value for name, value in fields.items() if value}
    job = portal.run_job(collection, given | {"cluster": options.cluster}, _LONGEST_WAIT)
    if job["state"] != "succeeded":
        raise CollectError(" ".join([f"The job has {job['state']}.", *(each["message"] for each in job["errors"][:3])]))
    return job
