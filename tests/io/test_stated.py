"""Bit depths, sizes and axes are those that the file states."""

import os
import struct
from pathlib import Path

import imagecodecs
import nibabel
import numpy as np
import pytest
import skimage.data
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from pylibCZIrw import czi

import texgauge as tg
from texgauge.io.files import ImageFile, stamp
from texgauge.io.readers.formats import source_files

RNG = np.random.default_rng(8)
COUNTS = RNG.integers(0, 4096, (4, 12, 16), np.uint16)
COLOR = np.ascontiguousarray(COUNTS[:3].transpose(1, 2, 0))


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(name, content):
    Path(name).write_bytes(content)
    return name


def rows(path, **options):
    return tg.measure_files(path, "permutation", **options)


def sizes(path):
    (row,) = rows(path, volume=True)
    assert row["status"] == "ok"
    return row["slice_spacing"], row["row_spacing"], row["col_spacing"]


def test_a_color_nd2_has_red_first(data):
    expected = skimage.data.immunohistochemistry()[:96, :96]
    assert_array_equal(tg.read_image(data / "cases" / "color.nd2"), expected)


def saved_czi(pixels, bits):
    tag = f"<ComponentBitCount>{bits}</ComponentBitCount>".encode()
    with czi.create_czi("a.czi", exist_ok=True) as file:
        file.write(np.ascontiguousarray(pixels[..., ::-1]))
        file.write_metadata(document_name="n" * 50)
    # The library cannot write the tag, so it gets the room of a part of the name.
    content = Path("a.czi").read_bytes().replace(b"n" * len(tag), b"", 1)
    return saved("a.czi", content.replace(b"<Image>", b"<Image>" + tag, 1))


def test_the_bit_depth_of_a_czi_sets_its_white():
    assert_allclose(tg.read_color(saved_czi(COLOR, 12)), COLOR / 4095, atol=1e-6)
    assert_array_equal(tg.read_image(path := saved_czi(COLOR[..., :1], 14)), COUNTS[0])
    assert_allclose(tg.read_color(path), COUNTS[0] / 16383, atol=1e-6)
    # A camera's depth may be stated for a picture that was saved with 8 bits.
    assert_array_equal(tg.read_color(saved_czi(small := (COLOR >> 4).astype("u1"), 12)), small)


def test_the_bit_depth_of_each_lif_channel_sets_its_white():
    channels = "".join(
        f'<ChannelDescription DataType="0" ChannelTag="0" Resolution="{bits}" Min="0" Max="1" '
        f'NameOfMeasuredQuantity="" Unit="" LUTName="Gray" IsLUTInverted="0" BitInc="0" '
        f'BytesInc="{at * COUNTS[0].nbytes}"/>'
        for at, bits in enumerate((12, 16))
    )
    axes = "".join(
        f'<DimensionDescription DimID="{axis}" NumberOfElements="{length}" Origin="0" '
        f'Length="1e-5" Unit="m" BitInc="0" BytesInc="{stride}"/>'
        for axis, length, stride in ((1, 16, 2), (2, 12, 32))
    )
    pixels = COUNTS[:2].tobytes()
    xml = (
        '<LMSDataContainerHeader Version="2"><Element Name="a"><Children><Element Name="b"><Data>'
        f"<Image><ImageDescription><Channels>{channels}</Channels><Dimensions>{axes}</Dimensions>"
        f'</ImageDescription></Image></Data><Memory Size="{len(pixels)}" MemoryBlockID="M"/>'
        "</Element></Children></Element></LMSDataContainerHeader>"
    )
    header = struct.pack("<IIBI", 0x70, 2 * len(xml) + 5, 0x2A, len(xml)) + xml.encode("utf-16-le")
    block = struct.pack("<IIBQBI", 0x70, 16, 0x2A, len(pixels), 0x2A, 1) + b"M\0" + pixels
    assert_array_equal(tg.read_image(saved("a.lif", header + block), channel="each"), COUNTS[:2])
    assert_allclose(tg.read_color("a.lif", page=0), COUNTS[0] / 4095, atol=1e-6)
    assert_array_equal(tg.read_color("a.lif", page=1), COUNTS[1])


def test_a_plain_jpeg_of_twelve_bits():
    encoded = bytes(imagecodecs.jpeg8_encode(COUNTS[0], 100, bitspersample=12))
    assert_allclose(tg.read_image(saved("a.jpg", encoded)), COUNTS[0], atol=3)
    assert_allclose(tg.read_color("a.jpg"), COUNTS[0] / 4095, atol=1e-3)
    with pytest.raises(ValueError, match="cut short"):
        tg.read_image(saved("cut.jpg", encoded[:-40]))
    encoded = imagecodecs.jpeg8_encode(COLOR, lossless=True, bitspersample=12)
    assert_allclose(tg.read_color(saved("b.jpg", encoded)), COLOR / 4095, atol=1e-6)


@pytest.mark.parametrize("container", ["j2k", "jp2"])
@pytest.mark.parametrize("bits", [12, 16])
def test_a_signed_jpeg_2000_keeps_its_sign(container, bits):
    signed = COUNTS[0].astype("i2") - 2048
    encoded = imagecodecs.jpeg2k_encode(signed, level=0, codecformat=container, bitspersample=bits)
    assert_array_equal(tg.read_image(saved(f"a.{container}", encoded)), signed)
    with pytest.raises(ValueError, match="cannot read"):
        tg.read_image(saved(f"cut.{container}", encoded[:-100]))


@pytest.mark.parametrize("bits", [9, 12, 15, 16])
@pytest.mark.parametrize("dark", [False, True])
def test_a_jpeg_xl_keeps_its_counts(bits, dark):
    counts = RNG.integers(0, 3 if dark else 2**bits, (40, 40), np.uint16)
    saved("a.jxl", imagecodecs.jpegxl_encode(counts, lossless=True, bitspersample=bits, effort=1))
    assert_array_equal(tg.read_image("a.jxl"), counts)
    with ImageFile("a.jxl") as file:
        assert file.read().white == (2**bits - 1 if bits < 16 else None)


@pytest.mark.parametrize(
    ("resolution", "fields", "expected"),
    [
        (4, {"unit": "micron"}, (1e-3, 2.5e-4, 2.5e-4)),
        (1, {"unit": "micron"}, (1e-3, 1e-3, 1e-3)),
        (4, {"unit": "nm", "zunit": "um"}, (1e-3, 2.5e-7, 2.5e-7)),
        (4, {"unit": "micron", "spacing": 3}, (3e-3, 2.5e-4, 2.5e-4)),
        (72, {"unit": "inch"}, (None, None, None)),
        (4, {}, (None, None, None)),
    ],
)
def test_imagej_leaves_out_a_size_of_one(resolution, fields, expected):
    metadata = {"axes": "ZYX"} | fields
    tifffile.imwrite("a.tif", COUNTS, imagej=True, resolution=(resolution,) * 2, metadata=metadata)
    assert sizes("a.tif") == expected


def test_jeol_s_resolution_is_no_pixel_size():
    tifffile.imwrite("a.tif", COUNTS[0], resolution=(93, 93), resolutionunit="INCH")
    assert sizes("a.tif") == (None, None, None)


DIRECTIONS = "space directions: (0,2,0) (3,0,0) (0,0,4)\n"


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        (f'space: LPS\n{DIRECTIONS}space units: "um" "um" "um"', (4e-3, 3e-3, 2e-3)),
        (f'space dimension: 3\n{DIRECTIONS}space units: "cm" "mm" "m"', (4000, 30, 2)),
        (f'space: LPS\n{DIRECTIONS}space units: "pixel" "pixel" "pixel"', (None, None, None)),
        (f"space: LPS\n{DIRECTIONS}# no units", (4, 3, 2)),
        ('spacings: 1 1 1\nunits: "nm" "nm" "microns"', (1e-3, 1e-6, 1e-6)),
        ('spacings: 1 1 1\nunits: "mm" "mm" "mm"', (1, 1, 1)),
        ('units: "nm" "nm" "nm"', (None, None, None)),
    ],
)
def test_the_units_of_an_nrrd(fields, expected):
    header = "NRRD0004\ntype: uint16\nencoding: raw\nendian: little\ndimension: 3\nsizes: 16 12 4\n"
    assert sizes(saved("a.nrrd", f"{header}{fields}\n\n".encode() + COUNTS.tobytes())) == expected


def test_the_units_of_a_metaimage_scale_its_position_too():
    header = (
        "ObjectType = Image\nNDims = 3\nDimSize = 16 12 4\nElementSpacing = 2 3 4\nOffset = 0 0 6\n"
        "DistanceUnits = um\nElementType = MET_USHORT\nElementDataFile = LOCAL\n"
    )
    assert sizes(saved("a.mha", header.encode() + COUNTS.tobytes())) == (4e-3, 3e-3, 2e-3)
    with ImageFile("a.mha") as file:
        assert file.series[0].placement(1)[2, 2] == pytest.approx(0.01)


@pytest.mark.parametrize(
    ("sform", "code", "expected"),
    [
        ([[0, 0.6, 0], [0.5, 0, 0], [0, 0, 0.7]], 2, (0.7, 0.6, 0.5)),
        ([[0.5, 0, 0], [0, 0.6, 0.2], [0, 0, 0.7]], 1, (0.7, 0.6, 0.5)),
        (np.diag([0.5, 0.6, 0.7]), 0, (4, 3, 2)),
        (np.eye(3), 2, (4, 3, 2)),
    ],
)
def test_the_sform_of_a_nifti_gives_its_sizes(sform, code, expected):
    image = nibabel.Nifti1Image(COUNTS.T, np.diag([2, 3, 4, 1]))
    image.set_sform(nibabel.affines.from_matvec(np.array(sform)), code)
    image.to_filename("a.nii")
    assert sizes("a.nii") == expected


def test_an_invalid_unit_of_a_nifti_is_named():
    image = nibabel.Nifti1Image(COUNTS.T, np.diag([2, 3, 4, 1]))
    for name, code in {"space.nii": 5, "time.nii": 56 + 3}.items():
        image.header["xyzt_units"] = code
        image.to_filename(name)
    assert "invalid unit code 5" in rows("space.nii")[0]["message"]
    assert sizes("time.nii") == (4e-3, 3e-3, 2e-3)


def ome(content, uuid=""):
    namespace = "http://www.openmicroscopy.org/Schemas/OME/2016-06"
    return f'<?xml version="1.0"?><OME xmlns="{namespace}" UUID="urn:{uuid}">{content}</OME>'


@pytest.mark.parametrize("companion", ["all.companion.ome", "t0.ome.tif"])
def test_the_axes_of_an_ome_tiff_may_be_in_another_file(companion):
    links = "".join(
        f'<TiffData FirstT="{t}" PlaneCount="4"><UUID FileName="t{t}.ome.tif">urn:{t}</UUID>'
        "</TiffData>"
        for t in (0, 1)
    )
    whole = (
        '<Image><Pixels DimensionOrder="XYCZT" SizeC="2" SizeZ="2" SizeT="2" PhysicalSizeZ="3">'
        f'<Channel Name="A"/><Channel Name="B"/>{links}</Pixels></Image>'
    )
    plain = {"metadata": None, "photometric": "minisblack"}
    stub = ome(f'<BinaryOnly MetadataFile="{companion}" UUID="urn:0"/>', 1)
    tifffile.imwrite("renamed.ome.tif", COUNTS, description=stub, **plain)
    assert f"only {companion} says" in rows("renamed.ome.tif")[0]["message"]
    before = stamp("renamed.ome.tif")
    if companion.endswith(".tif"):
        tifffile.imwrite(companion, COUNTS // 2, description=ome(whole, 0), **plain)
    else:
        saved(companion, ome(whole, 0).encode())
    found = rows("renamed.ome.tif", volume=True)
    assert [(row["time"], row["channel"], row["slice_spacing"]) for row in found] == [
        (1, "A", 0.003),
        (1, "B", 0.003),
    ]
    assert_array_equal(tg.read_volume("renamed.ome.tif", channel="B"), COUNTS[1::2])
    assert source_files("renamed.ome.tif") == ["renamed.ome.tif", companion]
    assert stamp("renamed.ome.tif") not in (before, None)
    os.truncate(companion, 60)
    assert f"only {companion} says" in rows("renamed.ome.tif")[0]["message"]
    assert source_files(saved("bad.ome.tif", b"II*\0\xff")) == ["bad.ome.tif"]


SPECIMEN = RNG.integers(20, 200, (192, 256), np.uint8)


def saved_zeiss(pixels, fields="AP_PIXEL_SIZE\r\nPixel Size = 2.5 nm", **options):
    tags = [(34118, "s", 0, f"0\r\n{fields}\r\n")]
    tifffile.imwrite("a.tif", pixels, extratags=tags, metadata=None, **options)
    return "a.tif"


@pytest.mark.parametrize(
    ("fields", "size"),
    [
        ("", 1e-5),
        ("AP_WIDTH\r\nWidth = 5120 nm", 2e-5),
        ("AP_WIDTH\r\nWidth = 5120 nm\r\nAP_IMAGE_PIXEL_SIZE\r\nImage Pixel Size = 30 nm", 3e-5),
    ],
)
def test_a_zeiss_pixel_is_the_stored_one_and_not_the_screen_s(fields, size):
    path = saved_zeiss(SPECIMEN, f"AP_PIXEL_SIZE\r\nPixel Size = 2.5 nm\r\n{fields}")
    assert sizes(path) == (None, size, size)


@pytest.mark.parametrize(("paper", "ink"), [(255, 0), (0, 255)])
@pytest.mark.parametrize("form", ["gray", "rgb", "deep"])
def test_the_bar_of_a_zeiss_image_is_left_out(form, paper, ink):
    pixels = SPECIMEN.copy()
    pixels[130:170] = 0  # The vacuum beside a specimen is as flat as the bar, and stays.
    pixels[170:191, 1:-1] = ink
    pixels[171:190, 2:-2] = paper
    pixels[175:185, 10:240:3] = ink
    stored = {"gray": pixels, "rgb": np.dstack([pixels] * 3), "deep": pixels * np.uint16(257)}
    hidden = tg.read_image(saved_zeiss(stored[form])).mask
    assert hidden[170:].all()
    assert not hidden[:167].any()


def test_a_zeiss_image_without_a_bar_loses_only_its_annotations():
    pixels, palette = SPECIMEN.copy(), np.tile(np.arange(256, dtype="u2") * 257, (3, 1))
    pixels[100:] = 0
    assert not np.ma.isMaskedArray(tg.read_image(saved_zeiss(pixels, colormap=palette)))
    pixels[40, 10:90], palette[:, 18] = 18, (0, 65535, 0)
    image = tg.read_image(saved_zeiss(pixels, colormap=palette))
    assert_array_equal(image.data, pixels)
    assert_array_equal(image.mask, pixels == 18)


def test_a_real_zeiss_image(data):
    image = tg.read_image(path := data / "cases" / "zeiss-sem.tif")
    assert (image.mask[350:].all(), image.mask[:345].any()) == (True, False)
    assert sizes(path)[1] == pytest.approx(5.965e-3 / 512)
