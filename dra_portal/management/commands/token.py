from argparse import ArgumentParser
from typing import Any

from dra_portal.accounts.services import create_token
from dra_portal.management.user_command import UserCommand


class Command(UserCommand):
    help = "Prints a new API token for a user."

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("--name", default="command line", help="what the token is for")
        parser.add_argument("--read-only", action="store_true", help="allow only GET requests")

    def handle(self, *args: Any, **options: Any) -> str:
        return create_token(self.find_user(options["user"]), options["name"][:100], options["read_only"])[1]
