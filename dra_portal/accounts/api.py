from typing import Any

import django_filters
from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers, viewsets
from rest_framework.request import Request
from rest_framework.response import Response

from dra_portal.accounts import audit, services, tokens
from dra_portal.accounts.models import AuditEntry, Scope, Token, User
from dra_portal.accounts.services import signed_in
from dra_portal.common.edits import IF_MATCH, VersionedViewSet
from dra_portal.common.query import MomentFilter
from dra_portal.common.serializers import StrictSerializer, validated


class TokenSerializer(StrictSerializer, serializers.ModelSerializer):
    user = serializers.CharField(source="user.username", read_only=True)
    name = serializers.CharField(max_length=100, default="API")
    scope = serializers.ChoiceField(Scope.choices, required=False, help_text="`full` unless `readOnly` is set.")
    readOnly = serializers.BooleanField(source="read_only", default=False, help_text="The same as the scope `read`.")
    cluster = serializers.CharField(
        max_length=100, required=False, allow_null=True, help_text="The only one it reaches."
    )
    days = serializers.IntegerField(
        min_value=1,
        max_value=tokens.MAX_DAYS,
        required=False,
        write_only=True,
        help_text="Until it expires. By default it expires when the token that makes it does.",
    )
    expiresAt = serializers.DateTimeField(source="expires_at", read_only=True, allow_null=True)
    createdAt = serializers.DateTimeField(source="created_at", read_only=True)
    lastUsedAt = serializers.DateTimeField(source="last_used_at", read_only=True, allow_null=True)

    class Meta:
        model = Token
        fields = (
            *("id", "user", "name", "prefix", "scope", "readOnly", "cluster", "days"),
            *("expiresAt", "createdAt", "lastUsedAt"),
        )
        read_only_fields = ("prefix",)

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if "expiresAt" in self.initial_data:  # ignoring it would make a token that lasts for ever
            raise serializers.ValidationError({"expiresAt": "Give `days` instead."})
        return attrs


class NewTokenSerializer(TokenSerializer):
    token = serializers.CharField(read_only=True, help_text="The secret. It is shown only here.")

    class Meta(TokenSerializer.Meta):
        fields = (*TokenSerializer.Meta.fields, "token")  # type: ignore[assignment]


class TokenFilter(django_filters.FilterSet):
    user = django_filters.CharFilter("user__username")
    name = django_filters.CharFilter()
    scope = django_filters.ChoiceFilter(choices=Scope.choices)
    cluster = django_filters.CharFilter("cluster__name")


class TokenViewSet(mixins.DestroyModelMixin, viewsets.ReadOnlyModelViewSet):
    """Your API tokens. Admins see, and can revoke, everyone's."""

    queryset = Token.objects.none()
    serializer_class = TokenSerializer
    filterset_class = TokenFilter

    def get_queryset(self) -> QuerySet[Token]:
        return tokens.visible_tokens(signed_in(self.request))

    @extend_schema(responses={201: NewTokenSerializer})
    def create(self, request: Request) -> Response:
        token, secret = tokens.create_token(signed_in(request), **validated(TokenSerializer, request.data))
        return Response({**TokenSerializer(token).data, "token": secret}, 201)

    def perform_destroy(self, instance: Token) -> None:
        tokens.revoke_token(signed_in(self.request), instance)


class UserSerializer(StrictSerializer, serializers.ModelSerializer):
    active = serializers.BooleanField(source="is_active", required=False)
    clusters = serializers.ListField(source="clusters.all", child=serializers.CharField(), read_only=True)
    teams = serializers.ListField(source="teams.all", child=serializers.CharField(), read_only=True)
    issuer = serializers.CharField(read_only=True, help_text="Their identity provider. Empty for a local user.")
    lastSignInAt = serializers.DateTimeField(source="last_login", read_only=True, allow_null=True)

    class Meta:
        model = User
        fields = ("id", "username", "role", "active", "clusters", "teams", "issuer", "lastSignInAt")


class NewUserSerializer(UserSerializer):
    password = serializers.CharField(read_only=True, help_text="A random password. It is shown only here.")

    class Meta(UserSerializer.Meta):
        fields = (*UserSerializer.Meta.fields, "password")  # type: ignore[assignment]


class UserViewSet(VersionedViewSet, viewsets.ReadOnlyModelViewSet):
    """Users and their roles, for admins. Access to a cluster is granted through its `members`, or a team."""

    queryset = User.objects.none()
    serializer_class = UserSerializer
    filterset_fields = ("username", "role")

    def get_queryset(self) -> QuerySet[User]:
        return services.managed_users(signed_in(self.request))

    @extend_schema(responses={201: NewUserSerializer})
    def create(self, request: Request) -> Response:
        signed_in(request).require_portal_admin()  # before validation, which would tell which names are taken
        user = services.save_user(signed_in(request), User(), **validated(UserSerializer, request.data))
        password = services.reset_password(user, signed_in(request))
        return Response({**UserSerializer(user).data, "password": password}, 201)

    @extend_schema(parameters=[IF_MATCH])
    def partial_update(self, request: Request, pk: str) -> Response:
        with self.editing() as user:
            fields = validated(UserSerializer, request.data, instance=user, partial=True)
            return self.answer(services.save_user(signed_in(request), user, **fields))


class AuditFilter(django_filters.FilterSet):
    q = django_filters.CharFilter(method="search", help_text="Text in any column.")
    actor = django_filters.CharFilter()
    action = django_filters.CharFilter()
    subject = django_filters.CharFilter()
    cluster = django_filters.CharFilter()
    since = MomentFilter("at", "gte")
    until = MomentFilter("at", "lt")

    def search(self, entries: QuerySet[AuditEntry], field: str, text: str) -> QuerySet[AuditEntry]:
        return audit.search(entries, text)


class AuditEntrySerializer(serializers.ModelSerializer):
    actor = serializers.CharField(help_text="Empty for the portal, its command line, or someone not signed in.")
    token = serializers.CharField(help_text="The name of the token that the actor used, if any.")

    class Meta:
        model = AuditEntry
        fields = ("id", "at", "actor", "token", "action", "subject", "cluster", "detail")


class AuditViewSet(viewsets.ReadOnlyModelViewSet):
    """Who changed what, newest first. For admins."""

    queryset = AuditEntry.objects.none()
    serializer_class = AuditEntrySerializer
    filterset_class = AuditFilter

    def get_queryset(self) -> QuerySet[AuditEntry]:
        return audit.entries(signed_in(self.request))
