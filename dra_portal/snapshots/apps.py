from django.apps import AppConfig


class SnapshotsConfig(AppConfig):
    name = "dra_portal.snapshots"

    def ready(self) -> None:
        from dra_portal.jobs.models import job_ended
        from dra_portal.snapshots.deleting import clean_up

        job_ended.connect(clean_up)
