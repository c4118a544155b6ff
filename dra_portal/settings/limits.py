"""How much one request may send or ask for."""

from dra_portal import environment

MAX_UPLOAD_BYTES = environment.positive_number("DRA_PORTAL_MAX_UPLOAD_MB", 512) * 2**20
MAX_MANIFEST_BYTES = 2 * 2**20
SEARCH_SECONDS = environment.positive_number("DRA_PORTAL_SEARCH_SECONDS", 30)

# Uploads are not redacted yet, so they stay in memory rather than in named temporary files.
FILE_UPLOAD_HANDLERS = ["django.core.files.uploadhandler.MemoryFileUploadHandler"]
FILE_UPLOAD_MAX_MEMORY_SIZE = MAX_UPLOAD_BYTES
DATA_UPLOAD_MAX_MEMORY_SIZE = 16 * MAX_MANIFEST_BYTES  # so that a form can hand back text that is too long
DATA_UPLOAD_MAX_NUMBER_FILES = 1000

LIMIT_MIDDLEWARE: list[str] = []
THROTTLE_CLASSES: list[str] = []
