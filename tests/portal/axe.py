"""axe-core, in light and dark, in the narrowest window that the design is for."""

from axe_playwright_python.sync_playwright import Axe


def assert_accessible(page, paths):
    """No page has a serious finding or scrolls sideways."""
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
