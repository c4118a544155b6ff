from typing import Any

from dra_portal.accounts.services import reset_password
from dra_portal.management.user_command import UserCommand


class Command(UserCommand):
    help = "Gives a user a new random password, and prints it."

    def handle(self, *args: Any, **options: Any) -> str:
        return reset_password(self.find_user(options["user"]))
