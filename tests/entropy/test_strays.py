"""Stray pixels: which they are, and what leaves them out."""

import numpy as np
import oracles
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from skimage import data

import texgauge as tg
from texgauge.entropy.kernels.pixels import largest_square
from texgauge.entropy.maps import all_maps
from texgauge.entropy.registry import MEASURES, configured

pytestmark = pytest.mark.kernels

GRASS = data.grass()[:60, :60].astype(np.uint16) * 8
HOT = GRASS.copy()
HOT[20, 30] = 65535


@given(st.integers(0, 10**6), st.sampled_from([np.uint16, np.int64, np.float64]))
def test_strays_are_those_of_the_definition(seed, dtype):
    rng = np.random.default_rng(seed)
    image = 1000 + 100 * rng.random(rng.integers(15, 70, 2))
    for _ in range(rng.integers(4)):
        top, left = rng.integers(14, size=2)
        image[top, left : left + rng.choice([1, 1, 2, 3])] = rng.choice([0, 960, 1120, 1130, 9000])
    image, inside = image.astype(dtype), rng.random(image.shape) < 0.98
    kept = inside & ~oracles.strays(image, inside)
    result = tg.measure(image, "dispersion", mask=inside, drop_strays=True)
    levels = image[kept].astype(float)
    assert (result.range_low, result.range_high) == pytest.approx((levels.min(), levels.max()))
    assert tg.measure(image, "dispersion", mask=inside).strays == inside.sum() - kept.sum()


@pytest.mark.parametrize(
    "image", [HOT, HOT / 7.3, 65535 - HOT, np.where(HOT > 9999, 1e9, HOT / 2040)]
)
def test_the_dequantized_value_ignores_a_stray_pixel_and_the_published_one_does_not(image):
    result, plain = tg.measure(image), tg.measure(GRASS)
    assert result.dequantized == pytest.approx(plain.dequantized, abs=0.001)
    assert result.dequantized == tg.distribution_entropy(image, binning="dequantized")
    assert result.value == tg.distribution_entropy(image) < plain.value / 2
    assert "stray" in result.message


@pytest.mark.parametrize("name", MEASURES)
def test_dropping_strays_is_masking_them(name):
    options = {"scales": 2} | ({"r": 0.6} if name == "sample" else {})
    expected = tg.multiscale_entropy(HOT, name, mask=HOT < 65535, **options)
    assert (
        tg.multiscale_entropy(HOT, name, drop_strays=True, **options).tolist() == expected.tolist()
    )


@pytest.mark.parametrize(
    "options", [{"patch": 12}, {"scales": 3}, {"keep_range": True, "patch": 20}]
)
def test_patches_and_scales_take_the_strays_of_the_region(tmp_path, options):
    np.save(tmp_path / "a", GRASS)
    np.save(tmp_path / "b", HOT)
    values = np.reshape(
        [row["dequantized"] for row in tg.measure_files(tmp_path, **options)], (2, -1)
    )
    assert_allclose(*values, atol=0.005)


@pytest.mark.parametrize(
    "image", [HOT[10:45, 15:50] // 8, HOT[10:45, 15:50] / 8 + np.eye(35) / np.pi]
)
@pytest.mark.parametrize(
    ("name", "drop"), [("distribution", False), *((n, True) for n in MEASURES)]
)
def test_a_map_equals_its_windows(image, name, drop):
    measure = configured(name, drop_strays=drop)
    maps = all_maps(image, measure, 22, (3, 1), keep_range=False)
    for row, col in np.ndindex(maps["value"].shape):
        result = measure.of_image(image[3 * row :, col:][:22, :22])
        assert_allclose(
            [entry[row, col] for entry in maps.values()], [getattr(result, n) for n in maps], 1e-9
        )


@given(st.integers(0, 10**6))
def test_the_largest_square(seed):
    inside = np.random.default_rng(seed).random((9, 12)) < 0.9
    views = (np.lib.stride_tricks.sliding_window_view(inside, (n, n)) for n in range(1, 10))
    assert largest_square(inside) == sum(view.all(axis=(2, 3)).any() for view in views)
