"""The Kubernetes client's kubeconfig loader, changed where it differs from kubectl or would change something."""

import json
import os
import subprocess
import sys
import time
from datetime import datetime, timedelta
from typing import Any

import jwt
from kubernetes.config import kube_config

from dra_portal.collector.errors import CollectError

_RENEWED_BEFORE_EXPIRY = timedelta(seconds=10)
_EXTENSION = "client.authentication.k8s.io/exec"
_Loader: Any = kube_config.KubeConfigLoader
_Merger: Any = kube_config.KubeConfigMerger
_FileOrData: Any = kube_config.FileOrData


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
