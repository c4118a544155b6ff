"""A throw-away Kubernetes control plane on loopback, from the programs on PATH."""

from __future__ import annotations

import base64
import json
import re
import secrets
import shutil
import socket
import ssl
import subprocess
import tempfile
import time
import urllib.error
import urllib.request
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeVar

from benchmarks.objects import Object

T = TypeVar("T")
PROGRAMS = ("etcd", "kube-apiserver", "kube-scheduler")
_REPLACED = ("Node", "Pod", "DeviceClass", "ResourceClaim", "ResourceSlice")
_BATCH = 100
_PATIENCE = 120


def missing_programs() -> list[str]:
    return [name for name in PROGRAMS if not shutil.which(name)]


class ControlPlane:
    """etcd and an API server. Use `started` to get one."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._token = secrets.token_hex(16)
        self._etcd, self._peer, self._api, self._scheduler = _free_ports(4)
        self._processes: dict[str, subprocess.Popen[bytes]] = {}

    @classmethod
    @contextmanager
    def started(cls, gates: Mapping[str, bool]) -> Iterator[ControlPlane]:
        with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
            plane = cls(Path(folder))
            stack.enter_context(plane._storage())
            stack.enter_context(plane._api_server(gates))
            plane.until(lambda: plane._secure(plane._api, "api", "/readyz"))
            yield plane

    @property
    def port(self) -> int:
        return self._api

    @property
    def certificate(self) -> Path:
        return self._folder / "api" / "apiserver.crt"

    def kubeconfig(self, path: Path, token: str | None = None) -> Path:
        """Writes one for this token, or else for the administrator."""
        server = {"server": f"https://127.0.0.1:{self._api}", "certificate-authority": str(self.certificate)}
        access = {
            "current-context": "only",
            "contexts": [{"name": "only", "context": {"cluster": "only", "user": "only"}}],
            "clusters": [{"name": "only", "cluster": server}],
            "users": [{"name": "only", "user": {"token": token or self._token}}],
        }
        path.write_text(json.dumps(access))
        return path

    @contextmanager
    def scheduler(self, gates: Mapping[str, bool]) -> Iterator[None]:
        """A new scheduler that filters every node. It reads the whole cluster before it tries any pod."""
        settings = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": "access.json", "qps": 1000, "burst": 1000},
            "leaderElection": {"leaderElect": False},
            "percentageOfNodesToScore": 100,
        }
        self.kubeconfig(self._folder / "access.json")
        (self._folder / "scheduler.json").write_text(json.dumps(settings))
        flags = _serving(self._scheduler, "scheduler", gates)
        flags |= {"config": "scheduler.json", "authorization-always-allow-paths": "/metrics,/readyz"}
        with self._running("kube-scheduler", flags):
            self.until(lambda: self._secure(self._scheduler, "scheduler", "/readyz"))
            yield

    def load(self, objects: Sequence[Object]) -> None:
        """Adds these objects, status included, in place of all nodes, pods, classes, claims and slices.

        They are written straight to etcd, a hundred at a time, since the API takes two requests for each.
        """
        versions = dict.fromkeys(_REPLACED[:2], "v1") | dict.fromkeys(_REPLACED[2:], "resource.k8s.io/v1")
        for kind, version in (versions | {each["kind"]: each["apiVersion"] for each in objects}).items():
            path, reply = collection(version, kind), {}
            prefix = f"/registry/{'minions' if kind == 'Node' else path.rpartition('/')[2]}"
            puts = [{"request_put": _stored(prefix, each)} for each in objects if each["kind"] == kind]
            if kind in _REPLACED:
                reply = self._write("deleterange", {"key": _encoded(f"{prefix}/"), "range_end": _encoded(f"{prefix}0")})
            for start in range(0, len(puts), _BATCH):
                reply = self._write("txn", {"success": puts[start : start + _BATCH]})
            if puts or reply.get("deleted"):
                self._await_cache(path, reply["header"]["revision"])

    def create(self, body: Object) -> None:
        """Raises OSError with the API server's answer, if that refuses."""
        self._secure(self._api, "api", _collection(body), body)

    def read(self, like: Object) -> Any:
        return json.loads(self._secure(self._api, "api", f"{_collection(like)}/{like['metadata']['name']}"))

    def items(self, version: str, kind: str) -> list[Object]:
        return list(json.loads(self._secure(self._api, "api", collection(version, kind)))["items"])

    def version(self) -> str:
        return str(json.loads(self._secure(self._api, "api", "/version"))["gitVersion"])

    def scheduler_metrics(self) -> str:
        return self._secure(self._scheduler, "scheduler", "/metrics")

    def until(self, probe: Callable[[], T | None]) -> T:
        """Ask until there is an answer. Raises RuntimeError if a program ends or none comes."""
        deadline, trouble = time.monotonic() + _PATIENCE, ""
        while time.monotonic() < deadline:
            for name, process in self._processes.items():
                if process.poll() is not None:
                    raise RuntimeError(f"{name} ended: {(self._folder / f'{name}.log').read_text()[-2000:]}")
            try:
                if answer := probe():
                    return answer
            except OSError as error:
                trouble = str(error)
            time.sleep(0.1)
        raise RuntimeError(f"the control plane gave no answer in {_PATIENCE} s. {trouble}")

    @contextmanager
    def _storage(self) -> Iterator[None]:
        clients, peers = f"http://127.0.0.1:{self._etcd}", f"http://127.0.0.1:{self._peer}"
        flags = dict.fromkeys(("listen-client-urls", "advertise-client-urls"), clients)
        flags |= dict.fromkeys(("listen-peer-urls", "initial-advertise-peer-urls"), peers)
        flags |= {"initial-cluster": f"default={peers}", "max-request-bytes": str(10 << 20)}
        with self._running("etcd", flags):
            yield

    @contextmanager
    def _api_server(self, gates: Mapping[str, bool]) -> Iterator[None]:
        (self._folder / "users.csv").write_text(f"{self._token},bench,bench,system:masters\n")
        flags = _serving(self._api, "api", gates) | {
            "etcd-servers": f"http://127.0.0.1:{self._etcd}",
            "advertise-address": "127.0.0.1",
            "endpoint-reconciler-type": "none",
            "service-cluster-ip-range": "127.0.1.0/24",
            "token-auth-file": "users.csv",
            "authorization-mode": "RBAC",
            "disable-admission-plugins": "NamespaceLifecycle,PodSecurity,ServiceAccount",
            # Any key will do to sign service accounts' tokens. The server has made this one by the time it looks.
            "service-account-key-file": "api/apiserver.key",
            "service-account-signing-key-file": "api/apiserver.key",
            "service-account-issuer": "bench",
        }
        with self._running("kube-apiserver", flags):
            yield

    @contextmanager
    def _running(self, program: str, flags: Mapping[str, str]) -> Iterator[None]:
        command = [program, *(f"--{name}={value}" for name, value in flags.items())]
        with (
            (self._folder / f"{program}.log").open("wb") as log,
            subprocess.Popen(command, cwd=self._folder, stdout=log, stderr=log) as process,
        ):
            self._processes[program] = process
            try:
                yield
            finally:
                self._processes.pop(program).kill()

    def _await_cache(self, path: str, revision: str) -> None:
        """The scheduler lists from the API server's cache, which trails etcd."""
        query = f"resourceVersion={revision}&resourceVersionMatch=NotOlderThan&fieldSelector=metadata.name%3Dnone"
        self.until(lambda: self._secure(self._api, "api", f"{path}?{query}"))

    def _write(self, operation: str, body: Object) -> Any:
        return json.loads(_send(f"http://127.0.0.1:{self._etcd}/v3/kv/{operation}", body, {}, None))

    def _secure(self, port: int, certificates: str, path: str, body: Object | None = None) -> str:
        trust = ssl.create_default_context(cadata=_certificates(self._folder / certificates))
        headers = {"Authorization": f"Bearer {self._token}"} if port == self._api else {}
        return _send(f"https://127.0.0.1:{port}{path}", body, headers, trust)


def _send(url: str, body: Object | None, headers: Mapping[str, str], trust: ssl.SSLContext | None) -> str:
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(url, data, {"Content-Type": "application/json", **headers})
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=trust))
    try:
        with direct.open(request, timeout=_PATIENCE) as response:
            return str(response.read().decode())
    except urllib.error.HTTPError as error:
        raise OSError(f"{url}: {error.read().decode()}") from error


def _certificates(folder: Path) -> str:
    """The self-signed certificates that a program has written. Raises OSError until there are some."""
    if text := "".join(each.read_text() for each in folder.glob("*.crt")):
        return text
    raise FileNotFoundError(folder)


def _serving(port: int, certificates: str, gates: Mapping[str, bool]) -> dict[str, str]:
    listed = ",".join(f"{name}={str(on).lower()}" for name, on in gates.items())
    return {"bind-address": "127.0.0.1", "secure-port": str(port), "cert-dir": certificates, "feature-gates": listed}


def _free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def collection(version: str, kind: str, namespace: str = "") -> str:
    """The path under which the API server has a kind."""
    plural = re.sub("ys$", "ies", re.sub("sss$", "sses", f"{kind.lower()}s"))
    return f"/api{'s' * ('/' in version)}/{version}{f'/namespaces/{namespace}' * bool(namespace)}/{plural}"


def _collection(body: Object) -> str:
    return collection(body["apiVersion"], body["kind"], body["metadata"].get("namespace", ""))


def _stored(prefix: str, body: Object) -> dict[str, str]:
    metadata = {"uid": str(uuid.uuid4()), **body["metadata"]}
    key = "/".join(filter(None, (prefix, metadata.get("namespace"), metadata["name"])))
    return {"key": _encoded(key), "value": _encoded(json.dumps(body | {"metadata": metadata}))}


def _encoded(text: str) -> str:
    return base64.b64encode(text.encode()).decode()
