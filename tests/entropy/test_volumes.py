"""Volumes, joined channels, draws of templates and the shuffled control, on arrays."""

import math

import numpy as np
import pytest
import volume_oracles as oracles
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

import texgauge as tg
from texgauge.entropy.registry import MEASURES

#: As the oracles have them.
OPTIONS = {
    "distribution": {"bins": 8},
    "sample": {"r": 0.9},
    "fuzzy": {"r": 0.9},
    "espinosa": {"share": 0.25},
}
each_measure = pytest.mark.parametrize("name", MEASURES)
pytestmark = pytest.mark.filterwarnings("ignore::texgauge.UndefinedEntropyWarning")


def lumpy(shape, seed=0, kind="u2"):
    smooth = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 0.8)
    unit = (smooth - smooth.min()) / np.ptp(smooth)
    return unit if kind == "f8" else (unit * {"u1": 255, "u2": 60_000}[kind]).astype(kind)


def value(name, image, **options):
    return tg.measure(image, name, **OPTIONS.get(name, {}) | options).value


@pytest.mark.kernels
@each_measure
@settings(max_examples=25)
@given(
    st.integers(0, 99),
    st.sampled_from([1, 1, 2, 3]),
    st.sampled_from([(1, 2, 2), (2, 2, 2), (2, 1, 2), (1, 1, 2), (3, 1, 1)]),
    st.sampled_from(["u1", "u2", "f8"]),
    st.sampled_from([1, 1, 2]),
)
def test_every_measure_equals_its_definition(name, seed, channels, m, kind, delay):
    volume = lumpy((channels, 3 + delay, 4 + delay + seed % 2, 6), seed, kind)
    mask = None if seed % 3 else np.random.default_rng(seed).random(volume.shape[1:]) > 0.04
    expected = oracles.value(name, oracles.voxels(volume, mask), channels, m, delay)
    given = (volume[0], {}) if channels == 1 else (np.moveaxis(volume, 0, -1), {"channel_axis": -1})
    measured = value(name, given[0], m=m, delay=delay, mask=mask, **given[1])
    assert measured == pytest.approx(expected, abs=1e-7, nan_ok=True)


@each_measure
def test_a_color_image_is_a_volume_that_does_not_grow(name):
    image = lumpy((3, 8, 7), kind="u1")
    expected = oracles.value(name, oracles.voxels(image[:, None]), 3, (1, 2, 2))
    function = getattr(tg, f"{name}_entropy")
    measured = function(image.transpose(1, 2, 0), channel_axis=-1, **OPTIONS.get(name, {}))
    assert measured == pytest.approx(expected, abs=1e-7)


@each_measure
def test_one_slice_is_the_image(name):
    image, options = lumpy((24, 30)), OPTIONS.get(name, {})
    assert value(name, image[None], m=(1, 2, 2)) == value(name, image)
    assert value(name, image[None], channel_axis=0) == value(name, image)
    for more in ({"scales": 3}, {"scales": 2, "refined": True}):
        flat = tg.multiscale_entropy(image[None], name, m=(1, 2, 2), **options, **more)
        assert flat.tolist() == tg.multiscale_entropy(image, name, **options, **more).tolist()


@pytest.mark.parametrize("kind", ["u1", "u2", "f8"])
def test_cubes_do_not_care_for_the_order_of_the_axes(kind):
    volume = lumpy((14, 17, 20), kind=kind)
    values = {
        tg.distribution_entropy(volume.transpose(o), (2, 2, 2))
        for o in ((0, 1, 2), (2, 0, 1), (1, 0, 2))
    }
    assert max(values) - min(values) < 1e-12


@pytest.mark.kernels
@each_measure
@pytest.mark.parametrize("m", [(1, 2, 2), (2, 2, 2)])
def test_a_box_as_mask_equals_the_crop_also_in_estimates(name, m):
    volume, mask = lumpy((14, 40, 36)), np.zeros((14, 40, 36), bool)
    mask[2:, 1:-3, 4:] = True
    options = {"m": m} | ({"error": 0.05} if "error" in MEASURES[name].__dataclass_fields__ else {})
    assert value(name, volume, mask=mask, **options) == value(name, volume[2:, 1:-3, 4:], **options)
    mask[...] = True
    mask[-1, -1, -1] = False  # so that the templates are found through the mask, all but one
    volume[-1, -1, -1] = volume[0, 0, 0]
    assert value(name, volume, mask=mask, **options) == pytest.approx(
        value(name, volume, **options), abs=0.1
    )


def test_scales_of_cubes_are_means_of_cubes():
    volume = lumpy((12, 14, 16))
    coarse = volume.reshape(6, 2, 7, 2, 8, 2).mean(axis=(1, 3, 5))
    measured = tg.multiscale_entropy(volume, "sample", scales=2, m=(2, 1, 1), r=0.9)[1]
    assert measured == pytest.approx(
        tg.sample_entropy(coarse, (2, 1, 1), tolerance=0.9 * volume.std())
    )


@each_measure
@pytest.mark.parametrize(
    ("m", "window"), [((1, 2, 2), (1, 7, 8)), ((1, 2, 2), (2, 6, 6)), ((2, 2, 2), (5, 5, 5))]
)
def test_a_map_of_a_volume_holds_the_measure_of_each_window(name, m, window):
    volume, mask = lumpy((6, 11, 12), kind="f8"), np.ones((6, 11, 12), bool)
    mask[0] = mask[3, 4, 5] = False
    options = {"m": m, "mask": mask, "keep_range": False, **OPTIONS.get(name, {})}
    measured = tg.entropy_map(volume, name, window=window, step=(1, 2, 3), **options)
    assert measured.shape == (7 - window[0], (11 - window[1]) // 2 + 1, (12 - window[2]) // 3 + 1)
    for place, mapped in np.ndenumerate(measured):
        box = tuple(
            slice(k * step, k * step + side)
            for k, step, side in zip(place, (1, 2, 3), window, strict=True)
        )
        assert mapped == pytest.approx(
            value(name, volume[box], m=m, mask=mask[box]), abs=1e-9, nan_ok=True
        )


def test_maps_of_joined_channels_and_with_one_range():
    image = lumpy((20, 20, 3), kind="u1")
    measured = tg.entropy_map(image, window=12, step=8, keep_range=False, channel_axis=2)
    assert measured[1, 0] == tg.distribution_entropy(image[8:, :12], channel_axis=2)
    kept = tg.entropy_map(image.T, m=(1, 2, 2), window=12, step=8)
    assert kept[2, 1, 0] == pytest.approx(
        tg.distribution_entropy(image.T[2, 8:, :12], value_range=(0, 255))
    )


@pytest.mark.parametrize(
    ("shape", "options", "words"),
    [
        ((9, 9, 9), {}, r"to_gray.*channel_axis.*three numbers"),
        ((9, 9), {"m": (2, 2, 2)}, r"\(slices, rows, cols\)"),
        ((9, 9), {"channel_axis": 0}, "needs 3 axes"),
        ((9, 9, 3), {"channel_axis": 3}, "channel_axis=3"),
        ((9, 9, 9), {"m": (2, 2, 2, 2)}, "is not a size"),
        ((12, 12, 12), {"m": (11, 11, 11)}, "1,331 values is past the limit"),
        ((9, 9, 9), {"m": (1, 2, 2), "mask": np.ones((8, 9, 9))}, r"\(8, 9, 9\) and the volume"),
        ((9, 9), {"templates": 1}, "templates=1"),
    ],
)
def test_wrong_arguments_are_named(shape, options, words):
    with pytest.raises(ValueError, match=words):
        tg.measure(lumpy(shape), **options)


@each_measure
def test_draws_make_regions_of_any_size_alike(name):
    noise = np.random.default_rng(0).normal(size=(8, 40, 40))
    options = (
        {"m": (1, 2, 2), "templates": 100}
        | OPTIONS.get(name, {})
        | ({"bins": 512} if name == "distribution" else {})
    )
    small, large = (tg.measure(part, name, **options) for part in (noise[:3, :18, :18], noise))
    assert (small.status, small.windows, large.windows) == ("estimated", 100, 100)
    assert small.value == pytest.approx(
        large.value,
        abs=0.25 if name in ("sample", "fuzzy") else 0.1 if name == "espinosa" else 0.01,
    )
    assert 0 < large.error < 0.1
    assert tg.measure(noise, name, **options) == large
    few = tg.measure(noise[:1, :9, :9], name, **options)
    assert (few.status, "use fewer templates" in few.message) == ("too_small", True)


@each_measure
def test_a_draw_has_the_range_and_deviation_of_its_own_values(name):
    image, grows = lumpy((1, 1, 7, 7)), name in ("sample", "fuzzy")
    small, large = (
        oracles.templates(oracles.voxels(image), 1, (1, 2, 2), 1, s, grows) for s in (0, grows)
    )
    drawn = dict(enumerate(x for template in large for x in template))
    measured = tg.measure(image[0, 0], name, templates=len(small), **OPTIONS.get(name, {}))
    assert (measured.status, measured.error) == ("ok", 0)
    assert measured.value == pytest.approx(
        oracles.of_templates(name, small, large, drawn), abs=1e-7
    )


@pytest.mark.parametrize("name", ["distribution", "sample"])
def test_the_error_of_draws_is_three_standard_errors(name, monkeypatch):
    image, results = lumpy((60, 60)), []
    for seed in range(12):
        monkeypatch.setattr("texgauge.entropy.subsample._SEED", seed)
        results.append(tg.measure(image, name, templates=300, **OPTIONS[name]))
    scatter = np.std([result.value for result in results], ddof=1)
    assert np.mean([result.error for result in results]) / 3 == pytest.approx(scatter, rel=0.5)


def test_the_control_keeps_the_histogram_and_nothing_else():
    image, mask = lumpy((70, 70), kind="u1"), np.tri(70, dtype=bool)
    result = tg.measure(image, "permutation", mask=mask, shuffled=True)
    assert result.value < 0.96 < 0.99 < result.shuffled
    assert math.isnan(result.shuffled_dequantized)
    mixed = image // 4
    mixed[50, 3] = 255  # a stray pixel, which the dequantized control leaves out too
    control = tg.measure(mixed, mask=mask, shuffled=True)
    mixed[mask] = np.random.default_rng(1).permutation(mixed[mask])
    other = tg.measure(np.where(mask, mixed, 99), mask=mask)
    assert control.shuffled == pytest.approx(other.value, abs=0.003)
    assert control.shuffled_dequantized == pytest.approx(other.dequantized, abs=0.003)


def test_the_control_keeps_joined_channels_together():
    gray = lumpy((40, 40))
    twice = tg.measure(np.dstack([gray, gray]), channel_axis=2, shuffled=True)
    assert twice.shuffled == tg.measure(gray, shuffled=True).shuffled
