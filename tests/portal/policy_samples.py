"""Policies for the portal's tests."""

from dra_portal.policies import services
from dra_portal.policies.models import Policy


def text(name="cap", count=2, head=""):
    """Denies pods with at least `count` devices. In `samples.cluster()`, `running` has one and `stuck` three."""
    return (
        f"# about {name}\napiVersion: policy.k8s.io/v1alpha1\nkind: SchedulingPolicy\nmetadata:\n  name: {name}\n"
        f"spec:\n{head}  action: deny\n  rules:\n    devices: {{minCount: {count}}}  # too many\n"
    )


def document(name="cap", **spec):
    header = {"apiVersion": "policy.k8s.io/v1alpha1", "kind": "SchedulingPolicy", "metadata": {"name": name}}
    return header | {"spec": spec or {"action": "deny", "rules": {"devices": {"minCount": 2}}}}


def teams(cast, name="cap", count=2):
    return services.save_policy(cast.editor, cast.cluster, text(name, count), team=cast.team)


def admins(cast, name="wide", **spec):
    return services.save_policy(cast.admin, cast.cluster, document(name, **spec) if spec else text(name, 9))


def changed(cast, policy, count, user=None, **options):
    options = {"team": policy.team, "policy": policy} | options
    return services.save_policy(user or cast.editor, cast.cluster, text(policy.name, count), **options)


def state():
    """Everything that a refused change must leave alone."""
    return list(Policy.objects.values_list("name", "team", "text", "revision", "deleted"))
