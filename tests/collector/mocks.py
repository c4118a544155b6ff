"""Servers on loopback that stand in for an API server and a portal, and an environment that leads only to them."""

import json
import os
import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

from dra_portal.collector import dump
from tests.portal import samples

TOKEN = "cluster-token-8c1f"
BUILT_IN = {
    "resource.k8s.io/v1": "resourceslices deviceclasses resourceclaims resourceclaimtemplates",
    "apps/v1": "daemonsets deployments",
    "node.k8s.io/v1": "runtimeclasses",
    "scheduling.k8s.io/v1": "priorityclasses",
    "rbac.authorization.k8s.io/v1": "roles clusterroles rolebindings clusterrolebindings",
}
KUEUE = "localqueues clusterqueues cohorts resourceflavors workloads"


class Mock:
    """Records each request. `script` holds, for a path, answers to give first; None lets a request through."""

    def __init__(self):
        self.requests, self.script = [], {}

    @contextmanager
    def serving(self, authority=None):
        mock = self

        class Handler(BaseHTTPRequestHandler):
            def respond(self):
                url, body = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0)))
                query = dict(parse_qsl(url.query))
                asked = SimpleNamespace(
                    method=self.command, path=url.path, query=query, headers=self.headers, body=body
                )
                mock.requests.append(asked)
                scripted = mock.script[url.path].pop(0) if mock.script.get(url.path) else None
                if not (answer := scripted() if callable(scripted) else scripted or mock.answer(asked)):
                    return  # the connection drops
                status, content, *headers = answer
                data = content if isinstance(content, bytes) else json.dumps(content).encode()
                self.send_response(status)
                for name, value in {"Content-Length": len(data), **dict(*headers)}.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(data)

            do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = respond

            def log_message(self, *_):
                pass

        with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
            if authority:
                context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
                authority.issue_cert("127.0.0.1").configure_cert(context)
                server.socket = context.wrap_socket(server.socket, server_side=True)
            self.port = server.server_port
            self.url = f"{'https' if authority else 'http'}://127.0.0.1:{self.port}"
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            try:
                yield self
            finally:
                server.shutdown()

    def asked(self, path):
        return [each for each in self.requests if each.path == path]

    def answer(self, request):
        return refusal(404)


def refusal(code, **headers):
    return code, {"kind": "Status", "message": f"refused with {code}", "code": code}, headers


class ApiServer(Mock):
    def __init__(self):
        super().__init__()
        self.objects, self.served = samples.cluster(5), dict(BUILT_IN)
        self.version = {"major": "1", "minor": "36", "gitVersion": "v1.36.2-eks-4f4795d"}

    def answer(self, request):
        if request.headers["Authorization"] != f"Bearer {TOKEN}":
            return refusal(401)
        if request.path == "/version":
            return 200, self.version
        if request.path == "/apis":
            groups = {}
            for group, version in (each.split("/") for each in self.served):
                groups.setdefault(group, []).append({"version": version})
            return 200, {"groups": [{"name": name, "versions": each} for name, each in groups.items()]}
        if plurals := self.served.get(request.path.removeprefix("/apis/")):
            return 200, {"resources": [{"name": name} for name in plurals.split()]}
        if "/configmaps/" in request.path:
            wanted = dict(zip(("namespace", "name"), request.path.split("/")[4::2], strict=True))
            return next(((200, each) for each in self.objects if each["metadata"] == wanted), refusal(404))
        return self._page(request)

    def _page(self, request):
        version, _, plural = request.path.split("/", 2)[2].rpartition("/")
        if version != "v1" and plural not in self.served.get(version, "").split():
            return refusal(404)
        items = [
            {key: value for key, value in each.items() if key not in ("apiVersion", "kind")}
            for each in self.objects
            if each["apiVersion"] == version and plural in (f"{each['kind'].lower()}{end}" for end in ("s", "es"))
        ]
        if selector := request.query.get("fieldSelector"):
            items = [each for each in items if (each["involvedObject"]["kind"] == "Pod") == ("!=" not in selector)]
        start = int(request.query.get("continue", 0))
        end = start + int(request.query["limit"])
        return 200, {"metadata": {"continue": str(end) if end < len(items) else ""}, "items": items[start:end]}


def fingerprint(objects):
    return dump.joined(map(dump.digest, objects))


def kubeconfig(path, url, user=None, name="mock", **cluster):
    content = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": name,
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "clusters": [{"name": name, "cluster": {"server": url, **cluster}}],
        "users": [{"name": name, "user": user or {"token": TOKEN}}],
    }
    path.write_text(json.dumps(content))
    return path


def confine(patch, config, port):
    """Every way that a client has of finding a cluster now leads to the test's own server."""
    from kubernetes.config import incluster_config

    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        patch.delenv(name)
    patch.setenv("HOME", str(config.parent))
    patch.setenv("KUBECONFIG", str(config))
    patch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    patch.setenv("KUBERNETES_SERVICE_PORT", str(port))
    patch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", str(config.parent / "token"))
    patch.setattr(incluster_config, "SERVICE_CERT_FILENAME", str(config.parent / "ca.crt"))


@contextmanager
def api_server(patch, folder):
    """Also notes the pauses between tries in `pauses`, rather than taking them."""
    with ApiServer().serving() as server:
        confine(patch, kubeconfig(folder / "kubeconfig", server.url), server.port)
        server.pauses = []
        patch.setattr("dra_portal.collector.transport.time", SimpleNamespace(sleep=server.pauses.append))
        yield server
    assert {each.method for each in server.requests} <= {"GET"}


def event(name, reason, **more):
    about = {"kind": "Pod", "namespace": "ml", "name": "stuck"}
    header = {"apiVersion": "v1", "kind": "Event", "metadata": {"name": name, "namespace": "ml"}}
    return header | {"involvedObject": about, "reason": reason, "message": f"about {reason}"} | more
