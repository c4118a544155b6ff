"""The Helm chart, as Helm renders it."""

import subprocess

import yaml

from benchmarks.portal import ROOT
from tests.needs import program

CHART = ROOT / "deploy" / "dra-portal"
COLLECTOR_ALONE = ("portal.enabled=false", "collector.push.url=https://dra.example.com", "collector.cluster=production")


def helm(*arguments, values=()):
    command = [program("helm"), *arguments, "--namespace=dra-portal", *(f"--set={each}" for each in values)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def rendered(*values):
    done = helm("template", "dra-portal", CHART, values=values)
    assert done.returncode == 0, done.stderr
    return list(filter(None, yaml.safe_load_all(done.stdout)))


def of_kind(objects, kind):
    return [each for each in objects if each["kind"] == kind]
