import pytest

from benchmarks import objects as k
from tests.engine.policy.support import avoiding, granting, judged, pod, requiring

CRITICAL = {"priorityClassName": "critical"}
GPU = {"key": "gpu", "operator": "Exists", "effect": "NoSchedule"}
SPOT = {"key": "spot", "value": "y"}
ANY = [{"operator": "Exists"}]
NOT_US, NOT_EU1 = requiring(("region", "NotIn", "us-1")), requiring(("region", "NotIn", "eu-1"))
ADMIN = k.claim("a", k.request("r", "gpu", adminAccess=True))
EITHER = k.claim("a", k.first_available("r", four=k.ask("gpu", 4), two=k.ask("gpu", 2)))
ALLOWED, DENIED, VIOLATED, UNKNOWN, NONE = (
    "PolicyAllowed",
    "PolicyDenied",
    "ConstraintViolated",
    "Indeterminate",
    "NoMatch",
)


def gpus(name, count):
    return k.claim(name, k.request("r", "gpu", count))


CASES = [
    (1, "", pod(), NONE, None),
    (2, "no-crit a-crit", pod(**CRITICAL), DENIED, "no-crit"),
    (3, "no-crit ml-crit", pod(namespace="ml", **CRITICAL), ALLOWED, "ml-crit"),
    (4, "no-crit ml-crit", pod(**CRITICAL), DENIED, "no-crit"),
    (5, "all sys", pod(namespace="kube-system"), ALLOWED, "sys"),
    (6, "no-crit all", pod(**CRITICAL), DENIED, "all"),
    (7, "blank", pod(), DENIED, "blank"),
    (7, "blank", pod(schedulerName="default-scheduler"), DENIED, "blank"),
    (8, "blank", pod(schedulerName="green"), NONE, None),
    (9, "tol", pod(tolerations=[SPOT, GPU, {"key": "third", "operator": "Exists"}]), DENIED, "tol"),
    (10, "tol", pod(tolerations=[GPU]), NONE, None),
    (10, "tol", pod(tolerations=ANY), NONE, None),
    (11, "sel", pod(nodeSelector={"disk": "ssd", "region": "us-1", "os": "linux"}), DENIED, "sel"),
    (12, "sel", pod(nodeSelector={"disk": "ssd"}), NONE, None),
    (13, "eu-text", pod(affinity=requiring(("region", "In", "us-1", "eu-1"))), DENIED, "eu-text"),
    (14, "eu-text", pod(affinity=NOT_US), NONE, None),
    (15, "eu", pod(affinity=NOT_US), DENIED, "eu"),
    (15, "eu", pod(), DENIED, "eu"),
    (16, "eu", pod(affinity=NOT_EU1), NONE, None),
    (17, "eu", pod(affinity=NOT_EU1, tolerations=ANY), DENIED, "eu"),
    (18, "eu", pod(nodeName="eu2"), DENIED, "eu"),
    (19, "eu pin-us", pod(), NONE, None),
    (20, "pin-us", pod(nodeSelector={"region": "eu-1"}), VIOLATED, "pin-us"),
    (21, "pin-us def-eu", pod(), NONE, None),
    (22, "pin-us sys", pod(namespace="kube-system"), ALLOWED, "sys"),
    (23, "only-gpu", pod(tolerations=[GPU]), NONE, None),
    (24, "only-gpu", pod(tolerations=ANY), VIOLATED, "only-gpu"),
    (25, "anti", pod(affinity=avoiding()), NONE, None),
    (26, "anti xns", pod(affinity=avoiding(namespaceSelector={})), DENIED, "xns"),
    (27, "xns", pod(affinity=avoiding(namespaces=["web"])), NONE, None),
    (28, "big", pod(gpus("a", 2), gpus("b", 3)), DENIED, "big"),
    (28, "big", pod(gpus("a", None)), DENIED, "big"),
    (29, "big", pod(EITHER), NONE, None),
    (30, "admin", pod(k.template("absent"))[1:], UNKNOWN, "admin"),
    (31, "admin ci", pod(ADMIN, serviceAccountName="ci"), ALLOWED, "ci"),
    (32, "all priv", granting("web") + pod(), ALLOWED, "priv"),
    (33, "all priv", granting("ml") + pod(), DENIED, "all"),
    (34, "cel", pod(labels={"app": "a"}), UNKNOWN, "cel"),
    (35, "soft a-crit", pod(**CRITICAL), ALLOWED, "a-crit"),
]
US = {"op": "add", "path": "/spec/nodeSelector", "value": {"region": "us-1"}}
LOW = [
    {"op": "add", "path": f"/spec/{field}", "value": value}
    for field, value in {"priorityClassName": "low", "priority": 10, "preemptionPolicy": "Never"}.items()
]
PATCHES = {19: [US], 21: [*LOW, US]}
WITNESSES = {15: ["eu1"], 17: ["eu2"], 18: ["eu2"]}


@pytest.mark.parametrize(("number", "policies", "workload", "reason", "deciding"), CASES, ids=[c[0] for c in CASES])
def test_worked_case(number, policies, workload, reason, deciding):
    result = judged(policies, workload)
    decision = "allow" if reason in (ALLOWED, NONE) else "deny"
    assert (result["decision"], result["reason"], result["decidingPolicy"]) == (decision, reason, deciding)
    assert result["patch"] == PATCHES.get(number, [])
    assert [warning.partition(":")[0] for warning in result["warnings"]] == ["soft"] * (number == 35)
    assert len(result["trace"]) == len(policies.split())
    witnesses = [name for row in result["trace"] for rule in row["rules"] for name in rule.get("witnesses", ())]
    assert witnesses == WITNESSES.get(number, [])


def test_case_1_when_nothing_is_allowed_by_default():
    result = judged("", settings={"noMatchAction": "deny"})
    assert (result["decision"], result["reason"], result["decidingPolicy"]) == ("deny", NONE, None)
