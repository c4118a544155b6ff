"""What an admin applies to a cluster: the webhook's configuration, or the policies as admission policies."""

from __future__ import annotations

import base64
import copy
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import urlsplit

from allocator.cluster.cluster import Cluster
from allocator.kube import InputError, Problem, dump_yaml
from allocator.kube.paths import Raw
from allocator.kube.validation.names import dns_label
from allocator.policy import Policies, compile_policies, merge_policies, read_settings
from allocator.policy.cluster_info import default_class
from allocator.policy.export.objects import API_VERSION, MANAGED, one_line, pods
from allocator.policy.export.plan import Export
from allocator.policy.model import NAME_LABEL

_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----\s[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----")
_CHANGES_PLACEMENT = " || ".join(
    ["request.operation != 'UPDATE'"]
    + [f"object.spec.?{name} != oldObject.spec.?{name}" for name in ("tolerations", "nodeSelector", "affinity")]
)
_LEARNED = [
    {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE"], "resources": ["namespaces"]},
    {
        "apiGroups": ["resource.k8s.io"],
        "apiVersions": ["v1"],
        "operations": ["CREATE"],
        "resources": ["resourceclaims", "resourceclaimtemplates"],
    },
]
_ON_UNKNOWN = {
    "skip": "a policy that cannot be decided is skipped with a warning",
    "deny": "a policy that could match a pod and cannot be decided denies it, with a message that says to retry",
}


def export_policies(
    policies: Policies, *, cluster: Cluster | None = None, settings: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """The policies, with the cluster's own, as ValidatingAdmissionPolicies and bindings. Raises InputError.

    Gives `{"objects", "yaml", "caveats": [{"code", "message"}], "policies": [{"name", "type", "enforcement", "status",
    "exportedAs", "notes": [{"code", "message"}]}]}`, in evaluation order. `status` is `exported`, `differs` (exported,
    but see the notes), `compiledIn` (an allow, which is part of what follows it), `leftOut` or `notNeeded`.
    `noMatchAction: deny` has a last row, of type `noMatch` and with no name.
    """
    found = compile_policies(policies)
    found = merge_policies(found, cluster.objects) if cluster else found
    export = Export(found, read_settings(settings), default_class(cluster.objects) if cluster else None)
    caveats = [each.to_dict() for each in (*found.caveats, *export.caveats())]
    comments = [
        "SchedulingPolicies as ValidatingAdmissionPolicies, exported by DRA Portal.",
        *(each["message"] for each in caveats),
        *(
            f"{row['name'] or 'noMatchAction'} ({row['status']}): {note['message']}"
            for row in export.rows
            for note in row["notes"]
        ),
    ]
    text = _document(comments, export.objects)
    return {"objects": export.objects, "yaml": text, "policies": export.rows, "caveats": caveats}


def webhook_configuration(
    url: str, *, namespace: str = "dra-portal", ca_bundle: str = "", on_unknown: str = "deny", timeout_seconds: int = 5
) -> dict[str, Any]:
    """`{"objects", "yaml"}` for webhooks at `url` + `/mutate` and `/validate`. Raises InputError.

    `namespace` is the portal's own, which is excluded like kube-system. `ca_bundle` is PEM text, of which only the
    certificates are kept. `on_unknown` is the webhook's setting, which the configuration only mentions.
    """
    certificates = _CERTIFICATE.findall(ca_bundle)
    if problems := [
        Problem("", path, None, message)
        for path, message in _faults(url, namespace, ca_bundle, on_unknown, timeout_seconds)
    ]:
        raise InputError(problems)
    trust = {"caBundle": base64.b64encode("\n".join([*certificates, ""]).encode()).decode()} if certificates else {}
    excluded = list(dict.fromkeys(filter(None, ["kube-system", namespace])))
    note = f"onUnknown was {on_unknown} when this was made: {_ON_UNKNOWN[on_unknown]}. It is set in the portal."

    def configuration(kind: str, mode: str, operations: Sequence[str], **more: Any) -> Raw:
        outside = {"key": NAME_LABEL, "operator": "NotIn", "values": list(excluded)}
        webhook = {
            "name": f"{mode}.policies.dra-portal.io",
            "clientConfig": {"url": f"{url.rstrip('/')}/{mode}", **trust},
            "rules": [pods(*operations)],
            "namespaceSelector": {"matchExpressions": [outside]},
            "failurePolicy": "Ignore",
            "sideEffects": "NoneOnDryRun",
            "timeoutSeconds": timeout_seconds,
            "admissionReviewVersions": ["v1"],
        }
        metadata = {"name": "dra-portal", "labels": dict(MANAGED), "annotations": {"dra-portal.io/note": note}}
        return {"apiVersion": API_VERSION, "kind": kind, "metadata": metadata, "webhooks": [webhook | more]}

    only_placement = [{"name": "changes-placement", "expression": _CHANGES_PLACEMENT}]
    objects = [
        configuration("MutatingWebhookConfiguration", "mutate", ["CREATE"], reinvocationPolicy="IfNeeded"),
        configuration(
            "ValidatingWebhookConfiguration", "validate", ["CREATE", "UPDATE"], matchConditions=only_placement
        ),
    ]
    validating = objects[1]["webhooks"]
    learning = {key: value for key, value in validating[0].items() if key != "matchConditions"}
    validating.append(copy.deepcopy(learning | {"name": "learn.policies.dra-portal.io", "rules": _LEARNED}))
    comments = [
        "The addresses hold a secret. Keep this file out of version control.",
        "failurePolicy: Ignore admits pods unchecked while the portal does not answer.",
        f"onUnknown: {on_unknown}, so {_ON_UNKNOWN[on_unknown]}.",
        "An admin can change that in the portal, without applying this again.",
    ]
    return {"objects": objects, "yaml": _document(comments, objects)}


def _faults(url: str, namespace: str, ca_bundle: str, on_unknown: str, seconds: int) -> Iterator[tuple[str, str]]:
    if not _is_plain_https(url):
        yield "url", "must be an https address with no user, query or fragment"
    if namespace and (fault := dns_label(namespace)):
        yield "namespace", fault
    if "PRIVATE KEY" in ca_bundle:
        yield "caBundle", "holds a private key; give only the certificate of the authority"
    elif ca_bundle.strip() and not _CERTIFICATE.search(ca_bundle):
        yield "caBundle", "must be PEM text, starting with -----BEGIN CERTIFICATE-----"
    if on_unknown not in _ON_UNKNOWN:
        yield "onUnknown", "must be skip or deny"
    if not 1 <= seconds <= 30:
        yield "timeoutSeconds", "must be from 1 to 30"


def _is_plain_https(url: str) -> bool:
    try:
        parts = urlsplit(url)
    except ValueError:
        return False
    return (
        parts.scheme == "https" and bool(parts.hostname) and "@" not in parts.netloc and not re.search(r"[?#\s]", url)
    )


def _document(comments: Iterable[str], objects: Iterable[Raw]) -> str:
    return "".join([*(f"# {one_line(each)}\n" for each in comments), *(f"---\n{dump_yaml(each)}" for each in objects)])
