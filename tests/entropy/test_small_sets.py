"""Many small regions, and the draws of `templates`, get the values of the general path."""

import numpy as np
import pytest
from scipy import ndimage

import texgauge as tg
from texgauge.entropy.distribution.measure import Distribution
from texgauge.entropy.kernels.pairs import floyd_draws

pytestmark = pytest.mark.kernels

KINDS = {
    "8 bits": lambda x: (x * 30 + 128).clip(0, 255).astype(np.uint8),
    "few levels": lambda x: (x * 2).astype(np.int8),
    "9 bits": lambda x: (x * 70).astype(np.int16),
    "12 bits in 16": lambda x: (x * 300 + 2000).astype(np.uint16) * 16,
    "32 bits": lambda x: (x * 15_000).astype(np.int32),
    "whole floats": lambda x: np.rint(x * 400).astype(np.float32),
    "floats on a grid": lambda x: (np.rint(x * 30) / 255).astype(np.float32),
    "floats": lambda x: x,
}
OPTIONS = [{}, {"bins": 64, "m": (2, 3), "delay": 2}, {"binning": "dequantized", "bins": 2000}]


def smooth(side):
    noise = ndimage.gaussian_filter(np.random.default_rng(side).normal(size=(side, side)), 0.8)
    return noise / noise.std()


def alike(one, other):
    return repr({**vars(one), "details": sorted(one.details.items())}) == repr(
        {**vars(other), "details": sorted(other.details.items())}
    )


@pytest.fixture(scope="module")
def labels():
    seeds = np.random.default_rng(0).random((128, 128)) > 0.996
    distance, nearest = ndimage.distance_transform_edt(~seeds, return_indices=True)
    return (np.cumsum(seeds).reshape(seeds.shape)[*nearest] * (distance < 15)).astype(np.uint16)


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("kind", KINDS)
def test_regions_together_equal_each_on_its_own(labels, kind, options):
    image, measure = KINDS[kind](smooth(128)), Distribution(**options)
    boxes = enumerate(ndimage.find_objects(labels), 1)
    regions = [(image[box], labels[box] == number) for number, box in boxes]
    results = measure.quick_regions(regions)
    for (pixels, inside), result in zip(regions, results, strict=True):
        assert result is None or alike(result, measure.of_image(pixels, inside))
    if kind not in ("few levels", "32 bits"):
        assert sum(result is not None for result in results) > len(regions) / 2


def test_the_table_is_the_same_with_strays_outliers_and_flat_cells(labels, tmp_path, monkeypatch):
    image = KINDS["12 bits in 16"](smooth(128) / 4)
    image[::23, ::29], image[60:63, 40:43], image[labels == 5] = 65535, 0, 7
    np.save(tmp_path / "image", image)
    np.save(tmp_path / "labels", labels)

    def table():
        return tg.measure_files(tmp_path / "image.npy", mask=tmp_path / "labels.npy", labels=True)

    together = table()
    monkeypatch.setattr("texgauge.entropy.regions._MANY_REGIONS", np.inf)
    assert together == table()
    assert {bool(row["outlier_share"] or row["strays"]) for row in together} == {True, False}


@pytest.mark.parametrize(("side", "templates"), [(20, 200), (40, 1000), (110, 600)])
@pytest.mark.parametrize("kind", KINDS)
def test_draws_together_equal_each_on_its_own(monkeypatch, kind, side, templates):
    image = KINDS[kind](smooth(side))
    image[: side // 2, : side // 2] = image[0, 0]
    together = tg.measure(image, templates=templates)
    assert tg.distribution_entropy(image, templates=templates) == together.value
    monkeypatch.setattr(Distribution, "quick_draws", lambda *_: None)
    assert alike(together, tg.measure(image, templates=templates))


@pytest.mark.parametrize(("count", "size"), [(3, 2), (361, 200), (10_000, 1025)])
def test_the_draws_are_those_of_numpy(count, size):
    words = np.random.default_rng(5).integers(0, 2**32, 31 * size, np.uint32)
    rng = np.random.default_rng(5)
    expected = [np.sort(rng.choice(count, size, replace=False, shuffle=False)) for _ in range(30)]
    np.testing.assert_array_equal(floyd_draws(words, count, size, 30), expected)
