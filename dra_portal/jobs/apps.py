from importlib import import_module

from django.apps import AppConfig


class JobsConfig(AppConfig):
    name = "dra_portal.jobs"

    def ready(self) -> None:
        from drf_spectacular.settings import spectacular_settings

        from dra_portal.jobs.idempotency import describe

        import_module("dra_portal.jobs.signals")
        spectacular_settings.POSTPROCESSING_HOOKS.append(describe)
