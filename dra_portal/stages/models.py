from django.db import models

from dra_portal.common.fields import PackedField
from dra_portal.snapshots.models import Cluster


class Catalogue(models.Model):
    """A cluster's instance types. It outlives the snapshots that it learned from."""

    cluster = models.OneToOneField(Cluster, models.CASCADE, related_name="catalogue")
    uploaded = PackedField(default=list)
    learned = PackedField(default=list)
    merged = models.BinaryField(default=b"", help_text="Both as compressed JSON, so that a what-if decodes neither.")


class NodeClaimCount(models.Model):
    """How many NodeClaims the what-ifs have ever come to."""

    min_values_relaxed = models.BooleanField(unique=True)
    count = models.BigIntegerField(default=0)
