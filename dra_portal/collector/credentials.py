"""Finds the API server and signs in to it.

A kubeconfig can name a program to run, so it comes only from the command line or the operator's own files.
"""

import json
import os
import re
import ssl
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import jwt
import urllib3
import yaml
from kubernetes.config import kube_config

from dra_portal.collector.errors import CollectError
from dra_portal.collector.transport import Transport, open_pool, trusting

_RENEWED_BEFORE_EXPIRY = timedelta(seconds=10)
_EXTENSION = "client.authentication.k8s.io/exec"
_Loader: Any = kube_config.KubeConfigLoader
_Merger: Any = kube_config.KubeConfigMerger
_FileOrData: Any = kube_config.FileOrData
SECONDS = 90.0  # the API server gives up on a request after 60


class Loader(_Loader):
    """The reader of a kubeconfig. A credential plugin may take `seconds`. Embedded keys are written to `folder`."""

    def __init__(self, paths: str, context: str, folder: str, seconds: float) -> None:
        super().__init__(_Merger(paths).config, context, config_base_path=None, temp_file_path=folder)
        self._seconds = seconds

    def _refresh_oidc(self, provider: Any) -> None:
        """Never refreshes: a provider may replace the refresh token when it is used, and kubectl would lose it."""
        claims = jwt.decode(provider["config"]["id-token"], options={"verify_signature": False})
        if claims["exp"] <= time.time():
            raise CollectError(
                "The kubeconfig's OIDC id-token has expired. Run kubectl once to renew it, and try again."
            )

    def _load_from_exec_plugin(self) -> bool:
        if "exec" not in self._user:
            return False
        status = self._run_plugin(self._user["exec"].value)
        if status.get("token"):
            self.token = f"Bearer {status['token']}"
        if status.get("clientCertificateData"):
            self.cert_file, self.key_file = (
                self._file(status, key) for key in ("clientCertificateData", "clientKeyData")
            )
        elif not status.get("token"):
            raise CollectError("The credential plugin gave neither a token nor a certificate.")
        if expiry := status.get("expirationTimestamp"):
            # The client renews five minutes early, which for a short-lived token is before each request.
            early = kube_config.EXPIRY_SKEW_PREVENTION_DELAY
            self.expiry = datetime.fromisoformat(expiry) + early - _RENEWED_BEFORE_EXPIRY
        return True

    def _file(self, status: dict[str, Any], key: str) -> Any:
        data = _FileOrData(status, None, key, base64_file_content=False, temp_file_path=self._temp_file_path)
        return data.as_file()

    def _run_plugin(self, plugin: dict[str, Any]) -> dict[str, Any]:
        """Its standard error is ours, since that is where it prompts. Its output is never quoted."""
        name = plugin["command"]
        interactive = plugin.get("interactiveMode") != "Never" and sys.stdin is not None and sys.stdin.isatty()
        environment = os.environ | {each["name"]: each["value"] for each in plugin.get("env") or ()}
        environment["KUBERNETES_EXEC_INFO"] = json.dumps(self._exec_info(plugin, interactive))
        try:
            done = subprocess.run(
                [name, *(plugin.get("args") or ())],
                stdin=None if interactive else subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                cwd=self._get_base_path(self._user.path) or None,
                env=environment,
                timeout=self._seconds,
                check=False,
            )
        except OSError as error:
            hint = " ".join(str(plugin.get("installHint") or "").split())
            raise CollectError(
                f"The credential plugin {name} cannot be run: {error.strerror}. {hint}".strip()
            ) from None
        except subprocess.TimeoutExpired:
            raise CollectError(f"The credential plugin {name} gave no answer in {self._seconds:g} s.") from None
        if done.returncode:
            raise CollectError(f"The credential plugin {name} failed with status {done.returncode}.")
        try:
            return dict(json.loads(done.stdout)["status"])
        except (ValueError, LookupError, TypeError):
            raise CollectError(f"The credential plugin {name} did not print an ExecCredential.") from None

    def _exec_info(self, plugin: dict[str, Any], interactive: bool) -> dict[str, Any]:
        spec: dict[str, Any] = {"interactive": interactive}
        if plugin.get("provideClusterInfo"):
            cluster = self._cluster.value
            own = (each["extension"] for each in cluster.get("extensions") or () if each["name"] == _EXTENSION)
            spec["cluster"] = cluster | {"config": next(own, None)}
        return {"apiVersion": plugin["apiVersion"], "kind": "ExecCredential", "spec": spec}


@contextmanager
def connect(
    kubeconfig: str | None = None, context: str | None = None, in_cluster: bool = False, seconds: float = SECONDS
) -> Iterator[Transport]:
    """In kubectl's order: `kubeconfig`, KUBECONFIG, ~/.kube/config, and last the pod's own account."""
    paths = [] if in_cluster else _paths(kubeconfig)
    if not paths and not in_cluster and (context or not os.environ.get("KUBERNETES_SERVICE_HOST")):
        raise CollectError("There is no kubeconfig. Give --kubeconfig, set KUBECONFIG, or run in a pod.")
    from kubernetes import client  # takes 75 MB, which no other command should pay

    with ExitStack() as stack:
        configuration: Any = client.Configuration(host="")
        proxy = None
        if paths:
            # The client writes embedded keys to files, and would leave them there for as long as a worker lives.
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="dra-portal-"))
            proxy = _from_files(configuration, paths, context, folder, seconds)
        else:
            _from_pod(configuration)
        if not _is_address(configuration.host):
            raise CollectError("The kubeconfig's `server` must be an address such as https://example.com:6443.")

        def headers() -> dict[str, str]:
            return {each["key"]: each["value"].strip() for each in configuration.auth_settings().values()}

        options = {"server_hostname": configuration.tls_server_name} if configuration.tls_server_name else {}
        options |= {} if configuration.verify_ssl else {"cert_reqs": ssl.CERT_NONE}
        with open_pool(configuration.host, _tls_context(configuration), proxy, **options) as pool:
            yield Transport(pool, configuration.host, headers, seconds)


def _tls_context(configuration: Any) -> ssl.SSLContext:
    try:
        context = trusting(configuration.ssl_ca_cert)
        if configuration.cert_file:
            context.load_cert_chain(configuration.cert_file, configuration.key_file)
    except OSError:
        raise CollectError(
            "The kubeconfig's certificate authority, client certificate or key cannot be read."
        ) from None
    if not configuration.verify_ssl:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


def _is_address(text: str) -> bool:
    try:
        url = urllib3.util.parse_url(text)
    except ValueError:
        return False
    return url.scheme in ("http", "https") and bool(url.host)


def _paths(kubeconfig: str | None) -> list[Path]:
    """Files that are named but missing are an error: falling back would read some other cluster."""
    named = [kubeconfig] if kubeconfig else list(filter(None, os.environ.get("KUBECONFIG", "").split(os.pathsep)))
    found = [path for name in named or ["~/.kube/config"] if (path := Path(os.path.expanduser(name))).exists()]
    if named and not found:
        raise CollectError(f"There is no kubeconfig at {' or '.join(named)}.")
    return found


def _from_pod(configuration: Any) -> None:
    from kubernetes import config

    try:
        config.load_incluster_config(configuration)  # type: ignore[no-untyped-call]
    except (config.ConfigException, OSError) as error:
        raise CollectError(f"The pod's service account cannot be used: {error}") from None


def _from_files(configuration: Any, paths: list[Path], context: str | None, folder: str, seconds: float) -> str | None:
    """Gives the cluster's `proxy-url`, if it has one."""
    from kubernetes import config

    pass

    files, where = [_read(path) for path in paths], ", ".join(map(str, paths))
    # kubectl takes the first file's current context. Left to itself, the client takes the last.
    context = context or next((each["current-context"] for each in files if each.get("current-context")), None)
    if not context:
        raise CollectError(f"{where}: there is no current context. Name one.")
    try:
        joined = os.pathsep.join(str(path) for path, content in zip(paths, files, strict=True) if content)
        loader = Loader(joined, context, folder, seconds)
        loader.load_and_set(configuration)
        return getattr(loader, "proxy", None)
    except config.ConfigException as error:
        raise CollectError(f"{where}: context {context} cannot be used: {_fault(str(error))}.") from None
    except (OSError, ValueError, TypeError, LookupError, AttributeError) as error:
        fault = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) else "the file is malformed"
        raise CollectError(f"{where}: context {context} cannot be used: {fault}.") from None


def _fault(message: str) -> str:
    """The client's messages quote whole entries, tokens and all, so only these parts of them are passed on."""
    if found := re.search(r"Expected object with name (\S+) in .*/(context|cluster|user)s list", message):
        return f"there is no {found[2]} named {found[1]}"
    if found := re.search(r"Expected key (\S+) in", message):
        return f"`{found[1]}` is missing"
    if message.startswith("File does not exist: "):
        return f"there is no file {message.partition(': ')[2]}"
    return "the file is malformed"


def _read(path: Path) -> dict[str, Any]:
    content = read_yaml(path) or {}
    if not isinstance(content, dict):
        raise CollectError(f"{path} is not a kubeconfig.")
    return content


def read_yaml(path: Path) -> Any:
    """An error gives the line's number and not its text, which may hold a key."""
    try:
        return yaml.safe_load(path.read_bytes())
    except OSError as error:
        raise CollectError(f"Cannot read {path}: {error.strerror}.") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        raise CollectError(f"{path}{f', line {mark.line + 1}' if mark else ''}: this is not valid YAML.") from None
