import dask.array
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

import texgauge as tg

RNG = np.random.default_rng(5)
GRAY = RNG.integers(0, 200, (40, 40), np.uint8)
HIDDEN = np.tri(40, k=-20, dtype=bool)
MASKED = np.ma.array(np.where(HIDDEN, 255, GRAY).astype(np.uint8), mask=HIDDEN)
USERS = [
    tg.distribution_entropy,
    tg.estimate_hurst,
    tg.to_lab,
    tg.Multiscale().describe,
    lambda image: tg.sample_entropy(tg.to_gray(image), m=1),
    lambda image: tg.entropy_map(image, window=30, step=10),
    lambda image: tg.compare(image, GRAY).divergence,
    lambda image: tg.gaussian_noise(image, 0.01, rng=0),
]


@pytest.mark.parametrize("use", USERS)
def test_masks_survive_dask_and_lists(use):
    expected = use(np.ma.array(GRAY, mask=HIDDEN))
    assert not np.array_equal(expected, use(MASKED.data), equal_nan=True)
    for image in (
        MASKED,
        dask.array.ma.masked_array(dask.array.from_array(MASKED.data, 16), HIDDEN),
        list(MASKED),
    ):
        assert_array_equal(use(image), expected)


@pytest.mark.parametrize("use", USERS)
def test_a_palette_image_is_its_colors(use):
    order = RNG.permutation(256).astype(np.uint8)
    image = Image.fromarray(np.argsort(order).astype(np.uint8)[GRAY], "P")
    image.putpalette(np.repeat(order, 3).tolist())
    assert_array_equal(use(image), use(GRAY))
