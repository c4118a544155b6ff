"""The `dra-portal` command. Those that need no database run here; the rest are Django management commands."""

import os
import sys
from importlib import import_module
from importlib.metadata import version

from dra_portal.cli import offline

USAGE = """\
usage: dra-portal COMMAND [options]

On a dump, with no server or database:
  explain CLUSTER [WORKLOAD...]   why pending pods are stuck, or whether a workload would fit
  health CLUSTER                  what is wrong with pools, claims and classes
  inventory CLUSTER               devices in total, held and free

On a live cluster, which it only reads:
  collect [-o FILE | --push URL]  write a redacted dump, or push it to a portal

On the live cluster, a dump (--dump) or a portal (--server):
  why [[TYPE/]NAME] [-n NS] [-A]  why workloads have not started, and what to do
  preflight MANIFEST...           a CI gate: would these manifests run?
  plan KIND                       defragmentation, capacity, drains or upgrade

On a portal (--server):
  policy diff|apply PATH          policies that are kept in git

The portal, with its state in DRA_PORTAL_HOME:
  serve [--port N] [--demo]       run the web server, a worker and beat
  web                             run the web server alone
  worker                          run another worker
  beat                            start collections and retention on schedule
  prepare                         migrate the database, as each of the above does at its start
  alive worker|beat               check that such a process is running
  token USER                      print a new API token
  password USER                   print a new password
  backup FILE                     save the portal's state
  restore FILE                    put a backup back
  redact                          apply today's redaction to the stored snapshots

`dra-portal COMMAND --help` lists a command's options, and `dra-portal help` lists Django's own commands."""

_MODULES = {
    "why": "dra_portal.cli.why",
    "preflight": "dra_portal.cli.preflight",
    "plan": "dra_portal.cli.plans",
    "policy": "dra_portal.cli.policies",
    "collect": "dra_portal.collector.command",
}


def main() -> int:
    command = sys.argv[1] if sys.argv[1:] else None
    if command in offline.COMMANDS:
        return offline.main(sys.argv[1:])
    if command in _MODULES:
        return int(import_module(_MODULES[command]).main(sys.argv[2:]))
    if command in (None, "-h", "--help"):
        print(USAGE)
        return 0 if command else 2
    if command == "--version":
        print(version("dra-portal"))
        return 0
    return _manage()


def _manage() -> int:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "dra_portal.settings")
    import django
    from django.core.exceptions import ImproperlyConfigured
    from django.core.management import execute_from_command_line

    try:
        django.setup()
    except ImproperlyConfigured as error:
        print(f"dra-portal: {error}", file=sys.stderr)
        return 2
    execute_from_command_line(["dra-portal", *sys.argv[1:]])
    return 0
