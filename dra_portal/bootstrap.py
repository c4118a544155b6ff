from django.conf import settings
from django.core.management import call_command
from filelock import FileLock

from dra_portal.accounts.services import ensure_first_user


def prepare_database() -> None:
    """Migrates and creates the first user. Any command may be the first to run, and several may start at once."""
    with FileLock(settings.HOME / "migrate.lock"):
        call_command("migrate", interactive=False, verbosity=0)
        ensure_first_user()
