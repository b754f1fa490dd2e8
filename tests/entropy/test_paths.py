"""Every method gives one answer, on images large enough to fill many blocks."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_array_equal
from scipy.spatial.distance import pdist
from skimage import data

import texgauge as tg
from texgauge.entropy import kernels
from texgauge.entropy.counting import distances
from texgauge.entropy.counting.binning import IntegerBins, float_counter
from texgauge.entropy.counting.matching import close_counter, count_matches
from texgauge.entropy.counting.pairing import all_pairs
from texgauge.entropy.counting.templates import Templates
from texgauge.entropy.preparing import prepare
from texgauge.entropy.registry import MEASURES

pytestmark = pytest.mark.kernels

RNG = np.random.default_rng(3)
IMAGES = {
    "brick": data.brick()[:58, :71] // 2,
    "noise": RNG.integers(0, 256, (50, 61), np.uint8),
    "mostly flat": np.where(RNG.random((55, 60)) < 0.9, 7, RNG.integers(0, 40, (55, 60))),
}


def chebyshev(image, mask, m, fit=None):
    fit = fit or m
    inside = sliding_window_view(mask, fit).all(axis=(2, 3))
    blocks = sliding_window_view(image, fit)[inside][:, : m[0], : m[1]]
    return pdist(blocks.reshape(len(blocks), -1).astype(float), "chebyshev")


@pytest.mark.parametrize("m", [(1, 1), (1, 2), (3, 1), (2, 2), (3, 3), (2, 5)])
@pytest.mark.parametrize("name", IMAGES)
def test_distance_histograms(name, m):
    image = IMAGES[name]
    mask = np.random.default_rng(4).random(image.shape) < (0.98 if m != (2, 2) else 2)
    templates = Templates(prepare(image, mask), m, 1)
    top = templates.field.top
    expected = np.bincount(chebyshev(image, mask, m).astype(int), minlength=top + 1)
    methods = [method for method in distances.METHODS.values() if method.cost(templates)]
    assert len(methods) == (3 if 1 < m[0] * m[1] < 5 else 2)
    for method in methods:
        assert_array_equal(method.run(templates), expected)
    # The kernels for deeper data, on the same levels.
    levels, bins = templates.values, IntegerBins(top, templates.field.ruler.span, 1000, None)
    counters = {
        np.uint16: distances.level_counter(templates),
        np.uint64: bins.counter(),
        np.float64: float_counter(top, top + 1, None),
    }
    for dtype, counter in counters.items():
        templates.values = levels.astype(dtype)
        assert_array_equal(all_pairs(templates, counter).reshape(-1, top + 1).sum(axis=0), expected)


@pytest.mark.parametrize(("m", "tolerance"), [((1, 1), 0), ((2, 2), 3), ((2, 2), 70), ((3, 4), 90)])
@pytest.mark.parametrize("name", IMAGES)
def test_matches(name, m, tolerance):
    image, large = IMAGES[name], (m[0] + 1, m[1] + 1)
    mask = np.random.default_rng(5).random(image.shape) < 0.995
    expected = [(chebyshev(image, mask, size, large) <= tolerance).sum() for size in (m, large)]
    templates = Templates(prepare(image, mask), m, 1, enlarged=True)
    counter = close_counter(tolerance, [(n, n) for n in (templates.inner, templates.depth)])
    for dtype in (np.uint8, np.uint16, np.uint64, np.float64):
        templates.values = templates.values.astype(dtype)
        assert count_matches(templates, tolerance).tolist() == expected
        assert all_pairs(templates, counter).tolist() == expected


@pytest.mark.parametrize("count", [2, 3, 17, 100, 4099])
def test_the_shuffle_is_a_permutation_that_wraps(count):
    radix = int(np.ceil(count**0.5))
    keys = RNG.integers(0, radix, (4, radix))
    order = kernels.gather.shuffled(0, count, count, keys)
    assert sorted(order) == list(range(count))
    assert_array_equal(kernels.gather.shuffled(count + 1, count, count, keys), np.roll(order, -1))


@pytest.mark.parametrize("name", MEASURES)
def test_threads_callers_and_executors_change_nothing(name):
    image = data.gravel()[:90, :110]
    expected = tg.measure(image, name, threads=1).value
    assert tg.measure(image, name, threads=3).value == expected
    with ThreadPoolExecutor(3) as pool:
        assert tg.measure(image, name, executor=pool).value == expected
        assert set(pool.map(lambda _: tg.measure(image, name).value, range(3))) == {expected}
