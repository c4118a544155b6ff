"""Feature gates as Kubernetes' own flags write them."""


def parse_gates(text: str) -> dict[str, bool]:
    """Reads `A=true,B=false`. Raises ValueError with a message for the user."""
    gates = {}
    for item in filter(None, map(str.strip, text.split(","))):
        name, _, value = (part.strip() for part in item.partition("="))
        if value.lower() not in ("true", "false"):
            raise ValueError(f"Write each gate as NAME=true or NAME=false, not {item!r}.")
        gates[name] = value.lower() == "true"
    return gates
