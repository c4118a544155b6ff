"""A client of a real API server, and a TLS proxy for it to reach the portal through."""

import contextlib
import http.client
import http.server
import json
import re
import socket
import ssl
import subprocess
import threading
import uuid
from urllib.parse import urlsplit

import trustme

from benchmarks.control_plane import collection
from benchmarks.portal import Reply, eventually

ADMISSION = "admissionregistration.k8s.io/v1"
POLICY, BINDING = "ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding"


class Kube:
    def __init__(self, plane, folder):
        self.plane, self.folder = plane, folder
        self.kubeconfig = plane.kubeconfig(folder / "kubeconfig.json")
        self._token = json.loads(self.kubeconfig.read_text())["users"][0]["user"]["token"]
        trust = ssl.create_default_context(cafile=plane.certificate)
        self.connection = http.client.HTTPSConnection("127.0.0.1", plane.port, context=trust, timeout=120)

    def send(self, method, path, body=None, requester=None):
        data = b"" if body is None else json.dumps(body).encode()
        kind = "application/json-patch+json" if method == "PATCH" else "application/json"
        headers = [("Authorization", f"Bearer {self._token}"), ("Content-Type", kind), ("Content-Length", len(data))]
        if requester:
            headers += [("Impersonate-User", requester[0].encode())]
            headers += [("Impersonate-Group", group) for group in requester[1]]
        self.connection.putrequest(method, path)
        for header in headers:
            self.connection.putheader(*header)
        self.connection.endheaders(data)
        response = self.connection.getresponse()
        return Reply(response.status, response.headers, response.read().decode())

    def create(self, body, query="?fieldValidation=Strict", requester=None):
        path = collection(body["apiVersion"], body["kind"], body["metadata"].get("namespace", ""))
        return self.send("POST", path + query, body, requester)

    def attempt(self, body, requester=None):
        return self.create(body, "?dryRun=All", requester)

    def items(self, api, kind):
        found = self.send("GET", collection(api, kind)).expecting(200).json["items"]
        return [{"apiVersion": api, "kind": kind} | each for each in found]

    def clear(self, *kinds):
        for kind in kinds:
            self.send("DELETE", collection(ADMISSION, kind)).expecting(200)

    def snapshot(self):
        kinds = [("v1", "Namespace"), ("scheduling.k8s.io/v1", "PriorityClass")]
        roles = ("Role", "ClusterRole", "RoleBinding", "ClusterRoleBinding")
        kinds += [("rbac.authorization.k8s.io/v1", kind) for kind in roles]
        return [each for kind in kinds for each in self.items(*kind)]

    def user_info(self, requester):
        asking = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview", "metadata": {}}
        return self.create(asking, "", requester).expecting(201).json["status"]["userInfo"]

    def enforce(self, objects):
        """Makes these the only admission policies. One more, made last, shows when they are all in effect."""
        self.clear(BINDING, POLICY)
        mark = uuid.uuid4().hex
        rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["configmaps"]}
        check = {"expression": "object.metadata.name != 'probe'", "message": mark}
        specs = {
            POLICY: {"matchConstraints": {"resourceRules": [rule]}, "validations": [check]},
            BINDING: {"policyName": "last", "validationActions": ["Deny"]},
        }
        last = [{"apiVersion": ADMISSION, "kind": k, "metadata": {"name": "last"}, "spec": v} for k, v in specs.items()]
        for each in (*objects, *last):
            self.create(each).expecting(201)
        probe = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "probe", "namespace": "default"}}
        self.plane.until(lambda: mark in self.attempt(probe).text)

    def type_warnings(self):
        def checked():
            found = self.items(ADMISSION, POLICY)
            return found if all(each.get("status", {}).get("observedGeneration") for each in found) else None

        return [
            w
            for each in self.plane.until(checked)
            for w in each["status"]["typeChecking"].get("expressionWarnings", ())
        ]

    @contextlib.contextmanager
    def controllers(self, names):
        command = [
            "kube-controller-manager",
            f"--kubeconfig={self.kubeconfig}",
            f"--controllers={names}",
            *("--leader-elect=false", "--secure-port=0", "--kube-api-qps=500", "--kube-api-burst=500"),
        ]
        with (
            (self.folder / f"{names}.log").open("w") as log,
            subprocess.Popen(command, stdout=log, stderr=log) as run,
        ):
            try:
                yield
            finally:
                run.kill()


@contextlib.contextmanager
def tls_proxy(portal):
    """Gives its address and its authority's certificate. The portal need not be running yet."""

    class Forward(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            forwarded = {"X-Forwarded-Proto": "https", "X-Forwarded-For": self.client_address[0]}
            with contextlib.closing(http.client.HTTPConnection(urlsplit(portal.url).netloc, timeout=60)) as behind:
                behind.request(self.command, self.path, body, dict(self.headers) | forwarded)
                answer = behind.getresponse()
                data = answer.read()
            self.send_response_only(answer.status)
            for name, value in answer.headers.items():
                if name not in ("Transfer-Encoding", "Connection"):
                    self.send_header(name, value)
            self.end_headers()
            self.wfile.write(data)

        do_GET = do_POST

    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Forward) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"https://127.0.0.1:{server.server_port}", authority.cert_pem.bytes().decode()
        finally:
            server.shutdown()


@contextlib.contextmanager
def serving_as(portal, public_url, *options):
    """The portal announces only its public address, so its own port is chosen here."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    portal.env |= {"DRA_PORTAL_URL": public_url, "DRA_PORTAL_LOG_FORMAT": "json"}
    with portal.running("serve", "--port", str(port), *options) as process:
        eventually(lambda: "State:" in portal.log.read_text() or process.poll() is not None, 120)
        assert process.poll() is None, portal.log.read_text()
        portal.url = f"http://127.0.0.1:{port}"
        portal.password = re.search(r"with the password (\S+)", portal.log.read_text())[1]
        yield
