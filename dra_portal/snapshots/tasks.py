from dra_portal.jobs.execution import job_kind
from dra_portal.snapshots import importing, services

job_kind(services.IMPORT)(importing.import_snapshot)
