from typing import Any

from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from dra_portal.common.query import MAX_ID
from dra_portal.common.schema import ErrorSerializer, RequesterField, report_list
from dra_portal.common.serializers import StrictSerializer
from dra_portal.jobs.api import JobSerializer
from dra_portal.policies import history
from dra_portal.policies.models import MAX_NAME, MAX_NOTE, MAX_REVISION, MAX_SOURCE, Impact, Question, Revision

_TEAM = "Its team's name; null for a cluster-wide policy."


def _id(**options: Any) -> serializers.IntegerField:
    return serializers.IntegerField(required=False, allow_null=True, min_value=1, max_value=MAX_ID, **options)


def _revision(help_text: str) -> serializers.IntegerField:
    return serializers.IntegerField(required=False, min_value=1, max_value=MAX_REVISION, help_text=help_text)


@extend_schema_field(OpenApiTypes.OBJECT)
class ObjectField(serializers.JSONField):
    def to_internal_value(self, data: Any) -> Any:
        if not isinstance(data, dict):
            raise serializers.ValidationError("Give an object.")
        return data


class PolicySerializer(serializers.Serializer):
    id = serializers.IntegerField()
    cluster = serializers.CharField(source="cluster.name")
    name = serializers.CharField()
    team = serializers.CharField(source="owner.name", allow_null=True, help_text=_TEAM)
    revision = serializers.IntegerField(help_text="Also its ETag.")
    deleted = serializers.BooleanField()
    yaml = serializers.CharField(source="text", help_text="As it was typed.")
    policy = ObjectField(source="document", help_text="In canonical form, and not narrowed.")
    appliedFrom = serializers.CharField(
        source="source", allow_blank=True, help_text="Where in git, if it is kept there."
    )
    updatedBy = serializers.CharField(source="updated_by")
    updatedAt = serializers.DateTimeField(source="updated_at")


class LintSerializer(serializers.Serializer):
    code = serializers.CharField()
    path = serializers.CharField()
    message = serializers.CharField()
    line = serializers.IntegerField(required=False, allow_null=True)


class InClusterSerializer(StrictSerializer):
    cluster = serializers.CharField(required=False, help_text="Its name, or its id.")


class OfTeamSerializer(InClusterSerializer):
    team = serializers.CharField(required=False, allow_null=True, allow_blank=True, help_text=_TEAM)


class TextSerializer(OfTeamSerializer):
    yaml = serializers.CharField(required=False, allow_blank=True, trim_whitespace=False)
    policy = ObjectField(required=False, help_text="The SchedulingPolicy as an object, in place of `yaml`.")


class SavePolicySerializer(TextSerializer):
    name = serializers.CharField(required=False, max_length=MAX_NAME, help_text="With `spec`, or to rename it.")
    spec = ObjectField(required=False, help_text="With `name`, in place of `yaml`. A PATCH merges it in.")
    note = serializers.CharField(required=False, allow_blank=True, max_length=MAX_NOTE)
    revision = _revision("The one that the change starts from, in place of `If-Match`.")

    def takes_an_answer(self) -> bool:
        return True

    def to_internal_value(self, data: Any) -> Any:
        answered = ("id", "deleted", "appliedFrom", "updatedBy", "updatedAt")
        return super().to_internal_value({name: value for name, value in data.items() if name not in answered})


class RollbackSerializer(StrictSerializer):
    revision = _revision("The one to go back to. Without it, the one before the last.")


class SetOfPoliciesSerializer(TextSerializer):
    prune = serializers.BooleanField(default=False, help_text="Delete those of yours that the import lacks.")


class ImportPoliciesSerializer(SetOfPoliciesSerializer):
    appliedFrom = serializers.CharField(required=False, max_length=MAX_SOURCE, help_text="Where in git they are kept.")
    overwrite = serializers.BooleanField(default=False, help_text="Undo edits that are newer than the import's text.")
    fromSnapshot = serializers.BooleanField(
        default=False, help_text="Also import the policies that are only in the cluster's latest snapshot."
    )
    dryRun = serializers.BooleanField(default=False, help_text="Say what would change, and change nothing.")


class ImportedSerializer(serializers.Serializer):
    created = serializers.ListField(child=serializers.CharField())
    changed = serializers.ListField(child=serializers.CharField())
    unchanged = serializers.ListField(child=serializers.CharField())
    deleted = serializers.ListField(child=serializers.CharField())
    dryRun = serializers.BooleanField()


class DriftSerializer(serializers.Serializer):
    name = serializers.CharField()
    message = serializers.CharField()


class DifferencesSerializer(ImportedSerializer):
    diffs = serializers.DictField(child=serializers.CharField(), help_text="Unified, by the policy's name.")
    drift = DriftSerializer(many=True)
    impact = serializers.IntegerField(
        allow_null=True, help_text="The job, if anything differs and there is a snapshot."
    )


class DraftSerializer(TextSerializer):
    id = _id(help_text="The policy that the draft replaces. Without it, the one with the draft's name, if any.")


class CheckedPolicySerializer(serializers.Serializer):
    lints = LintSerializer(many=True)
    summary = serializers.CharField(allow_null=True)
    shadowedBy = serializers.CharField(allow_null=True)

    def get_fields(self) -> dict[str, serializers.Field]:
        return super().get_fields() | {"errors": report_list("Problem")}


class TryPodSerializer(DraftSerializer):
    snapshot = _id(help_text="Without it, the cluster's newest.")
    pod = serializers.JSONField(help_text="A pod or a controller, with its claims: YAML text, an object or a list.")
    requester = RequesterField(required=False, allow_null=True)


class AskImpactSerializer(DraftSerializer):
    snapshot = _id(help_text="Without it, the cluster's newest.")
    delete = serializers.BooleanField(default=False, help_text="Previews deleting the policy `id`.")


class PlacedPolicySerializer(serializers.Serializer):
    id = serializers.IntegerField(allow_null=True, help_text="Null for one of the snapshot's own.")
    place = serializers.IntegerField(
        allow_null=True, help_text="In the order of evaluation, from 1. Null if it is not in force."
    )
    name = serializers.CharField()
    revision = serializers.IntegerField(allow_null=True)
    team = serializers.CharField(allow_null=True)
    type = serializers.CharField()
    priority = serializers.CharField()
    enforcement = serializers.CharField()
    summary = serializers.CharField()
    lints = LintSerializer(many=True)
    shadowedBy = serializers.CharField(allow_null=True)
    matches = serializers.IntegerField(allow_null=True, help_text="Pods, in the newest audit. Null if not known.")
    noNamespaces = serializers.BooleanField()
    fromSnapshot = serializers.BooleanField(help_text="It is only in the latest snapshot, and so not in force.")


class RevisionSerializer(serializers.Serializer):
    revision = serializers.IntegerField(source="number")
    change = serializers.CharField(help_text="`created`, `changed`, `rolledBack`, `deleted` or `restored`.")
    name = serializers.CharField()
    team = serializers.SerializerMethodField(help_text=_TEAM)
    author = serializers.CharField()
    createdAt = serializers.DateTimeField(source="created_at")
    note = serializers.CharField(allow_blank=True)
    yaml = serializers.CharField(source="text")
    diff = serializers.SerializerMethodField(help_text="Unified, from the revision before.")

    def get_team(self, revision: Revision) -> str | None:
        return revision.team_name or None

    def get_diff(self, revision: Revision) -> str:
        return history.between(history.previous(revision), revision).unified()


class StalePolicySerializer(ErrorSerializer):
    current = PolicySerializer()
    diff = serializers.CharField(allow_blank=True, help_text="Unified: what was saved since your revision.")
    yourDiff = serializers.CharField(allow_blank=True, help_text="Unified: from `current` to what you sent.")


class ListedImpactSerializer(JobSerializer):
    cluster = serializers.CharField(source="snapshot.cluster.name")
    snapshot = serializers.IntegerField(source="snapshot_id")
    question = serializers.ChoiceField(Question.values)
    title = serializers.CharField()
    policy = serializers.IntegerField(source="policy_id", allow_null=True)
    summary = ObjectField(allow_null=True, help_text="The result's counts.")


class ImpactSerializer(ListedImpactSerializer):
    yaml = serializers.CharField(source="text", allow_blank=True, help_text="The draft.")
    revisions = serializers.SerializerMethodField(help_text="The saved policies that were in force.")
    result = ObjectField(allow_null=True)

    def get_revisions(self, impact: Impact) -> list[dict[str, Any]]:
        return list(impact.inputs["revisions"])
