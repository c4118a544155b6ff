"""`dra-portal why` from start to finish, against a real API server that holds a production-like cluster."""

import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.control_plane import ControlPlane, missing_programs
from benchmarks.engine import Table
from benchmarks.production import generated, needs_generator
from benchmarks.timing import seconds

_RUNS = 7
_QUESTIONS = (("job/whole-node-0", "-n", "ml-00"), ("-A",))


@needs_generator
def table() -> Table:
    if missing := missing_programs():
        print(f"Left out: `why` on a live cluster needs {', '.join(missing)} on PATH.")
        return
    objects = json.loads(generated(50))["items"]
    yield f"50 nodes, {sum(each['kind'] == 'Pod' for each in objects):,} pods", f"Median of {_RUNS}", "Slowest"
    with ControlPlane.started({}) as plane, tempfile.TemporaryDirectory() as folder:
        plane.load(objects)
        kubeconfig = plane.kubeconfig(Path(folder, "kubeconfig"))
        for question in _QUESTIONS:
            times = [seconds(lambda: _ask(kubeconfig, question)) for _ in range(_RUNS)]  # noqa: B023
            yield f"`why {' '.join(question)}`", f"{statistics.median(times):.1f} s", f"{max(times):.1f} s"


def _ask(kubeconfig: Path, question: tuple[str, ...]) -> None:
    command = [str(Path(sys.executable).with_name("dra-portal")), "why", "--kubeconfig", str(kubeconfig), *question]
    done = subprocess.run(command, capture_output=True, text=True)
    if "DevicesInUse" not in done.stdout:
        raise RuntimeError(done.stdout + done.stderr)
