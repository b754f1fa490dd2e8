"""Maps, scales and regions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from skimage import data

import texgauge as tg
from texgauge.core.regions import erode_region, patch_boxes
from texgauge.entropy.image import prepare
from texgauge.entropy.maps import all_maps
from texgauge.entropy.registry import MEASURES, configured
from texgauge.entropy.windows import REMEASURE, Windows

pytestmark = [pytest.mark.kernels, pytest.mark.filterwarnings("ignore::RuntimeWarning")]

RNG = np.random.default_rng(6)
BRICK = data.brick()[30:54, 10:37].copy()
BRICK[:13, :13] = 90  # flat windows
BRICK[13:, :14] = BRICK[13:, :14] // 3 * 3  # windows whose levels have a common divisor
IMAGES = {
    "uint8": BRICK,
    "uint16": BRICK * np.uint16(40) + RNG.integers(0, 40, BRICK.shape, np.uint16),
    "float": np.sqrt(BRICK.astype(float)),
}
MASK = RNG.random(BRICK.shape) < 0.95
MASK[14:, 15:] = False


def by_loop(image, name, window, step, mask=None, entry="value", **options):
    def one(top, left):
        box = np.s_[top : top + window[0], left : left + window[1]]
        part = None if mask is None else mask[box]
        return getattr(tg.measure(image[box], name, mask=part, **options), entry)

    tops, lefts = (range(0, image.shape[a] - window[a] + 1, step[a]) for a in (0, 1))
    return [[one(top, left) for left in lefts] for top in tops]


@pytest.mark.parametrize("name", MEASURES)
@pytest.mark.parametrize("kind", IMAGES)
@pytest.mark.parametrize(
    ("window", "step", "options"),
    [
        ((10, 10), (1, 1), {}),
        ((9, 12), (2, 3), {"mask": MASK, "m": (1, 3), "delay": 2}),
        ((11, 10), (4, 5), {"levels": 20}),
        ((24, 11), (1, 2), {"value_range": (10, 3900.5), "m": 3}),
    ],
)
def test_every_element_is_the_measure_of_its_window(name, kind, window, step, options):
    mapped = tg.entropy_map(
        IMAGES[kind], name, window=window, step=step, keep_range=False, **options
    )
    assert_allclose(mapped, by_loop(IMAGES[kind], name, window, step, **options), atol=1e-12)


@pytest.mark.parametrize("bins", [7, 512])
@pytest.mark.parametrize("options", [{}, {"value_range": (0, 200.5)}])
def test_the_dequantized_map(bins, options):
    image = data.grass()[:24, :27].copy()
    image[:12, :12], image[12:] = 5, image[12:] // 2 * 2
    maps = all_maps(image, configured("distribution", bins=bins, **options), 10, 1, False, MASK)
    for entry, mapped in maps.items():
        expected = by_loop(
            image, "distribution", (10, 10), (1, 1), MASK, entry, bins=bins, **options
        )
        assert_allclose(mapped, expected, atol=1e-12)


@pytest.mark.parametrize(
    ("name", "m"), [("distribution", 2), ("permutation", 3), ("permutation", 5)]
)
def test_maps_of_several_tiles(name, m):
    image = data.grass()[:150, :170]
    mapped = tg.entropy_map(image, name, window=8, keep_range=False, m=m)
    assert_allclose(mapped[::13, ::11], by_loop(image, name, (8, 8), (13, 11), m=m), atol=1e-12)


@pytest.mark.parametrize("kind", IMAGES)
def test_by_default_windows_use_the_whole_image(kind):
    image = IMAGES[kind]
    low, high = image.min().item(), image.max().item()
    equivalents = {
        "distribution": {"value_range": (low, high)},
        "sample": {"tolerance": 0.25 * image.std()},
        "espinosa": {"tolerance": (high - low) * 20 / 255},
    }
    for name, options in equivalents.items():
        mapped = tg.entropy_map(image, name, window=10, step=2)
        assert_allclose(mapped, by_loop(image, name, (10, 10), (2, 2), **options), atol=1e-12)
    whole = tg.entropy_map(image, "dispersion", window=image.shape)
    assert_allclose(whole, [[tg.dispersion_entropy(image)]], atol=1e-12)


@pytest.mark.parametrize("name", ["distribution", "sample", "permutation"])
@pytest.mark.parametrize(("window", "step"), [((10, 10), (1, 1)), ((9, 10), (4, 13))])
def test_a_map_covers_only_the_pieces_of_its_mask(name, window, step, monkeypatch):
    image, mask = data.grass()[:90, :101], np.zeros((90, 101), bool)
    mask[5:20, :14] = mask[60:75, 70:84] = mask[-2:, -1] = True
    arguments = {"window": window, "step": step, "mask": mask, "keep_range": False}
    mapped, shared = (
        tg.entropy_map(image, name, **arguments | {"keep_range": keep}) for keep in (False, True)
    )
    expected = by_loop(image, name, window, (step[0] * 3, step[1]), mask)
    assert_allclose(mapped[::3], expected, atol=1e-12)
    everything = (slice(None),) * 2
    monkeypatch.setattr(Windows, "framing", lambda *_: (everything, everything))
    assert_allclose(shared, tg.entropy_map(image, name, **arguments | {"keep_range": True}))
    assert np.isfinite(shared).any()


@pytest.mark.parametrize("unit", [1, 3])
def test_the_maps_of_many_levels_in_each_bin(unit):
    image = IMAGES["uint16"] * np.uint16(unit)
    image[0, 0] += 1  # Only windows without this pixel have the common divisor.
    maps = all_maps(image, configured("distribution", bins=64), 10, 1, False, MASK)
    for entry, mapped in maps.items():
        expected = by_loop(image, "distribution", (10, 10), (1, 1), MASK, entry, bins=64)
        assert_allclose(mapped, expected, atol=1e-12)


def test_a_speck_moves_the_windows_that_hold_it_only_on_their_own_scales():
    image = RNG.integers(170, 190, (48, 48), np.uint8)
    image[23:25, 23:25] = 0
    shared, own = (
        tg.entropy_map(image, "dispersion", window=16, step=4, **options)
        for options in ({}, {"keep_range": False})
    )
    assert np.ptp(shared) < 0.1 < 0.2 < np.ptp(own)


def test_windows_that_do_not_fit():
    with pytest.raises(ValueError, match="window=99"):
        tg.entropy_map(BRICK, window=99)
    with pytest.warns(tg.UndefinedEntropyWarning):
        assert np.isnan(tg.entropy_map(BRICK, window=3)).all()


@pytest.mark.parametrize("name", MEASURES)
@pytest.mark.parametrize("refined", [False, True])
def test_scales(name, refined):
    image = data.brick()[:48, :54]
    values = tg.multiscale_entropy(image, name, scales=3, refined=refined)
    assert values[0] == tg.measure(image, name).value
    assert np.isfinite(values).all()
    assert_array_equal(tg.multiscale_entropy(image / 255, name, scales=3, refined=refined), values)
    framed = np.pad(image.astype(float), ((1, 4), (2, 0)), constant_values=np.nan)
    assert_array_equal(tg.multiscale_entropy(framed, name, scales=3, refined=refined), values)


def test_float_scales_are_block_means():
    image = RNG.normal(size=(120, 124))
    means = image.reshape(60, 2, 62, 2).mean(axis=(1, 3))
    equivalents = {
        "distribution": {"value_range": (image.min(), image.max())},
        "sample": {"tolerance": 0.25 * image.std()},
        "fuzzy": {"r": 0.2 * image.var() / means.var()},
        "permutation": {},
    }
    for name, options in equivalents.items():
        expected = tg.measure(means, name, **options).value
        limit = 1e-6 if name == "fuzzy" else 1e-9  # off a grid, it is in single precision
        assert tg.multiscale_entropy(image, name, scales=2)[1] == pytest.approx(expected, abs=limit)


def test_scales_past_the_image_have_no_value():
    with pytest.warns(tg.UndefinedEntropyWarning, match="too_small"):
        values = tg.multiscale_entropy(BRICK, scales=30)
    assert np.isfinite(values[:3]).all()
    assert np.isnan(values[10:]).all()


def test_patches_lie_inside_and_apart():
    disk = np.hypot(*np.ogrid[-40:41, -40:41]) < 40
    covered = np.zeros(disk.shape, int)
    for box in patch_boxes(disk, 10):
        covered[box] += 1
    assert covered.sum() >= 3400
    assert (covered <= disk).all()
    assert len(patch_boxes(disk, 55)) == 1
    assert len(patch_boxes(np.ones((35, 47), bool), 10)) == 3 * 4


def test_erosion_is_by_a_disk_and_from_the_edges_too():
    inside = ndimage.gaussian_filter(RNG.normal(size=(60, 70)), 5) > -0.02
    assert_array_equal(
        erode_region(inside, 3),
        ndimage.binary_erosion(inside, np.hypot(*np.ogrid[-3:4, -3:4]) <= 3),
    )


def patchwork(kind):
    """Several tiles, with windows that are flat, nearly so, on a grid, or have pairs on an edge."""
    rng, levels = np.random.default_rng(8), data.grass()[:60, :75].astype(np.int64)
    if kind != "floats":
        levels[:20, :20], levels[40:, :20] = 9, 4 * rng.integers(0, 2, (20, 20))
        return levels * {"8-bit": 1, "wide": 999}[kind] + (kind == "wide") * np.eye(60, 75, 30, int)
    image = (levels + rng.random(levels.shape)).astype(np.float32).astype(float)
    image[:20, :20], image[40:, :20] = 0.1, np.float32(levels[40:, :20] / 255)
    image[:20, 55:] = 50 + 1e-9 * rng.random((20, 20))
    image[40:, 55:] = rng.choice([0, 0.5, 1, np.pi / 4, np.e / 3], (20, 20))
    return image


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "kind", "options"),
    [
        ("distribution", "floats", {}),
        ("distribution", "floats", {"entry": "dequantized", "m": (3, 1), "bins": 64}),
        ("dispersion", "floats", {}),
        ("dispersion", "wide", {"classes": 4}),
        *(("sample", kind, {"r": 0.5}) for kind in ("floats", "8-bit", "wide")),
        ("sample", "floats", {"tolerance": 0.5, "m": 1}),
        ("sample", "8-bit", {"r": 0, "m": 1}),
    ],
)
@pytest.mark.parametrize("masked", [False, True])
def test_windows_with_individual_limits(name, kind, options, masked):
    image, step = patchwork(kind), (1, 2) if masked else (1, 1)
    mask = np.random.default_rng(9).random(image.shape) < 0.97 if masked else None
    measure = configured(name, **{k: v for k, v in options.items() if k != "entry"})
    quick = measure.quick_map(
        prepare(image, mask), Windows(image.shape, (14, 15), step, False, True)
    )
    assert quick[REMEASURE].mean() < 0.2
    mapped = all_maps(image, measure, (14, 15), step, False, mask)[options.get("entry", "value")]
    expected = by_loop(image, name, (14, 15), (3 * step[0], 2 * step[1]), mask, **options)
    assert_allclose(mapped[::3, ::2], expected, atol=1e-12)


def test_a_tile_with_more_pairs_than_are_held_at_once():
    image = np.random.default_rng(10).random((76, 76))
    mapped = tg.entropy_map(image, window=45, keep_range=False)
    assert_allclose(
        mapped[::31, ::31], by_loop(image, "distribution", (45, 45), (31, 31)), atol=1e-12
    )
