"""The REST routes that read a snapshot's contents."""

from collections.abc import Callable
from typing import Any

from django.http import HttpResponseBase
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import serializers, viewsets
from rest_framework.decorators import action
from rest_framework.generics import get_object_or_404
from rest_framework.request import Request
from rest_framework.response import Response

from dra_portal.common.converters import NameConverter
from dra_portal.common.errors import Conflict
from dra_portal.common.paging import Pagination
from dra_portal.common.reports import WorkloadSerializer
from dra_portal.common.serializers import validated
from dra_portal.snapshots import (
    cache,
    comparison,
    fleet,
    hardware,
    history,
    listings,
    queues,
    rediagnosis,
    services,
    spreadsheets,
    terms,
)
from dra_portal.snapshots.models import Snapshot
from dra_portal.snapshots.serializers import MapQuerySerializer, OverviewSerializer, SnapshotTermsSerializer
from dra_portal.snapshots.tables import Table


def _list_schema(listing: listings.Listing, *more: OpenApiParameter, row: Any = None) -> Callable[[Any], Any]:
    parameters = [
        OpenApiParameter("q", description=f"Words to find in {', '.join(listing.search)}."),
        *(OpenApiParameter(name, enum=listing.choices.get(name)) for name in listing.filters),
        OpenApiParameter("sort", description=f"One of {', '.join(listing.columns)}. A leading `-` reverses it."),
        OpenApiParameter("format", enum=["json", "csv"], description="`csv` gives every row that matches, as a file."),
        OpenApiParameter("page", int),
        OpenApiParameter("page_size", int),
        *more,
    ]
    page = Pagination().get_paginated_response_schema({"type": "array", "items": row or {"type": "object"}})
    responses = {(200, "application/json"): page, (200, "text/csv"): OpenApiTypes.STR}
    return extend_schema(parameters=parameters, responses=responses)


class Contents(viewsets.GenericViewSet):
    @_list_schema(listings.DIAGNOSIS, row={"$ref": "#/components/schemas/Workload"})
    @action(detail=True)
    def diagnosis(self, request: Request, pk: str) -> HttpResponseBase:
        """Each pending workload, as a report has it. `caveats` holds those that bear on the whole snapshot."""
        return self._page(listings.DIAGNOSIS, caveats="caveats")

    @_list_schema(listings.FINDINGS)
    @action(detail=True)
    def findings(self, request: Request, pk: str) -> HttpResponseBase:
        """What the health check found."""
        return self._page(listings.FINDINGS)

    @_list_schema(listings.DEVICES)
    @action(detail=True)
    def devices(self, request: Request, pk: str) -> HttpResponseBase:
        """Every published device, its state, and the claims that hold it."""
        return self._page(listings.DEVICES)

    @_list_schema(listings.NODES)
    @action(detail=True)
    def nodes(self, request: Request, pk: str) -> HttpResponseBase:
        """Every node, with counts of its devices."""
        return self._page(listings.NODES)

    @_list_schema(listings.CLAIMS)
    @action(detail=True)
    def claims(self, request: Request, pk: str) -> HttpResponseBase:
        """Every ResourceClaim, with its allocation and its pods."""
        return self._page(listings.CLAIMS)

    @_list_schema(listings.INVENTORY["class"], OpenApiParameter("by", enum=list(listings.INVENTORY), default="class"))
    @action(detail=True)
    def inventory(self, request: Request, pk: str) -> HttpResponseBase:
        """Devices in total, held, tainted, unusable and free. Rows overlap, as `notes` says: do not add them up."""
        return self._page(listings.INVENTORY[request.query_params.get("by") or "class"], notes="inventoryNotes")

    @_list_schema(listings.POOLS)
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
        return Response(terms.described(snapshot) | {"changedSince": rediagnosis.changed_since(snapshot)})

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
        found = hardware.node(self._snapshot(), NameConverter().to_python(name), query.get("groupBy", "")[:400])
        return hardware.picture_file(found["topology"]) if query.get("format") == "svg" else Response(found)

    @extend_schema(responses=WorkloadSerializer)
    @action(detail=True, url_path=r"pods/(?P<namespace>[^/]+)/(?P<name>[^/]+)")
    def pod(self, request: Request, pk: str, namespace: str, name: str) -> HttpResponseBase:
        """One pod as a report has it: why it is stuck, or what it was allocated."""
        return Response(services.explanation(self._snapshot(), "Pod", namespace, name))

    def _snapshot(self) -> Snapshot:
        """As `get_object`, but the query's filters are for the snapshot's rows and not for the snapshot."""
        snapshot: Snapshot = get_object_or_404(self.get_queryset(), pk=self.kwargs["pk"])
        cache.require_imported(snapshot)
        return snapshot

    def _page(self, listing: listings.Listing, **from_summary: str) -> HttpResponseBase:
        snapshot = self._snapshot()
        more = {key: snapshot.summary[name] for key, name in from_summary.items()}
        return self._rows(snapshot, cache.table(snapshot, listing), gaps=snapshot.gaps, **more)

    def _rows(self, snapshot: Snapshot, table: Table, **more: Any) -> HttpResponseBase:
        query, columns = self.request.query_params, table.listing.columns
        if query.get("sort") and query["sort"].removeprefix("-") not in columns:
            raise serializers.ValidationError({"sort": f"Choose one of {', '.join(columns)}."})
        rows = table.select(query)
        if query.get("format") == "csv":
            return spreadsheets.export(snapshot, table.listing, rows)
        response = self.get_paginated_response(self.paginate_queryset(rows))
        response.data.update(more)
        return response
