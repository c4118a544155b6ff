from django.apps import AppConfig
from django.db.models.signals import pre_delete


class PoliciesConfig(AppConfig):
    name = "dra_portal.policies"

    def ready(self) -> None:
        from dra_portal.policies import impact
        from dra_portal.snapshots.models import Snapshot

        pre_delete.connect(impact.cancel_for_deleted, Snapshot)
