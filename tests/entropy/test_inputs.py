"""The inputs on which other tools go wrong, across all six measures."""

import numpy as np
import pytest
from skimage import data

import texgauge as tg
from texgauge.entropy.registry import MEASURES

IMAGE = data.brick()[40:70, 20:55]
FLOATS = IMAGE + np.random.default_rng(0).random(IMAGE.shape)

every_measure = pytest.mark.parametrize("name", MEASURES)


def value(image, name, **options):
    result = tg.measure(image, name, **options)
    assert result.status == "ok"
    assert getattr(tg, f"{name}_entropy")(image, **options) == result.value
    return result.value


@every_measure
def test_one_picture_has_one_value(name):
    wide, levels = IMAGE.astype(np.int64), IMAGE - IMAGE.min()
    read_only = IMAGE.copy()
    read_only.flags.writeable = False
    forms = [
        wide * 1000,
        wide - 77,
        IMAGE * np.uint16(257),
        (wide * 235 - 30000).astype(np.int16),
        (wide - 128).astype(np.int8),
        (wide - 128) * 2**56,
        np.iinfo(np.int64).min + wide,
        np.iinfo(np.uint64).max - (255 - IMAGE).astype(np.uint64),
        levels.astype(np.uint64) * np.uint64((2**64 - 1) // int(levels.max())),
        IMAGE / 255,
        IMAGE / np.float32(255),
        (IMAGE / np.float32(255)).astype(float) * 1000,
        IMAGE / 255 + 1e6,
        IMAGE * 0.37 - 12.3,
        IMAGE * 1e300,
        IMAGE * 1e-300,
        IMAGE.astype(np.float16),
        IMAGE.astype(">u2"),
        (IMAGE / 255).astype(">f4"),
        IMAGE.T.copy().T,
        np.repeat(IMAGE, 2, axis=1)[:, ::2],
        read_only,
        IMAGE.tolist(),
    ]
    assert {value(form, name) for form in forms} == {value(IMAGE, name)}
    assert value(IMAGE > 100, name) == value((IMAGE > 100) * 9.5, name)


@every_measure
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("span", [300, 65535])
def test_sixteen_bit_levels_are_found_in_floats(name, dtype, span):
    levels = (65535 - (FLOATS - FLOATS.min()) / np.ptp(FLOATS) * span).astype(np.uint16)
    assert value(levels / dtype(65535), name) == value(levels, name)


@every_measure
def test_other_floats_agree_to_rounding(name):
    for form in (FLOATS * 1000, FLOATS + 1000, FLOATS * 1e300, FLOATS * 1e-300):
        assert value(form, name) == pytest.approx(value(FLOATS, name), abs=1e-7)


def test_distribution_ignores_inversion_flips_and_turns():
    forms = [255 - IMAGE, IMAGE[::-1], IMAGE[:, ::-1], *(np.rot90(IMAGE, n) for n in range(4))]
    assert len({value(form, "distribution") for form in forms}) == 1


@pytest.mark.parametrize("name", ["sample", "espinosa"])
def test_a_tolerance_is_in_pixel_units_and_includes_its_end(name):
    expected = value(IMAGE, name, tolerance=5)
    assert expected == value(IMAGE, name, tolerance=5.99) != value(IMAGE, name, tolerance=4.99)
    assert value(IMAGE / np.float32(255), name, tolerance=5 / 255) == expected
    assert value(IMAGE * np.uint16(257), name, tolerance=5 * 257) == expected


def test_a_huge_pixel_does_not_turn_the_rest_into_one_level():
    image = FLOATS.copy()
    image[-1, -1] = 1e12
    assert tg.measure(image, "sample", tolerance=5).B == tg.measure(FLOATS, "sample", tolerance=5).B
    assert "stray" in tg.measure(image).message
    assert not tg.measure(image, value_range=(0, 255)).message
    assert not tg.measure(data.grass()[:100, :100]).message


@every_measure
@pytest.mark.parametrize("level", [0, 7, 0.3, True])
def test_a_flat_image_gives_zero(name, level):
    assert str(value(np.full((12, 12), level), name)) == "0.0"


@every_measure
@pytest.mark.parametrize("image", [IMAGE, IMAGE / 255, FLOATS])
def test_what_is_outside_never_matters(name, image):
    inside = np.zeros(image.shape, bool)
    inside[3:25, 9:33] = True
    wild = np.where(inside, image, np.resize([np.inf, -1e30, np.nan, 0.123], image.shape))
    before = wild.copy()
    expected = value(image[3:25, 9:33], name)
    assert value(wild, name, mask=inside) == expected
    assert value(wild, name, mask=inside * np.uint8(255)) == expected
    assert value(np.where(inside, image, np.nan), name) == expected
    assert value(np.ma.array(wild, mask=~inside), name) == expected
    np.testing.assert_array_equal(wild, before)
    with pytest.raises(ValueError, match="infinity"):
        tg.measure(wild, name)


@pytest.mark.slow
@every_measure
@pytest.mark.parametrize("shape", [(10, 10), (7, 300), (129, 129)])
def test_any_shape_and_any_spelling_of_m(name, shape):
    image = data.brick()[: shape[0], : shape[1]] // 8
    spellings = [(1, 3), [1, 3], np.array([1, 3]), (np.int8(1), np.uint64(3))]
    assert len({value(image, name, m=m) for m in spellings}) == 1
    assert value(image, name, m=np.int32(2)) == value(image, name)


@every_measure
def test_regions_without_room(name):
    def status(box, **options):
        mask = np.zeros(IMAGE.shape, bool)
        mask[box] = True
        with pytest.warns(tg.UndefinedEntropyWarning):
            assert np.isnan(getattr(tg, f"{name}_entropy")(IMAGE, mask=mask, **options))
        return tg.measure(IMAGE, name, mask=mask, **options).status

    assert status(np.s_[:0]) == "empty_region"
    assert status(np.s_[3, 4]) == status(np.s_[3]) == status(np.s_[:], m=31) == "too_small"
    assert tg.measure(IMAGE, name, m=500).status == "too_small"
    assert tg.measure(np.full((5, 5), np.nan), name).status == "empty_region"


def test_too_few_pairs_for_the_bins():
    assert tg.measure(IMAGE[:5, :5], bins=240).status == "ok"
    assert "bins=240" in tg.measure(IMAGE[:5, :5], bins=241).message


@pytest.mark.parametrize(
    ("name", "options"),
    [("sample", {"r": 0}), ("espinosa", {"tolerance": 0}), ("fuzzy", {"r": 1e-12})],
)
def test_no_matching_pairs(name, options):
    assert tg.measure(FLOATS, name, **options).status == "undefined"
    with pytest.warns(tg.UndefinedEntropyWarning, match="larger"):
        assert np.isnan(getattr(tg, f"{name}_entropy")(FLOATS, **options))


@every_measure
def test_wrong_arguments_are_named(name):
    with pytest.raises(ValueError, match="to_gray"):
        tg.measure(np.zeros((9, 9, 3)), name)
    with pytest.raises(ValueError, match=r"\(3, 3\).*\(30, 35\)"):
        tg.measure(IMAGE, name, mask=np.ones((3, 3)))
    with pytest.raises(TypeError, match="read_image"):
        tg.measure("a.png", name)
    wrong = [("m", 0), ("m", 2.5), ("m", (1, 2, 3)), ("delay", 0), ("base", 1), ("levels", 1)]
    for option, setting in [*wrong, ("threads", 0), ("value_range", (5, 5)), ("colour", 1)]:
        with pytest.raises((ValueError, TypeError), match=option):
            tg.measure(IMAGE, name, **{option: setting})


@pytest.mark.parametrize(
    ("name", "option", "setting"),
    [
        ("distribution", "bins", 1),
        ("distribution", "bins", 10**9),
        ("distribution", "binning", "log"),
        ("distribution", "error", -1),
        ("distribution", "m", 33),
        ("sample", "r", -0.1),
        ("sample", "tolerance", np.nan),
        ("fuzzy", "r", 0),
        ("dispersion", "classes", 1),
        ("permutation", "m", 1),
        ("espinosa", "share", 1.5),
    ],
)
def test_settings_out_of_range(name, option, setting):
    with pytest.raises(ValueError, match=f"{option}="):
        tg.measure(data.grass()[:60, :60], name, **{option: setting})
