"""Runs each fuzzer: briefly from a fixed seed, and for minutes from a new one."""

import importlib.util
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.needs import missing

QUICK_RUNS = {"reader": 500, "archives": 1000, "blocks": 2000, "expressions": 1500}


def fuzz(target, folder, *options):
    """The number of inputs tried. A finding fails the test, with the input in the output."""
    if not importlib.util.find_spec("atheris"):
        missing("needs atheris")
    command = [sys.executable, "-m", "tests.fuzz", target, folder, *options]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    output = done.stdout.decode(errors="replace")
    assert done.returncode == 0, output[-6000:]
    assert int(re.findall(r"cov: (\d+)", output)[-1]) > 200, "the code under test was not reached"
    return int(re.findall(r"Done (\d+)", output)[-1])


@pytest.mark.parametrize(("target", "runs"), QUICK_RUNS.items())
def test_a_seeded_run_finds_nothing(target, runs, tmp_path):
    assert fuzz(target, tmp_path, "-seed=1", f"-runs={runs}") >= runs


@pytest.mark.slow
@pytest.mark.parametrize("target", QUICK_RUNS)
def test_a_long_run_finds_nothing(target, tmp_path):
    assert fuzz(target, tmp_path, "-max_total_time=300") > QUICK_RUNS[target]
