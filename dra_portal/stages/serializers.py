from rest_framework import serializers

from dra_portal.common.schema import report_list
from dra_portal.common.serializers import StrictSerializer
from dra_portal.stages.catalogues import ORIGINS


class StageSettingsSerializer(StrictSerializer):
    settings = serializers.DictField(help_text="Those that are set. In a PATCH, null puts one back to its default.")
    defaults = serializers.DictField(read_only=True)


class OriginQuery(StrictSerializer):
    origin = serializers.ChoiceField(ORIGINS, required=False)


class TypesQuery(OriginQuery):
    q = serializers.CharField(required=False, allow_blank=True, help_text="Words to find in name, drivers and zones.")
    driver = serializers.CharField(required=False, allow_blank=True)
    page = serializers.IntegerField(required=False)
    page_size = serializers.IntegerField(required=False)


class ForgetQuery(StrictSerializer):
    name = serializers.CharField(required=False, help_text="Only this type.")


class TypeDevicesSerializer(serializers.Serializer):
    driver = serializers.CharField()
    product = serializers.CharField(allow_null=True)
    overlapping = serializers.BooleanField(help_text="They are partitions, so fewer fit at once.")
    count = serializers.IntegerField()


class PricesSerializer(serializers.Serializer):
    capacityType = serializers.CharField()
    lowest = serializers.FloatField(allow_null=True, help_text="By the hour, over the zones. Null if not known.")
    highest = serializers.FloatField(allow_null=True)
    allKnown = serializers.BooleanField()


class InstanceTypeSerializer(serializers.Serializer):
    name = serializers.CharField()
    origin = serializers.ChoiceField(ORIGINS)
    architecture = serializers.CharField()
    operatingSystems = serializers.ListField(child=serializers.CharField())
    resources = serializers.DictField(child=serializers.CharField())
    devices = TypeDevicesSerializer(many=True)
    zones = serializers.ListField(child=serializers.CharField())
    prices = PricesSerializer(many=True)


class UploadedCatalogueSerializer(serializers.Serializer):
    types = serializers.IntegerField()
    warnings = report_list("Problem")
