"""Which parts of the language a Kubernetes version offers."""

from dataclasses import dataclass

from allocator.values.releases import NEWEST, Behaviour

_EXTENDED_LISTS = frozenset({"slice", "flatten", "distinct", "reverse", "sort", "sortBy", "lists.range"})


@dataclass(frozen=True)
class Dialect:
    """Kubernetes 1.`minor` with its gates.

    `stored` compiles as the scheduler does an expression that is in the cluster already: with everything that the
    version can evaluate, and no cost estimate. Otherwise it is checked as the API server checks a new one.
    `admission` is the language of a ValidatingAdmissionPolicy, which knows nothing of devices.
    """

    minor: int = NEWEST
    consumable_capacity: bool = True
    list_attributes: bool = False
    stored: bool = False
    admission: bool = False

    @property
    def has_lists(self) -> bool:
        """Whether attributes can be lists."""
        if self.stored and Behaviour.STORED_SELECTORS_READ_LISTS.is_in(self.minor):
            return True
        return self.list_attributes and Behaviour.LIST_ATTRIBUTES.is_in(self.minor)

    def lacks(self, name: str) -> str | None:
        """What the function or field `name` needs and this dialect does not have."""
        if name == "includes" and self.admission:
            return "a device selector; here, write value in list"
        if name == "includes" and not (self.has_lists or (self.stored and Behaviour.LIST_ATTRIBUTES.is_in(self.minor))):
            return "Kubernetes 1.36 with the DRAListTypeAttributes feature gate; compare a single value with =="
        if name == "allowMultipleAllocations" and not (self.stored or self.consumable_capacity):
            return "the DRAConsumableCapacity feature gate"
        if name in _EXTENDED_LISTS and not (self.stored or Behaviour.LIST_FUNCTIONS.is_in(self.minor)):
            return "Kubernetes 1.35: the API server of 1.34 refuses it in a new expression"
        return None
