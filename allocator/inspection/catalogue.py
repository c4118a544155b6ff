"""Instance catalogues: reading one, learning one from a cluster's nodes, and joining the two."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from allocator.cluster.cluster import Cluster
from allocator.kube import NamedBytes, Source
from allocator.provisioning.catalogue import from_file, from_list
from allocator.provisioning.learning import learned_entries

Entry = Mapping[str, Any]


def read_catalogue(source: Source) -> dict[str, Any]:
    """The `types` in the long form, and `warnings` shaped like errors. Raises InputError with entry, field and line."""
    # Text inside a list is a bad entry, never a path to open.
    if isinstance(source, list) and not any(isinstance(each, bytes | NamedBytes | os.PathLike) for each in source):
        catalogue = from_list(source)
    else:
        catalogue = from_file(source)
    return {
        "types": [each.long_form() for each in catalogue.types],
        "warnings": [each.to_dict() for each in catalogue.warnings],
    }


def learn_catalogue(cluster: Cluster, known: Iterable[Entry] = ()) -> list[dict[str, Any]]:
    """An entry for each instance type among the nodes, on top of those `known` from earlier snapshots.

    Offerings, resources and drivers that were known stay; all else follows the newer nodes. Prices are null.
    """
    return learned_entries(cluster.objects, from_list(known).types)


def merge_catalogues(uploaded: Iterable[Entry] | None, learned: Iterable[Entry] | None) -> list[dict[str, Any]]:
    """The uploaded entries, then the learned ones of other names."""
    merged = [dict(each) for each in uploaded or ()]
    names = {each["name"] for each in merged}
    return merged + [dict(each) for each in learned or () if each["name"] not in names]
