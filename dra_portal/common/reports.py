"""The engine's report, for the OpenAPI schema. It names the fields that every report has; there are more."""

from typing import Any

from rest_framework import serializers

import allocator
from dra_portal.common.schema import FaultsField


def verdict_field(**options: Any) -> serializers.ChoiceField:
    return serializers.ChoiceField(allocator.VERDICTS, **options)


def _objects(help_text: str) -> serializers.ListField:
    return serializers.ListField(child=serializers.DictField(), help_text=help_text)


class ReasonSerializer(serializers.Serializer):
    code = serializers.CharField()
    message = serializers.CharField()


class ReplicasSerializer(serializers.Serializer):
    wanted = serializers.IntegerField()
    placed = serializers.IntegerField()


class WorkloadSerializer(serializers.Serializer):
    kind = serializers.CharField()
    namespace = serializers.CharField()
    name = serializers.CharField()
    verdict = verdict_field()
    summary = serializers.CharField()
    cause = ReasonSerializer(allow_null=True)
    waitingHelps = serializers.BooleanField(allow_null=True, help_text="Whether it would fit on the idle cluster.")
    schedulerMessage = serializers.CharField(allow_null=True)
    replicas = ReplicasSerializer()
    feasibleNodes = serializers.ListField(child=serializers.CharField(), help_text="For the first replica.")
    placements = _objects("Each with `pod`, `node` and `claims`.")
    nodeGroups = _objects("Nodes that refuse it for the same `reasons`.")
    caveats = ReasonSerializer(many=True)
    fixes = _objects("Each with `kind` and `summary`.")


class ReportSerializer(serializers.Serializer):
    verdict = verdict_field(help_text="The worst of the workloads', of the displaced pods' and of `cause`.")
    cause = ReasonSerializer(allow_null=True, required=False, help_text="Why workloads or pods may be missing here.")
    collectedAt = serializers.DateTimeField(allow_null=True, required=False, help_text="If the dump says.")
    displaced = serializers.ListField(
        child=serializers.DictField(),
        required=False,
        help_text="Running pods that it disturbs, each with an `outcome`.",
    )
    kubernetes = serializers.CharField()
    featureGates = serializers.DictField(child=serializers.BooleanField())
    caveats = ReasonSerializer(many=True)
    workloads = WorkloadSerializer(many=True)

    def get_fields(self) -> dict[str, serializers.Field]:
        return super().get_fields() | {"errors": FaultsField(help_text="Why the verdict is `invalid`.")}
