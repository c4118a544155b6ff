"""The REST routes under `policies/`."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import django_filters
from django.db.models import Q, QuerySet
from django.http import HttpResponse
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import viewsets
from rest_framework.decorators import action
from rest_framework.exceptions import ValidationError
from rest_framework.generics import get_object_or_404
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.serializers import Serializer
from rest_framework.views import APIView

import allocator
from dra_portal.accounts.models import User
from dra_portal.accounts.services import signed_in
from dra_portal.common.errors import Refused
from dra_portal.common.query import IdFilter
from dra_portal.common.serializers import LOCATION, location, validated
from dra_portal.jobs.api import WAIT, AcceptedSerializer, JobFilter, JobViewSet
from dra_portal.policies import (
    access,
    bodies,
    drafts,
    history,
    impact,
    listing,
    previews,
    serializers,
    services,
    transfer,
    yaml_edit,
)
from dra_portal.policies.models import Impact, Policy, Question, Stale
from dra_portal.policies.serializers import (
    AskImpactSerializer,
    ImpactSerializer,
    ListedImpactSerializer,
    PolicySerializer,
    RevisionSerializer,
    RollbackSerializer,
    SavePolicySerializer,
    StalePolicySerializer,
)
from dra_portal.policies.views import yaml_download
from dra_portal.snapshots import access as snapshot_access
from dra_portal.snapshots.models import Cluster
from dra_portal.teams.models import Team

Fields = Mapping[str, Any]
ID = "[0-9]{1,18}"
_TAG = re.compile(r'(?:W/)?"?([0-9]{1,9})"?')
_CLUSTER = OpenApiParameter("cluster", required=True, description="Its name, or its id.")
_IN_QUERY = OpenApiParameter("cluster", description="With a bare body, any field can be given in the query.")
_BODY = {"application/json": SavePolicySerializer, "application/yaml": OpenApiTypes.STR}
_IF_MATCH = OpenApiParameter("If-Match", location="header", description="The ETag that the change starts from.")
_ETAG = OpenApiParameter(
    "ETag", location="header", required=True, response=[200, 201, 412], description="The revision, for `If-Match`."
)
_CHANGED = {200: PolicySerializer, 412: StalePolicySerializer}


class PolicyView(APIView):
    parser_classes = (MultiPartParser,)  # `bodies` reads the others

    def handle_exception(self, error: Exception) -> Response:
        if not isinstance(error, Stale):
            return super().handle_exception(error)
        theirs, yours = history.of_conflict(error)
        data = {"detail": str(error), "errors": [], "current": PolicySerializer(error.policy).data}
        return Response(data | {"diff": theirs.unified(), "yourDiff": yours.unified()}, 412, headers=etag(error.policy))


def etag(policy: Policy) -> dict[str, str]:
    return {"ETag": f'"{policy.revision}"'}


def base_revision(request: Request, policy: Policy, otherwise: int | None = None) -> int | None:
    """From `If-Match`. A tag that is none of ours matches no revision."""
    header = request.headers.get("If-Match", "").strip()
    if header in ("", "*"):
        return None if header else otherwise
    numbers = [int(found[1]) for tag in header.split(",") if (found := _TAG.fullmatch(tag.strip()))]
    return policy.revision if policy.revision in numbers else max(numbers, default=0)


def named_cluster(user: User, name: str) -> Cluster | None:
    clusters = snapshot_access.reachable_clusters(user)
    return clusters.filter(name=name).first() or (clusters.filter(pk=name).first() if re.fullmatch(ID, name) else None)


def cluster_of(user: User, fields: Fields) -> Cluster:
    """The one that `cluster`, `snapshot` and the policy `id` agree on."""
    found: dict[str, Cluster | None] = {}
    if "cluster" in fields:
        found["cluster"] = named_cluster(user, fields["cluster"])
    for name, objects in (("snapshot", snapshot_access.snapshots), ("id", access.policies)):
        if fields.get(name):
            subject = objects(user).filter(pk=fields[name]).first()
            found[name] = subject.cluster if subject else None
    cluster = next(iter(found.values()), None)
    for name, each in found.items():
        if each is None:
            noun = "policy" if name == "id" else name
            raise ValidationError({name: f"There is no {noun} {fields[name]} that you have access to."})
        if each != cluster:
            raise ValidationError({name: f"This belongs to {each.name}, not to {cluster}."})
    if cluster is None:
        raise ValidationError({"cluster": "Give the cluster's name."})
    return snapshot_access.as_seen_by(user, cluster)


def given_team(fields: Fields) -> Team | None:
    return drafts.team_named(fields["team"]) if fields.get("team") else None


def owner_of(user: User, cluster: Cluster, fields: Fields, text: str, policy: Policy | None) -> Team | None:
    """The field `team`, or else the text's annotation, the policy's owner, or the user's only team."""
    if "team" in fields:
        return given_team(fields)
    with suppress(Refused):  # saving or checking will say what is wrong with the text
        if name := drafts.read(text, cluster).named_team:
            return drafts.team_named(name)
    return policy.owner if policy else drafts.sole_team(user)


def draft_of(user: User, cluster: Cluster, fields: Fields) -> dict[str, Any]:
    """`text`, `team` and `policy` for a preview. Empty if the fields hold no draft."""
    text = bodies.policy_text(fields)
    if text is None:
        return {}
    policy = access.policies(user).filter(pk=fields.get("id") or 0).first()
    if policy is None:
        with suppress(Refused):
            policy = (
                access.policies(user)
                .filter(cluster=cluster, deleted=False, name=drafts.read(text, cluster).name)
                .first()
            )
    return {"text": text, "team": owner_of(user, cluster, fields, text, policy), "policy": policy}


class ImpactFilter(JobFilter):
    cluster = django_filters.CharFilter("snapshot__cluster__name")
    snapshot = IdFilter("snapshot")
    policy = IdFilter("policy")
    question = django_filters.ChoiceFilter(choices=Question.choices)


class ImpactViewSet(PolicyView, JobViewSet):
    """Audits of the saved policies and previews of changes to them, newest first. The list leaves out results."""

    queryset = Impact.objects.none()
    filterset_class = ImpactFilter
    lookup_value_regex = ID

    fields_in_query = ("create",)

    def get_queryset(self) -> QuerySet[Impact]:
        return (access.listed_impacts if self.action == "list" else access.impacts)(signed_in(self.request))

    def get_serializer_class(self) -> type[Serializer]:
        return ListedImpactSerializer if self.action == "list" else ImpactSerializer

    @extend_schema(
        parameters=[
            OpenApiParameter("cluster", description="With a bare policy, any field can be given in the query."),
            WAIT,
        ],
        request={"application/json": AskImpactSerializer, "application/yaml": OpenApiTypes.STR},
        responses={201: ImpactSerializer, 202: AcceptedSerializer},
    )
    def create(self, request: Request) -> Response:
        """Runs a draft, or a deletion, against every pod of a snapshot. With neither, audits the saved policies."""
        user = signed_in(request)
        user.require_editor()
        seconds = self.seconds_to_wait()
        fields = validated(AskImpactSerializer, bodies.fields_of(request))
        cluster = cluster_of(user, fields)
        draft = draft_of(user, cluster, fields)
        snapshot = impact.chosen_snapshot(cluster, fields.get("snapshot"))
        if fields["delete"] != bool(fields.get("id") and not draft):
            raise ValidationError({"delete": "To preview a deletion, give `id` and `delete`, and no draft."})
        if fields["delete"]:
            started = impact.preview_deletion(user, snapshot, access.policies(user).get(pk=fields["id"]))
        else:
            started = impact.preview(user, snapshot, **draft) if draft else impact.start_audit(user, snapshot)
        return self.started(started, seconds)


def _set_of_policies(request: Request, shape: type[Serializer]) -> tuple[Cluster, Fields, list[allocator.NamedBytes]]:
    access.require_writer(signed_in(request))
    given, files = bodies.import_fields(request)
    fields = validated(shape, given)
    text = bodies.joined([fields[name] for name in ("yaml", "policy") if name in fields])
    return cluster_of(signed_in(request), fields), fields, [*files, allocator.NamedBytes("", text.encode())]


class OfTheSet:
    @extend_schema(parameters=[_CLUSTER], responses=serializers.PlacedPolicySerializer(many=True), filters=False)
    @action(detail=False, pagination_class=None)
    def order(self, request: Request) -> Response:
        """A cluster's policies in evaluation order, with their lints and what the newest audit found."""
        fields = validated(serializers.InClusterSerializer, request.query_params.dict())
        return Response(listing.in_order(cluster_of(signed_in(request), fields)))

    @extend_schema(
        parameters=[_CLUSTER, OpenApiParameter("team", description="Only this team's.")],
        responses={(200, "application/yaml"): OpenApiTypes.BINARY},
    )
    @action(detail=False)
    def export(self, request: Request) -> HttpResponse:
        """A cluster's policies as YAML. A team's are narrowed to its namespaces."""
        fields = validated(serializers.OfTeamSerializer, request.query_params.dict())
        cluster = cluster_of(signed_in(request), fields)
        return yaml_download(transfer.export(signed_in(request), cluster, given_team(fields)))

    @extend_schema(
        parameters=[_IN_QUERY],
        request={"application/json": serializers.ImportPoliciesSerializer, "application/yaml": OpenApiTypes.STR},
        responses=serializers.ImportedSerializer,
    )
    @action(["post"], detail=False, url_path="import", url_name="import")
    def import_policies(self, request: Request) -> Response:
        """Creates and changes policies by name, all or nothing. Multipart files are taken too."""
        user = signed_in(request)
        cluster, fields, files = _set_of_policies(request, serializers.ImportPoliciesSerializer)
        if fields["fromSnapshot"]:
            files.append(allocator.NamedBytes("snapshot", listing.snapshot_yaml(cluster).encode()))
        outcomes = transfer.import_policies(
            user,
            cluster,
            files,
            team=given_team(fields),
            prune=fields["prune"],
            overwrite=fields["overwrite"],
            dry_run=fields["dryRun"],
            source=fields.get("appliedFrom", ""),
        )
        return Response(transfer.by_change(outcomes) | {"dryRun": fields["dryRun"]})

    @extend_schema(
        parameters=[_IN_QUERY],
        request={"application/json": serializers.SetOfPoliciesSerializer, "application/yaml": OpenApiTypes.STR},
        responses=serializers.DifferencesSerializer,
    )
    @action(["post"], detail=False)
    def diff(self, request: Request) -> Response:
        """What an import would change, what has drifted from git, and a job for the impact of the whole set."""
        cluster, fields, files = _set_of_policies(request, serializers.SetOfPoliciesSerializer)
        found = transfer.differences(signed_in(request), cluster, files, given_team(fields), fields["prune"])
        drift = [{"name": name, "message": message} for name, message in found.drift.items()]
        more = {"dryRun": True, "diffs": found.diffs, "drift": drift, "impact": found.impact and found.impact.pk}
        return Response(transfer.by_change(found.outcomes) | more)

    @extend_schema(
        parameters=[_IN_QUERY],
        request={"application/json": serializers.DraftSerializer, "application/yaml": OpenApiTypes.STR},
        responses=serializers.CheckedPolicySerializer,
    )
    @action(["post"], detail=False)
    def check(self, request: Request) -> Response:
        """The errors that saving a draft would give, or its lints."""
        user = signed_in(request)
        access.require_writer(user)
        fields = validated(serializers.DraftSerializer, bodies.fields_of(request))
        cluster = cluster_of(user, fields)
        if not (draft := draft_of(user, cluster, fields)):
            raise ValidationError({"yaml": "Give `yaml`, the policy as text, or `policy`, an object."})
        return Response(previews.check(user, cluster, **draft))

    @extend_schema(
        parameters=[_IN_QUERY],
        request={"application/json": serializers.TryPodSerializer, "application/yaml": OpenApiTypes.STR},
        responses=OpenApiTypes.OBJECT,
    )
    @action(["post"], detail=False, url_path="try", url_name="try")
    def try_pod(self, request: Request) -> Response:
        """What the saved policies, with a draft among them if one is given, make of a pod. A bare body is the pod."""
        user = signed_in(request)
        user.require_editor()
        fields = validated(serializers.TryPodSerializer, bodies.fields_of(request, bare="pod"))
        cluster = cluster_of(user, fields)
        options = {"snapshot_id": fields.get("snapshot"), "requester": fields.get("requester")}
        draft = draft_of(user, cluster, fields)
        return Response(previews.try_pod(user, cluster, bodies.joined(fields["pod"]), **options, **draft))


class PolicyFilter(django_filters.FilterSet):
    cluster = django_filters.CharFilter(method="in_cluster", help_text="Its name, or its id.")
    team = django_filters.CharFilter(method="of_team")
    clusterWide = django_filters.BooleanFilter("team", "isnull")
    name = django_filters.CharFilter()
    q = django_filters.CharFilter("name", "icontains")
    deleted = django_filters.BooleanFilter(help_text="True lists the deleted ones instead.")

    def filter_queryset(self, policies: QuerySet[Policy]) -> QuerySet[Policy]:
        self.form.cleaned_data["deleted"] = bool(self.form.cleaned_data["deleted"])
        return super().filter_queryset(policies)  # type: ignore[no-any-return]

    def in_cluster(self, policies: QuerySet[Policy], _: str, name: str) -> QuerySet[Policy]:
        return policies.filter(cluster=named_cluster(signed_in(self.request), name))

    def of_team(self, policies: QuerySet[Policy], _: str, name: str) -> QuerySet[Policy]:
        return policies.filter(Q(team__name=name) | Q(former_team__name=name))


class PolicyViewSet(OfTheSet, PolicyView, viewsets.ReadOnlyModelViewSet):
    """The SchedulingPolicies of the clusters that you have access to, by name."""

    queryset = Policy.objects.none()
    serializer_class = PolicySerializer
    filterset_class = PolicyFilter
    lookup_value_regex = ID

    fields_in_query = ("create", "update", "partial_update", "rollback", "import_policies", "diff", "check", "try_pod")

    def get_queryset(self) -> QuerySet[Policy]:
        return access.policies(signed_in(self.request))

    def get_object(self) -> Policy:
        """Of a deleted policy, only the history is left."""
        has_history = self.action in ("revisions", "revision", "rollback")
        found = self.get_queryset() if has_history else self.get_queryset().filter(deleted=False)
        policy: Policy = get_object_or_404(found, pk=self.kwargs["pk"])
        return policy

    @extend_schema(parameters=[_ETAG])
    def retrieve(self, request: Request, pk: str) -> Response:
        return _answer(self.get_object())

    @extend_schema(
        parameters=[
            OpenApiParameter("cluster", description="With a bare policy, any field can be given in the query."),
            OpenApiParameter("team"),
            _ETAG,
            LOCATION,
        ],
        request=_BODY,
        responses={201: PolicySerializer},
    )
    def create(self, request: Request) -> Response:
        """Saves a new policy. Without `team`, an admin's is cluster-wide and an editor's is their only team's."""
        user = signed_in(request)
        access.require_writer(user)
        fields = validated(SavePolicySerializer, bodies.fields_of(request))
        cluster = cluster_of(user, fields)
        text = _text(fields, cluster, None, patch=False)
        team = owner_of(user, cluster, fields, text, None)
        policy = services.save_policy(user, cluster, text, team=team, note=fields.get("note", ""))
        return _answer(policy, 201, location(request, policy.pk))

    @extend_schema(parameters=[_IF_MATCH, _ETAG], request=_BODY, responses=_CHANGED)
    def update(self, request: Request, pk: str) -> Response:
        """Saves a new revision, unless nothing differs. Without `team`, the owner stays."""
        user, policy = signed_in(request), self.get_object()
        access.require_owner(user, policy.owner)
        fields, cluster = validated(SavePolicySerializer, bodies.fields_of(request)), policy.cluster
        if "cluster" in fields and cluster_of(user, fields) != cluster:
            raise ValidationError({"cluster": "A policy stays in its cluster. Create a copy in the other."})
        with services.writing(user, cluster):  # what the request leaves out is taken from the very latest
            policy = self.get_object()
            text = _text(fields, cluster, policy, patch=request.method == "PATCH")
            team = owner_of(user, cluster, fields, text, policy)
            base, note = base_revision(request, policy, fields.get("revision")), fields.get("note", "")
            return _answer(services.save_policy(user, cluster, text, team=team, policy=policy, base=base, note=note))

    partial_update = update

    @extend_schema(parameters=[_IF_MATCH, _ETAG], responses={204: None, 412: StalePolicySerializer})
    def destroy(self, request: Request, pk: str) -> Response:
        """Deletes the policy. Its revisions stay, and a rollback restores it."""
        policy = self.get_object()
        services.delete_policy(signed_in(request), policy, base_revision(request, policy))
        return Response(status=204)

    @extend_schema(responses=RevisionSerializer(many=True), filters=False)
    @action(detail=True)
    def revisions(self, request: Request, pk: str) -> Response:
        """Newest first."""
        page = self.paginate_queryset(self.get_object().revisions.all())
        return self.get_paginated_response(RevisionSerializer(page, many=True).data)

    @extend_schema(parameters=[OpenApiParameter("number", int, "path")], responses=RevisionSerializer)
    @action(detail=True, url_path="revisions/(?P<number>[0-9]{1,9})")
    def revision(self, request: Request, pk: str, number: str) -> Response:
        return Response(RevisionSerializer(get_object_or_404(self.get_object().revisions.all(), number=number)).data)

    @extend_schema(parameters=[_IF_MATCH, _ETAG], request={"application/json": RollbackSerializer}, responses=_CHANGED)
    @action(["post"], detail=True)
    def rollback(self, request: Request, pk: str) -> Response:
        """Saves an earlier revision's text and owner as a new revision. This also restores a deleted policy."""
        user, policy = signed_in(request), self.get_object()
        access.require_owner(user, policy.owner)
        number = validated(RollbackSerializer, bodies.fields_of(request)).get("revision")
        return _answer(services.roll_back(user, policy, number, base_revision(request, policy)))


def _answer(policy: Policy, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(PolicySerializer(policy).data, status, headers=etag(policy) | (headers or {}))


def _text(fields: dict[str, Any], cluster: Cluster, saved: Policy | None, patch: bool) -> str:
    text = bodies.policy_text(fields, saved, patch)
    if text is None and not (saved and patch):
        raise ValidationError({"yaml": "Give `yaml`, the policy as text, or `policy`, an object."})
    text = saved.text if saved and text is None else text or ""
    name = fields.get("name")
    if name is None or (saved and name == saved.name) or name == (written := drafts.read(text, cluster).name):
        return text
    if not saved or written != saved.name:
        raise ValidationError({"name": f"The policy itself is named {written}. Make them agree."})
    try:
        return yaml_edit.changed(text, ("metadata", "name"), name)
    except yaml_edit.Unfit as error:
        raise ValidationError({"name": str(error)}) from None
