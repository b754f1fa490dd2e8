import color_oracles
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import texgauge as tg
from texgauge.core.color import SPACES
from texgauge.descriptors import c2o


def flat(mean, covariance):
    return [*mean, *covariance[np.triu_indices(3)]]


@pytest.mark.kernels
@given(
    st.integers(1, 12),
    st.integers(1, 12),
    st.sampled_from(SPACES),
    st.booleans(),
    st.sampled_from([1, 0.7, 0.2]),
    st.integers(0, 999),
)
def test_equals_oracle(rows, cols, space, relative, kept, seed):
    draws = np.random.default_rng(seed)
    image, inside = draws.random((rows, cols, 3)), draws.random((rows, cols)) < kept
    descriptor = (tg.RC2O if relative else tg.C2O)(space)
    expected = color_oracles.c2o(color_oracles.convert(image, space), inside, relative=relative)
    if expected is None:
        with pytest.raises(ValueError, match="too small"):
            descriptor.describe(image, inside)
    else:
        np.testing.assert_allclose(descriptor.describe(image, inside), flat(*expected), atol=1e-9)


@pytest.mark.kernels
def test_wide_images_blocks_and_every_direction(monkeypatch):
    monkeypatch.setattr(c2o, "_BLOCK", 1)
    image = np.random.default_rng(0).random((18, 290, 3))
    offsets = [(0, -2), (2, 0), (1, 1), (-1, 2)]
    expected = color_oracles.c2o(tg.to_lab(image), np.ones((18, 290), bool), offsets)
    found = tg.C2O(distances=2, angles=(180, 270, -45, 30)).describe(image)
    np.testing.assert_allclose(found, flat(*expected), atol=1e-9)


@pytest.mark.kernels
@pytest.mark.parametrize(("space", "ridge"), [("lab", 1e-6), ("ciergb", 1e-10), ("sensor", 1e-10)])
def test_divergence_equals_oracle(space, ridge):
    # Faint textures, so that the ridge matters.
    images = 0.5 + np.random.default_rng(0).random((5, 9, 9, 3)) * (3e-5, 2e-5, 4e-5)
    everywhere = np.ones((9, 9), bool)
    models = [
        color_oracles.c2o(color_oracles.convert(image, space), everywhere, relative=True)
        for image in images
    ]
    expected = [
        [color_oracles.gaussian_divergence(p, q, ridge) for q in models[3:]] for p in models
    ]
    stack = [flat(*model) for model in models]
    np.testing.assert_allclose(tg.RC2O(space).divergence(stack, stack[3:]), expected, atol=1e-9)


def test_stripes_rising_to_the_right_differ_least_at_45_degrees():
    row, col = np.indices((40, 40))
    stripes = 0.5 + 0.4 * np.sin((row + col) / 3)
    variances = {a: tg.C2O(angles=a).describe(stripes)[3] for a in (0, 45, 90, 135)}
    assert variances[45] == pytest.approx(0)
    assert variances[135] == max(variances.values())


def test_offsets_that_round_alike_count_once():
    descriptor = tg.C2O(distances=(1, 2), angles=(0, 45))
    assert descriptor.offsets == ((0, 1), (-1, 1), (0, 2))
    assert list(tg.C2O().offsets) == color_oracles.OFFSETS


def test_histogram_holds_every_pair_around_the_center():
    image = np.random.default_rng(0).random((10, 12, 3))
    counts, edges = tg.RC2O(distances=1, angles=(0, 90)).histogram(image, 8)
    assert counts.shape == (8, 8, 8)
    assert counts.sum() == 10 * 11 + 9 * 12
    np.testing.assert_allclose([edge[4] for edge in edges], tg.to_lab(image).mean(axis=(0, 1)))
    counts, _ = tg.C2O(distances=1, angles=0).histogram([[0.0, 1.0, 1.0]], 3)
    assert np.argwhere(counts).tolist() == [[1, 1, 1], [2, 1, 1]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"space": "hsv"}, "lab, ciergb, sensor"),
        ({"distances": 0}, "distances=0"),
        ({"angles": ()}, "no offset"),
        ({"matrix": np.eye(3)}, "space='sensor'"),
        ({"space": "sensor", "matrix": np.ones((3, 3))}, "invertible"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        tg.C2O(**options)
