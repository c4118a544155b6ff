from django.db import migrations, models

import dra_portal.common.fields


class Migration(migrations.Migration):
    dependencies = [("snapshots", "0005_collection_time")]

    operations = [
        migrations.AddField(
            model_name="cluster",
            name="kept_annotations",
            field=dra_portal.common.fields.PackedField(
                blank=True, default=list, help_text="Further keys whose values redaction keeps."
            ),
        ),
        migrations.AddField(
            model_name="cluster",
            name="provisional",
            field=models.BooleanField(default=False, help_text="An upload made it, and no import has succeeded yet."),
        ),
        migrations.AddField(
            model_name="snapshot",
            name="redactions",
            field=models.PositiveIntegerField(default=0, help_text="How often `dra-portal redact` has changed it."),
        ),
    ]
