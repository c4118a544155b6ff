"""`collect --anonymize`: the dump with pseudonyms, the key to them, and the check that no answer has changed."""

import dataclasses
from pathlib import Path

from msgspec import DecodeError, json

import allocator
from dra_portal.collector.dump import Dump, Page
from dra_portal.collector.errors import CollectError

KEY_FILE = "dra-portal-key.json"


def read_key(path: Path) -> dict[str, str]:
    try:
        return json.decode(path.read_bytes(), type=dict[str, str]) if path.exists() else {}
    except (OSError, DecodeError):
        raise CollectError(f"{path} is not a key that --anonymize wrote. Name another file with --key.") from None


def anonymized(dump: Dump, key: dict[str, str]) -> tuple[Dump, allocator.Anonymizer]:
    anonymizer = allocator.Anonymizer(dump.objects, key)
    pages = [Page.of(list(map(anonymizer.apply, page.objects()))) for page in dump.pages]
    return dataclasses.replace(dump, pages=pages), anonymizer


def changed_answers(original: Dump, copy: Dump, anonymizer: allocator.Anonymizer) -> list[str]:
    """The stuck workloads whose verdict or cause is another in the copy, by their real names."""
    before, after = (
        {
            (each.kind, f"{each.namespace}/{each.name}"): (each.verdict, each.cause and each.cause.code)
            for each in allocator.diagnose(dump.loaded()).workloads
        }
        for dump in (original, copy)
    )
    changed = [
        f"{kind} {name}"
        for kind, name in before
        if after.pop((kind, anonymizer.text(name)), None) != before[kind, name]
    ]
    return changed + [f"{kind} {name}" for kind, name in after]
