"""The package as a user installs it, far from the checkout."""

import json
import re
import shutil
import subprocess
import sys

import pytest

from benchmarks.portal import EMBEDDED, ROOT
from tests.needs import missing
from tests.portal import samples
from tests.portal.server import Portal


def uv(*arguments):
    done = subprocess.run([sys.executable, "-m", "uv", *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    """It gets only what the package asks for. Both sources share it, since compiling the dependencies is slow."""
    folder = tmp_path_factory.mktemp("venv")
    uv("venv", "--python", sys.executable, folder)
    return folder


def wheel(folder):
    """Built from what the Dockerfile copies, and no more."""
    source, admitted = folder / "source", (ROOT / ".dockerignore").read_text().split()
    source.mkdir()
    for name in " ".join(re.findall(r"(?m)^COPY (\w.*) \S+$", (ROOT / "Dockerfile").read_text())).split():
        assert f"!{name}" in admitted
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, source / name)
    uv("build", "--wheel", "--python", sys.executable, "--out-dir", folder, source)
    shutil.rmtree(source)
    return next(folder.glob("*.whl"))


def git_url(folder):
    return f"git+{ROOT.as_uri()}" if (ROOT / ".git").exists() else missing("needs a git checkout")


@pytest.mark.parametrize("source", [wheel, git_url])
def test_the_installed_command_serves_the_demo_and_explains(venv, source, tmp_path, monkeypatch):
    pinned = ["--constraint", ROOT / "constraints.txt"]
    uv("pip", "install", "--python", venv, *pinned, "--reinstall-package", "dra-portal", source(tmp_path))
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    portal = Portal(tmp_path, EMBEDDED)
    portal.program = [venv / "bin" / "dra-portal"]

    (tmp_path / "dump.json").write_bytes(samples.dump(samples.cluster()))
    explained = portal.command("explain", "dump.json", "-o", "json")
    assert (explained.returncode, json.loads(explained.stdout)["workloads"][0]["cause"]["code"]) == (1, "TooFewDevices")

    (tmp_path / "claim.yaml").write_text(samples.text(samples.claim(count=2)))
    why = subprocess.run(
        [venv / "bin" / "kubectl-why", "stuck", "--dump", "dump.json"], env=portal.env, capture_output=True
    )
    assert why.returncode == 1 and b"TooFewDevices" in why.stdout
    assert portal.command("preflight", "claim.yaml", "--dump", "dump.json").returncode == 0
    assert not portal.home.exists()

    with portal.serving("--demo"):
        snapshots = [portal.finished(f"snapshots/{each['id']}/") for each in portal.everything("snapshots/")]
        assert {each["state"] for each in snapshots} == {"succeeded"}
        assert "fine-tune" in portal.page(f"/snapshots/{snapshots[0]['id']}/stuck/")
        assert portal.request("GET", "/static/css/base.css").status == 200
    (package,) = venv.glob("lib/*/site-packages/dra_portal")
    assert (package / "templates" / "base.html").is_file()
