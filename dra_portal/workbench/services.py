"""Help with writing a what-if. Nothing here allocates, so it answers in the web process."""

from typing import Any

from django.core.exceptions import ValidationError

import allocator
from dra_portal.accounts.models import User
from dra_portal.common.errors import refusals_as_invalid
from dra_portal.diagnoses.services import present_arguments
from dra_portal.snapshots import cache, configuration, tenants
from dra_portal.snapshots.models import Snapshot
from dra_portal.workbench.examples import examples_for

MAX_CHECKED_CHARACTERS = 200_000
RESULTS = ("true", "false", "error")


def check_manifests(
    user: User,
    snapshot: Snapshot,
    manifests: str,
    *,
    kubernetes: str | None = None,
    feature_gates: dict[str, bool] | None = None,
    changes: list[dict[str, Any]] | None = None,
    namespace: str | None = None,
) -> list[dict[str, Any]]:
    user.require_editor()
    if len(manifests) > MAX_CHECKED_CHARACTERS:
        raise ValidationError({"manifests": "The text is too long to check at once. Running it will check it."})
    chosen = configuration.checked(kubernetes, feature_gates)
    with cache.engine(snapshot, **chosen) as cluster:
        text = allocator.blank_secrets(manifests).encode(errors="replace")
        return allocator.validate(cluster, text, changes=changes, namespace=namespace or None)


def vocabulary(snapshot: Snapshot) -> list[dict[str, Any]]:
    with cache.engine(snapshot) as cluster:
        return list(allocator.vocabulary(cluster)["classes"])


def has_derived_attributes(snapshot: Snapshot) -> bool:
    with cache.engine(snapshot) as cluster:
        return cluster.feature_gates["DRADerivedAttributes"]


def examples(snapshot: Snapshot) -> list[dict[str, str]]:
    namespaces = list(snapshot.cluster.owned_namespaces.order_by("-name").values_list("name", flat=True))
    with cache.engine(snapshot) as cluster:
        found = examples_for(
            cluster, snapshot.namespaces or namespaces, present_arguments(tenants.cluster_of(snapshot))
        )
    return [each for each in found if not allocator.names_a_neighbour(str(each))]


def build_claim(snapshot: Snapshot, form: Any) -> dict[str, Any]:
    with cache.engine(snapshot) as cluster, refusals_as_invalid():
        return allocator.build_claim(cluster, form)


def try_selector(snapshot: Snapshot, expression: str, **scope: Any) -> dict[str, Any]:
    with cache.engine(snapshot) as cluster, refusals_as_invalid():
        return allocator.try_selector(cluster, expression, **scope)
