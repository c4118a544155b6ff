"""What a health check gives back."""

from typing import NamedTuple

ABSENT_KIND = {
    "SliceForUnknownNode": "Node",
    "NodeWithoutSlices": "ResourceSlice",
    "DeviceNotPublished": "ResourceSlice",
    "ClaimUnused": "Pod",
    "TemplateMissing": "ResourceClaimTemplate",
    "DevicesMissing": "ResourceSlice",
    "TemplateCannotFit": "ResourceSlice",
    "ClassMissing": "DeviceClass",
    "ClassWithoutQuota": "ClusterQueue",
}
"""The findings which say that an object is absent. They mean nothing if the collector did not get its kind."""


class Occurrence(NamedTuple):
    """One case. Those with the same code and `group` are reported together."""

    code: str
    group: str
    objects: tuple[str, ...]
    message: str
