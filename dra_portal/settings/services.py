"""What the portal runs on: its address, the database, the broker, the workers and the log."""

import os
import sys
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

import dj_database_url

from dra_portal import environment

HOME = environment.prepare_home()
SECRET_KEY = environment.secret_key(HOME)
DEBUG = False

JOB_SECONDS = environment.positive_number("DRA_PORTAL_JOB_SECONDS", 1800)
LEASE_SECONDS = environment.positive_number("DRA_PORTAL_LEASE_SECONDS", 20)
IDEMPOTENCY_HOURS = environment.positive_number("DRA_PORTAL_IDEMPOTENCY_HOURS", 24)
CACHED_CLUSTERS = environment.positive_number("DRA_PORTAL_CACHED_CLUSTERS", 3)
WEB_THREADS = environment.positive_number("DRA_PORTAL_WEB_THREADS", 16)

ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]", *os.environ.get("DRA_PORTAL_HOSTS", "").replace(",", " ").split()]
PUBLIC_URL = environment.url("DRA_PORTAL_URL", "https", "http").rstrip("/")
if PUBLIC_URL:
    ALLOWED_HOSTS.append(urlsplit(PUBLIC_URL).hostname or "")
    CSRF_TRUSTED_ORIGINS = [PUBLIC_URL]
TRUSTED_PROXY = environment.address_or_any("DRA_PORTAL_TRUSTED_PROXY")
PROXY_COUNT = environment.positive_number("DRA_PORTAL_PROXY_COUNT", 1)
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = PUBLIC_URL.startswith("https://")
if SESSION_COOKIE_SECURE and TRUSTED_PROXY:
    SECURE_SSL_REDIRECT = True
    SECURE_REDIRECT_EXEMPT = [r"^(healthz|readyz|metrics|metrics/clusters)$"]
    SECURE_HSTS_SECONDS = 365 * 24 * 3600
    SECURE_HSTS_INCLUDE_SUBDOMAINS = True
    # HSTS preloading binds a whole domain in every browser and takes months to undo. That is for its owner to choose.
    SILENCED_SYSTEM_CHECKS = ["security.W021"]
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
else:
    DATABASES["default"]["OPTIONS"] = {"connect_timeout": 5} | DATABASES["default"].get("OPTIONS", {})
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

REDIS_URL = environment.url("REDIS_URL", "redis", "rediss")
if REDIS_URL.startswith("rediss://"):
    # Unless the address says otherwise, Celery would not check the server's certificate.
    _address = urlsplit(REDIS_URL)
    _options = {"ssl_cert_reqs": "required"} | dict(parse_qsl(_address.query))
    _options["ssl_cert_reqs"] = _options["ssl_cert_reqs"].lower().removeprefix("cert_")
    REDIS_URL = _address._replace(query=urlencode(_options)).geturl()
CELERY_BROKER_TRANSPORT_OPTIONS: dict[str, Any]
if REDIS_URL:
    CELERY_BROKER_URL = REDIS_URL
    CELERY_BROKER_TRANSPORT_OPTIONS = {"socket_connect_timeout": 2, "socket_timeout": 5, "max_retries": 0}
else:
    CELERY_BROKER_URL = "filesystem://localhost"
    CELERY_BROKER_TRANSPORT = "dra_portal.jobs.broker:Transport"
    CELERY_BROKER_TRANSPORT_OPTIONS = {"folder": str(HOME / "broker")}
QUICK_KINDS = ["run"]
CELERY_TASK_ROUTES = {kind: {"queue": "quick"} for kind in QUICK_KINDS}
CELERY_TASK_DEFAULT_QUEUE = "long"
# Together these make a worker take a message only when it has a free process, which leaves it to one that has.
CELERY_TASK_ACKS_LATE = True
CELERY_WORKER_PREFETCH_MULTIPLIER = 1
CELERY_WORKER_ENABLE_PREFETCH_COUNT_REDUCTION = False
CELERY_DB_REUSE_MAX = 1000
CELERY_TASK_IGNORE_RESULT = True
CELERY_TASK_PUBLISH_RETRY = False
CELERY_TASK_SOFT_TIME_LIMIT = JOB_SECONDS
CELERY_TASK_TIME_LIMIT = JOB_SECONDS + 30
CELERY_WORKER_CONCURRENCY = environment.positive_number("DRA_PORTAL_WORKERS", 2)
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False
CELERY_WORKER_REDIRECT_STDOUTS = False
CELERY_BROKER_CONNECTION_MAX_RETRIES = None

LOG_FORMAT = environment.choice("DRA_PORTAL_LOG_FORMAT", "text", "json") or ("text" if sys.stderr.isatty() else "json")
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "text": {"()": "dra_portal.operations.logs.Text"},
        "json": {"()": "dra_portal.operations.logs.Json"},
    },
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": LOG_FORMAT}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "django": {"level": "ERROR"},
        "dra_portal": {"level": "INFO"},
        # A line for each request would scroll the first password off a terminal.
        "dra_portal.requests": {"level": "INFO" if LOG_FORMAT == "json" else "WARNING"},
        "waitress.queue": {"level": "ERROR"},
    },
}

OUTER_MIDDLEWARE = ["dra_portal.operations.middleware.observe"]
INNER_MIDDLEWARE = ["dra_portal.jobs.idempotency.remember_keys"]
