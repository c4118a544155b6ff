"""Rules for Pods and for the controllers that make them."""

import re

from allocator.kube.kinds import kind_of
from allocator.kube.operator_kinds import OPERATOR_KINDS, RUNTIME_KINDS
from allocator.kube.paths import dig
from allocator.kube.validation.field_path import FieldPath
from allocator.kube.validation.names import check_names, check_template_metadata, dns_subdomain
from allocator.kube.validation.placement import check_label_keys_of_pod, check_label_selector, selects_labels
from allocator.kube.validation.pods import check_pod_spec
from allocator.kube.workloads import MAX_REPLICAS, roles_in

_SCHEDULE = re.compile(
    r"@(?:yearly|annually|monthly|weekly|daily|midnight|hourly|every \S+)|(?:[0-9*?,/-]+\s+){3}[\w*?,/-]+\s+[\w*?,/-]+"
)


def check_volume_claim(claim: FieldPath) -> None:
    """A PersistentVolumeClaim, or a template for one."""
    spec = claim["spec"]
    spec["accessModes"].require()
    for mode in spec["accessModes"]:
        mode.choose("ReadWriteOnce", "ReadOnlyMany", "ReadWriteMany", "ReadWriteOncePod")
    spec["resources"]["requests"]["storage"].require()
    spec["volumeMode"].choose("Filesystem", "Block")


def check_pod(pod: FieldPath) -> None:
    spec = pod["spec"]
    check_pod_spec(spec)
    check_label_keys_of_pod(spec, pod["metadata"]["labels"])
    if spec["schedulingGates"] and spec["nodeName"]:
        spec["nodeName"].fail("cannot be set while the pod has `schedulingGates`")


def _template(template: FieldPath) -> None:
    if template.require("it describes the pods"):
        check_template_metadata(template["metadata"])
        check_pod_spec(template["spec"])


def _selector(spec: FieldPath) -> None:
    selector, labels = spec["selector"], spec["template"]["metadata"]["labels"]
    check_label_selector(selector)
    if any(path[: len(part.path)] == part.path for path in spec.review.excused for part in (selector, labels)):
        return
    if not selector["matchLabels"] and not selector["matchExpressions"]:
        selector.fail("`selector` is required; give it `matchLabels` that the template's labels match")
    elif spec["template"] and not selects_labels(selector, labels):
        labels.fail("the template's labels do not match `spec.selector`; make them agree")


def check_replicated(controller: FieldPath) -> None:
    """A Deployment, ReplicaSet, StatefulSet or DaemonSet."""
    spec = controller["spec"]
    pod = spec["template"]["spec"]
    for count in (spec["replicas"], spec["minReadySeconds"], spec["ordinals"]["start"]):
        count.between(0)
    _selector(spec)
    for claim in spec["volumeClaimTemplates"]:
        check_volume_claim(claim)
    _template(spec["template"])
    if pod["restartPolicy"].text in ("OnFailure", "Never"):
        pod["restartPolicy"].fail(f"a {controller['kind'].text} allows only Always; use a Job for pods that finish")
    pod["activeDeadlineSeconds"].forbid(f"a {controller['kind'].text} does not allow it; use a Job")
    spec["strategy"]["type"].choose("RollingUpdate", "Recreate")
    limits = spec["strategy"]["rollingUpdate"]
    for limit in (limits["maxSurge"], limits["maxUnavailable"]):
        if limit.present and not re.fullmatch(
            "[0-9]{1,9}%" if isinstance(limit.value, str) else "[0-9]+", str(limit.value)
        ):
            limit.fail("must be a number of pods or a percentage, such as 1 or 25%")
    if limits["maxSurge"].value in (0, "0%") and limits["maxUnavailable"].value in (0, "0%"):
        limits["maxUnavailable"].fail("cannot be 0 when `maxSurge` is 0")
    spec["podManagementPolicy"].choose("OrderedReady", "Parallel")


def _job_spec(spec: FieldPath, defaulted: bool = False) -> None:
    """With `defaulted`, an operator fills in the restart policy and the completions."""
    for field in ("parallelism", "completions", "backoffLimit", "activeDeadlineSeconds", "ttlSecondsAfterFinished"):
        spec[field].between(0)
    spec["completionMode"].choose("NonIndexed", "Indexed", required=spec["completionMode"].present)
    if (
        not defaulted
        and spec["completionMode"].text == "Indexed"
        and spec["parallelism"].present
        and not spec["completions"].present
    ):
        spec["completions"].require("an Indexed Job needs it")
    _template(spec["template"])
    restart = spec["template"]["spec"]["restartPolicy"]
    if spec["template"] and (restart.text == "Always" or not (restart or defaulted)):
        restart.fail("a Job's pods need `restartPolicy: Never` or `OnFailure`")


def check_job(job: FieldPath) -> None:
    _job_spec(job["spec"])
    job["metadata"]["name"].at_most(63, what="characters")
    if job["spec"]["completionMode"].text == "Indexed" and "." in job["metadata"]["name"].text:
        job["metadata"]["name"].fail("the name of an Indexed Job goes into host names, so it cannot hold `.`")
    if job["spec"]["manualSelector"]:
        _selector(job["spec"])
    elif _has_own_selector(job):
        job["spec"]["selector"].fail("the API server makes a Job's selector; remove it, or set `manualSelector: true`")


def _has_own_selector(job: FieldPath) -> bool:
    """An exported Job has the selector that the API server made from its UID, and can be applied again with it."""
    selector, uid = job["spec"]["selector"], job["metadata"]["uid"].value
    made = (key.endswith("controller-uid") and label.value == uid for key, label in selector["matchLabels"].entries())
    return bool(selector["matchExpressions"]) or not all(made)


def check_cron_job(cron_job: FieldPath) -> None:
    spec = cron_job["spec"]
    cron_job["metadata"]["name"].at_most(52, what="characters")
    if spec["schedule"].require() and not _SCHEDULE.fullmatch(spec["schedule"].text.strip()):
        spec["schedule"].fail("is not a cron schedule; write five fields, like `0 3 * * *`")
    spec["concurrencyPolicy"].choose("Allow", "Forbid", "Replace")
    _job_spec(spec["jobTemplate"]["spec"])
    spec["jobTemplate"]["spec"]["selector"].forbid("the API server makes a Job's selector; remove it")


def check_job_set(job_set: FieldPath) -> None:
    jobs = job_set["spec"]["replicatedJobs"]
    check_names(jobs)
    for job in jobs:
        job["replicas"].between(0)
        _job_spec(job["template"]["spec"], defaulted=True)


def check_leader_worker_set(group_set: FieldPath) -> None:
    spec = group_set["spec"]
    group = spec["leaderWorkerTemplate"]
    spec["replicas"].between(0)
    group["size"].between(1)
    if group["leaderTemplate"].present:
        _template(group["leaderTemplate"])
    _template(group["workerTemplate"])


def check_operated(job: FieldPath) -> None:
    """An object of one of `OPERATOR_KINDS`."""
    roles = list(roles_in(job.value))
    for role, path, _ in roles:
        holder = FieldPath(dig(job.value, *path), path, job.review)
        for count in ("replicas", "minReplicas", "maxReplicas", "numOfHosts"):
            holder[count].between(0)
        if role.template == "template" or holder[role.template].present:
            _template(holder[role.template])
    if not any(role.template == "template" for role, _, _ in roles) and not job["spec"]["clusterSelector"]:
        first = OPERATOR_KINDS[kind_of(job.value)].roles[0].path.split(".")[1]
        job["spec"][first].fail(f"`{first}` is required, and describes the pods")


def check_mpi_job(job: FieldPath) -> None:
    launcher = job["spec"]["mpiReplicaSpecs"]["Launcher"]
    launcher["replicas"].between(1, 1)
    if launcher.require():
        check_operated(job)


def check_train_job(job: FieldPath) -> None:
    job["spec"]["runtimeRef"]["name"].require()
    job["spec"]["runtimeRef"]["kind"].choose(*RUNTIME_KINDS)
    job["spec"]["trainer"]["numNodes"].between(0, MAX_REPLICAS)


def check_compute_domain(domain: FieldPath) -> None:
    domain["spec"]["channel"]["resourceClaimTemplate"]["name"].check(dns_subdomain, required=True)
