from typing import Any

from django.db import migrations


def to_scopes(apps: Any, schema_editor: Any) -> None:
    apps.get_model("accounts", "Token").objects.filter(read_only=True).update(scope="read")


class Migration(migrations.Migration):
    """It has no way back, since that would make narrow tokens full ones."""

    dependencies = [("accounts", "0003_scopes_and_identities")]

    operations = [migrations.RunPython(to_scopes), migrations.RemoveField(model_name="token", name="read_only")]
