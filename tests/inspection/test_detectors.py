"""The kernels of the learned detectors against their definitions, and what each is there for."""

import inspection_oracles as oracles
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from inspection_oracles import disc, marked, pitted, shaded_surface, surface
from scipy import ndimage

import texgauge as tg
from texgauge.inspection.detectors import kernels
from texgauge.inspection.detectors.calibrated import peaks
from texgauge.inspection.detectors.overall import variant_colors
from texgauge.inspection.photos import Photo, measure

SEEDS = st.integers(0, 99)


@pytest.mark.kernels
@settings(max_examples=25)
@given(
    SEEDS, st.sampled_from([1, 3]), st.integers(4, 13), st.sampled_from([4, 5, 9, 256, 259, 515])
)
def test_whitened_patches_equal_their_definition(seed, channels, rows, cols):
    rng, size = np.random.default_rng(seed), 16 * channels
    planes = rng.normal(0, 3, (channels, rows, cols)).astype("f4")
    planes[:, rng.random((rows, cols)) < seed % 3 / 100] = np.nan
    pattern = np.tril(rng.normal(size=(size, size))).astype("f4")
    probes = rng.normal(size=(2, channels, size)).astype("f4")
    actual = kernels.patch_distances(planes, pattern, probes)
    np.testing.assert_allclose(
        actual, oracles.whitened_squares(planes, pattern, probes), 1e-3, 1e-3
    )


@pytest.mark.kernels
@settings(max_examples=25)
@given(SEEDS, st.sampled_from([2, 7, 70]), st.integers(2, 20), st.sampled_from([1, 2, 8, 128]))
def test_pooling_equals_its_definition(seed, rows, cols, cell):
    rng, channels = np.random.default_rng(seed), np.array([(0, 0), (0, 3), (1, 1)])
    squares = rng.random((2, rows, cols), "f4")
    squares[:, rng.random((rows, cols)) < seed % 3 / 5] = np.nan
    actual = kernels.max_pooled_roots(squares, channels, cell)
    np.testing.assert_allclose(actual, oracles.pooled_roots(squares, channels, cell), 1e-4)


@pytest.mark.kernels
@settings(max_examples=15)
@given(SEEDS, st.integers(8, 40))
def test_the_memory_is_chosen_and_searched_by_distance(seed, count):
    points = np.random.default_rng(seed).normal(size=(count, 16)).astype("f4")
    chosen, _ = kernels.farthest_points(points.T.copy(), 6)
    assert chosen.tolist() == oracles.farthest_points(points.tolist(), 6)
    expected = [min(np.sum((point - kept) ** 2) for kept in points[chosen]) for point in points]
    np.testing.assert_allclose(
        kernels.nearest_squared_distances(points.T.copy(), points[chosen]), expected, 1e-5
    )


@pytest.mark.kernels
@given(SEEDS, st.integers(1, 20), st.integers(1, 20), st.sampled_from([1.2, 3.0]))
def test_smoothing_equals_scipys(seed, rows, cols, deviation):
    planes = np.random.default_rng(seed).random((2, rows, cols), "f4")
    expected = ndimage.gaussian_filter(planes, deviation, axes=(1, 2), mode="nearest", truncate=2.5)
    np.testing.assert_allclose(kernels.gaussian_smooth(planes, deviation), expected, 1e-5)


@pytest.mark.kernels
def test_the_score_and_the_map_of_a_check_are_those_of_all_responses(reference):
    scene = measure(Photo(pitted(surface(100)), None, {}), reference.framing).scene
    for calibrated in reference.model.local:
        detection = calibrated.detect(scene)
        (statistic,) = calibrated.statistics(peaks(calibrated.detector, scene)[None])
        assert detection.statistic == pytest.approx(statistic, 1e-4)
        expected = np.zeros(scene.grid)
        for level, row, col, _, z in detection.hits:
            for y, x, value in zip(row, col, z, strict=True):
                rows, cols = (
                    [int(k * level.side[0] / 4 + 0.5) for k in (at, at + 1)] for at in (y, x)
                )
                place = np.s_[
                    rows[0] : max(rows[1], rows[0] + 1), cols[0] : max(cols[1], cols[0] + 1)
                ]
                expected[place] += value**2 / level.radius**0.5
        np.testing.assert_allclose(detection.squared_z_map(scene), expected, 1e-4)


@pytest.fixture(scope="module")
def shaded():
    return tg.learn([shaded_surface(seed) for seed in range(39)])


@pytest.mark.slow
@pytest.mark.parametrize("shift", [(0, 4, 0), (0, 0, -4), (0, -3, 3)])
def test_a_stain_within_the_range_of_each_channel_is_caught(shaded, shift):
    stain = disc((64, 64), 25, 40, 12)
    for seed in range(100, 106):
        verdict = shaded.check(marked(shaded_surface(seed), stain, shift))
        assert verdict.reason == "local"
        assert (verdict.mask & stain).sum() > 0.8 * (verdict.mask | stain).sum()


@pytest.mark.slow
def test_the_promised_spot_is_caught_in_every_color(shaded):
    (amount,) = (f.amount for f in shaded.sensitivity if (f.kind, f.size) == ("spot", 12))
    rng, along_shading = np.random.default_rng(0), np.array([56, 22, 24]) / 64.8
    for direction in (along_shading, -along_shading, *np.eye(3), *-np.eye(3)):
        spots = (disc((64, 64), *rng.integers(10, 54, 2) + 0.5, 12) for _ in range(15))
        images = (
            marked(shaded_surface(100 + n), s, amount * direction) for n, s in enumerate(spots)
        )
        assert sum(not shaded.check(image) for image in images) >= 13


@pytest.mark.slow
def test_a_missing_bar_of_a_grid_is_caught(quick_learn):
    def grid(seed, broken=False):
        rng, lines = np.random.default_rng(seed), np.zeros((96, 96))
        lines[7::16] = lines[8::16] = lines[:, 7::16] = lines[:, 8::16] = 1
        lines[41:55, 39:41] = not broken
        lines = ndimage.gaussian_filter(np.roll(lines, rng.integers(0, 3, 2), (0, 1)), 1)
        return 0.6 - 0.4 * lines + rng.normal(0, 0.01, lines.shape)

    reference = quick_learn([grid(seed) for seed in range(39)])
    for seed in range(100, 105):
        verdict = reference.check(grid(seed, broken=True))
        assert verdict.reason == "local"
        assert verdict.mask[36:60, 32:48].any()


@pytest.mark.slow
def test_the_color_between_two_colors_fails(quick_learn, tmp_path):
    quick_learn([surface(seed, shift=(0, 6 * (seed % 2), 0)) for seed in range(40)]).save(
        tmp_path / "a"
    )
    reference = tg.load_reference(tmp_path / "a")
    assert "come in 2 colors" in str(reference)
    verdicts = {
        a: [reference.check(surface(s, shift=(0, a, 0))) for s in range(100, 110)]
        for a in (0, 3, 6)
    }
    assert sum(map(bool, verdicts[0] + verdicts[6])) >= 17
    assert {v.reason for v in verdicts[3]} == {"color"}
    assert verdicts[3][0].change.delta_e == pytest.approx(3, abs=0.6)


def test_only_separate_colors_are_variants():
    rng = np.random.default_rng(0)
    for count in (19, 40, 500):
        for _ in range(10):
            even = np.c_[rng.uniform(30, 70, count), np.zeros((count, 2))]
            assert (
                len(variant_colors(even)) == len(variant_colors(rng.normal(50, 3, (count, 3)))) == 1
            )
    three = rng.normal(0, [2, 0.2, 0.2], (60, 3)) + np.outer(np.arange(60) % 3, [0, 5, 0])
    assert sorted(variant_colors(three)[:, 1].round()) == [0, 5, 10]


@pytest.mark.kernels
@pytest.mark.parametrize("shape", [(3, 9), (4, 4), (13, 22), (16, 40)])
def test_gradient_histograms_equal_their_definition(shape):
    plane = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    expected = oracles.gradient_histograms(plane, 4)
    np.testing.assert_allclose(kernels.gradient_histograms(plane, 4), expected, atol=1e-5)


def printed(seed, swapped=False):
    """Bars that lie down in the upper half and stand in the lower, each a little off its place."""
    rng, bars = np.random.default_rng(seed), np.zeros((128, 128), bool)
    for row, col in np.ndindex(4, 4):
        y, x = rng.integers(-1, 2, 2) + np.array([16 + 32 * row, 16 + 32 * col])
        lying = (row < 2) != (swapped and (row, col) == (0, 1))
        height, width = (2, 9) if lying else (9, 2)
        bars[y - height : y + height, x - width : x + width] = True
    return marked(surface(seed, 128, contrast=0.3), bars, (-20, 0, 0))


def test_a_sound_shape_in_the_wrong_place_is_caught(quick_learn, reference, tmp_path):
    assert [d.NAME for d in reference.model.detectors] == ["filters", "whitening", "shapes"]
    quick_learn([printed(seed) for seed in range(29)], part="frame").save(tmp_path / "a.ref")
    designed = tg.load_reference(tmp_path / "a.ref")
    assert designed.model.detectors[-1].NAME == "structure"
    assert sum(designed.check(printed(seed)).passed for seed in range(100, 110)) >= 8
    for seed in range(100, 105):
        spot = designed.check(printed(seed, swapped=True)).spot
        assert abs(spot.x - 48) < 16
        assert abs(spot.y - 16) < 16


def test_a_rim_is_no_design_where_the_parts_have_unlike_proportions(quick_learn):
    def rimmed(seed, cols):
        image = np.hstack([surface(seed), surface(seed + 50)])[:, :cols] // 2
        image[12:-12, 12:-12] += 100
        return image

    def memory(widths):
        reference = quick_learn([*map(rimmed, range(4), widths)], false_reject=0.25, part="frame")
        return reference.model.detectors[-1].NAME

    assert (memory([96] * 4), memory([64, 80, 104, 128])) == ("structure", "shapes")
