"""Changes that may get a workload past Kueue. None is proven here."""

import re
from collections.abc import Iterator, Mapping

from allocator.kube import request_path
from allocator.kube.paths import Path, Raw, dig
from allocator.kube.versions import is_flat
from allocator.kube.workloads import plans
from allocator.kueue.charges import FEATURES
from allocator.kueue.profiles import PROFILES, Release, release_text
from allocator.pipeline.proposals import Cost, Editable, Key, ObjectEditor, Proposal, for_settings, put
from allocator.report.kueue import KueueFinding, KueueResult
from allocator.scheduler.workloads import Workload
from allocator.values.prose import listed, plural, sentences

_DEVICES = ("spec", "spec", "devices")
_FIELDS = {"CELSelectors": ("selectors",), "AdminAccess": ("adminAccess",), "AllocationModeAll": ("allocationMode",)}


def edits(result: KueueResult, workload: Workload, editor: ObjectEditor) -> Iterator[Proposal]:
    """`workload` is the workload as it came to the stage."""
    if editable := editor.editable(workload.key):
        yield from _queue_name(result, editable)
        yield from _fewer(result, workload, editable)
    by_template: dict[Key, list[KueueFinding]] = {}
    for finding in result.findings:
        if finding.code in FEATURES and (where := finding.template):
            by_template.setdefault(("ResourceClaimTemplate", where.namespace, where.name), []).append(finding)
    for key, findings in by_template.items():
        if result.profile and (template := editor.editable(key)):
            yield from _supported(template, findings, Release(result.profile))


def _queue_name(result: KueueResult, editable: Editable) -> Iterator[Proposal]:
    for finding in result.findings:
        if result.named_at and (meant := finding.facts.get("meant")):
            patch = (put(editable.document, tuple(result.named_at), meant),)
            yield editable.edit(Cost.CORRECTION, f"Use LocalQueue {meant} instead of {result.local_queue}.", patch)


def _fewer(result: KueueResult, workload: Workload, editable: Editable) -> Iterator[Proposal]:
    if not result.fits_now or not workload.document or workload.kind == "TrainJob":
        return
    name, count = result.fits_now.pod_set, result.fits_now.count
    index = next((index for index, each in enumerate(workload.sets) if each.name == name), 0)
    path: Path = (
        ("spec", "podSets", index, "count")
        if workload.kind == "Workload"
        else plans(workload.document)[index].counted_at
    )
    wanted, noun = workload.sets[index].count, "group" if workload.kind == "LeaderWorkerSet" else "replica"
    if workload.kind == "JobSet":
        jobs = dig(workload.document, *path) or 1
        if count >= wanted // jobs:
            count, wanted, noun = count // (wanted // jobs), jobs, "job"
        elif jobs == 1:
            path = (*path[:-1], "template", "spec", "parallelism")
        else:
            return
    of = f" of {name}" if len(workload.sets) > 1 and noun != "group" else ""
    summary = f"Run {plural(count, noun)}{of} instead of {wanted:,}."
    yield editable.edit(Cost.LESS + 1 - count / wanted, summary, (put(editable.document, path, count),))


def _supported(template: Editable, findings: list[KueueFinding], release: Release) -> Iterator[Proposal]:
    """The template without anything that Kueue rejects; one proposal for each rank among alternatives."""
    document, codes = template.document, list(dict.fromkeys(each.code for each in findings))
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
            elif dropped := [each.code for each in findings if each.facts["request"] == index]:
                path = request_path(document, index)
                patch.append(put(document, path, _without(dig(document, *path), dropped)))
        for code in ("Constraints", "Config"):
            patch += _referring(document, code.lower(), kept, drop=code in codes)
        summary = f"Drop {listed((FEATURES[code] for code in codes), 6)} from template {template.key[2]}"
        if kept:
            summary += f", keeping {listed(kept)}"
        if "AllocationModeAll" in codes:
            summary += ", and ask for 1 device in place of all"
        yield template.edit(Cost.DROP + rank / 10, f"{summary}.", tuple(patch))


def _without(ask: Raw, codes: list[str]) -> Raw:
    fields = {field for code in codes for field in _FIELDS[code]}
    return {name: value for name, value in ask.items() if name not in fields}


def _referring(document: Raw, field: str, kept: list[str], drop: bool) -> list[Raw]:
    """Constraints or configuration, dropped, or made to name the requests that stand for the kept alternatives."""
    entries = dig(document, *_DEVICES, field) or []
    left = []
    if not drop:
        for entry in entries:
            names = [name.partition("/")[0] for name in entry.get("requests") or () if "/" not in name or name in kept]
            if names or not entry.get("requests"):
                left.append(entry | {"requests": list(dict.fromkeys(names))} if names else entry)
    if left == entries:
        return []
    return [
        put(document, (*_DEVICES, field), left) if left else {"op": "remove", "path": f"/spec/spec/devices/{field}"}
    ]


def other_settings(result: KueueResult, given: Mapping[str, object]) -> Iterator[Proposal]:
    """A newer Kueue, more class mappings, or both in one proposal."""
    versions = [each.accepted_since or "" for each in result.findings if each.code in FEATURES]
    summary, settings = _more_mappings(result)
    if versions and all(versions):
        version = max(versions, key=PROFILES.index)
        summary, settings = (
            sentences(f"Upgrade to {release_text(version)}.", summary),
            {"kueueProfile": version} | settings,
        )
    if any(given.get(name) != value for name, value in settings.items()):
        yield for_settings(summary, settings)


def _more_mappings(result: KueueResult) -> tuple[str, dict[str, object]]:
    mappings = {each["name"]: each for each in result.device_class_mappings or ()}
    counted = [name for name in result.covered_resources or () if not mappings.get(name, {}).get("sources")]
    unmapped = (str(each.facts["deviceClass"]) for each in result.findings if each.code == "ClassNotMapped")
    names = {each: _obvious_name(each, counted) for each in unmapped}
    if not names or not all(names.values()):
        return "", {}
    for device_class, name in names.items():
        classes = mappings.get(name, {}).get("deviceClassNames", [])
        mappings[name] = {"name": name, "deviceClassNames": [*classes, device_class]}
    pairs = listed(f"{device_class} to {name}" for device_class, name in names.items())
    return f"Map DeviceClass {pairs} in Kueue's deviceClassMappings.", {"deviceClassMappings": list(mappings.values())}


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
