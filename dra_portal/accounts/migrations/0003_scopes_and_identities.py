import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("accounts", "0002_audit_log"), ("snapshots", "0001_initial")]

    operations = [
        migrations.AddField(
            model_name="token",
            name="scope",
            field=models.CharField(
                choices=[("full", "Full"), ("read", "Read-only"), ("upload", "Upload only")],
                default="full",
                max_length=10,
            ),
        ),
        migrations.AddField(
            model_name="token",
            name="cluster",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.CASCADE, related_name="tokens", to="snapshots.cluster"
            ),
        ),
        migrations.AddField(model_name="token", name="expires_at", field=models.DateTimeField(null=True)),
        migrations.AddField(model_name="auditentry", name="token", field=models.CharField(blank=True, max_length=100)),
        migrations.AddField(model_name="user", name="issuer", field=models.CharField(blank=True, max_length=500)),
        migrations.AddField(model_name="user", name="subject", field=models.CharField(blank=True, max_length=255)),
        migrations.AddField(
            model_name="user", name="provider_groups", field=models.JSONField(blank=True, default=list)
        ),
        migrations.AddField(model_name="user", name="role_by_hand", field=models.CharField(blank=True, max_length=10)),
        migrations.AddConstraint(
            model_name="user",
            constraint=models.UniqueConstraint(
                condition=models.Q(("issuer", ""), _negated=True),
                fields=("issuer", "subject"),
                name="one_user_of_an_identity",
            ),
        ),
    ]
