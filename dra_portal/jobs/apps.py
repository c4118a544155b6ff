from importlib import import_module

from django.apps import AppConfig


class JobsConfig(AppConfig):
    name = "dra_portal.jobs"

    def ready(self) -> None:
        from dra_portal.jobs import shares
        from dra_portal.jobs.models import job_ended

        import_module("dra_portal.jobs.signals")
        job_ended.connect(shares.discard)
