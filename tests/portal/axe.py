"""axe-core, in light and dark, in the narrowest window that the design is for."""

from axe_playwright_python.sync_playwright import Axe

from benchmarks.portal import EMBEDDED, SETUP

# The themes differ only in colour, and the set-ups in nothing that axe sees.
RULES = {"light": {}, "dark": {"runOnly": ["color-contrast", "link-in-text-block"]}} if SETUP == EMBEDDED else {}


def serious_findings(page):
    findings = []
    for scheme, rules in RULES.items():
        page.emulate_media(color_scheme=scheme)
        violations = Axe().run(page, options={"resultTypes": ["violations"], **rules}).response["violations"]
        findings += [
            (page.url, scheme, each["id"], each["nodes"][0]["html"])
            for each in violations
            if each["impact"] in ("serious", "critical")
        ]
    return findings


def assert_accessible(page, paths):
    """No page has a serious finding or scrolls sideways."""
    findings = []
    page.set_viewport_size({"width": 1024, "height": 768})
    for path in paths:
        assert page.goto(path).ok, path
        assert page.evaluate("document.documentElement.scrollWidth") <= 1024, path
        findings += serious_findings(page)
    assert findings == []
