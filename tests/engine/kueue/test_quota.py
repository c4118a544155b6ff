"""The tree of cohorts and the runs of replicas, against naive references on seeded cases."""

import math
import random

import pytest

from allocator.kueue.api import ClusterQueue, Cohort
from allocator.kueue.quota import QuotaUsage, Tree
from allocator.kueue.schema import typed
from tests.engine import builders as k
from tests.engine.kueue import support as q

ACCOUNT = "f1", "gpu"


class Naive:
    def __init__(self, rng, parent=None):
        self.parent, self.children, self.own = parent, [], 0
        self.nominal = rng.choice([0, rng.randrange(12)])
        self.limits = {
            name: rng.randrange(8) for name in ("borrowingLimit", "lendingLimit") if parent and rng.random() < 0.4
        }
        if parent:
            parent.children.append(self)

    def total(self):
        return self.nominal + sum(each.total() - each.kept() for each in self.children)

    def kept(self):
        return max(0, self.total() - self.limits.get("lendingLimit", math.inf))

    def used(self):
        return self.own + sum(max(0, each.used() - each.kept()) for each in self.children)

    def free(self):
        if not self.parent:
            return self.total() - self.used()
        room = (
            self.total() - self.kept() - max(0, self.used() - self.kept()) + self.limits.get("borrowingLimit", math.inf)
        )
        return max(0, self.kept() - self.used()) + min(self.parent.free(), room)

    def ceiling(self):
        if not self.parent:
            return self.total()
        return min(self.kept() + self.parent.ceiling(), self.total() + self.limits.get("borrowingLimit", math.inf))

    def spec(self, parent_field):
        groups = [q.group({"f1": {"gpu": self.nominal}}, **self.limits)]
        return {"resourceGroups": groups, parent_field: str(id(self.parent)) if self.parent else ""}


def test_the_tree_agrees_with_the_formulas_as_use_grows():
    for seed in range(300):
        rng, cohorts = random.Random(seed), []
        for _ in range(rng.randrange(6)):
            cohorts.append(Naive(rng, rng.choice([None, *cohorts * 2])))
        leaves = {f"q{i}": Naive(rng, rng.choice([None, *cohorts * 2])) for i in range(rng.randrange(1, 7))}
        rng.shuffle(cohorts)
        tree = Tree(
            [
                typed(q.kueue("ClusterQueue", name, spec=each.spec("cohort")), ClusterQueue)
                for name, each in leaves.items()
            ],
            {str(id(each)): typed({"spec": each.spec("parentName")}, Cohort) for each in cohorts},
        )
        ledger = QuotaUsage(tree)
        for _ in range(6):
            for name, leaf in leaves.items():
                assert ledger.balance(name, ACCOUNT) == (leaf.nominal, leaf.own, max(0, leaf.free()), leaf.ceiling()), (
                    seed
                )
            name, amount = rng.choice(list(leaves)), rng.randrange(7)
            leaves[name].own += amount
            ledger.charge(name, {ACCOUNT: amount})


def test_a_long_chain_of_cohorts_lends_from_its_top():
    chain = [q.cohort(f"c{i}", f"c{i + 1}") for i in range(2000)]
    result = q.judge([q.queue(nominal=0, cohort="c0"), *chain, q.cohort("c2000", nominal=4)], q.shape(2, 2))
    assert q.line(result)["borrowed"] == 4


def test_a_queue_borrows_only_what_it_lists():
    lacking = {"coveredResources": ["gpu"], "flavors": [{"name": "f1", "resources": []}]}
    result = q.judge([q.queue(cohort="c", groups=[lacking]), q.queue("b", cohort="c")], q.shape(1, 1))
    assert q.outcome(result) == ("inadmissible", "ExceedsMaxQuota")


@pytest.mark.parametrize("seed", range(25))
def test_replicas_get_the_flavors_that_single_pods_would(seed):
    rng, names = random.Random(seed), ["f1", "f2", "f3"]
    groups = [[q.group({name: {"gpu": rng.randrange(9), "cpu": rng.randrange(9)} for name in names})] for _ in "ab"]
    fungibility = {"whenCanBorrow": rng.choice(["TryNextFlavor", "MayStopSearch"])}
    objects = [q.flavor(name, nodeLabels={"flavor": name}) for name in names]
    objects += [q.queue(groups=groups[0], cohort="c", flavorFungibility=fungibility, uses=rng.randrange(4))]
    objects += [q.queue("b", groups=groups[1], cohort="c")]
    template, spec = q.gpus(rng.randrange(1, 3)), {"requests": {"cpu": "1"}}

    def landed(*manifests):
        sets = [
            each
            for stage_result in q.stage_results(objects, [template, *manifests])
            for each in stage_result.workload.sets
        ]
        return [(each.name_of(i), each.pod.spec.node_selector) for each in sets for i in range(each.count)]

    singly = landed(*(q.labelled(k.pod(f"web-{i}", template, **spec)) for i in range(16)))
    assert singly
    assert landed(q.labelled(k.deployment("web", 16, template, **spec))) == singly
