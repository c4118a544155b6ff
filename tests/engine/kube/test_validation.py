import json

import pytest

from allocator.kube import dump_yaml, load_objects
from tests.engine.kube.builders import REMOVE, SAMPLES, codes, namespace, sample, what_if

GPU = "spec.devices.requests.0"
NIC = "spec.devices.1.capacity.bandwidth.requestPolicy"
MAIN = "spec.containers.0"
TERM = "spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms.0"


def test_the_samples_are_valid():
    result = what_if(SAMPLES)
    assert (result.errors, result.caveats) == ((), ())


@pytest.mark.parametrize(
    ("name", "field", "value", "path", "words"),
    [
        ("train", f"{GPU}.exactly.selector", [], "exactly.selector", "did you mean `selectors`?"),
        ("train", f"{GPU}.count", 2, "requests[0].count", "v1beta1 shape; under v1 it goes inside `exactly`"),
        ("train", f"{GPU}.constraints", [], "constraints", "belongs under `spec.devices`"),
        ("train", f"{GPU}.exactly.count", "2", "exactly.count", "without quotes"),
        ("train", f"{GPU}.exactly.allocationMode", "All", "exactly.count", "takes no count"),
        ("train", f"{GPU}.exactly.selectors.0.cel.expression", "device.name == ''", "expression", "does not compile"),
        ("train", f"{GPU}.exactly.capacity.requests.memory", "10GB", "requests[memory]", "not a quantity"),
        ("train", f"{GPU}.exactly.derivedAttributes", [{}], "derivedAttributes", "1.37"),
        ("train", "spec.devices.constraints.0.requests.1", "nic/quick", "requests[1]", "no request is named"),
        ("train", "spec.devices.constraints.0.matchAttribute", "numa", "matchAttribute", "needs its domain"),
        ("train", "spec.devices.constraints.0", {"matchExpression": "device"}, "matchExpression", "does not compile"),
        ("train", "spec.devices.config.0.opaque.parameters", {"a": "x" * 11000}, "parameters", "at most 10,240"),
        ("train", "kind", "ResourceClam", "kind", "did you mean `ResourceClaim`?"),
        ("train", "apiVersion", "resources.k8s.io/v1", "apiVersion", "`resource.k8s.io/v1`"),
        ("train", "metadata.labels.team", True, "labels[team]", "put the value in quotes"),
        ("old", "spec.spec.devices.requests.0", {"name": "a", "exactly": {}}, "exactly", "this is the v1 shape"),
        ("old", "spec.spec.devices.requests.0.count", -1, "requests[0].exactly.count", "at least 1"),
        ("old", "spec", {"devices": {}}, "spec.devices", "goes inside `spec`"),
        ("gpu.example.com", "spec.extendedResourceName", "gpu", "extendedResourceName", "example.com/gpu"),
        ("drain", "spec.taint.effect", "None", "taint.effect", "not one of"),
        ("drain", "apiVersion", "resource.k8s.io/v1beta2", "apiVersion", "v1alpha3"),
        ("rack", "spec.nodeName", "a", "spec", "exactly one of"),
        ("rack", "spec.devices.2.allNodes", False, "allNodes", "leave it out"),
        ("rack", "spec.devices.0.attributes.driver.version", "v1.2", "[driver].version", "semantic version"),
        ("rack", "spec.devices.0.consumesCounters.0.counterSet", "cards", "counterSet", "did you mean `card`?"),
        ("rack", "spec.devices.0.bindingFailureConditions", REMOVE, "bindingFailureConditions", "goes together"),
        ("rack", f"{NIC}.default", 25, "validRange.step", "whole number of steps"),
        ("rack", f"{NIC}.validRange.step", 0, "validRange.step", "more than 0"),
        ("node-b", "spec.devices.0.attributes", {}, "devices[0].attributes", "inside `basic`"),
        ("node-b", "spec.devices", [{"name": f"d{n}"} for n in range(129)], "spec.devices", "at most 128"),
        ("trainer", f"{MAIN}.resourceClaims", [], "resourceClaims", "belongs under `spec`"),
        ("trainer", f"{MAIN}.limits", {}, "limits", "inside `resources`"),
        ("trainer", f"{MAIN}.livenessProbe.httpGet.prt", 80, "httpGet.prt", "did you mean `port`?"),
        ("trainer", f"{MAIN}.env.0.value", 5, "env[0].value", "put the value in quotes"),
        ("trainer", f"{MAIN}.image", REMOVE, "image", "required"),
        ("trainer", f"{MAIN}.resources.claims.1.name", "nics", "claims[1].name", "did you mean `nic`?"),
        ("trainer", f"{MAIN}.resources.requests.cpu", 3, "resources.requests", "above its limit"),
        ("trainer", f"{MAIN}.resources.limits.gpu", 1, "limits[gpu]", "not a resource"),
        ("trainer", f"{MAIN}.resources.limits.a/b", "500m", "limits[a/b]", "whole number"),
        ("trainer", f"{MAIN}.resources.requests.a/b", 1, "resources.limits", "needs a limit"),
        ("trainer", "spec.resources.requests.cpu", 1, "requests[cpu]", "less than the containers"),
        ("trainer", "spec.resourceClaims.0.resourceClaimTemplateName", "a", "resourceClaims[0]", "exactly one"),
        ("trainer", "spec.tolerations.1.operator", "Equal", "tolerations[1].operator", "without a key"),
        ("trainer", "spec.nodeName", "a", "nodeName", "schedulingGates"),
        ("trainer", f"{TERM}.matchExpressions.0.values", [], "values", "at least one value"),
        ("trainer", "spec.topologySpreadConstraints.0.maxSkew", 0, "maxSkew", "at least 1"),
        ("trainer", "spec.topologySpreadConstraints.0.matchLabelKeys", ["app"], "Keys[0]", "labelSelector"),
        ("serve", "apiVersion", "v1", "apiVersion", "`apps/v1`"),
        ("serve", "spec.template.metadata.labels.app", "other", "metadata.labels", "do not match"),
        ("serve", "spec.template.spec.restartPolicy", "Never", "restartPolicy", "only Always"),
        ("serve", "spec.replicas", 100_001, "spec.replicas", "at most 100,000"),
        ("sweep", "spec.template.spec.restartPolicy", REMOVE, "restartPolicy", "Never"),
        ("nightly", "spec.schedule", "daily", "schedule", "five fields"),
        ("llm", "spec.size", 2, "spec.size", "inside `leaderWorkerTemplate`"),
        ("pretrain", "spec.replicatedJobs.1.replica", 2, "replica", "did you mean `replicas`?"),
        ("allreduce", "spec.mpiReplicaSpecs.Launcher", REMOVE, "Launcher", "required"),
    ],
    ids=lambda value: value[-30:] if isinstance(value, str) else "",
)
def test_one_slip_gives_one_error(name, field, value, path, words):
    result = what_if(sample(name, {field: value}))
    (error,) = result.errors
    assert error.path.endswith(path) and words in error.message, error
    assert result.workloads == ()


@pytest.mark.parametrize("write", [dump_yaml, lambda obj: json.dumps(obj, indent=1)])
def test_all_errors_come_at_once_with_their_lines(write):
    claim = sample("old", {"metadata.namespace": "ml", "spec.spec.devices.requests.0.count": -7})
    pod = sample("trainer", {f"{MAIN}.imagee": "x", "spec.tolerations.1.effect": "Never"})
    text = write({"apiVersion": "v1", "kind": "List", "items": [claim, pod]})
    assert [
        (error.object, text.splitlines()[error.line - 1].split(":")[0].strip(' "')) for error in what_if(text).errors
    ] == [
        ("ResourceClaimTemplate ml/old", "count"),
        ("Pod default/trainer", "imagee"),
        ("Pod default/trainer", "effect"),
    ]


def test_broken_text_and_a_missing_separator_are_errors():
    text = dump_yaml(sample("train"))
    assert "`---` is missing" in what_if(text + dump_yaml(sample("old"))).errors[0].message
    assert [error.line for error in what_if(f"{text}---\na: b: c\n").errors] == [text.count("\n") + 2]
    assert "no Kubernetes objects" in what_if("# nothing\n").errors[0].message
    assert (what_if([]).errors, what_if([]).workloads) == ((), ())


def test_fields_of_gates_that_are_off_are_dropped_before_validation():
    result = what_if(sample("train"), DRAConsumableCapacity=False)
    devices = result.objects.claims[0].spec.devices
    assert devices.requests[0].exactly.capacity is None
    assert devices.constraints[1].distinct_attribute  # A 1.34 API server forgets to drop it.
    (caveat,) = result.caveats
    assert (
        caveat.code == "FieldDropped"
        and "exactly.capacity" in caveat.message
        and "DRAConsumableCapacity" in caveat.message
    )
    (error,) = what_if(sample("train"), "1.35", DRAConsumableCapacity=False).errors
    assert error.path == "spec.devices.constraints[1]" and "DRAConsumableCapacity is off" in error.message


def test_rules_follow_the_version():
    assert [error.path for error in what_if(sample("rack"), "1.35").errors] == ["spec"]
    assert [error.path for error in what_if(sample("drain"), "1.35").errors] == ["spec.deviceSelector.deviceClassName"]
    listed = sample("node-b", {"spec.devices.0.basic.attributes.index": {"ints": [1, 2]}})
    assert what_if(listed, "1.36").errors and not what_if(listed, "1.36", DRAListTypeAttributes=True).errors
    derived = sample("train", {f"{GPU}.exactly.derivedAttributes": [{"name": "a"}]})
    assert "it needs Kubernetes 1.37 and DRADerivedAttributes" in what_if(derived, "1.36").errors[0].message


def test_both_spellings_of_match_expression_are_accepted_and_status_is_dropped():
    expression = "size(devices) == 2"
    edits = {"spec.devices.constraints": [{"matchExpression": expression}, {"cel": {"expression": expression}}]}
    (claim,) = what_if(sample("train", edits | {"status.allocation": {}})).objects.claims
    assert [each.match_expression for each in claim.spec.devices.constraints] == [expression] * 2
    assert (claim.status.allocation, claim.unmodelled) == (None, ())


def test_admin_access_needs_the_namespace_label():
    claim = sample("train", {f"{GPU}.exactly.adminAccess": True})
    plain = {"default": load_objects(namespace("default")).namespaces[0]}
    labelled = namespace("default", **{"resource.kubernetes.io/admin-access": "true"})
    assert "admin-access" in what_if(claim, namespaces=plain).errors[0].message
    assert what_if([claim, labelled], namespaces=plain).errors == ()
    assert (what_if(claim).errors, codes(what_if(claim))) == ((), ["NamespaceAssumed"])


def test_a_selector_over_the_cost_estimate_gets_a_caveat():
    selectors = [{"cel": {"expression": 'device.attributes["x.com"].?model.orValue("").contains("H100")'}}]
    request = {"name": "gpu", "deviceClassName": "gpu", "selectors": selectors}
    claim = {"apiVersion": "resource.k8s.io/v1beta1", "kind": "ResourceClaim", "metadata": {"name": "train"}}
    result = what_if(claim | {"spec": {"devices": {"requests": [request]}}})
    assert (result.errors, codes(result)) == ((), ["CostEstimate"])
    assert result.caveats[0].message == (
        "ResourceClaim default/train: `spec.devices.requests[0].selectors[0].cel.expression` would probably be refused "
        'by the API server as too complex: it cannot bound the size of `device.attributes["x.com"].?model.orValue("")`.'
        ' Write `has(device.attributes["x.com"].model) && device.attributes["x.com"].model.contains("H100")` instead.'
    )
