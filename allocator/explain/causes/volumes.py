"""Why a pod's volumes keep it from a node, or from all of them."""

from allocator.explain.causes.found import Wording, few, in_words
from allocator.kube.labels import requirement_text
from allocator.kube.storage import SELECTED_NODE
from allocator.nodes.rejections import Filter, Rejection
from allocator.nodes.resources import amount_text
from allocator.report import facts
from allocator.scheduler.cycle import SchedulingCycle
from allocator.scheduler.volumes import zones_of
from allocator.values.prose import listed, plural


def wanted_and_found(cycle: SchedulingCycle, node: int, rejection: Rejection) -> tuple[str, str]:
    """What a volume needs of a node, and what the node has."""
    volumes, labels, subject = cycle.volumes, cycle.cluster.table.labels[node], rejection.subjects[0]
    assert volumes

    def having(keys: list[str]) -> str:
        return listed(f"{key}={labels[key]}" for key in dict.fromkeys(keys) if key in labels) or "no such label"

    match rejection.filter:
        case Filter.VOLUME_AFFINITY:
            required = volumes.bound[subject].spec.node_affinity.required
            terms = [each.match_expressions for each in required.node_selector_terms] if required else []
            wanted = listed((", ".join(map(requirement_text, term)) for term in terms), word="or")
            return wanted, having([each.key for term in terms for each in term])
        case Filter.VOLUME_ZONE:
            zones = zones_of(volumes.bound[subject])
            return listed(f"{key}={' or '.join(values)}" for key, values in zones), having([key for key, _ in zones])
        case Filter.VOLUME_LIMIT:
            _, in_use, new, limit = next(each for each in volumes.attach_counts(node) if each[0] == subject)
            return plural(new, "more volume"), f"{in_use} of {limit}"
        case Filter.NO_STORAGE:
            claim = volumes.claims[subject]
            return amount_text("memory", claim.size), amount_text("memory", volumes.largest_volume(claim, node))
        case Filter.NO_VOLUME:
            claim = volumes.claims[subject]
            chosen, storage_class = (
                claim.metadata.annotations.get(SELECTED_NODE),
                cycle.cluster.storage.classes[claim.class_name],
            )
            wanted = f"{amount_text('memory', claim.size)} of StorageClass {claim.class_name}"
            if chosen and chosen != cycle.cluster.table.names[node]:
                return wanted, f"it is being provisioned for {chosen}"
            if storage_class.allowed_topologies and "no-provisioner" not in storage_class.provisioner:
                return wanted, "the class's allowedTopologies leave the node out"
            return wanted, "the class provisions none"
    return "", ""


def volume_refusal(fact: facts.NodeRefusal) -> str:
    """The end of a sentence about a node; empty for a filter that is not about volumes."""
    subject = fact.subjects[0] if fact.subjects else ""
    claim = f"PersistentVolumeClaim {subject}"
    return {
        Filter.DISK: f"{subject} is in use there by {few(fact.holders)}",
        Filter.ONCE_POD: f"{claim} is ReadWriteOncePod, and is in use by {few(fact.holders)}",
        Filter.VOLUME_LIMIT: f"the pod needs {fact.wanted} from {subject}, and the node has {fact.found} attached",
        Filter.VOLUME_AFFINITY: f"the volume of {claim} needs {fact.wanted}, and the node has {fact.found}",
        Filter.VOLUME_ZONE: f"the volume of {claim} is in {fact.wanted}, and the node has {fact.found}",
        Filter.NO_VOLUME: f"{claim} finds no free volume of {fact.wanted} there, and {fact.found}",
        Filter.NO_STORAGE: f"{claim} needs {fact.wanted}, and its class can provision at most {fact.found} there",
    }.get(Filter[fact.filter.upper()], "")


@in_words.register
def _problem(fact: facts.VolumeProblem) -> Wording:
    claim, hint = f"PersistentVolumeClaim {fact.claim}", f"; did you mean {fact.meant}?" if fact.meant else "."
    match fact.problem:
        case "absent":
            return Wording(f"The pod mounts {claim}, which does not exist{hint}")
        case "lost":
            return Wording(f"{claim} is bound to PersistentVolume {fact.volume}, which does not exist.")
        case "deleted":
            return Wording(f"The pod mounts {claim}, which is being deleted.")
        case "foreign":
            return Wording(f"The pod's ephemeral volume needs the name of {claim}, which was not made for this pod.")
        case "not-created":
            return Wording(
                f"{claim} has not been created yet for the pod's ephemeral volume.", "That normally takes a moment."
            )
        case "unknown-class":
            return Wording(f"{claim} has no volume, and its StorageClass {fact.storage_class} does not exist{hint}")
        case "no-class":
            return Wording(
                f"{claim} has no volume and no StorageClass.", "It waits for a PersistentVolume without a class."
            )
    if fact.volume:
        return Wording(f"{claim} names PersistentVolume {fact.volume}, and is not bound to it yet.")
    immediate = f"StorageClass {fact.storage_class} binds at once, before the pod has a node."
    if fact.is_new:
        return Wording(f"The pod waits until the new {claim} is bound, which normally takes seconds.", immediate)
    return Wording(
        f"{claim} has no volume yet.", f"{immediate} Check the claim's events, and that its provisioner runs."
    )
