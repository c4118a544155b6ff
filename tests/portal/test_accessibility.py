"""axe-core on every page, in light and dark, in the narrowest window that the design is for."""

from axe_playwright_python.sync_playwright import Axe

from tests.portal import samples

SNAPSHOT_PAGES = (
    *("", "?colour=pod:training/fine-tune", "stuck/", "findings/", "changes/", "what-if/"),
    *("cel/?node=h200-1&expression=device.attributes['gpu.nvidia.com'].gpuModuleID>4", "nodes/a100-12/?groupBy=absent"),
    *("inventory/", "devices/?node=h100-1", "nodes/", "pools/?q=100-1", "classes/", "claims/?namespace=serving"),
    *("nodes/h200-1/", "nodes/mig-1/", "explanation/?kind=Pod&namespace=serving&name=low-latency&node=h200-1"),
)
OTHER_PAGES = ("/", "/upload/", "/runs/", "/tokens/", "/password/", "/users/", "/users/new/", "/users/1/", "/sign-in/")


def test_no_page_has_a_serious_finding_or_scrolls_sideways(page, portal, demo):
    run = portal.api("POST", f"runs/?snapshot={demo[0]}&wait=30", samples.text(samples.claim())).json["id"]
    many = portal.upload("small-cells", samples.dump(samples.cluster(130)))["id"]
    failed = portal.upload("small-cells", b"a: [")["id"]
    paths = [*OTHER_PAGES, "/clusters/1/", "/clusters/1/settings/", f"/runs/{run}/", f"/snapshots/{failed}/"]
    paths += [f"/snapshots/{demo[0]}/{each}" for each in SNAPSHOT_PAGES]
    paths += [f"/snapshots/{many}/{each}" for each in ("", "?colour=pod:ml/stuck", "changes/")]
    axe, findings = Axe(), []
    page.set_viewport_size({"width": 1024, "height": 768})
    for path in paths:
        assert page.goto(path).ok, path
        assert page.evaluate("document.documentElement.scrollWidth") <= 1024, path
        for scheme in ("light", "dark"):
            page.emulate_media(color_scheme=scheme)
            findings += [
                (path, scheme, each["id"], each["nodes"][0]["html"])
                for each in axe.run(page).response["violations"]
                if each["impact"] in ("serious", "critical")
            ]
    assert findings == []
