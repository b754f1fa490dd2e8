import color_oracles
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from texgauge.calibration import retrieval


def assert_equals_oracle(divergences, labels, groups):
    found = retrieval.retrieve(divergences.__getitem__, labels, {"x": groups}, confusion=True)["x"]
    expected = color_oracles.retrieval(divergences, labels, groups)
    for ours, theirs in zip(vars(found).values(), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-12)


@given(st.sampled_from([(2, 2), (2, 4), (3, 3), (2, 2, 3)]), st.integers(2, 9), st.integers(0, 999))
def test_scores_are_the_mean_over_all_orders_of_ties(sizes, levels, seed):
    draws = np.random.default_rng(seed)
    labels = draws.permutation(np.repeat(np.arange(len(sizes)), sizes))
    divergences = draws.choice([*range(levels - 1), np.inf], (len(labels),) * 2)
    assert_equals_oracle(divergences, labels, np.zeros(len(sizes), int))


def test_groups_and_blocks(monkeypatch):
    monkeypatch.setattr(retrieval, "_BLOCK", 100)
    draws = np.random.default_rng(0)
    labels = draws.permutation(np.arange(30) % 6)
    assert_equals_oracle(draws.random((30, 30)), labels, np.array([0, 1, 2, 0, 1, 2]))


def test_the_query_is_first_even_when_it_is_far_from_itself():
    divergences = np.array([[9, 2, 1, 3], [1, 9, 2, 3], [1, 2, 9, 3], [1, 2, 3, 9]])
    found = retrieval.retrieve(divergences.__getitem__, np.array([0, 0, 1, 1]), {"x": np.zeros(2)})
    assert found["x"].precision.tolist() == [0.75, 0.5]
    assert found["x"].average_precision == pytest.approx([(5 / 6 + 1) / 2, 0.75])
