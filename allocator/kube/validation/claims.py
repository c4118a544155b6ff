"""Rules for ResourceClaims, their templates, DeviceClasses and DeviceTaintRules."""

import json
from collections.abc import Callable
from contextlib import suppress

from allocator.cel import CompileError, Dialect, Program, compile_constraint, compile_derived, compile_selector
from allocator.kube.problems import Uncertainty
from allocator.kube.validation.field_path import FieldPath, unique
from allocator.kube.validation.names import (
    check_names,
    check_template_metadata,
    dns_label,
    dns_subdomain,
    driver_name,
    extended_resource,
    pool_name,
    qualified_attribute,
)
from allocator.kube.validation.placement import check_taint, check_toleration
from allocator.values.releases import Behaviour

_MOST_ITEMS = 32
_MOST_ALTERNATIVES = 8
_MOST_TOLERATIONS = 16
_MOST_BYTES = 10 * 1024
_MOST_COST = 1_000_000


def taint_effects(at: FieldPath) -> tuple[str, ...]:
    return (
        ("NoSchedule", "NoExecute", "None")
        if at.profile.has(Behaviour.TAINT_EFFECT_NONE)
        else ("NoSchedule", "NoExecute")
    )


def _expression(field: FieldPath, compiler: Callable[[str, Dialect], Program]) -> None:
    if not field.require("write a CEL expression"):
        return
    if field.at_most(_MOST_BYTES, len(field.text.encode(errors="replace")), "bytes"):
        try:
            overrun = compiler(field.text, field.profile.dialect(stored=False)).overrun
        except CompileError as error:
            field.fail(f"the expression does not compile: {error.message}{_position(field.text, error.offset)}")
            return
        if overrun:
            remedy = f" Write `{overrun.rewrite.strip()}` instead." if overrun.rewrite else ""
            message = f"would probably be refused by the API server as too complex: {overrun.cause}.{remedy}"
            field.review.remarks.append((field.path, Uncertainty("CostEstimate", message)))


def _position(text: str, offset: int | None) -> str:
    if offset is None:
        return ""
    line, column = text.count("\n", 0, offset) + 1, offset - text.rfind("\n", 0, offset)
    return f" (at its line {line}, column {column})" if "\n" in text.strip() else f" (at column {column})"


def _selectors(selectors: FieldPath) -> None:
    if not selectors.at_most(_MOST_ITEMS):
        return
    for selector in selectors:
        if selector["cel"].present:
            _expression(selector["cel"]["expression"], compile_selector)
        else:
            selector["cel"].require("write `cel:` with `expression:` indented under it")


def _ask(ask: FieldPath) -> None:
    ask["deviceClassName"].check(dns_subdomain, required=True)
    _selectors(ask["selectors"])
    ask["allocationMode"].choose("ExactCount", "All")
    if ask["count"] and ask["allocationMode"].text == "All":
        ask["count"].fail("`allocationMode: All` takes no count; remove one of them")
    elif ask["count"]:
        ask["count"].between(1)
    if ask.profile.has(Behaviour.LIMITS_TOLERATIONS):  # Earlier API servers document the limit and do not enforce it.
        ask["tolerations"].at_most(_MOST_TOLERATIONS)
    for toleration in ask["tolerations"]:
        check_toleration(toleration, taint_effects(ask))


def _derived_attributes(ask: FieldPath, own_names: set[str], constraints: FieldPath) -> None:
    """`own_names` are those by which a constraint can cover this request."""
    attributes = ask["derivedAttributes"]
    if not attributes.at_most(_MOST_ITEMS):
        return
    covering = (each for each in constraints if not each["requests"] or own_names & {r.text for r in each["requests"]})
    used = {each[kind].text for each in covering for kind in ("matchAttribute", "distinctAttribute")}
    unique(each["name"] for each in attributes)
    for each in attributes:
        each["name"].check(qualified_attribute, required=True)
        if each["name"].text not in used and not constraints.excused:
            each["name"].fail("no constraint that covers this request names this attribute; add one, or remove it")
        _expression(each["expression"], compile_derived)


def _total_cost(requests: FieldPath) -> None:
    asks = (ask for request in requests for ask in (request["exactly"], *request["firstAvailable"]))
    costs, dialect = [], requests.profile.dialect(stored=False)
    for each in (each for ask in asks for each in list(ask["derivedAttributes"])[:_MOST_ITEMS]):
        with suppress(CompileError):
            costs.append(compile_derived(each["expression"].text, dialect).cost)
    if max(costs, default=0) <= _MOST_COST < sum(costs):
        message = "would probably be refused by the API server: its derived attributes together are too complex."
        requests.review.remarks.append((requests.path, Uncertainty("CostEstimate", message)))


def _opaque(config: FieldPath) -> None:
    opaque = config["opaque"]
    if not opaque.present:
        opaque.require("give it a `driver` and `parameters`")
        return
    opaque["driver"].check(driver_name, required=True)
    parameters = opaque["parameters"]
    if not parameters.present:
        parameters.require()
    elif not isinstance(parameters.value, dict):
        parameters.fail("must be a mapping of the driver's settings")
    else:
        encoded = json.dumps(parameters.value, separators=(",", ":"), ensure_ascii=False).encode(errors="replace")
        parameters.at_most(_MOST_BYTES, len(encoded), "bytes")


def _references(references: FieldPath, names: dict[str, None] | None) -> None:
    references.at_most(_MOST_ITEMS)
    unique(references)
    if names is not None:
        for reference in references:
            reference.refer(names or (), "request")


def _constraint(constraint: FieldPath) -> None:
    written = [field for field in (constraint["cel"], constraint["matchExpression"]) if field.present]
    if written:
        constraint.one_of("matchAttribute", "distinctAttribute", "matchExpression", "cel")
    elif constraint["matchAttribute"].present:
        constraint["matchAttribute"].check(qualified_attribute)
    elif constraint["distinctAttribute"].present:
        constraint["distinctAttribute"].check(qualified_attribute)
    elif not (constraint["cel"].excused or constraint["matchExpression"].excused):
        constraint.one_of("matchAttribute", "distinctAttribute")
    for field in written:
        _expression(field["expression"] if field.path[-1] == "cel" else field, compile_constraint)


def check_claim_spec(spec: FieldPath) -> None:
    requests, constraints, configs = (spec["devices"][name] for name in ("requests", "constraints", "config"))
    for items in (requests, constraints, configs):
        items.at_most(_MOST_ITEMS)
    check_names(requests)
    names: dict[str, None] = {}
    for request in requests:
        request.one_of("exactly", "firstAvailable")
        if request["exactly"].present:
            _ask(request["exactly"])
            _derived_attributes(request["exactly"], {request["name"].text}, constraints)
        alternatives = request["firstAvailable"]
        alternatives.at_most(_MOST_ALTERNATIVES)
        check_names(alternatives)
        names[request["name"].text] = None
        for alternative in alternatives:
            _ask(alternative)
            names[own := f"{request['name'].text}/{alternative['name'].text}"] = None
            _derived_attributes(alternative, {request["name"].text, own}, constraints)
    _total_cost(requests)
    in_doubt = requests.excused or any(r["name"].excused or r["firstAvailable"].excused for r in requests)
    for constraint in constraints:
        _references(constraint["requests"], None if in_doubt else names)
        _constraint(constraint)
    for config in configs:
        _references(config["requests"], None if in_doubt else names)
        _opaque(config)


def check_claim(claim: FieldPath) -> None:
    check_claim_spec(claim["spec"])


def check_template(template: FieldPath) -> None:
    check_template_metadata(template["spec"]["metadata"])
    check_claim_spec(template["spec"]["spec"])


def check_class(device_class: FieldPath) -> None:
    spec = device_class["spec"]
    _selectors(spec["selectors"])
    spec["config"].at_most(_MOST_ITEMS)
    for config in spec["config"]:
        _opaque(config)
    spec["extendedResourceName"].check(extended_resource)


def check_taint_rule(rule: FieldPath) -> None:
    selector = rule["spec"]["deviceSelector"]
    selector["driver"].check(driver_name)
    selector["pool"].check(pool_name)
    selector["device"].check(dns_label)
    if rule.profile.has(Behaviour.TAINT_RULES_BY_NAME):
        for field in ("deviceClassName", "selectors"):
            selector[field].forbid(f"Kubernetes 1.35 removed `{field}`; select by `driver`, `pool` or `device`")
    else:
        selector["deviceClassName"].check(dns_subdomain)
        _selectors(selector["selectors"])
    check_taint(rule["spec"]["taint"], taint_effects(rule))
