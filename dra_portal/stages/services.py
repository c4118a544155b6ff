from collections.abc import Mapping
from typing import Any

from django.core.exceptions import ValidationError

from dra_portal.accounts.models import User
from dra_portal.common.errors import refusals_as_invalid
from dra_portal.policies import services as policies
from dra_portal.snapshots import configuration
from dra_portal.snapshots.models import Cluster

MAX_SETTING_CHARACTERS = 200_000  # they are read with every list of the cluster's snapshots


def change_settings(user: User, cluster: Cluster, values: Mapping[str, Any]) -> None:
    """None puts one back to its default. If any is bad, raises ValidationError by path and changes nothing."""
    user.require_admin()
    if "catalogue" in values:
        raise ValidationError({"settings.catalogue": "A cluster's catalogue is uploaded on its own."})
    kept = configuration.checked_settings(cluster.settings, values)
    if long := [f"settings.{name}" for name, value in kept.items() if len(str(value)) > MAX_SETTING_CHARACTERS]:
        raise ValidationError(dict.fromkeys(long, f"It is longer than {MAX_SETTING_CHARACTERS:,} characters."))
    with refusals_as_invalid(configuration.by_setting):  # someone else may have changed another meanwhile
        policies.change_settings(user, cluster, kept)
