from argparse import ArgumentParser
from typing import Any

from django.core.exceptions import ValidationError
from django.core.management.base import CommandError
from django.db import transaction

from dra_portal.accounts.models import Scope, User
from dra_portal.accounts.tokens import create_token
from dra_portal.management.user_command import UserCommand
from dra_portal.snapshots.models import Cluster
from dra_portal.snapshots.services import create_cluster


class Command(UserCommand):
    help = "Prints a new API token for a user."

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("--name", default="command line", help="what the token is for")
        parser.add_argument(
            "--scope",
            choices=Scope.values,
            help="full by default; read only reads, what-if also runs what-ifs, upload only uploads",
        )
        parser.add_argument("--cluster", metavar="NAME", help="the only cluster it reaches; upload creates a new one")
        parser.add_argument("--days", type=int, metavar="N", help="expire after N days; by default it does not expire")
        parser.add_argument("--read-only", action="store_true", help="the same as --scope read")

    def handle(self, *args: Any, **options: Any) -> str:
        user = self.find_user(options["user"])
        limits = {name: options[name] for name in ("read_only", "scope", "cluster", "days")}
        try:
            with transaction.atomic():
                is_new = options["scope"] == Scope.UPLOAD and self.create_if_new(user, options["cluster"])
                secret = create_token(user, options["name"][:100], by_operator=True, **limits)[1]
        except ValidationError as error:
            raise CommandError(" ".join(error.messages)) from None
        if is_new:
            self.stderr.write(f"Created the cluster {options['cluster']}.", str)
        return secret

    def create_if_new(self, user: User, name: str | None) -> bool:
        """A collector needs its token before its first upload."""
        if not name or not user.can_edit or Cluster.objects.filter(name=name).exists():
            return False
        create_cluster(user, name=name)
        return True
