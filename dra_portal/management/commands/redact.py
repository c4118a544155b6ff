from typing import Any

from django.core.management.base import BaseCommand
from django.db import connection, transaction
from django.db.models import F
from msgspec import json

import allocator
from dra_portal.accounts import audit
from dra_portal.bootstrap import prepare_database
from dra_portal.common import storage
from dra_portal.runs.models import Run
from dra_portal.snapshots import parts
from dra_portal.snapshots.models import Part, Snapshot


class Command(BaseCommand):
    help = "Applies today's redaction to the stored snapshots and to the answers that quote them. It cannot be undone."
    requires_system_checks = ()

    def handle(self, *args: Any, **options: Any) -> None:
        prepare_database()
        ids = list(Snapshot.with_copies.values_list("pk", flat=True))
        changed = sum(map(_redact, ids))
        if connection.vendor == "postgresql":  # the old rows stay in its files until the tables are written anew
            with connection.cursor() as cursor:
                cursor.execute(f"VACUUM FULL {Part._meta.db_table}, {Run._meta.db_table}")
        storage.empty_write_ahead_log()
        self.stdout.write(
            f"Redacted {changed:,} of {len(ids):,} snapshots. Earlier backups still hold what was removed."
        )


@transaction.atomic
def _redact(pk: int) -> bool:
    """Says whether anything was removed."""
    snapshot = Snapshot.with_copies.filter(pk=pk).select_related("cluster").first()
    if snapshot is None:
        return False
    changed = False
    for part in snapshot.parts.defer("data"):
        old = json.decode(parts.read(pk, part.name))
        if part.name == Part.OBJECTS:
            new = old | {"items": allocator.read_snapshot(old["items"], snapshot.cluster.kept_annotations).objects}
        else:
            new = allocator.redact_answers(old)
        if new != old:
            parts.rewrite(part, json.encode(new))
            changed = True
    for run, report in Run.objects.filter(snapshot=pk).values_list("pk", "report").iterator(chunk_size=1):
        if (new := allocator.redact_answers(report)) != report:
            changed |= bool(Run.objects.filter(pk=run).update(report=new))
    if changed:
        Snapshot.with_copies.filter(pk=pk).update(redactions=F("redactions") + 1)
        audit.record(None, "snapshot.redacted", f"snapshot {pk}", snapshot.cluster.name)
    return changed
