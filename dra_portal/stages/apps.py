from django.apps import AppConfig


class StagesConfig(AppConfig):
    name = "dra_portal.stages"

    def ready(self) -> None:
        from dra_portal import monitoring
        from dra_portal.snapshots import terms
        from dra_portal.stages import catalogues, metrics

        terms.sources["catalogue"] = catalogues.in_force
        terms.cluster_loaded.connect(catalogues.learn)
        monitoring.register(metrics.NodeClaimCollector())
