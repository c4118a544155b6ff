"""Run as a process of its own: loads a dump, answers a what-if, and prints its peak memory in MB."""

import sys
from pathlib import Path

import allocator


def peak_megabytes(process: int | str = "self") -> float:
    """From /proc, since getrusage would report the parent's peak if that is higher."""
    (line,) = [each for each in Path(f"/proc/{process}/status").read_text().splitlines() if each.startswith("VmHWM")]
    return int(line.split()[1]) / 1024


if __name__ == "__main__":
    allocator.simulate(allocator.load_cluster(Path(sys.argv[1])), Path(sys.argv[2]))
    print(peak_megabytes())
