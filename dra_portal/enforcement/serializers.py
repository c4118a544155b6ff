from rest_framework import serializers

from dra_portal.common.schema import report_list
from dra_portal.common.serializers import StrictSerializer
from dra_portal.enforcement import services
from dra_portal.enforcement.models import Decision, OnUnknown


class WebhookSettingSerializer(StrictSerializer):
    onUnknown = serializers.ChoiceField(OnUnknown.values, source="on_unknown", required=False)


class WebhookSerializer(serializers.Serializer):
    cluster = serializers.CharField(source="cluster.name")
    active = serializers.BooleanField(help_text="Whether it has a secret.")
    onUnknown = serializers.ChoiceField(OnUnknown.values, source="on_unknown")
    issuedAt = serializers.DateTimeField(source="issued_at", allow_null=True)
    issuedBy = serializers.CharField(source="issued_by", allow_blank=True)


class NewWebhookSecretSerializer(StrictSerializer):
    namespace = serializers.CharField(
        default=services.OWN_NAMESPACE, allow_blank=True, max_length=63, help_text="The portal's own, to be excluded."
    )
    caBundle = serializers.CharField(
        source="ca_bundle", default="", allow_blank=True, max_length=services.MAX_CA_BUNDLE, help_text="PEM text."
    )


class WebhookConfigurationSerializer(serializers.Serializer):
    url = serializers.CharField(help_text="It holds the secret. `/mutate` and `/validate` go after it.")
    objects = serializers.ListField(child=serializers.DictField())
    yaml = serializers.CharField()


class DecisionSerializer(serializers.ModelSerializer):
    cluster = serializers.CharField(source="cluster_name")
    filled = report_list("FilledField", source="details.filled")
    warnings = serializers.ListField(source="details.warnings", child=serializers.CharField())
    audit = serializers.ListField(source="details.audit", child=serializers.CharField())

    class Meta:
        model = Decision
        fields = (
            "id", "cluster", "at", "snapshot", "uid", "mode", "operation", "namespace", "name", "user", "decision",
            "reason", "policy", "message", "filled", "warnings", "audit",
        )  # fmt: skip


class ExportedPolicySerializer(serializers.Serializer):
    name = serializers.CharField(allow_null=True, help_text="Null for the row of `noMatchAction: deny`.")
    type = serializers.CharField(help_text="`allow`, `deny`, `constraint` or `noMatch`.")
    enforcement = serializers.CharField()
    status = serializers.CharField(help_text="`exported`, `differs`, `compiledIn`, `leftOut` or `notNeeded`.")
    exportedAs = serializers.CharField(allow_null=True)
    notes = report_list("Caveat")


class AdmissionPoliciesSerializer(serializers.Serializer):
    snapshot = serializers.IntegerField(allow_null=True, help_text="Where the default PriorityClass is from.")
    policies = ExportedPolicySerializer(many=True)
    caveats = report_list("Caveat")
    objects = serializers.ListField(child=serializers.DictField())
    yaml = serializers.CharField()
