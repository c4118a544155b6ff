import django_filters
from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers, viewsets
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.routers import BaseRouter

from dra_portal.accounts import services
from dra_portal.accounts.models import Token, User
from dra_portal.accounts.services import signed_in
from dra_portal.common.serializers import StrictSerializer, validated


class TokenSerializer(StrictSerializer, serializers.ModelSerializer):
    user = serializers.CharField(source="user.username", read_only=True)
    name = serializers.CharField(max_length=100, default="API")
    readOnly = serializers.BooleanField(source="read_only", default=False)
    createdAt = serializers.DateTimeField(source="created_at", read_only=True)
    lastUsedAt = serializers.DateTimeField(source="last_used_at", read_only=True, allow_null=True)

    class Meta:
        model = Token
        fields = ("id", "user", "name", "prefix", "readOnly", "createdAt", "lastUsedAt")
        read_only_fields = ("prefix",)


class NewTokenSerializer(TokenSerializer):
    token = serializers.CharField(read_only=True, help_text="The secret. It is shown only here.")

    class Meta(TokenSerializer.Meta):
        fields = (*TokenSerializer.Meta.fields, "token")  # type: ignore[assignment]


class TokenFilter(django_filters.FilterSet):
    user = django_filters.CharFilter("user__username")
    name = django_filters.CharFilter()


class TokenViewSet(mixins.DestroyModelMixin, viewsets.ReadOnlyModelViewSet):
    """Your API tokens. Admins see, and can revoke, everyone's."""

    queryset = Token.objects.none()
    serializer_class = TokenSerializer
    filterset_class = TokenFilter

    def get_queryset(self) -> QuerySet[Token]:
        return services.visible_tokens(signed_in(self.request))

    @extend_schema(responses={201: NewTokenSerializer})
    def create(self, request: Request) -> Response:
        token, secret = services.create_token(signed_in(request), **validated(TokenSerializer, request.data))
        return Response({**TokenSerializer(token).data, "token": secret}, 201)


class UserSerializer(StrictSerializer, serializers.ModelSerializer):
    active = serializers.BooleanField(source="is_active", required=False)
    clusters = serializers.ListField(source="clusters.all", child=serializers.CharField(), read_only=True)
    lastSignInAt = serializers.DateTimeField(source="last_login", read_only=True, allow_null=True)

    class Meta:
        model = User
        fields = ("id", "username", "role", "active", "clusters", "lastSignInAt")


class NewUserSerializer(UserSerializer):
    password = serializers.CharField(read_only=True, help_text="A random password. It is shown only here.")

    class Meta(UserSerializer.Meta):
        fields = (*UserSerializer.Meta.fields, "password")  # type: ignore[assignment]


class UserViewSet(viewsets.ReadOnlyModelViewSet):
    """Users and their roles, for admins. Access to a cluster is granted through its `members`."""

    queryset = User.objects.none()
    serializer_class = UserSerializer
    filterset_fields = ("username", "role")

    def get_queryset(self) -> QuerySet[User]:
        return services.managed_users(signed_in(self.request))

    @extend_schema(responses={201: NewUserSerializer})
    def create(self, request: Request) -> Response:
        signed_in(request).require_admin()  # before validation, which would tell which names are taken
        user = services.save_user(signed_in(request), User(), **validated(UserSerializer, request.data))
        return Response({**UserSerializer(user).data, "password": services.reset_password(user)}, 201)

    def partial_update(self, request: Request, pk: str) -> Response:
        user = self.get_object()
        fields = validated(UserSerializer, request.data, instance=user, partial=True)
        return Response(UserSerializer(services.save_user(signed_in(request), user, **fields)).data)


def register(router: BaseRouter) -> None:
    router.register("tokens", TokenViewSet, "token")
    router.register("users", UserViewSet, "user")
