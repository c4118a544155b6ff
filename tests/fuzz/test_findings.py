"""Inputs on which a fuzzer once failed."""

import pytest

from tests.fuzz import targets


@pytest.mark.parametrize("data", [b"a:\n n: []\n.b:\n n: [n\n- ]\n", b"a: [n\n- ]\nb: 1\n"])
def test_a_dash_at_the_margin_inside_brackets_is_no_item(data):
    targets.blocks(data)
