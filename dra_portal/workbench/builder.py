"""The claim builder's form. It always ends with an empty request, and each request with an empty condition."""

from collections.abc import Mapping
from typing import Any

from dra_portal.workbench.examples import likeliest_first
from dra_portal.workbench.manifests import Data

KINDS = ("ResourceClaim", "ResourceClaimTemplate")
CONSTRAINTS = {"matchAttribute": "All devices share", "distinctAttribute": "All devices differ in"}
MAX_ROWS = 8
JOINED = "derived/shared"
"""The derived attribute under which requests compare attributes of different names."""


class Builder:
    """The fields as they were sent, less those that the chosen classes do not have."""

    def __init__(self, classes: list[Data], sent: Mapping[str, Any], can_derive: bool) -> None:
        self._can_derive = can_derive
        self._classes = {each["name"]: each for each in classes}
        self._sent = sent or {"r0-class": next((each["name"] for each in likeliest_first(classes)), "")}
        prefixes = (f"r{number}" for number in range(MAX_ROWS))
        chosen = [each for each in prefixes if self._sent.get(f"{each}-class") in self._classes]
        self._requests = [self._request(each, f"r{number}") for number, each in enumerate(chosen)]
        attributes = [{term["name"] for term in self._classes[each["class"]]["attributes"]} for each in self._requests]
        self._shared = sorted(set.intersection(*attributes)) if attributes else []
        self._constraints = {kind: sent[kind] for kind in CONSTRAINTS if sent.get(kind) in self._shared}
        self._cleared = [sent[kind] for kind in CONSTRAINTS if sent.get(kind) and kind not in self._constraints]

    def _request(self, sent: str, prefix: str) -> Data:
        device_class = self._classes[self._sent[f"{sent}-class"]]
        terms = {each["name"]: each for each in (*device_class["capacities"], *device_class["attributes"])}
        conditions: list[Data] = []
        for old in (f"{sent}-c{number}" for number in range(MAX_ROWS)):
            if term := terms.get(self._sent.get(f"{old}-attribute")):
                conditions.append(self._condition(old, term) | {"prefix": f"{prefix}-c{len(conditions)}"})
        shares = [each["name"] for each in device_class["capacities"] if each["shareable"]]
        attributes = sorted(each["name"] for each in device_class["attributes"]) if self._can_derive else []
        return {
            "prefix": prefix,
            "class": device_class["name"],
            "count": self._sent.get(f"{sent}-count", "1"),
            "terms": sorted(terms),
            "attributes": attributes,
            "joined": self._sent.get(f"{sent}-joined") if self._sent.get(f"{sent}-joined") in attributes else None,
            "conditions": [*conditions, {"prefix": f"{prefix}-c{len(conditions)}"}][:MAX_ROWS],
            "amounts": [
                {"name": name, "field": f"{prefix}-amount-{name}", "value": self._sent.get(f"{sent}-amount-{name}", "")}
                for name in shares
            ],
        }

    def _condition(self, sent: str, term: Data) -> Data:
        """A newly chosen attribute starts with its commonest value."""
        known = [str(each["value"]).lower() if term["type"] == "bool" else each["value"] for each in term["values"]]
        operator, kept = self._sent.get(f"{sent}-operator"), self._sent.get(f"{sent}-was") == term["name"]
        return {
            "attribute": term["name"],
            "operators": term["operators"],
            "operator": operator if operator in term["operators"] else term["operators"][0],
            "value": self._sent.get(f"{sent}-value", "") if kept else next(iter(known), ""),
            "known": known,
        }

    def form(self) -> Data:
        """For `build_claim`."""
        requests = [
            {
                "class": row["class"],
                "count": row["count"],
                "conditions": [
                    {key: each[key] for key in ("attribute", "operator", "value")}
                    for each in row["conditions"]
                    if "attribute" in each
                ],
                "capacity": {each["name"]: each["value"] for each in row["amounts"] if each["value"].strip()},
                "derived": [{"name": JOINED, "attribute": row["joined"]}] if row["joined"] else [],
            }
            for row in self._requests
        ]
        constraints: list[Data] = [{"kind": kind, "attribute": name} for kind, name in self._constraints.items()]
        if joined := [f"request-{number}" for number, row in enumerate(self._requests, 1) if row["joined"]]:
            constraints.append({"attribute": JOINED, "requests": joined})
        defaults = {"kind": KINDS[0], "name": "example", "namespace": "default"}
        return {key: self._sent.get(key, value) for key, value in defaults.items()} | {
            "requests": requests,
            "constraints": constraints,
        }

    def context(self) -> Data:
        return {
            "form": self.form(),
            "kinds": KINDS,
            "classes": list(self._classes),
            "requests": [*self._requests, {"prefix": f"r{len(self._requests)}"}][:MAX_ROWS],
            "shared": self._shared,
            "cleared": self._cleared,
            "constraints": [(kind, label, self._constraints.get(kind)) for kind, label in CONSTRAINTS.items()],
        }
