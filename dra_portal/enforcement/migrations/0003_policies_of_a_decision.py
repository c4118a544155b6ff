"""A decision names all of its policies. In stored ones, each warning and audit record starts with its policy."""

from typing import Any

from django.db import migrations, models


def name_policies(apps: Any, editor: Any) -> None:
    decisions = apps.get_model("enforcement", "Decision").objects.using(editor.connection.alias)
    for row in decisions.iterator():
        names = {each.partition(": ")[0] for each in (*row.details["warnings"], *row.details["audit"])}
        names |= {row.policy, *(each["policy"] for each in row.details["filled"])}
        decisions.filter(pk=row.pk).update(policies="\n".join(sorted(names - {""})))


class Migration(migrations.Migration):
    dependencies = (("enforcement", "0002_reviewed_objects"),)
    operations = (
        migrations.AddField(
            "decision",
            "policies",
            models.TextField(default="", help_text="All that decided, filled in, warned or recorded: one a line."),
        ),
        migrations.RunPython(name_policies, migrations.RunPython.noop),
    )
