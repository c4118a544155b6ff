import threading
import time

from celery.signals import worker_ready
from django.conf import settings

from dra_portal.celery import app
from dra_portal.jobs import services


@app.task(name="recover")
def recover(at_start: bool = False) -> None:
    services.recover(at_start)


@worker_ready.connect
def schedule_recovery(**_: object) -> None:
    """The worker's main process forks, so it opens no database connection: it only sends the task to its pool."""

    def repeat() -> None:
        services.send("recover", True)
        while True:
            time.sleep(settings.LEASE_SECONDS / 4)
            services.send("recover", expires=settings.LEASE_SECONDS)

    threading.Thread(target=repeat, daemon=True).start()
