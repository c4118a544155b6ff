"""A cluster's instance catalogue: what an admin uploaded, over what was learned from its nodes."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from django.db import transaction
from django.http import Http404

import allocator
from dra_portal.accounts import audit
from dra_portal.accounts.models import User
from dra_portal.common.fields import pack, unpack_text
from dra_portal.snapshots.models import Cluster
from dra_portal.stages.models import Catalogue

MAX_BYTES = 16 * 2**20
Entry = dict[str, Any]


def of(cluster: Cluster) -> Catalogue:
    return Catalogue.objects.filter(cluster=cluster).defer("merged").first() or Catalogue(cluster=cluster)


def in_force(cluster: Cluster) -> bytes:
    merged = Catalogue.objects.filter(cluster=cluster).values_list("merged", flat=True).first()
    return unpack_text(merged) if merged else b""


def upload(user: User, cluster: Cluster, files: Sequence[allocator.NamedBytes]) -> list[dict[str, Any]]:
    """Replaces the uploaded entries, and returns the warnings. A bad catalogue raises `allocator.InputError`."""
    user.require_admin()
    if not any(file.data.strip() for file in files):
        raise allocator.InputError("the catalogue is empty; give a JSON or YAML list of instance types")
    if sum(len(file.data) for file in files) > MAX_BYTES:
        raise allocator.InputError(f"the catalogue is larger than the limit of {MAX_BYTES // 2**20} MiB")
    read = allocator.read_catalogue(list(files))
    with _changing(cluster) as catalogue:
        catalogue.uploaded = read["types"]
        audit.record(user, "catalogue.uploaded", "catalogue", cluster.name, f"types: {len(read['types'])}")
    return list(read["warnings"])


def remove_uploaded(user: User, cluster: Cluster) -> None:
    user.require_admin()
    with _changing(cluster) as catalogue:
        if catalogue.uploaded:
            audit.record(user, "catalogue.removed", "catalogue", cluster.name, f"types: {len(catalogue.uploaded)}")
        catalogue.uploaded = []


def forget(user: User, cluster: Cluster, name: str = "") -> None:
    """One learned type, or all. The next import learns again those that have nodes."""
    user.require_admin()
    with _changing(cluster) as catalogue:
        gone = _names(catalogue.learned) & {name} if name else _names(catalogue.learned)
        if name and not gone:
            raise Http404
        catalogue.learned = [each for each in catalogue.learned if each["name"] not in gone]
        if gone:
            audit.record(user, "catalogue.forgotten", "catalogue", cluster.name, ", ".join(sorted(gone)))


def learn(cluster: Cluster, loaded: allocator.Cluster) -> None:
    """Learning takes no lock, so it starts again if another import was quicker."""
    while True:
        known = Catalogue.objects.filter(cluster=cluster).values_list("learned", flat=True).first() or []
        learned = allocator.learn_catalogue(loaded, known)
        if learned == known:
            return
        with _changing(cluster) as catalogue:
            if catalogue.learned == known:
                catalogue.learned = learned
                if new := _names(learned) - _names(known):
                    audit.record(None, "catalogue.learned", "catalogue", cluster.name, ", ".join(sorted(new)))
                return


def _names(entries: list[Entry]) -> set[str]:
    return {each["name"] for each in entries}


@contextmanager
def _changing(cluster: Cluster) -> Iterator[Catalogue]:
    with transaction.atomic():
        catalogue, _ = Catalogue.objects.select_for_update().get_or_create(cluster=cluster)
        yield catalogue
        merged = allocator.merge_catalogues(catalogue.uploaded, catalogue.learned)
        catalogue.merged = pack(merged) if merged else b""
        catalogue.save()
