from django.apps import AppConfig
from django.db.models.signals import pre_delete


class PoliciesConfig(AppConfig):
    name = "dra_portal.policies"

    def ready(self) -> None:
        from dra_portal.jobs.models import job_ended
        from dra_portal.policies import active, impact
        from dra_portal.snapshots import configuration, terms
        from dra_portal.snapshots.models import Snapshot

        terms.sources["policies"] = active.for_the_record
        configuration.settings_changed.connect(impact.audit_under_new_settings)
        job_ended.connect(impact.audit_imported)
        pre_delete.connect(impact.cancel_for_deleted, Snapshot)
