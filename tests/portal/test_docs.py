"""The manual: its tutorial's commands give the output that it shows, and its links and paths lead somewhere."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest

import allocator
from benchmarks.portal import eventually
from tests import needs
from tests.portal.server import Portal

ROOT = Path(__file__).parents[2]
PAGES = [*sorted((ROOT / "docs").glob("*.md")), ROOT / "README.md", ROOT / "CHANGELOG.md"]


@pytest.mark.once
def test_the_tutorial(tmp_path):
    needs.program("jq"), needs.program("curl")
    blocks = re.findall(r"```console\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL)
    lines = "".join(blocks).splitlines()
    script = "\n".join(line[2:] for line in lines if line.startswith(("$ ", "> ")))
    portal = Portal(tmp_path)
    with portal.serving("--demo"):
        eventually(lambda: portal.api("GET", "snapshots/?state=succeeded").json["count"] == 5, 180)
        script = script.replace("http://127.0.0.1:8000", portal.url)
        script = script.replace(".venv/bin/dra-portal", shlex.join(portal.program))
        done = subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=portal.env, capture_output=True, text=True)
    assert done.stdout.splitlines() == [line for line in lines if not line.startswith(("$ ", "> "))], done.stderr


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_paths_lead_somewhere(page):
    text, broken = page.read_text(), []
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{name}#{anchor}")
    for path in re.findall(r"`([\w/]+/\w+\.(?:py|txt))`", text):
        if not any((ROOT / folder / path).exists() for folder in ("", "allocator", "dra_portal")):
            broken.append(path)
    assert broken == []


def test_the_library_page_names_every_export():
    text = (ROOT / "docs/library.md").read_text()
    assert [name for name in allocator.__all__ if not re.search(rf"`{name}\b", text)] == []
