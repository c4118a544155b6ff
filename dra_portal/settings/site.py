"""The apps, middleware, templates and REST framework."""

from dra_portal import environment
from dra_portal.settings import access, limits, services

INSTALLED_APPS = [
    "dra_portal",
    "dra_portal.accounts",
    "dra_portal.jobs",
    "dra_portal.snapshots",
    "dra_portal.teams",
    "dra_portal.policies",
    "dra_portal.enforcement",
    "dra_portal.diagnoses",
    "dra_portal.runs",
    "dra_portal.plans",
    "dra_portal.stages",
    "dra_portal.collecting",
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
    *access.ACCESS_APPS,
]
MIDDLEWARE = [
    *services.OUTER_MIDDLEWARE,
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "dra_portal.common.middleware.page_headers",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "dra_portal.common.middleware.AppendSlashMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    *limits.LIMIT_MIDDLEWARE,
    "django.contrib.auth.middleware.LoginRequiredMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    *access.ACCESS_MIDDLEWARE,
    *services.INNER_MIDDLEWARE,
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
FORM_RENDERER = "dra_portal.common.pages.Renderer"
STATIC_URL = "/static/"
STATICFILES_DIRS = [environment.ASSETS / "static"]
WHITENOISE_USE_FINDERS = True
USE_I18N = False
TIME_ZONE = "UTC"

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": [
        "dra_portal.accounts.authentication.BearerAuthentication",
        "dra_portal.accounts.authentication.BrowserAuthentication",
    ],
    "DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.IsAuthenticated", "dra_portal.common.query.KnownQuery"],
    "DEFAULT_THROTTLE_CLASSES": limits.THROTTLE_CLASSES,
    "DEFAULT_PARSER_CLASSES": ["dra_portal.common.bodies.JSONParser"],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_CONTENT_NEGOTIATION_CLASS": "dra_portal.common.bodies.AlwaysJSON",
    "DEFAULT_FILTER_BACKENDS": ["django_filters.rest_framework.DjangoFilterBackend"],
    "DEFAULT_PAGINATION_CLASS": "dra_portal.common.pages.Pagination",
    "DEFAULT_SCHEMA_CLASS": "dra_portal.common.schema.AutoSchema",
    "EXCEPTION_HANDLER": "dra_portal.common.errors.api_error",
}
SPECTACULAR_SETTINGS = {
    "TITLE": "DRA Portal",
    "DESCRIPTION": "Import snapshots of a Kubernetes cluster, read why workloads are stuck, and run what-ifs.",
    "VERSION": "1",
    "SCHEMA_PATH_PREFIX": "/api/v1",
    "OAS_VERSION": "3.1.0",
    "COMPONENT_SPLIT_REQUEST": True,
    "POSTPROCESSING_HOOKS": [
        "drf_spectacular.hooks.postprocess_schema_enums",
        "dra_portal.common.schema.add_report_types",
        "dra_portal.jobs.idempotency.describe",
    ],
    "SERVE_INCLUDE_SCHEMA": False,
    "SERVE_AUTHENTICATION": [],
}
