"""Starting plans, and who may read them."""

from typing import Any

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import QuerySet

import allocator
from dra_portal.accounts.models import User
from dra_portal.diagnoses.services import in_force
from dra_portal.jobs import services as jobs
from dra_portal.plans.models import Kind, Plan
from dra_portal.runs.services import check_length
from dra_portal.snapshots import access, cache, configuration, tenants, terms
from dra_portal.snapshots.models import Snapshot

PLAN = "plan"
OPTIONS = {
    Kind.DEFRAGMENTATION: ("device_class", "pod", "keep", "manifests", "namespace"),
    Kind.CAPACITY: ("like", "spares", "manifests", "namespace"),
    Kind.DRAINS: ("nodes",),
    Kind.UPGRADE: ("kubernetes", "feature_gates", "manifests"),
}
"""What each kind can be asked."""
_FIELDS = {"device_class": "deviceClass", "feature_gates": "featureGates"}


def visible_plans(user: User) -> QuerySet[Plan]:
    plans = Plan.objects.filter(snapshot__cluster__in=access.clusters(user))
    return plans.select_related("snapshot__cluster", "job__created_by")


def listed_plans(user: User) -> QuerySet[Plan]:
    """Without the columns that can be large."""
    return visible_plans(user).defer("manifests", "result", "options", "snapshot__summary")


def inputs_for(user: User, plan: Plan) -> dict[str, Any]:
    """By the API's names. Only the author and admins get the manifests."""
    may_read = user.is_admin or plan.job.created_by_id == user.pk
    options = {_FIELDS.get(name, name): value for name, value in plan.options.items()}
    return options | ({"manifests": plan.manifests if may_read else None} if plan.manifests else {})


def start_plan(user: User, snapshot: Snapshot, kind: str, **given: Any) -> Plan:
    """Queues a plan under the cluster's present settings and policies. The job checks the names that it is given."""
    user.require_editor()
    tenants.require_whole(snapshot)
    cache.require_imported(snapshot)
    options = {name: value for name, value in given.items() if (value.strip() if isinstance(value, str) else value)}
    if others := options.keys() - OPTIONS[Kind(kind)]:
        raise ValidationError({_FIELDS.get(name, name): f"A {kind} plan does not take this." for name in others})
    _check_subject(kind, options)
    manifests = options.pop("manifests", "")
    check_length(manifests)
    configuration.checked(options.get("kubernetes"), options.get("feature_gates"))
    plan = Plan(snapshot=snapshot, kind=kind, manifests=allocator.blank_secrets(manifests), options=options)
    terms.record(plan, snapshot.cluster, in_force(snapshot.cluster))
    with transaction.atomic():
        plan.job = jobs.submit(PLAN, user)
        plan.save()
    return plan


def _check_subject(kind: str, options: dict[str, Any]) -> None:
    if kind == Kind.DEFRAGMENTATION and options.keys().isdisjoint(("device_class", "pod", "manifests")):
        raise ValidationError({"deviceClass": "Give a device class, a pending pod, or a workload's manifests."})
    if kind == Kind.CAPACITY and "like" not in options:
        raise ValidationError({"like": "Give a node, or an instance type of the catalogue."})
    if kind == Kind.UPGRADE and not options:
        raise ValidationError({"kubernetes": "Give a version, feature gates, or a driver's new objects."})
