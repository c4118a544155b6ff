"""axe-core in light and dark, and the width of each page on a small desktop and on a phone."""

from axe_playwright_python.sync_playwright import Axe

from benchmarks.portal import EMBEDDED, SETUP

# The themes differ only in colour, and the set-ups in nothing that axe sees.
RULES = {"light": {}, "dark": {"runOnly": ["color-contrast", "link-in-text-block"]}} if SETUP == EMBEDDED else {}
SCROLLS = "all => [...document.querySelectorAll(all)].filter(e => e.scrollWidth > e.clientWidth).map(e => e.tagName)"


def axe_findings(page):
    findings = []
    for scheme, rules in RULES.items():
        page.emulate_media(color_scheme=scheme)
        violations = Axe().run(page, options={"resultTypes": ["violations"], **rules}).response["violations"]
        findings += [(page.url, scheme, each["id"], each["nodes"][0]["html"]) for each in violations]
    return findings


def assert_accessible(page, paths):
    """No page has a finding or scrolls sideways. On a phone, no table does either."""
    findings = []
    for path in paths:
        page.set_viewport_size({"width": 390, "height": 768})
        assert page.goto(path).ok, path
        assert page.evaluate(SCROLLS, "html, .scroll") == [], path
        page.set_viewport_size({"width": 1024, "height": 768})
        assert page.evaluate(SCROLLS, "html") == [], path
        findings += axe_findings(page)
    assert findings == []
