import html
import re

from django.db import connection
from django.test.utils import CaptureQueriesContext

from dra_portal.runs.forms import OPERATIONS, WhatIfForm
from dra_portal.runs.models import Run
from tests.portal import samples
from tests.portal.cast import work_off

CLAIM = samples.text(samples.claim())
LISTS = ("", "findings/", "inventory/", "inventory/?by=product", "inventory/?by=node", "devices/", "nodes/", "claims/")
LISTS += ("stuck/", "pools/", "classes/", "nodes/node-0/", "changes/")
CHANGES = [
    {"op": "movePods", "pods": ["ml/running"], "cordon": ["node-0"]},
    *({"op": op, "node": "node-1"} for op in ("cordonNode", "uncordonNode", "drainNode")),
    {"op": "addNodes", "like": "node-0", "count": 2},
    {"op": "untaintNode", "node": "node-1", "key": "reserved"},
    {"op": "removeNode", "node": "node-1"},
    {"op": "releaseClaims", "claims": ["ml/running"]},
    {"op": "taintDevices", "pool": "node-0", "taint": {"key": "broken", "effect": "NoSchedule"}},
    {"op": "untaintDevices", "key": "broken"},
    {"op": "deleteTaintRule", "name": "maintenance"},
    {"op": "setClass", "name": "gpu", "selectors": ["true", "device.driver != ''"]},
    {"op": "setVersion", "kubernetes": "1.36"},
    {"op": "setGate", "gate": "DRAAdminAccess", "enabled": False},
]


def editor_text(response):
    return html.unescape(re.search(r'<textarea name="manifests".*?>\n(.*?)</textarea>', response.text, re.S)[1])


def as_posted(form):
    fields = [field for each in (form, *form.changes) for field in each]
    return {field.html_name: field.value() for field in fields if field.value() not in (None, False)}


def test_text_from_a_dump_or_a_user_stays_text(cast):
    markup = "<img src=x onerror=alert(1)>"
    cast.cluster.name = markup
    snapshot = cast.snapshot(samples.cluster(2, samples.claim(markup, 9), samples.pod(markup), product=markup))
    run = cast.run(snapshot, f"</textarea>{markup}", node=markup)
    cast.cluster.save()
    pages = [f"/snapshots/{snapshot.pk}/{name}" for name in (*LISTS, f"explanation/?namespace=ml&name={markup}")]
    for path in [*pages, "/", "/runs/", f"/runs/{run.pk}/", f"/runs/?q={markup}", "/upload/"]:
        response = cast.browser(cast.editor).get(path)
        assert "&lt;img src=x" in response.text and "<img src=x" not in response.text, path
        assert "default-src 'none'" in response["Content-Security-Policy"]


def test_a_filtered_list_is_a_whole_page_on_reload_and_a_fragment_for_htmx(cast):
    browser, path = cast.browser(cast.viewer), f"/snapshots/{cast.snapshot().pk}/devices/?state=held"
    whole, fragment = browser.get(path).text, browser.get(path, headers={"HX-Request": "true"}).text
    assert whole.count("ml/running") == fragment.count("ml/running") == 1
    assert "<html" in whole and "<html" not in fragment and "1 result" in fragment


def test_an_old_snapshot_points_to_the_newest(cast):
    old, new, browser = cast.snapshot(), cast.snapshot(), cast.browser(cast.viewer)
    cast.queued_snapshot()
    assert f'href="/snapshots/{new.pk}/">There is a newer' in browser.get(f"/snapshots/{old.pk}/").text
    assert "There is a newer" not in browser.get(f"/snapshots/{new.pk}/").text


def test_the_history_tells_of_pods_that_a_change_would_strand(cast):
    cast.run(cast.snapshot(samples.cluster(1)), " ", changes=[{"op": "drainNode", "node": "node-0"}])
    history = cast.browser(cast.viewer).get("/runs/").text
    assert "1 running pod could not be placed again" in history and ">unschedulable<" in history


def test_an_explanation_exports_as_markdown(cast):
    path = f"/snapshots/{cast.snapshot().pk}/explanation/?namespace=ml&name=stuck&format=markdown"
    response = cast.browser(cast.viewer).get(path)
    assert response["Content-Disposition"] == 'attachment; filename="ml-stuck.md"'
    assert "ml/stuck" in response.text and "1.35" in response.text


def test_the_example_in_the_editor_fits_the_snapshot(cast):
    browser, path = cast.browser(cast.editor), f"/snapshots/{cast.snapshot().pk}/what-if/"
    browser.post(path, {"manifests": editor_text(browser.get(path))})
    work_off()
    assert Run.objects.get().verdict == "schedulable"


def test_the_editor_keeps_the_text_whatever_goes_wrong(cast):
    browser, path = cast.browser(cast.editor), f"/snapshots/{cast.snapshot().pk}/what-if/"
    text = "\n  kind: [unclosed  # <b> & all\n"
    for mistake in ({"featureGates": "Nonsense=true"}, {"change-1-op": "addNodes", "change-1-count": "x"}):
        refused = browser.post(path, {"manifests": text, **mistake})
        assert "errorlist" in refused.text and editor_text(refused) == text
    run_page = browser.post(path, {"manifests": text})["Location"]
    work_off()
    assert Run.objects.get().verdict == "invalid"
    assert editor_text(browser.get(run_page)) == text


def test_running_again_from_the_page_asks_the_same_question(cast):
    assert {change["op"] for change in CHANGES} == set(OPERATIONS)
    snapshot = cast.snapshot()
    options = {"node": "node-0", "headroom": True, "changes": CHANGES}
    first = cast.run(snapshot, kubernetes="1.34", feature_gates={"DRADeviceTaints": True}, **options)
    cast.browser(cast.editor).post(f"/snapshots/{snapshot.pk}/what-if/", as_posted(WhatIfForm.like(first)))
    again = Run.objects.exclude(pk=first.pk).get()
    assert (again.manifests, again.overrides, again.options) == (first.manifests, first.overrides, options)


def test_pages_and_lists_cost_the_same_on_a_large_cluster(cast):
    browser = cast.browser(cast.editor)

    def cost(snapshot):
        run = cast.run(snapshot)
        pages = [
            f"/snapshots/{snapshot.pk}/{name}" for name in (*LISTS, "what-if/", "explanation/?namespace=ml&name=stuck")
        ]
        pages += [f"/api/v1/snapshots/{snapshot.pk}/{name}/" for name in ("devices", "nodes", "diagnosis")]
        pages += ["/", "/runs/", f"/runs/{run.pk}/", f"/clusters/{cast.cluster.pk}/"]
        pages += [f"/api/v1/{name}/" for name in ("clusters", "snapshots", "runs")]
        pages += [f"/api/v1/snapshots/{snapshot.pk}/{name}/" for name in ("overview", "changes", "nodes/node-0")]
        for path in pages:
            browser.get(path)
            with CaptureQueriesContext(connection) as queries:
                size = len(browser.get(path).content)
            assert size < 100_000, path
            yield len(queries)

    cast.snapshot()
    small = list(cost(cast.snapshot()))
    assert list(cost(cast.snapshot(samples.cluster(5000)))) == small
    assert max(small) <= 10
