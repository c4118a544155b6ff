from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("accounts", "0001_initial")]

    operations = [
        migrations.CreateModel(
            name="AuditEntry",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("at", models.DateTimeField(auto_now_add=True)),
                ("actor", models.CharField(blank=True, max_length=150)),
                ("action", models.CharField(max_length=50)),
                ("subject", models.CharField(max_length=300)),
                ("cluster", models.CharField(blank=True, max_length=100)),
                ("detail", models.TextField(blank=True)),
            ],
            options={"ordering": ("-id",)},
        )
    ]
