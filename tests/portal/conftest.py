"""PORTAL_SETUP=postgres runs these tests on PostgreSQL and Redis, which they start themselves."""

import atexit
import os
import shutil
import tempfile

import django
import pytest
from django.db.models.signals import post_migrate
from playwright.sync_api import sync_playwright

from benchmarks import servers
from benchmarks.portal import POSTGRES, SETUP
from tests.needs import program
from tests.portal.browsing import QUIET, sign_in
from tests.portal.server import Portal

HOME = tempfile.mkdtemp(prefix="dra-portal-tests-")
atexit.register(shutil.rmtree, HOME, ignore_errors=True)
for name in [name for name in os.environ if name.startswith("DRA_PORTAL_") or name in ("REDIS_URL", "DATABASE_URL")]:
    del os.environ[name]
os.environ.update(DRA_PORTAL_HOME=HOME, DJANGO_SETTINGS_MODULE="dra_portal.settings")
# For this process alone: no line for each request, and no system checks each time that jobs are worked off.
os.environ.update(DRA_PORTAL_LOG_FORMAT="text", CELERY_SKIP_CHECKS="1")
if SETUP == POSTGRES:
    (redis := servers.Redis()).start()
    os.environ.update(DATABASE_URL=servers.shared_postgres().url("postgres"), REDIS_URL=redis.url)
django.setup()
# Or xdist's processes would load the settings before this file, and so share this one's home, database and broker.
del os.environ["DJANGO_SETTINGS_MODULE"]


@pytest.fixture(scope="session")
def django_db_modify_db_settings():
    """A file, so that threads and the write-ahead log behave as they do in use."""
    from django.conf import settings

    if SETUP != POSTGRES:
        settings.DATABASES["default"]["TEST"]["NAME"] = f"{HOME}/test.sqlite3"
    # Django's permissions are not used, and would be made again after each test.
    post_migrate.disconnect(dispatch_uid="django.contrib.auth.management.create_permissions")


@pytest.fixture
def cast(transactional_db):
    from tests.portal.cast import Cast

    return Cast()


@pytest.fixture(scope="session")
def portal(tmp_path_factory):
    """A real `dra-portal serve --demo` with its worker, shared by the tests that do no harm to it."""
    portal = Portal(tmp_path_factory.mktemp("portal"), migrated=True)
    with portal.serving("--demo"):
        yield portal


@pytest.fixture
def own_portal(tmp_path):
    """A home and a database of its own, with nothing started."""
    return Portal(tmp_path, migrated=True)


@pytest.fixture(scope="session")
def demo(portal):
    """The ids of the demo's snapshots, newest first, once all are imported."""
    return [portal.finished(f"snapshots/{each['id']}/")["id"] for each in portal.everything("snapshots/?cluster=demo")]


@pytest.fixture(scope="module")
def browser():
    chromium = program("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def page(browser, portal):
    """Signed in. Fails the test on a console error, or on a request to anywhere else."""
    with browser.new_context(base_url=portal.url) as context:
        page, faults = context.new_page(), []
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("request", lambda request: request.url.startswith((portal.url, "data:")) or faults.append(request.url))
        page.goto("/")
        sign_in(page, portal)
        yield page
        assert faults == []
