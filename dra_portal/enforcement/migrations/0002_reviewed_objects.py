import django.db.models.deletion
from django.db import migrations, models

import dra_portal.common.fields


class Migration(migrations.Migration):
    dependencies = [("enforcement", "0001_initial"), ("snapshots", "0006_redaction_and_provisional_clusters")]

    operations = [
        migrations.AlterField(
            model_name="webhook",
            name="on_unknown",
            field=models.CharField(
                choices=[
                    ("deny", "Deny the pod, with a message that says to retry"),
                    ("skip", "Skip the policy, with a warning"),
                ],
                default="deny",
                max_length=4,
            ),
        ),
        migrations.CreateModel(
            name="ReviewedObject",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("key", models.CharField(max_length=400)),
                ("at", models.DateTimeField()),
                ("document", dra_portal.common.fields.PackedField()),
                (
                    "cluster",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="snapshots.cluster",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(fields=["cluster", "key"], name="reviewed_by_key"),
                    models.Index(fields=["cluster", "at"], name="reviewed_by_time"),
                ]
            },
        ),
    ]
