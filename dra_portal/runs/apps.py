from django.apps import AppConfig


class RunsConfig(AppConfig):
    name = "dra_portal.runs"

    def ready(self) -> None:
        from dra_portal.runs.services import policies_in_force
        from dra_portal.snapshots import terms

        terms.sources["policies"] = policies_in_force
