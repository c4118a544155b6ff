import logging
import signal
import sys
from typing import Any

from django.core.management.base import BaseCommand

from dra_portal.bootstrap import prepare_database
from dra_portal.collecting import beat


class Command(BaseCommand):
    help = "Migrates, then runs Celery beat, which has the workers collect from clusters and apply retention."
    requires_system_checks = ()

    def handle(self, *args: Any, **options: Any) -> None:
        clock = beat.service()
        prepare_database()
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        logging.getLogger(__name__).info("Beat is running.")
        clock.start()
