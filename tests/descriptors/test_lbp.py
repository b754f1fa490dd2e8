import color_oracles
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import texgauge as tg
from texgauge.core.color import SPACES
from texgauge.descriptors import divergences, lbp


@pytest.mark.kernels
@given(
    st.integers(1, 9),
    st.integers(1, 40),
    st.sampled_from(SPACES),
    st.booleans(),
    st.sampled_from([1, 0.9]),
    st.sampled_from([2, 256]),
    st.integers(0, 999),
)
def test_equals_oracle(rows, cols, space, cross, kept, levels, seed):
    draws = np.random.default_rng(seed)
    image = draws.integers(levels, size=(rows, cols, 3)) / (levels - 1)
    inside = draws.random((rows, cols)) < kept
    expected = color_oracles.lbp_counts(color_oracles.convert(image, space), inside, cross)
    if expected.any():
        assert np.array_equal(tg.ColorLBP(space, cross).counts(image, inside), expected)
    else:
        with pytest.raises(ValueError, match="too small"):
            tg.ColorLBP(space, cross).describe(image, inside)


@pytest.mark.kernels
@pytest.mark.parametrize("cross", [False, True])
def test_divergence_equals_oracle_across_blocks(cross, monkeypatch):
    monkeypatch.setattr(lbp, "_BLOCK", 30)
    monkeypatch.setattr(divergences, "_PRODUCTS", 1)
    images = np.random.default_rng(0).random((3, 11, 10, 3))
    everywhere = np.ones((11, 10), bool)
    counts = [color_oracles.lbp_counts(tg.to_lab(image), everywhere, cross) for image in images]
    expected = [[color_oracles.histogram_divergence(p, q) for q in counts] for p in counts]
    descriptor = tg.ColorLBP(cross=cross)
    stack = [descriptor.describe(image) for image in images]
    found = descriptor.divergence(stack * 40, stack)
    np.testing.assert_allclose(found, expected * 40, atol=1e-12)


def test_a_pattern_to_check_on_paper():
    image = np.array([[1, 9, 1], [1, 5, 5], [1, 1, 9]], np.uint8)
    assert tg.ColorLBP().counts(image)[0].argmax() == 1 + 4 + 128


@pytest.mark.parametrize("space", SPACES)
@pytest.mark.parametrize("value", [np.uint8(77), np.uint16(301), 0.1, np.float32(0.7)])
def test_a_flat_image_has_one_code(space, value):
    assert tg.ColorLBP(space).counts(np.full((10, 37, 3), value))[:, 255].tolist() == [8 * 35] * 3


@pytest.mark.parametrize("chroma", [(0, 0), (20, -10)])
def test_constant_chroma_is_no_texture(chroma):
    image = tg.color_fbm(32, 0.5, (50, *chroma), np.diag([36, 0, 0]), rng=0)
    counts = tg.ColorLBP().counts(image)
    assert counts[1:, 255].tolist() == [900, 900]
    assert counts[0, 255] < 200
