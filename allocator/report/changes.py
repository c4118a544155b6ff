"""The changes that a what-if or a fix can make to the cluster, as they are written."""

from typing import Annotated, Literal

import msgspec

MOST_NEW_NODES = 10_000
Text = Annotated[str, msgspec.Meta(min_length=1)]


class _Change(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, tag_field="op"):
    """A change, told apart from the others by its `op`."""


class NodeChange(_Change, frozen=True):
    """A change to one node, or to all that a label selector matches. It is written as for `kubectl drain -l`."""

    node: str = ""
    selector: Annotated[str, msgspec.Meta(max_length=1000)] | dict[str, str] = ""


class CordonNode(NodeChange, frozen=True, tag="cordonNode"):
    """Marks nodes as unschedulable."""


class UncordonNode(NodeChange, frozen=True, tag="uncordonNode"):
    """Marks nodes as schedulable."""


class DrainNode(NodeChange, frozen=True, tag="drainNode"):
    """Cordons nodes and evicts their pods."""


class RemoveNode(NodeChange, frozen=True, tag="removeNode"):
    """Deletes nodes with their slices and pods."""


class UntaintNode(NodeChange, frozen=True, kw_only=True, tag="untaintNode"):
    """Removes the taints with this key from nodes."""

    key: Text


class AddNodes(_Change, frozen=True, tag="addNodes"):
    """Adds copies of a node."""

    like: str
    count: Annotated[int, msgspec.Meta(ge=1, le=MOST_NEW_NODES)] = 1


class ReleaseClaims(_Change, frozen=True, tag="releaseClaims"):
    """Deallocates claims, given as `namespace/name`, and stops their pods."""

    claims: tuple[str, ...]


class MovePods(_Change, frozen=True, tag="movePods"):
    """Evicts pods, given as `namespace/name`, each once the one before runs again. `cordon` is cordoned meanwhile."""

    pods: tuple[str, ...]
    cordon: tuple[str, ...] = ()


class NewTaint(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A taint to put on devices."""

    key: Text
    effect: Literal["NoSchedule", "NoExecute"]
    value: str = ""


class TaintDevices(_Change, frozen=True, tag="taintDevices"):
    """Taints the devices that match. An empty field matches all."""

    taint: NewTaint
    driver: str = ""
    pool: str = ""
    device: str = ""


class UntaintDevices(_Change, frozen=True, tag="untaintDevices"):
    """Removes the taints with this key from the devices that match."""

    key: Text
    driver: str = ""
    pool: str = ""
    device: str = ""


class DeleteTaintRule(_Change, frozen=True, tag="deleteTaintRule"):
    """Deletes a DeviceTaintRule."""

    name: str


class SetClass(_Change, frozen=True, tag="setClass"):
    """Creates a DeviceClass, or replaces its CEL selectors."""

    name: str
    selectors: tuple[str, ...]


class SetVersion(_Change, frozen=True, tag="setVersion"):
    """Answers as another Kubernetes version would."""

    kubernetes: Text


class SetGate(_Change, frozen=True, tag="setGate"):
    """Turns a feature gate on or off."""

    gate: str
    enabled: bool


Change = (
    CordonNode | UncordonNode | DrainNode | RemoveNode | UntaintNode | AddNodes | ReleaseClaims | MovePods
    | TaintDevices | UntaintDevices | DeleteTaintRule | SetClass | SetVersion | SetGate
)  # fmt: skip
