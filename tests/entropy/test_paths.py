"""Every method gives one answer, on images large enough to fill many blocks."""

from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist
from skimage import data

import texgauge as tg
from texgauge.entropy.distribution import shortcuts
from texgauge.entropy.distribution.bins import IntegerBins
from texgauge.entropy.distribution.histogram import float_counter, limit_counter, plan_histogram
from texgauge.entropy.espinosa_kernels import close_counter
from texgauge.entropy.estimators import all_pairs
from texgauge.entropy.image import prepare
from texgauge.entropy.kernels.pairs import permuted_range
from texgauge.entropy.kernels.ranks import radix_sort
from texgauge.entropy.registry import MEASURES
from texgauge.entropy.sample.matches import count_among, count_matches
from texgauge.entropy.templates import Templates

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


@pytest.mark.slow
@pytest.mark.parametrize("m", [(1, 1), (1, 2), (3, 1), (2, 2), (3, 3), (2, 5)])
@pytest.mark.parametrize("name", IMAGES)
def test_distance_histograms(name, m):
    image = IMAGES[name]
    mask = np.random.default_rng(4).random(image.shape) < (0.98 if m != (2, 2) else 2)
    templates = Templates(prepare(image, mask), m, 1)
    top = templates.image.top
    expected = np.bincount(chebyshev(image, mask, m).astype(int), minlength=top + 1)
    methods = [method for method in shortcuts.METHODS.values() if method.cost(templates)]
    assert len(methods) == (3 if 1 < m[0] * m[1] < 5 else 2)
    for method in methods + [shortcuts.METHODS["ranked wedges"]] * (m != (1, 1)):
        assert_array_equal(method.run(templates), expected)
    # The kernels for deeper data, on the same levels.
    levels, bins = templates.values, IntegerBins(top, templates.image.level_scale.span, 1000, None)
    counters = {
        np.uint16: shortcuts.level_counter(templates),
        np.uint64: limit_counter(bins.limits),
        np.float64: float_counter(top, top + 1, None),
    }
    for dtype, counter in counters.items():
        templates.values = levels.astype(dtype)
        assert_array_equal(all_pairs(templates, counter).reshape(-1, top + 1).sum(axis=0), expected)


def deep_image(rng, kind):
    shape = rng.integers(20, 45, 2)
    if kind == "extremes":
        return rng.choice(np.array([0, 1, 2, 32767, 32768, 65533, 65535], np.uint16), shape)
    if kind == "floats":
        return np.where(rng.random(shape) < 0.3, 0, rng.standard_cauchy(shape))
    if kind == "edges":  # halves of a bin, and their neighbors, with one pixel off that grid
        image = rng.integers(0, 1023, shape) * rng.random() / 3
        image += np.spacing(image) * rng.integers(-2, 3, shape)
        step = image.max() / np.rint(image.max() / np.diff(np.unique(image.round(9))).min())
        image[0, :3] = 0, 1022 * step, np.pi * step
        return image
    return rng.integers(0, {"12-bit": 4096, "16-bit": 65536, "wide": 2**30}[kind], shape)


@pytest.mark.slow
@given(
    st.integers(0, 10**6),
    st.sampled_from(["extremes", "floats", "edges", "12-bit", "16-bit", "wide"]),
    st.sampled_from([(1, 2), (2, 2), (3, 1), (2, 4), (3, 3)]),
    st.sampled_from([2, 37, 512]),
    st.booleans(),
)
def test_wedges_and_pairs_fill_the_bins_of_deep_data_alike(seed, kind, m, bins, dequantized):
    rng = np.random.default_rng(seed)
    image = deep_image(rng, kind)
    mask = rng.random(image.shape) < rng.choice([0.97, 2])
    mask[0] = True
    templates = Templates(prepare(image, mask), m, 1)
    distances, span = chebyshev(image, mask, m), np.ptp(image[mask]).item()
    if image.dtype.kind == "f":
        expected = [
            np.bincount(np.ceil(distances * ((bins - 1) / span) - 0.5).astype(int), None, bins)
        ]
    else:
        plain = (2 * distances.astype(int) * (bins - 1) + span - 1) // (2 * span)
        values, counts = np.unique(distances, return_counts=True)
        low, high = np.maximum(values - 0.5, 0), np.minimum(values + 0.5, span)
        edges = (np.arange(bins + 1) - 0.5) * span / (bins - 1)
        # The pairs below a distance rise evenly across the interval of each whole distance.
        knots = np.column_stack([low, high]).ravel()
        below = np.column_stack([counts.cumsum() - counts, counts.cumsum()]).ravel()
        spread = np.diff(np.interp(edges, knots, below))
        expected = [np.bincount(plain, minlength=bins), spread][: 1 + dequantized]
    plan = plan_histogram(templates, bins, False, dequantized)
    for histograms in (
        plan.shortcut(),
        plan.histograms(all_pairs(templates, plan.counter)),
    ):
        assert_array_equal(histograms[0], expected[0])
        assert_allclose(histograms[-1], expected[-1], atol=1e-3)


@given(st.integers(0, 10**6), st.sampled_from([1, 3, 25, 3000]), st.sampled_from([1, 9, 30, 62]))
def test_radix_sort(seed, count, bits):
    rng = np.random.default_rng(seed)
    keys = rng.integers(-(2**bits) // 2, 2**bits // 2, count) >> rng.integers(0, bits, count)
    ordered = keys.copy()
    assert_array_equal(radix_sort(ordered), np.argsort(keys, kind="stable"))
    assert_array_equal(ordered, np.sort(keys))


@lru_cache(maxsize=1)
def fuzzy_case(kind, side):
    """Return an image, and the distances between its centered templates of sides 2 and 3."""
    rng, grass = np.random.default_rng(7), data.grass()[:side, :side]
    fine = {"smooth": 0.001, "offset": 1e6}.get(kind, 0) + grass + rng.random(grass.shape)
    deep = {"12-bit": (16 * fine).astype(int), "16-bit": (255 * fine).astype(int)}
    image = {"8-bit": grass, **deep, "smooth": np.cumsum(fine, 0), "offset": fine}.get(kind)
    image = deep_image(rng, kind) if image is None else image
    blocks, distances = sliding_window_view(image / image.std(), (3, 3)), []
    for size in (2, 3):
        vectors = blocks[..., :size, :size].reshape(-1, size * size)
        distances.append(pdist(vectors - vectors.mean(axis=1, keepdims=True), "chebyshev"))
    return image, distances


def summed_weights(distances, r, n):
    """Sum in pieces that fit in the cache. Weights below e⁻⁷⁰⁰ are slow, and count as that."""
    pieces = np.array_split(distances, len(distances) // 16384 + 1)
    return sum(np.exp(-np.minimum(piece**n / r, 700)).sum() for piece in pieces)


@pytest.mark.slow
@pytest.mark.parametrize(("r", "n"), [(0.2, 2), (0.05, 2), (0.001, 2), (0.3, 1), (0.2, 2.5)])
@pytest.mark.parametrize(
    "kind", ["8-bit", "12-bit", "16-bit", "wide", "floats", "smooth", "offset"]
)
def test_fuzzy_weights(kind, r, n):
    # The weights of over 4,096 templates are computed more coarsely.
    image, distances = fuzzy_case(kind, 68 if n == 2 else 30)
    sums = [summed_weights(of_size, r, n) for of_size in distances]
    limit = 1e-6 if image.dtype.kind == "f" else 1e-10
    assert tg.fuzzy_entropy(image, r=r, n=n) == pytest.approx(np.log(sums[0] / sums[1]), abs=limit)


@pytest.mark.parametrize(("m", "tolerance"), [((1, 1), 0), ((2, 2), 3), ((2, 2), 70), ((3, 4), 90)])
@pytest.mark.parametrize("name", IMAGES)
def test_matches(name, m, tolerance):
    image, large = IMAGES[name], (m[0] + 1, m[1] + 1)
    mask = np.random.default_rng(5).random(image.shape) < 0.995
    expected = [(chebyshev(image, mask, size, large) <= tolerance).sum() for size in (m, large)]
    templates = Templates(prepare(image, mask), m, 1, enlarged=True)
    counter = close_counter(tolerance, templates.depth)
    for dtype in (np.uint8, np.uint16, np.uint64, np.float64):
        templates.values = templates.values.astype(dtype)
        assert count_matches(templates, tolerance).tolist() == expected
        assert all_pairs(templates, counter).tolist() == expected[1:]
        top = templates.image.top
        assert count_among(templates.inner, tolerance, top, templates.planes()).tolist() == expected


@pytest.mark.parametrize("count", [2, 3, 17, 100, 4099])
def test_the_shuffle_is_a_permutation_that_wraps(count):
    radix = int(np.ceil(count**0.5))
    keys = RNG.integers(0, radix, (4, radix), np.uint16)
    order = permuted_range(0, count, count, keys)
    assert sorted(order) == list(range(count))
    assert_array_equal(permuted_range(count + 1, count, count, keys), np.roll(order, -1))


@pytest.mark.parametrize("name", MEASURES)
def test_threads_callers_and_executors_change_nothing(name):
    image = data.gravel()[:90, :110]
    expected = tg.measure(image, name, threads=1).value
    assert tg.measure(image, name, threads=3).value == expected
    with ThreadPoolExecutor(3) as pool:
        assert tg.measure(image, name, executor=pool).value == expected
        assert set(pool.map(lambda _: tg.measure(image, name).value, range(3))) == {expected}
