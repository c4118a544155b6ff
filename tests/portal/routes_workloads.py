"""The routes of the search and of a workload's address, for the test of every route against every role."""

from tests.portal.roles import members, signed_in


def routes(cast):
    snapshot, cluster = cast.snapshot().pk, f"/clusters/{cast.cluster.pk}"
    return [
        ("GET", "/search/?find=node", signed_in(200)),
        ("GET", "/api/v1/search/?q=node", signed_in(200)),
        ("GET", f"/snapshots/{snapshot}/newer/", members(200)),
        ("GET", f"{cluster}/workloads/Pod/ml/stuck/", members(200)),
        ("GET", f"/api/v1{cluster}/workload/?kind=Pod&namespace=ml&name=stuck", members(200)),
        *(("GET", f"{cluster}/{name}/", members(302)) for name in ("stuck", "what-if", "plans")),
    ]
