"""/metrics/clusters: the latest snapshot of each cluster that a token may see, for Prometheus."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

from django.http import HttpResponse
from django.utils import timezone
from django.utils.dateparse import parse_datetime
from drf_spectacular.utils import extend_schema
from msgspec import json
from prometheus_client import Metric, exposition
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from rest_framework.decorators import api_view
from rest_framework.request import Request

from dra_portal.accounts.services import signed_in
from dra_portal.snapshots import access, listings, parts, stuck
from dra_portal.snapshots.models import ContentsKey, Part, Snapshot
from dra_portal.snapshots.tables import Row

MOST_VALUES = 100
"""Of one label in one cluster. The rarer ones are counted together, as `OTHER`."""
OTHER = "(other)"
_STUCK = ("namespace", "cause", "waiting_helps")
_DEVICES = ("class", "product", "state", "namespace")
_HELPS = {True: "true", False: "false", None: "unknown"}
Labels = tuple[str, ...]


class _Figures(NamedTuple):
    stuck: dict[Labels, float]
    stuck_since: dict[Labels, datetime]
    findings: dict[Labels, float]
    devices: dict[Labels, float]


class _Clusters(Collector):
    def __init__(self, snapshots: Sequence[Snapshot]) -> None:
        self._snapshots = snapshots

    def collect(self) -> Iterator[Metric]:
        def gauge(name: str, text: str, *labels: str) -> GaugeMetricFamily:
            return GaugeMetricFamily(name, text, labels=("cluster", *labels))

        age = gauge("dra_snapshot_age_seconds", "Time since the cluster was last collected.")
        complete = gauge(
            "dra_snapshot_complete", "0 if the snapshot lacks kinds, so that the other figures may be low."
        )
        workloads = gauge("dra_stuck_workloads", "Workloads that have not started.", *_STUCK)
        waited = gauge("dra_stuck_seconds", "How long the oldest of them had waited when it was last seen.", *_STUCK)
        findings = gauge("dra_findings", "Cases of a health finding.", "code", "severity")
        devices = gauge("dra_devices", "Devices. One that is in several classes counts in each.", *_DEVICES)
        for snapshot in self._snapshots:
            name, figures = snapshot.cluster.name, _figures(snapshot.contents_key)
            age.add_metric([name], (timezone.now() - snapshot.observed_at).total_seconds())
            complete.add_metric([name], not snapshot.gaps)
            seconds = {
                key: max((snapshot.observed_at - at).total_seconds(), 0) for key, at in figures.stuck_since.items()
            }
            pairs = (
                (workloads, figures.stuck),
                (waited, seconds),
                (findings, figures.findings),
                (devices, figures.devices),
            )
            for family, values in pairs:
                for labels, value in values.items():
                    family.add_metric([name, *labels], value)
        yield from (age, complete, workloads, waited, findings, devices)


@extend_schema(exclude=True)
@api_view()
def clusters(request: Request) -> HttpResponse:
    latest = [each for each in access.latest_snapshots(signed_in(request)) if each.job.succeeded]
    return HttpResponse(exposition.generate_latest(_Clusters(latest)), exposition.CONTENT_TYPE_PLAIN_0_0_4)


@lru_cache(256)
def _figures(key: ContentsKey) -> _Figures:
    def rows(listing: listings.Listing) -> list[Row]:
        return list(json.decode(parts.read(key[0], listing.name)))

    workloads, counts = stuck.really_stuck(rows(listings.DIAGNOSIS)), []
    with suppress(Part.DoesNotExist):  # release 0.1.0 stored none
        counts = rows(listings.DEVICE_COUNTS)
    causes = [str(each["cause"]["code"] if each["cause"] else each["verdict"]) for each in workloads]
    stuck_labels = _bounded(
        [
            (each["namespace"], cause, _HELPS[each["waitingHelps"]])
            for each, cause in zip(workloads, causes, strict=True)
        ]
    )
    since: dict[Labels, datetime] = {}
    for labels, each in zip(stuck_labels, workloads, strict=True):
        with suppress(ValueError):
            if (at := parse_datetime(each.get("since") or "")) and at.tzinfo:
                since[labels] = min(at, since.get(labels, at))
    findings = rows(listings.FINDINGS)
    return _Figures(
        dict(Counter(stuck_labels)),
        since,
        _summed([(each["code"], each["severity"]) for each in findings], findings),
        _summed(_bounded([tuple(each[name] for name in _DEVICES) for each in counts]), counts),
    )


def _bounded(series: Sequence[Labels]) -> list[Labels]:
    common = [dict(Counter(column).most_common(MOST_VALUES)) for column in zip(*series, strict=True)]
    return [tuple(v[:253] if v in kept else OTHER for v, kept in zip(each, common, strict=True)) for each in series]


def _summed(series: Sequence[Labels], rows: Sequence[Row]) -> dict[Labels, float]:
    totals: dict[Labels, float] = {}
    for labels, row in zip(series, rows, strict=True):
        totals[labels] = totals.get(labels, 0) + row["count"]
    return totals
