from datetime import timedelta

import msgspec
from django.db import transaction

import allocator
from dra_portal.accounts.models import Role, User
from dra_portal.demo.workloads import demo_objects
from dra_portal.snapshots import services
from dra_portal.snapshots.models import Cluster

NAME = "demo"
DESCRIPTION = "A generated fleet of NVIDIA, AMD, Intel and TPU nodes over five days, with a stuck pod for each cause."
DAYS = 5


@transaction.atomic
def load_demo() -> None:
    """Queues the demo's imports, unless a cluster has its name already."""
    admin = User.objects.filter(role=Role.ADMIN, is_active=True).earliest("pk")
    if not Cluster.objects.filter(name=NAME).exists():
        services.create_cluster(admin, name=NAME, description=DESCRIPTION)
        for age in reversed(range(DAYS)):
            dump = msgspec.json.encode({"apiVersion": "v1", "kind": "List", "items": demo_objects(age)})
            files = [allocator.NamedBytes("demo.json", dump)]
            snapshot = services.start_import(admin, NAME, files, feature_gates={"DRAListTypeAttributes": True})
            snapshot.created_at -= timedelta(days=age)
            snapshot.save(update_fields=["created_at"])
