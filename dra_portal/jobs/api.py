"""What the REST resources that are backed by a job have in common."""

import math
from typing import Any

import django_filters
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import serializers, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from dra_portal.accounts.services import signed_in
from dra_portal.common.errors import Conflict
from dra_portal.common.schema import report_list
from dra_portal.common.serializers import location
from dra_portal.jobs import idempotency, services
from dra_portal.jobs.models import State

WAIT = OpenApiParameter("wait", float, description="Seconds to wait for the job to finish, 30 at most.")


class ProgressSerializer(serializers.Serializer):
    done = serializers.IntegerField()
    total = serializers.IntegerField(help_text="0 when the size of the step is not known.")
    text = serializers.CharField()


class AcceptedSerializer(serializers.Serializer):
    id = serializers.IntegerField()
    state = serializers.ChoiceField(State.choices, source="job.state")


class JobSerializer(AcceptedSerializer):
    progress = ProgressSerializer(source="job.progress")
    createdBy = serializers.CharField(source="job.created_by.username", allow_null=True)
    createdAt = serializers.DateTimeField(source="job.created_at")
    finishedAt = serializers.DateTimeField(source="job.finished_at", allow_null=True)

    def get_fields(self) -> dict[str, serializers.Field]:
        # Declared as an attribute, this would hide the serializer's own `errors`.
        errors = report_list("Problem", source="job.errors", help_text="Why the job failed.")
        return super().get_fields() | {"errors": errors}


class JobFilter(django_filters.FilterSet):
    state = django_filters.ChoiceFilter("job__state", choices=State.choices)
    createdBy = django_filters.CharFilter("job__created_by__username")


class JobViewSet(viewsets.ReadOnlyModelViewSet):
    """The routes of a model with a `job`."""

    def seconds_to_wait(self) -> float:
        try:
            seconds = float(self.request.query_params.get("wait") or 0)
        except ValueError:
            seconds = math.nan
        if not seconds >= 0:
            raise serializers.ValidationError({"wait": "Give a number of seconds, from 0 to 30."})
        return seconds

    def query_fields(self) -> dict[str, Any]:
        return {name: value for name, value in self.request.query_params.items() if name != "wait"}

    def started(self, subject: Any, seconds: float) -> Response:
        headers = location(self.request, subject.pk)
        if services.wait(subject.job, seconds) and (finished := self.get_queryset().filter(pk=subject.pk).first()):
            return Response(self.get_serializer(finished).data, 201, headers=headers)
        return Response(AcceptedSerializer(subject).data, 202, headers=headers)

    def handle_exception(self, exc: Exception) -> Response:
        """A repeated POST is answered as the first would be now."""
        try:
            job = idempotency.repeated_job() if isinstance(exc, Conflict) else None
        except Conflict as deleted:
            return super().handle_exception(deleted)
        if job and (subject := self.get_queryset().filter(job=job).first()):
            response = self.started(subject, self.seconds_to_wait())
            response[idempotency.REPLAYED] = "true"
            return response
        return super().handle_exception(exc)

    @extend_schema(request=None)
    @action(["post"], detail=True)
    def cancel(self, request: Request, pk: str) -> Response:
        """Cancels the job. Answers 409 if it has succeeded or failed already."""
        subject = self.get_object()
        services.cancel(signed_in(request), subject.job)
        return Response(self.get_serializer(subject).data)
