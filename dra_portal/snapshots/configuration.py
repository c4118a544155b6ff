"""A cluster's settings for policies, Kueue and Karpenter."""

from collections.abc import Mapping
from typing import Any

from django.db import transaction

import allocator
from dra_portal.accounts import audit
from dra_portal.accounts.models import User
from dra_portal.snapshots.models import Cluster


@transaction.atomic
def change_settings(user: User, cluster: Cluster, values: Mapping[str, Any]) -> None:
    """Sets these and keeps the others; None puts one back to its default. Bad ones raise `allocator.InputError`."""
    user.require_admin()
    current = Cluster.objects.select_for_update().get(pk=cluster.pk).settings
    merged = {name: value for name, value in (current | dict(values)).items() if value is not None}
    allocator.check_settings(merged)
    cluster.settings = merged
    cluster.save(update_fields=["settings"])
    audit.record(user, "settings.changed", ", ".join(values), cluster.name)
