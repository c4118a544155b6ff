"""Changes that may get a workload past Kueue. None is proven here."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from allocator.explain.fixes.bench import Editable
from allocator.explain.fixes.proposal import Cost, Key, Proposal, put
from allocator.kube import request_path
from allocator.kube.paths import Path, Raw, dig
from allocator.kube.versions import is_flat
from allocator.kube.workloads import plans
from allocator.kueue.charges import FEATURES
from allocator.kueue.profiles import PROFILES, Release, release_text
from allocator.pipeline.subjects import Subject
from allocator.values.prose import listed, plural

Data = Mapping[str, Any]
_DEVICES = ("spec", "spec", "devices")
_FIELDS = {"CELSelectors": ("selectors",), "AdminAccess": ("adminAccess",), "AllocationModeAll": ("allocationMode",)}


def proposals(result: Data, subject: Subject, document_of: Callable[[Key], Raw | None]) -> Iterator[Proposal]:
    """Edits for a refusal. `subject` is the workload as it came to the stage."""
    if document := document_of(subject.key):
        workload = Editable(subject.key, document)
        yield from _queue_name(result, workload)
        yield from _fewer(result, subject, workload)
    by_template: dict[Key, list[Data]] = {}
    for finding in result["findings"]:
        if finding["code"] in FEATURES:
            where = finding["template"]
            by_template.setdefault(("ResourceClaimTemplate", where["namespace"], where["name"]), []).append(finding)
    for key, findings in by_template.items():
        if document := document_of(key):
            yield from _supported(Editable(key, document), findings, Release(result["profile"]))


def _queue_name(result: Data, workload: Editable) -> Iterator[Proposal]:
    for finding in result["findings"] if result["namedAt"] else ():
        if meant := finding["facts"].get("meant"):
            patch = (put(workload.document, tuple(result["namedAt"]), meant),)
            yield workload.edit(Cost.CORRECTION, f"Use LocalQueue {meant} instead of {result['localQueue']}.", patch)


def _fewer(result: Data, subject: Subject, workload: Editable) -> Iterator[Proposal]:
    if not result["fitsNow"] or not subject.document:
        return
    name, count = result["fitsNow"]["podSet"], result["fitsNow"]["count"]
    index = next((index for index, each in enumerate(subject.sets) if each.name == name), 0)
    path: Path = (
        ("spec", "podSets", index, "count") if subject.kind == "Workload" else plans(subject.document)[index].counted_at
    )
    wanted, noun = subject.sets[index].count, "group" if subject.kind == "LeaderWorkerSet" else "replica"
    if subject.kind == "JobSet":
        jobs = dig(subject.document, *path) or 1
        if count >= wanted // jobs:
            count, wanted, noun = count // (wanted // jobs), jobs, "job"
        elif jobs == 1:
            path = (*path[:-1], "template", "spec", "parallelism")
        else:
            return
    of = f" of {name}" * (len(subject.sets) > 1 and noun != "group")
    summary = f"Run {plural(count, noun)}{of} instead of {wanted:,}."
    yield workload.edit(Cost.LESS + 1 - count / wanted, summary, (put(workload.document, path, count),))


def _supported(template: Editable, findings: list[Data], release: Release) -> Iterator[Proposal]:
    """The template without anything that Kueue rejects; one proposal for each rank among alternatives."""
    document, codes = template.document, list(dict.fromkeys(each["code"] for each in findings))
    requests = dig(document, *_DEVICES, "requests") or []
    for rank in range(max((len(each.get("firstAvailable") or ()) for each in requests), default=0) or 1):
        patch, kept = [], []
        for index, request in enumerate(requests):
            if alternatives := request.get("firstAvailable"):
                ask = dict(alternatives[min(rank, len(alternatives) - 1)])
                kept.append(f"{request['name']}/{ask.pop('name')}")
                used = [code for code, (field,) in _FIELDS.items() if ask.get(field) not in (None, [], "ExactCount")]
                dropped = list(filter(release.rejects, used))
                codes += [code for code in dropped if code not in codes]
                ask = _without(ask, dropped)
                whole = {"name": request["name"]} | (ask if is_flat(document) else {"exactly": ask})
                patch.append(put(document, (*_DEVICES, "requests", index), whole))
            elif dropped := [each["code"] for each in findings if each["facts"]["request"] == index]:
                path = request_path(document, index)
                patch.append(put(document, path, _without(dig(document, *path), dropped)))
        for code in ("Constraints", "Config"):
            patch += _referring(document, code.lower(), kept, drop=code in codes)
        summary = f"Drop {listed((FEATURES[code] for code in codes), 6)} from template {template.key[2]}"
        summary += f", keeping {listed(kept)}" * bool(kept) + ", and ask for 1 device in place of all" * (
            "AllocationModeAll" in codes
        )
        yield template.edit(Cost.DROP + rank / 10, f"{summary}.", tuple(patch))


def _without(ask: Raw, codes: list[str]) -> Raw:
    fields = {field for code in codes for field in _FIELDS[code]}
    return {name: value for name, value in ask.items() if name not in fields}


def _referring(document: Raw, field: str, kept: list[str], drop: bool) -> list[dict[str, Any]]:
    """Constraints or configuration, dropped, or made to name the requests that stand for the kept alternatives."""
    entries = dig(document, *_DEVICES, field) or []
    left = []
    for entry in () if drop else entries:
        names = [name.partition("/")[0] for name in entry.get("requests") or () if "/" not in name or name in kept]
        if names or not entry.get("requests"):
            left.append(entry | {"requests": list(dict.fromkeys(names))} if names else entry)
    if left == entries:
        return []
    return [
        put(document, (*_DEVICES, field), left) if left else {"op": "remove", "path": f"/spec/spec/devices/{field}"}
    ]


def setting_proposals(result: Data, settings: Mapping[str, Any] | None) -> Iterator[tuple[str, dict[str, Any]]]:
    """Summaries, each with the settings to put over `settings`. The result has the values that were in force."""
    versions = [each["acceptedSince"] for each in result["findings"] if each["code"] in FEATURES]
    found = list(_mappings(result))
    if versions and all(versions):
        version = max(versions, key=PROFILES.index)
        found.insert(0, (f"Upgrade to {release_text(version)}.", {"kueueProfile": version}))
    if len(found) == 2:
        found = [(f"{found[0][0]} {found[1][0]}", found[0][1] | found[1][1])]
    yield from (each for each in found if any((settings or {}).get(name) != value for name, value in each[1].items()))


def _mappings(result: Data) -> Iterator[tuple[str, dict[str, Any]]]:
    if "deviceClassMappings" not in result:
        return
    mappings = {each["name"]: each for each in result["deviceClassMappings"]}
    counted = [name for name in result["coveredResources"] if not mappings.get(name, {}).get("sources")]
    unmapped = dict.fromkeys(
        each["facts"]["deviceClass"] for each in result["findings"] if each["code"] == "ClassNotMapped"
    )
    names = {each: _obvious_name(each, counted) for each in unmapped}
    if not names or not all(names.values()):
        return
    for device_class, name in names.items():
        classes = mappings.get(name, {}).get("deviceClassNames", [])
        mappings[name] = {"name": name, "deviceClassNames": [*classes, device_class]}
    pairs = listed(f"{device_class} to {name}" for device_class, name in names.items())
    yield f"Map DeviceClass {pairs} in Kueue's deviceClassMappings.", {"deviceClassMappings": list(mappings.values())}


def _obvious_name(device_class: str, covered: list[str]) -> str:
    """`example.com/gpu`, `gpu` or `whole-gpus` for `gpu.example.com`, if the queue has only one such."""
    first, _, domain = device_class.partition(".")
    word = first.partition("-")[0]
    if word in ("cpu", "memory", "pod"):
        covered = [name for name in covered if name not in ("cpu", "memory", "pods")]
    foreign = [name for name in covered if "/" in name and not f".{domain}".endswith(f".{name.partition('/')[0]}")]
    for pattern in (re.escape(device_class), f"(.*/)?{re.escape(first)}s?", f"(.*[-/])?{re.escape(word)}s?"):
        if alike := [name for name in covered if re.fullmatch(pattern, name) and name not in foreign]:
            return alike[0] if len(alike) == 1 else ""
    return ""
