import django.db.models.deletion
from django.db import migrations, models

import dra_portal.common.fields


class Migration(migrations.Migration):
    initial = True

    dependencies = [("jobs", "0001_initial"), ("snapshots", "0001_initial")]

    operations = [
        migrations.CreateModel(
            name="Run",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "manifests",
                    models.TextField(
                        blank=True, help_text="As typed, with Secrets blanked. For its author and admins."
                    ),
                ),
                (
                    "overrides",
                    dra_portal.common.fields.PackedField(
                        default=dict, help_text="`kubernetes` and `feature_gates`, where the author set them."
                    ),
                ),
                (
                    "options",
                    dra_portal.common.fields.PackedField(
                        default=dict, help_text="Keyword arguments of `allocator.simulate`."
                    ),
                ),
                (
                    "origin",
                    dra_portal.common.fields.PackedField(
                        help_text="The fix that this run tries, and the answer that offered it.", null=True
                    ),
                ),
                ("report", dra_portal.common.fields.PackedField(null=True)),
                ("verdict", models.CharField(blank=True, max_length=20)),
                (
                    "title",
                    models.CharField(blank=True, help_text="What the report is about, for lists.", max_length=300),
                ),
                ("job", models.OneToOneField(on_delete=django.db.models.deletion.PROTECT, to="jobs.job")),
                (
                    "snapshot",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="runs", to="snapshots.snapshot"
                    ),
                ),
            ],
            options={"ordering": ("-id",)},
        )
    ]
