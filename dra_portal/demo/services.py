from datetime import datetime, timedelta

import msgspec
from django.contrib.auth.hashers import make_password
from django.db import transaction
from django.utils import timezone

import allocator
from dra_portal.accounts.models import Role, User
from dra_portal.demo import stages
from dra_portal.demo.objects import Object
from dra_portal.demo.workloads import demo_objects
from dra_portal.policies.services import save_policy
from dra_portal.snapshots import services
from dra_portal.snapshots.models import Cluster
from dra_portal.stages import catalogues
from dra_portal.stages.services import change_settings
from dra_portal.teams.models import Team
from dra_portal.teams.services import save_team

NAME = "demo"
DESCRIPTION = (
    "A generated fleet of NVIDIA, AMD, Intel and TPU nodes over five days, with stuck pods, queues and NodePools."
)
TENANT = "demo-tenant"
DAYS = 5
GATES = {"DRAListTypeAttributes": True, "DRADerivedAttributes": True}


@transaction.atomic
def load_demo() -> None:
    """Queues the demo's imports, unless a cluster has its name already."""
    admin = User.objects.filter(role=Role.ADMIN, is_active=True).earliest("pk")
    if not Cluster.objects.filter(name=NAME).exists():
        configure(admin, services.create_cluster(admin, name=NAME, description=DESCRIPTION))
        tenant, _ = User.objects.get_or_create({"role": Role.EDITOR, "password": make_password(None)}, username=TENANT)
        Team.objects.get(name=next(iter(stages.TEAMS))).members.add(tenant)
        created: dict[str, str] = {}
        for age in reversed(range(DAYS)):
            objects = _with_creation_times(demo_objects(age), timezone.now() - timedelta(days=age), created)
            dump = msgspec.json.encode({"apiVersion": "v1", "kind": "List", "items": objects})
            files = [allocator.NamedBytes("demo.json", dump)]
            snapshot = services.start_import(admin, NAME, files, feature_gates=GATES)
            snapshot.created_at -= timedelta(days=age)
            snapshot.observed_at -= timedelta(days=age)
            snapshot.save(update_fields=["created_at", "observed_at"])


def _with_creation_times(objects: list[Object], now: datetime, created: dict[str, str]) -> list[Object]:
    """Dates each pending pod some hours before the first snapshot that has it. `created` remembers those times."""
    for each in objects:
        if each["kind"] == "Pod" and not each["spec"].get("nodeName"):
            metadata, time = each["metadata"], now - timedelta(hours=1 + len(created) % 12)
            own = created.setdefault(f"{metadata['namespace']}/{metadata['name']}", f"{time:%Y-%m-%dT%H:%M:%SZ}")
            each["metadata"] = {"creationTimestamp": own} | metadata
    return objects


def configure(admin: User, cluster: Cluster) -> None:
    """Gives it the demo's settings, catalogue, teams and policies."""
    change_settings(admin, cluster, {"kueueProfile": stages.PROFILE, "kueueConfiguration": stages.CONFIGURATION})
    catalogues.upload(admin, cluster, [allocator.NamedBytes("", msgspec.json.encode(stages.catalogue()))])
    teams = {name: _team(admin, cluster, name, namespaces) for name, namespaces in stages.TEAMS.items()}
    for text, owner in stages.POLICIES:
        save_policy(admin, cluster, text, team=teams[owner] if owner else None)


def _team(admin: User, cluster: Cluster, name: str, namespaces: tuple[str, ...]) -> Team:
    """A team outlives a demo that was deleted, and may own namespaces elsewhere by now."""
    team = Team.objects.filter(name=name).first()
    elsewhere = [(each.cluster, each.name) for each in team.namespaces.all()] if team else []
    return save_team(
        admin, team or Team(), name=name, namespaces=[*elsewhere, *((cluster, each) for each in namespaces)]
    )
