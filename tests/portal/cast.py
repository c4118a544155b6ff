"""The portal inside the test's process: a fixed cast of users, and jobs that run when the test says so."""

import json

from django.test import Client

import allocator
from dra_portal.accounts.models import User
from dra_portal.accounts.tokens import create_token
from dra_portal.celery import app
from dra_portal.jobs.models import Job
from dra_portal.runs import services as runs
from dra_portal.snapshots import services as snapshots
from dra_portal.teams.models import Team
from tests.portal import samples


def work_off():
    app.loader.import_default_modules()
    for job in Job.objects.filter(state="queued").order_by("pk"):
        app.tasks[job.kind](job.pk)


class Api:
    def __init__(self, user, read_only=False, **limits):
        """`limits` are the token's `scope`, `cluster` and `days`."""
        self.token, secret = create_token(user, "test", read_only, **limits)
        self.client = Client(headers={"Authorization": f"Bearer {secret}"})

    def send(self, method, path, body=b"", content_type="application/json"):
        data = body if isinstance(body, str | bytes) else json.dumps(body)
        return self.client.generic(method, f"/api/v1/{path}", data, content_type)

    def get(self, path):
        return self.send("GET", path)

    def post(self, path, *body):
        return self.send("POST", path, *body)

    def done(self, path, *body):
        """The object that a POST makes, once its job has run."""
        response = self.post(path, *body)
        assert response.status_code == 202, response.content
        work_off()
        return self.client.get(response["Location"]).json()


class Cast:
    """`editor`, `colleague` (another editor) and `viewer` are members of the cluster prod. `outsider` is not.

    `editor` is in `team`, which owns the namespace ml there, and `colleague` in `other_team`, which owns web.
    """

    def __init__(self):
        roles = {"admin": "admin", "editor": "editor", "colleague": "editor", "viewer": "viewer", "outsider": "editor"}
        for name, role in roles.items():
            setattr(self, name, User.objects.create(username=name, role=role, password="!"))
        self.cluster = snapshots.create_cluster(self.admin, [self.editor, self.colleague, self.viewer], name="prod")
        self.team = self._team("ml", self.editor)
        self.other_team = self._team("web", self.colleague)
        self.api = Api(self.editor)

    def _team(self, namespace, member):
        team = Team.objects.create(name=f"{namespace}-team")
        team.members.add(member)
        team.clusters.add(self.cluster)
        team.namespaces.create(cluster=self.cluster, name=namespace)
        return team

    def browser(self, user):
        client = Client()
        client.force_login(user)
        return client

    def queued_snapshot(self, objects=None):
        files = [allocator.NamedBytes("dump.json", samples.dump(objects or samples.cluster()))]
        return snapshots.start_import(self.editor, "prod", files)

    def snapshot(self, objects=None):
        return _finished(self.queued_snapshot(objects))

    def queued_run(self, snapshot, manifests=None, **options):
        return runs.start_run(self.editor, snapshot, manifests or samples.text(samples.claim()), **options)

    def run(self, snapshot, manifests=None, **options):
        return _finished(self.queued_run(snapshot, manifests, **options))


def _finished(subject):
    work_off()
    subject = type(subject).objects.get(pk=subject.pk)
    assert subject.job.state == "succeeded", subject.job.errors
    return subject
