"""Every measure equals its plain definition, across types, shapes, masks and m."""

import math
from fractions import Fraction

import numpy as np
import oracles
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import texgauge as tg

pytestmark = pytest.mark.kernels

KINDS = {
    "bool": lambda rng, shape: rng.random(shape) < 0.3,
    "few": lambda rng, shape: rng.integers(0, 4, shape, np.uint8),
    "uint8": lambda rng, shape: rng.integers(0, 256, shape, np.uint8),
    "int8": lambda rng, shape: rng.integers(-128, 128, shape, np.int8),
    "spaced": lambda rng, shape: rng.integers(0, 40, shape) * 6 - 100,
    "int16": lambda rng, shape: rng.integers(-30000, 30001, shape, np.int16),
    "int32": lambda rng, shape: rng.integers(0, 10**6, shape, np.int32),
    "int64": lambda rng, shape: rng.integers(-(2**63), 2**63 - 1, shape, endpoint=True),
    "uint64": lambda rng, shape: np.uint64(2**64 - 1) - rng.integers(0, 99, shape, np.uint64),
    "float64": lambda rng, shape: rng.normal(5, 1e-3, shape),
    "float32": lambda rng, shape: rng.normal(size=shape).astype(np.float32),
}


@st.composite
def cases(draw, kinds=tuple(KINDS), largest=3):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    shape = draw(st.integers(5, 11)), draw(st.integers(5, 12))
    image = KINDS[draw(st.sampled_from(kinds))](rng, shape)
    mask = rng.random(shape) < 0.93 if draw(st.booleans()) else None
    m = draw(st.integers(1, largest)), draw(st.integers(1, largest))
    options = {"m": m, "delay": draw(st.sampled_from([1, 1, 2]))}
    return image, mask, options


def check(name, case, **more):
    image, mask, options = case
    expected = getattr(oracles, name)(oracles.numbers(image, mask), **options, **more)
    result = tg.measure(image, name, mask=mask, **options, **more)
    assert result.value == pytest.approx(expected, abs=1e-12, rel=1e-12, nan_ok=True)
    assert (result.status == "ok") == (not math.isnan(expected))


BINS = st.sampled_from([2, 7, 64, 512, 2000])
INTEGERS = [kind for kind in KINDS if "float" not in kind]


@given(cases(), BINS, st.sampled_from(["range", "observed"]))
def test_distribution(case, bins, binning):
    check("distribution", case, bins=bins, binning=binning)


@pytest.mark.slow
@given(cases(INTEGERS), BINS)
def test_dequantized(case, bins):
    check("distribution", case, bins=bins, binning="dequantized")


@given(
    cases(["uint8", "spaced", "int8"]),
    st.sampled_from([None, 2, 20, 300]),
    st.booleans(),
    st.data(),
)
def test_range_and_levels(case, levels, as_floats, data):
    image, mask, options = case
    low, high = data.draw(st.integers(-150, 30)), data.draw(st.integers(60, 400))
    pixels = oracles.numbers(np.clip(image.astype(int), low, high), mask)
    if levels:
        pixels = oracles.requantized(pixels, levels, low, high)
    unit = 255 if as_floats else 1
    given = {"levels": levels, "value_range": (low / unit, high / unit), "mask": mask, **options}
    for binning in ("range", "dequantized"):
        span = levels - 1 if levels else high - low
        expected = oracles.distribution(pixels, bins=64, span=span, binning=binning, **options)
        result = tg.measure(image / 255 if as_floats else image, bins=64, binning=binning, **given)
        assert result.value == pytest.approx(expected, abs=1e-12, nan_ok=True)


@given(cases(), st.sampled_from([0, 0.25, 1, 1.7, 9]))
def test_sample(case, r):
    check("sample", case, r=r)


@given(cases(), st.sampled_from([0.2, 3]), st.sampled_from([1, 2, 2.5]))
def test_fuzzy(case, r, n):
    check("fuzzy", case, r=r, n=n)


@given(cases(), st.sampled_from([0.1, 0.5, 0.7, 1]))
def test_espinosa(case, share):
    check("espinosa", case, share=share)


@given(cases(largest=5), st.sampled_from([2, 3, 6, 200]))
def test_dispersion(case, classes):
    check("dispersion", case, classes=classes)


@given(cases(largest=5), st.sampled_from(["order", "keep"]))
def test_permutation(case, ties):
    size = math.prod(case[2]["m"])
    assume(size > 1 and (ties == "order" or size < 7))
    check("permutation", case, ties=ties)


@given(cases(largest=1), st.booleans())
def test_multiscale_sample_keeps_the_tolerance_and_pools_counts(case, refined):
    image, mask, _ = case
    pixels = oracles.numbers(image, mask)
    corners = [(0, 0), (0, 1), (1, 0), (1, 1)] if refined else [(0, 0)]
    squared = Fraction(16) * oracles.variance(pixels)
    counts = [oracles.matches(oracles.coarse(pixels, 2, at), (1, 1), 1, squared) for at in corners]
    b, a = np.sum(counts, axis=0)
    assume(a and (mask is None or (mask[0].any() and mask[:, 0].any())))
    by_scale = tg.multiscale_entropy(
        image, "sample", scales=2, refined=refined, mask=mask, m=1, r=1
    )
    assert by_scale[1] == pytest.approx(math.log(b / a), abs=1e-12)


@given(cases(INTEGERS, largest=1), st.sampled_from([None, 8]))
def test_multiscale_distribution_keeps_the_range(case, levels):
    pixels = oracles.numbers(case[0])
    assume(oracles.spread(pixels))
    sums, span = oracles.coarse(pixels, 2), 4 * oracles.spread(pixels)
    if levels:
        low = 4 * min(pixels.values())
        sums, span = oracles.requantized(sums, levels, low, low + span), levels - 1
    by_scale = tg.multiscale_entropy(case[0], scales=2, m=1, bins=12, levels=levels)
    assert by_scale[1] == pytest.approx(
        oracles.distribution(sums, (1, 1), 12, span=span), abs=1e-12
    )


@pytest.mark.parametrize(
    ("kind", "m", "share"),
    [("uint8", 2, 0.7), ("int16", 2, 1), ("float64", 2, 0.5), ("uint64", 3, 0.4), ("few", 2, 0.2)],
)
def test_espinosa_entropy_of_several_blocks(kind, m, share):
    image = KINDS[kind](np.random.default_rng(3), (36, 37))
    expected = oracles.espinosa(oracles.numbers(image), (m, m), share)
    assert tg.espinosa_entropy(image, m, share) == pytest.approx(expected, abs=1e-12)
