import imagecodecs
import numpy as np
import PIL.Image
import pytest
import tifffile

import texgauge as tg
from texgauge.io.reading import read_color

#: From the Adobe RGB (1998) specification, for D65.
ADOBE_TO_XYZ = [
    [0.57667, 0.18556, 0.18823],
    [0.29734, 0.62736, 0.07529],
    [0.02703, 0.07069, 0.99134],
]


def adobe_lab(values):
    import skimage.color

    return skimage.color.xyz2lab(values ** (563 / 256) @ np.transpose(ADOBE_TO_XYZ))


def noise(dtype=np.uint8, shape=(12, 10, 3)):
    return np.random.default_rng(0).integers(np.iinfo(dtype).max + 1, size=shape, dtype=dtype)


def save(path, pixels, profile):
    if path.suffix == ".tif":
        photometric = "rgb" if pixels.ndim == 3 else "minisblack"
        tifffile.imwrite(path, pixels, photometric=photometric, iccprofile=profile)
    else:
        PIL.Image.fromarray(pixels).save(path, icc_profile=profile)
    return path


@pytest.mark.parametrize(("name", "dtype"), [("a.png", "u1"), ("a.tif", "u2"), ("a.jpg", "u1")])
@pytest.mark.parametrize("shape", [(12, 10, 3), (3, 3, 3), (4, 1, 3)])
def test_adobe_rgb_is_converted_without_clipping(tmp_path, name, dtype, shape):
    pixels = noise(np.dtype(dtype), shape)
    pixels[0, 0] = (0, np.iinfo(dtype).max, 0)
    path = save(tmp_path / name, pixels, imagecodecs.cms_profile("adobergb"))
    stored = tg.read_image(path) / np.iinfo(dtype).max
    np.testing.assert_allclose(tg.to_lab(read_color(path)), adobe_lab(stored), atol=0.08)
    assert np.abs(tg.to_lab(stored) - adobe_lab(stored)).max() > 3


def test_sixteen_bits_survive(tmp_path):
    ramp = np.dstack([np.arange(30000, 30200)[None] + shift for shift in (0, 900, 1800)])
    path = save(tmp_path / "a.tif", ramp.astype(np.uint16), imagecodecs.cms_profile("adobergb"))
    assert (np.diff(read_color(path)[0, :, 1]) > 0).all()


def test_an_srgb_profile_changes_nothing(tmp_path):
    path = save(tmp_path / "a.png", noise(), imagecodecs.cms_profile("srgb"))
    assert read_color(path).dtype == np.uint8
    assert np.array_equal(read_color(path), noise())


def test_gray_stays_gray(tmp_path):
    gray = noise(shape=(12, 10))
    linear = read_color(save(tmp_path / "a.tif", gray, imagecodecs.cms_profile("gray", gamma=1.0)))
    np.testing.assert_allclose(((tg.to_lab(linear)[..., 0] + 16) / 116) ** 3, gray / 255, atol=3e-3)
    mostly = np.dstack([gray] * 3)
    mostly[0, 0] = (9, 99, 199)
    path = save(tmp_path / "b.png", mostly, imagecodecs.cms_profile("adobergb"))
    assert not tg.to_lab(read_color(path))[1:, :, 1:].any()
    path = save(tmp_path / "c.png", np.dstack([gray] * 3), imagecodecs.cms_profile("adobergb"))
    assert read_color(path).shape == gray.shape


def test_transparent_pixels_stay_masked(tmp_path):
    pixels = noise(shape=(6, 6, 4)) | 1
    pixels[2, 3, 3] = 0
    image = read_color(save(tmp_path / "a.png", pixels, imagecodecs.cms_profile("adobergb")))
    assert np.argwhere(image.mask.all(axis=2)).tolist() == [[2, 3]]


def test_twelve_bit_gray_reaches_white(tmp_path):
    tifffile.imwrite(
        tmp_path / "a.tif", np.array([[0x00, 0x0F, 0xFF]] * 2, np.uint8), metadata=None
    )
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+") as file:  # three bytes are two pixels
        file.pages[0].tags["ImageWidth"].overwrite(2)
        file.pages[0].tags["BitsPerSample"].overwrite(12)
    np.testing.assert_allclose(tg.to_lab(read_color(tmp_path / "a.tif"))[0, :, 0], [0, 100])


@pytest.mark.parametrize("length", [10, 140])
def test_a_damaged_profile_is_refused_by_name(tmp_path, length):
    path = save(tmp_path / "cut.tif", noise(), imagecodecs.cms_profile("adobergb")[:length])
    with pytest.raises(ValueError, match=r"cut\.tif.*ICC profile is damaged"):
        read_color(path)


def test_every_format_gives_one_signature(data):
    folder = data / "variants" / "color"
    expected = tg.RC2O().describe(read_color(folder / "plain.png"))
    for path in folder.iterdir():
        found = tg.RC2O().describe(read_color(path))
        np.testing.assert_allclose(found, expected, rtol=1e-5, err_msg=path.name)
