from pathlib import Path

import pytest

from allocator.cel import Dialect, compile_constraint
from tests.engine.cel.support import LISTS, expand, selector

SERVER = Dialect(minor=34, consumable_capacity=False)


def test_the_estimate_agrees_with_the_api_server():
    lines = Path(__file__).with_name("costs.txt").read_text().splitlines()[1:]
    recorded = {text: answer for answer, text in (line.split(maxsplit=1) for line in lines)}
    assert {text: "refused" if selector(text, SERVER).overrun else "accepted" for text in recorded} == recorded


def test_bounded_work_is_refused_from_the_same_size_as_by_the_api_server():
    text = 'device.attributes.all(d, device.attributes[d].exists(k, k.matches("%s")))'
    assert selector(text % ("a" * 968)).overrun is None
    assert "steps, and the limit is 1,000,000" in selector(text % ("a" * 972)).overrun.cause


def test_loops_that_the_api_server_accepts_are_not_runaway():
    inner = "device.attributes.exists(d, device.attributes[d].exists(k, s in dyn(@A.tags)))"
    assert selector(f'device.driver.split(",", 2).exists(s, {inner})').overrun is None


@pytest.mark.parametrize(
    ("text", "cause", "rewrite"),
    [
        ('@A.?m.orValue("").contains("H")', '`@A.?m.orValue("")`', 'has(@A.m) && @A.m.contains("H")'),
        ('!@A.?m.orValue("").contains("H")', '`@A.?m.orValue("")`', '!(has(@A.m) && @A.m.contains("H"))'),
        ('@A.?m.orValue("H").contains("H")', '`@A.?m.orValue("H")`', '(has(@A.m) ? @A.m : "H").contains("H")'),
        ('isIP(@A[?"a-b"].orValue(""))', '`@A[?"a-b"].orValue("")`', '"a-b" in @A && isIP(@A["a-b"])'),
        ("isIP(@A.?a.value()) || isIP(@A.?b.value())", "`@A.?a.value()`", "isIP(@A.a) || isIP(@A.b)"),
        ('@C.memory != quantity("1")', "`@C.memory`", '@C.memory.compareTo(quantity("1")) != 0'),
        ('@A.csv.split(",").exists(s, s.contains("a"))', '`s`, an item of `@A.csv.split(",")`', None),
        ('@A.tags.exists(s, s.matches("a"))', "`s`, an item of `@A.tags`", None),
        ('["a"].indexOf(@A.m) == 0', 'the items in `["a"].indexOf(@A.m)`', None),
        ('isIP(@A.?a.value()) && isIP(@A.b.split(",")[0])', "`@A.?a.value()`", None),
    ],
)
def test_an_overrun_names_its_cause_and_a_rewrite(text, cause, rewrite):
    overrun = selector(text).overrun
    assert overrun.cause == f"it cannot bound the size of {expand(cause)}"
    assert overrun.rewrite == (rewrite and expand(rewrite))


def test_sizes_that_keep_squaring_do_not_overflow():
    assert "the limit is" in selector("dyn(device.driver)" + ".sort()" * 12 + ".size() == 1").overrun.cause


def test_constraints_get_no_estimate():
    assert compile_constraint("devices.all(d, d.driver.contains('a'))", LISTS).overrun is None
