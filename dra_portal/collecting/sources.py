"""The operator's file of clusters to collect from. It is the only place that the portal takes a kubeconfig from."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
from django.conf import settings
from django.core.exceptions import ValidationError

from dra_portal.collector.credentials import read_yaml
from dra_portal.collector.errors import CollectError
from dra_portal.collector.kinds import KUEUE_NAMESPACE
from dra_portal.collector.server import PAGE_SIZE
from dra_portal.snapshots import configuration

_SECONDS_IN = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_PERIOD = re.compile(r"([1-9][0-9]{0,3})([smhd])")


class Source(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    name: str
    kubeconfig: str | None = None
    context: str | None = None
    in_cluster: bool = False
    every: str = "10m"
    kueue_namespace: str = KUEUE_NAMESPACE
    page_size: int = PAGE_SIZE
    kubernetes: str | None = None
    feature_gates: dict[str, bool] | None = None

    @property
    def seconds(self) -> int:
        return int(self.every[:-1]) * _SECONDS_IN[self.every[-1]]

    @property
    def overrides(self) -> dict[str, Any]:
        return configuration.checked(self.kubernetes, self.feature_gates)


class _File(msgspec.Struct, forbid_unknown_fields=True):
    clusters: list[Source]


def load() -> dict[str, Source]:
    """Read anew each time, so an edit needs no restart. Raises CollectError, naming the place of each fault."""
    if not settings.CLUSTERS_FILE:
        return {}
    path = Path(settings.CLUSTERS_FILE).expanduser()
    try:
        listed = msgspec.convert(read_yaml(path), _File).clusters
    except msgspec.ValidationError as error:
        fault, _, place = str(error).partition(" - at `$.")
        advice = ' Put the version in quotes: "1.35".' if place.endswith(".kubernetes`") else ""
        raise CollectError(f"{path}: {place.rstrip('`') or 'top level'}: {fault}.{advice}") from None
    sources: dict[str, Source] = {}
    faults = []
    for index, source in enumerate(listed):
        faults += [f"clusters[{index}].{field}: {fault}" for field, fault in _faults(source, sources)]
        if source.kubeconfig:
            source.kubeconfig = str(path.parent / Path(source.kubeconfig).expanduser())
        sources[source.name] = source
    if faults:
        raise CollectError(f"{path}: {' '.join(faults)}")
    return sources


def _faults(source: Source, earlier: dict[str, Source]) -> Iterator[tuple[str, str]]:
    if not (0 < len(source.name) <= 100 and source.name.isprintable() and source.name == source.name.strip()):
        yield "name", "Give one line of 100 characters at most, with no space around it."
    if source.name in earlier:
        yield "name", f"{source.name} is listed twice."
    if bool(source.kubeconfig) == source.in_cluster:
        yield "kubeconfig", "Give either the path of a kubeconfig or `inCluster: true`."
    if source.kubeconfig and not source.kubeconfig.isprintable():
        yield "kubeconfig", "Give the path of a file, not its contents."
    if source.in_cluster and source.context:
        yield "context", "Only a kubeconfig has contexts."
    if not _PERIOD.fullmatch(source.every):
        yield "every", "Give a period such as 30s, 10m, 2h or 1d."
    if source.page_size < 1:
        yield "pageSize", "Give a number above zero."
    try:
        configuration.checked(source.kubernetes, source.feature_gates)
    except ValidationError as error:
        yield from ((field, f"{'; '.join(messages)}.") for field, messages in error.message_dict.items())
