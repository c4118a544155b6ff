"""From the values of a form to the YAML of a claim or a template."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from allocator import cel
from allocator.authoring.attributes import OPERATORS, Term, class_attributes
from allocator.cluster.cluster import Cluster
from allocator.devices.slices import split_name
from allocator.kube import InputError, Problem, dump_yaml, load_manifests
from allocator.values import Quantity, Semver
from allocator.values.prose import did_you_mean, listed

Values = Mapping[str, Any]
_KINDS = ("ResourceClaimTemplate", "ResourceClaim")
_CONSTRAINTS = ("matchAttribute", "distinctAttribute")
_TYPES = tuple(each for each in OPERATORS if each != "mixed")


def condition_source(term: Term, operator: str, value: object, dialect: cel.Dialect) -> str:
    """A selector that is false, not an error, on a device without the attribute. Raises ValueError for a bad value.

    On a list, `==` and `in` ask whether it has the value, and `!=` whether it lacks it.
    """
    present = f"{cel.literal(term.name[1])} in {term.holder}"
    if operator == "exists":
        return present
    try:
        test = _test(term, operator, value)
        return cel.compile_selector(test, dialect).guarded(*term.name) or f"{present} && {test}"
    except cel.CompileError as error:
        raise ValueError(error.message) from None


def _test(term: Term, operator: str, value: object) -> str:
    operand = term.spelling
    if operator == "in":
        given = value if isinstance(value, list) else [each.strip() for each in _text(value).split(",")]
        literals = [_literal(term.type, each) for each in given if each != ""]
        if not literals:
            raise ValueError("needs at least one value")
        if term.is_list:
            return f"({' || '.join(f'{operand}.includes({each})' for each in literals)})"
        return f"{operand} in [{', '.join(literals)}]"
    literal = _literal(term.type, value)
    if term.is_list:
        return f"{'!' if operator == '!=' else ''}{operand}.includes({literal})"
    if operator.isalpha():
        return f"{operand}.{operator}({literal})"
    if term.type in ("version", "quantity"):
        return f"{operand}.compareTo({literal}) {operator} 0"
    return f"{operand} {operator} {literal}"


def _text(value: object) -> str:
    if not isinstance(value, str | int | float):
        raise ValueError("needs a single value")
    return str(value).lower() if isinstance(value, bool) else str(value)


def _literal(kind: str, value: object) -> str:
    text = _text(value)
    if kind == "string":
        return cel.literal(text)
    text = text.strip()
    if kind in ("version", "quantity"):
        return cel.literal(Semver.parse(text) if kind == "version" else Quantity.parse(text))
    if kind == "bool":
        if text.lower() not in ("true", "false"):
            raise ValueError("must be true or false")
        return text.lower()
    if not re.fullmatch(r"-?[0-9]{1,19}", text):
        raise ValueError("must be a whole number")
    return str(int(text))


def build_claim(cluster: Cluster, form: Values) -> dict[str, Any]:
    """YAML that this cluster's API server would accept. Raises InputError with every fault of the form."""
    builder = _Builder(cluster)
    document = builder.document(form)
    if builder.problems:
        raise InputError(builder.problems)
    manifests = load_manifests([document], cluster.profile, cluster.namespaces)
    if manifests.errors:
        raise InputError(Problem("", _form_path(each.path), None, each.message) for each in manifests.errors)
    return {"yaml": dump_yaml(document), "caveats": [each.to_dict() for each in manifests.caveats]}


def _form_path(path: str) -> str:
    """The field of the form behind one of the object."""
    path = re.sub(r"^metadata\.|^(spec\.)+devices\.|exactly\.|\.cel\.expression$", "", path)
    path = re.sub(r"derivedAttributes(\[\d+\])\.expression", r"derived\1.attribute", path)
    path = path.replace("derivedAttributes", "derived")
    return re.sub("|".join(_CONSTRAINTS), "attribute", path).replace("selectors[", "conditions[")


class _Builder:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.problems: list[Problem] = []

    def document(self, given: object) -> dict[str, Any]:
        form = self._fields(given, "", ("kind", "name", "namespace", "requests", "constraints"))
        kind = self._choice(form.get("kind") or _KINDS[0], _KINDS, "kind")
        devices = {
            "requests": [self._request(*each, n) for n, each in enumerate(self._entries(form, "requests", ""), 1)],
            "constraints": [self._constraint(*each) for each in self._entries(form, "constraints", "")],
        }
        if not form.get("requests"):
            self._refuse("requests", "add at least one request")
        spec = {"devices": _without_empty(devices)}
        return {
            "apiVersion": "resource.k8s.io/v1",
            "kind": kind,
            "metadata": {"name": form.get("name") or "", "namespace": form.get("namespace") or "default"},
            "spec": spec if kind == "ResourceClaim" else {"spec": spec},
        }

    def _request(self, given: object, path: str, number: int) -> dict[str, Any]:
        form = self._fields(given, path, ("name", "class", "count", "conditions", "capacity", "derived"))
        name = self._choice(form.get("class"), tuple(sorted(self._cluster.classes)), f"{path}class")
        conditions = [self._condition(*each, name) for each in self._entries(form, "conditions", path)]
        capacity = self._capacity(form.get("capacity") or {}, f"{path}capacity", name)
        body = {
            "deviceClassName": name,
            **self._count(form.get("count"), f"{path}count"),
            "selectors": [{"cel": {"expression": each}} for each in conditions],
            "capacity": {"requests": capacity} if capacity else None,
            "derivedAttributes": [self._derived(*each, name) for each in self._entries(form, "derived", path)],
        }
        return {"name": form.get("name") or f"request-{number}", "exactly": _without_empty(body)}

    def _count(self, given: object, path: str) -> dict[str, Any]:
        text = "1" if given in (None, "") else str(given).strip()
        if text.lower() == "all":
            return {"allocationMode": "All"}
        if not re.fullmatch(r"[1-9][0-9]{0,8}", text):
            self._refuse(path, "must be a whole number from 1, or All")
            return {}
        return {"count": int(text)}

    def _condition(self, given: object, path: str, device_class: str | None) -> str:
        form = self._fields(given, path, ("attribute", "operator", "value", "type"))
        term = self._term(form, path, device_class)
        operator = term and self._choice(form.get("operator") or "==", term.operators, f"{path}operator")
        try:
            dialect = self._cluster.profile.dialect(stored=False)
            return condition_source(term, operator, form.get("value"), dialect) if term and operator else ""
        except ValueError as error:
            self._refuse(f"{path}value", str(error))
            return ""

    def _derived(self, given: object, path: str, device_class: str | None) -> dict[str, str]:
        """An attribute of the class's devices, under a name that a constraint shares with other requests."""
        form = self._fields(given, path, ("name", "attribute", "type"))
        term = self._term(form, path, device_class)
        return {"name": form.get("name") or "", "expression": term.spelling if term else ""}

    def _term(self, form: Values, path: str, device_class: str | None) -> Term | None:
        """The attribute as the class's devices have it. One that they lack needs its `type`."""
        name, found = str(form.get("attribute") or ""), class_attributes(self._cluster, device_class)
        known = {"/".join(each.name): each for each in (*found.capacities, *found.attributes)}
        if name in known and form.get("type") in (None, "", known[name].type):
            return known[name]
        if form.get("type") and "/" in name:
            kind = self._choice(form["type"], _TYPES, f"{path}type")
            return Term(split_name(name, ""), kind) if kind else None
        hint = did_you_mean(name, known) or "; write domain/name, and give its type"
        self._refuse(f"{path}attribute", f"no device of this class has `{name}`{hint}")
        return None

    def _capacity(self, given: object, path: str, device_class: str | None) -> dict[str, str]:
        """The scheduler compares capacity names as text, so they are written as the driver does."""
        if not isinstance(given, Mapping):
            self._refuse(path, "must be a map of names to amounts")
            return {}
        keys = {"/".join(each.name): each.key for each in class_attributes(self._cluster, device_class).capacities}
        amounts = {}
        for name, amount in given.items():
            try:
                amounts[keys.get(name, str(name))] = str(Quantity.parse(str(amount).strip()))
            except ValueError as error:
                self._refuse(f"{path}.{name}", str(error))
        return amounts

    def _constraint(self, given: object, path: str) -> dict[str, Any]:
        form = self._fields(given, path, ("kind", "attribute", "requests"))
        kind = self._choice(form.get("kind") or _CONSTRAINTS[0], _CONSTRAINTS, f"{path}kind")
        if not form.get("attribute"):
            self._refuse(f"{path}attribute", "choose an attribute")
        requests = [name for name, _ in self._entries(form, "requests", path)]
        return _without_empty({kind or "": form.get("attribute"), "requests": requests})

    def _fields(self, given: object, path: str, known: tuple[str, ...]) -> Values:
        if not isinstance(given, Mapping):
            self._refuse(path.rstrip("."), "must be a map of names to values")
            return {}
        for key in given:
            if key not in known:
                self._refuse(f"{path}{key}", f"unknown field{did_you_mean(str(key), known)}")
        return given

    def _entries(self, form: Values, key: str, path: str) -> Iterator[tuple[object, str]]:
        """The entries of a list, each with the start of its fields' paths."""
        given = form.get(key) or []
        if isinstance(given, list | tuple):
            yield from ((each, f"{path}{key}[{index}].") for index, each in enumerate(given))
        else:
            self._refuse(f"{path}{key}", "must be a list")

    def _choice(self, given: object, choices: tuple[str, ...], path: str) -> str | None:
        if isinstance(given, str) and given in choices:
            return given
        self._refuse(path, f"must be {listed(choices, 8, 'or')}" if choices else "the snapshot has none to choose")
        return None

    def _refuse(self, path: str, message: str) -> None:
        self.problems.append(Problem("", path, None, message))


def _without_empty(fields: Values) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value}
