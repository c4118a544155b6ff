"""One device, and a short way to try an expression on it."""

from allocator.cel import CompileError, Dialect, EvalError, compile_selector, make_device
from allocator.values import Quantity, Semver

DRIVER = "gpu.example.com"
LISTS = Dialect(list_attributes=True)
ATTRIBUTES = {
    (DRIVER, "model"): "NVIDIA H100 80GB HBM3",
    (DRIVER, "type"): "gpu",
    (DRIVER, "index"): 3,
    (DRIVER, "ecc"): True,
    (DRIVER, "cc"): Semver.parse("9.0.0"),
    (DRIVER, "numas"): (0, 1),
    ("resource.kubernetes.io", "pcieRoot"): "pci0000:00",
}
CAPACITY = {(DRIVER, "memory"): Quantity.parse("80Gi")}
DEVICE = make_device(DRIVER, ATTRIBUTES, CAPACITY, False)


def expand(text):
    """`@A` and `@C` stand for the attributes and capacities in the driver's domain."""
    return text.replace("@A", f'device.attributes["{DRIVER}"]').replace("@C", f'device.capacity["{DRIVER}"]')


def selector(text, dialect=LISTS):
    return compile_selector(expand(text), dialect)


def result(program, value=DEVICE):
    try:
        return program.evaluate(value)
    except EvalError:
        return "error"


def outcome(text, device=DEVICE, dialect=LISTS):
    """True, False, "error" or "invalid"."""
    try:
        return result(selector(text, dialect), device)
    except CompileError:
        return "invalid"
