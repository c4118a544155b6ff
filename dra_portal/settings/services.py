"""What the portal runs on: its address, the database, the broker, the workers and the log."""

from typing import Any
from urllib.parse import urlsplit

import dj_database_url

from dra_portal import environment

HOME = environment.prepare_home()
SECRET_KEY = environment.secret_key(HOME)
DEBUG = False

JOB_SECONDS = environment.positive_number("DRA_PORTAL_JOB_SECONDS", 1800)
LEASE_SECONDS = environment.positive_number("DRA_PORTAL_LEASE_SECONDS", 20)
CACHED_CLUSTERS = environment.positive_number("DRA_PORTAL_CACHED_CLUSTERS", 3)
WEB_THREADS = environment.positive_number("DRA_PORTAL_WEB_THREADS", 16)

ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]"]
PUBLIC_URL = environment.url("DRA_PORTAL_URL", "https", "http").rstrip("/")
if PUBLIC_URL:
    ALLOWED_HOSTS.append(urlsplit(PUBLIC_URL).hostname or "")
    CSRF_TRUSTED_ORIGINS = [PUBLIC_URL]
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = PUBLIC_URL.startswith("https://")
# Browsers share localhost's cookies between ports, so Django's usual names would clash with other projects.
SESSION_COOKIE_NAME = "dra_session"
CSRF_COOKIE_NAME = "dra_csrf"

DATABASES: dict[str, Any]
if DATABASE_URL := environment.url("DATABASE_URL", "postgres", "postgresql", "sqlite"):
    DATABASES = {"default": dj_database_url.parse(DATABASE_URL)}
else:
    DATABASES = {
        "default": {"ENGINE": "django.db.backends.sqlite3", "NAME": environment.private_file(HOME / "portal.sqlite3")}
    }
DATABASES["default"] |= {"CONN_MAX_AGE": 600, "CONN_HEALTH_CHECKS": True}
if DATABASES["default"]["ENGINE"].endswith("sqlite3"):
    DATABASES["default"]["OPTIONS"] = {
        # secure_delete zeroes freed pages, where a staged upload would otherwise linger.
        "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL; PRAGMA secure_delete=ON",
        "transaction_mode": "IMMEDIATE",
        "timeout": 30,
    }
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

REDIS_URL = environment.url("REDIS_URL", "redis", "rediss")
CELERY_BROKER_TRANSPORT_OPTIONS: dict[str, Any]
if REDIS_URL:
    CELERY_BROKER_URL = REDIS_URL
    CELERY_BROKER_TRANSPORT_OPTIONS = {"socket_connect_timeout": 2, "max_retries": 0}
    CELERY_WORKER_PREFETCH_MULTIPLIER = 1
else:
    CELERY_BROKER_URL = "filesystem://localhost"
    CELERY_BROKER_TRANSPORT = "dra_portal.jobs.broker:Transport"
    CELERY_BROKER_TRANSPORT_OPTIONS = {
        "data_folder_in": str(HOME / "broker"),
        "data_folder_out": str(HOME / "broker"),
        "control_folder": str(HOME / "broker" / "control"),
        "polling_interval": 0.02,
    }
    # On this transport a worker that reaches its prefetch limit stalls for two seconds before it acknowledges.
    CELERY_WORKER_PREFETCH_MULTIPLIER = 0
CELERY_TASK_IGNORE_RESULT = True
CELERY_TASK_PUBLISH_RETRY = False
CELERY_TASK_SOFT_TIME_LIMIT = JOB_SECONDS
CELERY_TASK_TIME_LIMIT = JOB_SECONDS + 30
CELERY_WORKER_CONCURRENCY = environment.positive_number("DRA_PORTAL_WORKERS", 2)
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False
CELERY_WORKER_HIJACK_ROOT_LOGGER = False
CELERY_BROKER_CONNECTION_MAX_RETRIES = None

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"format": "%(asctime)s %(levelname)s %(name)s: %(message)s"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "django": {"level": "ERROR"},
        "dra_portal": {"level": "INFO"},
        "waitress.queue": {"level": "ERROR"},
    },
}

OUTER_MIDDLEWARE: list[str] = []
INNER_MIDDLEWARE: list[str] = []
