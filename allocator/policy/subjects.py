"""The rules `subjects` and `rbacUse`."""

from __future__ import annotations

from collections.abc import Sequence

from allocator.policy.applicant import Origin
from allocator.policy.identity import Grant
from allocator.policy.model import Principal
from allocator.policy.outcomes import FALSE, HIDDEN, TRUE, UNKNOWN, Check, Test
from allocator.policy.surroundings import Surroundings
from allocator.policy.wording import principal_text

_ACCOUNT = "spec.serviceAccountName"
NO_REQUESTER = Check(HIDDEN, "request.userInfo", "a snapshot does not say who created the pod")


def subjects_test(principals: Sequence[Principal]) -> Test:
    no = Check(FALSE, _ACCOUNT, "neither its service account nor the requester is listed")
    return lambda origin: _comes_from(origin, principals, "is listed") or _unseen(origin, principals) or no


def use_test(policy: str, around: Surroundings) -> Test:
    if around.grants is None:
        return lambda _: Check(UNKNOWN, _ACCOUNT, "the snapshot has no RBAC objects")
    grants = [grant for grant in around.grants if grant.policies is None or policy in grant.policies]
    grants.sort(key=lambda grant: not grant.certain)

    def check(origin: Origin) -> Check:
        here = [grant for grant in grants if grant.namespace in ("", origin.namespace)]
        found = next(filter(None, (_granted(origin, grant) for grant in here)), None)
        unseen = _unseen(origin, [principal for grant in here for principal in grant.principals])
        return found or unseen or Check(FALSE, _ACCOUNT, "neither its service account nor the requester may use it")

    return check


def _granted(origin: Origin, grant: Grant) -> Check | None:
    found = _comes_from(origin, grant.principals, f"may use it through {grant.binding}")
    if found and not grant.certain:
        return Check(UNKNOWN, found.field, f"the role of {grant.binding} is not in the snapshot")
    return found


def _comes_from(origin: Origin, principals: Sequence[Principal], ending: str) -> Check | None:
    for field, identity in (_ACCOUNT, origin.account), ("request.userInfo", origin.requester):
        for principal in filter(identity.is_, principals) if identity else ():
            return Check(TRUE, field, f"{principal_text(principal)} {ending}")
    return None


def _unseen(origin: Origin, principals: Sequence[Principal]) -> Check | None:
    if origin.unseen is None:
        return NO_REQUESTER if principals else None
    return NO_REQUESTER if any(each.is_(principal) for each in origin.unseen for principal in principals) else None
