"""Namespaces, claims and templates that are newer than the snapshot."""

import pytest

import allocator
from tests.engine.enforcement.reviews import pod, review, review_of, template, using_template
from tests.engine.policy.support import deny, world

CAP = deny("devices: {minCount: 5}", "cap")


class Webhook:
    """Keeps what reviews leave to remember, as the portal does."""

    def __init__(self, policy=CAP, *objects):
        self.admission, self.kept = allocator.Admission(allocator.load_cluster([*world(), *objects]), [policy]), []

    def refusal(self, thing, **request):
        """The message, or nothing if it is admitted."""
        asked = review(thing, **request) if thing["kind"] == "Pod" else review_of(thing, **request)
        keys = allocator.review_keys(asked, "validate")
        answer = self.admission.review(asked, "validate", seen=[each for each in self.kept if each.key in keys])
        self.kept += answer["remember"]
        return answer["response"]["response"].get("status", {}).get("message", "")


def namespace(**labels):
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "new", "labels": labels}}


def test_an_unknown_template_denies_only_the_pods_that_the_policy_could_match():
    webhook = Webhook(deny("{devices: {minCount: 5}, namespaces: {team: web}}"))
    assert "retry" in webhook.refusal(using_template())
    assert webhook.refusal(using_template("ml")) == webhook.refusal(pod()) == ""


@pytest.mark.parametrize(("count", "denied"), [(4, False), (5, True)])
def test_a_template_that_was_reviewed_decides_at_once(count, denied):
    webhook = Webhook()
    assert webhook.refusal(template(count)) == ""
    refusal = webhook.refusal(using_template())
    assert ("cap denies" in refusal) == denied and "retry" not in refusal


@pytest.mark.parametrize(("tier", "denied"), [("free", True), ("paid", False)])
def test_a_namespace_that_was_reviewed_decides_at_once(tier, denied):
    webhook = Webhook(deny("namespaces: {tier: free}"))
    assert "retry" in webhook.refusal(pod("new"))
    webhook.refusal(namespace(tier=tier))
    assert bool(webhook.refusal(pod("new"))) == denied


def test_a_version_that_may_never_have_been_stored_does_not_hide_the_one_that_was():
    """Creating a name that exists is reviewed, and only then refused by the API server."""
    in_snapshot, learned = Webhook(CAP, template(8)), Webhook()
    learned.refusal(template(8))
    for webhook in (in_snapshot, learned):
        webhook.refusal(template(1))
        assert "several versions" in webhook.refusal(using_template())


def test_a_template_cannot_be_swapped_under_a_pod_that_was_admitted_with_another():
    webhook = Webhook()
    webhook.refusal(template(1))
    assert webhook.refusal(using_template()) == ""
    assert "was admitted with another ResourceClaimTemplate" in webhook.refusal(template(8))
    assert webhook.refusal(template(2)) == webhook.refusal(template(8, "other")) == ""


def test_nor_under_a_pending_pod_of_the_snapshot():
    assert "web/pod was admitted" in Webhook(CAP, using_template()).refusal(template(8))


def test_a_snapshot_that_has_the_object_outdates_what_was_reviewed_before_it():
    earlier, webhook = Webhook(), Webhook(CAP, template(1))
    earlier.refusal(template(8))
    webhook.kept = [each._replace(before_snapshot=True) for each in earlier.kept]
    assert webhook.refusal(using_template()) == ""
