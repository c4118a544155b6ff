from argparse import ArgumentParser

from django.core.management.base import BaseCommand, CommandError

from dra_portal.accounts.models import User
from dra_portal.bootstrap import prepare_database


class UserCommand(BaseCommand):
    requires_system_checks = ()

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("user", metavar="USER")

    def find_user(self, name: str) -> User:
        prepare_database()
        user = User.objects.filter(username=name).first() if name.isascii() else None
        if user is None:
            raise CommandError(f"There is no user {name!r}. An admin can add one on the Users page.")
        if not user.is_active:
            raise CommandError(f"The user {name!r} is deactivated.")
        return user
