import django.db.models.deletion
from django.db import migrations, models

import dra_portal.common.fields


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("jobs", "0004_keys_without_answers"),
        ("snapshots", "0006_redaction_and_provisional_clusters"),
    ]

    operations = [
        migrations.CreateModel(
            name="Plan",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("defragmentation", "Defragmentation"),
                            ("capacity", "Capacity"),
                            ("drains", "Drains"),
                            ("upgrade", "Upgrade"),
                        ],
                        max_length=20,
                    ),
                ),
                (
                    "manifests",
                    models.TextField(
                        blank=True, help_text="As typed, with Secrets blanked. For its author and admins."
                    ),
                ),
                (
                    "options",
                    dra_portal.common.fields.PackedField(
                        default=dict, help_text="Keyword arguments of the kind's `allocator.plan_` function."
                    ),
                ),
                ("result", dra_portal.common.fields.PackedField(null=True)),
                ("summary", models.TextField(blank=True, help_text="That of the result, for lists.")),
                (
                    "catalogue_used",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.RESTRICT,
                        related_name="+",
                        to="snapshots.document",
                    ),
                ),
                ("job", models.OneToOneField(on_delete=django.db.models.deletion.PROTECT, to="jobs.job")),
                (
                    "policies_used",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.RESTRICT,
                        related_name="+",
                        to="snapshots.document",
                    ),
                ),
                (
                    "settings_used",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.RESTRICT,
                        related_name="+",
                        to="snapshots.document",
                    ),
                ),
                (
                    "snapshot",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="plans", to="snapshots.snapshot"
                    ),
                ),
            ],
            options={
                "ordering": ("-id",),
            },
        ),
    ]
