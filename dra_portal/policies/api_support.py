"""What the policies' REST views share: finding what a body names, and answering a refusal."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from rest_framework.exceptions import ValidationError
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from dra_portal.accounts.models import User
from dra_portal.policies import access, bodies, drafts, history
from dra_portal.policies.models import Policy
from dra_portal.policies.refusals import Refused, Stale
from dra_portal.policies.serializers import PolicySerializer
from dra_portal.snapshots import access as snapshot_access
from dra_portal.snapshots.models import Cluster
from dra_portal.teams.models import Team

Fields = Mapping[str, Any]
ID = "[0-9]{1,18}"
_TAG = re.compile(r'(?:W/)?"?([0-9]{1,9})"?')


class PolicyView(APIView):
    parser_classes = (MultiPartParser,)  # `bodies` reads the others

    def handle_exception(self, error: Exception) -> Response:
        if isinstance(error, Refused):
            return Response({"detail": str(error), "errors": error.errors}, error.status)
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
    clusters = snapshot_access.clusters(user)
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
    return cluster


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
            policy = cluster.policies.filter(deleted=False, name=drafts.read(text, cluster).name).first()
    return {"text": text, "team": owner_of(user, cluster, fields, text, policy), "policy": policy}
