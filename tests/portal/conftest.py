import atexit
import os
import shutil
import tempfile

import django
import pytest

from tests.portal.server import Portal

HOME = tempfile.mkdtemp(prefix="dra-portal-tests-")
atexit.register(shutil.rmtree, HOME, ignore_errors=True)
for name in [name for name in os.environ if name.startswith("DRA_PORTAL_") or name in ("REDIS_URL", "DATABASE_URL")]:
    del os.environ[name]
os.environ.update(DRA_PORTAL_HOME=HOME, DJANGO_SETTINGS_MODULE="dra_portal.settings")
django.setup()


@pytest.fixture(scope="session")
def django_db_modify_db_settings():
    """A file, so that threads and the write-ahead log behave as they do in use."""
    from django.conf import settings

    settings.DATABASES["default"]["TEST"]["NAME"] = f"{HOME}/test.sqlite3"


@pytest.fixture
def cast(transactional_db):
    from tests.portal.cast import Cast

    return Cast()


@pytest.fixture(scope="session")
def portal(tmp_path_factory):
    """A real `dra-portal serve --demo` with its worker, shared by the tests that do no harm to it."""
    portal = Portal(tmp_path_factory.mktemp("portal"))
    with portal.serving("--demo"):
        yield portal


@pytest.fixture
def own_portal(tmp_path):
    """A fresh home, with nothing started."""
    return Portal(tmp_path)
