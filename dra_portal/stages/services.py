from collections.abc import Mapping
from typing import Any

from django.core.exceptions import ValidationError

import allocator
from dra_portal.accounts.models import User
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
    try:
        policies.change_settings(user, cluster, kept)
    except allocator.InputError as error:  # someone else has changed another meanwhile
        raise configuration.refusal(error.errors) from None
