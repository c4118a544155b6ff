"""Programs and data that some tests need: absent ones skip the test locally and fail it in CI."""

import os
import shutil
from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"


def missing(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def shared(relative):
    path = SHARED / relative
    if not path.exists():
        missing(f"needs ../shared/{relative}")
    return path


def program(*names):
    return next(filter(None, map(shutil.which, names)), None) or missing(f"needs {names[0]} on PATH")
