"""The editor's form. The YAML is the policy: a field shows one part of it, and writes only that part."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from dra_portal.policies import codecs as n
from dra_portal.policies import yaml_edit
from dra_portal.policies.codecs import Codec
from dra_portal.policies.drafts import MAX_CHARACTERS
from dra_portal.policies.yaml_edit import Unfit


@dataclass(frozen=True)
class Field:
    path: str
    label: str
    codec: Codec
    example: str = ""
    choices: tuple[tuple[str, str], ...] = ()
    """The first stands for a field that is left out."""
    default: str = ""
    """The value that means the same as leaving it out."""

    @property
    def multiline(self) -> bool:
        return self.codec is n.TEXT

    @property
    def wide(self) -> bool:
        return self.codec in (n.TEXT, n.SELECTOR, n.CHOICES, n.LABELS)

    def shown(self, document: Any) -> str | None:
        """None if the field cannot hold what the text has there."""
        for key in self.path.split("."):
            if not isinstance(document, dict):
                return None
            if (document := document.get(key)) in (None, [], {}):
                return ""
        try:
            line = self.codec.show(document)
        except ValueError:
            return None
        line = "" if line == self.default else line
        return line if len(line) <= n.MAX_LINE and (not self.choices or line in dict(self.choices)) else None


@dataclass(frozen=True)
class Section:
    title: str
    help: str
    fields: tuple[Field, ...]
    open: bool = False


def _choice(path: str, label: str, *choices: str, unset: str = "", default: str = "") -> Field:
    return Field(path, label, n.LINE, choices=(("", unset or default), *((c, c) for c in choices)), default=default)


def _flag(path: str, label: str) -> Field:
    return Field(path, label, n.FLAG, choices=(("", "either"), ("true", "yes"), ("false", "no")))


def _limits(section: str) -> tuple[Field, ...]:
    word = section.title()
    return (
        Field(f"spec.{section}.nodeSelectors", f"{word} node selectors", n.CHOICES, "pool=ml, arch in (amd64, arm64)"),
        Field(f"spec.{section}.priorityClassNames", f"{word} priority classes", n.NAMES, "low, batch"),
        Field(f"spec.{section}.schedulerNames", f"{word} schedulers", n.NAMES, "default-scheduler"),
    )


_RULES, _DEVICES = "spec.rules", "spec.rules.devices"
SECTIONS = (
    Section(
        "The policy",
        "A policy has an action, or else constraints.",
        (
            Field("metadata.name", "Name", n.LINE),
            _choice("spec.action", "Action", "deny", "allow", unset="none: it has constraints"),
            _choice("spec.priority", "Priority", "cluster", "exception", default="default"),
            _choice("spec.enforcement", "Enforcement", "warn", "audit", default="enforce"),
        ),
        open=True,
    ),
    Section(
        "Which pods",
        "Every rule that is filled in must match. Selectors are written as for kubectl.",
        (
            Field(f"{_RULES}.namespaceSelector", "Namespace labels", n.SELECTOR, "env=prod, tier in (a, b)"),
            Field(f"{_RULES}.podSelector", "Pod labels", n.SELECTOR, "app=train, !canary"),
            Field(f"{_RULES}.reachableNodes", "Could land on a node with", n.SELECTOR, "region in (eu-1, eu-2)"),
            Field(f"{_RULES}.priorityClassNames", "Priority classes", n.NAMES, 'critical, or "" for none'),
        ),
        open=True,
    ),
    Section(
        "Devices that they ask for",
        "Requests that pass every filter are added up, for each pod.",
        (
            Field(f"{_DEVICES}.classNames", "Device classes", n.NAMES, "gpu.example.com"),
            Field(f"{_DEVICES}.minCount", "At least this many", n.COUNT, "1"),
            _flag(f"{_DEVICES}.adminAccess", "With adminAccess"),
            _choice(f"{_DEVICES}.allocationMode", "Allocation mode", "ExactCount", "All", unset="either"),
            Field(f"{_DEVICES}.toleratesTaintKeys", "Tolerating device taints", n.NAMES, "unhealthy, or * for any"),
        ),
    ),
    Section(
        "More rules",
        "These compare what the pod says, not where it could be scheduled.",
        (
            Field(f"{_RULES}.schedulerNames", "Schedulers", n.NAMES, "default-scheduler"),
            Field(f"{_RULES}.nodeSelectors", "Node selectors", n.PAIRS, "disk=ssd, region="),
            Field(f"{_RULES}.tolerations", "Tolerations", n.TOLERATIONS, "gpu:NoSchedule, spot=yes"),
            Field(f"{_RULES}.subjects", "Subjects", n.SUBJECTS, "Group:ops, ServiceAccount:web/ci"),
            _flag(f"{_RULES}.crossNamespaceAffinity", "Affinity across namespaces"),
            Field(f"{_RULES}.rbacUse", "Granted use by RBAC", n.FLAG, "", (("", "either"), ("true", "yes")), "false"),
            Field(f"{_RULES}.condition", "CEL condition", n.TEXT, "has(object.spec.hostNetwork)"),
        ),
    ),
    Section(
        "Constraints",
        "In place of an action: what matching pods must set, may set, and are given.",
        (
            *_limits("required"),
            *_limits("allowed"),
            Field("spec.allowed.tolerations", "Allowed tolerations", n.TOLERATION_PATTERNS, "gpu, spot=yes"),
            Field("spec.allowed.deviceClassNames", "Allowed device classes", n.NAMES, "gpu.example.com"),
            Field("spec.default.nodeSelector", "Default node selector", n.LABELS, "arch=amd64"),
            Field("spec.default.priorityClassName", "Default priority class", n.LINE, "low"),
            Field("spec.default.schedulerName", "Default scheduler", n.LINE),
            Field("spec.default.tolerations", "Default tolerations", n.TOLERATIONS, "gpu:NoSchedule"),
        ),
    ),
)
FIELDS = {field.path: field for section in SECTIONS for field in section.fields}


def in_step(text: str, path: str = "", line: str = "") -> dict[str, Any]:
    """The text, with `line` written into the field `path` if one is given, and what each field then shows."""
    answer: dict[str, Any] = {"text": text, "error": "", "blocked": "", "values": {}, "others": []}
    try:
        if len(text) > MAX_CHARACTERS:
            raise Unfit("The text is too long.")
        document = yaml_edit.plain(yaml_edit.parse(text))
    except Unfit as error:
        return answer | {"blocked": str(error)}
    if path:
        try:
            answer["text"] = _written(text, document, FIELDS[path], line.strip())
            document = yaml_edit.plain(yaml_edit.parse(answer["text"]))
        except ValueError as error:
            answer["error"] = str(error)
    values = {field.path: field.shown(document) for field in FIELDS.values()}
    return answer | {"values": values, "others": list(_without_a_field(document.get("spec"), "spec"))[:20]}


def _written(text: str, document: Any, field: Field, line: str) -> str:
    shown = field.shown(document)
    if shown is None:
        raise ValueError("The form cannot show all that the YAML has here. Change the YAML itself.")
    if len(line) > n.MAX_LINE:
        raise ValueError("This is too long for the form. Write it in the YAML.")
    if line == shown:
        return text
    value = field.codec.read(line) if line else None
    return yaml_edit.changed(text, field.path.split("."), None if value in ([], {}) else value)


def _without_a_field(value: Any, path: str) -> Iterator[str]:
    if path in FIELDS or not value:
        return
    if isinstance(value, dict) and any(known.startswith(f"{path}.") for known in FIELDS):
        for key, inner in value.items():
            yield from _without_a_field(inner, f"{path}.{key}")
    else:
        yield path
