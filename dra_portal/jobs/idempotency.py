"""One job for each `Idempotency-Key`, whichever view of the API starts it.

`jobs.submit` stores the key in the job's transaction, under a unique constraint. For a repeat that fails, which undoes
all that the view has done, and `JobViewSet` answers with the first request's job instead.
"""

import hashlib
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import timedelta
from typing import IO, Any

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import IntegrityError, transaction
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from rest_framework.exceptions import APIException

from dra_portal.accounts.models import User
from dra_portal.common.errors import Conflict
from dra_portal.common.middleware import Handler
from dra_portal.jobs.models import IdempotencyKey, Job

HEADER, REPLAYED = "Idempotency-Key", "Idempotent-Replayed"
MAX_LENGTH = 255


class Reused(APIException):
    status_code = 422
    default_detail = f"This {HEADER} was used for a request with another path, query or body. Send a new key."


class _Fingerprint:
    """Stands in for a request's stream, and digests the body as the view reads it."""

    def __init__(self, request: HttpRequest) -> None:
        self._stream: IO[bytes] = request._stream
        query = sorted(item for item in request.GET.lists() if item[0] != "wait")
        self._hash = hashlib.sha256(ascii((request.path, query)).encode())
        # Clients draw a new boundary for each try of a multipart body.
        boundary = (request.content_params or {}).get("boundary")
        self._boundary = f"--{boundary}".encode(errors="replace") if boundary else b""
        self._held = b""

    def read(self, *size: int) -> bytes:
        return self._note(self._stream.read(*size))

    def readline(self, *size: int) -> bytes:
        return self._note(self._stream.readline(*size))

    def close(self) -> None:
        """The rest may still have to be digested."""

    def _note(self, data: bytes) -> bytes:
        if self._boundary:
            text = (self._held + data).replace(self._boundary, b"\0")
            self._held = text[-len(self._boundary) :]  # it may end in the start of a boundary
            self._hash.update(text[: -len(self._boundary)])
        else:
            self._hash.update(data)
        return data

    def digest(self) -> str:
        while self.read(2**20):
            pass
        whole = self._hash.copy()
        whole.update(self._held)
        return whole.hexdigest()


@dataclass
class _Attempt:
    request: HttpRequest
    key: str
    body: _Fingerprint
    made: IdempotencyKey | None = None

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.key.encode(errors="replace")).hexdigest()

    def first(self) -> IdempotencyKey | None:
        """What an earlier request with this key and these contents has left."""
        same = {"user": self.request.user.pk, "key": self.digest, "request": self.body.digest()}
        return IdempotencyKey.objects.filter(**same, expires_at__gt=timezone.now()).select_related("job").first()


_attempt: ContextVar[_Attempt | None] = ContextVar("attempt", default=None)


def bind(job: Job, user: User) -> None:
    """Ties the current request's key, if it has one, to its first job. Raises if the key has a job already."""
    attempt, now = _attempt.get(), timezone.now()
    if attempt is None or attempt.made:
        return
    if len(attempt.key) > MAX_LENGTH:
        raise ValidationError({HEADER: f"A key has {MAX_LENGTH} characters at most."})
    IdempotencyKey.objects.filter(user=user, key=attempt.digest, expires_at__lte=now).delete()
    expiry = now + timedelta(hours=settings.IDEMPOTENCY_HOURS)
    key = IdempotencyKey(user=user, key=attempt.digest, request=attempt.body.digest(), job=job, expires_at=expiry)
    try:
        with transaction.atomic():
            key.save()  # waits for a racing request's transaction to end
    except IntegrityError:
        raise (Conflict(f"This {HEADER} has its job already.") if attempt.first() else Reused()) from None
    attempt.made = key


def repeated_job() -> Job | None:
    """The job that the current request made when it was first sent. Raises Conflict if that has been deleted."""
    attempt = _attempt.get()
    first = attempt.first() if attempt else None
    if first and first.job is None:
        raise Conflict(f"What this {HEADER} made has been deleted. Send a new key.")
    return first.job if first else None


def remember_keys(get_response: Handler) -> Handler:
    def middleware(request: HttpRequest) -> HttpResponse:
        key = request.headers.get(HEADER, "")
        if not (key and request.method == "POST" and request.path_info.startswith("/api/")):
            return get_response(request)
        attempt = _Attempt(request, key, _Fingerprint(request))
        request._stream = attempt.body  # type: ignore[assignment]
        token = _attempt.set(attempt)
        try:
            return get_response(request)
        finally:
            _attempt.reset(token)

    return middleware


def describe(result: dict[str, Any], **_: object) -> dict[str, Any]:
    """A hook of drf-spectacular, which adds the header to every POST that can answer 202."""
    text = (
        f"Any text of your choice, such as a UUID. For {settings.IDEMPOTENCY_HOURS} hours, the same request from the "
        "same user with this key starts no second job, and is answered with the first. Only `wait` may differ."
    )
    header = {
        "in": "header",
        "name": HEADER,
        "description": text,
        "schema": {"type": "string", "maxLength": MAX_LENGTH},
    }
    refusals = {"409": "It conflicts with the current state.", "422": f"The {HEADER} belongs to another request."}
    for operation in (each["post"] for each in result["paths"].values() if "post" in each):
        responses = operation["responses"]
        if "202" in responses:
            operation.setdefault("parameters", []).append(header)
            for status, description in refusals.items():
                responses.setdefault(status, responses.get("400", {}) | {"description": description})
    return result
