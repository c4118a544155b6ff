"""Rules for selectors, affinity, taints, tolerations and topology spread."""

from allocator.kube.labels import selects
from allocator.kube.meta import LabelSelector, LabelSelectorRequirement
from allocator.kube.validation.field_path import FieldPath, quote
from allocator.kube.validation.names import check_labels, dns_label, dns_subdomain, label_key, label_value

NODE_EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")
_SET_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist")
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def _requirement(requirement: FieldPath, operators: tuple[str, ...], check_values: bool = True) -> None:
    operator, values = requirement["operator"], requirement["values"]
    requirement["key"].check(label_key, required=True)
    operator.choose(*operators, required=True)
    if operator.text in ("In", "NotIn"):
        values.require(f"{operator.text} needs at least one value")
    elif operator.text in ("Exists", "DoesNotExist") and values:
        values.fail(f"{operator.text} takes no values; remove them, or use In or NotIn")
    elif operator.text in ("Gt", "Lt") and len(values) != 1:
        values.fail(f"{operator.text} takes exactly one value")
    if check_values:
        for value in values:
            value.check(label_value)


def check_label_selector(selector: FieldPath) -> None:
    check_labels(selector["matchLabels"])
    for requirement in selector["matchExpressions"]:
        _requirement(requirement, _SET_OPERATORS)


def _node_term(term: FieldPath, check_values: bool = True) -> None:
    for requirement in term["matchExpressions"]:
        _requirement(requirement, (*_SET_OPERATORS, "Gt", "Lt"), check_values)
    for requirement in term["matchFields"]:
        requirement["key"].choose("metadata.name", required=True)
        requirement["operator"].choose("In", "NotIn", required=True)
        if len(requirement["values"]) != 1:
            requirement["values"].fail("a field requirement takes exactly one value")
        for value in requirement["values"]:
            value.check(dns_subdomain)


def check_node_selector(selector: FieldPath) -> None:
    if selector.present:
        selector["nodeSelectorTerms"].require("give at least one term")
        for term in selector["nodeSelectorTerms"]:
            _node_term(term)


def _label_keys(holder: FieldPath, field: str) -> None:
    if holder[field] and not holder["labelSelector"].present and not holder["labelSelector"].excused:
        holder[field].fail("needs a `labelSelector` beside it")
    for key in holder[field]:
        key.check(label_key)


def _pod_term(term: FieldPath) -> None:
    check_label_selector(term["labelSelector"])
    check_label_selector(term["namespaceSelector"])
    for namespace in term["namespaces"]:
        namespace.check(dns_label)
    term["topologyKey"].check(label_key, required=True)
    _label_keys(term, "matchLabelKeys")
    _label_keys(term, "mismatchLabelKeys")
    for key in term["matchLabelKeys"]:
        if key.value in (term["mismatchLabelKeys"].value or ()):
            key.fail(f"{quote(key.text)} is in `mismatchLabelKeys` too; keep it in one of them")


def check_affinity(affinity: FieldPath) -> None:
    check_node_selector(affinity["nodeAffinity"][_REQUIRED])
    for preferred in affinity["nodeAffinity"][_PREFERRED]:
        preferred["weight"].between(1, 100, required=True)
        _node_term(preferred["preference"], check_values=False)
    for rules in (affinity["podAffinity"], affinity["podAntiAffinity"]):
        for term in rules[_REQUIRED]:
            _pod_term(term)
        for preferred in rules[_PREFERRED]:
            preferred["weight"].between(1, 100, required=True)
            _pod_term(preferred["podAffinityTerm"])


def check_spread(constraints: FieldPath) -> None:
    seen = set()
    for constraint in constraints:
        key, action = constraint["topologyKey"], constraint["whenUnsatisfiable"]
        constraint["maxSkew"].between(1, required=True)
        key.require()
        action.choose("DoNotSchedule", "ScheduleAnyway", required=True)
        if key and (key.text, action.text) in seen:
            constraint.fail(f"another constraint has the same topologyKey and whenUnsatisfiable ({quote(key.text)})")
        seen.add((key.text, action.text))
        constraint["minDomains"].between(1)
        if action.text == "ScheduleAnyway":
            constraint["minDomains"].forbid("works only with `whenUnsatisfiable: DoNotSchedule`")
        for policy in (constraint["nodeAffinityPolicy"], constraint["nodeTaintsPolicy"]):
            policy.choose("Honor", "Ignore", required=policy.present)
        check_label_selector(constraint["labelSelector"])
        _label_keys(constraint, "matchLabelKeys")


def check_label_keys_of_pod(spec: FieldPath, labels: FieldPath) -> None:
    """The API server adds a requirement for each label key that the pod has, and then allows no other on that key."""
    holders = list(spec["topologySpreadConstraints"])
    for rules in (spec["affinity"]["podAffinity"], spec["affinity"]["podAntiAffinity"]):
        holders += [*rules[_REQUIRED], *(preferred["podAffinityTerm"] for preferred in rules[_PREFERRED])]
    for holder in holders:
        selector = holder["labelSelector"]
        used = [*(selector["matchLabels"].value or ()), *(each["key"].text for each in selector["matchExpressions"])]
        for key in holder["matchLabelKeys"]:
            if key.text in used and labels[key.text].present:
                key.fail(f"{quote(key.text)} is in the `labelSelector` or this list already; keep it once")
            used.append(key.text)


def check_taint(taint: FieldPath, effects: tuple[str, ...]) -> None:
    taint["key"].check(label_key, required=True)
    taint["value"].check(label_value)
    taint["effect"].choose(*effects, required=True)


def check_toleration(toleration: FieldPath, effects: tuple[str, ...], value_fault_at: str = "value") -> None:
    """The rules that pods and device requests share. They differ in the field at which a bad value is reported."""
    operator, value = toleration["operator"], toleration["value"]
    toleration["key"].check_if_set(label_key)
    operator.choose("Equal", "Exists")
    toleration["effect"].choose(*effects)
    if operator.text == "Exists" and value:
        toleration[value_fault_at].fail("operator Exists takes no value; remove `value`, or use Equal")
    elif operator.text in ("", "Equal"):
        toleration[value_fault_at].check(label_value, text=value.text)


def check_pod_tolerations(tolerations: FieldPath) -> None:
    for toleration in tolerations:
        check_toleration(toleration, NODE_EFFECTS, "operator")
        if not toleration["key"] and not toleration["key"].excused and toleration["operator"].text in ("", "Equal"):
            toleration["operator"].fail("a toleration without a key needs `operator: Exists`")
        if toleration["tolerationSeconds"].present and toleration["effect"].text != "NoExecute":
            toleration["effect"].fail("must be NoExecute when `tolerationSeconds` is set")


def selects_labels(selector: FieldPath, labels: FieldPath) -> bool:
    """Whether a valid label selector matches these labels."""
    requirements = tuple(
        LabelSelectorRequirement(key=e["key"].text, operator=e["operator"].text, values=tuple(e["values"].value or ()))
        for e in selector["matchExpressions"]
    )
    typed = LabelSelector(match_labels=selector["matchLabels"].value or {}, match_expressions=requirements)
    return selects(typed, labels.value or {})
