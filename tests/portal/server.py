"""A running portal, with what only the tests ask of it."""

import subprocess

from benchmarks import portal


def descendants(pid):
    """Living processes below one that a test started."""
    rows = [line.split() for line in _ps("-A", "-o", "pid=,ppid=,stat=").splitlines()]
    children = [int(child) for child, parent, state in rows if int(parent) == pid and not state.startswith("Z")]
    return children + [each for child in children for each in descendants(child)]


def alive(pid):
    return _ps("-o", "stat=", "-p", str(pid)).strip()[:1] not in ("", "Z")


def _ps(*arguments):
    return subprocess.run(["ps", *arguments], capture_output=True, text=True).stdout


class Portal(portal.Portal):
    def everything(self, path):
        page = self.api("GET", path).json
        return page["results"] + (self.everything(page["next"]) if page["next"] else [])

    def files_holding(self, text):
        files = [path for path in [self.log, *self.home.rglob("*")] if path.is_file()]
        return [path.name for path in files if text.encode() in _contents(path)]


def _contents(path):
    try:
        return path.read_bytes()
    except FileNotFoundError:  # a message that the worker has just taken
        return b""
