import color_oracles
import numpy as np
import pytest
import skimage.color

import texgauge as tg
from texgauge.core import parallel
from texgauge.core.color import SPACES, XYZ_FROM_SRGB, from_lab, to_space


def wide(shape=(9, 13), seed=0):
    return np.random.default_rng(seed).uniform(-2, 3, (*shape, 3))


@pytest.mark.kernels
@pytest.mark.parametrize("space", SPACES)
@pytest.mark.parametrize("scale", [1, 0.1, 0.01])
def test_equals_oracle(space, scale):
    image = wide() * scale
    expected = color_oracles.convert(image, space)
    np.testing.assert_allclose(to_space(image, space), expected, atol=1e-10)


@pytest.mark.kernels
def test_lab_equals_scikit_image_and_returns_without_clipping():
    image = wide((200, 170))
    lab = skimage.color.rgb2lab(image)
    np.testing.assert_allclose(tg.to_lab(image), lab, atol=1e-10)
    np.testing.assert_allclose(from_lab(lab), image, atol=1e-6)


@pytest.mark.filterwarnings("ignore")
def test_lab_agrees_with_colour_science():
    import colour

    image = np.random.default_rng(1).random((20, 20, 3))
    expected = colour.XYZ_to_Lab(colour.sRGB_to_XYZ(image))
    np.testing.assert_allclose(tg.to_lab(image), expected, atol=0.03)


@pytest.mark.parametrize(
    "dtype", ["u1", "u2", ">u2", "u4", "u8", "i1", "i2", "i8", "f2", "f8", "?"]
)
def test_black_and_white_in_every_type(dtype):
    ends = (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype[-2:-1] in ("u", "i") else (0, 1)
    lab = tg.to_lab(np.array([ends], dtype))
    np.testing.assert_allclose(lab, [[[0, 0, 0], [100, 0, 0]]], atol=1e-12)


def test_gray_has_no_chroma_even_with_rounding_noise():
    gray = np.repeat(np.random.default_rng(0).random((30, 30, 1)), 3, axis=2)
    gray[..., 0] = gray[..., 0].astype(np.float32)
    assert not tg.to_lab(gray)[..., 1:].any()


def test_sensor_matrix():
    image = wide()
    xyz = skimage.color.rgb2xyz(image)
    matrix = np.array([[1, 0.2, 0], [0, 1, 0.1], [0.3, 0, 1]])
    np.testing.assert_allclose(to_space(image, "sensor", matrix), xyz @ matrix.T, atol=1e-12)
    linear = to_space(image, "sensor", np.linalg.inv(XYZ_FROM_SRGB))
    np.testing.assert_allclose(linear, to_space(image, "sensor"), atol=1e-12)


def test_nan_and_masked_pixels_stay_outside():
    image = np.full((2, 2, 3), 0.5)
    image[0, 0, 1], image[1, 1] = np.nan, 1e30
    lab = tg.to_lab(np.ma.masked_greater(image, 1))
    assert np.isnan(lab).all(axis=2).tolist() == [[True, False], [False, True]]


def test_threads_change_no_bit():
    image = wide((300, 200))
    with parallel.limited(1):
        alone = tg.to_lab(image)
    with parallel.limited(3):
        assert np.array_equal(tg.to_lab(image), alone)


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (np.full((4, 4, 3), 200.0), "divide 8-bit values by 255"),
        (np.full((4, 4, 3), (50.0, -20, 10)), "CIELAB"),
        (np.full((4, 4), np.inf), "spans inf"),
        ([[[200, 30, 0]]], r"astype\('uint8'\)"),
        (np.full((4, 4), 200, np.int16), r"astype\('uint8'\)"),
        (np.zeros((4, 4, 4)), "no alpha"),
        (np.zeros((3, 4, 5)), "channels last"),
        (np.zeros((0, 4)), "not an image"),
        (np.zeros((4, 4), complex), "complex128"),
        ("photo.png", "read_image"),
    ],
)
def test_refusals_name_the_fix(image, message):
    with pytest.raises((ValueError, TypeError), match=message):
        tg.to_lab(image)
