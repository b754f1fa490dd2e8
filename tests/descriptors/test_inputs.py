"""The inputs on which color tools go wrong, for each of the paper's descriptors."""

import pickle

import color_oracles
import numpy as np
import pytest

import texgauge as tg
from texgauge.core import parallel
from texgauge.descriptors.baseline import SixNumbers
from texgauge.descriptors.registry import BUILT_IN, as_descriptor

PHOTO = np.random.default_rng(0).integers(256, size=(24, 31, 3), dtype=np.uint8)


@pytest.fixture(
    params=[name for name in BUILT_IN if not name.startswith(("multi", "material", "net"))]
)
def descriptor(request):
    return as_descriptor(request.param)


def assert_same(descriptor, image, expected, mask=None):
    found = descriptor.describe(image, mask=mask)
    np.testing.assert_allclose(found, descriptor.describe(expected), rtol=1e-9, atol=1e-12)


def test_integers_do_not_wrap(descriptor):
    wide = PHOTO.astype(np.int64)
    assert_same(descriptor, PHOTO, PHOTO / 255)
    assert_same(descriptor, PHOTO.astype(np.uint16) * 257, PHOTO)
    assert_same(descriptor, (wide * 235 - 30000).astype(np.int16), (wide * 235 + 2768) / 65535)
    assert_same(descriptor, PHOTO > 127, (PHOTO > 127) * 1.0)
    for limits in (np.iinfo(np.int64), np.iinfo(np.uint64)):
        extremes = np.array([limits.min, limits.max], limits.dtype)[PHOTO // 128]
        assert_same(descriptor, extremes, PHOTO > 127)


def test_views_equal_a_copy_and_are_not_changed(descriptor):
    floats = PHOTO / 255
    floats.flags.writeable = False
    for view in (floats, floats[2:20:2, ::-1], floats.transpose(1, 0, 2), PHOTO[..., ::-1]):
        assert_same(descriptor, view, view.copy(order="C"))
    for other in (floats.astype(">f8"), floats.tolist(), np.asfortranarray(floats)):
        assert_same(descriptor, other, floats)
    planar = np.ascontiguousarray(floats.transpose(2, 0, 1))
    descriptor.describe(planar.transpose(1, 2, 0))
    assert np.array_equal(planar.transpose(1, 2, 0), floats)


def test_a_region_equals_its_crop_whatever_lies_outside(descriptor):
    inside = np.zeros(PHOTO.shape[:2], bool)
    inside[3:20, 5:27] = True
    crop, within = PHOTO[3:20, 5:27], np.dstack([inside] * 3)
    for wild in (1e300, -np.inf, np.nan):
        assert_same(descriptor, np.where(within, PHOTO / 255, wild), crop, inside * 255)
    assert_same(descriptor, np.where(within, PHOTO / 255, np.nan), crop)
    assert_same(descriptor, np.ma.array(PHOTO, mask=~within), crop)


def test_unusable_regions_are_named(descriptor):
    for count in (0, 1):
        with pytest.raises(ValueError, match=f"region of {count} pixels"):
            descriptor.describe(PHOTO, np.arange(24 * 31).reshape(24, 31) < count)
    with pytest.raises(ValueError, match=r"\(31, 24\).*\(24, 31\)"):
        descriptor.describe(PHOTO, np.ones((31, 24)))


def test_divergences_are_finite_symmetric_and_zero_for_equals(descriptor):
    draws = np.random.default_rng(1)
    images = [
        PHOTO,
        PHOTO[..., 0],
        PHOTO[..., 1],
        np.zeros((9, 9)),
        np.full((9, 9, 3), (1, 0, 0.3)),
    ]
    images += [draws.random((*shape, 3)) for shape in ((10, 10), (7, 300), (129, 129))]
    stack = np.array([descriptor.describe(image) for image in images])
    found = descriptor.divergence(stack, stack)
    assert stack.ndim == 2
    assert np.isfinite(found).all()
    assert (found >= 0).all()
    assert (found[0, 1:] > 0).all()
    assert not np.diag(found).any()
    assert np.array_equal(found, found.T)
    assert np.array_equal(descriptor.divergence(stack[2], stack[:3]), found[2:3, :3])
    assert descriptor.divergence(stack[:0], stack).shape == (0, len(stack))
    with pytest.raises(ValueError, match="not this descriptor's"):
        descriptor.divergence(stack[:, 1:], stack[:, 1:])


def test_rounding_in_a_gray_image_is_no_texture(descriptor):
    gray = PHOTO[..., 0] / 255
    noisy = gray[..., None] * (1 + 2e-16 * np.random.default_rng(0).integers(-2, 3, PHOTO.shape))
    assert descriptor.divergence(descriptor.describe(gray), descriptor.describe(noisy)) < 1e-9


def test_threads_and_pickling_change_no_bit(descriptor):
    image = np.random.default_rng(0).random((150, 500, 3))
    with parallel.limited(1):
        alone = descriptor.describe(image)
    with parallel.limited(3):
        assert np.array_equal(pickle.loads(pickle.dumps(descriptor)).describe(image), alone)


def test_six_numbers_equal_their_oracle():
    inside = PHOTO[..., 0] > 30
    expected = color_oracles.six_numbers(color_oracles.convert(PHOTO / 255, "lab"), inside)
    np.testing.assert_allclose(SixNumbers().describe(PHOTO, inside), expected)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("C2O lab", tg.C2O()),
        ("rc2o_sensor", tg.RC2O("sensor")),
        ("lbp", tg.ColorLBP()),
        ("ccma-ciergb", tg.ColorLBP("ciergb", cross=True)),
        ("texgauge:RC2O", tg.RC2O()),
    ],
)
def test_names(name, expected):
    assert as_descriptor(name) == expected


@pytest.mark.parametrize(
    ("given", "message"),
    [("gabor", "choose from"), ("math:nothing", "AttributeError"), ("math:pi", "not a descriptor")],
)
def test_unknown_names(given, message):
    with pytest.raises((ValueError, TypeError), match=message):
        as_descriptor(given)
