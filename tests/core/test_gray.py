import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

import texgauge as tg

COLOR = np.random.default_rng(2).integers(0, 256, (40, 50, 3), np.uint8)


def test_bt601_rounds_half_up_and_stays_close_to_pillow():
    assert tg.to_gray(np.array([[[0, 0, 250]]], np.uint8)).tolist() == [[29]]  # 28.5
    pillow = np.array(Image.fromarray(COLOR).convert("L"))
    assert np.mean(tg.to_gray(COLOR) != pillow) < 0.005


@pytest.mark.parametrize("stored", [COLOR * np.uint16(257), COLOR / 255, COLOR / np.float32(255)])
def test_one_picture_has_one_gray_version(stored):
    assert_array_equal(tg.to_gray(stored), tg.to_gray(COLOR), strict=True)


def test_deep_images_keep_their_type_without_overflow():
    for dtype in (np.uint16, np.int32, np.uint64):
        top = int(np.iinfo(dtype).max)
        gray = tg.to_gray(np.array([[[top, top, top - 10]]], dtype))
        assert (gray.dtype, int(gray[0, 0])) == (dtype, top - 1)


@pytest.mark.kernels
@pytest.mark.parametrize("dtype", ["u1", "i1", ">u2", "i4", "i8", "f2", "f4", "f8", "g"])
def test_gray_is_the_weighted_sum(dtype):
    noise = np.random.default_rng(0).random((5, 14, 3))[:, ::2]
    if np.dtype(dtype).kind == "f":
        image = noise.astype(dtype)
        expected = image.astype(float) @ (0.299, 0.587, 0.114)
        np.testing.assert_allclose(tg.to_gray(image), expected, rtol=1e-7)
    else:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        image = (low + noise * (high - low)).astype(dtype)
        pixels = image.reshape(-1, 3).tolist()
        expected = [(299 * r + 587 * g + 114 * b + 500) // 1000 for r, g, b in pixels]
        assert tg.to_gray(image).ravel().tolist() == expected


def test_pixels_outside_do_not_change_the_rest():
    image = COLOR / 255
    image[0, 0, 1] = np.nan
    gray = tg.to_gray(image)
    assert np.isnan(gray[0, 0])
    assert_array_equal(gray[1:], tg.to_gray(COLOR)[1:])


def test_other_shapes_are_refused():
    with pytest.raises(ValueError, match=r"\(4, 4, 2\)"):
        tg.to_gray(np.zeros((4, 4, 2)))
