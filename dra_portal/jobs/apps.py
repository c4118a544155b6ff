from importlib import import_module

from django.apps import AppConfig


class JobsConfig(AppConfig):
    name = "dra_portal.jobs"

    def ready(self) -> None:
        import_module("dra_portal.jobs.signals")
