"""Each way of deciding a packing agrees with trying everything, on tight random instances."""

import itertools
import os
import random
from collections import Counter

import pytest

from allocator.devices.budget import Budget, Control
from allocator.devices.search import feasibility
from allocator.devices.search.bits import positions
from allocator.devices.search.ledger import Account, Ledger
from allocator.devices.search.needs import Need

SIZE = 9
CASES = int(os.environ.get("PROPERTY_CASES", "600"))


def instance(rng):
    """Three bins of three devices, with a counter each and a capacity on each shareable device."""
    shareable = sum(1 << d for d in range(SIZE) if rng.random() < 0.3) * rng.randrange(2)
    counters = [Account("counter", rng.randint(2, 5)) for _ in range(3)]
    uses = {d: {counters[d // 3]: rng.randint(1, 2)} for d in range(SIZE) if rng.random() < 0.7}
    capacities = {d: Account("capacity", rng.randint(3, 4)) for d in positions(shareable)}
    cost_tables = [uses | {d: {account: size} for d, account in capacities.items()} for size in (1, 2)]
    openings = {d: uses[d] for d in capacities if d in uses}
    options = rng.choice([(0o7, 0o70, 0o700), (0o3, 0o4, 0o30, 0o40, 0o700), (0o17, 0o74, 0o700)])
    masks = [rng.getrandbits(SIZE) | rng.getrandbits(SIZE) for _ in range(2)]
    masks += [0o7, 0o70, 0o700] * (rng.random() < 0.3)

    def need(match_ids):
        return Need(rng.choice(masks), rng.choice([1, 1, 2]), rng.randrange(2), rng.random() < 0.5, match_ids)

    def choice():
        match_ids = [rng.choice([(), (), (0,), (1,), (2,), (0, 1)]) for _ in range(rng.choice([1, 1, 2]))]
        return tuple(map(need, match_ids if rng.random() < 0.3 else match_ids[:1] * len(match_ids)))

    return [choice() for _ in range(rng.randint(2, 4))], shareable, cost_tables, openings, options


def exists(needs, shareable, cost_tables, openings, options, picks=()):
    if not needs:
        return True
    need, *rest = needs
    for chosen in itertools.combinations_with_replacement(positions(need.mask), need.units):
        every = [*picks, *((need, device) for device in chosen)]
        times = Counter(device for _, device in every)
        spent = Counter()
        for charges in [cost_tables[n.cost_table].get(d, {}) for n, d in every] + [openings.get(d, {}) for d in times]:
            spent.update(charges)
        tied = [sum({1 << d for n, d in every if match_id in n.match_ids}) for match_id in range(3)]
        if (
            (need.repeat or len(set(chosen)) == len(chosen))
            and all(count == 1 or shareable >> device & 1 for device, count in times.items())
            and all(amount <= account.total for account, amount in spent.items())
            and all(any(not mask & ~option for option in options) for mask in tied)
            and exists(rest, shareable, cost_tables, openings, options, every)
        ):
            return True
    return False


@pytest.mark.parametrize("without", [(), ("probe",), ("probe", "pack")])
def test_agrees_with_trying_everything(without, monkeypatch):
    for name in without:
        monkeypatch.setattr(feasibility, name, lambda *_: None)
    answers = Counter()
    for seed in range(CASES):
        choices, shareable, cost_tables, openings, options = instance(random.Random(seed))
        ledger = Ledger(cost_tables, openings)
        solver = feasibility.Feasibility(SIZE, shareable, ledger, Budget(Control()))
        assert [solver.match_id(constraint, options) for constraint in range(3)] == [0, 1, 2]
        answer = solver.holds(choices, ledger.full)
        ways = itertools.product(*choices)
        assert answer == any(exists(needs, shareable, cost_tables, openings, options) for needs in ways), seed
        answers[answer] += 1
    assert min(answers[True], answers[False]) > CASES // 10
