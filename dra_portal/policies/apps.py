from django.apps import AppConfig
from django.db.models.signals import pre_delete


class PoliciesConfig(AppConfig):
    name = "dra_portal.policies"

    def ready(self) -> None:
        from dra_portal.jobs.models import job_ended
        from dra_portal.policies import impact
        from dra_portal.snapshots.models import Snapshot

        job_ended.connect(impact.audit_imported)
        pre_delete.connect(impact.cancel_for_deleted, Snapshot)
