"""What could stop a pod that passes the filters, and is not simulated."""

from collections.abc import Iterator

from allocator.cluster.state import full_name
from allocator.kube import Caveat, Uncertainty
from allocator.kube.paths import Raw, dig
from allocator.scheduler.cycle import SchedulingCycle
from allocator.scheduler.workloads import PodSet
from allocator.values.prose import listed

_BASELINE_CAPABILITIES = {
    "AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD", "NET_BIND_SERVICE", "SETFCAP",
    "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT",
}  # fmt: skip
_RESTRICTED_VOLUMES = {
    "name", "configMap", "csi", "downwardAPI", "emptyDir", "ephemeral", "image", "persistentVolumeClaim", "projected",
    "secret",
}  # fmt: skip
_POD_SECURITY_LABEL = "pod-security.kubernetes.io/enforce"
_ATTACHED_INLINE = (
    "awsElasticBlockStore",
    "azureDisk",
    "cinder",
    "gcePersistentDisk",
    "portworxVolume",
    "vsphereVolume",
)


def violation(spec: Raw, level: str) -> str:
    """The first thing in a pod's spec that the level forbids, as the end of a sentence; empty if none is found."""
    if level == "privileged":
        return ""
    found = next(_baseline(spec), "")
    return found if found or level == "baseline" else next(_restricted(spec), "")


def _containers(spec: Raw) -> list[Raw]:
    return [*(spec.get("initContainers") or ()), *(spec.get("containers") or ())]


def _setting(spec: Raw, container: Raw, *path: str) -> object:
    """A field of the container's security context, or else of the pod's."""
    own = dig(container, "securityContext", *path)
    return dig(spec, "securityContext", *path) if own is None else own


def _added_capabilities(container: Raw) -> set[str]:
    return set(dig(container, "securityContext", "capabilities", "add") or ())


def _baseline(spec: Raw) -> Iterator[str]:
    yield from (f"sets {field}" for field in ("hostNetwork", "hostPID", "hostIPC") if spec.get(field))
    if any("hostPath" in volume for volume in spec.get("volumes") or ()):
        yield "has a hostPath volume"
    for container in _containers(spec):
        if dig(container, "securityContext", "privileged"):
            yield "has a privileged container"
        if any(port.get("hostPort") for port in container.get("ports") or ()):
            yield "uses a host port"
        if added := _added_capabilities(container) - _BASELINE_CAPABILITIES:
            yield f"adds the capability {min(added)}"
        for profile in ("seccompProfile", "appArmorProfile"):
            if _setting(spec, container, profile, "type") == "Unconfined":
                yield f"sets {profile} to Unconfined"


def _restricted(spec: Raw) -> Iterator[str]:
    for volume in spec.get("volumes") or ():
        yield from (f"has a volume of type {name}" for name in volume if name not in _RESTRICTED_VOLUMES)
    for container in _containers(spec):
        if dig(container, "securityContext", "allowPrivilegeEscalation") is not False:
            yield "does not set allowPrivilegeEscalation to false"
        if "ALL" not in (dig(container, "securityContext", "capabilities", "drop") or ()):
            yield "does not drop ALL capabilities"
        if added := _added_capabilities(container) - {"NET_BIND_SERVICE"}:
            yield f"adds the capability {min(added)}"
        if not _setting(spec, container, "runAsNonRoot") or _setting(spec, container, "runAsUser") == 0:
            yield "may run as root"
        if not _setting(spec, container, "seccompProfile", "type"):
            yield "sets no seccompProfile"


def of_pod(cycle: SchedulingCycle) -> Iterator[Caveat]:
    """Its fields, and those of its claims and their classes."""
    spec = cycle.pod.spec
    if spec.node_name:
        yield _node_name(cycle)
    elif spec.scheduler_name != "default-scheduler":
        message = f"Its scheduler is {spec.scheduler_name}, and only kube-scheduler's rules are simulated."
        yield Uncertainty("OtherScheduler", message)
    yield from of_volumes(cycle)
    if cycle.claims and not cycle.cluster.profile.on("DynamicResourceAllocation"):
        yield _not_simulated("It has claims and DynamicResourceAllocation is off, which is not simulated.")
    sources = [cycle.pod, *(each.claim or each.template for each in cycle.claims)]
    classes = [
        subrequest.device_class
        for pending_claims in cycle.variants
        for subrequest in pending_claims.solver.compiled.subrequests
    ]
    for source in filter(None, (*sources, *classes)):
        if fields := source.unmodelled:
            yield _not_simulated(f"{source.kind} {source.name} sets {listed(fields)}, which is not simulated.")


def of_admission(cycle: SchedulingCycle, replicas: PodSet) -> Iterator[Caveat]:
    """The API server's admission plugins, for a pod or claim that is yet to be created."""
    pod, cluster = cycle.pod, cycle.cluster
    objects, spec = cluster.objects, pod.spec
    for problem in objects.skipped:
        if problem.object.startswith((f"ResourceQuota {pod.namespace}/", f"LimitRange {pod.namespace}/")):
            yield Uncertainty(
                "NotModelled", f"{problem.object} cannot be read, and may refuse it.", "SnapshotIncomplete"
            )
    if replicas.path is None:
        return
    if spec.runtime_class_name and all(each.name != spec.runtime_class_name for each in objects.runtime_classes):
        message = (
            f"RuntimeClass {spec.runtime_class_name} is not in the snapshot. The API server refuses the pod if the "
            "class does not exist, and else may add overhead and a node selector."
        )
        yield Uncertainty("NotModelled", message, "SnapshotIncomplete")
    if spec.priority_class_name and spec.priority_class_name not in cluster.priorities.classes:
        message = f"PriorityClass {spec.priority_class_name} is not in the snapshot"
        if objects.record.collected:
            message += ". The API server refuses the pod if the class does not exist."
            yield Uncertainty("PriorityClassUnknown", message, "SnapshotIncomplete")
        else:
            yield Caveat("PriorityClassUnknown", f"{message}, which has no PriorityClasses. It is taken to exist.")
    namespace = cluster.namespaces.get(pod.namespace)
    level = namespace.metadata.labels.get(_POD_SECURITY_LABEL, "") if namespace else ""
    if level and (why := violation(replicas.document()["spec"], level)):
        message = f"Namespace {pod.namespace} enforces the {level} Pod Security Standard, and the pod {why}."
        yield _not_simulated(f"{message} The API server refuses it unless it is exempt.")


def of_binding(conditions: set[str], stored: bool) -> Iterator[Caveat]:
    """For a pod that is pending already, these may be what it waits for."""
    if conditions:
        named = listed(sorted(conditions))
        message = f"The pod is bound only once the driver reports {named}, within 10 minutes by default."
        yield (Uncertainty if stored else Caveat)("BindingConditions", message)


def _not_simulated(message: str) -> Uncertainty:
    return Uncertainty("NotModelled", message)


def _node_name(cycle: SchedulingCycle) -> Caveat:
    node, users = cycle.pod.spec.node_name, cycle.state.users
    for each in cycle.claims:
        if not (each.claim and each.allocated and full_name(cycle.pod) in users.get(full_name(each.claim), ())):
            return Uncertainty(
                "NodeNameSet",
                f"spec.nodeName skips the scheduler, so nothing allocates claim {each.label}, or reserves it, "
                f"for the pod on {node}. Select the node with a nodeSelector instead.",
            )
    return Caveat("NodeNameSet", f"spec.nodeName skips the scheduler. Only {node} was tried.")


def of_volumes(cycle: SchedulingCycle) -> Iterator[Caveat]:
    cluster, volumes = cycle.cluster, cycle.volumes
    if volumes and volumes.passed_over:
        message = (
            f"The snapshot does not describe PersistentVolumeClaim {listed(volumes.passed_over)}. "
            "Volumes can rule nodes out, and these are not checked."
        )
        uncertainty = Uncertainty("NotModelled", message, "SnapshotIncomplete")
        yield Caveat("NotModelled", message) if cluster.leaves_out_volumes else uncertainty
    inline = [each.name for each in cycle.pod.spec.volumes if each.scheduled_source in _ATTACHED_INLINE]
    if inline and cluster.storage.attach_limits:
        yield _not_simulated(f"Volume {listed(inline)} is an inline disk, which is not counted against attach limits.")
