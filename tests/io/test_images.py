import struct
import subprocess
import sys
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image, ImageOps

import texgauge as tg
from texgauge.io.files import ImageFile

RNG = np.random.default_rng(0)
GRAY = RNG.integers(0, 256, (13, 17), np.uint8)
COLOR = RNG.integers(0, 256, (13, 17, 3), np.uint8)
STACK = RNG.integers(0, 65536, (3, 13, 17), np.uint16)


def unit(image):
    return image / np.iinfo(image.dtype).max if image.dtype.kind == "u" else image


def pages(path):
    with ImageFile(path) as file:
        return [file.read(page).image for page in range(file.pages)]


@pytest.mark.parametrize("folder", ["gray", "color"])
def test_every_variant_is_the_plain_picture(data, folder):
    plain = np.array(Image.open(data / "variants" / folder / "plain.png"))
    files = sorted((data / "variants" / folder).iterdir())
    assert len(files) > 40
    for path in files:
        image = tg.read_image(path)
        assert not np.ma.isMaskedArray(image), path
        scaled = image / 255 if path.name == "rescaled.dcm" else unit(image)
        np.testing.assert_allclose(scaled, plain / 255, atol=1e-7, err_msg=str(path))
        if folder == "color":
            assert_array_equal(tg.to_gray(image), tg.to_gray(plain), str(path))


def test_deep_files_and_stacks_equal_their_arrays(data):
    for path in (data / "variants" / "deep").iterdir():
        assert_array_equal(tg.read_image(path), np.load(path.with_suffix(".npy")), strict=True)
    stack = data / "variants" / "stack"
    assert_array_equal(
        pages(stack / "stack3.tif"), [np.load(stack / f"page{n}.npy") for n in range(3)]
    )


def test_bad_files_are_refused_by_name(data):
    files = list((data / "variants" / "bad").iterdir())
    assert len(files) == 5
    for path in files:
        with pytest.raises(ValueError, match=path.name):
            tg.read_image(path)


def test_pngsuite_agrees_with_libpng(data):
    files = list((data / "formats" / "pngsuite").glob("*.png"))
    assert len(files) == 30
    for path in files:
        expected, image = (
            np.atleast_3d(imagecodecs.png_decode(path.read_bytes())),
            tg.read_image(path),
        )
        if expected.shape[2] % 2 == 0:
            assert_array_equal(np.atleast_3d(image.mask)[..., 0], expected[..., -1] == 0)
            expected = expected[..., :-1]
        assert_array_equal(np.atleast_3d(np.asarray(image)), expected, str(path), strict=True)


def test_exif_photographs_stand_upright(data):
    for number in range(1, 9):
        path = data / "formats" / "exif" / f"Portrait_{number}.jpg"
        expected = np.array(ImageOps.exif_transpose(Image.open(path)), float)
        assert np.abs(tg.read_image(path) - expected).mean() < 0.5


def test_libtiff_samples(data):
    folder = data / "formats" / "libtiff"
    for twin in folder.glob("*.p?m"):
        assert_array_equal(tg.read_image(twin.with_suffix(".tiff")), tg.read_image(twin), str(twin))
    for path in [*folder.glob("palette*"), folder / "quad-tile.jpg.tiff"]:
        expected = np.array(Image.open(path).convert("RGB")) / 255
        assert np.abs(np.atleast_3d(unit(tg.read_image(path))) - expected).mean() < 0.005, path
    assert tg.read_image(folder / "minisblack-2c-8b-alpha.tiff").shape == (64, 64)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_orientation(tmp_path, orientation, suffix):
    stored = Image.fromarray(COLOR)
    stored.getexif()[0x112] = orientation
    stored.save(tmp_path / f"a.{suffix}", exif=stored.getexif())
    assert_array_equal(tg.read_image(tmp_path / f"a.{suffix}"), ImageOps.exif_transpose(stored))


@pytest.mark.parametrize(
    "options",
    [
        {"photometric": "minisblack"},
        {"photometric": "minisblack", "metadata": None, "compression": "zlib"},
        {"photometric": "minisblack", "planarconfig": "separate"},
        {"photometric": "minisblack", "volumetric": True, "tile": (16, 16, 16)},
        {"imagej": True},
        {"imagej": True, "truncate": True, "byteorder": ">"},
        {"ome": True, "photometric": "minisblack"},
    ],
)
def test_three_gray_pages_are_not_a_color_image(tmp_path, options):
    tifffile.imwrite(tmp_path / "a.tif", STACK, **options)
    assert_array_equal(pages(tmp_path / "a.tif"), STACK)
    with pytest.raises(ValueError, match="3 pages"):
        tg.read_image(tmp_path / "a.tif")
    with pytest.raises(ValueError, match="page=3"):
        tg.read_image(tmp_path / "a.tif", page=3)


@pytest.mark.parametrize("metadata", [None, {}])
def test_pages_of_mixed_shapes_keep_their_order_without_thumbnails(tmp_path, metadata):
    with tifffile.TiffWriter(tmp_path / "a.tif") as writer:
        writer.write(GRAY, metadata=metadata)
        writer.write(GRAY[::4, ::4], subfiletype=1, metadata=metadata)
        writer.write(COLOR, metadata=metadata)
        writer.write(~GRAY, metadata=metadata)
    for found, expected in zip(pages(tmp_path / "a.tif"), [GRAY, COLOR, ~GRAY], strict=True):
        assert_array_equal(found, expected)


@pytest.mark.parametrize(
    "options",
    [{}, {"metadata": None, "compression": "lzw"}, {"imagej": True}, {"compression": "jpeg"}],
)
def test_a_cut_stack_never_loses_pages_silently(tmp_path, options):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, (STACK >> 8).astype(np.uint8), photometric="minisblack", **options)
    whole, expected, refused = path.read_bytes(), pages(path), 0
    for length in range(1, len(whole), 11):
        path.write_bytes(whole[:length])
        try:
            found = pages(path)
        except ValueError:
            refused += 1
        else:
            assert_array_equal(found, expected, f"cut at {length}")
    assert refused > 50


@pytest.mark.parametrize("maximum", [100, 1000, 4095, 50000])
def test_pgm_keeps_its_counts(tmp_path, maximum):
    counts = np.arange(maximum + 1, dtype=">u2" if maximum > 255 else "u1")[None]
    header = f"P5\n# from a camera\n{maximum + 1} 1\n{maximum}\n"
    (tmp_path / "a.pgm").write_bytes(header.encode() + counts.tobytes())
    assert_array_equal(tg.read_image(tmp_path / "a.pgm"), counts)


def test_twelve_bit_files_keep_their_counts(tmp_path):
    counts = STACK[0] >> 4
    (tmp_path / "a.jp2").write_bytes(imagecodecs.jpeg2k_encode(counts, level=0, bitspersample=12))
    assert_array_equal(tg.read_image(tmp_path / "a.jp2"), counts)


def test_transparent_pixels_are_masked_and_others_keep_their_color(tmp_path):
    alpha = np.where(GRAY < 40, 0, GRAY)
    for name in ("a.png", "a.tif"):
        Image.fromarray(np.dstack([COLOR, alpha])).save(tmp_path / name)
        image = tg.read_image(tmp_path / name)
        assert_array_equal(image.data, COLOR)
        assert_array_equal(tg.to_gray(image).mask, alpha == 0)


def test_animations(tmp_path):
    for name in ("a.gif", "a.png"):
        frames = [Image.fromarray(GRAY), Image.fromarray(~GRAY)]
        frames[0].save(tmp_path / name, save_all=True, append_images=frames[1:])
    assert_array_equal(pages(tmp_path / "a.gif"), [GRAY, ~GRAY])
    with pytest.raises(ValueError, match="animated"):
        tg.read_image(tmp_path / "a.png")


def test_npy_stacks_and_pickles(tmp_path):
    np.save(tmp_path / "a.npy", STACK.astype(">u2"))
    assert_array_equal(pages(tmp_path / "a.npy"), STACK)
    np.save(tmp_path / "b.npy", np.array([[{}]], object))
    with pytest.raises(ValueError, match=r"b\.npy"):
        tg.read_image(tmp_path / "b.npy")


def test_cmyk_tiff_is_refused(tmp_path):
    Image.fromarray(COLOR).convert("CMYK").save(tmp_path / "a.tif")
    with pytest.raises(ValueError, match="gray or RGB"):
        tg.read_image(tmp_path / "a.tif")


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory the Linux way")
def test_files_past_the_limits_are_refused_from_their_headers(tmp_path):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = chunk(b"IHDR" + struct.pack(">IIBBBBB", 90_000, 90_000, 8, 0, 0, 0, 0))
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT" + bytes(10**7)))
    tifffile.imwrite(tmp_path / "b.tif", shape=(90_000, 90_000), dtype="u1", bigtiff=True)
    np.lib.format.open_memmap(tmp_path / "c.npy", "w+", "u1", (200_000, 2, 2))
    code = """
import resource, sys, texgauge as tg
resource.setrlimit(resource.RLIMIT_DATA, (10**9, 10**9))
for path in sys.argv[1:]:
    try: tg.read_image(path)
    except ValueError as error: print(error)
"""
    done = subprocess.run([sys.executable, "-c", code, *tmp_path.iterdir()], capture_output=True)
    assert done.stdout.count(b"past the limit") == 3, done
