"""A web process and real workers with a short lease, and the harm that can be done to them."""

import contextlib
import os
import shutil
import signal

import redis

from benchmarks.portal import POSTGRES, eventually
from tests.portal import samples
from tests.portal.server import Portal, children, contents, descendants

LEASE = 3
SLOTS = 2  # of each worker, for each queue
DUMP = samples.dump(samples.cluster())
CLAIM = samples.text(samples.claim())


def slow_dump(searches):
    """Its import spends the whole budget on each of so many stuck claims."""
    claims = [samples.claim(f"slow-{index}", 12) for index in range(searches)]
    for index, claim in enumerate(claims):
        expression = f"devices.map(d, d.attributes['gpu.example.com'].index).sum() == {1000 + index}"
        claim["spec"]["devices"]["constraints"] = [{"matchExpression": expression}]
    return samples.dump(samples.cluster(1, *claims, gpus=32))


def signal_all(pids, number=signal.SIGKILL):
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)


class Rig(Portal):
    @classmethod
    @contextlib.contextmanager
    def started(cls, folder, **options):
        rig = cls(folder, migrated=True, **options)
        rig.env |= {"DRA_PORTAL_LEASE_SECONDS": str(LEASE), "DRA_PORTAL_SEARCH_SECONDS": "1"}
        rig.size, rig.workers = 2 if rig.setup == POSTGRES else 1, []
        with rig.serving("--no-worker"), contextlib.ExitStack() as rig.exits:
            rig.exits.callback(rig.kill_workers)
            rig.fill_up()
            rig.imported("prod", DUMP)
            yield rig

    def start_worker(self, *options):
        self.workers.append(self.exits.enter_context(self.running("worker", *options)))

    def fill_up(self):
        self.workers = [each for each in self.workers if each.poll() is None]
        for _ in range(self.size - len(self.workers)):
            self.start_worker()

    def level(self, depth):
        """The workers' processes: 1 is Celery's main process for a queue, and 2 runs the jobs."""
        tree, pids = children(), [worker.pid for worker in self.workers if worker.poll() is None]
        for _ in range(depth):
            pids = [child for pid in pids for child in tree[pid]]
        return pids

    def kill_workers(self):
        while self.workers:
            worker = self.workers.pop()
            signal_all([worker.pid, *descendants(worker.pid)])
            worker.wait()

    def submit(self, path="runs", body=CLAIM, cluster="prod"):
        return self.api("POST", f"{path}/?cluster={cluster}", body).expecting(202).headers["Location"]

    def start_import(self, searches=2):
        url = self.submit("snapshots", slow_dump(searches), "slow")
        eventually(lambda: self.state(url) == "running")
        return url

    def fill_long_slots(self):
        return [self.start_import(500) for _ in range(SLOTS * self.size)]

    def cancel(self, urls):
        for url in urls:
            self.api("POST", f"{url}cancel/").expecting(200)

    def state(self, url):
        return self.api("GET", url).json["state"]

    def outcome(self, url):
        """The state that a job ends in, and how often it was started."""
        finished, table = self.finished(url), "runs_run" if "/runs/" in url else "snapshots_snapshot"
        query = f"SELECT attempt FROM jobs_job j JOIN {table} t ON t.job_id = j.id WHERE t.id = {finished['id']}"
        return finished["state"], self.sql(query)[0][0]

    def messages(self, queue):
        if self.setup != POSTGRES:
            return list(filter(None, map(contents, (self.home / "broker" / queue).glob("*.msg"))))
        with redis.Redis.from_url(self.redis.url) as client:
            return client.lrange(queue, 0, -1)

    def repeat_messages(self):
        for queue in ("quick", "long"):
            for index, message in enumerate(self.messages(queue)):
                if self.setup == POSTGRES:
                    with redis.Redis.from_url(self.redis.url) as client:
                        client.rpush(queue, message)
                else:
                    (self.home / "copy").write_bytes(message)
                    (self.home / "copy").rename(self.home / "broker" / queue / f"0_{index}.msg")

    @contextlib.contextmanager
    def broker_down(self):
        """It comes back empty."""
        folder = self.home / "broker"
        if self.setup == POSTGRES:
            self.redis.stop()
        else:
            while not folder.is_file():  # a sender may make the folder again in between
                shutil.rmtree(folder, ignore_errors=True)
                folder.touch()
        try:
            yield
        finally:
            self.redis.start() if self.setup == POSTGRES else folder.unlink()
