"""Quantities and semantic versions."""

import itertools

import pytest

from allocator.values import NANO, Quantity, Semver
from allocator.values.caches import NodeResultCache


@pytest.mark.parametrize(
    ("text", "nanos", "canonical"),
    [
        ("500m", NANO // 2, "500m"),
        ("0.5", NANO // 2, "500m"),
        ("1000", 1000 * NANO, "1k"),
        ("1.5Gi", 1536 * 2**20 * NANO, "1536Mi"),
        ("0.5Ki", 512 * NANO, "512"),
        ("12e6", 12 * 10**6 * NANO, "12e6"),
        ("1E", 10**18 * NANO, "1E"),
        ("1e0003", 1000 * NANO, "1e3"),
        ("0.1n", 1, "1n"),
        ("-0.1n", -1, "-1n"),
        ("100Ei", (2**63 - 1) * NANO, "9223372036854775807"),
        ("Gi", 0, "0"),
        (2, 2 * NANO, "2"),
    ],
)
def test_quantities_are_read_and_written_as_kubernetes_does(text, nanos, canonical):
    quantity = Quantity.parse(text)
    assert (quantity.nanos, str(quantity)) == (nanos, canonical)


@pytest.mark.parametrize("text", ["", "40GB", "1K", "1 Gi", "1e", "1.2.3", "1\n", "Ei", "\u0661", "9" * 5000])
def test_bad_quantities_are_refused(text):
    with pytest.raises(ValueError, match="is not a quantity"):
        Quantity.parse(text)


def test_quantities_compare_by_value():
    assert Quantity.parse("1Ki") == Quantity.parse("1024")
    assert Quantity.parse("80G") < Quantity.parse("80Gi")
    assert [Quantity.parse(text).whole for text in ("1.1", "-1.1", "2")] == [2, -2, 2]


def test_versions_follow_semver_precedence():
    texts = ["1.0.0-2", "1.0.0-10", "1.0.0-alpha", "1.0.0-alpha.1", "1.0.0-alpha.beta", "1.0.0", "1.2.0", "1.10.0"]
    assert all(low < high for low, high in itertools.pairwise(map(Semver.parse, texts)))


def test_build_metadata_is_kept_but_not_compared():
    version = Semver.parse("1.0.0+007")
    assert (version, str(version)) == (Semver.parse("1.0.0"), "1.0.0+007")


@pytest.mark.parametrize("text", ["", "1.2", "v1.2.3", "01.2.3", "1.2.3-01", "1.2.3-", "1.2.3\n", f"{2**64}.0.0"])
def test_bad_versions_are_refused(text):
    with pytest.raises(ValueError, match="is not a semantic version"):
        Semver.parse(text)


def test_a_node_result_cache_gives_each_copy_its_own_results_whichever_asks_first():
    memo, asked = NodeResultCache(4), []

    def results(values, changed):
        return memo.get("key", changed, lambda node: asked.append(node) or values[node])

    assert results("aXcd", {1}) == list("aXcd")
    assert results("abcd", set()) == list("abcd")
    asked.clear()
    assert results("abcY", {3}) == list("abcY") and sorted(asked) == [1, 3]
