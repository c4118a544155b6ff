from django.db import migrations

import dra_portal.common.fields


class Migration(migrations.Migration):
    dependencies = [("snapshots", "0001_initial")]

    operations = [
        migrations.AddField(
            model_name="cluster",
            name="settings",
            field=dra_portal.common.fields.PackedField(
                blank=True, default=dict, editable=False, help_text="The engine's `settings`."
            ),
        )
    ]
