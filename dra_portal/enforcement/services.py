"""A cluster's webhook secret and setting, and the export of its policies."""

import secrets
from typing import Any

from django.conf import settings
from django.db import transaction
from django.utils import timezone

import allocator
from dra_portal.accounts import audit
from dra_portal.accounts.models import Token, User
from dra_portal.common.errors import Conflict, refusals_as_invalid
from dra_portal.enforcement.models import Webhook
from dra_portal.policies import active, impact
from dra_portal.snapshots import cache
from dra_portal.snapshots.models import Cluster

OWN_NAMESPACE = "dra-portal"
MAX_CA_BUNDLE = 2**18
APPLY = (
    "kubectl apply -f admission-policies.yaml --prune -l app.kubernetes.io/managed-by=dra-portal "
    "--prune-allowlist=admissionregistration.k8s.io/v1/ValidatingAdmissionPolicy "
    "--prune-allowlist=admissionregistration.k8s.io/v1/ValidatingAdmissionPolicyBinding"
)
REMOVE = (
    "kubectl delete validatingadmissionpolicybindings,validatingadmissionpolicies "
    "-l app.kubernetes.io/managed-by=dra-portal"
)
NEEDS_HTTPS = (
    "An API server calls webhooks only over TLS. Put the portal behind a TLS proxy, and set DRA_PORTAL_URL to its "
    "https address."
)


def has_https() -> bool:
    return bool(settings.PUBLIC_URL.startswith("https://"))


def webhook_of(cluster: Cluster) -> Webhook:
    return Webhook.objects.filter(cluster=cluster).first() or Webhook(cluster=cluster)


def by_secret(secret: str) -> Webhook | None:
    return Webhook.objects.select_related("cluster").filter(digest=_digest(secret)).first()


def _digest(secret: str) -> str:
    return Token.digest_of(secret.encode(errors="replace"))


def _for_change(user: User, cluster: Cluster) -> Webhook:
    user.require_admin()
    return Webhook.objects.select_for_update().get_or_create(cluster=cluster)[0]


@transaction.atomic
def issue(
    user: User, cluster: Cluster, namespace: str = OWN_NAMESPACE, ca_bundle: str = "", replaces: str | None = None
) -> dict[str, Any]:
    """A new secret in place of any old one: its `url`, and the `objects` and `yaml` to apply. None of it is kept.

    `replaces` is the edition that the user saw, so that reloading a page does not end the secret that it showed.
    """
    webhook = _for_change(user, cluster)
    if not has_https():
        raise Conflict(NEEDS_HTTPS)
    if replaces not in (None, webhook.edition):
        raise Conflict("The secret has changed since this form was shown, so no new one is made.")
    # With this prefix the log hides it anywhere, as it does an API token.
    secret = f"dra_hook_{secrets.token_urlsafe(32)}"
    url = f"{settings.PUBLIC_URL}/admission/{secret}"
    with refusals_as_invalid():
        made = allocator.webhook_configuration(
            url, namespace=namespace, ca_bundle=ca_bundle, on_unknown=webhook.on_unknown
        )
    audit.record(user, "webhook.rotated" if webhook.active else "webhook.created", cluster.name, cluster.name)
    webhook.digest, webhook.issued_at, webhook.issued_by = _digest(secret), timezone.now(), user.username
    webhook.save()
    return {"url": url, **made}


@transaction.atomic
def revoke(user: User, cluster: Cluster) -> None:
    webhook = _for_change(user, cluster)
    if webhook.active:
        webhook.digest, webhook.issued_at, webhook.issued_by = None, None, ""
        webhook.save()
        audit.record(user, "webhook.revoked", cluster.name, cluster.name)


@transaction.atomic
def set_on_unknown(user: User, cluster: Cluster, value: str) -> None:
    webhook = _for_change(user, cluster)
    if difference := audit.changes({"onUnknown": webhook.on_unknown}, {"onUnknown": value}):
        webhook.on_unknown = value
        webhook.save()
        audit.record(user, "webhook.changed", cluster.name, cluster.name, difference)


def export(cluster: Cluster) -> dict[str, Any]:
    """Under the cluster's own `onUnknown`: an API server does not lag, so the webhook's reason to skip is gone."""
    snapshot = impact.snapshots_of(cluster).first()
    loaded = cache.cluster(snapshot) if snapshot else None
    found = allocator.export_policies(active.in_force(cluster).policies, cluster=loaded, settings=cluster.settings)
    return {"snapshot": snapshot.pk if snapshot else None, **found}
