from typing import Any

from django.core.management.base import BaseCommand

from dra_portal.bootstrap import prepare_database


class Command(BaseCommand):
    help = "Migrates the database. Unlike `migrate`, it takes a lock, so any number can run at once."
    requires_system_checks = ()

    def handle(self, *args: Any, **options: Any) -> None:
        prepare_database()
