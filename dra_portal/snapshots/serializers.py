from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from dra_portal.accounts.models import User
from dra_portal.common.bodies import decode_json
from dra_portal.common.gates import parse_gates
from dra_portal.common.schema import report_list, verdict_field
from dra_portal.common.serializers import StrictSerializer
from dra_portal.jobs.api import AcceptedSerializer, JobSerializer
from dra_portal.snapshots.models import ANNOTATION_KEY, MOST_KEPT_ANNOTATIONS, Cluster, Snapshot

_OBSERVED = "`lastSeenAt`, else `collectedAt`, else `createdAt`. The snapshot's age counts from this."
_TENANTS = "In a tenant's copy, their namespaces; all others are hidden. Empty for a whole snapshot."
_GAPS = "What the snapshot lacks. With any, more may be stuck and fewer devices free than the counts say."


@extend_schema_field({"type": "object", "additionalProperties": {"type": "boolean"}})
class GatesField(serializers.Field):
    """An object of booleans, or text as a query parameter has it: that object as JSON, or `A=true,B=false`."""

    def to_internal_value(self, data: Any) -> Any:
        if not isinstance(data, str):
            return data
        try:
            return decode_json(data) if data.startswith("{") else parse_gates(data)
        except ValueError as error:
            raise serializers.ValidationError(str(error)) from None


class OverridesSerializer(StrictSerializer):
    kubernetes = serializers.CharField(max_length=100, required=False, allow_null=True, allow_blank=True)
    featureGates = GatesField(source="feature_gates", required=False, allow_null=True)


class ImportSerializer(OverridesSerializer):
    cluster = serializers.CharField(source="cluster_name", max_length=100, help_text="Created if it is new.")
    fingerprint = serializers.RegexField("^[0-9a-f]{64}$", required=False, allow_blank=True)


class UnchangedSerializer(AcceptedSerializer):
    unchanged = serializers.SerializerMethodField(help_text="The cluster's newest snapshot is the same as the dump.")

    def get_unchanged(self, snapshot: Snapshot) -> bool:
        return True


class UsernameField(serializers.SlugRelatedField):
    def to_internal_value(self, data: Any) -> Any:
        return super().to_internal_value(serializers.CharField().run_validation(data))


class ClusterSerializer(StrictSerializer, serializers.ModelSerializer):
    members = UsernameField(slug_field="username", queryset=User.objects.all(), many=True, required=False)
    keptAnnotations = serializers.ListField(
        source="kept_annotations",
        child=serializers.RegexField(ANNOTATION_KEY, max_length=317),
        max_length=MOST_KEPT_ANNOTATIONS,
        required=False,
        help_text="Redaction keeps the values of these annotations too, in later snapshots. For admins.",
    )
    newestSnapshot = serializers.IntegerField(source="newest_id", read_only=True, allow_null=True)
    createdAt = serializers.DateTimeField(source="created_at", read_only=True)

    class Meta:
        model = Cluster
        fields = ("id", "name", "description", "members", "keptAnnotations", "newestSnapshot", "createdAt")

    def to_representation(self, instance: Cluster) -> dict[str, Any]:
        request = self.context.get("request")
        is_tenant = request and instance.pk in request.user.tenancies
        return super().to_representation(instance) | ({"members": [], "keptAnnotations": []} if is_tenant else {})


class SnapshotSerializer(JobSerializer):
    """A snapshot. What the import works out is null until it has succeeded."""

    cluster = serializers.CharField(source="cluster.name")
    createdAt = serializers.DateTimeField(source="created_at")
    namespaces = serializers.ListField(child=serializers.CharField(), allow_null=True, help_text=_TENANTS)
    pinned = serializers.BooleanField(help_text="Retention keeps it.")
    lastSeenAt = serializers.DateTimeField(
        source="last_seen_at", allow_null=True, help_text="When a later collection last found the cluster unchanged."
    )
    collectedAt = serializers.DateTimeField(source="collected_at", allow_null=True, help_text="If the dump says.")
    observedAt = serializers.DateTimeField(source="observed_at", allow_null=True, help_text=_OBSERVED)
    gaps = serializers.ListField(child=serializers.CharField(), allow_null=True, help_text=_GAPS)
    verdict = verdict_field(source="summary.verdict", allow_null=True)
    kubernetes = serializers.CharField(source="summary.kubernetes", allow_null=True)
    featureGates = serializers.DictField(source="summary.featureGates", allow_null=True)
    counts = serializers.DictField(source="summary.counts", child=serializers.IntegerField(), allow_null=True)
    caveats = report_list("Caveat", source="summary.caveats", allow_null=True)
    skipped = report_list("Problem", source="summary.skipped", allow_null=True, help_text="The first 100.")
    skippedCount = serializers.IntegerField(source="summary.skippedCount", allow_null=True)

    def to_representation(self, instance: Snapshot) -> dict[str, Any]:
        unfinished = () if instance.job.succeeded else ("kubernetes", "featureGates", "counts", "caveats")
        return super().to_representation(instance) | dict.fromkeys(unfinished)


class MapQuerySerializer(StrictSerializer):
    groupBy = serializers.CharField(source="group_by", max_length=400, required=False, help_text="A node label.")
    pod = serializers.CharField(max_length=600, required=False, help_text="`namespace/name`, pending or running.")
    claim = serializers.CharField(max_length=600, required=False, help_text="`namespace/name`, pending without a pod.")

    def get_fields(self) -> dict[str, serializers.Field]:
        words = "Counts only the published devices of this class."
        field = serializers.CharField(source="device_class", max_length=400, required=False, help_text=words)
        return super().get_fields() | {"class": field}


class CauseGroupSerializer(serializers.Serializer):
    cause = serializers.CharField(allow_null=True)
    count = serializers.IntegerField()
    waitingHelps = serializers.IntegerField(help_text="How many of them would fit on the idle cluster.")
    waitingUnknown = serializers.IntegerField(help_text="For how many that is not known.")
    provisionable = serializers.IntegerField(default=0, help_text="For how many Karpenter would launch a node.")
    examples = serializers.ListField(child=serializers.DictField(child=serializers.CharField()))


class ClassUseSerializer(serializers.Serializer):
    name = serializers.CharField()
    total = serializers.IntegerField()
    held = serializers.IntegerField()
    tainted = serializers.IntegerField()
    unusable = serializers.IntegerField()
    free = serializers.IntegerField()


class HistoryPointSerializer(serializers.Serializer):
    snapshot = serializers.IntegerField()
    createdAt = serializers.DateTimeField()
    takenAt = serializers.DateTimeField(help_text="When it was collected or, if the dump does not say, uploaded.")
    gaps = serializers.ListField(child=serializers.CharField(), help_text=_GAPS)
    nodes = serializers.IntegerField()
    stuck = serializers.IntegerField()
    classes = ClassUseSerializer(many=True)


class OverviewSerializer(serializers.Serializer):
    stuck = serializers.IntegerField(
        help_text="Pending workloads, less those that fit and the gated pods of Workloads."
    )
    gaps = serializers.ListField(child=serializers.CharField(), help_text=_GAPS)
    causes = CauseGroupSerializer(many=True)
    severities = serializers.DictField(child=serializers.IntegerField(), help_text="Counts of health findings.")
    classes = ClassUseSerializer(many=True, help_text="The 100 with the most devices held.")
    history = HistoryPointSerializer(many=True, help_text="The last 30 snapshots up to this one, oldest first.")


class PolicyUsedSerializer(serializers.Serializer):
    id = serializers.IntegerField(help_text="The policy's.")
    name = serializers.CharField()
    revision = serializers.IntegerField()
    team = serializers.CharField(allow_null=True)


class TermsSerializer(serializers.Serializer):
    settings = serializers.DictField(help_text="The cluster's, with a what-if's over them. Others had their defaults.")
    overridden = serializers.ListField(child=serializers.CharField(), help_text="Those that a what-if set.")
    instanceTypes = serializers.IntegerField(allow_null=True, help_text="In the catalogue; null for a what-if's own.")
    policies = PolicyUsedSerializer(many=True)


class SnapshotTermsSerializer(TermsSerializer):
    changedSince = serializers.ListField(
        child=serializers.CharField(), help_text="Which of `settings`, `catalogue` and `policies` are different now."
    )
