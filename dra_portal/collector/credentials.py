"""Finds the API server and signs in to it.

A kubeconfig can name a program to run, so it comes only from the command line or the operator's own files.
"""

import os
import re
import ssl
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import urllib3
import yaml

from dra_portal.collector.errors import CollectError
from dra_portal.collector.transport import Transport, open_pool, trusting

SECONDS = 90.0  # the API server gives up on a request after 60
_OWN_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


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


def default_namespace(kubeconfig: str | None, context: str | None) -> str:
    """As kubectl finds it: the context's, or else in a pod its own."""
    files = [_read(path) for path in _paths(kubeconfig)]
    if not files and _OWN_NAMESPACE.is_file():
        return _OWN_NAMESPACE.read_text().strip()
    name = context or _current_context(files)
    try:
        contexts = (each for file in files for each in file.get("contexts") or () if each["name"] == name)
        return str(next(contexts)["context"].get("namespace") or "default")
    except (StopIteration, TypeError, LookupError, AttributeError):  # connecting says what is wrong with the file
        return "default"


def _current_context(files: list[dict[str, Any]]) -> str | None:
    """kubectl takes the first file's. Left to itself, the client takes the last."""
    return next((each["current-context"] for each in files if each.get("current-context")), None)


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

    from dra_portal.collector.kubeconfig import Loader

    files, where = [_read(path) for path in paths], ", ".join(map(str, paths))
    context = context or _current_context(files)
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
