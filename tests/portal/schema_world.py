"""A running portal that holds one of everything, and for each operation of its API a request that succeeds.

Reads go to the cluster prod, which nothing changes. Writes go to lab, or to an object that is made for the one request.
"""

import contextlib
import itertools
import json

import yaml

from benchmarks import servers
from benchmarks.portal import eventually
from tests.engine.enforcement.reviews import review
from tests.portal import policy_samples as policies
from tests.portal import samples
from tests.portal import stage_samples as stages
from tests.portal.server import Portal

PUBLIC_URL = "https://localhost"
"""A webhook needs an https address. Nothing connects to it."""
OBJECTS = stages.cluster(*stages.waiting_workload(9))
WORKLOAD = list(yaml.safe_load_all(stages.job(gpus=2, parallelism=2)))
POD = [samples.claim(), samples.pod("probe")]
SETTINGS = {"kueueConfiguration": stages.CONFIGURATION, "dra": "simulate", "maxInstanceTypes": 50}
CHANGES = [{"op": "drainNode", "node": "node-0"}, {"op": "addNodes", "like": "node-1", "count": 2}]
REQUESTER = {"username": "ann", "groups": ["dev"]}
GATES = {"DRADeviceTaints": True}
WAIT = {"wait": 30}


class Documents(list):
    """Objects that are sent as text, once they have been tampered with as objects."""


class PublicPortal(Portal):
    def finished(self, url):
        """Its links say https, as they would behind a proxy."""
        return super().finished(url.replace("https://", "http://"))


@contextlib.contextmanager
def serving(folder):
    portal, port = PublicPortal(folder, migrated=True), servers.free_port()
    # There is no such kubeconfig, so a collection fails before it connects to anything.
    clusters = [{"name": "lab", "kubeconfig": "absent", "every": "1d"}]
    (folder / "clusters.yaml").write_text(json.dumps({"clusters": clusters}))
    portal.env |= {"DRA_PORTAL_CLUSTERS_FILE": str(folder / "clusters.yaml"), "DRA_PORTAL_URL": PUBLIC_URL}
    portal.env["DRA_PORTAL_LOG_FORMAT"] = "json"
    portal.url = f"http://127.0.0.1:{port}"
    with portal.running("serve", "--port", str(port)) as process:
        eventually(lambda: "State:" in portal.log.read_text() or process.poll() is not None, 120)
        assert process.poll() is None, portal.log.read_text()
        yield World(portal)


class World:
    def __init__(self, portal):
        self.portal, self._numbers = portal, itertools.count()
        collection = eventually(lambda: portal.everything("collections/"))[0]["id"]
        self.lab, prod = self._first("clusters/?name=lab"), self.make("clusters/", {"name": "prod"})
        self.user = self.make("users/", {"username": "ann", "role": "editor"})
        namespaces = [{"cluster": name, "name": "ml"} for name in ("prod", "lab")]
        team = self.make("teams/", {"name": "ml", "members": ["ann"], "namespaces": namespaces})
        policy = self.make("policies/", {"cluster": "prod", "team": "ml", "yaml": policies.text(count=3)})
        for cluster in (prod, self.lab):
            self.send("PATCH", f"clusters/{cluster}/settings/", {"settings": SETTINGS})
            self.send("PUT", f"clusters/{cluster}/catalogue/", json.dumps(stages.CATALOGUE))
        portal.imported("prod", samples.dump(samples.cluster(3)))
        snapshot, self.lab_snapshot = (portal.imported(name, samples.dump(OBJECTS)) for name in ("prod", "lab"))
        self.ids = {
            "audit": self._first("audit/"),
            "clusters": prod,
            "collections": portal.finished(f"collections/{collection}/")["id"],
            "decisions": self._decision(prod),
            "policies_impact": self._finished("policies/impact/", {"cluster": "prod", "yaml": policies.text("new")}),
            "plans": self._finished("plans/", {"cluster": "prod", "kind": "drains"}),
            "policies": policy,
            "runs": self._finished("runs/", {"cluster": "prod", "manifests": samples.text(*WORKLOAD, *POD)}),
            "snapshots": snapshot,
            "teams": team,
            "tokens": self._first("tokens/"),
            "users": self.user,
        }
        self.spare_cluster, self.spare_team = self.new("clusters/"), self.new("teams/")
        self.spare_user = self.make("users/", {"username": "spare", "role": "viewer"})
        self._cancelled = {}
        self._requests = self._reads() | self._of_access() | self._of_clusters() | self._of_policies() | self._jobs()

    def request(self, operation):
        """The parts of a request that succeeds, as `schemathesis.Case` names them."""
        name = operation.definition.raw["operationId"]
        parts = dict(self._requests[name]() if name in self._requests or operation.method.upper() != "GET" else {})
        path = parts.pop("path", {})
        if "{id}" in operation.path:
            path["id"] = parts.pop("id", None) or next(id for kind, id in self.ids.items() if name.startswith(kind))
        return (
            {"path_parameters": path, "query": {}}
            | ({"media_type": "application/json"} if "body" in parts else {})
            | parts
        )

    def send(self, method, path, body=None):
        return self.portal.api(method, path, body).expecting(200, 201, 202).json

    def make(self, path, body):
        return self.send("POST", path, body)["id"]

    def name(self):
        return f"made-{next(self._numbers)}"

    def new(self, path):
        return self.make(path, {"name": self.name()})

    def new_policy(self):
        return self.make("policies/", {"cluster": "lab", "policy": policies.document(self.name())})

    def _first(self, path):
        return self.portal.everything(path)[0]["id"]

    def _finished(self, path, body):
        made = self.portal.finished(f"{path}{self.make(path, body)}/")
        assert made["state"] == "succeeded", made
        return made["id"]

    def _decision(self, cluster):
        url = self.send("POST", f"clusters/{cluster}/webhook/", {})["url"].removeprefix(PUBLIC_URL)
        self.portal.request("POST", f"{url}/validate", json.dumps(review())).expecting(200)
        return eventually(lambda: self.portal.everything("decisions/"))[0]["id"]

    def _cancelling(self, path, body, query=""):
        """A job that was cancelled can be cancelled again, so the race with the worker has to be won only once."""

        def attempt():
            reply = self.portal.api("POST", path + query, body).expecting(202, 409)
            id = reply.json.get("id")
            return id and self.portal.api("POST", f"{path}{id}/cancel/").status == 200 and id

        self._cancelled[path] = self._cancelled.get(path) or eventually(attempt)
        return {"id": self._cancelled[path]}

    def _reads(self):
        stuck, expression = {"namespace": "ml", "name": "stuck"}, "device.attributes['gpu.example.com'].index > 0"
        return {
            "policies_export_retrieve": lambda: {"query": {"cluster": "prod", "team": "ml"}},
            "policies_order_list": lambda: {"query": {"cluster": "prod"}},
            "policies_revisions_retrieve": lambda: {"path": {"number": 1}},
            "runs_explanation_retrieve": lambda: {"query": {"workload": 0, "node": "node-0"}},
            "snapshots_explanation_retrieve": lambda: {"query": stuck | {"node": "node-1"}},
            "snapshots_latest_retrieve": lambda: {"query": {"cluster": "prod"}},
            "snapshots_map_retrieve": lambda: {"query": {"pod": "ml/stuck", "class": "gpu"}},
            "snapshots_node_retrieve": lambda: {"path": {"name": "node-0"}},
            "snapshots_pods_retrieve": lambda: {"path": dict(stuck)},
            "clusters_workload_retrieve": lambda: {"query": stuck | {"kind": "Pod"}},
            "snapshots_selector_retrieve": lambda: {"query": {"expression": expression, "deviceClass": "gpu"}},
        }

    def _of_access(self):
        def team():
            owned = [{"cluster": "lab", "name": self.name()}]
            return {
                "name": self.name(),
                "members": ["ann"],
                "clusters": ["lab"],
                "namespaces": owned,
                "groups": ["dev"],
            }

        return {
            "teams_create": lambda: {"body": team()},
            "teams_update": lambda: {"id": self.spare_team, "body": team()},
            "teams_partial_update": lambda: {"id": self.spare_team, "body": {"groups": ["ops"]}},
            "teams_destroy": lambda: {"id": self.new("teams/")},
            "tokens_create": lambda: {"body": {"name": self.name(), "scope": "read", "cluster": "lab", "days": 1}},
            "tokens_destroy": lambda: {"id": self.new("tokens/")},
            "users_create": lambda: {"body": {"username": self.name(), "role": "viewer"}},
            "users_partial_update": lambda: {"id": self.spare_user, "body": {"role": "editor", "active": False}},
        }

    def _of_clusters(self):
        def cluster():
            return {"name": self.name(), "description": "Spare", "members": ["ann"]}

        lab = {"id": self.lab}
        return {
            "clusters_create": lambda: {"body": cluster()},
            "clusters_update": lambda: {"id": self.spare_cluster, "body": cluster()},
            "clusters_partial_update": lambda: {"id": self.spare_cluster, "body": {"description": "Changed"}},
            "clusters_destroy": lambda: {"id": self.new("clusters/")},
            "clusters_catalogue_update": lambda: lab | {"body": stages.CATALOGUE},
            "clusters_catalogue_destroy": lambda: lab,
            "clusters_catalogue_learned_destroy": lambda: lab,
            "clusters_settings_partial_update": lambda: lab | {"body": {"settings": SETTINGS}},
            "clusters_webhook_create": lambda: lab | {"body": {"namespace": "portal"}},
            "clusters_webhook_partial_update": lambda: lab | {"body": {"onUnknown": "deny"}},
            "clusters_webhook_destroy": lambda: lab,
        }

    def _of_policies(self):
        def draft():
            return {"cluster": "lab", "team": "ml", "policy": policies.document(self.name())}

        def changed():
            id = self.new_policy()
            self.send("PATCH", f"policies/{id}/", {"team": "ml"})
            return id

        part = {"spec": {"rules": {"devices": {"minCount": 5}}}, "revision": 1}
        return {
            "policies_create": lambda: {"body": draft() | {"note": "New"}},
            "policies_update": lambda: {"id": self.new_policy(), "body": draft()},
            "policies_partial_update": lambda: {"id": self.new_policy(), "body": part},
            "policies_destroy": lambda: {"id": self.new_policy()},
            "policies_rollback_create": lambda: {"id": changed(), "body": {"revision": 1}},
            "policies_check_create": lambda: {"body": draft()},
            "policies_import_create": lambda: {"body": draft() | {"prune": True}},
            "policies_diff_create": lambda: {"body": draft()},
            "policies_try_create": lambda: {"body": draft() | {"pod": Documents(POD), "requester": REQUESTER}},
            "policies_impact_create": lambda: {"query": WAIT, "body": draft()},
            "policies_impact_cancel_create": lambda: self._cancelling("policies/impact/", draft()),
        }

    def _jobs(self):
        def idle():
            eventually(lambda: self.send("GET", "collections/?page_size=1")["results"][0]["finishedAt"])
            return {"cluster": "lab"}

        def imported():
            return self.portal.imported("lab", samples.dump(samples.cluster(1)))

        manifests = {"manifests": Documents(WORKLOAD), "changes": CHANGES, "featureGates": GATES, "kubernetes": "1.35"}
        what_if = manifests | {"cluster": "prod", "settings": SETTINGS, "requester": REQUESTER, "headroom": True}
        condition = {"attribute": "gpu.example.com/index", "operator": "==", "value": "1"}
        form = {"name": "built", "requests": [{"class": "gpu", "count": 2, "conditions": [condition]}]}
        dump = {"body": Documents(OBJECTS), "media_type": "application/octet-stream"}
        return {
            "collections_create": lambda: {"query": WAIT, "body": idle()},
            "collections_cancel_create": lambda: self._cancelling("collections/", idle()),
            "plans_create": lambda: {
                "query": WAIT,
                "body": {"cluster": "prod", "kind": "upgrade", "kubernetes": "1.36"},
            },
            "plans_cancel_create": lambda: self._cancelling("plans/", {"cluster": "lab", "kind": "drains"}),
            "runs_create": lambda: {"query": WAIT, "body": what_if},
            "runs_cancel_create": lambda: self._cancelling("runs/", {"cluster": "lab", "manifests": stages.job()}),
            "snapshots_create": lambda: dump | {"query": WAIT | {"cluster": "lab"}},
            "snapshots_cancel_create": lambda: self._cancelling("snapshots/", samples.dump(OBJECTS), "?cluster=lab"),
            "snapshots_destroy": lambda: {"id": self.make("snapshots/?cluster=lab", samples.dump(samples.cluster(1)))},
            "snapshots_diagnose_create": lambda: {"id": imported(), "query": WAIT},
            "snapshots_pin_create": lambda: {"id": self.lab_snapshot},
            "snapshots_pin_destroy": lambda: {"id": self.lab_snapshot},
            "snapshots_build_claim_create": lambda: {"body": form},
            "snapshots_check_create": lambda: {"body": manifests},
        }
