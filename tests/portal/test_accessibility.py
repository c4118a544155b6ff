"""axe-core on the pages of clusters, snapshots and runs."""

import pytest

from tests.portal import samples
from tests.portal.axe import assert_accessible

SNAPSHOT_PAGES = (
    *("", "?colour=pod:training/fine-tune", "stuck/", "findings/", "changes/", "what-if/"),
    *("cel/?node=h200-1&expression=device.attributes['gpu.nvidia.com'].gpuModuleID>4", "nodes/a100-12/?groupBy=absent"),
    *("inventory/", "devices/?node=h100-1", "nodes/", "pools/?q=100-1", "classes/", "claims/?namespace=serving"),
    *("nodes/h200-1/", "nodes/mig-1/", "explanation/?kind=Pod&namespace=serving&name=low-latency&node=h200-1"),
)
OTHER_PAGES = ("/", "/upload/", "/runs/", "/tokens/", "/password/", "/users/", "/users/new/", "/users/1/", "/sign-in/")


@pytest.mark.once
def test_no_page_has_a_finding_or_scrolls_sideways(page, portal, demo):
    run = portal.api("POST", f"runs/?snapshot={demo[0]}&wait=30", samples.text(samples.claim())).json["id"]
    many = portal.upload("small-cells", samples.dump(samples.cluster(130)))["id"]
    failed = portal.upload("small-cells", b"a: [")["id"]
    paths = [*OTHER_PAGES, "/clusters/1/", "/clusters/1/settings/", f"/runs/{run}/", f"/snapshots/{failed}/"]
    paths += [f"/snapshots/{demo[0]}/{each}" for each in SNAPSHOT_PAGES]
    paths += [f"/snapshots/{many}/{each}" for each in ("", "?colour=pod:ml/stuck", "changes/")]
    assert_accessible(page, paths)
