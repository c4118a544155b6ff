import re
from pathlib import Path
from xml.etree import ElementTree

import pytest

import allocator
from allocator.output.drawing.svg import PAINTS
from tests.engine.builders import GPU, NIC, ROOT, claim, consuming, device, load, match, node, pool, request
from tests.engine.inspection import machines

SLOTS = {f"slot-{n}": 1 for n in range(32)}
NODES = {
    "dynamic MIG": machines.dynamic_mig(),
    "static MIG": machines.static_mig(),
    "single CPUs": machines.single_cpus(),
    "mixed": machines.mixed() + machines.network_pool(40),
    "more slices than fit": [
        node("n"),
        *pool("n", GPU, [device(name, consuming("card", {name: 1})) for name in SLOTS], {"card": SLOTS}),
    ],
    "no devices": [node("n")],
}


def rectangles(element, x=0.0, y=0.0, owner=None):
    """Each rectangle in the picture's own coordinates, with the device that it belongs to."""
    dx, dy = map(float, re.findall(r"-?[\d.]+", element.get("transform", "0 0")))
    x, y, owner = x + dx, y + dy, element.get("data-device", owner)
    if element.tag.endswith("rect"):
        left, top, width, height = (float(element.get(key)) for key in ("x", "y", "width", "height"))
        yield owner, x + left, y + top, x + left + width, y + top + height
    for child in element:
        yield from rectangles(child, x, y, owner)


@pytest.mark.parametrize("name", NODES)
def test_every_device_is_drawn_once_inside_the_picture_and_clear_of_the_others(name):
    cluster = load(NODES[name])
    for group_by in [None, *(each["name"] for each in allocator.topology(cluster, "n")["attributes"][:2])]:
        topology = allocator.topology(cluster, "n", group_by)
        root = ElementTree.fromstring(allocator.draw_topology(topology))
        drawn = [each.get("data-device") for each in root.iter() if each.get("data-device")]
        assert sorted(drawn) == sorted(each["id"] for each in topology["devices"])
        every = list(rectangles(root))
        assert all(right <= 950 and bottom <= float(root.get("height")) for *_, right, bottom in every)
        tiles = list({owner: box for owner, *box in reversed(every) if owner}.values())
        for index, a in enumerate(tiles):
            assert not any(a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3] for b in tiles[:index])


@pytest.mark.parametrize("standalone", [False, True])
def test_cluster_text_stays_text_and_nothing_needs_a_lax_policy(standalone):
    text = '"><script>x</script>&\x00\x1b\ufffe'
    topology = allocator.topology(load([node("n"), *pool("n", GPU, [device(text, model=text, root=text)])]), "n")
    svg = allocator.draw_topology(topology, standalone, link=lambda each: f"/devices?a=1&name={each['name']}")
    root = ElementTree.fromstring(svg.encode())
    assert {each.tag.partition("}")[2] for each in root.iter()} == {"svg", "g", "a", "rect", "path", "text", "title"}
    assert not any("style" in each.attrib for each in root.iter())
    link = root.find(".//{*}a")
    assert link.get("href") == '/devices?a=1&name="><script>x</script>&\ufffd\ufffd\ufffd'
    assert link.get("aria-label").endswith("Free")


def test_an_unmet_constraint_is_drawn_in_words():
    objects = [node("n"), *pool("n", GPU, [device("g", root="a")]), *pool("n", NIC, [device("e", root="b")])]
    wanted = claim("c", request("gpu"), request("nic", NIC), constraints=[match(ROOT)])
    answer = allocator.node_answer(load(objects), "n", workload=[wanted])
    words = [each.text for each in ElementTree.fromstring(allocator.draw_topology(answer["topology"])).iter()]
    assert {"too few for nic", "too few for gpu", "nic: 0 free, needs 1", "suits gpu"} <= set(words)


def test_the_stylesheet_has_a_rule_for_every_paint():
    css = (Path(__file__).parents[3] / "static/css/topology.css").read_text()
    assert set(re.findall(r"\.topo-([a-z-]+)", css)) == set(PAINTS) - {"canvas"}


def test_what_is_no_topology_is_refused():
    with pytest.raises(allocator.InputError):
        allocator.draw_topology({"node": "n"})
