"""The REST routes that read a snapshot's contents."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import django_filters
from django.conf import settings
from django.db.models import QuerySet
from django.http import Http404, HttpResponseBase
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema
from msgspec import json
from rest_framework import serializers, viewsets
from rest_framework.decorators import action
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.reverse import reverse

import allocator
from dra_portal.accounts.services import signed_in
from dra_portal.common import bodies
from dra_portal.common.errors import Conflict
from dra_portal.common.pages import NameConverter, Pagination
from dra_portal.common.schema import report_type
from dra_portal.common.serializers import location, validated
from dra_portal.diagnoses import comparison, fleet, hardware, history
from dra_portal.diagnoses.services import changed_since, diagnose_again, why
from dra_portal.jobs.api import WAIT, AcceptedSerializer, JobFilter, JobViewSet
from dra_portal.snapshots import access, cache, listings, queues, services, tables, terms
from dra_portal.snapshots.models import Snapshot
from dra_portal.snapshots.serializers import (
    ImportSerializer,
    MapQuerySerializer,
    OverviewSerializer,
    SnapshotSerializer,
    SnapshotTermsSerializer,
    UnchangedSerializer,
)
from dra_portal.snapshots.tables import Table

_FILES = {"type": "object", "properties": {"files": {"type": "array", "items": {"type": "string", "format": "binary"}}}}


def _list_schema(listing: listings.Listing, *more: OpenApiParameter, rows: Sequence[str] = ()) -> Callable[[Any], Any]:
    parameters = [
        OpenApiParameter("q", description=f"Words to find in {', '.join(listing.search)}."),
        *(OpenApiParameter(name, enum=listing.choices.get(name)) for name in listing.filters),
        OpenApiParameter("sort", description=f"One of {', '.join(listing.columns)}. A leading `-` reverses it."),
        OpenApiParameter("format", enum=["json", "csv"], description="`csv` gives every row that matches, as a file."),
        OpenApiParameter("page", int),
        OpenApiParameter("page_size", int),
        *more,
    ]
    types = list(map(report_type, rows)) or [{"type": "object"}]
    items = {"anyOf": types} if types[1:] else types[0]
    page = Pagination().get_paginated_response_schema({"type": "array", "items": items})
    responses = {(200, "application/json"): page, (200, "text/csv"): OpenApiTypes.STR}
    return extend_schema(parameters=parameters, responses=responses)


class Contents(viewsets.GenericViewSet):
    @_list_schema(listings.DIAGNOSIS, rows=["WorkloadReport"])
    @action(detail=True)
    def diagnosis(self, request: Request, pk: str) -> HttpResponseBase:
        """Each pending workload, as a report has it. `caveats` holds those that bear on the whole snapshot."""
        return self._page(listings.DIAGNOSIS, caveats="caveats")

    @extend_schema(
        parameters=[
            OpenApiParameter("name", description="`TYPE/NAME` or `NAME`: a pod, a claim, or an owner of any kind."),
            OpenApiParameter("namespace"),
            OpenApiParameter("selector", description="Labels, as kubectl's `-l` takes them."),
        ],
        responses={(200, "application/json"): report_type("Report")},
    )
    @action(detail=True)
    def why(self, request: Request, pk: str) -> HttpResponseBase:
        """The part of the diagnosis that belongs to one workload, namespace or label selector, as a report."""
        asked = {key: request.query_params.get(key, "")[:600] or None for key in ("name", "namespace", "selector")}
        return Response(why(self._snapshot(), **asked))

    @_list_schema(listings.PENDING, rows=["PendingWorkload"])
    @action(detail=True)
    def pending(self, request: Request, pk: str) -> HttpResponseBase:
        """The workloads of `diagnosis/`, by name alone. Like the inventory, they are listed before the import ends."""
        snapshot = self._snapshot(early=True)
        listing = listings.DIAGNOSIS if snapshot.job.succeeded else listings.PENDING
        rows = [
            {key: row.get(key) for key in listings.PENDING.columns} for row in cache.table(snapshot, listing).select({})
        ]
        return self._rows(snapshot, Table(listings.PENDING, json.encode(rows)), gaps=snapshot.gaps)

    @_list_schema(listings.FINDINGS, rows=["HealthFinding"])
    @action(detail=True)
    def findings(self, request: Request, pk: str) -> HttpResponseBase:
        """What the health check found."""
        return self._page(listings.FINDINGS)

    @_list_schema(listings.DEVICES, rows=["DeviceRow"])
    @action(detail=True)
    def devices(self, request: Request, pk: str) -> HttpResponseBase:
        """Every published device, its state, and the claims that hold it."""
        return self._page(listings.DEVICES)

    @_list_schema(listings.NODES, rows=["NodeRow"])
    @action(detail=True)
    def nodes(self, request: Request, pk: str) -> HttpResponseBase:
        """Every node, with counts of its devices."""
        return self._page(listings.NODES)

    @_list_schema(listings.CLAIMS, rows=["ClaimRow"])
    @action(detail=True)
    def claims(self, request: Request, pk: str) -> HttpResponseBase:
        """Every ResourceClaim, with its allocation and its pods."""
        return self._page(listings.CLAIMS)

    @_list_schema(
        listings.INVENTORY["class"],
        OpenApiParameter("by", enum=list(listings.INVENTORY), default="class"),
        rows=["DeviceTotalsRow", "NamespaceTotalsRow"],
    )
    @action(detail=True)
    def inventory(self, request: Request, pk: str) -> HttpResponseBase:
        """Devices in total, held, tainted, unusable and free. Rows overlap, as `notes` says: do not add them up."""
        return self._page(listings.INVENTORY[request.query_params.get("by") or "class"], notes="inventoryNotes")

    @_list_schema(listings.POOLS, rows=["PoolRow"])
    @action(detail=True)
    def pools(self, request: Request, pk: str) -> HttpResponseBase:
        """Every pool at its newest generation, and whether the scheduler can use it."""
        return self._page(listings.POOLS)

    @_list_schema(listings.CLASSES)
    @action(detail=True)
    def classes(self, request: Request, pk: str) -> HttpResponseBase:
        """Every DeviceClass, with counts of the published devices that it selects."""
        return self._page(listings.CLASSES)

    @_list_schema(listings.QUEUES)
    @action(detail=True)
    def queues(self, request: Request, pk: str) -> HttpResponseBase:
        """Every ClusterQueue, with its `quotas` against their use, and the first Workloads that are `waiting`."""
        snapshot = self._snapshot()
        return self._rows(snapshot, queues.table(snapshot))

    @extend_schema(responses=SnapshotTermsSerializer)
    @action(detail=True)
    def terms(self, request: Request, pk: str) -> HttpResponseBase:
        """The settings, catalogue and policies that the diagnosis and the findings were worked out under."""
        snapshot = self._snapshot()
        return Response(terms.described(snapshot) | {"changedSince": changed_since(snapshot)})

    @_list_schema(listings.CHANGES, OpenApiParameter("with", int, description="By default, the snapshot before."))
    @action(detail=True)
    def changes(self, request: Request, pk: str) -> HttpResponseBase:
        """What changed between this snapshot and another of its cluster, from the `old` one to the `new`."""
        snapshot = self._snapshot()
        other = comparison.baseline(snapshot, request.query_params.get("with"))
        if other is None:
            raise Conflict("This cluster has no earlier snapshot to compare with.")
        found = comparison.compare(snapshot, other)
        return self._rows(
            snapshot, found.table, old=found.old.pk, new=found.new.pk, counts=found.counts, notes=found.notes
        )

    @extend_schema(responses=OverviewSerializer)
    @action(detail=True)
    def overview(self, request: Request, pk: str) -> HttpResponseBase:
        """Stuck workloads by cause, and the figures of this snapshot and of those before it."""
        snapshot = self._snapshot()
        return Response(
            OverviewSerializer(snapshot.summary | {"gaps": snapshot.gaps, "history": history.points(snapshot)}).data
        )

    @extend_schema(parameters=[MapQuerySerializer], responses=OpenApiTypes.OBJECT)
    @action(detail=True)
    def map(self, request: Request, pk: str) -> HttpResponseBase:
        """A cell for each node, grouped by a label, with its use and what stops one pod or claim there."""
        snapshot = self._snapshot()
        return Response(fleet.fleet_map(snapshot, **validated(MapQuerySerializer, request.query_params)))

    @extend_schema(
        operation_id="snapshots_node_retrieve",
        parameters=[
            OpenApiParameter("groupBy", description="A qualified attribute, in place of NUMA node and PCIe root."),
            OpenApiParameter("format", enum=["json", "svg"], description="`svg` gives the drawing, as a file."),
        ],
        responses={(200, "application/json"): OpenApiTypes.OBJECT, (200, "image/svg+xml"): OpenApiTypes.STR},
    )
    @action(detail=True, url_path=r"nodes/(?P<name>[^/]+)")
    def node(self, request: Request, pk: str, name: str) -> HttpResponseBase:
        """One node, with its `topology`, its pods as `residents`, and the `claims` on the devices in its reach."""
        query = request.query_params
        found = hardware.node(
            self._snapshot(early=True), NameConverter().to_python(name), query.get("groupBy", "")[:400]
        )
        return hardware.picture_file(found["topology"]) if query.get("format") == "svg" else Response(found)

    @extend_schema(responses={(200, "application/json"): report_type("WorkloadReport")})
    @action(detail=True, url_path=r"pods/(?P<namespace>[^/]+)/(?P<name>[^/]+)")
    def pod(self, request: Request, pk: str, namespace: str, name: str) -> HttpResponseBase:
        """One pod as a report has it: why it is stuck, or what it was allocated."""
        return Response(services.explanation(self._snapshot(early=True), "Pod", namespace, name))

    def get_object(self) -> Snapshot:
        """The query's filters are for the snapshot's rows, and not for the snapshot."""
        if not re.fullmatch("[0-9]{1,18}", self.kwargs["pk"]):
            raise Http404
        return access.snapshot(signed_in(self.request), self.kwargs["pk"], wait=True)

    def _snapshot(self, early: bool = False) -> Snapshot:
        snapshot = self.get_object()
        if not (early and snapshot.is_listed):
            cache.require_imported(snapshot)
        return snapshot

    def _page(self, listing: listings.Listing, **from_summary: str) -> HttpResponseBase:
        snapshot = self._snapshot(early=True)
        more = {key: snapshot.summary[name] for key, name in from_summary.items()}
        return self._rows(snapshot, cache.table(snapshot, listing), gaps=snapshot.gaps, **more)

    def _rows(self, snapshot: Snapshot, table: Table, **more: Any) -> HttpResponseBase:
        query, columns = self.request.query_params, table.listing.columns
        if query.get("sort") and query["sort"].removeprefix("-") not in columns:
            raise serializers.ValidationError({"sort": f"Choose one of {', '.join(columns)}."})
        rows = table.select(query)
        if query.get("format") == "csv":
            return tables.export(snapshot, table.listing, rows)
        response = self.get_paginated_response(self.paginate_queryset(rows))
        response.data.update(more)
        return response


class SnapshotFilter(JobFilter):
    cluster = django_filters.CharFilter("cluster__name")
    pinned = django_filters.BooleanFilter()


class SnapshotViewSet(Contents, JobViewSet):
    """Snapshots of the clusters that you have access to, newest first."""

    queryset = Snapshot.objects.none()
    serializer_class = SnapshotSerializer
    filterset_class = SnapshotFilter
    parser_classes = (MultiPartParser,)

    def get_queryset(self) -> QuerySet[Snapshot]:
        return access.listed_snapshots(signed_in(self.request))

    @extend_schema(
        parameters=[
            OpenApiParameter("cluster", required=True, description="The cluster's name. It is created if it is new."),
            OpenApiParameter("kubernetes", description="Overrides the version that the dump shows."),
            OpenApiParameter("featureGates", description="`A=true,B=false`"),
            OpenApiParameter(
                "fingerprint",
                pattern="^[0-9a-f]{64}$",
                description="Sent by `dra-portal collect`. If the newest snapshot has it, that one is the answer.",
            ),
            WAIT,
        ],
        request={"application/octet-stream": OpenApiTypes.BINARY, "multipart/form-data": _FILES},
        responses={200: UnchangedSerializer, 201: SnapshotSerializer, 202: AcceptedSerializer},
    )
    def create(self, request: Request) -> Response:
        """Imports a dump: YAML, JSON, gzip, tar or zip, as the body or as files."""
        signed_in(request).require_editor()
        seconds = self.seconds_to_wait()
        bodies.check_size(request, settings.MAX_UPLOAD_BYTES)
        fields = self.query_fields()
        if bodies.is_multipart(request):
            fields |= request.POST.dict()
            files = services.named_bytes(bodies.uploaded_files(request))
        else:
            files = [allocator.NamedBytes("upload", bodies.raw_body(request))]
        options = validated(ImportSerializer, fields)
        fingerprint = options.pop("fingerprint", "")
        if fingerprint and (same := services.unchanged(signed_in(request), fingerprint, **options)):
            return Response(UnchangedSerializer(same).data, headers=location(request, same.pk))
        return self.started(services.start_import(signed_in(request), files=files, **options), seconds)

    @extend_schema(parameters=[WAIT], request=None, responses={201: SnapshotSerializer, 202: AcceptedSerializer})
    @action(["post"], detail=True)
    def diagnose(self, request: Request, pk: str) -> Response:
        """Diagnoses the latest snapshot again, with today's settings and policies. 409 for any other. For editors."""
        snapshot, seconds = self.get_object(), self.seconds_to_wait()
        return self.started(diagnose_again(signed_in(request), snapshot), seconds)

    def started(self, subject: Snapshot, seconds: float) -> Response:
        response = super().started(subject, seconds)
        response["Location"] = reverse("api:snapshot-detail", [subject.pk], request=self.request)
        return response

    @extend_schema(request=None, responses={200: SnapshotSerializer})
    @action(["post", "delete"], detail=True)
    def pin(self, request: Request, pk: str) -> Response:
        """POST pins the snapshot, so that retention keeps it. DELETE unpins it. For editors."""
        snapshot = self.get_object()
        services.pin(signed_in(request), snapshot, request.method == "POST")
        return Response(SnapshotSerializer(snapshot).data)

    def destroy(self, request: Request, pk: str) -> Response:
        """Deletes the snapshot and its runs. For admins."""
        services.delete_snapshot(signed_in(request), self.get_object())
        return Response(status=204)
