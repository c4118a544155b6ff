from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("teams", "0001_initial"), migrations.swappable_dependency(settings.AUTH_USER_MODEL)]

    operations = [
        migrations.AddField(model_name="team", name="groups", field=models.JSONField(blank=True, default=list)),
        migrations.AddField(
            model_name="team",
            name="group_members",
            field=models.ManyToManyField(blank=True, related_name="group_teams", to=settings.AUTH_USER_MODEL),
        ),
    ]
