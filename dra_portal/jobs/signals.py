"""What Celery's own processes do besides the jobs."""

import logging

from billiard.util import get_logger
from celery.signals import beat_init, setup_logging, task_prerun
from django.db import close_old_connections

from dra_portal.jobs import recovery


@setup_logging.connect
def keep_our_log(**_: object) -> None:
    """Celery installs handlers of its own unless this signal has a receiver."""
    logging.captureWarnings(True)
    get_logger().propagate = True  # the pool's own, which reports killed processes


@task_prerun.connect
def check_connection(**_: object) -> None:
    """As before a request: the database may have restarted since the last job."""
    close_old_connections()


@beat_init.connect
def announce_scheduler(**_: object) -> None:
    recovery.in_background(lambda: recovery.announce([recovery.BEAT]))
