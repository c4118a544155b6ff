from datetime import datetime
from typing import Any

import msgspec
from django.db import migrations, models

import dra_portal.snapshots.models
from dra_portal.common.fields import unpack_text


def recorded_time(part: Any) -> datetime | None:
    """The `collectedAt` of the record that `dra-portal collect` puts in a dump, if it is there and is a time."""
    for each in msgspec.json.decode(unpack_text(part.data))["items"]:
        try:
            if each["kind"] == "ConfigMap" and each["metadata"]["name"] == "dra-portal-collection":
                time = datetime.fromisoformat(each["data"]["collectedAt"])
                return time if time.tzinfo else None
        except (KeyError, TypeError, ValueError):
            continue
    return None


def fill_times(apps: Any, schema_editor: Any) -> None:
    Snapshot, Part = apps.get_model("snapshots", "Snapshot"), apps.get_model("snapshots", "Part")
    rows = Snapshot.objects.values_list("pk", "identity", "created_at", "last_seen_at")
    for pk, identity, created_at, last_seen_at in list(rows):
        # A copy that was diagnosed again has no identity, and the `created_at` of its original.
        same_dump = Snapshot.objects.filter(created_at=created_at).exclude(identity="")
        part = Part.objects.filter(snapshot=pk, name="objects").first() if identity or same_dump.exists() else None
        recorded = part and recorded_time(part)
        collected_at = min(recorded, created_at) if recorded else None
        observed_at = (last_seen_at or collected_at or created_at).replace(microsecond=0)
        Snapshot.objects.filter(pk=pk).update(collected_at=collected_at, observed_at=observed_at)


class Migration(migrations.Migration):
    dependencies = [("snapshots", "0004_terms")]

    operations = [
        migrations.AddField(
            "snapshot",
            "collected_at",
            models.DateTimeField(null=True, help_text="From the dump, if it says; never after its upload."),
        ),
        migrations.AddField(
            "snapshot",
            "observed_at",
            models.DateTimeField(
                default=dra_portal.snapshots.models.this_second,
                help_text="When the cluster was last known to be like this: seen, collected or uploaded.",
            ),
        ),
        migrations.AlterModelOptions("snapshot", {"ordering": ("-observed_at", "-id")}),
        migrations.AddIndex(
            "snapshot", models.Index(fields=["cluster", "-observed_at", "-id"], name="latest_snapshots")
        ),
        migrations.RunPython(fill_times, migrations.RunPython.noop),
    ]
