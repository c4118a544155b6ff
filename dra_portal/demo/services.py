import msgspec

import allocator
from dra_portal.accounts.models import Role, User
from dra_portal.demo.workloads import demo_objects
from dra_portal.snapshots import services
from dra_portal.snapshots.models import Cluster

NAME = "demo"
DESCRIPTION = "A generated fleet of A100, H100, GB200 and MI300X nodes, with a stuck pod for each common cause."


def load_demo() -> None:
    """Queues the demo's import, unless a cluster has its name already."""
    admin = User.objects.filter(role=Role.ADMIN, is_active=True).earliest("pk")
    if not Cluster.objects.filter(name=NAME).exists():
        dump = msgspec.json.encode({"apiVersion": "v1", "kind": "List", "items": demo_objects()})
        services.create_cluster(admin, name=NAME, description=DESCRIPTION)
        services.start_import(admin, NAME, [allocator.NamedBytes("demo.json", dump)])
