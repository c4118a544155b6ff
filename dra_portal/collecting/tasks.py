"""The jobs that collect a cluster and apply retention."""

import allocator
from dra_portal.celery import app
from dra_portal.collecting import beat, retention, services, sources
from dra_portal.collecting.models import Collection
from dra_portal.collector.credentials import connect
from dra_portal.collector.dump import Dump, collect
from dra_portal.collector.errors import CollectError
from dra_portal.collector.server import Server
from dra_portal.common.errors import problem
from dra_portal.jobs.execution import Lease, job_kind
from dra_portal.jobs.models import State
from dra_portal.snapshots import services as dedup
from dra_portal.snapshots.services import stage


def run_collection(lease: Lease) -> None:
    collection = Collection.objects.select_related("cluster").get(job=lease.job_id)
    try:
        source = sources.load().get(collection.cluster.name)
        if source is None:
            raise CollectError(f"This worker's DRA_PORTAL_CLUSTERS_FILE does not list {collection.cluster.name}.")
        lease.step("Connecting")
        with connect(source.kubeconfig, source.context, source.in_cluster) as transport:
            server = Server(transport, source.page_size)
            dump = collect(server, source.kueue_namespace, collection.cluster.kept_annotations, lease.step)
    except CollectError as error:
        lease.end(State.FAILED, problem(str(error)))
    else:
        _store(lease, collection, source, dump)


def _store(lease: Lease, collection: Collection, source: sources.Source, dump: Dump) -> None:
    lease.step("Saving")
    cluster, chosen, digest = collection.cluster, source.overrides, dump.fingerprint
    # Packed beforehand, though it may not be needed: on SQLite every writer waits while the transaction lasts.
    files = [allocator.NamedBytes("collection.json.gz", b"".join(dump.gzip_chunks(1)))]
    with lease.finishing():
        same = dedup.seen_again(cluster, chosen, digest)
        collection.snapshot = same or stage(None, cluster, files, chosen, dedup.identity(cluster, chosen, digest))
        collection.unchanged, collection.absent, collection.gaps = same is not None, dump.absent, dump.gaps()
        collection.save()


job_kind(services.COLLECT)(run_collection)


@app.task(name=beat.RETAIN)
def retain() -> None:
    retention.apply()
