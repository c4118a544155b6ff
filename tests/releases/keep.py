"""Keeps a small database of this version for the tests of all later ones: `python -m tests.releases.keep`.

For each set-up it writes a backup, and what the API said of everything in it. Never remake those of a released version.
"""

import gzip
import json
import secrets
import tempfile
from importlib.metadata import version
from pathlib import Path

from benchmarks.portal import SETUPS
from benchmarks.provisioning import node_pool
from tests.engine import builders as k
from tests.engine import test_pipeline as pipeline
from tests.engine.kueue import support as q
from tests.engine.provisioning import world
from tests.portal import samples
from tests.portal.server import Portal

KEPT = Path(__file__).with_name("kept")
LISTS = ("clusters", "snapshots", "runs", "policies", "policies/impact", "teams", "users")
OF_A_SNAPSHOT = ("diagnosis", "findings", "devices", "nodes", "claims", "queues")


def dump(gpus):
    nodes = k.gpu_node("node-1", gpus, labels={"tier": "gold", "node.kubernetes.io/instance-type": "g.old"})
    wide = q.gpus(4, name="wide")
    waiting = [wide, k.pod("stuck", wide), q.workload("too-large", (3, wide))]
    namespace = k.kube("Namespace", "ml", "v1")
    return samples.dump([*k.CLASSES, namespace, *nodes, *pipeline.QUEUES, node_pool("gpus", world.MV3), *waiting])


def fill(portal):
    """Gives the secrets that it made, which open nothing but this database."""

    def send(method, path, body=None):
        return portal.api(method, path, body).expecting(200, 201).json

    cluster = send("POST", "clusters/", {"name": "prod", "description": "Größe: 1 node"})["id"]
    send("POST", "users/", {"username": "editor", "role": "editor"})
    owned = [{"cluster": "prod", "name": "ml"}]
    send("POST", "teams/", {"name": "ml", "members": ["editor"], "namespaces": owned})
    settings = {"kueueConfiguration": samples.text(q.configuration(q.COUNTED)), "dra": "simulate"}
    send("PATCH", f"clusters/{cluster}/settings/", {"settings": settings})
    send("PUT", f"clusters/{cluster}/catalogue/", json.dumps(world.CATALOGUE))
    send("POST", "policies/", {"cluster": "prod", "policy": pipeline.NO_TOLERATIONS})
    theirs = send("POST", "policies/", {"cluster": "prod", "team": "ml", "policy": pipeline.SILVER})["id"]
    send("PUT", f"policies/{theirs}/", {"yaml": "# Keeps the team off gold.\n" + samples.text(pipeline.NO_GOLD)})
    pinned = portal.imported("prod", dump(1))
    send("POST", f"snapshots/{pinned}/pin/")
    newest = portal.imported("prod", dump(2))
    portal.upload("prod", b"a: [")
    job = samples.text(*q.shape(1, 4, requests={"cpu": "20"}))
    strict = send("POST", "runs/?wait=30", {"snapshot": newest, "manifests": job})
    send("POST", "runs/?wait=30", {"snapshot": newest, "fix": {"run": strict["id"], "index": 0}})
    send(
        "POST",
        "runs/?wait=30",
        {"snapshot": newest, "manifests": samples.text(k.pod("a", nodeSelector={"tier": "gold"}))},
    )
    send("POST", "policies/impact/?wait=30", {"cluster": "prod", "policy": pipeline.SILVER})
    for each in portal.everything("policies/impact/"):
        portal.finished(f"policies/impact/{each['id']}/")
    return {"token": portal.token, "password": portal.password}


def paths(portal):
    """Every resource that is stored."""
    for name in LISTS:
        for each in portal.everything(f"{name}/"):
            yield (path := f"{name}/{each['id']}/")
            if name == "snapshots" and each["state"] == "succeeded":
                yield from (f"{path}{part}/" for part in OF_A_SNAPSHOT)
            elif name == "clusters":
                yield from (f"{path}{part}/" for part in ("settings", "catalogue/file", "webhook"))
            elif name == "policies":
                yield from (f"{path}revisions/{number}/" for number in range(1, each["revision"] + 1))
    yield from (f"audit/{each['id']}/" for each in portal.everything("audit/"))


def answer(portal, path):
    """Without the portal's address, which differs from start to start."""
    return json.loads(portal.api("GET", path).expecting(200).text.replace(portal.url, ""))


def keep(setup):
    name = f"{version('dra-portal')}-{setup}"
    with tempfile.TemporaryDirectory() as folder:
        portal = Portal(Path(folder), setup)
        portal.env["DRA_PORTAL_SECRET_KEY"] = secrets.token_hex(32)  # or the backup would hold the generated one
        with portal.serving():
            record = fill(portal) | {"answers": {path: answer(portal, path) for path in paths(portal)}}
        portal.command("backup", str(KEPT / f"{name}.tar.gz")).check_returncode()
    (KEPT / f"{name}.tar.gz").chmod(0o644)
    (KEPT / f"{name}.json.gz").write_bytes(gzip.compress(json.dumps(record).encode(), mtime=0))


if __name__ == "__main__":
    KEPT.mkdir(exist_ok=True)
    for each in SETUPS:
        keep(each)
