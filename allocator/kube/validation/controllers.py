"""Rules for Pods and for the controllers that make them."""

import re

from allocator.kube.validation.field_path import FieldPath
from allocator.kube.validation.names import check_names, check_template_metadata
from allocator.kube.validation.placement import check_label_keys_of_pod, check_label_selector, selects_labels
from allocator.kube.validation.pods import check_pod_spec

_SCHEDULE = re.compile(
    r"@(?:yearly|annually|monthly|weekly|daily|midnight|hourly|every \S+)|(?:[0-9*?,/-]+\s+){3}[\w*?,/-]+\s+[\w*?,/-]+"
)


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
    """A Deployment, ReplicaSet or StatefulSet."""
    spec = controller["spec"]
    pod = spec["template"]["spec"]
    for count in (spec["replicas"], spec["minReadySeconds"], spec["ordinals"]["start"]):
        count.between(0)
    _selector(spec)
    for claim in spec["volumeClaimTemplates"]:
        claim["spec"]["accessModes"].require()
        claim["spec"]["resources"]["requests"]["storage"].require()
    _template(spec["template"])
    if pod["restartPolicy"].text in ("OnFailure", "Never"):
        pod["restartPolicy"].fail(f"a {controller['kind'].text} allows only Always; use a Job for pods that finish")
    pod["activeDeadlineSeconds"].forbid(f"a {controller['kind'].text} does not allow it; use a Job")
    spec["strategy"]["type"].choose("RollingUpdate", "Recreate")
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


def check_mpi_job(job: FieldPath) -> None:
    roles = job["spec"]["mpiReplicaSpecs"]
    roles["Launcher"].require()
    roles["Launcher"]["replicas"].between(1, 1)
    roles["Worker"]["replicas"].between(0)
    for role in filter(None, (roles["Launcher"], roles["Worker"])):
        _template(role["template"])
