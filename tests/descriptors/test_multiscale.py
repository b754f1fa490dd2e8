import math
import pickle
from functools import cache

import multiscale_oracles
import numpy as np
import pytest
from scipy import ndimage
from skimage import data as samples

import texgauge as tg
from texgauge.calibration.scales import PLAIN_COVARIANCE, PLAIN_MEAN
from texgauge.descriptors.multiscale import TERMS

PHOTO = np.random.default_rng(0).integers(256, size=(40, 48, 3), dtype=np.uint8)
PLAIN = tg.Multiscale()


@pytest.fixture(params=[False, True], ids=["plain", "invariant"])
def descriptor(request):
    return tg.Multiscale(rotation_invariant=request.param)


@cache
def fractal(seed, hurst=0.5, shift=(0, 0, 0), contrast=1, size=128, **options):
    covariance = np.multiply(PLAIN_COVARIANCE, contrast**2)
    return tg.color_fbm(size, hurst, np.add(PLAIN_MEAN, shift), covariance, rng=seed, **options)


@cache
def turned_brick(degrees):
    return ndimage.rotate(samples.brick() / 255, degrees, reshape=False)[136:376, 136:376]


def assert_same(descriptor, image, expected, mask=None):
    signature = descriptor.describe(image, mask=mask)
    np.testing.assert_allclose(signature, descriptor.describe(expected), rtol=1e-8, atol=1e-8)


@pytest.mark.kernels
def test_the_divergence_equals_the_oracle():
    images = [fractal(1, size=32), fractal(2, shift=(0.1, 0, 0), size=(27, 35)), PHOTO]
    images.append(samples.grass()[:30, :30])
    labs = [tg.to_lab(image) for image in images]
    slow = [multiscale_oracles.statistics(lab, np.ones(lab.shape[:2], bool)) for lab in labs]
    expected = [[multiscale_oracles.divergence(a, b, TERMS) for b in slow] for a in slow]
    signatures = [PLAIN.describe(image) for image in images]
    np.testing.assert_allclose(PLAIN.divergence(signatures, signatures), expected, rtol=1e-7)


def test_any_image_has_a_finite_signature_of_one_length_and_a_true_divergence(descriptor):
    rng = np.random.default_rng(1)
    ramp = np.tile(np.linspace(0.2, 0.8, 40), (40, 1))
    images = [
        *(rng.random(shape) for shape in [(3, 3), (10, 10, 3), (7, 300), (32, 32), (129, 129, 3)]),
        *(np.full((32, 32), value) for value in (0.0, 0.3, 1.0)),
        *(np.full((33, 35, 3), (200, 10, 90), np.uint8), ramp, ramp > 0.5),
        *(np.indices((32, 32)).sum(axis=0) % 2 == 0, rng.uniform(-2, 3, (32, 32, 3))),
    ]
    stack = np.array([descriptor.describe(image) for image in images])
    divergences, parts = descriptor.divergence(stack, stack), descriptor.parts(stack, stack)
    assert np.isfinite(divergences).all()
    assert np.array_equal(divergences, divergences.T)
    assert np.array_equal(divergences == 0, np.eye(len(images), dtype=bool))
    assert np.min(parts) == 0
    assert np.array_equal(parts.color + parts.contrast + parts.roughness, divergences)
    assert descriptor.divergence(stack[0], stack).tolist() == divergences[:1].tolist()


def test_blocks_of_a_large_comparison_equal_single_pairs():
    stack = np.array([PLAIN.describe(image) for image in multiscale_oracles.small_textures(7)])
    rows, cols = np.arange(40) % 7, np.arange(1100) % 6
    expected = PLAIN.divergence(stack, stack)[np.ix_(rows, cols)]
    assert np.array_equal(PLAIN.divergence(stack[rows], stack[cols]), expected)
    assert PLAIN.divergence(stack, stack[:0]).shape == (7, 0)


def test_integers_do_not_wrap(descriptor):
    wide = PHOTO.astype(np.int64)
    assert_same(descriptor, PHOTO, PHOTO / 255)
    assert_same(descriptor, PHOTO.astype(np.uint16) * 257, PHOTO)
    assert_same(descriptor, (wide * 235 - 30000).astype(np.int16), (wide * 235 + 2768) / 65535)
    for kind in (np.int64, np.uint64):
        ends = np.array([np.iinfo(kind).min, np.iinfo(kind).max], kind)
        assert_same(descriptor, ends[PHOTO // 128], PHOTO > 127)


def test_any_layout_in_memory_equals_a_copy(descriptor):
    floats = PHOTO / 255
    floats.flags.writeable = False
    for view in (floats[1::2, ::-1], floats.transpose(1, 0, 2), floats.astype(">f8")):
        assert_same(descriptor, view, np.array(view, float, order="C"))
    assert_same(descriptor, floats.tolist(), floats)


def test_gray_is_the_same_however_it_is_stored(descriptor):
    gray = PHOTO[..., 0]
    assert_same(descriptor, np.dstack([gray] * 3), gray)
    rounded = gray[..., None] / 255 * (1 + 1e-13 * np.random.default_rng(2).random(PHOTO.shape))
    assert_same(descriptor, rounded, gray)


def test_a_region_equals_its_crop_whatever_lies_outside(descriptor):
    inside = np.zeros(PHOTO.shape, bool)
    inside[3:36, 5:39] = True
    crop = PHOTO[3:36, 5:39]
    assert_same(descriptor, np.where(inside, PHOTO / 255, 1e300), crop, mask=inside[..., 0])
    assert_same(descriptor, np.where(inside, PHOTO / 255, np.nan), crop)
    assert_same(descriptor, np.ma.array(PHOTO, mask=~inside), crop)


@pytest.mark.parametrize("part", [np.s_[:0], np.s_[4, 4], np.s_[4], np.s_[4:6]])
def test_a_region_without_a_square_is_refused(part):
    mask = np.zeros(PHOTO.shape[:2], bool)
    mask[part] = True
    with pytest.raises(ValueError, match=r"too small for Multiscale.*3 × 3"):
        PLAIN.describe(PHOTO, mask=mask)


def test_wrong_arguments_are_named():
    signature = PLAIN.describe(PHOTO)
    with pytest.raises(TypeError, match="rotation_invariant='yes'"):
        tg.Multiscale("yes")
    with pytest.raises(ValueError, match="divide 8-bit values by 255"):
        PLAIN.describe(PHOTO * 1.0)
    with pytest.raises(ValueError, match="not this descriptor's"):
        tg.Multiscale(True).divergence(signature, signature)
    with pytest.raises(ValueError, match="altered"):
        PLAIN.divergence(signature, 0 * signature)
    with pytest.raises(ValueError, match="2 signatures"):
        PLAIN.summary([signature, signature])
    assert pickle.loads(pickle.dumps(PLAIN)) == PLAIN


@pytest.mark.parametrize("white", [np.uint8(255), np.uint16(65535), 1.0])
def test_flat_white_has_full_lightness_and_no_texture(white):
    signature = PLAIN.describe(np.full((32, 32, 3), white))
    expected = {"L": 100, "a": 0, "b": 0, "contrast": 0, "hurst": math.nan}
    assert PLAIN.summary(signature) == pytest.approx(expected, abs=1e-9, nan_ok=True)
    assert np.count_nonzero(signature[PLAIN.layout["fine_patterns"]]) == 1
    assert math.isnan(PLAIN.difference(signature, PLAIN.describe(PHOTO))["contrast_ratio"])
    assert PLAIN.difference(PLAIN.describe(PHOTO), signature)["contrast_ratio"] == 0


@pytest.mark.parametrize("hurst", [0.05, 0.3, 0.6, 0.9])
@pytest.mark.parametrize("size", [128, (12, 400)])
def test_the_summary_recovers_a_fractals_parameters(hurst, size):
    images = [fractal(seed, hurst, size=size, spread="image") for seed in range(6)]
    summaries = [PLAIN.summary(PLAIN.describe(image)) for image in images]
    assert np.mean([summary.pop("hurst") for summary in summaries]) == pytest.approx(
        hurst, abs=0.025
    )
    assert summaries[0] == pytest.approx({"L": 50, "a": 5, "b": 10, "contrast": math.sqrt(54)})


def test_white_noise_has_hurst_0_and_its_blur_more_than_1():
    noise = np.random.default_rng(3).uniform(0.4, 0.6, (128, 128))
    assert PLAIN.summary(PLAIN.describe(noise))["hurst"] < 0.01
    assert PLAIN.summary(PLAIN.describe(ndimage.gaussian_filter(noise, 6)))["hurst"] > 1


@pytest.mark.parametrize(
    ("part", "change"),
    [
        ("color", {"shift": (0, 2, 0)}),
        ("color", {"shift": (-3, 0, 0)}),
        ("contrast", {"contrast": 1.2}),
        ("roughness", {"hurst": 0.4}),
        ("roughness", {"hurst": 0.7}),
    ],
)
def test_a_change_shows_in_its_own_part(descriptor, part, change):
    a = [descriptor.describe(fractal(seed)) for seed in range(3)]
    b = [descriptor.describe(fractal(seed, **change)) for seed in range(3, 6)]
    share = getattr(descriptor.parts(a, b), part) / descriptor.divergence(a, b)
    assert share.min() > 0.6


def test_the_difference_goes_from_the_first_to_the_second():
    a = PLAIN.describe(fractal(0, 0.3, spread="image"))
    b = PLAIN.describe(fractal(1, 0.5, shift=(3, 0, 4), contrast=1.5, spread="image"))
    difference = PLAIN.difference(a, b)
    assert (difference["delta_e"], difference["contrast_ratio"]) == pytest.approx((5, 1.5))
    assert difference["delta_h"] == pytest.approx(0.2, abs=0.03)
    assert difference["divergence"] == PLAIN.divergence(a, b).item()


def test_only_the_option_ignores_quarter_turns_and_mirrors():
    image, invariant = samples.astronaut()[:64, 200:296], tg.Multiscale(rotation_invariant=True)
    for turned in (np.rot90(image), np.rot90(image, 2), image[:, ::-1]):
        assert_same(invariant, turned, image)
        assert PLAIN.divergence(PLAIN.describe(turned), PLAIN.describe(image)) > 1


@pytest.mark.parametrize("angle", [20, 45, 70])
def test_the_option_brings_any_turn_closer_than_the_plain_form_does(angle):

    def between(descriptor):
        return descriptor.divergence(
            *(descriptor.describe(turned_brick(a)) for a in (5, 5 + angle))
        )

    assert between(tg.Multiscale(rotation_invariant=True)) < between(PLAIN) - 5


def test_a_small_image_is_not_near_to_everything():
    grass, gravel = samples.grass(), samples.gravel()
    query = PLAIN.describe(grass[:200, :200])
    others = [grass[300:500, 300:500], *(gravel[at : at + 32, :32] for at in range(0, 480, 32))]
    assert PLAIN.divergence(query, [PLAIN.describe(image) for image in others]).argmin() == 0


@pytest.mark.slow
def test_it_beats_six_numbers_near_the_limit():
    assert tg.calibrate(PLAIN, "fine", rng=7).score("all").precision > 0.78


def test_it_retrieves_color_photographs(data):
    assert tg.calibrate(PLAIN, folder=data / "vistex54").score("all").precision > 0.92
