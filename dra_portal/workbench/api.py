from typing import Any

from django.urls import path
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers
from rest_framework.decorators import api_view
from rest_framework.generics import get_object_or_404
from rest_framework.request import Request
from rest_framework.response import Response

from dra_portal.accounts.services import signed_in
from dra_portal.common.schema import ChangeField, report_type
from dra_portal.common.serializers import StrictSerializer, validated
from dra_portal.runs import explaining
from dra_portal.runs import services as runs
from dra_portal.snapshots import access
from dra_portal.snapshots.models import Snapshot
from dra_portal.snapshots.serializers import OverridesSerializer
from dra_portal.workbench import services

_OBJECT = OpenApiTypes.OBJECT


class NodeQuery(StrictSerializer):
    node = serializers.CharField(required=False, max_length=253, help_text="Adds the answer on this node.")


class StoredQuery(NodeQuery):
    kind = serializers.CharField(default="Pod")
    namespace = serializers.CharField()
    name = serializers.CharField()


class RunQuery(NodeQuery):
    workload = serializers.IntegerField(required=False, min_value=0, help_text="Its place in the report, from 0.")


class SelectorQuery(StrictSerializer):
    expression = serializers.CharField(default="", allow_blank=True, trim_whitespace=False)
    deviceClass = serializers.CharField(required=False, source="device_class")
    node = serializers.CharField(required=False)
    result = serializers.ChoiceField(services.RESULTS, required=False)
    offset = serializers.IntegerField(required=False, min_value=0)
    limit = serializers.IntegerField(required=False, min_value=0, max_value=500)


class CheckSerializer(OverridesSerializer):
    manifests = serializers.CharField(trim_whitespace=False)
    changes = serializers.ListField(child=ChangeField(), required=False)
    namespace = serializers.CharField(required=False, max_length=63)


@extend_schema_field(report_type("WorkloadReport", nullable=True))
class _WorkloadField(serializers.JSONField):
    pass


class ExplanationSerializer(serializers.Serializer):
    workload = _WorkloadField()
    stages = serializers.ListField(child=serializers.DictField())
    nearestNode = serializers.CharField(allow_null=True)
    nodeAnswer = serializers.DictField(allow_null=True, help_text="With `node`: the answer there, and its topology.")


def _snapshot(request: Request, pk: int) -> Snapshot:
    return access.snapshot(signed_in(request), pk, wait=True)


def _explanation(explained: explaining.Explained, node: str | None) -> Response:
    told: dict[str, Any] = {"workload": explained.workload, "stages": explained.stages}
    return Response(told | {"nearestNode": explained.nearest_node, "nodeAnswer": node and explained.on_node(node)})


@extend_schema(parameters=[StoredQuery], responses=ExplanationSerializer)
@api_view()
def explanation(request: Request, pk: int) -> Response:
    """A stuck workload or a running pod: its stages, and why it does or does not fit any one node."""
    snapshot, query = _snapshot(request, pk), validated(StoredQuery, request.query_params.dict())
    node = query.pop("node", None)
    return _explanation(explaining.of_snapshot(snapshot, **query), node)


@extend_schema(parameters=[RunQuery], responses=ExplanationSerializer)
@api_view()
def run_explanation(request: Request, pk: int) -> Response:
    """One workload of a run: its stages, and why it does or does not fit any one node."""
    run = get_object_or_404(runs.visible_runs(signed_in(request)), pk=pk)
    query = validated(RunQuery, request.query_params.dict())
    return _explanation(explaining.of_run(signed_in(request), run, query.get("workload")), query.get("node"))


@extend_schema(parameters=[SelectorQuery], responses=_OBJECT)
@api_view()
def selector(request: Request, pk: int) -> Response:
    """True, false or error for each device, the clause that decided, and the attributes that exist."""
    snapshot = _snapshot(request, pk)
    return Response(services.try_selector(snapshot, **validated(SelectorQuery, request.query_params.dict())))


@extend_schema(responses=_OBJECT)
@api_view()
def vocabulary(request: Request, pk: int) -> Response:
    """Each class, with the attributes, capacities and values of its devices."""
    return Response({"classes": services.vocabulary(_snapshot(request, pk))})


@extend_schema(responses=_OBJECT)
@api_view()
def examples(request: Request, pk: int) -> Response:
    """What-ifs that show each feature, written for this snapshot."""
    return Response({"examples": services.examples(_snapshot(request, pk))})


@extend_schema(request=_OBJECT, responses=_OBJECT)
@api_view(["POST"])
def build_claim(request: Request, pk: int) -> Response:
    """The YAML of a claim, from `kind`, `name`, `namespace`, `requests` and `constraints`."""
    return Response(services.build_claim(_snapshot(request, pk), request.data))


@extend_schema(request=CheckSerializer, responses=_OBJECT)
@api_view(["POST"])
def check(request: Request, pk: int) -> Response:
    """The `errors` that a what-if would find in these manifests, with their lines. Nothing is placed or stored."""
    user, snapshot = signed_in(request), _snapshot(request, pk)
    user.require_editor()
    return Response({"errors": services.check_manifests(user, snapshot, **validated(CheckSerializer, request.data))})


urlpatterns = [
    path("snapshots/<int:pk>/explanation/", explanation, name="snapshot-explanation"),
    path("snapshots/<int:pk>/selector/", selector, name="snapshot-selector"),
    path("snapshots/<int:pk>/vocabulary/", vocabulary, name="snapshot-vocabulary"),
    path("snapshots/<int:pk>/examples/", examples, name="snapshot-examples"),
    path("snapshots/<int:pk>/build-claim/", build_claim, name="snapshot-build-claim"),
    path("snapshots/<int:pk>/check/", check, name="snapshot-check"),
    path("runs/<int:pk>/explanation/", run_explanation, name="run-explanation"),
]
