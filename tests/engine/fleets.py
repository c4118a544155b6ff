"""Small clusters whose pods can move, and the exact answers for them by brute force."""

import itertools
import random

from tests.engine import builders as k


def gpus(count):
    return k.template(f"gpus-{count}", k.request("r", k.GPU, count))


def member(name, host, first, count, kind="ReplicaSet", owner=None, metadata=None, cpu=1, **spec):
    """A running pod with a claim from the template for its size, for `count` GPUs from number `first`."""
    claim = k.allocated(f"{name}-gpus", host, k.GPU, *(f"gpu-{first + i}" for i in range(count)))
    claim["status"]["reservedFor"] = [{"resource": "pods", "name": name, "uid": name}]
    claim["metadata"]["ownerReferences"] = [{"apiVersion": "v1", "kind": "Pod", "name": name, "controller": True}]
    pod = k.pod(name, gpus(count), nodeName=host, requests={"cpu": str(cpu)}, **spec)
    statuses = [{"name": f"gpus-{count}", "resourceClaimName": f"{name}-gpus"}]
    pod = k.changed(pod, None, phase="Running", resourceClaimStatuses=statuses)
    (pod,) = k.owned([pod], kind, owner or name, "batch/v1" if kind == "Job" else "apps/v1") if kind else [pod]
    return [claim, k.changed(pod, metadata)]


def fleet(*nodes, size=8, **fields):
    """Node `n<i>` runs pods `p<i>-<j>` with these numbers of GPUs. `fields` has the arguments for some pods."""
    objects = [gpus(count) for count in range(1, size + 1)]
    for i, counts in enumerate(nodes):
        objects += k.gpu_node(f"n{i}", size)
        for j, count in enumerate(counts):
            objects += member(f"p{i}-{j}", f"n{i}", sum(counts[:j]), count, **fields.get(f"p{i}_{j}", {}))
    return objects


def random_nodes(seed):
    rng, nodes = random.Random(seed), []
    for _ in range(rng.randint(3, 5)):
        counts = [rng.choice([1, 2, 2, 3, 4, 5]) for _ in range(rng.randint(1, 3))]
        nodes.append([count for index, count in enumerate(counts) if sum(counts[: index + 1]) <= 8])
    return nodes


def packs(sizes, room):
    """Whether pods of these sizes fit in this room."""
    if not sizes:
        return True
    first, *rest = sorted(sizes, reverse=True)
    options = {left: index for index, left in enumerate(room) if left >= first}.values()
    return any(packs(rest, [left - first * (index == i) for i, left in enumerate(room)]) for index in options)


def most_freed(nodes):
    """Over every sequence of moves, each to a node that has room then, and none of a pod that has moved already."""
    start = tuple(sorted((tuple(sorted(counts)), 0) for counts in nodes))
    seen, waiting = {start}, [start]
    for state in waiting:
        for source, target in itertools.permutations(range(len(state)), 2):
            for size in set(state[source][0]):
                if size + sum(state[target][0]) + state[target][1] <= 8:
                    after, left = list(state), list(state[source][0])
                    left.remove(size)
                    after[source], after[target] = (
                        (tuple(left), state[source][1]),
                        (state[target][0], state[target][1] + size),
                    )
                    if (key := tuple(sorted(after))) not in seen:
                        seen.add(key)
                        waiting.append(key)
    return max(sum(node == ((), 0) for node in state) for state in seen)
