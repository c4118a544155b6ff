from django.apps import AppConfig


class StagesConfig(AppConfig):
    name = "dra_portal.stages"

    def ready(self) -> None:
        from dra_portal import monitoring
        from dra_portal.stages import metrics

        monitoring.register(metrics.NodeClaimCollector())
