"""Django settings, read from the environment. docs/portal.md lists the variables."""

from typing import Any
from urllib.parse import urlsplit

import dj_database_url

from dra_portal import environment

HOME = environment.prepare_home()
SECRET_KEY = environment.secret_key(HOME)
DEBUG = False

MAX_UPLOAD_BYTES = environment.positive_number("DRA_PORTAL_MAX_UPLOAD_MB", 512) * 2**20
MAX_MANIFEST_BYTES = 2 * 2**20
SEARCH_SECONDS = environment.positive_number("DRA_PORTAL_SEARCH_SECONDS", 30)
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

INSTALLED_APPS = [
    "dra_portal",
    "dra_portal.accounts",
    "dra_portal.jobs",
    "dra_portal.snapshots",
    "dra_portal.runs",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "django.forms",
    "django_ace",
    "django_filters",
    "django_htmx",
    "rest_framework",
    "drf_spectacular",
    "drf_spectacular_sidecar",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "dra_portal.common.middleware.page_headers",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "dra_portal.common.middleware.AppendSlashMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.auth.middleware.LoginRequiredMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
]
ROOT_URLCONF = "dra_portal.urls"
WSGI_APPLICATION = "dra_portal.wsgi.application"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [environment.ASSETS / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]
FORM_RENDERER = "dra_portal.common.forms.Renderer"
STATIC_URL = "/static/"
STATICFILES_DIRS = [environment.ASSETS / "static"]
WHITENOISE_USE_FINDERS = True
USE_I18N = False
TIME_ZONE = "UTC"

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

# Uploads are not redacted yet, so they stay in memory rather than in named temporary files.
FILE_UPLOAD_HANDLERS = ["django.core.files.uploadhandler.MemoryFileUploadHandler"]
FILE_UPLOAD_MAX_MEMORY_SIZE = MAX_UPLOAD_BYTES
DATA_UPLOAD_MAX_MEMORY_SIZE = 16 * MAX_MANIFEST_BYTES  # so that a form can hand back text that is too long
DATA_UPLOAD_MAX_NUMBER_FILES = 1000

AUTH_USER_MODEL = "accounts.User"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator", "OPTIONS": {"min_length": 12}},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]
LOGIN_URL = LOGOUT_REDIRECT_URL = "sign-in"
LOGIN_REDIRECT_URL = "clusters"

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": [
        "dra_portal.accounts.authentication.BearerAuthentication",
        "dra_portal.accounts.authentication.BrowserAuthentication",
    ],
    "DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.IsAuthenticated"],
    "DEFAULT_PARSER_CLASSES": ["dra_portal.common.bodies.JSONParser"],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_CONTENT_NEGOTIATION_CLASS": "dra_portal.common.bodies.AlwaysJSON",
    "DEFAULT_FILTER_BACKENDS": ["django_filters.rest_framework.DjangoFilterBackend"],
    "DEFAULT_PAGINATION_CLASS": "dra_portal.common.paging.Pagination",
    "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
    "EXCEPTION_HANDLER": "dra_portal.common.errors.api_error",
}
SPECTACULAR_SETTINGS = {
    "TITLE": "DRA Portal",
    "DESCRIPTION": "Import snapshots of a Kubernetes cluster, read why workloads are stuck, and run what-ifs.",
    "VERSION": "1",
    "SCHEMA_PATH_PREFIX": "/api/v1",
    "COMPONENT_SPLIT_REQUEST": True,
    "SERVE_INCLUDE_SCHEMA": False,
    "SERVE_AUTHENTICATION": [],
}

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
