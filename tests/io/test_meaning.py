"""What a file says of its planes: axes, channels, geometry, color, and what is not specimen."""

import struct
import uuid
import zlib

import imagecodecs
import nibabel
import numpy as np
import OpenImageIO as oiio
import pydicom
import pytest
import tifffile
from made_files import dicom, save
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, PngImagePlugin
from pydicom.encaps import encapsulate

import texgauge as tg

RNG = np.random.default_rng(3)
DATA = RNG.integers(1, 4000, (2, 3, 2, 20, 24), np.uint16)  # time, slice, channel
PLANE = DATA[0, 0, 0]
BYTES = (PLANE >> 4).astype(np.uint8)
COLOR = RNG.integers(30, 220, (20, 24, 3), np.uint8)


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def rows(path="a.tif", **options):
    return tg.measure_files(path, "permutation", **options)


def value(plane):
    return tg.permutation_entropy(plane)


@pytest.mark.parametrize(
    ("writer", "axes"),
    [("imagej", "TZCYX"), ("ome", "TZCYX"), ("ome", "CTZYX"), ("", "ZCTYX"), ("", "TZYXC")],
)
def test_rows_say_where_a_plane_lies(writer, axes):
    stored = DATA.transpose(["TZCYX".index(letter) for letter in axes])
    options = {writer: True} if writer else {}
    tifffile.imwrite("a.tif", stored, photometric="minisblack", metadata={"axes": axes}, **options)
    found = {(r["time"], r["slice"], int(r["channel"])): r["value"] for r in rows()}
    assert found == {place: value(DATA[place]) for place in np.ndindex(2, 3, 2)}


def test_a_channel_by_name_or_number_keeps_its_pages():
    names = {"axes": "TZCYX", "Channel": {"Name": ["DAPI", "488"]}}
    tifffile.imwrite("a.tif", DATA, ome=True, photometric="minisblack", metadata=names)
    for channel in ("488", 1, 488):
        found = rows(channel=channel)
        assert [(r["page"], r["channel"]) for r in found] == [(p, "488") for p in range(1, 12, 2)]
    assert rows(channel="dapi", output="t.csv") == rows(channel="dapi", output="t.csv", resume=True)
    (row,) = rows(channel="GFP")
    assert (row["status"], "DAPI, 488" in row["message"]) == ("bad_setting", True)
    assert_array_equal(tg.read_image("a.tif", page=3, channel="488"), DATA[0, 1, 1])
    assert_array_equal(tg.read_image("a.tif", page=3, channel="each"), DATA[0, 1])
    with pytest.raises(ValueError, match="pages are 0, 2"):
        tg.read_image("a.tif", page=3, channel="DAPI")


def test_a_plain_stack_has_channels_only_when_asked():
    tifffile.imwrite("a.tif", DATA[0, :, 0], photometric="minisblack", metadata=None)
    assert [row["channel"] for row in rows()] == ["gray"] * 3
    assert [row["channel"] for row in rows(channel="each")] == ["0", "1", "2"]
    assert_array_equal(tg.read_image("a.tif", channel=2), DATA[0, 2, 0])
    maps = tg.map_file("a.tif", channel="each", window=16, output=["m.tif", "m.png"])
    assert_array_equal(maps, [tg.entropy_map(plane, window=16) for plane in DATA[0, :, 0]])
    assert_array_equal(tifffile.imread("m.tif"), maps.astype("f4"))


def test_channels_named_for_the_colors_are_a_photograph():
    names = {"axes": "CYX", "Channel": {"Name": list("BGR")}}
    planes = COLOR.transpose(2, 0, 1)[::-1]
    tifffile.imwrite("a.tif", planes, ome=True, photometric="minisblack", metadata=names)
    assert_array_equal(tg.read_image("a.tif"), COLOR)
    assert [row["channel"] for row in rows(channel="each")] == ["red", "green", "blue"]
    assert_array_equal(tg.read_image("a.tif", channel="G"), COLOR[..., 1])


@pytest.mark.parametrize("planar", ["contig", "separate"])
def test_four_deep_planes(planar):
    def write(planes):
        stored = planes if planar == "separate" else np.moveaxis(planes, 0, -1)
        tifffile.imwrite("a.tif", stored, photometric="rgb", planarconfig=planar)

    write(planes := DATA.reshape(-1, 20, 24)[:4].copy())
    with pytest.raises(ValueError, match="--channel"):
        tg.compare("a.tif", COLOR)
    assert [row["value"] for row in rows(channel="each")] == [*map(value, planes)]
    assert rows(channel="gray")[0]["status"] == "ok"
    planes[3] = np.where(PLANE > 1000, 65535, 0)
    write(planes)
    assert_array_equal(tg.read_image("a.tif").mask[..., 0], PLANE <= 1000)


def test_series_have_names_and_side_images_are_no_pages():
    with tifffile.TiffWriter("a.tif", ome=True) as writer:
        writer.write(PLANE, subifds=1, metadata={"Name": "well A"})
        writer.write(PLANE[::2, ::2], subfiletype=1)
        writer.write(COLOR, metadata={"Name": "label image"})
        writer.write(DATA[1, 0, 0], metadata={"Name": "well B"})
    assert [(row["series"], row["page"]) for row in rows()] == [("well A", 0), ("well B", 1)]


def test_a_file_of_an_ome_set_gives_its_own_channel():
    ids = [f"urn:uuid:{uuid.UUID(int=number)}" for number in (1, 2)]
    links = "".join(
        f'<TiffData FirstC="{c}" IFD="0"><UUID FileName="{c}.tif">{ids[c]}</UUID></TiffData>'
        for c in (0, 1)
    )
    for c in (0, 1):
        header = (
            f'<?xml version="1.0"?><OME xmlns="urn:x" UUID="{ids[c]}"><Image><Pixels SizeC="2" '
            f'DimensionOrder="XYZCT"><Channel Name="A"/><Channel Name="B"/>{links}</Pixels>'
            "</Image></OME>"
        )
        tifffile.imwrite(f"renamed{c}.tif", DATA[0, 0, c], description=header, metadata=None)
    expected = [("A", value(DATA[0, 0, 0])), ("B", value(DATA[0, 0, 1]))]
    assert [(row["channel"], row["value"]) for row in rows(".")] == expected


@pytest.mark.parametrize("options", [{}, {"compression": "zlib", "tile": (16, 16)}])
def test_one_of_many_planar_samples(options):
    planes = DATA.reshape(-1, 20, 24)
    tifffile.imwrite("a.tif", planes, photometric="minisblack", planarconfig="separate", **options)
    assert_array_equal(tg.read_image("a.tif", channel=7), planes[7])


def test_a_display_table_is_a_hint_and_a_palette_is_the_image():
    table = RNG.integers(0, 256, (3, 256), np.uint16) * 257
    tifffile.imwrite("a.tif", BYTES, imagej=True, colormap=table)
    assert_array_equal(tg.read_image("a.tif"), BYTES)
    tifffile.imwrite("b.tif", BYTES, colormap=table)
    assert_array_equal(tg.read_image("b.tif"), (table // 257).T[BYTES])


FEI = "[Scan]\r\nPixelWidth=2e-8\r\nPixelHeight=3e-8\r\n[Image]\r\nResolutionY=16\r\n"
TESCAN = b"\1\2PixelSizeX=2.0e-8\nPixelSizeY=3.0e-8\nImageStripSize=4\n"
OME = {"PhysicalSizeX": 200, "PhysicalSizeXUnit": "nm", "PhysicalSizeY": 0.5}


@pytest.mark.parametrize(
    ("options", "spacing"),
    [
        ({"ome": True, "metadata": OME}, (0.0005, 0.0002)),
        ({"imagej": True, "resolution": (4, 2), "metadata": {"unit": "micron"}}, (5e-4, 2.5e-4)),
        ({"imagej": True, "resolution": (4, 4), "metadata": {"unit": "\\u00B5m"}}, (2.5e-4,) * 2),
        ({"imagej": True, "resolution": (4, 2), "metadata": {"unit": "pixel"}}, None),
        ({"imagej": True, "resolution": (72, 72), "metadata": {"unit": "inch"}}, None),
        ({"resolution": (2000, 1000), "resolutionunit": "CENTIMETER"}, (0.01, 0.005)),
        ({"resolution": (2540, 2540), "resolutionunit": "INCH"}, (0.01, 0.01)),
        ({"resolution": (300, 300), "resolutionunit": "INCH"}, None),
        ({"resolution": (118.11, 118.11), "resolutionunit": "CENTIMETER"}, None),
        ({"resolution": (1, 1), "resolutionunit": "CENTIMETER"}, None),
        ({"resolution": (0, 0), "resolutionunit": "CENTIMETER"}, None),
        ({"resolution": (50, 50), "resolutionunit": "NONE"}, None),
        ({"extratags": [(34682, "s", 0, FEI)]}, (3e-5, 2e-5)),
        ({"extratags": [(50431, "B", len(TESCAN), TESCAN)]}, (3e-5, 2e-5)),
        ({"ome": True, "metadata": OME, "extratags": [(274, "H", 1, 6)]}, (0.0002, 0.0005)),
    ],
)
def test_pixel_sizes(options, spacing):
    tifffile.imwrite("a.tif", PLANE, **options)
    (row,) = rows()
    assert (row["row_spacing"], row["col_spacing"]) == (spacing or (None, None))
    (resampled,) = rows(spacing=max(spacing or [1]))
    assert resampled["status"] == ("ok" if spacing else "bad_setting")


def test_an_ultrasound_region_gives_the_pixel_size():
    region = pydicom.Dataset()
    region.PhysicalUnitsXDirection = region.PhysicalUnitsYDirection = 3
    region.PhysicalDeltaX, region.PhysicalDeltaY = 0.02, 0.03
    save(dicom(DATA[:, 0, 0], SequenceOfUltrasoundRegions=[region], FrameTime=30), "a.dcm")
    found = [(r["time"], r["row_spacing"], r["col_spacing"]) for r in rows("a.dcm")]
    assert found == [(0, 0.3, 0.2), (1, 0.3, 0.2)]


@pytest.mark.parametrize("kind", ["fei", "tescan", "nodata", "rounded", "padding"])
def test_what_is_not_specimen(kind):
    plane, path = PLANE.copy(), "a.tif"
    plane[16:] = 4050
    if kind == "padding":
        plane[18:], data = 4060, dicom(plane, RescaleSlope=2, RescaleIntercept=-9)
        data.PixelData = plane.tobytes()
        data.add_new("PixelPaddingValue", "US", 4070)
        data.add_new("PixelPaddingRangeLimit", "US", 4040)
        path = save(data, "a.dcm")
    elif kind == "rounded":
        plane = np.where(plane == 4050, np.finfo("f4").min, plane).astype("f4")
        tifffile.imwrite(path, plane, extratags=[(42113, "s", 0, "-3.40282e+38")])
    else:
        tags = {"fei": (34682, "s", 0, FEI), "tescan": (50431, "B", len(TESCAN), TESCAN)}
        tifffile.imwrite(path, plane, extratags=[tags.get(kind, (42113, "s", 0, "4050"))])
    (row,) = rows(path)
    assert (row["value"], row["measured_share"]) == (value(PLANE[:16]), 0.8)
    assert "left out" in row["message"]


@pytest.mark.parametrize(
    ("steps", "along"), [((1, 1, 1), 2), ((4, 1, 1), 0), ((1, 4, 2), 1), ((3, 1, 2.5), 2)]
)
def test_pages_run_along_a_scan_s_coarse_axis(steps, along):
    volume = RNG.integers(0, 999, (9, 10, 11, 2), np.int16)
    nibabel.Nifti1Image(volume, np.diag([*steps, 1])).to_filename("a.nii.gz")
    found = rows("a.nii.gz")
    assert len(found) == 2 * volume.shape[along]
    for row in found:
        assert row["value"] == value(volume[..., row["time"]].take(row["slice"], along).T)
        assert row["slice_spacing"] == steps[along]


def test_twelve_bit_jpeg_in_dicom():
    data = dicom(PLANE)
    data.file_meta.TransferSyntaxUID = pydicom.uid.JPEGExtended12Bit
    data.PixelData = encapsulate([bytes(imagecodecs.jpeg8_encode(PLANE, 100, bitspersample=12))])
    assert_allclose(tg.read_image(save(data, "a.dcm")), PLANE, atol=3)


def linear(srgb):
    return np.where(srgb <= 0.04045, srgb / 12.92, ((srgb + 0.055) / 1.055) ** 2.4)


#: From linear sRGB, by the matrices of IEC 61966-2-1 and of Adobe's specification.
TO_ADOBE = np.array([[0.71513, 0.28487, 0], [0, 1, 0], [0, 0.04116, 0.95884]])
ADOBE = struct.pack(">8I", 31270, 32900, 64000, 33000, 21000, 71000, 15000, 6000)


@pytest.mark.parametrize(
    ("chunks", "encode"),
    [
        ({b"gAMA": struct.pack(">I", 55556)}, lambda x: x ** (1 / 1.8)),
        (
            {b"gAMA": struct.pack(">I", 45471), b"cHRM": ADOBE},
            lambda x: (x @ TO_ADOBE.T) ** 0.45471,
        ),
        ({b"cHRM": ADOBE}, lambda x: 1.055 * (x @ TO_ADOBE.T) ** (1 / 2.4) - 0.055),
        ({b"gAMA": struct.pack(">I", 45455)}, None),
        ({b"gAMA": struct.pack(">I", 100000), b"sRGB": b"\0"}, None),
    ],
)
def test_png_gamma_and_chromaticities(chunks, encode):
    info = PngImagePlugin.PngInfo()
    info.add(b"zTXt", b"note\0\0" + zlib.compress(RNG.bytes(9000)))
    for name, body in chunks.items():
        info.add(name, body)
    stored = np.rint(255 * encode(linear(COLOR / 255))).astype(np.uint8) if encode else COLOR
    Image.fromarray(stored).save("a.png", pnginfo=info)
    assert_array_equal(tg.read_image("a.png"), stored)
    assert np.abs(tg.to_lab(tg.read_color("a.png")) - tg.to_lab(COLOR)).mean() <= 0.2 * bool(encode)


@pytest.mark.parametrize("index", ["R03", "R98", None])
def test_the_adobe_mark_of_cameras(index):
    exif = Image.Exif()
    exif[0x8769] = {0xA001: 0xFFFF} | ({0xA005: {1: index}} if index else {})
    Image.new("RGB", (16, 16), (60, 180, 90)).save("a.jpg", exif=exif, quality=100)
    assert (tg.read_color("a.jpg").dtype.kind == "f") == (index == "R03")


def exr(names, planes):
    spec = oiio.ImageSpec(24, 20, len(names), "float")
    spec.channelnames = names
    file = oiio.ImageOutput.create("a.exr")
    file.open("a.exr", spec)
    file.write_image(np.ascontiguousarray(planes, np.float32))
    file.close()


def test_openexr_is_linear_and_only_alpha_is_alpha():
    exr(tuple("RGBZ"), np.dstack([linear(COLOR / 255), PLANE > 2000]))
    color = tg.read_color("a.exr")
    assert not np.ma.isMaskedArray(color)
    assert_allclose(color, COLOR / 255, atol=1e-3)
    exr(("DAPI", "GFP"), np.dstack(DATA[0, 0]))
    assert_array_equal(tg.read_image("a.exr", channel="GFP"), DATA[0, 0, 1])


@pytest.mark.parametrize("declared", [False, True])
def test_the_fourth_byte_of_a_bmp(declared):
    pixels = np.dstack([COLOR[..., ::-1], (PLANE > 2000) * np.uint8(255)])[::-1].tobytes()
    header = struct.pack("<IiiHHI20x", 108 if declared else 40, 24, 20, 1, 32, 3 * declared)
    header += struct.pack("<4I52x", 0xFF0000, 0xFF00, 0xFF, 0xFF000000) * declared
    with open("a.bmp", "wb") as file:
        start = 14 + len(header)
        file.write(b"BM" + struct.pack("<I4xI", start + len(pixels), start) + header + pixels)
    image = tg.read_image("a.bmp")
    assert_array_equal(np.ma.getmaskarray(image)[..., 0], (PLANE <= 2000) & declared)
    assert_array_equal(np.asarray(image), COLOR)


@pytest.mark.parametrize(("name", "start"), [("a.dm4", b"\0\0\0\4"), ("scan", b"SIMPLE  =  T")])
def test_an_image_in_a_foreign_format_gets_a_row(tmp_path, name, start):
    (tmp_path / name).write_bytes(start + bytes(99))
    (tmp_path / "notes.txt").write_text("not an image")
    (row,) = rows(".")
    assert (row["status"], "does not read its format" in row["message"]) == ("unreadable", True)


@pytest.mark.parametrize("marked", [0, 1])
def test_the_levels_of_a_pyramid_are_no_pages(marked):
    image = np.tile(BYTES, (16, 16))
    with tifffile.TiffWriter("a.tif") as writer:
        for step in (1, 2, 4):
            writer.write(
                image[::step, ::step], tile=(32, 32), subfiletype=marked * (step > 1), metadata=None
            )
    assert_array_equal(tg.read_image("a.tif"), image)
