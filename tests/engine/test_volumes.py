"""Volumes of replicas and of older snapshots. The recorded suite has the scheduler's rules for one pod."""

import allocator
from tests.engine import builders as k

ZONES = [k.node("node-a", {k.ZONE: "a"}), k.node("node-b", {k.ZONE: "b"})]
LOCAL = k.storage_class("disk", provisioner="kubernetes.io/no-provisioner")
DATA = k.mounting("data")


def stateful_set(replicas):
    own = k.deployment("db", replicas) | {"kind": "StatefulSet"}
    own["spec"]["volumeClaimTemplates"] = [{"metadata": {"name": "data"}, "spec": k.volume_claim("data")["spec"]}]
    return own


def nodes_of(answer):
    return [each["node"] for each in answer["placements"]]


def test_each_replica_of_a_stateful_set_takes_a_volume_of_its_own():
    objects = [*ZONES, LOCAL, k.volume("one", zone="b"), k.volume("two", zone="b")]
    answer = k.answer(objects, stateful_set(3))
    assert (nodes_of(answer), k.outcome(answer)) == (["node-b", "node-b"], ("unschedulable", "VolumeUnbound", False))


def test_a_replica_whose_claim_exists_goes_where_its_volume_is():
    objects = [*ZONES, k.storage_class("disk"), *k.bound_volume("data-db-0", "b"), *k.bound_volume("data-db-1", "b")]
    assert nodes_of(k.answer(objects, stateful_set(3))) == ["node-b", "node-b", "node-a"]


def test_replicas_count_against_the_attach_limit():
    objects = [*ZONES, k.storage_class("disk"), k.csi_node("node-a", 1), k.csi_node("node-b", 2)]
    answer = k.answer(objects, stateful_set(4))
    assert (answer["replicas"]["placed"], answer["cause"]["code"]) == (3, "VolumeLimit")


def test_a_new_claim_that_binds_at_once_has_to_wait_for_its_provisioner():
    answer = k.answer(
        [*ZONES, k.storage_class("disk", "Immediate")], k.volume_claim("data"), k.pod("app", volumes=DATA)
    )
    assert (answer["verdict"], "VolumeNotYetBound" in k.codes(answer["caveats"])) == ("unschedulable", True)


def test_a_volume_for_one_node_on_two_is_no_all_clear():
    answer = k.answer([*ZONES, k.storage_class("disk"), *k.bound_volume("data")], k.deployment("app", 2, volumes=DATA))
    assert (answer["verdict"], "VolumeAttachedElsewhere" in k.codes(answer["caveats"])) == ("unknown", True)


def test_a_claim_of_which_an_older_snapshot_kept_only_the_name_gives_unknown():
    answer = k.answer([*ZONES, k.kube("PersistentVolumeClaim", "data", "v1")], k.pod("app", volumes=DATA))
    assert k.outcome(answer) == ("unknown", "SnapshotIncomplete", None)


def test_a_diagnosis_reproduces_the_scheduler_s_message():
    said = "0/2 nodes are available: 2 node(s) didn't match PersistentVolume's node affinity."
    pod = k.changed(
        k.pod("app", volumes=DATA), conditions=[{"type": "PodScheduled", "status": "False", "message": said}]
    )
    answer = k.diagnosed([*ZONES, *k.bound_volume("data", "c"), pod])["app"]
    assert (k.outcome(answer), answer["schedulerMessage"]) == (("unschedulable", "VolumeNodeConflict", False), said)


def test_a_drained_pod_whose_volume_stays_behind_is_stranded():
    pod = k.owned([k.changed(k.pod("db", nodeName="node-a", volumes=DATA), phase="Running")])
    cluster = k.load([*ZONES, *k.bound_volume("data", "a"), *pod])
    report = allocator.simulate(cluster, [], changes=[{"op": "drainNode", "node": "node-a"}]).to_dict()
    assert [each["outcome"] for each in report["displaced"]] == ["stranded"]
