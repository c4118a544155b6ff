"""The checks of the Pod Security Standards that workloads with devices commonly fail."""

from __future__ import annotations

from collections.abc import Iterator

from allocator.kube.paths import Raw, dig

_BASELINE_CAPABILITIES = {
    "AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD", "NET_BIND_SERVICE", "SETFCAP",
    "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT",
}  # fmt: skip
_RESTRICTED_VOLUMES = {
    "name", "configMap", "csi", "downwardAPI", "emptyDir", "ephemeral", "image", "persistentVolumeClaim", "projected",
    "secret",
}  # fmt: skip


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
