"""Django settings, read from the environment. docs/operations.md lists the variables."""

from dra_portal.settings.access import *
from dra_portal.settings.limits import *
from dra_portal.settings.services import *
from dra_portal.settings.site import *
