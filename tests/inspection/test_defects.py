import numpy as np
import pytest
import tifffile
from inspection_oracles import disc, good, marked, pitted, surface
from scipy.spatial.distance import pdist
from skimage.color import deltaE_ciede2000

import texgauge as tg
from texgauge.inspection.defects import feret_diameter

SHAPE = 128, 128
PLACES = [(20, 22), (24, 100), (64, 60), (105, 20), (100, 104)]


@pytest.fixture(scope="module")
def large(quick_learn):
    return quick_learn(good(29, 128), pixel_size=0.05)


def spotted(seed, sizes=(6,) * 5):
    spots = [disc(SHAPE, *place, size) for place, size in zip(PLACES, sizes, strict=False)]
    return marked(surface(seed, 128), np.any(spots, axis=0), (-25, 0, 0)), spots


@pytest.mark.parametrize("seed", range(100, 105))
def test_five_spots_are_five_defects(large, seed):
    image, spots = spotted(seed, (5, 7, 9, 11, 13))
    verdict = large.check(image)
    assert (verdict.reason, "and 4 more" in verdict.message) == ("local", True)
    scores = [defect.score for defect in verdict.defects]
    assert scores == sorted(scores, reverse=True)
    assert scores[0] == verdict.scores["local"] > scores[-1] > verdict.threshold
    for defect, spot, (y, x) in zip(
        sorted(verdict.defects, key=lambda d: d.area), spots, PLACES, strict=True
    ):
        side = spot.any(axis=0).sum()
        assert defect.box == pytest.approx((x - side // 2, y - side // 2, side, side), abs=2)
        assert defect.area == pytest.approx(spot.sum(), rel=0.2)
        assert (defect.kind, defect.delta_e) == ("dark spot", pytest.approx(25, abs=6))
        assert defect.length_mm == pytest.approx(0.05 * defect.length)
        assert defect.area_mm2 == pytest.approx(0.0025 * defect.area)
    assert verdict.mask.sum() == sum(defect.area for defect in verdict.defects)


def test_a_long_scratch_with_a_gap_has_its_whole_length(large):
    scratch = np.zeros(SHAPE, bool)
    along = np.r_[10:60, 68:115]
    scratch[20 + along // 2, along] = scratch[21 + along // 2, along] = True
    (defect,) = large.check(marked(surface(100, 128), scratch, (25, 0, 0))).defects
    assert (defect.kind, defect.length) == (
        "light line",
        pytest.approx(np.hypot(104, 52), rel=0.05),
    )


@pytest.mark.parametrize("lighter", [9, 12, 15, 18])
def test_a_thin_scratch_on_a_mottled_surface_is_one_defect(large, lighter):
    scratch = np.zeros(SHAPE, bool)
    scratch[20 + np.arange(15, 75) // 2, np.arange(15, 75)] = True
    for seed in range(100, 106):
        (defect,) = large.check(marked(surface(seed, 128), scratch, (lighter, 0, 0))).defects
        assert defect.box.width == pytest.approx(60, abs=4)


def test_a_spot_ends_at_its_sharp_edge_and_takes_no_mottle_with_it(large):
    spot = np.zeros(SHAPE, bool)
    spot[60:68, 40:48] = True
    for seed in range(100, 130):
        defect = large.check(marked(surface(seed, 128), spot, (-12, 0, 0))).defects[0]
        assert defect.box == (40, 60, 8, 8)


def test_a_soft_stain_does_not_shrink_to_a_pinhole_in_it(large):
    stain = np.exp(-np.square(np.indices(SHAPE) - 64).sum(axis=0) / 32)  # 9 across at half height
    stain[65:67, 65:67] += 1
    for seed in range(100, 110):
        assert large.check(marked(surface(seed, 128), stain, (-18, 0, 0))).defects[0].length > 8


def test_a_good_surface_has_no_defects(large):
    verdict = large.check(surface(101, 128))
    assert (verdict.passed, verdict.defects, verdict.spot) == (True, (), None)
    assert (verdict.mask.shape, verdict.mask.dtype, verdict.mask.any()) == (SHAPE, bool, False)


@pytest.mark.parametrize(
    ("limits", "passed"),
    [
        ({}, False),
        ({"max_defects": 0}, False),
        ({"max_defects": 2}, False),
        ({"max_defects": 3}, True),
        ({"max_size": 0.8}, True),
        ({"max_size": 0.4}, False),
        ({"max_defects": 3, "max_size": 0.4}, False),
        ({"max_defects": 2, "max_size": 0.8}, False),
    ],
)
def test_few_small_defects_may_pass(large, limits, passed):
    verdict = large.check(spotted(101, (4, 5, 10))[0], **limits)
    assert (verdict.passed, verdict.score <= verdict.threshold) == (passed, passed)
    assert len(verdict.defects) == 3


@pytest.mark.slow
def test_an_allowed_pinhole_excuses_nothing_else(large, reference):
    image = marked(spotted(101, (3,))[0], disc(SHAPE, 34, 42, 24), (0, 14, 0))
    assert large.check(image, max_size=0.4).reason == "local"
    assert large.check(pitted(surface(101, 128, shift=(0, 4, 0))), max_defects=5).reason == "color"
    assert (reference.unit, large.unit) == ("pixels", "mm")
    assert [reference.check(pitted(surface(100)), max_size=n).passed for n in (3, 9)] == [
        False,
        True,
    ]


def test_a_defect_on_another_texture_is_still_local(large):
    verdict = large.check(marked(surface(100, 128, hurst=0.35), disc(SHAPE, 50, 60, 9), (0, 40, 0)))
    assert (verdict.reason, verdict.spot.kind, len(verdict.defects)) == ("local", "colored spot", 1)
    assert "also, the surface is rougher" in verdict.message


def test_the_size_of_a_pixel_comes_from_the_files(quick_learn, tmp_path, reference):
    def tiff(name, image, per_centimeter=(100, 50)):
        tifffile.imwrite(tmp_path / name, image, resolution=per_centimeter, resolutionunit=3)
        return tmp_path / name

    calibrated = quick_learn([tiff(f"{n}.tif", image) for n, image in enumerate(good(19))])
    assert calibrated.spacing == pytest.approx((0.2, 0.1))
    for learned in (calibrated, reference):
        (defect,) = learned.check(tiff("a.tif", pitted(surface(100)))).defects
        assert defect.area_mm2 == pytest.approx(0.5, rel=0.1)
        assert defect.length_mm == pytest.approx(np.hypot(1, 0.5), rel=0.1)
    assert (
        "pixel width is 0.05 mm, not 0.1"
        in calibrated.check(tiff("b.tif", good()[0], (200, 50))).message
    )


def test_both_color_differences(large):
    change = large.check(surface(100, 128, shift=(0, 3, 4))).change
    assert change.delta_e00 == pytest.approx(deltaE_ciede2000([50, 5, 10], [50, 8, 14]), abs=0.4)
    (defect,) = large.check(marked(surface(101, 128), disc(SHAPE, 60, 60, 14), (0, 0, 30))).defects
    assert defect.delta_e00 == pytest.approx(deltaE_ciede2000([50, 5, 10], [50, 5, 40]), rel=0.25)


@pytest.mark.parametrize("seed", range(5))
def test_length_is_the_longest_extent(seed):
    mask = np.random.default_rng(seed).random((20, 30)) < 0.05
    assert feret_diameter(mask, (1, 1)) == pytest.approx(
        pdist(np.argwhere(mask)).max() + 1, abs=0.01
    )
    assert feret_diameter(np.ones((1, 7), bool), (3, 2)) == 14
    assert feret_diameter(np.ones((1, 1), bool), (1, 1)) == 1


def test_real_leather(quick_learn, data):
    folder = data / "surfaces" / "leather"
    reference, overlaps = quick_learn(folder / "train"), []
    for path in sorted((folder / "defective" / "color").iterdir()):
        verdict, true = (
            reference.check(path),
            tg.read_image(folder / "masks" / "color" / path.name) > 0,
        )
        assert verdict.reason == "local"
        overlaps.append((verdict.mask & true).sum() / (verdict.mask | true).sum())
    assert np.median(overlaps) > 0.6
    assert sum(not reference.check(path) for path in (folder / "good").iterdir()) <= 4
