"""Text from a cluster stays text in every format."""

import json
from html.parser import HTMLParser

import pytest

import allocator
from tests.engine import builders as k
from tests.engine.builders import GPU

HOSTILE = "<img src=x onerror=alert(1)> [a](b) \x1b[2J `|"


@pytest.fixture(scope="module")
def report():
    objects = [k.node("node-1"), *k.pool("node-1", GPU, [k.device(f"gpu-0{HOSTILE}", model=HOSTILE)])]
    return k.report(objects, k.claim("one", k.request("gpu", GPU, 1, k.where("model", '== "</code><script>"'))))


def test_html_has_only_its_own_elements(report):
    class Tags(HTMLParser):
        def handle_starttag(self, tag, attrs):
            seen.add(tag)

    seen, html = set(), allocator.render(report, "html")
    Tags().feed(html)
    assert "&lt;img src=x" in html
    assert not seen & {"img", "script"}


def test_markdown_escapes_markup_outside_code(report):
    assert r"gpu-0\<img src=x onerror=alert(1)\> \[a\](b)" in allocator.render(report, "markdown")


def test_text_has_no_terminal_escapes(report):
    text = allocator.render(report)
    assert "\ufffd[2J" in text
    assert "\x1b" not in text


def test_json_is_the_report(report):
    assert json.loads(allocator.render(report, "json")) == report
