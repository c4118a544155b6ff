"""Simulated NodeClaims, counted in the database so that every process reports the same figure."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from django.db.models import F
from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily
from prometheus_client.registry import Collector

from dra_portal.stages.models import NodeClaimCount

LABEL = "min_values_relaxed"


def count_node_claims(report: Mapping[str, Any]) -> None:
    """Call it in the transaction that stores the report, so that a job which is run twice counts once."""
    counts: Counter[bool] = Counter()
    for each in (report.get("provisioning") or {}).get("metrics", ()):
        counts[each["labels"][LABEL] == "true"] += each["count"]
    for relaxed, count in sorted(counts.items()):
        row, _ = NodeClaimCount.objects.get_or_create(min_values_relaxed=relaxed)
        NodeClaimCount.objects.filter(pk=row.pk).update(count=F("count") + count)


class NodeClaimCollector(Collector):
    def collect(self) -> Iterator[Metric]:
        counts = dict(NodeClaimCount.objects.values_list(LABEL, "count"))
        words = "NodeClaims that Karpenter would have made for what-ifs."
        family = CounterMetricFamily("dra_portal_simulated_nodeclaims", words, labels=[LABEL])
        for relaxed in (False, True):
            family.add_metric([str(relaxed).lower()], counts.get(relaxed, 0))
        yield family
