"""Inputs on which a fuzzer once failed."""

import pytest

from tests.fuzz import targets


@pytest.mark.parametrize("data", [b"a:\n n: []\n.b:\n n: [n\n- ]\n", b"a: [n\n- ]\nb: 1\n"])
def test_a_dash_at_the_margin_inside_brackets_is_no_item(data):
    targets.blocks(data)


def test_a_key_is_not_confused_with_the_stand_in_for_another():
    targets.blocks(b'"_": [j,\n  k]\nl::\n')
