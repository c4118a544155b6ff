from typing import Any

from django.core.management.base import CommandError

from dra_portal.accounts.services import reset_password
from dra_portal.common.errors import Conflict
from dra_portal.management.user_command import UserCommand


class Command(UserCommand):
    help = "Gives a user a new random password, prints it, and unlocks their name for sign-in."

    def handle(self, *args: Any, **options: Any) -> str:
        try:
            return reset_password(self.find_user(options["user"]))
        except Conflict as error:
            raise CommandError(error) from None
