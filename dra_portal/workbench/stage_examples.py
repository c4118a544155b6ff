"""An example of each way that policy, Kueue and Karpenter can decide. Each is run first, and kept if it does."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import allocator
from dra_portal.workbench import manifests
from dra_portal.workbench.manifests import Data, Example

SECONDS = 5.0
_MOST_TRIES = 6
_MOST_DEVICES = 32  # in one claim
_MOST_PODS = 200
_QUEUE_LABEL = "kueue.x-k8s.io/queue-name"

Check = Callable[[Data], object]
Candidates = Iterable[tuple[str, list[Data]]]
"""Each has a note and the objects."""


def stage_examples(
    cluster: allocator.Cluster, device_class: str, team_namespaces: Sequence[str], terms: Mapping[str, Any]
) -> Iterator[Example]:
    """`terms` are the engine's `policies` and `settings`."""
    deadline = time.monotonic() + SECONDS
    quotas = list(_device_quotas(cluster, terms.get("settings", {})))
    namespaces = dict.fromkeys([*team_namespaces[:2], *(each["namespace"] for each in quotas), "default"])
    policed = list(namespaces) if terms.get("policies") else []
    pools = list(cluster.objects.of_kind("NodePool"))
    searches: list[tuple[str, Check, Candidates]] = [
        ("Denied by a policy", _is("denied"), _greedy(device_class, policed)),
        (
            "A default from a policy",
            lambda each: each["policy"]["patch"] and each["placements"],
            _modest(device_class, policed),
        ),
        ("Refused by Kueue", _is("inadmissible"), _unsupported(quotas)),
        ("Waiting for quota", _is("queued"), _over_quota(quotas)),
        ("Admitted, but pending", _holds_quota, _too_wide(quotas)),
        ("A new node", _is("provisionable"), _in_pools(pools)),
        ("A new node with devices", _needs_devices_simulated, _in_pools(pools, device_class)),
        (
            "Too few types for minValues",
            lambda each: "MinValuesNotMet" in _reasons(each) or _relaxed(each),
            _narrow(pools),
        ),
    ]
    for title, check, candidates in searches:
        for note, objects in islice(candidates, _MOST_TRIES):
            if (left := deadline - time.monotonic()) <= 0:
                return
            report = allocator.simulate(
                cluster, objects, explain=False, control=allocator.Control(seconds=left), **terms
            )
            if any(map(check, report.to_dict()["workloads"][:1])):
                yield title, note, objects
                break


def _is(verdict: str) -> Check:
    return lambda workload: workload["verdict"] == verdict


def _holds_quota(workload: Data) -> bool:
    return bool(workload["verdict"] == "unschedulable" and workload["kueue"]["verdict"] == "admitted")


def _reasons(workload: Data) -> set[str]:
    groups = (workload["provisioning"] or {}).get("unplaced", ())
    return {reason["code"] for group in groups for reason in group["reasons"]}


def _relaxed(workload: Data) -> bool:
    return any(each["minValuesRelaxed"] for each in (workload["provisioning"] or {}).get("launches", ()))


def _needs_devices_simulated(workload: Data) -> bool:
    return workload["verdict"] == "provisionable" or "DRANotSupported" in _reasons(workload)


def _job(namespace: str, claim: Data | None, queue: str = "", pods: int = 1, **pod: Any) -> list[Data]:
    spec: Data = manifests.pod_spec("resourceClaimTemplateName" if claim else "") | {"restartPolicy": "Never", **pod}
    spec["containers"][0]["resources"]["requests"] = {"cpu": "1", "memory": "1Gi"}
    job = manifests.resource("batch/v1", "Job", {"parallelism": pods, "template": {"spec": spec}})
    job["metadata"] |= {"labels": {_QUEUE_LABEL: queue}} if queue else {}
    objects = [manifests.template(claim), job] if claim else [job]
    return [each | {"metadata": each["metadata"] | {"namespace": namespace}} for each in objects]


def _devices(device_class: str, count: int) -> Data:
    return manifests.claim(manifests.request(device_class, count=count))


def _greedy(device_class: str, namespaces: list[str]) -> Candidates:
    for each in namespaces:
        yield f"A pod in `{each}` that asks for 16 devices.", _job(each, _devices(device_class, 16))


def _modest(device_class: str, namespaces: list[str]) -> Candidates:
    for each in namespaces:
        yield f"A pod in `{each}` has a field filled in.", _job(each, _devices(device_class, 1))


def _device_quotas(cluster: allocator.Cluster, settings: Mapping[str, Any]) -> Iterator[Data]:
    """Of each active queue, the last flavor's quota for devices, with a LocalQueue that leads to it."""
    for queue in allocator.list_queues(cluster, settings=settings):
        quotas = [each for each in queue["quotas"] if each["deviceClasses"]]
        if queue["state"] == "active" and queue["localQueues"] and quotas:
            local = queue["localQueues"][0]
            yield quotas[-1] | {
                "namespace": local["namespace"],
                "queue": local["name"],
                "class": quotas[-1]["deviceClasses"][0],
            }


def _unsupported(quotas: list[Data]) -> Candidates:
    for each in quotas:
        selector = {"cel": {"expression": "device.driver != ''"}}
        every = manifests.request(each["class"], allocationMode="All", selectors=[selector])
        fallback = {"name": "spare", "firstAvailable": [{"name": "one", "deviceClassName": each["class"]}]}
        claim = manifests.claim(every, fallback, matchAttribute=manifests.PCIE_ROOT)
        note = "`All`, a selector, a fallback and a constraint. Kueue names each that its version refuses."
        yield note, _job(each["namespace"], claim, each["queue"])


def _over_quota(quotas: list[Data]) -> Candidates:
    for each in quotas:
        if each["available"] < min(each["ceiling"], _MOST_PODS):
            pods = each["available"] + 1
            note = f"A Job that needs {pods} of `{each['resource']}`, one more than its queue has available."
            yield note, _job(each["namespace"], _devices(each["class"], 1), each["queue"], pods)


def _too_wide(quotas: list[Data]) -> Candidates:
    for each in quotas:
        if count := min(each["available"], _MOST_DEVICES):
            note = f"There is quota for {count} of `{each['resource']}`, but no node for the pod. It holds the quota."
            yield note, _job(each["namespace"], _devices(each["class"], count), each["queue"])


def _on_pool(pool: Data, claim: Data | None, labels: Mapping[str, str]) -> list[Data]:
    selector = {"karpenter.sh/nodepool": pool["metadata"]["name"], **labels}
    return _job("default", claim, nodeSelector=selector, tolerations=[{"operator": "Exists"}])


def _in_pools(pools: list[Data], device_class: str = "") -> Candidates:
    for pool in sorted(pools, key=lambda each: "gpu" not in each["metadata"]["name"]):
        name = pool["metadata"]["name"]
        if device_class:
            note = f"A claim in the NodePool `{name}`. Karpenter tries it only under `dra: simulate`."
            yield note, _on_pool(pool, _devices(device_class, 2), {})
        else:
            yield f"A pod that only a new node of the NodePool `{name}` can take.", _on_pool(pool, None, {})


def _narrow(pools: list[Data]) -> Candidates:
    for pool in pools:
        for key, value in _flexible_labels(pool):
            note = (
                f"One value of `{key}`, where `{pool['metadata']['name']}` wants more. Compare Strict and BestEffort."
            )
            yield note, _on_pool(pool, None, {key: value})


def _flexible_labels(pool: Data) -> list[tuple[str, str]]:
    """A value of each label that has minValues. A dump's NodePool may have any shape."""
    try:
        rules = pool["spec"]["template"]["spec"]["requirements"]
        return [(each["key"], each["values"][0]) for each in rules if each.get("minValues") and each.get("values")]
    except (AttributeError, KeyError, TypeError):
        return []
