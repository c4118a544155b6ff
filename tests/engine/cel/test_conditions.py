"""Policy conditions: results on JSON values, and the fields that they read."""

import copy

import pytest

from allocator.cel import CompileError, EvalError, compile_condition

CONTAINERS = [
    {"name": "a", "image": "r.example/a:1", "args": ["-v"], "env": [{"name": "K", "value": "1"}]},
    {"name": "b", "image": "r.example/b", "resources": {"limits": {"memory": "2Gi"}}},
]
VALUES = {
    "object": {
        "metadata": {"namespace": "ml", "labels": {"team": "ml"}, "annotations": {"a": "1", "applied": "{}"}},
        "spec": {"priority": 5, "hostNetwork": True, "nodeName": None, "containers": CONTAINERS},
    },
    "request": {"userInfo": {"username": "u", "groups": ["dev", "ops"]}},
    "claims": [{"name": "gpu", "spec": {"count": 2, "share": 0.5}}],
}
ENV = ("object", "spec", "containers", "*", "env")
RESULTS = [
    ("object.metadata.namespace == 'ml'", True),
    ("object.spec.hostNetwork", True),
    ("object.spec.priority", "error"),
    ("object.spec.absent == 1", "error"),
    ("has(object.spec.absent)", False),
    ("has(object.absent.deeper)", "error"),
    ("has(object.spec.nodeName) && object.spec.nodeName == null", True),
    ("object.?absent.deeper.orValue(1) == 1", True),
    ("object.spec.priority == 5.0 && object.spec.priority > 4u && claims[0].spec.share < 1", True),
    ("object.spec.priority == '5'", False),
    ("object.spec.priority + 1.0 > 0", "error"),
    ("request.userInfo.groups == ['dev', 'ops'] && ['dev', 'ops'] == request.userInfo.groups", True),
    ("'ops' in request.userInfo.groups && 'team' in object.metadata.labels", True),
    ("'a' in object.metadata.annotations", True),
    ("request.userInfo.groups in [['dev', 'ops']]", True),
    ("(['x'] + request.userInfo.groups + ['y']).join('') == 'xdevopsy'", True),
    ("'%s'.format([request.userInfo.groups]) == '[\"dev\", \"ops\"]'", True),
    ("type(claims) == list && claims[?1].orValue(0) == 0 && claims.last().hasValue()", True),
    ("claims[1].name == ''", "error"),
    ("claims.map(c, c.spec.count).sum() == 2", True),
    ("sets.intersects(request.userInfo.groups, ['ops'])", True),
    ("object.spec.containers.all(i, c, c.image.matches('^r[.]') && i < 2)", True),
    ("object.spec.containers.exists(c, quantity(c.resources.limits.memory).isGreaterThan(quantity('1Gi')))", True),
    ("object.spec.containers.exists(c, c.?env.orValue([]).exists(e, e.value == '1'))", True),
    ("object.spec.containers.filter(c, has(c.args)).map(c, {'k': [c]})[0].k[0].name == 'a'", True),
    ("object.spec.containers.exists(c, size(c) == 4)", True),
    ("object.metadata.labels.exists(k, object.metadata.labels[k] + 'x' == 'mlx')", True),
    ("'a' in object.spec.containers.map(c, c.name)", True),
    ("size(object.metadata.namespace) == 2", True),
    ("namespaceObject.metadata.name == 'ml'", "error"),
    ("has(namespaceObject.metadata)", "error"),
    ("namespaceObject.?metadata.hasValue()", "error"),
    ("namespaceObject == null", "error"),
    ("namespaceObject.metadata.name == 'ml' || true", True),
    ("namespaceObject.metadata.name == 'ml' && false", False),
    ("cel.bind(n, namespaceObject, true)", True),
]


def result(condition, values):
    try:
        return condition.evaluate(values)
    except EvalError:
        return "error"


@pytest.mark.parametrize(("text", "expected"), RESULTS)
def test_result(text, expected):
    values = copy.deepcopy(VALUES)
    assert result(compile_condition(text), values) == expected
    assert values == VALUES


def changes(value, path=()):
    """Every copy of a value with one part removed or replaced, and where that is."""
    for other in (None, True, 1, 1.0, "ml", "other", [], {}, ["a"], {"a": 1}) if path else ():
        yield path, other
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        place = (*path, "*" if isinstance(key, int) else key)
        removed = copy.copy(value)
        del removed[key]
        yield place, removed
        for where, changed in changes(value[key], place):
            replaced = copy.copy(value)
            replaced[key] = changed
            yield where, replaced


@pytest.mark.parametrize(("text", "expected"), RESULTS)
def test_a_change_that_alters_the_result_is_in_the_paths_and_the_key(text, expected):
    condition = compile_condition(text)
    for where, values in changes(VALUES):
        if result(condition, values) != expected:
            assert condition.reads(where), values
            assert condition.key(values) != condition.key(VALUES), values


@pytest.mark.parametrize(
    ("text", "paths"),
    [
        ("true", ""),
        ("object.spec.containers.all(c, c.env == [])", "object.spec.containers.*.env"),
        ("cel.bind(s, object.spec, s.?containers[0]['env'].orValue([]) == [])", "object.spec.containers.*.env"),
        ("object.spec == request", "object.spec request"),
        ("object.labels[request.name] == ''", "object.labels.* request.name"),
        ("size(claims) > 1 || claims.all(c, true)", "claims.*."),
        ("has(object.spec.volumes)", "object.spec.volumes."),
        ("has(object.a) && 'k' in object.a && object.a.k == ''", "object.a.k"),
        ("(object.a + object.?b.orValue([])).all(c, c.image == '')", "object.a.*.image object.b.*.image"),
        ("claims.filter(c, c.a).map(c, c.b).exists(b, b.c)", "claims.*.a claims.*.b.c"),
        ("claims.all(object, object.a)", "claims.*.a"),
    ],
)
def test_paths(text, paths):
    condition = compile_condition(text)
    assert condition.paths == {tuple(path.split(".")) for path in paths.split()}
    assert condition.variables == {path.split(".")[0] for path in paths.split()}


@pytest.mark.parametrize(
    ("text", "reads"),
    [
        ("has(object.spec.containers) && size(object.spec.containers) > 1", False),
        ("object.spec.containers.all(c, c.image != '')", False),
        ("object.spec.containers.all(c, has(c.env))", True),
        ("object.spec.containers.all(c, size(c) > 1)", True),
        ("'%s'.format([object.spec]) == ''", True),
    ],
)
def test_whether_a_redacted_field_is_read(text, reads):
    assert compile_condition(text).reads(ENV) is reads


def test_paths_that_double_at_every_binding_stay_few():
    text = "cel.bind(x, object, " + "cel.bind(x, claims ? x.a : x.b, " * 40 + "x" + ")" * 41
    assert len(compile_condition(text).paths) < 100


@pytest.mark.parametrize(
    ("text", "offset", "words"),
    [
        ("true && objet.spec", 8, "did you mean `object`"),
        ("pod.spec.hostNetwork", 0, "the pod is `object`"),
        ("device.driver == ''", 0, "object, namespaceObject, request, claims"),
        ("object.a = 1", 9, "compare with =="),
        ("size(claims)", 0, "true or false"),
        ("object.?a", 0, "orValue"),
        ("has(object['a'])", 4, "has(object.spec.nodeName)"),
        ("claims.includes(1)", 7, "value in list"),
        ("claims.distinct() == []", 7, "1.35"),
        (" " * 4093 + "true", 0, "4,096"),
    ],
)
def test_compile_errors(text, offset, words):
    with pytest.raises(CompileError) as caught:
        compile_condition(text)
    assert words in caught.value.message
    assert caught.value.offset == offset


def test_a_cost_overrun_is_not_absorbed():
    with pytest.raises(EvalError, match="cost limit"):
        compile_condition("claims.all(a, claims.all(b, a + b >= 0)) || true").evaluate({"claims": list(range(999))})


def test_what_an_admission_policy_would_refuse_is_marked():
    found = map(compile_condition, ("object.a == 1", "object.a", "true && cel.bind(a, object.a, a == 1)"))
    assert [(each.typed, each.binds) for each in found] == [(True, False), (False, False), (True, True)]
