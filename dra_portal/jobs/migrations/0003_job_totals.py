from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("jobs", "0002_heartbeats_and_idempotency_keys")]

    operations = [
        migrations.CreateModel(
            name="JobTotal",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("kind", models.CharField(max_length=30, unique=True)),
                ("count", models.BigIntegerField(default=0)),
                ("seconds", models.FloatField(default=0)),
            ],
        )
    ]
