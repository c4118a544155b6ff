"""The Helm chart: installed on a real API server, and its containers run as plain processes."""

import base64
import json
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
import trustme
import yaml

import allocator
from benchmarks import servers
from benchmarks.control_plane import PROGRAMS, ControlPlane
from benchmarks.portal import EMBEDDED, Portal, eventually
from tests.collector.mocks import confine
from tests.collector.test_control_plane import kubectl
from tests.deployment import chart
from tests.needs import program
from tests.portal import samples
from tests.portal.server import need_servers

EVERYTHING = (
    *("ingress.enabled=true", "ingress.host=dra.example.com", "ingress.tlsSecret=tls", "monitoring.dashboard=true"),
    *("databaseUrl=postgresql://db/portal", "redisUrl=redis://redis/0"),
)
OPERATOR = ("monitoring.serviceMonitor=true", "monitoring.rules=true")
WEBHOOK = ("webhook.enabled=true", "webhook.secret=dra_hook_x")


@pytest.mark.parametrize("values", [(), chart.COLLECTOR_ALONE, EVERYTHING + OPERATOR + WEBHOOK])
def test_it_passes_the_linter_and_every_pod_is_restricted(values):
    done = chart.helm("lint", "--strict", chart.CHART, values=values)
    assert done.returncode == 0, done.stdout
    objects = chart.rendered(*values)
    owners = chart.of_kind(objects, "Deployment") + [
        each["spec"]["jobTemplate"] for each in chart.of_kind(objects, "CronJob")
    ]
    assert owners
    for pod in (each["spec"]["template"]["spec"] for each in owners):
        assert pod["securityContext"]["runAsNonRoot"] and not pod["enableServiceLinks"]
        assert all(
            each["securityContext"]["readOnlyRootFilesystem"]
            for each in pod["containers"] + pod.get("initContainers", [])
        )


@pytest.mark.parametrize(
    ("values", "words"),
    [(["redisUrl=redis://r"], "or neither"), (WEBHOOK, "https address"), (["portal.enabled=false"], "push.url")],
)
def test_values_that_cannot_work_are_refused(values, words):
    assert words in chart.helm("template", chart.CHART, values=values).stderr


def test_its_webhooks_are_the_ones_that_the_portal_makes(tmp_path):
    (authority := tmp_path / "ca.pem").write_bytes(trustme.CA().cert_pem.bytes())
    done = chart.helm(
        "template",
        chart.CHART,
        "-s",
        "templates/webhook.yaml",
        f"--set-file=webhook.caBundle={authority}",
        values=EVERYTHING + WEBHOOK,
    )
    made = allocator.webhook_configuration(
        "https://dra.example.com/admission/dra_hook_x", ca_bundle=authority.read_text()
    )
    ours = filter(None, yaml.safe_load_all(done.stdout))
    assert [each["webhooks"] for each in ours] == [each["webhooks"] for each in made["objects"]]


class Containers:
    """The containers of installed Deployments, as processes. Only paths and the address to listen on differ."""

    def __init__(self, folder, exits):
        self.folder, self.port, self._exits = folder, servers.free_port(), exits

    def start(self, deployment):
        pod, root = deployment["spec"]["template"]["spec"], self.folder / deployment["metadata"]["name"]
        (root / "etc/dra-portal").mkdir(parents=True)
        for volume in (each["configMap"]["name"] for each in pod["volumes"] if "configMap" in each):
            # A process outside a pod has no service account, so the same account comes from a kubeconfig.
            text = installed("configmap", volume)["data"]["clusters.yaml"]
            account = f"kubeconfig: {self.folder.parent / 'account'}"
            (root / "etc/dra-portal/clusters.yaml").write_text(text.replace("inCluster: true", account))
        for container in pod["initContainers"]:
            subprocess.run(container["command"] + container["args"], env=self.environment(container, root), check=True)
        (container,) = pod["containers"]
        local, env = {"0.0.0.0": "127.0.0.1", "8000": str(self.port)}, self.environment(container, root)
        process = subprocess.Popen(
            [local.get(each, each) for each in container["command"] + container["args"]], env=env
        )
        self._exits.callback(process.wait, 30)
        self._exits.callback(process.terminate)
        return container, env

    def environment(self, container, root):
        env = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
        for source in container.get("envFrom", ()):
            data = installed("secret", source["secretRef"]["name"])["data"]
            env |= {name: base64.b64decode(value).decode() for name, value in data.items()}
        return env | {each["name"]: f"{root}{v}" if (v := each["value"])[0] == "/" else v for each in container["env"]}


def installed(*names):
    return json.loads(kubectl("get", *names, "-n", "dra-portal", "-o", "json"))


def upgrade(*values):
    done = chart.helm("upgrade", "--install", "--create-namespace", "dra-portal", chart.CHART, values=values)
    assert done.returncode == 0, done.stderr


def runs_and_collects_its_cluster(folder):
    with ExitStack() as exits:
        containers, portal = Containers(folder, exits), Portal(folder, EMBEDDED)
        started = {each["metadata"]["name"]: containers.start(each) for each in installed("deployments")["items"]}
        portal.url, portal.env = f"http://127.0.0.1:{containers.port}", started["dra-portal-web"][1]
        headers = {"Host": "dra-portal.dra-portal.svc", "Authorization": f"Bearer {portal.token}"}

        def stuck():
            try:
                reply = portal.request(
                    "GET", "/api/v1/snapshots/latest/why/?cluster=default&namespace=ml", headers=headers
                )
            except ConnectionError:
                return None
            return reply.status == 200 and [each["name"] for each in reply.json["workloads"]]

        assert eventually(stuck, 60) == ["stuck"]
        for container, env in started.values():
            for probe in (container[name] for name in ("readinessProbe", "livenessProbe") if name in container):
                if "exec" in probe:
                    assert subprocess.run(probe["exec"]["command"], env=env).returncode == 0
                else:
                    portal.request("GET", probe["httpGet"]["path"], headers={"Host": "10.1.2.3:8000"}).expecting(200)


def test_an_install_runs_as_one_pod_and_then_on_postgresql_and_redis(tmp_path, monkeypatch):
    for name in (*PROGRAMS, "kubectl"):
        program(name)
    need_servers()
    with ControlPlane.started({}) as plane, ExitStack() as exits:
        confine(monkeypatch, plane.kubeconfig(tmp_path / "admin"), plane.port)
        plane.load(samples.cluster())
        upgrade()
        plane.kubeconfig(
            tmp_path / "account", kubectl("create", "token", "dra-portal-collector", "-n", "dra-portal").strip()
        )
        runs_and_collects_its_cluster(tmp_path / "one-pod")

        postgres, redis = servers.shared_postgres(), servers.Redis()
        exits.callback(redis.remove)
        redis.start()
        postgres.create("chart")
        addresses = f"databaseUrl={postgres.url('chart')}", f"redisUrl={redis.url}"
        upgrade(*addresses)
        secret = installed("secret", "dra-portal")["data"]
        runs_and_collects_its_cluster(tmp_path / "many")
        upgrade(*EVERYTHING, *addresses, *WEBHOOK, "portal.url=https://127.0.0.1:1")
        assert installed("secret", "dra-portal")["data"] == secret
        assert installed("ingress", "dra-portal") and installed("persistentvolumeclaim", "dra-portal")
